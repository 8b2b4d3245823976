/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/rollback.h"

#include "ops/purge.h"
#include "ops/tasks.h"
#include "records/page_records.h"

/* Each edge page is read as it is now, and as it was. */
#define EDGE_READS (2U * TT_EDGES)

static int
resolve(void *arg)
{
	struct tt_rollback *rollback = arg;
	struct tt_volume *volume = rollback->task.volume;
	struct tt_history *history = volume->history;
	struct tt_env *env = history->store.env;
	struct tt_point to;
	int rc;

	rc = tt_point_resolve(volume, &rollback->to,
			      TT_OR_PINNED | (rollback->missing != NULL ? TT_OR_GUARDED : 0), &to,
			      &rollback->task.error);
	if (rc != 0) {
		return rc;
	}
	if (rollback->missing != NULL) {
		rollback->missing->is_partial = !tt_volume_keeps(volume, to.seq);
		rollback->read.partial = true;
	}
	rollback->to_seq = to.seq;
	rollback->undo = tt_moment_of(history, tt_point_of_seq(history, history->seq));
	rollback->plan = (struct tt_bulk){
		.volume = volume,
		.source = volume,
		.ranges = &rollback->range,
		.range_count = 1,
		/* Ids that no page has, so that the dry run counts each edge as changed. */
		.edge_contents = {UINT32_MAX, UINT32_MAX},
		.extent = tt_extent_of(rollback->offset, rollback->length, history->page_shift),
		.at = to.seq,
		.partial = rollback->missing != NULL,
		.missing = rollback->missing,
		.dry_run = true,
	};
	if (rollback->task.by_guest &&
	    tt_attributes_any(&volume->attributes, rollback->plan.extent.page,
			      rollback->plan.extent.count, TT_IMMUTABLE)) {
		return tt_fail(&rollback->task.error, -EPERM, "a part of the range is immutable");
	}
	if (tt_extent_edge_count(&rollback->plan.extent) > 0) {
		rollback->buffer = env->alloc_buffer(env, (size_t)EDGE_READS * history->page_size);
		if (rollback->buffer == NULL) {
			return tt_fail(&rollback->task.error, -ENOMEM, TT_NO_BUFFERS);
		}
	}
	return 0;
}

static int
free_buffer(void *arg)
{
	struct tt_rollback *rollback = arg;
	struct tt_env *env = rollback->task.history->store.env;

	env->free_buffer(env, rollback->buffer);
	return 0;
}

static int
find_missing_edges(void *arg)
{
	struct tt_rollback *rollback = arg;
	const struct tt_bulk *plan = &rollback->plan;

	for (int edge = 0; plan->partial && edge < TT_EDGES; edge++) {
		struct tt_cursor cursor = {plan->source, tt_extent_edge_page(&plan->extent, edge),
					   plan->at, .partial = true};
		uint32_t content;

		if (tt_cursor_content(&cursor, &content) != 0) {
			return -EINPROGRESS;
		}
		rollback->is_missing[edge] = plan->extent.edges[edge] && content == TT_GAP_CONTENT;
	}
	return 0;
}

/* A missing edge is taken out of the extent, so the dry run does not list it. */
static void
list_if_missing(struct tt_rollback *rollback, int edge)
{
	struct tt_extent whole = tt_extent_of(rollback->offset, rollback->length,
					      rollback->task.history->page_shift);

	if (rollback->is_missing[edge]) {
		tt_missing_add(rollback->missing, tt_extent_edge_page(&whole, edge), 1);
	}
}

static int
read_edges(void *arg)
{
	struct tt_rollback *rollback = arg;
	struct tt_bulk *plan = &rollback->plan;
	size_t page_size = plan->volume->history->page_size;

	for (; rollback->next_read < EDGE_READS; rollback->next_read++) {
		int edge = (int)(rollback->next_read % TT_EDGES), rc;
		bool is_source = rollback->next_read >= TT_EDGES;
		uint64_t number = tt_extent_edge_page(&plan->extent, edge);
		uint8_t *page;

		if (!plan->extent.edges[edge]) {
			continue;
		}
		page = rollback->buffer + rollback->next_read * page_size;
		rc = tt_task_read(&rollback->task, &rollback->read, number * page_size, page_size,
				  is_source && !rollback->is_missing[edge] ? plan->at : TT_LIVE,
				  page);
		if (rc == -ENODATA && rollback->zeroes_purged) {
			memset(page, 0, page_size);
		} else if (rc != 0) {
			return rc;
		}
		if (is_source) {
			rollback->merge.source[edge] = page;
		} else {
			rollback->merge.current[edge] = page;
		}
	}
	tt_edges_merge(&rollback->merge, &plan->extent, rollback->offset, rollback->length,
		       page_size);
	list_if_missing(rollback, TT_FIRST_EDGE);
	rollback->range = (struct tt_bulk_range){plan->extent.page, plan->extent.count,
						 plan->extent.page, TT_OP_ROLLBACK};
	return 0;
}

/* Counting takes as long as the rollback itself, and is needless if even the worst case fits. */
static bool
fits_uncounted(struct tt_rollback *rollback)
{
	const struct tt_volume *volume = rollback->task.volume;
	struct tt_growth most = {.versions =
					 spdk_min(rollback->range.count, volume->written_pages)};
	struct tt_error error;

	return !rollback->dry_run && !rollback->task.by_guest && !rollback->plan.partial &&
	       rollback->plan.offset == 0 && volume->origin == NULL &&
	       volume->purged_versions == 0 &&
	       tt_capacity_admit_bulk(rollback->task.tasks->space, most, true, &error) == 0;
}

static int
count(void *arg)
{
	struct tt_rollback *rollback = arg;
	struct tt_history *history = rollback->task.volume->history;

	if (fits_uncounted(rollback)) {
		return 0;
	}

	if (!tt_bulk_step(&rollback->plan, 2 * history->store.env->slice)) {
		return -EINPROGRESS;
	}
	list_if_missing(rollback, TT_LAST_EDGE);
	if (rollback->plan.purged_pages > 0 && !rollback->zeroes_purged) {
		return tt_purged_error(rollback->task.volume, rollback->plan.purged_page,
				       &rollback->to, &rollback->task.error);
	}
	rollback->pages = rollback->plan.growth.versions;
	if (rollback->task.by_guest) {
		return tt_capacity_admit_guest_bulk(rollback->task.tasks->space,
						    rollback->plan.growth, &rollback->task.error);
	}
	return tt_capacity_admit_bulk(rollback->task.tasks->space, rollback->plan.growth, true,
				      &rollback->task.error);
}

static int
log_rollback(void *arg)
{
	struct tt_rollback *rollback = arg;
	uint32_t block_size = rollback->task.volume->block_size;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	rollback->task.commit = (struct tt_commit){
		.page_count = tt_extent_edge_count(&rollback->plan.extent),
		.pages = rollback->merge.pages,
		.crcs = rollback->merge.crcs,
		.stream = rollback->task.by_guest ? TT_STREAM_GUEST : TT_STREAM_PRESENT,
	};

	if (rollback->dry_run) {
		return 0;
	}
	if (!tt_audit(&rollback->task,
		      rollback->task.by_guest ? TT_AUDIT_GUEST_ROLLBACK : TT_AUDIT_ROLLBACK,
		      "%" PRIu64 " blocks from lba %" PRIu64 ", to seq:%" PRIu64
		      "%s; undo is seq:%" PRIu64,
		      rollback->length / block_size, rollback->offset / block_size,
		      rollback->plan.at, rollback->plan.partial ? ", partial" : "",
		      rollback->undo.seq)) {
		return -EINPROGRESS;
	}
	tt_encode_change(&out, rollback->task.volume, &rollback->plan.extent);
	tt_put(&out, rollback->plan.at, 6);
	tt_put(&out, rollback->plan.partial, 1);
	tt_put(&out, rollback->task.by_guest, 1);
	return tt_task_log(&rollback->task, TT_RECORD_ROLLBACK, body, &out);
}

/*
 * The count may have been skipped, so take it from the bulk change that was just applied. The next
 * task's cannot have begun yet.
 */
static int
note_pages(void *arg)
{
	struct tt_rollback *rollback = arg;

	if (rollback->task.log_stage == TT_LOG_APPLIED) {
		rollback->pages = rollback->task.tasks->space->records->bulk.growth.versions;
	}
	return 0;
}

static bool
is_real(const struct tt_task *task)
{
	return !SPDK_CONTAINEROF(task, struct tt_rollback, task)->dry_run;
}

const struct tt_task_type g_tt_rollback = {
	.steps = TT_STEPS(TT_STEP_WITH_CLEAN_UP(resolve, free_buffer), TT_STEP(find_missing_edges),
			  TT_STEP(read_edges), TT_STEP(count),
			  TT_STEP_WITH_CLEAN_UP(log_rollback, note_pages)),
	.is_exclusive = is_real,
};
