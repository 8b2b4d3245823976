/* SPDX-License-Identifier: BSD-3-Clause */

#include "sanitize/evacuator.h"

#include "store/store.h"

/* How long it waits for room. The room may depend on the very segments that this round holds. */
#define PATIENCE (100 * TT_MSEC)

struct tt_unit
tt_unit_of(const struct tt_store *store, uint64_t location, uint32_t unit_pages)
{
	uint32_t offset = location % store->segments.pages_each,
		 start = offset - offset % unit_pages;

	return (struct tt_unit){location - offset + start,
				location - offset +
					spdk_min(start + unit_pages, store->segments.pages_each)};
}

uint32_t
tt_evacuation_size(const struct tt_store *store, const struct tt_segment *segment,
		   uint32_t unit_pages, uint32_t *units)
{
	uint64_t at = tt_segment_start(&store->segments, segment),
		 end = at + store->segments.pages_each;
	uint32_t moves = 0;

	for (*units = 0; (at = tt_bit_next(store->bitmaps.unsafe, at, end)) < end; ++*units) {
		struct tt_unit unit = tt_unit_of(store, at, unit_pages);

		for (at = unit.first; at < unit.end; at++) {
			moves += tt_bit(store->bitmaps.needed, at);
		}
	}
	return moves;
}

void
tt_evacuator_start(struct tt_evacuator *evacuator, uint32_t channel)
{
	evacuator->stage = TT_EVACUATOR_SCANNING;
	evacuator->next_location = 0;
	evacuator->channel = channel;
}

/* A bit for each page of the stretch that shares a unit with an unsafe one. */
static uint64_t
in_the_way(struct tt_stretch *stretch, const struct tt_store *store, uint32_t unit_pages)
{
	uint64_t pages = 0;

	for (uint32_t i = 0; i < stretch->page_count; i++) {
		struct tt_unit unit = tt_unit_of(store, stretch->location + i, unit_pages);

		if (tt_bit_next(store->bitmaps.unsafe, unit.first, unit.end) < unit.end &&
		    tt_stretch_has(stretch, store, i)) {
			pages |= UINT64_C(1) << i;
		}
	}
	return pages;
}

static int
scan(struct tt_evacuator *evacuator, struct tt_store *store, const struct tt_segment *segment,
     uint32_t unit_pages)
{
	if (!tt_stretch_find(&evacuator->stretch, store, segment, &evacuator->next_location)) {
		evacuator->next_location = 0;
		return 0;
	}
	if (in_the_way(&evacuator->stretch, store, unit_pages) != 0) {
		evacuator->stage = TT_EVACUATOR_READING;
		tt_stretch_read(&evacuator->stretch, store);
	}
	return -EINPROGRESS;
}

static void
committed(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_evacuator, commit)->stage = TT_EVACUATOR_SCANNING;
}

/* It writes where guests do, which keeps it out of the cleaner's reserve. */
static int
append(struct tt_evacuator *evacuator, struct tt_store *store, const struct tt_segment *segment,
       uint32_t unit_pages)
{
	uint64_t pages = in_the_way(&evacuator->stretch, store, unit_pages);

	if (pages == 0) {
		evacuator->stage = TT_EVACUATOR_SCANNING;
		return -EINPROGRESS;
	}
	evacuator->commit = (struct tt_commit){
		.stream = TT_STREAM_GUEST, .channel = evacuator->channel, .done = committed};
	if (!tt_stretch_move(&evacuator->stretch, store, pages, &evacuator->commit)) {
		return store->now - evacuator->read_time < PATIENCE ? -EAGAIN : -ENOSPC;
	}
	tt_channel_of(store, segment)->scrubs.moves += evacuator->commit.page_count;
	evacuator->stage = TT_EVACUATOR_COMMITTING;
	return -EINPROGRESS;
}

int
tt_evacuator_poll(struct tt_evacuator *evacuator, struct tt_store *store,
		  const struct tt_segment *segment, uint32_t unit_pages)
{
	if (tt_evacuator_in_flight(evacuator)) {
		return -EAGAIN;
	}
	if (evacuator->stage == TT_EVACUATOR_READING) {
		tt_stretch_check(&evacuator->stretch, store);
		evacuator->read_time = store->now;
		evacuator->stage = TT_EVACUATOR_APPENDING;
	}
	return evacuator->stage == TT_EVACUATOR_SCANNING ?
		       scan(evacuator, store, segment, unit_pages) :
		       append(evacuator, store, segment, unit_pages);
}
