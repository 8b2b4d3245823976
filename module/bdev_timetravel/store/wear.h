/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Wear levelling. Each use of a segment counts as an erase, and the least worn free one is used
 * next. That leaves out the segments whose data never changes, so the cleaner can be told to move
 * those that lag.
 */

#ifndef TT_STORE_WEAR_H
#define TT_STORE_WEAR_H

#include "store/segments.h"

struct tt_wear {
	/* Move cold data. */
	bool leveling;
	uint32_t most_erases;
	/* The next segment to look at. */
	uint32_t cursor;
	/*
	 * How many segments may be checked for lagging. Each erase adds a few, so an idle store
	 * moves nothing.
	 */
	uint32_t looks;
};

void tt_wear_set_erases(struct tt_store *store, struct tt_segment *segment, uint32_t erases);
void tt_wear_count_erase(struct tt_store *store, struct tt_segment *segment);

/* Whether `looks` has reached its limit. */
bool tt_wear_is_due(const struct tt_store *store);

/* Uses up looks to find a closed segment that lags. NULL if none does. */
struct tt_segment *tt_wear_find_laggard(struct tt_store *store);

#endif
