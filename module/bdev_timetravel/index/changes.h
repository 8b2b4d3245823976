/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What changed in a volume, and when, in order: first its table of changes, and then its batches.
 *
 * The functions with a `status` always answer. If a block is not in the cache they answer from what
 * RAM has, and set the status as a cursor would return it. It may be NULL.
 */

#ifndef TT_INDEX_CHANGES_H
#define TT_INDEX_CHANGES_H

#include "index/cursor.h"
#include "index/point.h"

/*
 * Moves to the first change in the window that is not before the cursor's seq and page, and gives
 * what is left of it. Its count is 0 at the end. The cursor may move even if this is not ready.
 */
int tt_cursor_next_change(struct tt_cursor *cursor, struct tt_change *change);

/* The volume's last that is no later than the limit's seq and time. Zeroed if there is none. */
struct tt_point tt_last_change(const struct tt_volume *volume, struct tt_point limit, int *status);

/* The time of its first change in the window, or too early a one; TT_MAX_TIME if there is none. */
uint64_t tt_first_change_time(const struct tt_volume *volume);

/* How many pages the changes after this seq have had. */
uint64_t tt_volume_changed_pages(const struct tt_volume *volume, uint64_t since, int *status);

/* About the seq by which so many pages have changed since another, but no later than the limit. */
uint64_t tt_seq_after_pages(const struct tt_volume *volume, uint64_t since, uint64_t pages,
			    uint64_t limit);

#endif
