/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/ranges.h"

#include "history/history.h"
#include "history/page_records.h"
#include "history/purge.h"

static uint64_t
lba_of(const struct tt_volume *volume, uint64_t page)
{
	return page * tt_volume_page_blocks(volume);
}

static void
add_piece(struct tt_range_change *request, struct tt_piece piece)
{
	request->pieces[request->plan.piece_count++] = piece;
}

static int
compare_pieces(const void *one, const void *other)
{
	uint64_t a = ((const struct tt_piece *)one)->page,
		 b = ((const struct tt_piece *)other)->page;

	return (a > b) - (a < b);
}

static void
make_pieces(struct tt_range_change *request)
{
	const struct tt_attributes *attributes = &request->task.volume->attributes;
	struct tt_three_way *merge = &request->plan.three_way;

	for (uint32_t i = 0; request->kind == TT_RANGE_FORGET && i < attributes->count; i++) {
		const struct tt_boundary *from = &attributes->boundaries[i];

		if (from->flags & TT_TRANSIENT) {
			add_piece(request, (struct tt_piece){from->page, from[1].page - from->page,
							     0, TT_OP_ZERO});
		}
	}
	for (uint32_t i = 0; i < request->range_count; i++) {
		const struct tt_range *range = &request->ranges[i];

		if (request->kind != TT_RANGE_MERGE || i == 0) {
			add_piece(request, (struct tt_piece){range->target, range->count,
							     range->source, TT_OP_CLONE});
		}
		if (request->kind == TT_RANGE_MOVE) {
			add_piece(request,
				  (struct tt_piece){range->source, range->count, 0, TT_OP_ZERO});
		} else if (request->kind == TT_RANGE_MERGE) {
			merge->pages[merge->count++] = range->source;
		}
	}
	qsort(request->pieces, request->plan.piece_count, sizeof(*request->pieces), compare_pieces);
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
			     request->plan.source == request->task.volume);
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
check_pieces(struct tt_range_change *request)
{
	struct tt_task *task = &request->task;

	for (uint32_t i = 0; i < request->plan.piece_count; i++) {
		const struct tt_piece *piece = &request->pieces[i];

		if (i > 0 && check_apart(task, piece[-1].page, piece[-1].count, piece->page,
					 piece->count) != 0) {
			return task->error.code;
		}
		if (request->kind != TT_RANGE_FORGET &&
		    tt_attributes_any(&task->volume->attributes, piece->page, piece->count,
				      TT_IMMUTABLE)) {
			return tt_fail(
				&task->error, -EPERM,
				"the %" PRIu64 " blocks from lba %" PRIu64
				" of %s are immutable, or some of them. tt_range_set_attr can change that",
				lba_of(task->volume, piece->count),
				lba_of(task->volume, piece->page), task->volume->name);
		}
	}
	return 0;
}

static int
plan(struct tt_range_change *request)
{
	struct tt_task *task = &request->task;
	struct tt_bulk *bulk = &request->plan;
	struct tt_point point;
	int rc;

	*bulk = (struct tt_bulk){
		.volume = task->volume,
		.source = request->source != NULL ? request->source : task->volume,
		.at = task->history->seq,
		.pieces = request->pieces,
		.three_way.prefer_newest = request->on_conflict == TT_CONFLICT_NEWEST,
		.by_guest = task->by_guest,
		.dry_run = true,
		.stop_at_conflicts = request->on_conflict == TT_CONFLICT_FAIL,
	};
	rc = tt_point_resolve(bulk->source, &request->when, TT_OR_PINNED, &point, &task->error);
	if (rc != 0) {
		return rc;
	}
	*(request->kind == TT_RANGE_MERGE ? &bulk->three_way.base : &bulk->at) = point.seq;
	make_pieces(request);
	rc = check_pieces(request);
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
		int rc = tt_task_read(
			task, &request->read, pages[request->compared_count] * page_size, page_size,
			request->plan.at, request->compared + request->compared_count * page_size);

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
count_and_log(struct tt_range_change *request)
{
	struct tt_task *task = &request->task;
	uint8_t body[TT_MAX_RANGES_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	bool is_forget = request->kind == TT_RANGE_FORGET;

	if (request->plan.conflict.others != 0) {
		return settle_conflict(request);
	}
	if (!tt_bulk_step(&request->plan, 2 * task->history->store.env->slice)) {
		return -EINPROGRESS;
	}
	if (request->plan.purged_pages > 0 && !request->zeroes_purged) {
		return tt_purged_error(request->plan.source, request->plan.purged_page,
				       &request->when, &task->error);
	}
	if (is_forget && request->plan.growth.versions == 0) {
		return 0;
	}
	if (task->by_guest ?
		    tt_capacity_admit_guest_bulk(task->history, request->plan.growth,
						 &task->error) != 0 :
		    !is_forget && tt_capacity_admit_bulk(task->history, request->plan.growth, false,
							 &task->error) != 0) {
		return task->error.code;
	}
	tt_encode_ranges(&out, &request->plan);
	return tt_task_log(task, TT_RECORD_RANGES, body, &out);
}

static int
change_ranges(struct tt_task *task)
{
	struct tt_range_change *request = SPDK_CONTAINEROF(task, struct tt_range_change, task);
	int rc = request->planned ? 0 : plan(request);

	request->planned = true;
	return rc != 0 ? rc : count_and_log(request);
}

static void
clean_up(struct tt_task *task)
{
	free(SPDK_CONTAINEROF(task, struct tt_range_change, task)->compared);
}

void
tt_range_change_submit(struct tt_range_change *request)
{
	request->task.exclusive = true;
	request->task.clean_up = clean_up;
	tt_task_submit(&request->task, change_ranges);
}
