/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/device.h"

#include "bdev/disk.h"
#include "bdev/owner.h"

#include "spdk/env.h"

static TAILQ_HEAD(, tt_device) g_devices = TAILQ_HEAD_INITIALIZER(g_devices);
static uint64_t g_started;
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

struct tt_device *
tt_device_next(const struct tt_device *device)
{
	return device != NULL ? TAILQ_NEXT(device, link) : TAILQ_FIRST(&g_devices);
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

/* Whether the error is worth logging. Most bdevs that are examined simply hold no store. */
static bool
is_news(const struct tt_device *device)
{
	return device->intent.kind != TT_INTENT_EXAMINE ||
	       (device->label.offset > 0 && device->error.code != -ENODATA);
}

static void
free_device(struct tt_device *device)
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
	TAILQ_REMOVE(&g_devices, device, link);
	wake_waiters(device, NULL);
	free(device);
	check_settled();
}

void
tt_device_stop_soon(void *arg)
{
	struct tt_device *device = arg;

	device->must_stop = true;
	if (device->stage == TT_DEVICE_RUNNING) {
		tt_device_stop(device, false, NULL);
	}
}

static void
warn_of_base(struct tt_device *device)
{
	if (tt_device_may_write(device) && strcmp(tt_base_power_safe(&device->base), "no") == 0) {
		tt_log(&device->base.env, SPDK_LOG_WARN,
		       "this base does not flush to stable storage, so a power cut can lose or damage "
		       "the store. For NVMe, use bdev_nvme_set_options --enable-flush before attaching");
	}
	if (device->owner->was_left_open &&
	    strcmp(spdk_bdev_get_module_name(device->base.bdev), "raid") == 0) {
		tt_log(&device->base.env, SPDK_LOG_WARN,
		       "the store was not closed cleanly. If this base is a mirror, its legs may now "
		       "differ: rebuild one, as docs/mirroring.md says");
	}
}

static void
go_online(struct tt_device *device)
{
	device->stage = TT_DEVICE_RUNNING;
	/* In interrupt mode SPDK goes on running a poller that is only paused. */
	spdk_poller_unregister(&device->poller);
	for (uint32_t i = 0; i < device->owner->volume_count; i++) {
		if (tt_disk_add_volume(device, &device->owner->volumes[i], &device->error) != 0) {
			tt_device_stop(device, false, NULL);
			return;
		}
	}
	warn_of_base(device);
	wake_waiters(device, device);
	if (device->must_stop) {
		tt_device_stop_soon(device);
	}
	check_settled();
}

/* Only while the store opens or closes. */
static int
poll_device(void *arg)
{
	struct tt_device *device = arg;
	int rc;

	if (device->stage == TT_DEVICE_CLOSING) {
		if (tt_steps_unwind(&device->steps)) {
			free_device(device);
		}
		return SPDK_POLLER_BUSY;
	}
	rc = tt_steps_run(&device->steps);
	if (rc == 0) {
		go_online(device);
	} else if (!tt_is_pending(rc)) {
		device->stage = TT_DEVICE_CLOSING;
	}
	return rc == -EAGAIN ? SPDK_POLLER_IDLE : SPDK_POLLER_BUSY;
}

static void
start_polling(struct tt_device *device)
{
	if (device->poller == NULL) {
		device->poller = tt_or_abort(SPDK_POLLER_REGISTER(poll_device, device, 0));
	}
}

/* If the base still takes I/O the store closes cleanly; if not, that I/O just fails. */
static void
base_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	if (type == SPDK_BDEV_EVENT_REMOVE) {
		tt_device_stop_soon(arg);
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
	       device->stage == TT_DEVICE_RUNNING && !device->owner->is_salvaged;
}

/* Returns whether the base already has a device, which then answers for it. */
static bool
join(const char *base_name, const struct tt_intent *intent, struct tt_waiter *waiter)
{
	const struct spdk_bdev *bdev = spdk_bdev_get_by_name(base_name);
	struct tt_error error = {0};
	struct tt_device *device;

	TAILQ_FOREACH(device, &g_devices, link) {
		if (bdev != NULL && device->base.bdev == bdev) {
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
	} else if (device->stage == TT_DEVICE_STARTING) {
		STAILQ_INSERT_TAIL(&device->waiters, waiter, link);
		return true;
	}
	waiter->done(waiter, error.code == 0 ? device : NULL, &error);
	return true;
}

static int
open_base(struct tt_device *device, const char *base_name)
{
	int rc;

	if (g_shutting_down) {
		return tt_fail(&device->error, -ESHUTDOWN, "the target is shutting down");
	}
	rc = tt_base_open(&device->base, base_name, base_event, device, &device->error);
	if (rc == 0) {
		start_polling(device);
	}
	return rc;
}

void
tt_device_start(const char *base_name, const struct tt_intent *intent, struct tt_waiter *waiter)
{
	struct tt_device *device;

	if (join(base_name, intent, waiter)) {
		return;
	}
	device = tt_must_alloc(sizeof(*device));
	device->serial = ++g_started;
	device->intent = *intent;
	tt_printable(device->base_name, base_name);
	STAILQ_INIT(&device->waiters);
	STAILQ_INSERT_TAIL(&device->waiters, waiter, link);
	TAILQ_INIT(&device->disks);
	TAILQ_INSERT_TAIL(&g_devices, device, link);
	device->steps = tt_steps(g_tt_device_steps, device);
	if (open_base(device, base_name) != 0) {
		free_device(device);
	}
}

void
tt_device_close(struct tt_device *device, struct tt_waiter *waiter)
{
	if (waiter != NULL) {
		STAILQ_INSERT_HEAD(&device->waiters, waiter, link);
	}
	device->stage = TT_DEVICE_CLOSING;
	start_polling(device);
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

uint64_t
tt_device_longest_poll_us(const struct tt_device *device)
{
	return __atomic_load_n(&device->owner->longest_poll_ticks, __ATOMIC_RELAXED) * TT_SEC /
	       spdk_get_ticks_hz();
}
