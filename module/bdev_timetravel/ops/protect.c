/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/protect.h"

#include "ops/tasks.h"

static int
change_hold(void *arg)
{
	struct tt_task *task = arg;
	const struct tt_hold_change *request = SPDK_CONTAINEROF(task, struct tt_hold_change, task);
	const struct tt_protection *protection = &task->tasks->space->protection;
	uint32_t index = tt_protection_find_hold(protection, request->tag);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (request->holds && index == TT_MAX_HOLDS) {
		return tt_fail(&task->error, -ENOSPC,
			       "the store of %s already has %u holds. Release one first",
			       task->volume->name, TT_MAX_HOLDS);
	}
	if (!request->holds && index == protection->hold_count) {
		return tt_fail(
			&task->error, -ENOENT,
			"tag '%s' is not a hold on the store of %s. bdev_tt_get_stats lists those that are",
			request->tag, task->volume->name);
	}
	if (!tt_audit(task, request->holds ? TT_AUDIT_HOLD : TT_AUDIT_RELEASE, "%s",
		      request->tag)) {
		return -EINPROGRESS;
	}
	tt_put_string(&out, request->tag);
	return tt_task_log(task, request->holds ? TT_RECORD_HOLD : TT_RECORD_RELEASE, body, &out);
}

const struct tt_task_type g_tt_hold_change = {.steps = TT_STEPS(TT_STEP(change_hold))};

static int
change_lock(void *arg)
{
	struct tt_task *task = arg;
	const struct tt_lock_change *request = SPDK_CONTAINEROF(task, struct tt_lock_change, task);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (request->duration_sec > TT_UNFORCED_LOCK_SEC && !request->force) {
		return tt_fail(
			&task->error, -EINVAL,
			"duration_sec %" PRIu64
			" is over 30 days, and a lock cannot be undone. Give force, or %" PRIu64
			" or less",
			request->duration_sec, TT_UNFORCED_LOCK_SEC);
	}
	if (request->duration_sec < tt_lock_seconds_left(task->tasks->space)) {
		return tt_fail(&task->error, -EPERM,
			       "duration_sec %" PRIu64
			       " would shorten the lock, which can only be extended. Give %" PRIu64
			       " or more",
			       request->duration_sec, tt_lock_seconds_left(task->tasks->space));
	}
	if (!tt_audit(task, TT_AUDIT_LOCK, "for %" PRIu64 " s", request->duration_sec)) {
		return -EINPROGRESS;
	}
	tt_put(&out, task->history->now + request->duration_sec * TT_SEC, 8);
	return tt_task_log(task, TT_RECORD_LOCK, body, &out);
}

static bool
is_in_superblock(const struct tt_task *task)
{
	const struct tt_store *store = &task->history->store;

	return store->super.locked == tt_is_locked(task->tasks->space) &&
	       tt_store_is_published(store);
}

static void
report_lock(struct tt_task *task)
{
	SPDK_CONTAINEROF(task, struct tt_lock_change, task)->seconds_left =
		tt_lock_seconds_left(task->tasks->space);
}

const struct tt_task_type g_tt_lock_change = {
	.steps = TT_STEPS(TT_STEP(change_lock)),
	.is_over = is_in_superblock,
	.report = report_lock,
};

/* Loading it again is the only cure for a store that has failed. */
static int
check_unload(struct tt_task *task)
{
	return task->history->store.failed ?
		       0 :
		       tt_protection_check(task->tasks->space, "unload", &task->error);
}

const struct tt_task_type g_tt_may_unload = {.at_once = check_unload};

static int
check_delete(struct tt_task *task)
{
	SPDK_CONTAINEROF(task, struct tt_may_delete, task)->is_read_only =
		task->history->store.failed;
	return tt_protection_check_erasure(task->tasks->space, "delete a volume", &task->error);
}

const struct tt_task_type g_tt_may_delete = {.at_once = check_delete};
