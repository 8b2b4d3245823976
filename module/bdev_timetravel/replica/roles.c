/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/roles.h"

#include "index/stamps.h"
#include "ops/provision.h"
#include "ops/tasks.h"
#include "records/replica_records.h"

static bool
is_ready(struct tt_task *task)
{
	struct tt_member_list *members =
		&SPDK_CONTAINEROF(task, struct tt_role_change, task)->members;

	if (!members->are_held && tt_members_find(members, task) == 0) {
		for (uint32_t i = 0; i < members->count; i++) {
			if (tt_volume_is_too_heavy(members->volumes[i]) &&
			    !tt_scheduler_is_stuck(task->tasks->space)) {
				return false;
			}
		}
	}
	return tt_members_hold(members, task);
}

static int
check_promotion(struct tt_role_change *change, const struct tt_volume *volume)
{
	const struct tt_volume *first = change->members.volumes[0];
	struct tt_error *error = &change->task.error;

	if (!volume->replica.is_replica) {
		return tt_fail(error, -EALREADY, "%s is not a replica, and is writable already",
			       volume->name);
	}
	if (tt_has_no_point(&volume->replica)) {
		return tt_point_resolve(volume, &(struct tt_when){0}, 0, &(struct tt_point){0},
					error);
	}
	if (volume->replica.position != first->replica.position) {
		return tt_fail(
			error, -EINVAL,
			"%s has its source's seq %" PRIu64 " and %s has %" PRIu64
			", so they may not be of one instant. Let them catch up together, or "
			"promote each by its own name",
			first->name, first->replica.position, volume->name,
			volume->replica.position);
	}
	return 0;
}

static int
check(void *arg)
{
	struct tt_role_change *change = arg;
	struct tt_member_list *members = &change->members;
	int rc = tt_members_find(members, &change->task);

	for (uint32_t i = 0; rc == 0 && i < members->count; i++) {
		if (change->promotes) {
			rc = check_promotion(change, members->volumes[i]);
		} else if (tt_volume_pages(members->volumes[i]) > TT_STAMP_PAGE) {
			rc = tt_fail(
				&change->task.error, -EFBIG,
				"%s has the largest size there is, and a replica must be smaller",
				members->volumes[i]->name);
		}
	}
	for (uint32_t i = 0; rc == 0 && i < members->count; i++) {
		const struct tt_replica *replica = &members->volumes[i]->replica;

		members->volumes[i]->replica.session = 0;
		change->reached = (struct tt_moment){replica->position, replica->as_of + 1};
	}
	return rc;
}

static int
release(void *arg)
{
	tt_members_release(&((struct tt_role_change *)arg)->members);
	return 0;
}

static int
log_small(struct tt_task *task, uint16_t type, const uint8_t *body, const struct tt_encoder *out)
{
	task->commit = (struct tt_commit){0};
	return tt_task_log(task, type, body, out);
}

/* A change that was undone must not be resumed, even if a crash comes next. */
static int
forget_pending(struct tt_task *task, const struct tt_volume *volume)
{
	struct tt_binding binding = volume->replica.binding;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc;

	binding.pending = (struct tt_pending){0};
	tt_encode_binding(&out, volume, &binding);
	rc = log_small(task, TT_RECORD_BINDING, body, &out);
	return rc != 0 ? rc : -EINPROGRESS;
}

static int
undo_unfinished_changes(void *arg)
{
	struct tt_role_change *change = arg;

	for (; change->next < change->members.count; change->next++, change->is_undoing = false) {
		struct tt_volume *volume = change->members.volumes[change->next];
		int rc;

		if (!volume->replica.is_replica || !tt_is_unsettled(volume)) {
			continue;
		}
		if (tt_has_pending(&volume->replica)) {
			return forget_pending(&change->task, volume);
		}
		if (!change->is_undoing) {
			change->is_undoing = true;
			tt_copying_begin_undo(&change->undo, volume, true);
		}
		rc = tt_copying_poll(&change->undo, &change->task);
		if (rc != 0) {
			return rc;
		}
	}
	return 0;
}

/* A new source may have taken over before now, and its changes must still come after this stamp. */
static int64_t
wall_of_last_change(const struct tt_member_list *members)
{
	int64_t wall = 0;

	for (uint32_t i = 0; i < members->count; i++) {
		const struct tt_volume *volume = members->volumes[i];
		uint64_t time = spdk_max(volume->last_change.time,
					 volume->sizes[volume->size_count - 1].point.time);

		if (!volume->replica.is_replica) {
			wall = spdk_max(wall, tt_clock_wall(&volume->history->clock, time));
		}
	}
	return wall;
}

static int
log_stamp(void *arg)
{
	struct tt_role_change *change = arg;
	const struct tt_history *history = change->task.history;
	uint8_t body[TT_SMALL_BODY + TT_MAX_GROUP_VOLUMES * TT_STAMP_ENTRY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	tt_encode_stamp(&out, history, 0,
			change->promotes ? tt_clock_wall(&history->clock, history->now) :
					   wall_of_last_change(&change->members));
	for (uint32_t i = 0; i < change->members.count; i++) {
		tt_encode_stamp_entry(&out, change->members.volumes[i],
				      change->promotes ? TT_STAMP_PROMOTED : TT_STAMP_DEMOTED);
	}
	return log_small(&change->task, TT_RECORD_STAMP, body, &out);
}

/* The last step runs only once the stamp is applied, so that no write slips in before it. */
const struct tt_task_type g_tt_role_change = {
	.steps = TT_STEPS(TT_STEP_WITH_CLEAN_UP(check, release), TT_STEP(undo_unfinished_changes),
			  TT_STEP(log_stamp), TT_STEP(release)),
	.is_ready = is_ready,
};
