/* SPDX-License-Identifier: BSD-3-Clause */

/* Returns every member of a group to one point, as one change. Each member that differs gets a bulk
 * change. */

#include "ops/groups.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "ops/tasks.h"
#include "records/page_records.h"

/* At most, for one volume. */
#define ENTRY_SIZE 64U

static void
hold_writes(struct tt_group_rollback *rollback, bool holds)
{
	for (uint32_t i = 0; i < rollback->group.roster.count; i++) {
		rollback->group.roster.volumes[i]->is_held = holds;
	}
}

/* As for an exclusive task, but with several volumes. Expiry goes on meanwhile, as their writes may
 * be waiting for it. */
static bool
is_ready(struct tt_task *task)
{
	struct tt_group_rollback *rollback =
		SPDK_CONTAINEROF(task, struct tt_group_rollback, group.task);
	struct tt_roster *roster = &rollback->group.roster;
	uint32_t writes = 0;

	if (rollback->dry_run || (roster->count == 0 && !tt_group_is_light(task))) {
		return rollback->dry_run;
	}
	*roster = tt_roster_of(task->history, rollback->group.name);
	hold_writes(rollback, true);
	for (uint32_t i = 0; i < roster->count; i++) {
		writes += roster->volumes[i]->writes;
	}
	tt_pause_while(&task->history->store.pauses, TT_PAUSE_TASK_AWAITS_WRITES, writes > 0);
	return writes == 0;
}

static int
resolve(void *arg)
{
	struct tt_group_rollback *rollback = arg;
	struct tt_history *history = rollback->group.task.history;
	int rc = tt_group_resolve(&rollback->group,
				  TT_OR_PINNED | (rollback->partial ? TT_OR_GUARDED : 0));

	for (uint32_t i = 0; rc == 0 && !rollback->dry_run && i < rollback->group.roster.count;
	     i++) {
		rc = tt_volume_check_writable(rollback->group.roster.volumes[i],
					      &rollback->group.task.error);
	}
	if (rc == 0) {
		rollback->undo =
			tt_moment_of(history, tt_point_of_seq(rollback->group.roster.volumes[0],
							      history->seq, NULL));
	}
	return rc;
}

static int
release_writes(void *arg)
{
	hold_writes(arg, false);
	return 0;
}

static struct tt_bulk
describe(struct tt_group_rollback *rollback, struct tt_volume *volume)
{
	uint64_t at = rollback->group.point.seq;

	rollback->range =
		(struct tt_bulk_range){.count = tt_volume_pages(volume), .op = TT_OP_ROLLBACK};
	return (struct tt_bulk){.volume = volume,
				.seq = volume->history->seq + 1,
				.source = volume,
				.at = at,
				.ranges = &rollback->range,
				.range_count = 1,
				.partial = !tt_volume_keeps(volume, at),
				.known = tt_known_at(volume, at)};
}

/* One member in each poll, at most. */
static int
count(void *arg)
{
	struct tt_group_rollback *rollback = arg;
	struct tt_group_task *group = &rollback->group;
	struct tt_member_rollback *member = &rollback->members[group->next];
	struct tt_volume *volume = group->roster.volumes[group->next];
	int rc;

	if (rollback->plan.bulk.volume != volume) {
		rollback->plan = (struct tt_plan){.bulk = describe(rollback, volume),
						  .missing = &member->missing};
		memcpy(member->name, volume->name, sizeof(member->name));
		member->page_blocks = tt_volume_page_blocks(volume);
		member->missing.is_partial = rollback->plan.bulk.partial;
	}
	rc = tt_plan_count(&rollback->plan, &group->task);
	if (rc != 0) {
		return rc;
	}
	if (rollback->plan.purged_pages > 0 && !rollback->zeroes_purged) {
		return tt_purged_error(volume, rollback->plan.purged_page, &group->at,
				       &group->task.error);
	}
	member->pages = rollback->plan.versions;
	rollback->pages += member->pages;
	if (++group->next < group->roster.count) {
		return -EINPROGRESS;
	}
	return tt_capacity_admit_bulk(group->task.tasks->space, rollback->pages, true,
				      &group->task.error);
}

static int
log_rollback(void *arg)
{
	struct tt_group_rollback *rollback = arg;
	struct tt_group_task *group = &rollback->group;
	uint8_t body[TT_SMALL_BODY + TT_MAX_GROUP_VOLUMES * ENTRY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (rollback->dry_run) {
		return 0;
	}
	tt_encode_next_seq(&out, group->task.history);
	for (uint32_t i = 0; i < group->roster.count; i++) {
		struct tt_bulk bulk = describe(rollback, group->roster.volumes[i]);

		if (tt_volume_is_too_heavy(bulk.volume) && !group->task.history->store.failed) {
			return tt_task_stuck_error(&group->task);
		}
		tt_encode_member_rollback(&out, &bulk, rollback->members[i].pages);
	}
	return tt_task_log(&group->task, TT_RECORD_GROUP_ROLLBACK, body, &out);
}

/* A step after the record's runs only once that is applied, so no write reads an edge from before
 * it. */
const struct tt_task_type g_tt_group_rollback = {
	.steps = TT_STEPS(TT_STEP_WITH_CLEAN_UP(resolve, release_writes), TT_STEP(count),
			  TT_STEP(log_rollback), TT_STEP(release_writes)),
	.is_ready = is_ready,
};
