/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/stretch.h"

#include "store/fetch.h"

#include "store/store.h"

/* A bit for each page with a holder that the sum at this index covers. */
static uint64_t
held_by_sum(const struct tt_run *run, uint32_t index)
{
	return tt_run_held(run, SPDK_ALIGN_FLOOR(index, 64U)) >> index % 64 &
	       UINT64_MAX >> (64 - (1U << run->shape.sum_shift));
}

/* Finds the run's first sum whose held pages start at this location or later. 0 if it has none. */
static uint64_t
next_sum(const struct tt_run *run, uint64_t from, uint32_t *index)
{
	uint32_t step = 1U << run->shape.sum_shift;

	for (*index = SPDK_ALIGN_FLOOR(spdk_min(tt_sub_or_zero(from, run->location), UINT16_MAX),
				       step);
	     *index < run->count; *index += step) {
		uint64_t held = held_by_sum(run, *index);

		if (held != 0 && run->location + *index + __builtin_ctzll(held) >= from) {
			return run->location + *index + __builtin_ctzll(held);
		}
	}
	return 0;
}

/* Returns the location of the first sum that does not fit, or 0. */
static uint64_t
take_sums(struct tt_stretch *stretch, const struct tt_run *run)
{
	uint64_t end = stretch->location + (1U << run->shape.sum_shift), first;
	uint32_t index;

	for (uint64_t from = stretch->location; (first = next_sum(run, from, &index)) != 0;
	     from = first + 1) {
		uint64_t held = held_by_sum(run, index);

		if (run->location + index + 64 - __builtin_clzll(held) > end) {
			break;
		}
		for (; held != 0; held &= held - 1) {
			uint32_t page = index + __builtin_ctzll(held),
				 at = run->location + page - stretch->location;

			stretch->ids[at] = tt_run_id(run, page);
			stretch->page_count = spdk_max(stretch->page_count, at + 1);
		}
	}
	return first;
}

bool
tt_stretch_find(struct tt_stretch *stretch, const struct tt_store *store,
		const struct tt_segment *segment, uint64_t *next)
{
	const struct tt_run *run;
	uint32_t index;

	stretch->location = UINT64_MAX;
	stretch->page_count = 0;
	memset(stretch->ids, 0, sizeof(stretch->ids));
	LIST_FOREACH(run, &segment->runs, link) {
		uint64_t first =
			run->location < stretch->location ? next_sum(run, *next, &index) : 0;

		stretch->location =
			first != 0 ? spdk_min(stretch->location, first) : stretch->location;
	}
	if (stretch->location == UINT64_MAX) {
		return false;
	}
	*next = stretch->location + (1U << store->contents.shape.sum_shift);
	LIST_FOREACH(run, &segment->runs, link) {
		uint64_t left = run->location < stretch->location + TT_MAX_IO_PAGES ?
					take_sums(stretch, run) :
					0;

		*next = left != 0 ? spdk_min(*next, left) : *next;
	}
	return true;
}

void
tt_stretch_read(struct tt_stretch *stretch, struct tt_store *store)
{
	uint64_t page_size = store->super.geometry.page_size;

	tt_transfer_start(&stretch->transfer, &store->media, TT_MEDIA_READ,
			  stretch->location * page_size, stretch->buffer,
			  stretch->page_count * page_size);
}

bool
tt_stretch_has(struct tt_stretch *stretch, const struct tt_store *store, uint32_t index)
{
	if (stretch->ids[index] != 0 &&
	    tt_content_location(&store->contents, stretch->ids[index]) !=
		    stretch->location + index) {
		stretch->ids[index] = 0;
	}
	return stretch->ids[index] != 0;
}

/* For the sum that covers this page. Sets a bit for each page of it that was read. */
static int
check_sum(struct tt_stretch *stretch, const struct tt_store *store, uint32_t page, uint64_t *pages)
{
	size_t page_size = store->super.geometry.page_size;
	uint32_t index, sum = 0;
	struct tt_run *run = tt_contents_find(&store->contents, stretch->ids[page], &index);
	bool is_whole = true;

	index = SPDK_ALIGN_FLOOR(index, 1U << run->shape.sum_shift);
	for (uint64_t held = held_by_sum(run, index); held != 0; held &= held - 1) {
		uint64_t at = run->location + index + __builtin_ctzll(held) - stretch->location;

		if (at >= stretch->page_count || stretch->ids[at] == 0) {
			is_whole = false;
			continue;
		}
		*pages |= UINT64_C(1) << at;
		stretch->crcs[at] = tt_crc(stretch->buffer + at * page_size, page_size);
		sum += tt_content_digest(stretch->ids[at], stretch->crcs[at]);
	}
	/* The run has grown during the read. */
	if (!is_whole) {
		return -EAGAIN;
	}
	return sum == *tt_run_sum(run, index) ? 0 : -EILSEQ;
}

uint64_t
tt_stretch_check(struct tt_stretch *stretch, struct tt_store *store)
{
	bool was_read = stretch->transfer.status == 0;
	uint64_t checked = 0, doubted = 0;

	if (!was_read) {
		tt_suspects_report(store, stretch->location, stretch->page_count,
				   "could not be read");
	}
	for (uint32_t i = 0; i < stretch->page_count; i++) {
		uint64_t pages = UINT64_C(1) << i;
		int rc = -EIO;

		if ((checked & pages) != 0 || !tt_stretch_has(stretch, store, i)) {
			continue;
		}
		if (was_read && !tt_fetch_is_stale(store, stretch->location)) {
			rc = check_sum(stretch, store, i, &pages);
		}
		if (rc == -EILSEQ) {
			tt_suspects_report(store, stretch->location + i,
					   64 - __builtin_clzll(pages) - i,
					   "is damaged, or one soon after it is");
		}
		checked |= pages;
		doubted |= rc != 0 ? pages : 0;
	}
	for (uint64_t left = doubted; left != 0; left &= left - 1) {
		stretch->ids[__builtin_ctzll(left)] = 0;
	}
	return doubted;
}

bool
tt_stretch_move(struct tt_stretch *stretch, struct tt_store *store, uint64_t pages,
		struct tt_commit *commit)
{
	uint64_t ids[TT_MAX_IO_PAGES];
	uint32_t crcs[TT_MAX_IO_PAGES], count = 0;
	void *buffers[TT_MAX_IO_PAGES];

	for (uint64_t left = pages; left != 0; left &= left - 1, count++) {
		size_t index = __builtin_ctzll(left);

		ids[count] = stretch->ids[index];
		crcs[count] = stretch->crcs[index];
		buffers[count] = stretch->buffer + index * store->super.geometry.page_size;
	}
	commit->type = TT_RECORD_MOVE;
	commit->page_count = commit->work = count;
	commit->pages = buffers;
	commit->crcs = crcs;
	commit->ids = ids;
	commit->recounts = true;
	if (!tt_journal_has_room(store, commit)) {
		return false;
	}
	tt_journal_append(store, commit);
	for (; pages != 0; pages &= pages - 1) {
		stretch->ids[__builtin_ctzll(pages)] = 0;
	}
	return true;
}
