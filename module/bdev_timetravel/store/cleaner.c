/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

#define BATCH_SIZE TT_MAX_IO_SIZE
/* A round takes one segment in this many. */
#define ROUND_SHARE 64U
/* Cleaning keeps one segment in this many free. */
#define FREE_SHARE 40U
/* Entries scanned in the time of one random memory access. */
#define SCAN_SPEED 32U
/* At most one victim in this many is taken for its wear. */
#define LEVELING_SHARE 8U
/* Between tries of segments that have failed before. */
#define RETRY_PAUSE (50 * TT_MSEC)

static uint32_t
segment_count(const struct tt_store *store)
{
	return store->segments.end - store->super.geometry.first_segment;
}

/* For as many segments as the base could ever grow to. */
static size_t
victim_bits_size(const struct tt_store *store)
{
	return (UINT32_MAX >> store->segments.page_shift) / 8 + 1;
}

int
tt_cleaner_init(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;

	cleaner->max_victims = spdk_max(segment_count(store) / ROUND_SHARE, 4U);
	cleaner->victims = calloc(cleaner->max_victims, sizeof(struct tt_segment *));
	cleaner->victim_bits = tt_must_map(victim_bits_size(store));
	cleaner->contents =
		calloc((size_t)cleaner->max_victims * store->segments.pages_each, sizeof(uint32_t));
	if (cleaner->victims == NULL || cleaner->contents == NULL) {
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < TT_CLEANER_BATCHES; i++) {
		cleaner->batches[i].buffer = store->env->alloc_buffer(store->env, BATCH_SIZE);
		if (cleaner->batches[i].buffer == NULL) {
			return -ENOMEM;
		}
	}
	return 0;
}

void
tt_cleaner_fini(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;

	for (uint32_t i = 0; i < TT_CLEANER_BATCHES; i++) {
		store->env->free_buffer(store->env, cleaner->batches[i].buffer);
	}
	free(cleaner->victims);
	if (cleaner->victim_bits != NULL) {
		munmap(cleaner->victim_bits, victim_bits_size(store));
	}
	free(cleaner->contents);
}

/* In segments. At the least, the longest write must fit twice. */
static int64_t
free_target(const struct tt_store *store)
{
	uint32_t least = 4 + 2 * TT_MAX_IO_SIZE / store->super.geometry.segment_size;

	return spdk_max(segment_count(store) / FREE_SHARE, least);
}

static int64_t
shortfall(const struct tt_store *store)
{
	return free_target(store) - tt_segments_spare(store) - store->segments.dying_count;
}

static bool
needs_whole_segments(const struct tt_store *store)
{
	return store->segments.partly_free_room >= store->segments.pages_each &&
	       tt_segments_are_short_of_whole(store);
}

/* The emptiest that is not full. For a whole one, the emptiest that has not failed before. */
static struct tt_segment *
best_victim(const struct tt_store *store)
{
	bool needs_whole = needs_whole_segments(store);
	struct tt_segment *segment;

	for (uint32_t class = 0; class < TT_FULLNESS_CLASSES + needs_whole; class ++) {
		TAILQ_FOREACH(segment, &store->segments.closed[class], link) {
			if (!needs_whole || !segment->has_bad_page) {
				return segment;
			}
		}
	}
	return NULL;
}

/* When all have failed before: a fault may have passed. Each comes back at the end of its list. */
static struct tt_segment *
victim_to_retry(struct tt_store *store)
{
	struct tt_segments *segments = &store->segments;
	struct tt_cleaner *cleaner = &store->cleaner;
	struct tt_segment *segment = NULL;

	while (segment == NULL) {
		uint32_t list = cleaner->retries++ % (TT_FULLNESS_CLASSES + 2);

		segment = TAILQ_FIRST(list <= TT_FULLNESS_CLASSES ? &segments->closed[list] :
								    &segments->partly_free);
	}
	cleaner->retry_time = store->now;
	return segment;
}

bool
tt_cleaner_is_thwarted(const struct tt_store *store)
{
	return needs_whole_segments(store) && store->now - store->cleaner.retry_time < TT_SEC;
}

bool
tt_cleaner_is_needed(const struct tt_store *store)
{
	return shortfall(store) >= 0;
}

uint64_t
tt_cleaner_channel_room(const struct tt_store *store, uint32_t index)
{
	const struct tt_channel *channel = &store->segments.channels[index];
	uint64_t pages_each = store->segments.pages_each;

	return tt_sub_or_zero(channel->free_count * pages_each +
				      (channel->open != NULL ? pages_each - channel->open->written -
								       channel->open->stranded :
							       0),
			      free_target(store) / 2 * pages_each / store->super.geometry.channels);
}

bool
tt_cleaner_is_behind(const struct tt_store *store)
{
	return store->cleaner.batch_count > 0 && store->cleaner.credit <= 0 &&
	       shortfall(store) > free_target(store) / 2;
}

bool
tt_cleaner_is_exhausted(const struct tt_store *store)
{
	return store->cleaner.stage == TT_CLEANER_IDLE && store->segments.dying_count == 0 &&
	       !needs_whole_segments(store) && best_victim(store) == NULL;
}

static void
add_victim(struct tt_store *store, struct tt_segment *segment, bool is_cold)
{
	struct tt_cleaner *cleaner = &store->cleaner;

	tt_segment_set_state(store, segment, TT_SEGMENT_VICTIM);
	segment->is_cold = is_cold;
	segment->has_bad_page = false;
	segment->victim_slot = cleaner->victim_count;
	cleaner->victims[cleaner->victim_count++] = segment;
	cleaner->victim_bits[segment->index / 8] |= 1U << segment->index % 8;
}

static bool
start_round(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;
	uint32_t most = spdk_min(cleaner->max_victims, 16 * store->env->slice);
	struct tt_segment *segment;

	if (needs_whole_segments(store) && store->now - cleaner->retry_time < RETRY_PAUSE) {
		return false;
	}
	/*
	 * Moving cold data gains nothing, so it gets a small share, and only while there is room.
	 */
	while (cleaner->victim_count < SPDK_CEIL_DIV(most, LEVELING_SHARE) &&
	       tt_segments_spare(store) > free_target(store) / 2 &&
	       (segment = tt_wear_find_laggard(store)) != NULL) {
		add_victim(store, segment, true);
	}
	while (cleaner->victim_count < most && shortfall(store) > 0 &&
	       (segment = best_victim(store)) != NULL) {
		add_victim(store, segment, false);
	}
	if (cleaner->victim_count == 0 && needs_whole_segments(store)) {
		add_victim(store, victim_to_retry(store), false);
	}
	if (cleaner->victim_count == 0) {
		return false;
	}
	cleaner->stage = TT_CLEANER_SCANNING;
	cleaner->cursor = 1;
	return true;
}

/* A page that is still on its way in is missed. Its segment then just comes up again. */
static void
scan(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;
	const struct tt_segments *segments = &store->segments;
	uint64_t last = store->contents.highest;
	uint64_t end =
		spdk_min(last + 1, cleaner->cursor + (uint64_t)store->env->slice * SCAN_SPEED);
	const struct tt_content *entry = NULL;

	for (uint64_t id = cleaner->cursor; id < end; id++, entry++) {
		uint32_t index;

		if (entry == NULL || id % TT_CHUNK_ENTRIES == 0) {
			entry = tt_content(&store->contents, id);
		}
		index = entry->location >> segments->page_shift;
		if (cleaner->victim_bits[index / 8] & 1U << index % 8 &&
		    tt_content_location(&store->contents, id) != 0) {
			size_t slot = tt_segment(segments, index)->victim_slot;

			cleaner->contents[slot * segments->pages_each +
					  entry->location % segments->pages_each] = id;
		}
	}
	cleaner->cursor = end;
	if (end > last) {
		cleaner->stage = TT_CLEANER_MOVING;
		cleaner->cursor = 0;
	}
}

/* Each goes as soon as it can, since the next may need its room. One that is empty has gone. */
static void
finish_victims(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;

	for (; cleaner->finished < cleaner->cursor / store->segments.pages_each;
	     cleaner->finished++) {
		struct tt_segment *segment = cleaner->victims[cleaner->finished];

		if (cleaner->batch_count > 0 &&
		    cleaner->batches[cleaner->first_batch].segment == segment) {
			return;
		}
		cleaner->victim_bits[segment->index / 8] = 0;
		if (segment->state != TT_SEGMENT_VICTIM) {
			continue;
		}
		if (segment->has_bad_page && segment->used < store->segments.pages_each) {
			tt_segment_strand(store, segment);
		} else {
			tt_segment_set_state(store, segment, TT_SEGMENT_CLOSED);
		}
	}
}

/* Also forgets a content that has expired or been packed since the scan. */
static bool
still_there(const struct tt_store *store, uint32_t *content, uint32_t location)
{
	if (*content != 0 && tt_content_location(&store->contents, *content) != location) {
		*content = 0;
	}
	return *content != 0;
}

/* Reads from the first to the last page that is still needed, of the next stretch. */
static void
start_batch(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;
	uint32_t page_size = store->super.geometry.page_size;
	uint32_t pages_each = store->segments.pages_each;
	uint32_t batch_pages = spdk_min(BATCH_SIZE / page_size, pages_each);
	struct tt_segment *segment = cleaner->victims[cleaner->cursor / pages_each];
	uint32_t location = segment->index * pages_each + cleaner->cursor % pages_each;
	uint32_t *contents = &cleaner->contents[cleaner->cursor];
	uint32_t first = batch_pages, end = 0, gain = batch_pages;
	struct tt_batch *batch;

	cleaner->cursor += batch_pages;
	if (segment->state != TT_SEGMENT_VICTIM) {
		memset(contents, 0, batch_pages * sizeof(*contents));
		return;
	}
	for (uint32_t i = 0; i < batch_pages; i++) {
		if (still_there(store, &contents[i], location + i)) {
			first = spdk_min(first, i);
			end = i + 1;
			gain--;
		}
	}
	cleaner->credit = spdk_min(cleaner->credit + gain, (int64_t)2 * pages_each);
	if (end == 0) {
		return;
	}

	batch = &cleaner->batches[(cleaner->first_batch + cleaner->batch_count++) %
				  TT_CLEANER_BATCHES];
	batch->stage = TT_BATCH_READING;
	batch->segment = segment;
	batch->location = location + first;
	batch->page_count = end - first;
	batch->contents = &contents[first];
	batch->read_time = store->now;

	segment->batches++;
	tt_transfer_start(&batch->transfer, &store->media, TT_MEDIA_READ,
			  (uint64_t)batch->location * page_size, batch->buffer,
			  (uint64_t)batch->page_count * page_size);
}

/* A failed read is not counted as a cost of cleaning, which would shorten the window. */
static void
check_batch(struct tt_store *store, struct tt_batch *batch)
{
	size_t page_size = store->super.geometry.page_size;
	bool was_read = batch->transfer.status == 0;
	uint32_t bad_pages = 0;

	if (!was_read) {
		tt_suspects_report(store, batch->location, batch->page_count, "could not be read");
	}
	for (uint32_t i = 0; i < batch->page_count; i++) {
		if (!still_there(store, &batch->contents[i], batch->location + i) ||
		    (was_read && tt_crc(batch->buffer + i * page_size, page_size) ==
					 tt_content(&store->contents, batch->contents[i])->crc)) {
			continue;
		}
		if (was_read) {
			tt_suspects_report(store, batch->location + i, 1, "is damaged");
		}
		batch->contents[i] = 0;
		bad_pages++;
	}
	if (bad_pages > 0) {
		batch->segment->has_bad_page = true;
	} else if (was_read) {
		store->cleaner.read_pages += batch->page_count;
		tt_costs_note(&store->costs, TT_COST_READ, store->now - batch->read_time,
			      batch->page_count);
	}
}

static void
move_done(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_batch_commit, commit)->pending = false;
}

/* Appends the live pages, or with TT_PAST all that are left. False if there is no room. */
static bool
append_moves(struct tt_store *store, struct tt_batch *batch, enum tt_holder tense)
{
	struct tt_batch_commit *moves = &batch->commits[tense];
	uint32_t ids[TT_MAX_IO_PAGES], crcs[TT_MAX_IO_PAGES], indexes[TT_MAX_IO_PAGES], count = 0;
	void *pages[TT_MAX_IO_PAGES];

	if (moves->pending) {
		return true;
	}
	for (uint32_t i = 0; i < batch->page_count; i++) {
		if (still_there(store, &batch->contents[i], batch->location + i) &&
		    (tense == TT_PAST ||
		     tt_content_holders(&store->contents, batch->contents[i], tense) > 0)) {
			ids[count] = batch->contents[i];
			crcs[count] = tt_content(&store->contents, ids[count])->crc;
			pages[count] = batch->buffer + (size_t)i * store->super.geometry.page_size;
			indexes[count++] = i;
		}
	}
	if (count == 0) {
		return true;
	}
	moves->commit = (struct tt_commit){
		.type = TT_RECORD_MOVE,
		.page_count = count,
		.pages = pages,
		.crcs = crcs,
		.contents = ids,
		.stream = tense == TT_PRESENT ? TT_STREAM_PRESENT : TT_STREAM_PAST,
		.work = count,
		.done = move_done,
	};
	if (batch->segment->is_cold && tt_segments_spare(store) > 0) {
		moves->commit.stream = TT_STREAM_COLD;
	}
	if (!tt_journal_has_room(store, &moves->commit)) {
		return false;
	}
	tt_journal_append(store, &moves->commit);
	moves->pending = true;
	store->cleaner.moved_pages += count;
	store->cleaner.leveled_pages += batch->segment->is_cold ? count : 0;
	for (uint32_t i = 0; i < count; i++) {
		batch->contents[indexes[i]] = 0;
	}
	return true;
}

/* False while the batch has pages that are not in the journal. */
static bool
advance_batch(struct tt_store *store, struct tt_batch *batch, bool *progress)
{
	if (batch->stage == TT_BATCH_READING && !batch->transfer.busy) {
		check_batch(store, batch);
		batch->stage = TT_BATCH_APPENDING;
		*progress = true;
	}
	if (batch->stage == TT_BATCH_APPENDING && append_moves(store, batch, TT_PRESENT) &&
	    append_moves(store, batch, TT_PAST)) {
		batch->segment->batches--;
		batch->stage = TT_BATCH_COMMITTING;
		*progress = true;
	}
	return batch->stage == TT_BATCH_COMMITTING;
}

/* In order, so that scarce room goes to finishing a victim rather than to starting more. */
static bool
advance_batches(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;
	bool progress = false;

	for (uint32_t i = 0; i < cleaner->batch_count; i++) {
		uint32_t slot = (cleaner->first_batch + i) % TT_CLEANER_BATCHES;

		if (!advance_batch(store, &cleaner->batches[slot], &progress)) {
			break;
		}
	}
	while (cleaner->batch_count > 0) {
		const struct tt_batch *batch = &cleaner->batches[cleaner->first_batch];

		if (batch->stage != TT_BATCH_COMMITTING || batch->commits[TT_PRESENT].pending ||
		    batch->commits[TT_PAST].pending) {
			break;
		}
		cleaner->first_batch = (cleaner->first_batch + 1) % TT_CLEANER_BATCHES;
		cleaner->batch_count--;
		progress = true;
	}
	return progress;
}

static bool
move(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;
	uint32_t pages_each = store->segments.pages_each;
	uint64_t end = (uint64_t)cleaner->victim_count * pages_each;
	int64_t missing = shortfall(store);
	/* The further behind, the more of the base's queue goes to cleaning. */
	int64_t depth = 1 + spdk_max(missing, 0) * 2 * TT_CLEANER_BATCHES / free_target(store);
	bool progress = advance_batches(store);

	for (uint32_t i = 0; i < TT_CLEANER_BATCHES; i++) {
		if (cleaner->cursor == end ||
		    cleaner->batch_count >= spdk_min(depth, TT_CLEANER_BATCHES) ||
		    (missing <= 0 && cleaner->cursor % pages_each == 0 &&
		     !cleaner->victims[cleaner->cursor / pages_each]->is_cold &&
		     !tt_wear_is_due(store))) {
			break;
		}
		start_batch(store);
		progress = true;
	}
	finish_victims(store);
	if (cleaner->finished == cleaner->victim_count) {
		cleaner->finished = cleaner->victim_count = 0;
		cleaner->stage = TT_CLEANER_IDLE;
		progress = true;
	}
	return progress;
}

/* Freeing takes two flushes, so dying segments are gathered until they are many or needed. */
static void
hasten_dying(struct tt_store *store)
{
	struct tt_journal *journal = &store->journal;
	int64_t target = free_target(store), spare = tt_segments_spare(store);

	if (store->segments.dying_count > 0 && journal->wanted_mark <= journal->durable_mark &&
	    spare < target && (store->segments.dying_count >= target / 4 || spare <= target / 2)) {
		journal->wanted_mark =
			TAILQ_LAST(&store->segments.dying, tt_segment_list)->emptied_at;
	}
}

bool
tt_cleaner_poll(struct tt_store *store)
{
	struct tt_cleaner *cleaner = &store->cleaner;

	hasten_dying(store);
	switch (cleaner->stage) {
	case TT_CLEANER_IDLE:
		return (shortfall(store) > 0 || tt_wear_is_due(store)) && start_round(store);
	case TT_CLEANER_SCANNING:
		scan(store);
		return true;
	default:
		return move(store);
	}
}
