/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How much changed when. These answer at once, for planning expiry and for statistics, and tell
 * nothing of any one page.
 */

#ifndef TT_INDEX_TOTALS_H
#define TT_INDEX_TOTALS_H

#include "index/history.h"

/*
 * How many pages the changes from this seq on touch, in all volumes; and how many the guard's
 * queues list.
 */
uint64_t tt_pages_changed_from(const struct tt_history *history, uint64_t seq);
uint64_t tt_pages_guarded(const struct tt_history *history);
/* The same for one volume, from a store time on. */
uint64_t tt_pages_changed_since(const struct tt_volume *volume, uint64_t time);

/*
 * The seq by which some volume has changed so many pages since another, but no later than the
 * limit. It goes by the changes in the window, or by the guard's.
 */
uint64_t tt_seq_after_pages(const struct tt_history *history, bool guarded, uint64_t since,
			    uint32_t pages, uint64_t limit);

/* TT_MAX_TIME if no change is listed. */
uint64_t tt_oldest_change_time(const struct tt_history *history);
/* Of the volume's last listed change, or 0. */
uint64_t tt_last_change_seq(const struct tt_volume *volume);

#endif
