/* SPDX-License-Identifier: BSD-3-Clause */

#include "sanitize/evacuator.h"

#include "store/store.h"

/* Entries scanned in the time of one random memory access. */
#define SCAN_SPEED 4U
/* How long it waits for room. The room may depend on the very segments that this round holds. */
#define PATIENCE (100 * TT_MSEC)

struct tt_unit
tt_unit_of(const struct tt_store *store, uint32_t location, uint32_t unit_pages)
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
	evacuator->cursor = 1;
	evacuator->count = 0;
	evacuator->channel = channel;
}

static bool
is_in_the_way(const struct tt_store *store, uint32_t location, uint32_t unit_pages)
{
	struct tt_unit unit;

	if (location == 0 || !tt_segment_of(&store->segments, location)->is_scrubbed) {
		return false;
	}
	unit = tt_unit_of(store, location, unit_pages);
	return tt_bit_next(store->bitmaps.unsafe, unit.first, unit.end) < unit.end;
}

static void *
page_of(const struct tt_evacuator *evacuator, const struct tt_store *store, uint32_t index)
{
	return evacuator->buffer + (size_t)index * store->super.geometry.page_size;
}

/* Its segment cannot be reused during a scrub, so the same location means the same content. */
static bool
is_still_there(const struct tt_evacuator *evacuator, const struct tt_store *store, uint32_t index)
{
	return tt_content_location(&store->contents, evacuator->contents[index]) ==
	       evacuator->locations[index];
}

static void
fetched(struct tt_fetch *fetch, int status)
{
	struct tt_evacuator *evacuator = SPDK_CONTAINEROF(fetch, struct tt_evacuator, fetch);

	evacuator->count = status == 0 ? evacuator->count : 0;
	evacuator->read_time = fetch->store->now;
	evacuator->stage = TT_EVACUATOR_APPENDING;
}

static int
scan(struct tt_evacuator *evacuator, struct tt_store *store, uint32_t unit_pages)
{
	uint32_t most = TT_MAX_IO_SIZE / store->super.geometry.page_size;
	uint64_t last = store->contents.highest;
	uint64_t end =
		spdk_min(last + 1, evacuator->cursor + (uint64_t)store->env->slice * SCAN_SPEED);

	for (; evacuator->cursor < end && evacuator->count < most; evacuator->cursor++) {
		uint32_t location = tt_content_location(&store->contents, evacuator->cursor);

		if (is_in_the_way(store, location, unit_pages)) {
			evacuator->contents[evacuator->count] = evacuator->cursor;
			evacuator->locations[evacuator->count++] = location;
		}
	}
	if (evacuator->count < most && evacuator->cursor <= last) {
		return -EINPROGRESS;
	}
	if (evacuator->count == 0) {
		return 0;
	}
	evacuator->fetch.store = store;
	evacuator->fetch.done = fetched;
	for (uint32_t i = 0; i < evacuator->count; i++) {
		if (is_still_there(evacuator, store, i)) {
			tt_fetch_add(&evacuator->fetch, evacuator->contents[i],
				     page_of(evacuator, store, i));
		}
	}
	evacuator->stage = TT_EVACUATOR_READING;
	tt_fetch_start(&evacuator->fetch, &store->media);
	return -EINPROGRESS;
}

static void
next_batch(struct tt_evacuator *evacuator)
{
	evacuator->count = 0;
	evacuator->stage = TT_EVACUATOR_SCANNING;
}

static void
committed(struct tt_commit *commit, int status)
{
	next_batch(SPDK_CONTAINEROF(commit, struct tt_evacuator, commit));
}

/* It writes where guests do, which keeps it out of the cleaner's reserve. */
static int
append(struct tt_evacuator *evacuator, struct tt_store *store)
{
	uint32_t ids[TT_MAX_IO_PAGES], crcs[TT_MAX_IO_PAGES], count = 0;
	void *pages[TT_MAX_IO_PAGES];

	for (uint32_t i = 0; i < evacuator->count; i++) {
		if (is_still_there(evacuator, store, i)) {
			ids[count] = evacuator->contents[i];
			crcs[count] = tt_content(&store->contents, ids[count])->crc;
			pages[count++] = page_of(evacuator, store, i);
		}
	}
	if (count == 0) {
		next_batch(evacuator);
		return -EINPROGRESS;
	}
	evacuator->commit = (struct tt_commit){
		.type = TT_RECORD_MOVE,
		.page_count = count,
		.pages = pages,
		.crcs = crcs,
		.contents = ids,
		.stream = TT_STREAM_GUEST,
		.channel = evacuator->channel,
		.work = count,
		.done = committed,
	};
	if (!tt_journal_has_room(store, &evacuator->commit)) {
		return store->now - evacuator->read_time < PATIENCE ? -EAGAIN : 0;
	}
	tt_journal_append(store, &evacuator->commit);
	for (uint32_t i = 0; i < count; i++) {
		tt_channel_of(store, tt_segment_of(&store->segments,
						   tt_content_location(&store->contents, ids[i])))
			->scrubs.moves++;
	}
	evacuator->stage = TT_EVACUATOR_COMMITTING;
	return -EINPROGRESS;
}

int
tt_evacuator_poll(struct tt_evacuator *evacuator, struct tt_store *store, uint32_t unit_pages)
{
	if (tt_evacuator_in_flight(evacuator)) {
		return -EAGAIN;
	}
	return evacuator->stage == TT_EVACUATOR_SCANNING ? scan(evacuator, store, unit_pages) :
							   append(evacuator, store);
}
