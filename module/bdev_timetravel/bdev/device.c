/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/device.h"

#include "bdev/channel.h"
#include "bdev/disk.h"

#include "spdk/env.h"

/* Other modules have a new bdev open for writing while they examine it. */
#define CLAIM_PATIENCE (10 * TT_SEC)
#define CLAIM_PERIOD (20 * TT_MSEC)

static TAILQ_HEAD(, tt_device) g_devices = TAILQ_HEAD_INITIALIZER(g_devices);
static bool g_shutting_down;
static void (*g_settled)(void);

static void
check_settled(void)
{
	void (*settled)(void) = g_settled;
	const struct tt_device *device;

	TAILQ_FOREACH(device, &g_devices, link) {
		if (device->stage != TT_DEVICE_RUNNING) {
			return;
		}
	}
	if (settled != NULL) {
		g_settled = NULL;
		settled();
	}
}

void
tt_devices_settle(void (*settled)(void))
{
	g_shutting_down = true;
	g_settled = settled;
	check_settled();
}

static void
wake_waiters(struct tt_device *device, struct tt_device *running)
{
	struct tt_waiter *waiter;

	while ((waiter = STAILQ_FIRST(&device->waiters)) != NULL) {
		STAILQ_REMOVE_HEAD(&device->waiters, link);
		waiter->done(waiter, running, &device->error);
	}
}

/* Most bdevs that are examined are just not ours, which is no news. */
static bool
is_news(const struct tt_device *device)
{
	return device->intent.kind != TT_INTENT_EXAMINE ||
	       (device->head.task == TT_HEAD_PROBE && device->head.offset > 0 &&
		device->error.code != -ENODATA);
}

static void
release(struct tt_device *device)
{
	if (device->error.code != 0) {
		struct tt_error cause = device->error;

		tt_fail(&device->error, cause.code, "base_bdev_name '%s': %s", device->base_name,
			cause.message);
		if (is_news(device)) {
			SPDK_ERRLOG("%s.\n", device->error.message);
		}
	}
	spdk_poller_unregister(&device->poller);
	tt_base_close(&device->base);
	tt_lock_release(&device->lock);
	tt_lock_release(&device->new_lock);
	TAILQ_REMOVE(&g_devices, device, link);
	wake_waiters(device, NULL);
	free(device);
	check_settled();
}

static uint64_t
now(struct tt_device *device)
{
	return device->base.env.monotonic_clock(&device->base.env);
}

static int
probe(struct tt_device *device)
{
	int head_rc = tt_head_poll(&device->head, &device->error), rc = head_rc;

	if (head_rc == -EINPROGRESS) {
		return head_rc;
	}
	if (device->intent.kind == TT_INTENT_CREATE) {
		rc = tt_intent_check_create(&device->intent, &device->head, head_rc,
					    &device->error);
	}
	/* Not even force may format over a store that a target is using. */
	if (rc == 0 && head_rc == 0) {
		rc = tt_lock_take(&device->lock, &device->head.super.uuid, &device->error);
	}
	if (rc == 0 && device->intent.kind == TT_INTENT_CREATE) {
		rc = tt_lock_take(&device->new_lock, &device->blueprint.uuid, &device->error);
	}
	if (device->intent.kind == TT_INTENT_EXAMINE) {
		device->claim_deadline = now(device) + CLAIM_PATIENCE;
	}
	return rc;
}

static int
claim(struct tt_device *device)
{
	int rc;

	if (now(device) < device->next_claim) {
		return -EINPROGRESS;
	}
	rc = tt_base_claim(&device->base, tt_device_may_write(device), &device->error);
	if (rc == -EAGAIN && now(device) < device->claim_deadline && !device->base_removed) {
		device->next_claim = now(device) + CLAIM_PERIOD;
		return -EINPROGRESS;
	}
	if (rc == 0) {
		/* A create gets this far over a store only with force, which says as much as
		 * takeover. */
		struct tt_lease_terms terms = {
			.writable = tt_device_may_write(device),
			.takeover =
				device->intent.takeover || device->intent.kind == TT_INTENT_CREATE,
			.last_owner = device->head.super.owner,
			.found_lock = device->lock.id,
			.own_lock = device->new_lock.held ? device->new_lock.id : device->lock.id,
		};

		tt_lease_start(&device->lease, &device->base.env, terms);
	}
	return rc;
}

static int
take_lease(struct tt_device *device)
{
	int rc = tt_lease_poll(&device->lease);

	device->error = device->lease.error;
	if (rc == 0 && device->intent.kind != TT_INTENT_CREATE) {
		device->blueprint.uuid = device->head.super.uuid;
		tt_head_start(&device->head, &device->base.env, TT_HEAD_PROBE);
	}
	return rc;
}

static int
reread(struct tt_device *device)
{
	const struct tt_superblock *super = &device->head.super;
	int rc;

	if (device->intent.kind == TT_INTENT_CREATE) {
		tt_lock_release(&device->lock);
		tt_lifecycle_create(&device->life, &device->base.env, &device->blueprint);
		return 0;
	}
	rc = tt_head_poll(&device->head, &device->error);
	if (rc == 0 && spdk_uuid_compare(&super->uuid, &device->blueprint.uuid) != 0) {
		return tt_fail(&device->error, -EBUSY,
			       "its store has just been replaced. Try again");
	}
	if (rc == 0) {
		tt_lifecycle_load(&device->life, &device->base.env, super, device->intent.mode);
	}
	return rc;
}

static int
check_names(struct tt_device *device)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &tt_device_history(device)->volumes, link) {
		if (!volume->deleted && spdk_bdev_get_by_name(volume->name) != NULL) {
			return tt_fail(
				&device->error, -EEXIST,
				"its store has a volume '%s', and another bdev has that name. "
				"Remove that bdev, then use bdev_tt_load",
				volume->name);
		}
	}
	return 0;
}

static void
go_online(struct tt_device *device)
{
	struct tt_history *history = tt_device_history(device);
	struct tt_volume *volume;

	device->stage = TT_DEVICE_RUNNING;
	device->error.code = 0;
	tt_channels_register(device);
	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (!volume->deleted && tt_disk_add_volume(device, volume, &device->error) != 0) {
			tt_device_stop(device, false, NULL);
			return;
		}
	}
	if (device->intent.kind == TT_INTENT_CREATE) {
		tt_intent_log_sustainable_rate(TAILQ_FIRST(&history->volumes));
	}
	if (tt_device_may_write(device) && strcmp(tt_base_power_safe(&device->base), "no") == 0) {
		tt_log(&device->base.env, SPDK_LOG_WARN,
		       "this base does not flush to stable storage, so a power cut can lose or damage "
		       "the store. For NVMe, use bdev_nvme_set_options --enable-flush before attaching");
	}
	if (device->intent.kind != TT_INTENT_CREATE && device->head.super.owner[0] != '\0' &&
	    strcmp(spdk_bdev_get_module_name(device->base.bdev), "raid") == 0) {
		tt_log(&device->base.env, SPDK_LOG_WARN,
		       "the store was not closed cleanly. If this base is a mirror, its legs may now "
		       "differ: rebuild one, as docs/mirroring.md says");
	}
	wake_waiters(device, device);
	if (device->base_removed) {
		tt_device_stop(device, false, NULL);
	}
	check_settled();
}

static void
add_advice(struct tt_device *device)
{
	const char *advice = tt_lifecycle_advice(&device->life, &device->error);
	struct tt_error cause = device->error;

	if (device->lease.error.code != 0) {
		device->error = device->lease.error;
	} else if (advice != NULL) {
		tt_fail(&device->error, cause.code, "%s. %s", cause.message, advice);
	}
}

static void
open_store(struct tt_device *device)
{
	int rc = tt_lifecycle_open(&device->life, &device->error);

	if (rc == 0) {
		rc = check_names(device);
	}
	if (rc == 0) {
		go_online(device);
	} else if (rc != -EINPROGRESS) {
		add_advice(device);
		device->stage = TT_DEVICE_CLOSING;
	}
}

/* A clock that stands still in the base's driver. */
static uint64_t
own_ticks(const struct tt_device *device)
{
	return spdk_get_ticks() - device->base.media.driver_ticks;
}

static int
run(struct tt_device *device)
{
	uint64_t start = own_ticks(device);
	bool progress = tt_history_poll(tt_device_history(device));

	progress |= tt_verifier_poll(&device->verifier);
	if (!progress && SLIST_EMPTY(&device->returning)) {
		return SPDK_POLLER_IDLE;
	}
	tt_channels_return(device);
	device->longest_poll_ticks =
		spdk_max(device->longest_poll_ticks, own_ticks(device) - start);
	return SPDK_POLLER_BUSY;
}

/* A store that had failed has said so, and closing it is still what was asked for. */
static int
close_store(struct tt_device *device)
{
	int rc = tt_verifier_close(&device->verifier) ? tt_lifecycle_close(&device->life) :
							-EINPROGRESS;

	if (rc == -EINPROGRESS) {
		return rc;
	}
	if (rc != 0 && !device->had_failed && !device->destroy && device->error.code == 0) {
		return tt_fail(
			&device->error, rc,
			"its store is unloaded, but the base failed the last flush, so a power cut can still lose recent writes. Check the device");
	}
	if (device->destroy) {
		tt_head_start(&device->head, &device->base.env, TT_HEAD_ERASE);
	}
	return 0;
}

static int
erase(struct tt_device *device)
{
	return device->destroy ? tt_head_poll(&device->head, &device->error) : 0;
}

static int
release_lease(struct tt_device *device)
{
	return tt_lease_release(&device->lease) ? 0 : -EINPROGRESS;
}

/* Its bdevs go, since what they would read is no longer the present. */
static void
keep_lease(struct tt_device *device)
{
	if (tt_lease_poll(&device->lease) != 0 && device->stage == TT_DEVICE_RUNNING) {
		tt_log(&device->base.env, SPDK_LOG_ERROR, "%s, so it is being unloaded here",
		       device->lease.error.message);
		tt_device_stop(device, false, NULL);
	}
}

static int
poll_device(void *arg)
{
	static int (*const steps[])(struct tt_device * device) = {
		[TT_DEVICE_PROBING] = probe,	       [TT_DEVICE_CLAIMING] = claim,
		[TT_DEVICE_LEASING] = take_lease,      [TT_DEVICE_REREADING] = reread,
		[TT_DEVICE_CLOSING] = close_store,     [TT_DEVICE_ERASING] = erase,
		[TT_DEVICE_RELEASING] = release_lease,
	};
	struct tt_device *device = arg;
	int rc;

	if (device->stage > TT_DEVICE_LEASING && device->stage < TT_DEVICE_RELEASING) {
		keep_lease(device);
	}
	switch (device->stage) {
	case TT_DEVICE_OPENING:
		open_store(device);
		break;
	case TT_DEVICE_RUNNING:
	case TT_DEVICE_STOPPING:
	case TT_DEVICE_DRAINING:
		return run(device);
	case TT_DEVICE_DONE:
		release(device);
		break;
	default:
		rc = steps[device->stage](device);
		if (rc != -EINPROGRESS) {
			device->stage = rc == 0 ? device->stage + 1 : TT_DEVICE_RELEASING;
		}
	}
	return SPDK_POLLER_BUSY;
}

static void
base_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	struct tt_device *device = arg;

	if (type == SPDK_BDEV_EVENT_RESIZE) {
		device->base.media.media.size =
			spdk_bdev_get_num_blocks(bdev) * spdk_bdev_get_block_size(bdev);
	}
	if (type != SPDK_BDEV_EVENT_REMOVE) {
		return;
	}
	/* If the base still takes I/O the store closes cleanly; if not, that I/O just fails. */
	device->base_removed = true;
	if (device->stage == TT_DEVICE_RUNNING) {
		tt_device_stop(device, false, NULL);
	}
}

/* A salvage that found no damage is the same as a read-only load. */
static bool
is_as_wanted(const struct tt_device *device, const struct tt_intent *intent)
{
	if (intent->kind == TT_INTENT_EXAMINE || intent->mode == device->intent.mode) {
		return true;
	}
	return intent->mode != TT_LOAD_WRITABLE && !tt_device_may_write(device) &&
	       device->stage == TT_DEVICE_RUNNING && !tt_device_history(device)->store.salvaged;
}

/* Returns whether the base already has a device, which then answers for it. */
static bool
join(const char *base_name, const struct tt_intent *intent, struct tt_waiter *waiter)
{
	const struct spdk_bdev *bdev = spdk_bdev_get_by_name(base_name);
	struct tt_error error = {0};
	struct tt_device *device;

	TAILQ_FOREACH(device, &g_devices, link) {
		if (bdev != NULL && device->base.bdev == bdev && device->stage != TT_DEVICE_DONE) {
			break;
		}
	}
	if (device == NULL) {
		return false;
	}
	if (device->stage > TT_DEVICE_RUNNING) {
		tt_fail(&error, -EBUSY,
			"base_bdev_name '%s': its store is being unloaded. Try again",
			device->base_name);
	} else if (intent->kind == TT_INTENT_CREATE) {
		tt_fail(&error, -EBUSY,
			"base_bdev_name '%s': it is claimed by a time-travel store that is loaded. "
			"Choose another base, or use bdev_tt_delete with destroy first",
			device->base_name);
	} else if (!is_as_wanted(device, intent)) {
		tt_fail(&error, -EBUSY,
			"base_bdev_name '%s': its store is already loaded %s. Use bdev_tt_unload first",
			device->base_name,
			tt_device_may_write(device)	       ? "for writing" :
			device->intent.mode == TT_LOAD_SALVAGE ? "with salvage" :
								 "with read_only");
	} else if (device->stage < TT_DEVICE_RUNNING) {
		STAILQ_INSERT_TAIL(&device->waiters, waiter, link);
		return true;
	}
	waiter->done(waiter, error.code == 0 ? device : NULL, &error);
	return true;
}

static int
prepare(struct tt_device *device, const char *base_name)
{
	bool is_new = device->intent.kind == TT_INTENT_CREATE;
	struct tt_error *error = &device->error;
	int rc;

	if (g_shutting_down) {
		return tt_fail(error, -ESHUTDOWN, "the target is shutting down");
	}
	rc = tt_base_open(&device->base, base_name, base_event, device, error);
	if (rc == 0 && is_new) {
		rc = tt_intent_plan(&device->intent, &device->base, &device->blueprint, error);
	}
	if (rc != 0) {
		return rc;
	}
	if (device->base.env.media->size < TT_HEAD_SIZE) {
		return tt_fail(error, -ENODATA, "it is too small to hold a time-travel store");
	}
	device->poller = SPDK_POLLER_REGISTER(poll_device, device, 0);
	if (device->poller == NULL) {
		return tt_fail(error, -ENOMEM, "the target is out of memory");
	}
	tt_head_start(&device->head, &device->base.env, is_new ? TT_HEAD_INSPECT : TT_HEAD_PROBE);
	return 0;
}

void
tt_device_start(const char *base_name, const struct tt_intent *intent, struct tt_waiter *waiter)
{
	struct tt_device *device;

	if (join(base_name, intent, waiter)) {
		return;
	}
	device = tt_must_alloc(sizeof(*device));
	device->intent = *intent;
	tt_printable(device->base_name, base_name);
	STAILQ_INIT(&device->waiters);
	STAILQ_INSERT_TAIL(&device->waiters, waiter, link);
	TAILQ_INIT(&device->disks);
	TAILQ_INSERT_TAIL(&g_devices, device, link);
	if (prepare(device, base_name) != 0) {
		release(device);
	}
}

static void
channels_gone(void *arg)
{
	struct tt_device *device = arg;

	device->stage = TT_DEVICE_CLOSING;
}

void
tt_device_close(struct tt_device *device, struct tt_waiter *waiter)
{
	if (waiter != NULL) {
		STAILQ_INSERT_HEAD(&device->waiters, waiter, link);
	}
	device->stage = TT_DEVICE_DRAINING;
	device->had_failed = tt_device_history(device)->store.failed;
	spdk_io_device_unregister(device, channels_gone);
}

void
tt_device_stop(struct tt_device *device, bool destroy, struct tt_waiter *waiter)
{
	struct tt_disk *disk, *next;

	assert(device->stage == TT_DEVICE_RUNNING);
	device->stage = TT_DEVICE_STOPPING;
	device->destroy = destroy;
	if (waiter != NULL) {
		STAILQ_INSERT_TAIL(&device->waiters, waiter, link);
	}
	if (TAILQ_EMPTY(&device->disks)) {
		tt_device_close(device, NULL);
	}
	TAILQ_FOREACH_SAFE(disk, &device->disks, link, next) {
		tt_disk_remove(disk, NULL, NULL);
	}
}
