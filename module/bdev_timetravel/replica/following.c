/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/following.h"

#include "ops/purge.h"
#include "ops/tasks.h"
#include "records/outbound_records.h"

static void
list_requests(struct tt_replica_status *status, const struct tt_volume *volume)
{
	for (uint32_t i = 0; i < volume->purge_requests.count; i++) {
		struct tt_purge_request *request;

		status->requests =
			tt_must_grow(status->requests, status->request_count, sizeof(*request));
		request = &status->requests[status->request_count++];
		memcpy(request->volume, volume->name, sizeof(request->volume));
		request->page_blocks = tt_volume_page_blocks(volume);
		request->note = volume->purge_requests.entries[i];
	}
}

static int
get_status(void *arg)
{
	struct tt_replica_status *status = arg;

	if (tt_members_find(&status->members, &status->task) != 0) {
		return status->task.error.code;
	}
	for (uint32_t i = 0; i < status->members.count; i++) {
		const struct tt_volume *volume = status->members.volumes[i];

		if (volume->replica.is_replica) {
			tt_token_add(&status->token, &volume->replica, &volume->uuid);
		}
		list_requests(status, volume);
	}
	/* It is then done only after a flush. */
	status->task.log_stage =
		status->task.history->store.failed ? TT_LOG_UNSENT : TT_LOG_APPLIED;
	return 0;
}

const struct tt_task_type g_tt_replica_status = {.steps = TT_STEPS(TT_STEP(get_status))};

/* Its lag counts from when it was added, even while it is still receiving older history. */
static int
describe_follower(const struct tt_following *following, const struct tt_volume *volume,
		  struct tt_follower *follower)
{
	const struct tt_history *history = volume->history;
	const struct tt_follower *old = tt_follower_find(volume, following->name);
	const struct tt_bookmark *bookmark = tt_token_find(&following->token, &volume->uuid);
	int64_t wall = tt_clock_wall(&history->clock, history->now);
	uint64_t seq;
	int status = 0;

	*follower = (struct tt_follower){.as_of = old != NULL ? old->as_of : wall,
					 .point = volume->window_start,
					 .max_lag_sec = following->max_lag_sec};
	if (bookmark == NULL) {
		return 0;
	}
	follower->position = spdk_min(bookmark->position, history->seq);
	follower->as_of = spdk_min(spdk_max(follower->as_of, (int64_t)bookmark->as_of), wall);
	seq = spdk_min(bookmark->position != 0 ? bookmark->position : bookmark->pending_seq,
		       history->seq);
	if (seq > volume->window_start.seq && tt_clock_lost(&history->clock, seq) == NULL) {
		follower->point = tt_point_of_seq(volume, seq, &status);
		follower->point = status == 0 ? follower->point : volume->window_start;
	}
	return status == -EINPROGRESS ? status : 0;
}

static int
check_followers(struct tt_following *following, bool *is_new)
{
	uint32_t found = 0;

	for (uint32_t i = 0; i < following->members.count; i++) {
		const struct tt_volume *volume = following->members.volumes[i];

		if (tt_follower_find(volume, following->name) != NULL) {
			found++;
		} else if (!following->deletes &&
			   volume->outbound.follower_count == TT_MAX_FOLLOWERS) {
			return tt_fail(
				&following->task.error, -ENOSPC,
				"%s already has %u followers. Remove one with tt_follower_delete",
				volume->name, TT_MAX_FOLLOWERS);
		}
	}
	if (following->deletes && found == 0) {
		return tt_fail(
			&following->task.error, -ENOENT,
			"follower '%s' does not follow %s. bdev_tt_get_stats lists those that do",
			following->name, following->task.volume->name);
	}
	*is_new = found < following->members.count;
	return 0;
}

static int
log_follower(void *arg)
{
	struct tt_following *following = arg;
	struct tt_task *task = &following->task;
	uint8_t body[TT_SMALL_BODY + TT_MAX_GROUP_VOLUMES * TT_FOLLOWER_ENTRY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	bool is_new = false;

	if (tt_members_find(&following->members, task) != 0 ||
	    check_followers(following, &is_new) != 0) {
		return task->error.code;
	}
	tt_put_string(&out, following->name);
	for (uint32_t i = 0; i < following->members.count; i++) {
		const struct tt_volume *volume = following->members.volumes[i];
		struct tt_follower follower;

		if (!following->deletes && describe_follower(following, volume, &follower) != 0) {
			return -EINPROGRESS;
		}
		tt_encode_follower_entry(&out, volume, following->deletes ? NULL : &follower);
	}
	/* A follower moves many times a minute, which is nothing for the audit log. */
	task->act.is_audited &= is_new || following->deletes;
	return tt_task_log(task, TT_RECORD_FOLLOWER, body, &out);
}

const struct tt_task_type g_tt_following = {.steps = TT_STEPS(TT_STEP(log_follower))};

static int
dismiss(void *arg)
{
	struct tt_dismissal *dismissal = arg;
	struct tt_task *task = &dismissal->task;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (tt_purge_note_find(&task->volume->purge_requests, dismissal->request) == NULL) {
		return tt_no_request_error(task->volume, dismissal->request, &task->error);
	}
	tt_encode_purge_note(&out, task->volume, dismissal->request, true, NULL);
	return tt_task_log(task, TT_RECORD_PURGE_NOTE, body, &out);
}

const struct tt_task_type g_tt_dismissal = {.steps = TT_STEPS(TT_STEP(dismiss))};
