/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps that start a device, from the first look at its base. Unwound, they close it. */

#include "bdev/call.h"
#include "bdev/device.h"
#include "bdev/owner.h"
#include "bdev/submission.h"
#include "bdev/threads.h"

/* Other modules have a new bdev open for writing while they examine it. */
#define CLAIM_PATIENCE (10 * TT_SEC)
#define CLAIM_PERIOD (20 * TT_MSEC)

static uint64_t
now(struct tt_device *device)
{
	return device->base.env.monotonic_clock(&device->base.env);
}

static bool
is_new(const struct tt_device *device)
{
	return device->intent.kind == TT_INTENT_CREATE;
}

static void
answer(void *arg)
{
	((struct tt_device *)arg)->is_answered = true;
}

/*
 * For a step that waits for a callback. It sends its request once, with answer() as the callback.
 */
static int
ask(struct tt_device *device, void (*send)(struct tt_device *device))
{
	if (!device->has_asked) {
		device->has_asked = true;
		send(device);
	}
	if (!device->is_answered) {
		return -EAGAIN;
	}
	device->has_asked = device->is_answered = false;
	return 0;
}

static int
plan(void *arg)
{
	struct tt_device *device = arg;
	int rc = tt_base_attach(&device->base, &device->error);

	if (rc == 0 && is_new(device)) {
		rc = tt_intent_plan(&device->intent, &device->base, &device->blueprint,
				    &device->error);
	}
	if (rc == 0 && device->base.env.media->size < TT_LABEL_SIZE) {
		return tt_fail(&device->error, -ENODATA,
			       "it is too small to hold a time-travel store");
	}
	if (rc == 0) {
		tt_label_start(&device->label, &device->base.env,
			       is_new(device) ? TT_LABEL_INSPECT : TT_LABEL_PROBE);
	}
	return rc;
}

static int
detach_base(void *arg)
{
	tt_base_detach(&((struct tt_device *)arg)->base);
	return 0;
}

static int
probe_and_lock(void *arg)
{
	struct tt_device *device = arg;
	int label_rc = tt_label_poll(&device->label, &device->error), rc = label_rc;

	if (label_rc == -EINPROGRESS) {
		return label_rc;
	}
	tt_base_detach(&device->base);
	if (is_new(device)) {
		rc = tt_intent_check_create(&device->intent, &device->label, label_rc,
					    &device->error);
	}
	/* Not even force may format over a store that a target is using. */
	if (rc == 0 && label_rc == 0) {
		rc = tt_lock_take(&device->lock, &device->label.super.uuid, &device->error);
	}
	if (rc == 0 && is_new(device)) {
		rc = tt_lock_take(&device->new_lock, &device->blueprint.uuid, &device->error);
	}
	if (device->intent.kind == TT_INTENT_EXAMINE) {
		device->claim_deadline = now(device) + CLAIM_PATIENCE;
	}
	return rc;
}

static int
release_locks(void *arg)
{
	struct tt_device *device = arg;

	tt_lock_release(&device->lock);
	tt_lock_release(&device->new_lock);
	return 0;
}

static int
claim(void *arg)
{
	struct tt_device *device = arg;
	int rc;

	if (now(device) < device->next_claim) {
		return -EINPROGRESS;
	}
	rc = tt_base_claim(&device->base, tt_device_may_write(device), &device->error);
	if (rc == -EAGAIN && now(device) < device->claim_deadline && !device->must_stop) {
		device->next_claim = now(device) + CLAIM_PERIOD;
		return -EINPROGRESS;
	}
	/* device->error keeps its code. Returning -EAGAIN would make the step runner wait. */
	return rc == 0 ? 0 : -EBUSY;
}

static int
get_thread(void *arg)
{
	struct tt_device *device = arg;

	device->thread = tt_thread_get();
	if (device->thread == NULL) {
		return tt_fail(&device->error, -ENOMEM,
			       "SPDK could not make a thread for its store. See the target's log");
	}
	return 0;
}

static void
send_put_thread(struct tt_device *device)
{
	tt_thread_put(device->thread, answer, device);
}

static int
put_thread(void *arg)
{
	struct tt_device *device = arg;

	return device->thread != NULL ? ask(device, send_put_thread) : 0;
}

static void
send_start(struct tt_device *device)
{
	struct tt_owner *owner = tt_must_alloc(sizeof(*owner));

	owner->thread = device->thread;
	owner->base = &device->base;
	owner->intent = device->intent;
	owner->blueprint = device->blueprint;
	if (!is_new(device)) {
		owner->blueprint.uuid = device->label.super.uuid;
	}
	owner->terms = (struct tt_lease_terms){
		.writable = tt_device_may_write(device),
		/* A create gets this far over a store only with force, which implies takeover. */
		.takeover = device->intent.takeover || is_new(device),
		.last_owner = device->label.super.owner,
		.found_lock = device->lock.id,
		.own_lock = device->new_lock.held ? device->new_lock.id : device->lock.id,
	};
	owner->opened = owner->closed = answer;
	owner->lost_lease = tt_device_stop_soon;
	owner->arg = device;
	device->owner = owner;
	tt_owner_start(owner);
}

static int
start_owner(void *arg)
{
	struct tt_device *device = arg;

	if (ask(device, send_start) != 0) {
		return -EAGAIN;
	}
	if (is_new(device)) {
		tt_lock_release(&device->lock);
	}
	device->error = device->owner->error;
	return device->error.code;
}

static void
send_stop(struct tt_device *device)
{
	tt_owner_stop(device->owner, device->destroy);
}

static int
stop_owner(void *arg)
{
	struct tt_device *device = arg;

	if (ask(device, send_stop) != 0) {
		return -EAGAIN;
	}
	if (device->error.code == 0) {
		device->error = device->owner->error;
	}
	free(device->owner);
	device->owner = NULL;
	return 0;
}

static void
renamed(struct tt_task *task, void *arg)
{
	answer(arg);
}

static void
send_rename(struct tt_device *device)
{
	tt_call(device, device->owner->volumes[device->steps.progress].id, &g_tt_rename,
		&device->renaming.task, renamed, device);
}

static int
choose_new_name(struct tt_device *device, const char *name)
{
	struct tt_rename *rename = &device->renaming;
	const char *prefix = device->intent.prefix;

	*rename = (struct tt_rename){.task.act = {.is_audited = true, .kind = TT_AUDIT_RENAME},
				     .may_be_for_now = true};
	if (prefix[0] == '\0') {
		return tt_fail(
			&device->error, -EEXIST,
			"its store has a volume '%s', and another bdev has that name. Use bdev_tt_load with a prefix for it, "
			"or remove that bdev first",
			name);
	}
	if (snprintf(rename->name, TT_NAME_SIZE, "%s%s", prefix, name) >= (int)TT_NAME_SIZE ||
	    spdk_bdev_get_by_name(rename->name) != NULL) {
		return tt_fail(
			&device->error, -EEXIST,
			"the name of its volume '%s' is taken, and '%s%s' is taken too, or too long. Give another prefix",
			name, prefix, name);
	}
	snprintf(rename->task.act.details, sizeof(rename->task.act.details),
		 "new_name=\"%s\", as the name was taken at a load", rename->name);
	return 0;
}

static bool
is_taken(const struct tt_volume_ref *volume)
{
	return spdk_bdev_get_by_name(volume->info.name) != NULL;
}

/* All are checked before any is renamed. */
static int
check_names(void *arg)
{
	struct tt_device *device = arg;

	for (uint32_t i = 0; i < device->owner->volume_count; i++) {
		if (is_taken(&device->owner->volumes[i]) &&
		    choose_new_name(device, device->owner->volumes[i].info.name) != 0) {
			return device->error.code;
		}
	}
	return 0;
}

static int
rename_volumes(void *arg)
{
	struct tt_device *device = arg;

	for (; device->steps.progress < device->owner->volume_count; device->steps.progress++) {
		struct tt_volume_ref *volume = &device->owner->volumes[device->steps.progress];

		if (!device->has_asked && !is_taken(volume)) {
			continue;
		}
		if (!device->has_asked && choose_new_name(device, volume->info.name) != 0) {
			return device->error.code;
		}
		if (ask(device, send_rename) != 0) {
			return -EAGAIN;
		}
		device->error = device->renaming.task.error;
		if (device->error.code != 0) {
			return device->error.code;
		}
		memcpy(volume->info.name, device->renaming.name, TT_NAME_SIZE);
	}
	return 0;
}

static int
register_ports(void *arg)
{
	tt_thread_ports_register(arg);
	return 0;
}

static void
send_unregister(struct tt_device *device)
{
	spdk_io_device_unregister(device, answer);
}

static int
unregister_ports(void *arg)
{
	return ask(arg, send_unregister);
}

const struct tt_step *const g_tt_device_steps =
	TT_STEPS(TT_STEP_WITH_CLEAN_UP(plan, detach_base),
		 TT_STEP_WITH_CLEAN_UP(probe_and_lock, release_locks), TT_STEP(claim),
		 TT_STEP_WITH_CLEAN_UP(get_thread, put_thread),
		 TT_STEP_WITH_CLEAN_UP(start_owner, stop_owner), TT_STEP(check_names),
		 TT_STEP(rename_volumes), TT_STEP_WITH_CLEAN_UP(register_ports, unregister_ports));
