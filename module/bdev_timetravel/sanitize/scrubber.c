/* SPDX-License-Identifier: BSD-3-Clause */

#include "sanitize/scrubber.h"

#include "store/store.h"

/* In random memory accesses. */
#define SEGMENT_WORK 4U
/* A round keeps its segments from use, so it must not last long. */
#define ROUND_SIZE (64 * TT_MIB)
/* Free segments that retries and cleaning can count on. */
#define KEPT_FREE 2U

int
tt_scrubber_init(struct tt_scrubber *scrubber, struct tt_store *store)
{
	scrubber->chosen =
		calloc(TT_ROUND_SEGMENTS / 64, store->segments.pages_each * sizeof(uint64_t));
	scrubber->zeros = store->env->alloc_buffer(store->env, TT_MAX_IO_SIZE);
	scrubber->evacuator.buffer = store->env->alloc_buffer(store->env, TT_MAX_IO_SIZE);
	return scrubber->chosen != NULL && scrubber->zeros != NULL &&
			       scrubber->evacuator.buffer != NULL ?
		       0 :
		       -ENOMEM;
}

void
tt_scrubber_fini(struct tt_scrubber *scrubber, struct tt_store *store)
{
	free(scrubber->chosen);
	store->env->free_buffer(store->env, scrubber->zeros);
	store->env->free_buffer(store->env, scrubber->evacuator.buffer);
}

/* The end of the last unit that has an unsafe page, within the segment. */
static uint32_t
unsafe_end(const struct tt_scrubber *scrubber, const struct tt_store *store,
	   const struct tt_segment *segment)
{
	uint32_t start = tt_segment_start(&store->segments, segment),
		 last = start + store->segments.pages_each - 1;

	while (!tt_bit(store->residue.unsafe, last)) {
		last--;
	}
	return tt_unit_of(store, last, scrubber->unit_pages).end - start;
}

/* It takes at most half of the free segments, and one at a time if they are scarce. */
static bool
may_take(const struct tt_scrubber *scrubber, const struct tt_store *store,
	 const struct tt_segment *segment)
{
	if (scrubber->count == TT_ROUND_SEGMENTS ||
	    scrubber->planned * store->super.geometry.page_size >= ROUND_SIZE) {
		return false;
	}
	if (segment->state == TT_SEGMENT_FREE) {
		return tt_segments_spare(store) > scrubber->were_free ||
		       (scrubber->were_free == 0 && store->segments.free_count > KEPT_FREE);
	}
	if (segment->state == TT_SEGMENT_PARTLY_FREE) {
		return tt_segments_spare(store) > scrubber->were_free || scrubber->were_free == 0;
	}
	return segment->state != TT_SEGMENT_CHECKPOINT ||
	       store->checkpoint.stage == TT_CHECKPOINT_IDLE;
}

void
tt_scrubber_add(struct tt_scrubber *scrubber, struct tt_store *store, struct tt_segment *segment)
{
	uint32_t units;

	if (!may_take(scrubber, store, segment)) {
		return;
	}
	segment->is_scrubbed = true;
	scrubber->planned += segment->unsafe_pages;
	if (segment->state == TT_SEGMENT_FREE || segment->state == TT_SEGMENT_PARTLY_FREE) {
		/* With is_scrubbed set, this takes it off the free list until the round ends. */
		tt_segment_set_state(store, segment, TT_SEGMENT_FREE);
		scrubber->were_free++;
	} else if (segment->state == TT_SEGMENT_OPEN) {
		tt_segments_skip(store, segment, unsafe_end(scrubber, store, segment));
	}
	/* Finding neighbours takes a pass over the contents, which the deadline cannot wait for. */
	if (scrubber->unit_pages > 1 && segment->state != TT_SEGMENT_CHECKPOINT &&
	    (store->media.is_raw_flash || segment->unsafe_since >= scrubber->overdue)) {
		scrubber->moves += tt_evacuation_size(store, segment, scrubber->unit_pages, &units);
	}
	scrubber->list[scrubber->count++] = (struct tt_scrubbed){.segment = segment};
}

static void
enter(struct tt_scrubber *scrubber, enum tt_round_stage stage)
{
	scrubber->stage = stage;
	scrubber->cursor = 0;
}

bool
tt_scrubber_start(struct tt_scrubber *scrubber, uint32_t channel)
{
	if (scrubber->count > 0) {
		tt_evacuator_start(&scrubber->evacuator, channel);
		scrubber->pages = 0;
		scrubber->failed = false;
		enter(scrubber, scrubber->moves > 0 ? TT_ROUND_EVACUATING : TT_ROUND_CHOOSING);
	}
	return scrubber->count > 0;
}

static bool
evacuate(struct tt_scrubber *scrubber, struct tt_store *store)
{
	int rc = tt_evacuator_poll(&scrubber->evacuator, store, scrubber->unit_pages);

	if (rc == 0) {
		enter(scrubber, TT_ROUND_CHOOSING);
	}
	return rc != -EAGAIN;
}

static uint32_t
choose_pages(struct tt_scrubber *scrubber, struct tt_store *store, uint32_t index)
{
	struct tt_scrubbed *entry = &scrubber->list[index];
	const struct tt_segment *segment = entry->segment;
	const struct tt_residue *residue = &store->residue;
	uint64_t start = tt_segment_start(&store->segments, segment), at = start;
	uint64_t end = start + (segment->state == TT_SEGMENT_OPEN ? segment->written :
								    store->segments.pages_each);
	bool by_page = segment->unsafe_since < scrubber->overdue ||
		       segment->state == TT_SEGMENT_CHECKPOINT;

	entry->since = segment->unsafe_since;
	while ((at = tt_bit_next(residue->unsafe, at, end)) < end) {
		struct tt_unit unit = tt_unit_of(store, at, scrubber->unit_pages);
		bool is_whole = unit.end <= end &&
				tt_bit_next(residue->needed, unit.first, unit.end) == unit.end;

		for (at = unit.first; at < spdk_min(unit.end, end); at++) {
			bool is_unsafe = tt_bit(residue->unsafe, at);

			if (!is_whole && !(by_page && is_unsafe)) {
				continue;
			}
			tt_bit_set(scrubber->chosen,
				   (uint64_t)index * store->segments.pages_each + at - start, true);
			if (is_unsafe) {
				entry->times += tt_residue_remove(store, at);
				entry->pages++;
			}
		}
	}
	scrubber->pages += entry->pages;
	return SEGMENT_WORK + entry->pages / 4;
}

static bool
choose(struct tt_scrubber *scrubber, struct tt_store *store)
{
	for (uint32_t work = 0; scrubber->cursor < scrubber->count; scrubber->cursor++) {
		if (work >= store->env->slice) {
			return true;
		}
		work += choose_pages(scrubber, store, scrubber->cursor);
	}
	scrubber->position = store->journal.records_end;
	enter(scrubber, scrubber->pages > 0 ? TT_ROUND_SETTLING : TT_ROUND_ENDING);
	return true;
}

static bool
settle(struct tt_scrubber *scrubber, struct tt_store *store)
{
	struct tt_journal *journal = &store->journal;

	if (journal->durable_mark < scrubber->position) {
		journal->wanted_mark = spdk_max(journal->wanted_mark, scrubber->position);
		return false;
	}
	for (; scrubber->cursor < scrubber->count; scrubber->cursor++) {
		struct tt_scrubbed *entry = &scrubber->list[scrubber->cursor];

		if (!tt_segment_has_drained(entry->segment, &entry->drained)) {
			return false;
		}
	}
	enter(scrubber, TT_ROUND_OVERWRITING);
	return true;
}

bool
tt_scrubber_in_flight(const struct tt_scrubber *scrubber)
{
	bool busy = tt_evacuator_in_flight(&scrubber->evacuator);

	for (uint32_t i = 0; i < TT_SCRUB_DEPTH; i++) {
		busy |= scrubber->transfers[i].busy;
	}
	return busy;
}

/* False if no chosen page is left. */
static bool
send_run(struct tt_scrubber *scrubber, struct tt_store *store, struct tt_transfer *transfer,
	 enum tt_media_op op)
{
	uint64_t pages_each = store->segments.pages_each,
		 page_size = store->super.geometry.page_size;
	uint64_t most = op == TT_MEDIA_SCRUB ? TT_MAX_IO_SIZE / page_size : pages_each;
	uint64_t end = scrubber->count * pages_each, count = 1;
	uint64_t at = scrubber->cursor = tt_bit_next(scrubber->chosen, scrubber->cursor, end);

	if (at == end) {
		return false;
	}
	most -= most > scrubber->unit_pages ? most % scrubber->unit_pages : 0;
	while (count < most && (at + count) % pages_each != 0 &&
	       tt_bit(scrubber->chosen, at + count)) {
		count++;
	}
	scrubber->cursor += count;
	at = tt_segment_start(&store->segments, scrubber->list[at / pages_each].segment) +
	     at % pages_each;
	tt_transfer_start(transfer, &store->media, op, at * page_size, scrubber->zeros,
			  count * page_size);
	return true;
}

/* The zeros are what counts, so an unmap may fail. */
static bool
send_runs(struct tt_scrubber *scrubber, struct tt_store *store)
{
	enum tt_media_op op =
		scrubber->stage == TT_ROUND_OVERWRITING ? TT_MEDIA_SCRUB : TT_MEDIA_UNMAP;
	bool progress = false, busy = false;

	for (uint32_t i = 0; i < scrubber->depth; i++) {
		struct tt_transfer *transfer = &scrubber->transfers[i];

		if (!transfer->busy) {
			scrubber->failed |= op == TT_MEDIA_SCRUB && transfer->status != 0;
			transfer->status = 0;
			progress |= send_run(scrubber, store, transfer, op);
		}
		busy |= transfer->busy;
	}
	if (busy) {
		return progress;
	}
	if (op == TT_MEDIA_SCRUB) {
		tt_transfer_flush(&scrubber->transfers[0], &store->media);
	}
	enter(scrubber, scrubber->stage + 1);
	return true;
}

static bool
await_flush(struct tt_scrubber *scrubber, struct tt_store *store)
{
	if (scrubber->transfers[0].busy) {
		return false;
	}
	if (scrubber->transfers[0].status != 0) {
		tt_store_fail(store, "the base failed a flush");
	}
	scrubber->flush_time = store->now;
	enter(scrubber,
	      store->media.can_unmap && !scrubber->failed ? TT_ROUND_UNMAPPING : TT_ROUND_ENDING);
	return true;
}

static void
end_segment(struct tt_scrubber *scrubber, struct tt_store *store, uint32_t index)
{
	const struct tt_scrubbed *entry = &scrubber->list[index];
	struct tt_scrub_counts *counts = &tt_channel_of(store, entry->segment)->scrubs;
	uint64_t first = (uint64_t)index * store->segments.pages_each,
		 end = first + store->segments.pages_each;

	for (uint64_t at = first; (at = tt_bit_next(scrubber->chosen, at, end)) < end;) {
		tt_bit_set(scrubber->chosen, at, false);
		if (scrubber->failed) {
			tt_residue_add(store,
				       tt_segment_start(&store->segments, entry->segment) + at -
					       first,
				       entry->since);
		}
	}
	if (!scrubber->failed && entry->pages > 0) {
		counts->pages += entry->pages;
		counts->unsafe_time += (double)(scrubber->flush_time * entry->pages - entry->times);
		counts->worst_unsafe_time =
			spdk_max(counts->worst_unsafe_time, scrubber->flush_time - entry->since);
	}
	entry->segment->is_scrubbed = false;
}

static bool
end_round(struct tt_scrubber *scrubber, struct tt_store *store)
{
	for (uint32_t work = 0; scrubber->cursor < scrubber->count; scrubber->cursor++) {
		if (work >= store->env->slice) {
			return true;
		}
		work += SEGMENT_WORK + scrubber->list[scrubber->cursor].pages / 16;
		end_segment(scrubber, store, scrubber->cursor);
	}
	if (scrubber->failed) {
		tt_log_sparingly(
			store->env, &scrubber->log_limit,
			"expired data could not be overwritten. It will be tried again; check the device");
		scrubber->pages = 0;
	}
	scrubber->count = scrubber->moves = scrubber->were_free = scrubber->planned = 0;
	enter(scrubber, TT_ROUND_NONE);
	return true;
}

bool
tt_scrubber_poll(struct tt_scrubber *scrubber, struct tt_store *store)
{
	static bool (*const stages[])(struct tt_scrubber * scrubber, struct tt_store * store) = {
		[TT_ROUND_EVACUATING] = evacuate,  [TT_ROUND_CHOOSING] = choose,
		[TT_ROUND_SETTLING] = settle,	   [TT_ROUND_OVERWRITING] = send_runs,
		[TT_ROUND_FLUSHING] = await_flush, [TT_ROUND_UNMAPPING] = send_runs,
		[TT_ROUND_ENDING] = end_round,
	};

	return stages[scrubber->stage](scrubber, store);
}
