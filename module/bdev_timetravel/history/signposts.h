/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Short cuts into the version lists. One version in 16, picked by a hash, is also a node of a treap
 * that a few neighbouring pages share. So a search takes O(log versions), while appending and
 * expiring stay O(1) on average. They are not saved: a load makes them again.
 */

#ifndef TT_HISTORY_SIGNPOSTS_H
#define TT_HISTORY_SIGNPOSTS_H

#include "store/pool.h"

#define TT_SIGNPOST_BYTES 16U
#define TT_SIGNPOST_SPACING 16U
#define TT_SIGNPOST_GROUP 64U

struct tt_volume;

/* Both do nothing for a version that the hash does not pick. */
void tt_signposts_add(struct tt_volume *volume, uint64_t page, uint32_t version);
void tt_signposts_remove(struct tt_volume *volume, uint64_t page, uint32_t version);

/* The page's last signposted version at or before the seq, or 0. */
uint32_t tt_signposts_find(const struct tt_volume *volume, uint64_t page, uint64_t seq);

#endif
