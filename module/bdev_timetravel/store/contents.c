/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/contents.h"

#include "store/segment_image.h"
#include "store/store.h"

#define MAX_EXTENTS (UINT64_C(1) << 44)
/* A record of a checkpoint ends after this many bytes, or after looking at this many extents. */
#define SAVED_TOGETHER 4096U

void
tt_contents_init(struct tt_store *store)
{
	struct tt_contents *contents = &store->contents;

	/* No content has id 0. */
	*contents = (struct tt_contents){.next_extent = 1};
	contents->shape.extent_shift = spdk_min(store->segments.page_shift, TT_MAX_EXTENT_SHIFT);
	contents->shape.sum_shift = spdk_u32log2(TT_MAX_IO_SIZE / store->super.geometry.page_size);
	tt_sparse_init(&contents->extents, sizeof(struct tt_run *), MAX_EXTENTS);
}

static uint64_t
extent_of(const struct tt_contents *contents, uint64_t id)
{
	return id >> contents->shape.extent_shift;
}

static struct tt_run *
first_run(const struct tt_contents *contents, uint64_t extent)
{
	struct tt_run **first =
		extent < MAX_EXTENTS ? tt_sparse_find(&contents->extents, extent) : NULL;

	return first != NULL ? *first : NULL;
}

struct tt_run *
tt_contents_from(const struct tt_contents *contents, uint64_t *extent)
{
	while (*extent < contents->next_extent && first_run(contents, *extent) == NULL) {
		*extent = tt_sparse_next(&contents->extents, *extent);
	}
	return first_run(contents, *extent);
}

bool
tt_contents_shrink(struct tt_contents *contents, uint32_t *budget)
{
	for (; contents->runs > 0 && *budget > 0; --*budget) {
		struct tt_run *run = first_run(contents, contents->freed_to);

		if (run == NULL) {
			contents->freed_to = tt_sparse_next(&contents->extents, contents->freed_to);
			continue;
		}
		*(struct tt_run **)tt_sparse_at(&contents->extents, contents->freed_to) = run->next;
		free(run);
		contents->runs--;
	}
	return contents->runs == 0 && tt_sparse_shrink(&contents->extents, budget);
}

void
tt_contents_fini(struct tt_contents *contents)
{
	for (uint64_t extent = 0; contents->runs > 0; contents->runs--) {
		struct tt_run *run = tt_contents_from(contents, &extent);

		*(struct tt_run **)tt_sparse_at(&contents->extents, extent) = run->next;
		free(run);
	}
	tt_sparse_fini(&contents->extents);
}

uint64_t
tt_contents_new_id(struct tt_store *store, uint64_t location)
{
	struct tt_contents *contents = &store->contents;
	struct tt_segment *segment = tt_segment_of(&store->segments, location);

	if (segment->next_id % (1U << contents->shape.extent_shift) == 0) {
		assert(contents->next_extent < MAX_EXTENTS);
		segment->next_id = contents->next_extent++ << contents->shape.extent_shift;
	}
	return segment->next_id++;
}

struct tt_run *
tt_contents_find(const struct tt_contents *contents, uint64_t id, uint32_t *index)
{
	struct tt_run *run = first_run(contents, extent_of(contents, id));

	while (run != NULL && !tt_run_find(run, id, index)) {
		run = run->next;
	}
	return run;
}

static struct tt_run *
find_held(const struct tt_contents *contents, uint64_t id, uint32_t *index)
{
	struct tt_run *run = tt_contents_find(contents, id, index);

	return run != NULL && tt_run_count(run, TT_HOLDERS, *index) > 0 ? run : NULL;
}

uint64_t
tt_content_location(const struct tt_contents *contents, uint64_t id)
{
	uint32_t index;
	const struct tt_run *run = find_held(contents, id, &index);

	return run != NULL ? run->location + index : 0;
}

uint32_t
tt_content_count(const struct tt_contents *contents, uint64_t id, enum tt_count kind)
{
	uint32_t index;
	const struct tt_run *run = tt_contents_find(contents, id, &index);

	return run != NULL ? tt_run_count(run, kind, index) : 0;
}

/* What points to the run in its extent's list; or with NULL, the end of that list. */
static struct tt_run **
link_to(struct tt_contents *contents, uint64_t id, const struct tt_run *run)
{
	struct tt_run **link = tt_sparse_ensure(&contents->extents, extent_of(contents, id));

	while (*link != run) {
		link = &(*link)->next;
	}
	return link;
}

/* The gate must be shut for this and the next. */
static void
link_run(struct tt_store *store, struct tt_run **link, struct tt_run *run)
{
	struct tt_contents *contents = &store->contents;

	run->next = *link;
	*link = run;
	LIST_INSERT_HEAD(&tt_segment_of(&store->segments, run->location)->runs, run, link);
	contents->next_extent =
		spdk_max(contents->next_extent, extent_of(contents, run->first_id) + 1);
	contents->runs++;
	contents->run_bytes += tt_run_size(run->shape) + TT_ALLOCATION_OVERHEAD;
}

static struct tt_run **
unlink_run(struct tt_contents *contents, struct tt_run *run)
{
	struct tt_run **link = link_to(contents, run->first_id, run);

	*link = run->next;
	LIST_REMOVE(run, link);
	contents->runs--;
	contents->run_bytes -= tt_run_size(run->shape) + TT_ALLOCATION_OVERHEAD;
	return link;
}

/* Returns the run as it is afterwards. */
static struct tt_run *
reshape(struct tt_store *store, struct tt_run *run, struct tt_run_shape shape)
{
	struct tt_run *copy;

	if (memcmp(&shape, &run->shape, sizeof(shape)) == 0) {
		return run;
	}
	copy = tt_run_reshaped(run, shape);
	tt_gate_shut(&store->gate);
	link_run(store, unlink_run(&store->contents, run), copy);
	tt_gate_open(&store->gate);
	free(run);
	return copy;
}

static struct tt_run_shape
shape_for(struct tt_run_shape shape, const uint32_t counts[TT_COUNTS])
{
	return tt_run_shape_to_count(tt_run_shape_to_count(shape, TT_HOLDERS, counts[TT_HOLDERS]),
				     TT_LIVE_HOLDERS, counts[TT_LIVE_HOLDERS]);
}

static void
set_counts(struct tt_run *run, uint32_t index, const uint32_t counts[TT_COUNTS])
{
	tt_run_set_count(run, TT_HOLDERS, index, counts[TT_HOLDERS]);
	tt_run_set_count(run, TT_LIVE_HOLDERS, index, counts[TT_LIVE_HOLDERS]);
}

/* One that has lost a page to a move still lists it, so it must not come first again. */
static bool
continues(const struct tt_store *store, const struct tt_run *run, struct tt_placement placement)
{
	return run->location + run->count == placement.location &&
	       placement.location % store->segments.pages_each != 0 &&
	       run->epoch == store->contents.epoch && !run->has_lost_page &&
	       tt_run_id(run, run->count - 1) < placement.content;
}

static struct tt_run *
new_run(const struct tt_contents *contents, struct tt_placement placement,
	const uint32_t counts[TT_COUNTS])
{
	struct tt_run_shape shape = contents->shape;
	struct tt_run *run;

	for (enum tt_count kind = 0; kind < TT_COUNTS; kind++) {
		shape.same[kind] = spdk_min(counts[kind], UINT8_MAX);
	}
	run = tt_must_alloc(tt_run_size(shape));
	*run = (struct tt_run){.first_id = placement.content,
			       .location = placement.location,
			       .epoch = contents->epoch,
			       .shape = shape};
	return run;
}

static void
append(struct tt_store *store, struct tt_placement placement, const uint32_t counts[TT_COUNTS])
{
	struct tt_contents *contents = &store->contents;
	struct tt_run *first = first_run(contents, extent_of(contents, placement.content)),
		      *run = first;
	bool is_simple;

	while (run != NULL && !continues(store, run, placement)) {
		run = run->next;
	}
	/* Nearly all of guests' pages only make the count of a run grow, which readers can bear. */
	is_simple = run != NULL && run == first && run->shape.members == TT_MEMBERS_ALL;
	if (!is_simple) {
		tt_gate_shut(&store->gate);
		if (run != NULL) {
			unlink_run(contents, run);
		} else {
			run = new_run(contents, placement, counts);
		}
		link_run(store,
			 tt_sparse_ensure(&contents->extents,
					  extent_of(contents, placement.content)),
			 run);
	}
	run = reshape(store, run,
		      shape_for(tt_run_shape_to_append(run, placement.content), counts));
	if (is_simple && run->shape.members != TT_MEMBERS_ALL) {
		is_simple = false;
		tt_gate_shut(&store->gate);
	}
	set_counts(run, run->count, counts);
	*tt_run_sum(run, run->count) += tt_content_digest(placement.content, placement.crc);
	run->held++;
	tt_run_append(run, placement.content);
	if (!is_simple) {
		tt_gate_open(&store->gate);
	}
}

static void
drop_page(struct tt_store *store, uint64_t location)
{
	if (store->replaying) {
		tt_segments_replay(store, location, false);
	} else {
		tt_segments_release(store, location);
	}
}

/* Frees the page, and the run with its last. */
static void
vacate(struct tt_store *store, struct tt_run *run, uint32_t index, uint32_t digest)
{
	static const uint32_t none[TT_COUNTS];
	struct tt_contents *contents = &store->contents;
	uint64_t location = run->location + index;

	if (run->held == 1) {
		tt_gate_shut(&store->gate);
		unlink_run(contents, run);
		tt_sparse_tidy(&contents->extents, extent_of(contents, run->first_id));
		tt_gate_open(&store->gate);
		free(run);
	} else {
		run = reshape(store, run, shape_for(run->shape, none));
		set_counts(run, index, none);
		*tt_run_sum(run, index) -= digest;
		run->held--;
	}
	drop_page(store, location);
}

bool
tt_content_add(struct tt_store *store, struct tt_placement placement, uint32_t holders,
	       uint32_t live_holders)
{
	struct tt_contents *contents = &store->contents;
	uint64_t extent = extent_of(contents, placement.content);
	uint32_t index;

	if (extent == 0 || extent >= MAX_EXTENTS / 2 ||
	    !tt_location_is_valid(store, placement.location) ||
	    tt_contents_find(contents, placement.content, &index) != NULL) {
		return false;
	}
	append(store, placement, (const uint32_t[]){holders, live_holders});
	contents->pages++;
	contents->live_pages += live_holders > 0;
	contents->live_holders += live_holders;
	return true;
}

/* If the content has gone while its copy was on the way, the copy is dropped. */
static bool
move(struct tt_store *store, struct tt_placement placement)
{
	uint32_t index, counts[TT_COUNTS];
	struct tt_run *run = find_held(&store->contents, placement.content, &index);

	if (!tt_location_is_valid(store, placement.location)) {
		return false;
	}
	if (run == NULL) {
		drop_page(store, placement.location);
		return true;
	}
	for (enum tt_count kind = 0; kind < TT_COUNTS; kind++) {
		counts[kind] = tt_run_count(run, kind, index);
	}
	run->has_lost_page = true;
	vacate(store, run, index, tt_content_digest(placement.content, placement.crc));
	append(store, placement, counts);
	return true;
}

bool
tt_contents_place(struct tt_store *store, const struct tt_record *record)
{
	bool moves = record->type == TT_RECORD_MOVE, is_sound = true;

	if (moves) {
		tt_gate_shut(&store->gate);
	}
	for (uint32_t i = 0; is_sound && i < record->page_count; i++) {
		struct tt_placement placement = tt_record_placement(record, i);

		if (store->replaying) {
			tt_segments_replay(store, placement.location, true);
		}
		is_sound = moves ? move(store, placement) :
				   tt_content_add(store, placement, 1,
						  record->type != TT_RECORD_STAGE);
	}
	if (moves) {
		tt_gate_open(&store->gate);
	}
	return is_sound;
}

void
tt_contents_prefetch(const struct tt_contents *contents, const uint64_t *ids, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		const struct tt_run *run = first_run(contents, extent_of(contents, ids[i]));

		if (run != NULL) {
			__builtin_prefetch(run);
			__builtin_prefetch(run->data);
		}
	}
	for (uint32_t i = 0, index; i < count; i++) {
		const struct tt_run *run = tt_contents_find(contents, ids[i], &index);

		if (run != NULL) {
			tt_run_prefetch_counts(run, index);
		}
	}
}

bool
tt_content_recount(struct tt_store *store, uint64_t id, uint32_t crc, int holders, int live_holders)
{
	struct tt_contents *contents = &store->contents;
	uint32_t index, was_live, counts[TT_COUNTS];
	struct tt_run *run = find_held(contents, id, &index);

	if (run == NULL) {
		return false;
	}
	was_live = tt_run_count(run, TT_LIVE_HOLDERS, index);
	counts[TT_HOLDERS] = tt_run_count(run, TT_HOLDERS, index) + holders;
	counts[TT_LIVE_HOLDERS] = was_live + live_holders;
	if (counts[TT_LIVE_HOLDERS] > counts[TT_HOLDERS] || counts[TT_HOLDERS] == UINT32_MAX) {
		return false;
	}
	contents->live_pages += (counts[TT_LIVE_HOLDERS] > 0) - (was_live > 0);
	contents->live_holders += live_holders;
	if (counts[TT_HOLDERS] == 0) {
		contents->pages--;
		vacate(store, run, index, tt_content_digest(id, crc));
	} else {
		set_counts(reshape(store, run, shape_for(run->shape, counts)), index, counts);
	}
	return true;
}

void
tt_contents_save(const struct tt_contents *contents, struct tt_contents_saver *saver,
		 struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	tt_put(out, saver->end, 6);
	for (uint32_t looked = 0; saver->extent < saver->end && looked < SAVED_TOGETHER; looked++) {
		uint32_t seen = 0;

		for (const struct tt_run *run = first_run(contents, saver->extent); run != NULL;
		     run = run->next) {
			if (run->epoch == contents->epoch || seen++ < saver->runs) {
				continue;
			}
			if (out->next - header >= SAVED_TOGETHER) {
				tt_record_end(out, header, TT_RECORD_RUNS);
				return;
			}
			tt_run_save(run, out);
			saver->runs++;
		}
		saver->extent = tt_sparse_next(&contents->extents, saver->extent);
		saver->runs = 0;
	}
	tt_record_end(out, header, TT_RECORD_RUNS);
}

bool
tt_contents_load(struct tt_store *store, struct tt_decoder *in)
{
	struct tt_contents *contents = &store->contents;
	uint64_t end = tt_get(in, 6);

	if (end == 0 || end > MAX_EXTENTS / 2) {
		return false;
	}
	contents->next_extent = spdk_max(contents->next_extent, end);
	while (tt_decoder_left(in) > 0) {
		struct tt_run *run = tt_run_load(in, contents->shape);

		if (run == NULL || extent_of(contents, run->first_id) - 1 >= end - 1 ||
		    !tt_location_is_valid(store, run->location) ||
		    run->location % store->segments.pages_each + run->count >
			    store->segments.pages_each) {
			free(run);
			return false;
		}
		/* The checkpoint does not say. */
		run->has_lost_page = true;
		link_run(store, link_to(contents, run->first_id, NULL), run);
		contents->pages += run->held;
		contents->live_pages += tt_run_tally(run, TT_LIVE_HOLDERS);
		contents->live_holders += tt_run_total(run, TT_LIVE_HOLDERS);
	}
	return !in->overrun;
}
