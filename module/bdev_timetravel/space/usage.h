/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a volume is charged, in pages, from what RAM has. A content that volumes share is charged to
 * each in full, so that none's charge depends on another. One that a volume holds several times is
 * charged once.
 */

#ifndef TT_SPACE_USAGE_H
#define TT_SPACE_USAGE_H

#include "util/env.h"

struct tt_history;
struct tt_space;
struct tt_volume;

/* A rollback of every volume, and its undo. */
#define TT_RESERVED_ROLLBACKS 2U

/* At most, for so many versions. */
uint64_t tt_index_pages_for(const struct tt_history *history, uint64_t versions);

struct tt_usage {
	uint64_t live;
	uint64_t history;
	uint64_t index;
	uint64_t total;
};

struct tt_usage tt_usage_of(const struct tt_volume *volume);

/* Why pages cannot be given up. The index counts as live data. */
enum tt_cause {
	TT_CAUSE_LIVE,
	TT_CAUSE_FLOOR,
	TT_CAUSE_SNAPSHOTS,
	TT_CAUSES,
};

struct tt_kept {
	struct tt_usage usage;
	uint64_t pages[TT_CAUSES];
	uint64_t total;
	/* So many of those are a guess on the high side, until its batches are sealed. */
	uint64_t rough;
	/* How many pages have changed since the floor's seq. */
	uint64_t recent;
};

/* Given the newest seq that its window may start at. The status is as in index/changes.h. */
struct tt_kept tt_kept_of(const struct tt_space *space, const struct tt_volume *volume,
			  uint64_t floor, int *status);

#endif
