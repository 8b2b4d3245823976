/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

/* A segment lags by this many erases, and by this share of the most worn one's. */
#define MIN_LAG 8U
#define LAG_SHARE 16U
#define LOOKS_PER_ERASE 4U
#define MAX_LOOKS 64U

void
tt_wear_set_erases(struct tt_store *store, struct tt_segment *segment, uint32_t erases)
{
	segment->erases = erases;
	store->wear.most_erases = spdk_max(store->wear.most_erases, erases);
}

void
tt_wear_count_erase(struct tt_store *store, struct tt_segment *segment)
{
	tt_wear_set_erases(store, segment, segment->erases + (segment->erases < UINT32_MAX));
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
