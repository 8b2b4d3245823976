/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What has expired and is still stored. Moving the window frees nothing by itself: a batch must be
 * sealed, or a layer rewritten. These are estimates of that work, from what RAM has.
 */

#ifndef TT_SPACE_GARBAGE_H
#define TT_SPACE_GARBAGE_H

#include "index/history.h"

struct tt_garbage {
	/* About how many pages the work would free, and how many it would write. */
	uint64_t pages;
	uint64_t cost;
};

/* Of so many of its rows that end from one seq on, about how many end by another. */
uint64_t tt_layer_share(const struct tt_table *layer, uint64_t rows, uint64_t from, uint64_t until);

/* For a layer, of what is due or under way. */
struct tt_garbage tt_layer_garbage(const struct tt_volume *volume, const struct tt_table *layer);

/* For a batch of recent changes. Its cost counts even if it would free nothing. */
struct tt_garbage tt_batch_garbage(const struct tt_volume *volume, const struct tt_batch *batch);

/* Whether it has rows that were due by the horizon, and that expiry has not got to. */
bool tt_table_was_due(const struct tt_table *table, struct tt_due horizon);

struct tt_garbage_total {
	/* UINT64_MAX while there is no telling: during a sweep, or at the start of a fault. */
	uint64_t pages;
	/* Rows that the base has long failed to read. Giving up other history in their place would
	 * not end. */
	uint64_t unread_rows;
};

void tt_garbage_add(struct tt_garbage_total *total, const struct tt_volume *volume);

/* 0 only if no expired data can be left in a pack, or for the sake of one. Otherwise a rough count.
 */
uint64_t tt_expired_deltas(const struct tt_history *history);

#endif
