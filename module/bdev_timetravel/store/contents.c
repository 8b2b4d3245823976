/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

#define CAPACITY (UINT64_C(1) << 32)
/* Ids are handed out in order, so a record's can be ahead only by what was in flight. */
#define MAX_ID_LEAP 65536U

void
tt_contents_init(struct tt_contents *contents)
{
	*contents = (struct tt_contents){0};
	tt_table_init(&contents->entries, sizeof(struct tt_content), CAPACITY);
	tt_table_init(&contents->counts, TT_TENSES * sizeof(uint8_t), CAPACITY);
	tt_table_init(&contents->large_counts, TT_TENSES * sizeof(uint32_t), CAPACITY);
}

void
tt_contents_fini(struct tt_contents *contents)
{
	tt_table_fini(&contents->entries);
	tt_table_fini(&contents->counts);
	tt_table_fini(&contents->large_counts);
}

static uint8_t *
counts_of(const struct tt_contents *contents, uint32_t id)
{
	return tt_table_at(&contents->counts, id);
}

static bool
is_kept(const uint8_t *counts)
{
	return counts[TT_PRESENT] != 0 || counts[TT_PAST] != 0;
}

static uint32_t
add_id(struct tt_contents *contents)
{
	assert(contents->highest < UINT32_MAX);
	contents->highest++;
	tt_table_ensure(&contents->entries, contents->highest);
	tt_table_ensure(&contents->counts, contents->highest);
	return contents->highest;
}

static void
set_entry(struct tt_contents *contents, uint32_t id, uint32_t location, uint32_t crc)
{
	struct tt_content *content = tt_content(contents, id);

	__atomic_store_n(&content->crc, crc, __ATOMIC_RELAXED);
	__atomic_store_n(&content->location, location, __ATOMIC_RELEASE);
}

static void
free_id(struct tt_contents *contents, uint32_t id)
{
	set_entry(contents, id, 0, contents->first_free);
	contents->first_free = id;
}

uint32_t
tt_contents_reserve(struct tt_contents *contents)
{
	uint32_t id = contents->first_free;

	if (id == 0) {
		return add_id(contents);
	}
	contents->first_free = tt_content(contents, id)->crc;
	return id;
}

uint64_t
tt_content_holders(const struct tt_contents *contents, uint32_t id, enum tt_tense tense)
{
	uint64_t count = counts_of(contents, id)[tense];
	const uint32_t *large =
		count < UINT8_MAX ? NULL : tt_table_find(&contents->large_counts, id);

	return count + (large == NULL ? 0 : large[tense]);
}

bool
tt_content_exists(const struct tt_contents *contents, uint32_t id)
{
	return id == TT_ZERO_CONTENT ||
	       (id <= contents->highest && tt_content(contents, id)->location != 0);
}

void
tt_content_hold(struct tt_store *store, uint32_t id, enum tt_tense tense)
{
	struct tt_contents *contents = &store->contents;
	uint8_t *counts;

	if (id == TT_ZERO_CONTENT) {
		return;
	}
	counts = counts_of(contents, id);
	if (counts[tense] == UINT8_MAX) {
		((uint32_t *)tt_table_ensure(&contents->large_counts, id))[tense]++;
		return;
	}
	contents->kept += !is_kept(counts);
	contents->present += tense == TT_PRESENT && counts[TT_PRESENT] == 0;
	counts[tense]++;
}

void
tt_content_release(struct tt_store *store, uint32_t id, enum tt_tense tense)
{
	struct tt_contents *contents = &store->contents;
	uint8_t *counts;

	if (id == TT_ZERO_CONTENT) {
		return;
	}
	counts = counts_of(contents, id);
	if (counts[tense] == UINT8_MAX) {
		uint32_t *large = tt_table_find(&contents->large_counts, id);

		if (large != NULL && large[tense] > 0) {
			large[tense]--;
			return;
		}
	}
	assert(counts[tense] > 0);
	counts[tense]--;
	contents->present -= tense == TT_PRESENT && counts[TT_PRESENT] == 0;
	if (is_kept(counts)) {
		return;
	}
	contents->kept--;
	if (store->replaying) {
		set_entry(contents, id, 0, 0);
	} else {
		uint32_t location = tt_content(contents, id)->location;

		free_id(contents, id);
		tt_segments_release(store, location);
	}
}

/* The content may have expired while its copy was on the way; then the copy is what is dropped.
 * Its counts cannot tell: a bulk change places its edges long before a version holds them. */
static void
move(struct tt_store *store, struct tt_placement placement)
{
	struct tt_contents *contents = &store->contents;
	uint32_t dropped = placement.location;

	if (tt_content_exists(contents, placement.content)) {
		dropped = tt_content(contents, placement.content)->location;
		set_entry(contents, placement.content, placement.location, placement.crc);
	}
	if (!store->replaying) {
		tt_segments_release(store, dropped);
	}
}

bool
tt_contents_place(struct tt_store *store, const struct tt_record *record)
{
	struct tt_contents *contents = &store->contents;

	for (uint32_t i = 0; i < record->page_count; i++) {
		struct tt_placement placement = tt_placement_get(record->placements, i);

		if (placement.content == TT_ZERO_CONTENT ||
		    placement.content > (uint64_t)contents->highest + MAX_ID_LEAP ||
		    !tt_location_is_valid(store, placement.location)) {
			return false;
		}
		while (contents->highest < placement.content) {
			add_id(contents);
		}
		if (record->type == TT_RECORD_MOVE) {
			move(store, placement);
		} else if (is_kept(counts_of(contents, placement.content))) {
			return false;
		} else {
			set_entry(contents, placement.content, placement.location, placement.crc);
		}
	}
	return true;
}

void
tt_contents_save(const struct tt_contents *contents, uint64_t *next, uint64_t end,
		 struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	for (; *next < end && tt_encoder_room(out) >= sizeof(struct tt_content); ++*next) {
		const struct tt_content *content = tt_content(contents, *next);

		tt_put(out, content->location, 4);
		tt_put(out, content->location == 0 ? 0 : content->crc, 4);
	}
	tt_record_end(out, header, TT_RECORD_CONTENTS);
}

bool
tt_contents_load(struct tt_contents *contents, struct tt_decoder *in)
{
	while (tt_decoder_left(in) > 0 && contents->highest < UINT32_MAX) {
		uint32_t location = tt_get(in, 4);
		uint32_t crc = tt_get(in, 4);

		set_entry(contents, add_id(contents), location, crc);
	}
	return tt_decoder_done(in);
}

bool
tt_content_settle(struct tt_store *store, uint32_t id)
{
	if (!is_kept(counts_of(&store->contents, id))) {
		free_id(&store->contents, id);
		return true;
	}
	return tt_segments_charge(store, tt_content(&store->contents, id)->location);
}
