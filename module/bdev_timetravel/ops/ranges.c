/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/ranges.h"

#include "ops/purge.h"
#include "ops/tasks.h"
#include "records/page_records.h"

static uint64_t
lba_of(const struct tt_volume *volume, uint64_t page)
{
	return page * tt_volume_page_blocks(volume);
}

static void
add_target(struct tt_range_change *request, struct tt_bulk_range target)
{
	request->targets[request->plan.bulk.range_count++] = target;
}

static int
compare_targets(const void *one, const void *other)
{
	uint64_t a = ((const struct tt_bulk_range *)one)->page,
		 b = ((const struct tt_bulk_range *)other)->page;

	return (a > b) - (a < b);
}

static void
make_targets(struct tt_range_change *request)
{
	const struct tt_attributes *attributes = &request->task.volume->attributes;
	struct tt_three_way *merge = &request->plan.bulk.three_way;

	for (uint32_t i = 0; request->kind == TT_RANGE_FORGET && i < attributes->count; i++) {
		const struct tt_boundary *from = &attributes->boundaries[i];

		if (from->flags & TT_TRANSIENT) {
			add_target(request,
				   (struct tt_bulk_range){from->page, from[1].page - from->page, 0,
							  TT_OP_ZERO});
		}
	}
	for (uint32_t i = 0; i < request->range_count; i++) {
		const struct tt_range *range = &request->ranges[i];

		if (request->kind != TT_RANGE_MERGE || i == 0) {
			add_target(request, (struct tt_bulk_range){range->target, range->count,
								   range->source, TT_OP_CLONE});
		}
		if (request->kind == TT_RANGE_MOVE) {
			add_target(request, (struct tt_bulk_range){range->source, range->count, 0,
								   TT_OP_ZERO});
		} else if (request->kind == TT_RANGE_MERGE) {
			merge->pages[merge->count++] = range->source;
		}
	}
	qsort(request->targets, request->plan.bulk.range_count, sizeof(*request->targets),
	      compare_targets);
}

static int
check_apart(struct tt_task *task, uint64_t one, uint64_t one_count, uint64_t other,
	    uint64_t other_count)
{
	const struct tt_volume *volume = task->volume;

	if (one >= other + other_count || other >= one + one_count) {
		return 0;
	}
	return tt_fail(&task->error, -EINVAL,
		       "ranges overlap: %" PRIu64 " blocks from lba %" PRIu64 ", and %" PRIu64
		       " blocks from lba %" PRIu64 ". Keep them apart",
		       lba_of(volume, one_count), lba_of(volume, one), lba_of(volume, other_count),
		       lba_of(volume, other));
}

/* The past, and other volumes, cannot be in the way. A merge may go into one of its sources. */
static int
check_sources(struct tt_range_change *request)
{
	bool is_merge = request->kind == TT_RANGE_MERGE;
	bool in_the_way =
		is_merge || (request->kind == TT_RANGE_CLONE && request->when.kind == TT_WHEN_NOW &&
			     request->plan.bulk.source == request->task.volume);
	int rc = 0;

	for (uint32_t i = 0; in_the_way && i < request->range_count; i++) {
		for (uint32_t j = 0; rc == 0 && j < request->range_count; j++) {
			const struct tt_range *one = &request->ranges[i],
					      *other = &request->ranges[j];

			if (!is_merge || one->source != other->target) {
				rc = check_apart(&request->task, one->source, one->count,
						 other->target, other->count);
			}
			if (rc == 0 && is_merge && i != j) {
				rc = check_apart(&request->task, one->source, one->count,
						 other->source, other->count);
			}
		}
	}
	return rc;
}

static int
check_targets(struct tt_range_change *request)
{
	struct tt_task *task = &request->task;

	for (uint32_t i = 0; i < request->plan.bulk.range_count; i++) {
		const struct tt_bulk_range *target = &request->targets[i];

		if (i > 0 && check_apart(task, target[-1].page, target[-1].count, target->page,
					 target->count) != 0) {
			return task->error.code;
		}
		if (request->kind != TT_RANGE_FORGET &&
		    tt_attributes_any(&task->volume->attributes, target->page, target->count,
				      TT_IMMUTABLE)) {
			return tt_fail(
				&task->error, -EPERM,
				"the %" PRIu64 " blocks from lba %" PRIu64
				" of %s are immutable, or some of them. tt_range_set_attr can change that",
				lba_of(task->volume, target->count),
				lba_of(task->volume, target->page), task->volume->name);
		}
	}
	return 0;
}

static struct tt_volume *
source_of(const struct tt_range_change *request)
{
	return request->has_source ? request->task.history->volume_by_id[request->source_id] :
				     request->task.volume;
}

/* A merge looks each page up many times over, so its source must have nothing left to fill. */
static bool
is_ready(struct tt_task *task)
{
	const struct tt_range_change *request =
		SPDK_CONTAINEROF(task, struct tt_range_change, task);

	return tt_plan_is_ready(task, source_of(request), TT_OP_CLONE) &&
	       (request->kind != TT_RANGE_MERGE || tt_volume_bulk_from(task->volume, 0) == NULL ||
		tt_scheduler_is_stuck(task->tasks->space));
}

static int
plan(void *arg)
{
	struct tt_range_change *request = arg;
	struct tt_task *task = &request->task;
	struct tt_bulk *bulk = &request->plan.bulk;
	struct tt_point point;
	int rc;

	request->plan = (struct tt_plan){
		.bulk = {.volume = task->volume,
			 .seq = task->history->seq + 1,
			 .source = source_of(request),
			 .at = task->history->seq,
			 .ranges = request->targets,
			 .three_way.prefer_newest = request->on_conflict == TT_CONFLICT_NEWEST,
			 .guards = task->by_guest && task->volume->tracks_reads,
			 .by_guest = task->by_guest},
		.stops_at_conflicts = request->on_conflict == TT_CONFLICT_FAIL,
	};
	rc = tt_volume_check_writable(task->volume, &task->error);
	rc = rc != 0 ? rc :
		       tt_point_resolve(bulk->source, &request->when, TT_OR_PINNED, &point,
					&task->error);
	if (rc != 0) {
		return rc;
	}
	*(request->kind == TT_RANGE_MERGE ? &bulk->three_way.base : &bulk->at) = point.seq;
	make_targets(request);
	rc = check_targets(request);
	return rc != 0 ? rc : check_sources(request);
}

/* Two sources that wrote the same bytes have different contents, but they do not disagree. */
static int
settle_conflict(struct tt_range_change *request)
{
	struct tt_task *task = &request->task;
	struct tt_conflict *conflict = &request->plan.conflict;
	size_t page_size = task->history->page_size;
	uint64_t pages[] = {
		request->ranges[conflict->first].source + conflict->offset,
		request->ranges[__builtin_ctz(conflict->others)].source + conflict->offset,
	};

	if (request->compared == NULL) {
		request->compared = tt_must_alloc(2 * page_size);
	}
	for (; request->compared_count < 2; request->compared_count++) {
		int rc = tt_task_read(task, &request->read,
				      pages[request->compared_count] * page_size, page_size,
				      request->plan.bulk.at,
				      request->compared + request->compared_count * page_size);

		if (rc != 0) {
			return rc;
		}
	}
	if (memcmp(request->compared, request->compared + page_size, page_size) != 0) {
		return tt_fail(
			&task->error, -EEXIST,
			"conflict: the sources changed the same page differently, at lba %" PRIu64
			" and at lba %" PRIu64 ". Give conflict first or newest to choose",
			lba_of(task->volume, pages[0]), lba_of(task->volume, pages[1]));
	}
	request->compared_count = 0;
	conflict->others &= conflict->others - 1;
	return -EINPROGRESS;
}

static int
count_and_log(void *arg)
{
	struct tt_range_change *request = arg;
	struct tt_task *task = &request->task;
	bool is_forget = request->kind == TT_RANGE_FORGET;
	int rc = request->plan.conflict.others != 0 ? settle_conflict(request) :
						      tt_plan_count(&request->plan, task);

	if (rc != 0) {
		return rc;
	}
	if (request->plan.purged_pages > 0 && !request->zeroes_purged) {
		return tt_purged_error(request->plan.bulk.source, request->plan.purged_page,
				       &request->when, &task->error);
	}
	if (is_forget && request->plan.versions == 0) {
		return 0;
	}
	if (!is_forget && tt_plan_check_quota(&request->plan, task) != 0) {
		return task->error.code;
	}
	if (task->by_guest ?
		    tt_capacity_admit_guest_bulk(task->tasks->space, request->plan.versions,
						 &task->error) != 0 :
		    !is_forget && tt_capacity_admit_bulk(task->tasks->space, request->plan.versions,
							 false, &task->error) != 0) {
		return task->error.code;
	}
	return tt_plan_log(&request->plan, task, request->plan.versions);
}

static int
free_compared(void *arg)
{
	struct tt_range_change *request = arg;

	free(request->compared);
	return 0;
}

/* With no version, it leaves no change in the index. So its seq has the time of the one before. */
static int
find_time(void *arg)
{
	struct tt_range_change *request = arg;
	struct tt_task *task = &request->task;
	int rc = 0;

	if (request->plan.versions == 0 && task->log_stage == TT_LOG_APPLIED) {
		struct tt_point point = tt_point_of_seq(task->volume, task->seq, &rc);

		task->wall = tt_moment_in(task->volume, point, &rc).wall;
	}
	return rc == -EINPROGRESS ? rc : 0;
}

const struct tt_task_type g_tt_range_change = {
	.steps = TT_STEPS(TT_STEP(plan), TT_STEP_WITH_CLEAN_UP(count_and_log, free_compared),
			  TT_STEP(find_time)),
	.is_exclusive = tt_task_always,
	.is_ready = is_ready,
};
