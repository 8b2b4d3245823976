/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/copying.h"

#include "ops/purge.h"
#include "ops/tasks.h"

void
tt_copying_begin(struct tt_copying *copying, struct tt_volume *volume, struct tt_volume *source,
		 uint64_t at, struct tt_bulk_range range)
{
	range.op =
		source == volume && range.page == range.source_page ? TT_OP_ROLLBACK : TT_OP_CLONE;
	copying->range = range;
	copying->is_logged = false;
	copying->plan = (struct tt_plan){.bulk = {.volume = volume,
						  .seq = volume->history->seq + 1,
						  .source = source,
						  .at = at,
						  .ranges = &copying->range,
						  .range_count = 1,
						  .by_guest = true}};
}

void
tt_copying_begin_undo(struct tt_copying *copying, struct tt_volume *volume, bool by_operator)
{
	tt_copying_begin(copying, volume, volume,
			 spdk_max(volume->replica.last.point.seq, volume->window_start.seq),
			 (struct tt_bulk_range){.count = tt_volume_pages(volume)});
	copying->plan.bulk.keeps_purged = true;
	copying->plan.bulk.by_guest = !by_operator;
}

static int
admit(const struct tt_plan *plan, struct tt_task *task)
{
	struct tt_space *space = task->tasks->space;
	int rc;

	if (!plan->bulk.by_guest) {
		return tt_capacity_admit_bulk(space, plan->versions, true, &task->error);
	}
	/* An undo adds only a row for each that the quota has let in. */
	rc = plan->bulk.keeps_purged ? 0 : tt_plan_check_quota(plan, task);
	return rc != 0 ? rc : tt_capacity_admit_guest_bulk(space, plan->versions, &task->error);
}

int
tt_copying_poll(struct tt_copying *copying, struct tt_task *task)
{
	struct tt_plan *plan = &copying->plan;
	int rc = copying->is_logged ? 0 : tt_plan_count(plan, task);

	if (rc != 0 || copying->is_logged) {
		return rc;
	}
	if (plan->purged_pages > 0) {
		return tt_purged_error(plan->bulk.source, plan->purged_page,
				       &(struct tt_when){.label = "the stream"}, &task->error);
	}
	if (plan->versions == 0) {
		return 0;
	}
	task->volume = plan->bulk.volume;
	task->commit = (struct tt_commit){0};
	rc = admit(plan, task);
	rc = rc != 0 ? rc : tt_plan_log(plan, task, plan->versions);
	copying->is_logged = rc == 0;
	return rc != 0 ? rc : -EINPROGRESS;
}
