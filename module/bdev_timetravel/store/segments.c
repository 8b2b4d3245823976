/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

/* Kept from guests, so that cleaning and retries always have somewhere to write. */
#define CLEANING_RESERVE 4U
/* Long enough that a sequential write can be read back in large requests. */
#define STRIPE_SIZE (256 * TT_KIB)

static int
compare_wear(const struct tt_segment *a, const struct tt_segment *b)
{
	uint64_t first = (uint64_t)a->erases << 32 | a->index,
		 second = (uint64_t)b->erases << 32 | b->index;

	return (first > second) - (first < second);
}

RB_GENERATE_STATIC(tt_wear_tree, tt_segment, by_wear, compare_wear); /* NOLINT */

void
tt_segments_init(struct tt_segments *segments, const struct tt_geometry *geometry)
{
	*segments =
		(struct tt_segments){.pages_each = geometry->segment_size / geometry->page_size};
	segments->page_shift = spdk_u32log2(segments->pages_each);
	segments->end = geometry->end_segment;
	tt_sparse_init(&segments->table, sizeof(struct tt_segment), UINT32_MAX);

	for (uint32_t i = 0; i < TT_MAX_CHANNELS; i++) {
		TAILQ_INIT(&segments->channels[i].unsafe);
	}
	for (uint32_t i = 0; i <= TT_FULLNESS_CLASSES; i++) {
		TAILQ_INIT(&segments->closed[i]);
	}
	TAILQ_INIT(&segments->partly_free);
	TAILQ_INIT(&segments->dying);
	segments->bitmap_size = tt_geometry_bitmap_size(geometry);
	segments->stranded = tt_must_map(segments->bitmap_size);
}

void
tt_segments_fini(struct tt_segments *segments)
{
	tt_sparse_fini(&segments->table);
	munmap(segments->stranded, segments->bitmap_size);
}

bool
tt_location_is_valid(const struct tt_store *store, uint64_t location)
{
	uint64_t index = location >> store->segments.page_shift;

	return index >= store->super.geometry.first_segment && index < store->segments.end;
}

struct tt_channel *
tt_channel_of(struct tt_store *store, const struct tt_segment *segment)
{
	return &store->segments.channels[segment->index % store->super.geometry.channels];
}

static uint32_t
fullness_class(const struct tt_segments *segments, uint32_t used)
{
	return (used * TT_FULLNESS_CLASSES) >> segments->page_shift;
}

/* NULL for the states whose segments someone else keeps track of. */
static struct tt_segment_list *
list_of(struct tt_store *store, const struct tt_segment *segment)
{
	struct tt_segments *segments = &store->segments;

	switch (segment->state) {
	case TT_SEGMENT_CLOSED:
		return &segments->closed[fullness_class(segments, segment->used)];
	case TT_SEGMENT_PARTLY_FREE:
		return &segments->partly_free;
	case TT_SEGMENT_DYING:
		return &segments->dying;
	default:
		return NULL;
	}
}

static uint32_t
room_in(const struct tt_segments *segments, const struct tt_segment *segment)
{
	return segment == NULL ? 0 : segments->pages_each - segment->written - segment->stranded;
}

/* Moves the write point to the first page from this one on that is not stranded. */
static void
advance_to(struct tt_segments *segments, struct tt_segment *segment, uint32_t page)
{
	uint64_t start = tt_segment_start(segments, segment);

	for (; segment->stranded > 0; segment->written++) {
		if (tt_bit(segments->stranded, start + segment->written)) {
			tt_bit_set(segments->stranded, start + segment->written, false);
			segment->stranded--;
		} else if (segment->written >= page) {
			break;
		}
	}
	segment->written = spdk_max(segment->written, page);
}

void
tt_segment_set_state(struct tt_store *store, struct tt_segment *segment,
		     enum tt_segment_state state)
{
	struct tt_segments *segments = &store->segments;
	struct tt_segment_list *list = list_of(store, segment);

	if (list != NULL) {
		TAILQ_REMOVE(list, segment, link);
	} else if (segment->state == TT_SEGMENT_FREE) {
		RB_REMOVE(tt_wear_tree, &tt_channel_of(store, segment)->free, segment);
		tt_channel_of(store, segment)->free_count--;
	}
	segments->free_count -= segment->state == TT_SEGMENT_FREE;
	segments->dying_count -= segment->state == TT_SEGMENT_DYING;

	if (segment->state == TT_SEGMENT_PARTLY_FREE) {
		segments->partly_free_room -= room_in(segments, segment);
	}

	if (segment->stranded > 0 && (state == TT_SEGMENT_CLOSED || state == TT_SEGMENT_VICTIM)) {
		advance_to(segments, segment, segments->pages_each);
	}
	if (state == TT_SEGMENT_DYING || (state == TT_SEGMENT_CLOSED && segment->used == 0)) {
		state = TT_SEGMENT_DYING;
		segment->emptied_at = tt_journal_end(&store->journal);
		segment->drained = 0;
	} else if (state == TT_SEGMENT_FREE) {
		assert(segment->used <= segment->stranded);
		segment->written = 0;
		segment->next_id = 0;
		if (segment->is_scrubbed) {
			state = TT_SEGMENT_DYING;
			segment->emptied_at = 0;
		} else if (segment->stranded > 0) {
			state = TT_SEGMENT_PARTLY_FREE;
			segments->partly_free_room += room_in(segments, segment);
		} else {
			segment->has_bad_page = false;
		}
	}
	segments->ever_used += state != TT_SEGMENT_FREE && (segment->state == TT_SEGMENT_FREE ||
							    segment->state == TT_SEGMENT_UNSORTED);
	segment->state = state;
	segments->free_count += state == TT_SEGMENT_FREE;
	segments->dying_count += state == TT_SEGMENT_DYING;
	list = list_of(store, segment);
	if (state == TT_SEGMENT_DYING && segment->emptied_at == 0) {
		TAILQ_INSERT_HEAD(list, segment, link);
	} else if (list != NULL) {
		TAILQ_INSERT_TAIL(list, segment, link);
	} else if (state == TT_SEGMENT_FREE) {
		RB_INSERT(tt_wear_tree, &tt_channel_of(store, segment)->free, segment);
		tt_channel_of(store, segment)->free_count++;
	}
}

void
tt_segment_strand(struct tt_store *store, struct tt_segment *segment)
{
	struct tt_segments *segments = &store->segments;
	uint64_t at = tt_segment_start(segments, segment), end = at + segments->pages_each;

	for (; (at = tt_bit_next(store->bitmaps.needed, at, end)) < end; at++) {
		tt_bit_set(segments->stranded, at, true);
		segment->stranded++;
	}
	assert(segment->stranded == segment->used && segment->used < segments->pages_each);
	segment->written = 0;
	tt_segment_set_state(store, segment, TT_SEGMENT_DYING);
}

/* A busy segment may never be without readers, which is why there are two counts. */
bool
tt_segment_has_drained(struct tt_segment *segment, uint32_t *drained)
{
	for (; *drained < SPDK_COUNTOF(segment->readers); ++*drained) {
		__atomic_store_n(&segment->reader_side, !*drained, __ATOMIC_RELAXED);
		/* Pairs with tt_fetch_pin(): a reader is counted here, or sees the content move. */
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		if (__atomic_load_n(&segment->readers[*drained], __ATOMIC_ACQUIRE) != 0) {
			return false;
		}
	}
	return true;
}

uint64_t
tt_segments_capacity(const struct tt_store *store)
{
	const struct tt_geometry *geometry = &store->super.geometry;
	uint32_t set_aside = geometry->channels + TT_STREAM_GUEST + CLEANING_RESERVE;

	return tt_sub_or_zero(store->segments.end - geometry->first_segment, set_aside) *
	       store->segments.pages_each;
}

/* Free segments that no checkpoint needs. */
static int64_t
unpromised(const struct tt_store *store)
{
	return (int64_t)store->segments.free_count - tt_checkpoint_segments_owed(store);
}

bool
tt_segments_are_short_of_whole(const struct tt_store *store)
{
	return unpromised(store) < 0;
}

/* Partly free segments can stand in for the cleaner's reserve, but not for the checkpoints'. */
static int64_t
spare_pages(const struct tt_store *store)
{
	int64_t whole = unpromised(store);

	return (whole - CLEANING_RESERVE) * store->segments.pages_each +
	       (whole >= 0 ? (int64_t)store->segments.partly_free_room : 0);
}

int64_t
tt_segments_spare(const struct tt_store *store)
{
	return spare_pages(store) >> store->segments.page_shift;
}

uint64_t
tt_segments_room(const struct tt_store *store, enum tt_stream stream)
{
	const struct tt_segments *segments = &store->segments;
	uint64_t room = segments->partly_free_room;
	int64_t whole;

	if (stream == TT_STREAM_GUEST) {
		return segments->guest_room + spdk_max(spare_pages(store), 0);
	}
	/* Cleaning gains space, so it may borrow a checkpoint's when nothing else is coming. */
	whole = segments->dying_count == 0 ? segments->free_count : unpromised(store);
	for (int other = 0; other < TT_STREAM_GUEST; other++) {
		if (other == (int)stream || segments->free_count == 0) {
			room += room_in(segments, segments->open[other]);
		}
	}
	return room + spdk_max(whole, 0) * segments->pages_each;
}

bool
tt_segments_can_spare(const struct tt_store *store, enum tt_stream stream, uint32_t pages)
{
	return room_in(&store->segments, store->segments.open[stream]) +
		       spdk_max(spare_pages(store), 0) >=
	       pages;
}

/* These are used first, so that the whole ones are left for checkpoints. NULL if there is none. */
static struct tt_segment *
open_partly_free(struct tt_store *store)
{
	struct tt_segment *segment = TAILQ_FIRST(&store->segments.partly_free);

	if (segment != NULL) {
		assert(!segment->is_scrubbed && segment->batches == 0);
		tt_segment_set_state(store, segment, TT_SEGMENT_OPEN);
		advance_to(&store->segments, segment, 0);
	}
	return segment;
}

/* From the first channel that has one, starting at *channel. */
static struct tt_segment *
take_free(struct tt_store *store, uint32_t *channel, enum tt_segment_state state, bool most_worn)
{
	struct tt_segment *segment;
	struct tt_wear_tree *tree;

	assert(store->segments.free_count > 0);
	while (RB_EMPTY(tree = &store->segments.channels[*channel].free)) {
		*channel = (*channel + 1) % store->super.geometry.channels;
	}
	segment = most_worn ? RB_MAX(tt_wear_tree, tree) : RB_MIN(tt_wear_tree, tree);
	assert(segment->used == 0 && !segment->is_scrubbed && segment->batches == 0);
	tt_segment_set_state(store, segment, state);
	tt_wear_count_erase(store, segment);
	return segment;
}

static struct tt_segment *
take_from_next_channel(struct tt_store *store, enum tt_segment_state state, bool most_worn)
{
	struct tt_segments *segments = &store->segments;

	if (segments->free_count == 0) {
		return NULL;
	}
	segments->next_channel = (segments->next_channel + 1) % store->super.geometry.channels;
	return take_free(store, &segments->next_channel, state, most_worn);
}

struct tt_segment *
tt_segments_take(struct tt_store *store)
{
	return take_from_next_channel(store, TT_SEGMENT_CHECKPOINT, false);
}

static void
close_point(struct tt_store *store, struct tt_segment **point)
{
	tt_segment_set_state(store, *point, TT_SEGMENT_CLOSED);
	*point = NULL;
}

static uint64_t
append(struct tt_store *store, struct tt_segment **point, uint32_t count, enum tt_stream stream)
{
	struct tt_segment *segment = *point;
	uint64_t location = tt_segment_start(&store->segments, segment) + segment->written;

	assert(count <= room_in(&store->segments, segment) &&
	       (count == 1 || segment->stranded == 0));
	tt_pages_occupy(store, location, count);
	segment->stream = stream;
	advance_to(&store->segments, segment, segment->written + count);
	segment->used += count;
	tt_channel_of(store, segment)->load += count;
	if (segment->written == store->segments.pages_each) {
		close_point(store, point);
	}
	return location;
}

static void
next_guest_channel(struct tt_store *store)
{
	struct tt_segments *segments = &store->segments;

	segments->guest_channel = (segments->guest_channel + 1) % store->super.geometry.channels;
	segments->stripe = 0;
}

void
tt_segments_rotate(struct tt_store *store)
{
	if ((uint64_t)store->segments.stripe * store->super.geometry.page_size >= STRIPE_SIZE) {
		next_guest_channel(store);
	}
}

static uint64_t
allocate_for_guest(struct tt_store *store, uint32_t wanted)
{
	struct tt_segments *segments = &store->segments;
	struct tt_channel *channel;

	if (store->media.stripe_pages != 0 && segments->stripe >= store->media.stripe_pages) {
		next_guest_channel(store);
	}
	if (wanted != 0) {
		segments->guest_channel = wanted - 1;
	} else if (segments->guest_channel + 1 == segments->avoided_channel) {
		next_guest_channel(store);
	}
	while ((channel = &segments->channels[segments->guest_channel])->open == NULL) {
		if (spare_pages(store) > 0 &&
		    (segments->partly_free_room > 0 || !RB_EMPTY(&channel->free))) {
			channel->open = segments->partly_free_room > 0 ?
						open_partly_free(store) :
						take_free(store, &segments->guest_channel,
							  TT_SEGMENT_OPEN, false);
			segments->guest_room += room_in(segments, channel->open);
		} else {
			assert(tt_segments_room(store, TT_STREAM_GUEST) > 0);
			next_guest_channel(store);
		}
	}
	segments->guest_room--;
	segments->stripe++;
	return append(store, &channel->open, 1, TT_STREAM_GUEST);
}

uint64_t
tt_segments_allocate(struct tt_store *store, enum tt_stream stream, uint32_t channel)
{
	struct tt_segment **open = store->segments.open;

	if (stream == TT_STREAM_GUEST) {
		return allocate_for_guest(store, channel);
	}
	if (open[stream] == NULL) {
		open[stream] = store->segments.partly_free_room > 0 ?
				       open_partly_free(store) :
				       take_from_next_channel(store, TT_SEGMENT_OPEN,
							      stream == TT_STREAM_COLD);
	}
	/* With no segment left, mixing the streams beats being stuck. */
	for (int other = 0; open[stream] == NULL; other++) {
		assert(other < TT_STREAM_GUEST);
		stream = other;
	}
	return append(store, &open[stream], 1, stream);
}

uint64_t
tt_segments_allocate_retry(struct tt_store *store, uint64_t failed, uint32_t count)
{
	struct tt_segments *segments = &store->segments;
	struct tt_segment **point = &segments->open[TT_STREAM_RETRY];

	if (*point != NULL &&
	    (*point == tt_segment_of(segments, failed) || room_in(segments, *point) < count)) {
		close_point(store, point);
	}
	if (*point == NULL) {
		*point = take_from_next_channel(store, TT_SEGMENT_OPEN, false);
	}
	return *point == NULL ? 0 : append(store, point, count, TT_STREAM_RETRY);
}

/* NULL unless guests append to it. A partly free segment may serve another channel than its own. */
static struct tt_segment **
guest_point_of(struct tt_store *store, const struct tt_segment *segment)
{
	for (uint32_t i = 0; i < store->super.geometry.channels; i++) {
		if (store->segments.channels[i].open == segment) {
			return &store->segments.channels[i].open;
		}
	}
	return NULL;
}

void
tt_segments_skip(struct tt_store *store, struct tt_segment *segment, uint32_t end)
{
	struct tt_segments *segments = &store->segments;
	struct tt_segment **point = guest_point_of(store, segment);
	uint32_t room = room_in(segments, segment);

	if (end <= segment->written || (point == NULL && tt_segments_spare(store) <= 0)) {
		return;
	}
	advance_to(segments, segment, end);
	if (point != NULL) {
		segments->guest_room -= room - room_in(segments, segment);
	}
	for (int stream = 0; point == NULL || *point != segment; stream++) {
		point = &segments->open[stream];
	}
	if (segment->written == segments->pages_each) {
		close_point(store, point);
	}
}

struct tt_segment *
tt_segments_next_free(struct tt_store *store, uint32_t channel, struct tt_segment *segment)
{
	return segment == NULL ? RB_MIN(tt_wear_tree, &store->segments.channels[channel].free) :
				 RB_NEXT(tt_wear_tree, NULL, segment);
}

void
tt_segments_release(struct tt_store *store, uint64_t location)
{
	struct tt_segments *segments = &store->segments;
	struct tt_segment *segment = tt_segment_of(segments, location);
	struct tt_segment_list *before = list_of(store, segment), *after;

	assert(segment->used > 0);
	segment->used--;
	tt_page_set_unsafe(store, location, store->now);
	after = list_of(store, segment);
	if (after != before) {
		TAILQ_REMOVE(before, segment, link);
		TAILQ_INSERT_TAIL(after, segment, link);
	}
	if (segment->used == 0 && segment->state != TT_SEGMENT_OPEN) {
		tt_segment_set_state(store, segment, TT_SEGMENT_CLOSED);
	}
}

uint32_t
tt_segments_possible_end(const struct tt_store *store)
{
	uint64_t whole = store->env->media->size / store->super.geometry.segment_size;

	return spdk_max(spdk_min(whole, tt_geometry_max_pages(&store->super.geometry) >>
						store->segments.page_shift),
			store->super.geometry.end_segment);
}

/* No record may name one of these until both superblocks have the new end. */
static bool
add_grown(struct tt_store *store)
{
	struct tt_segments *segments = &store->segments;
	uint32_t end = spdk_min(store->super.geometry.end_segment,
				(uint64_t)segments->end + store->env->slice);

	if (segments->end == end || store->checkpoint.stage == TT_CHECKPOINT_PUBLISHING) {
		return false;
	}

	for (; segments->end < end; segments->end++) {
		struct tt_segment *segment = tt_sparse_ensure(&segments->table, segments->end);

		segment->index = segments->end;
		tt_segment_set_state(store, segment, TT_SEGMENT_FREE);
	}
	return true;
}

bool
tt_segments_poll(struct tt_store *store)
{
	struct tt_segment *segment, *next;
	uint32_t budget = store->env->slice;
	bool progress = add_grown(store);

	TAILQ_FOREACH_SAFE(segment, &store->segments.dying, link, next) {
		if (segment->emptied_at > store->journal.durable_mark || budget-- == 0) {
			break;
		}
		if (!segment->is_scrubbed && segment->batches == 0 &&
		    tt_segment_has_drained(segment, &segment->drained)) {
			tt_segment_set_state(store, segment, TT_SEGMENT_FREE);
			progress = true;
		}
	}
	return progress;
}

bool
tt_segments_charge(struct tt_store *store, uint64_t location, uint64_t pages)
{
	struct tt_segment *segment = tt_segment_of(&store->segments, location);
	uint64_t *word = &store->bitmaps.needed[location / 64], shift = location % 64;
	uint64_t low = pages << shift, high = shift == 0 ? 0 : pages >> (64 - shift);

	if (pages == 0) {
		return true;
	}
	if (segment->state != TT_SEGMENT_UNSORTED || (word[0] & low) != 0 ||
	    (word[1] & high) != 0) {
		return false;
	}
	word[0] |= low;
	word[1] |= high;
	segment->used += __builtin_popcountll(pages);
	segment->written = spdk_max(segment->written, location % store->segments.pages_each + 64 -
							      __builtin_clzll(pages));
	return true;
}

/*
 * The segments with the most room at their ends become write points again. Otherwise each restart
 * would take room from the cleaner, until it had none in which to make more.
 */
void
tt_segments_sort(struct tt_store *store, struct tt_segment *segment)
{
	struct tt_segments *segments = &store->segments;

	if (segment->state == TT_SEGMENT_CHECKPOINT) {
		return;
	}
	if (segment->used == 0) {
		tt_segment_set_state(store, segment, TT_SEGMENT_FREE);
		return;
	}
	for (int stream = 0; stream < TT_STREAM_GUEST && segment != NULL; stream++) {
		struct tt_segment *displaced = segments->open[stream];

		if (room_in(segments, segment) > room_in(segments, displaced)) {
			tt_segment_set_state(store, segment, TT_SEGMENT_OPEN);
			segments->open[stream] = segment;
			segment = displaced;
		}
	}
	if (segment != NULL) {
		tt_segment_set_state(store, segment, TT_SEGMENT_CLOSED);
	}
}
