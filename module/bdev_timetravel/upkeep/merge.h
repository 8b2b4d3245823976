/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Merging moves the rows of a layer into the one before, from its first key on, so that a look-up
 * meets few layers. Layers of like size are merged, up to a share of all, since expiry rewrites the
 * oldest again and again.
 */

#ifndef TT_UPKEEP_MERGE_H
#define TT_UPKEEP_MERGE_H

#include "upkeep/rewriter.h"

struct tt_merger {
	struct tt_rewriter *older;
	struct tt_rewriter *newer;
	/* The next group of the newer layer. */
	uint32_t group;
	bool has_moved;
};

/* The number of the older table of two that should be merged, or 0. */
uint32_t tt_merge_choose(const struct tt_volume *volume);

void tt_merge_begin(struct tt_merger *merger, struct tt_edit *edit, uint32_t number);

/* 0 once the edit is built. It fails as a cursor does, if it could not get anywhere. */
int tt_merge_poll(struct tt_merger *merger);

#endif
