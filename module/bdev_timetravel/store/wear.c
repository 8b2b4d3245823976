/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

/* A segment lags by this many erases, and by this share of the most worn one's. */
#define MIN_LAG 8U
#define LAG_SHARE 16U
#define LOOKS_PER_ERASE 4U
#define MAX_LOOKS 64U

static void
set_erases(struct tt_store *store, struct tt_segment *segment, uint32_t erases)
{
	segment->erases = erases;
	store->wear.most_erases = spdk_max(store->wear.most_erases, erases);
}

void
tt_wear_count_erase(struct tt_store *store, struct tt_segment *segment)
{
	set_erases(store, segment, segment->erases + (segment->erases < UINT32_MAX));
	store->wear.looks = spdk_min(store->wear.looks + LOOKS_PER_ERASE, MAX_LOOKS);
}

bool
tt_wear_is_due(const struct tt_store *store)
{
	return store->wear.leveling && store->wear.looks == MAX_LOOKS;
}

struct tt_segment *
tt_wear_find_laggard(struct tt_store *store)
{
	struct tt_wear *wear = &store->wear;
	uint32_t first = store->super.geometry.first_segment;

	while (wear->leveling && wear->looks > 0) {
		struct tt_segment *segment;

		wear->looks--;

		wear->cursor = (wear->cursor + 1) % (store->segments.end - first);
		segment = tt_segment(&store->segments, first + wear->cursor);
		if (segment->state == TT_SEGMENT_CLOSED &&
		    wear->most_erases - segment->erases > MIN_LAG + wear->most_erases / LAG_SHARE) {
			return segment;
		}
	}
	return NULL;
}

void
tt_wear_save(const struct tt_store *store, uint32_t *next, struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	tt_put(out, *next, 4);
	for (; *next < store->segments.end && tt_encoder_room(out) >= 4; ++*next) {
		tt_put(out, tt_segment(&store->segments, *next)->erases, 4);
	}
	tt_record_end(out, header, TT_RECORD_WEAR);
}

bool
tt_wear_load(struct tt_store *store, struct tt_decoder *in)
{
	for (uint32_t index = tt_get(in, 4); tt_decoder_left(in) > 0 && index < store->segments.end;
	     index++) {
		set_erases(store, tt_segment(&store->segments, index), tt_get(in, 4));
	}
	return tt_decoder_done(in);
}

void
tt_wear_replay(struct tt_store *store, const struct tt_record *record)
{
	for (uint32_t i = 0; i < record->page_count; i++) {
		uint32_t location = tt_placement_get(record->placements, i).location;

		if (location % store->segments.pages_each == 0) {
			tt_wear_count_erase(store, tt_segment_of(&store->segments, location));
		}
	}
}
