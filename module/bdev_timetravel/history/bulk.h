/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A change that gives many pages new versions of existing contents, under one seq. It is applied in
 * slices, while its volume's I/O, expiry and checkpoints wait. A replay repeats it from its record.
 */

#ifndef TT_HISTORY_BULK_H
#define TT_HISTORY_BULK_H

#include "history/changes.h"
#include "history/edges.h"

/* A longer trim is made in steps of this many pages. */
#define TT_MAX_ZERO_PAGES 512U

struct tt_history;
struct tt_volume;

struct tt_bulk {
	/* NULL when there is none. */
	struct tt_volume *volume;
	/* Its page is the next one to do. */
	struct tt_change change;
	struct tt_extent extent;
	uint32_t edge_contents[TT_EDGES];
	/* For a rollback. */
	uint64_t to;
	/* Only count the pages that would change. */
	bool dry_run;
	uint64_t changed;
};

/* Does a slice, from change.page on. True when no page is left. */
bool tt_bulk_step(struct tt_bulk *bulk, uint32_t budget);

void tt_bulk_apply_at_once(struct tt_bulk *bulk);

/* False if another is under way. */
bool tt_bulk_begin(struct tt_history *history, const struct tt_bulk *bulk);

/* False if none is under way. */
bool tt_bulk_poll(struct tt_history *history);

#endif
