/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds the deltas that have a row as their reference. Those are earlier rows of the same page, and
 * whatever lies between one and its reference has been an orphan. So the search goes back only over
 * orphans. An edit tells it of each row that it keeps, in order, since the index does not show
 * those yet.
 */

#ifndef TT_UPKEEP_DEPENDANTS_H
#define TT_UPKEEP_DEPENDANTS_H

#include "index/row.h"

struct tt_volume;

#define TT_MAX_DEPENDANTS 16U

/* Zeroed at the start of an edit. */
struct tt_dependants {
	/* The page at hand, plus one. */
	uint64_t page;
	/* The rows before this seq have still to be searched; or none, with 0. */
	uint64_t unsearched;
	/* The search could not be finished, so any row may have a delta. */
	bool is_unsure;
	uint32_t count;
	struct {
		uint64_t reference;
		uint32_t height;
	} deltas[TT_MAX_DEPENDANTS];
};

/* For each row, before the next two. */
void tt_dependants_visit(struct tt_dependants *dependants, const struct tt_row *row);

/* Gives the length of the longest chain of deltas that ends at the row; 0 if none does. It only
 * ever waits. */
int tt_dependants_height(struct tt_dependants *dependants, const struct tt_volume *volume,
			 const struct tt_row *row, uint32_t *height);

void tt_dependants_keep(struct tt_dependants *dependants, const struct tt_row *row);

#endif
