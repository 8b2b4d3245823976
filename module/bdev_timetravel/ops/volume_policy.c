/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/volume_policy.h"

#include "ops/tasks.h"

struct tt_policy_report
tt_policy_report(const struct tt_space *space, const struct tt_volume *volume)
{
	const struct tt_volume_policy *own = &space->tenants[volume->id].policy;

	return (struct tt_policy_report){*own, tt_policy_of(&space->policy, own)};
}

static int
merge_settings(struct tt_set_volume_policy *request)
{
	struct tt_policy_change *own = &request->wanted.own;

	for (size_t i = 0; i < TT_SETTINGS; i++) {
		if (request->change.given[i] && !g_tt_settings[i].is_per_volume) {
			return tt_fail(
				&request->task.error, -EINVAL,
				"%s is the same for all volumes of a store. Use bdev_tt_set_policy",
				g_tt_settings[i].name);
		}
		if (request->change.given[i] && request->inherits[i]) {
			return tt_fail(&request->task.error, -EINVAL,
				       "%s is given a value, and is also in inherit. Leave one out",
				       g_tt_settings[i].name);
		}
		if (request->change.given[i] || request->inherits[i]) {
			own->given[i] = request->change.given[i];
			own->values[i] = request->change.given[i] ? request->change.values[i] : 0;
		}
	}
	return 0;
}

static int
check_lock(struct tt_task *task, const struct tt_volume_policy *present,
	   const struct tt_volume_policy *wanted)
{
	const struct tt_space *space = task->tasks->space;
	struct tt_policy from = tt_policy_of(&space->policy, present),
			 to = tt_policy_of(&space->policy, wanted);

	if (wanted->quota_mib != 0 &&
	    (present->quota_mib == 0 || wanted->quota_mib < present->quota_mib) &&
	    tt_is_locked(space)) {
		return tt_protection_check(
			space, "set or lower quota_mib, which keeps less history", &task->error);
	}
	if (!tt_keep_is_covered(&present->keep, &wanted->keep) && tt_is_locked(space)) {
		return tt_protection_check(space, "change keep so that it keeps fewer points",
					   &task->error);
	}
	return tt_protection_check_policy(space, &from, &to, &task->error);
}

static int
plan(void *arg)
{
	struct tt_set_volume_policy *request = arg;
	struct tt_task *task = &request->task;
	const struct tt_space *space = task->tasks->space;
	const struct tt_volume_policy *present = &space->tenants[task->volume->id].policy;
	struct tt_policy policy = space->policy;

	request->wanted = *present;
	request->wanted.quota_mib = request->has_quota ? request->quota_mib : present->quota_mib;
	request->wanted.keep = request->has_keep ? request->keep : present->keep;
	if (merge_settings(request) != 0 ||
	    tt_policy_change(&policy, &request->wanted.own, &task->history->store.super.geometry,
			     &task->error) != 0) {
		return task->error.code;
	}
	return check_lock(task, present, &request->wanted);
}

static uint64_t
wanted_quota_pages(const struct tt_set_volume_policy *request)
{
	return request->wanted.quota_mib * TT_MIB >> request->task.history->page_shift;
}

static bool
is_below_usage(const struct tt_set_volume_policy *request)
{
	return request->has_quota && request->quota_mib != 0 &&
	       wanted_quota_pages(request) < tt_usage_of(request->task.volume).total;
}

/* Until then, what is protected is only a guess. If the seal is stuck, the guess has to do. */
static int
await_seals(void *arg)
{
	struct tt_set_volume_policy *request = arg;
	struct tt_task *task = &request->task;
	uint64_t *seq = &task->steps.progress;
	int rc;

	*seq = *seq != 0 ? *seq : task->history->seq;
	rc = is_below_usage(request) ? tt_task_await_seals(task, task->volume, *seq) : 0;
	return tt_is_pending(rc) ? rc : 0;
}

static int
check_quota(void *arg)
{
	struct tt_set_volume_policy *request = arg;
	struct tt_task *task = &request->task;
	const struct tt_space *space = task->tasks->space;
	uint64_t floor =
		tt_policy_of(&space->policy, &request->wanted).values[TT_MIN_RETENTION_SEC];
	uint32_t shift = task->history->page_shift;
	struct tt_kept kept;
	int status = 0;

	if (!is_below_usage(request)) {
		return 0;
	}
	kept = tt_kept_of(space, task->volume,
			  tt_retention_floor_of(space, task->volume, floor, &status).seq, &status);
	if (status == -EINPROGRESS || kept.total <= wanted_quota_pages(request)) {
		return status == -EINPROGRESS ? status : 0;
	}
	return tt_fail(&task->error, -EINVAL,
		       "quota_mib %" PRIu64 " is below the %" PRIu64
		       " MiB of %s that are protected: %" PRIu64 " of live data and index, %" PRIu64
		       " that its floor or a hold keeps, and %" PRIu64
		       " that snapshots keep. Give at least that much, or free some first",
		       request->quota_mib, SPDK_CEIL_DIV(kept.total << shift, TT_MIB),
		       task->volume->name, (kept.pages[TT_CAUSE_LIVE] << shift) / TT_MIB,
		       (kept.pages[TT_CAUSE_FLOOR] << shift) / TT_MIB,
		       (kept.pages[TT_CAUSE_SNAPSHOTS] << shift) / TT_MIB);
}

static int
log_policy(void *arg)
{
	struct tt_set_volume_policy *request = arg;
	struct tt_task *task = &request->task;
	const struct tt_space *space = task->tasks->space;
	uint8_t body[TT_VOLUME_POLICY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (request->has_quota) {
		request->wanted.is_reserved =
			request->quota_mib != 0 &&
			tt_quota_fits(space, task->volume, request->quota_mib);
	}
	/* Without its reservation, a volume has to give history up for the others. */
	if (tt_quota_is_reserved(space, task->volume) && !request->wanted.is_reserved &&
	    tt_protection_check(space,
				"remove a quota, or raise it past what the store can reserve",
				&task->error) != 0) {
		return task->error.code;
	}
	if (!request->has_quota && !request->has_keep &&
	    memchr(request->change.given, true, sizeof(request->change.given)) == NULL &&
	    memchr(request->inherits, true, sizeof(request->inherits)) == NULL) {
		return 0;
	}
	tt_tenant_encode(space, task->volume, &request->wanted, &out);
	return tt_task_log(task, TT_RECORD_VOLUME_POLICY, body, &out);
}

/* The volume may be gone by the time that the record is flushed. */
static int
report(void *arg)
{
	struct tt_set_volume_policy *request = arg;
	const struct tt_space *space = request->task.tasks->space;

	request->report = tt_policy_report(space, request->task.volume);
	request->warning_count = tt_quota_warnings(space, request->warnings);
	for (uint32_t i = 0; i < request->warning_count && request->has_quota; i++) {
		tt_log(space->history->store.env, SPDK_LOG_WARN, "%s", request->warnings[i]);
	}
	return 0;
}

const struct tt_task_type g_tt_set_volume_policy = {
	.steps = TT_STEPS(TT_STEP(plan), TT_STEP(await_seals), TT_STEP(check_quota),
			  TT_STEP(log_policy), TT_STEP(report)),
};
