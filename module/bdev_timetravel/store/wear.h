/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Wear levelling. Each use of a segment counts as an erase, and the least worn free one is used
 * next. That leaves out the segments whose data never changes, so the cleaner can be told to move
 * those that lag.
 */

#ifndef TT_STORE_WEAR_H
#define TT_STORE_WEAR_H

#include "store/record.h"
#include "store/segments.h"

struct tt_wear {
	/* Move cold data. */
	bool leveling;
	uint32_t most_erases;
	/* The next segment to look at. */
	uint32_t cursor;
};

void tt_wear_count_erase(struct tt_store *store, struct tt_segment *segment);

/* Looks at so many more segments for a closed one that lags. NULL if there is none. */
struct tt_segment *tt_wear_find_laggard(struct tt_store *store, uint32_t count);

/* Checkpoints: one record's worth from *next on. */
void tt_wear_save(const struct tt_store *store, uint32_t *next, struct tt_encoder *out);
bool tt_wear_load(struct tt_store *store, struct tt_decoder *in);

/* In a replay: counts the segments that a record began. */
void tt_wear_replay(struct tt_store *store, const struct tt_record *record);

#endif
