/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Shortcuts into the version lists. One version in 16, picked by a hash, is also a node of a treap
 * that a few neighbouring pages share. So a search takes O(log versions), while appending and
 * expiring stay O(1) on average. They are not saved: a load makes them again.
 */

#ifndef TT_INDEX_SKIP_INDEX_H
#define TT_INDEX_SKIP_INDEX_H

#include "util/pool.h"

#define TT_SKIP_NODE_BYTES 16U
#define TT_SKIP_SPACING 16U
#define TT_SKIP_GROUP 64U

struct tt_volume;

/* Both do nothing for a version that the hash does not pick. */
void tt_skip_index_add(struct tt_volume *volume, uint64_t page, uint32_t version);
void tt_skip_index_remove(struct tt_volume *volume, uint64_t page, uint32_t version);

/* The page's last indexed version at or before the seq, or 0. */
uint32_t tt_skip_index_find(const struct tt_volume *volume, uint64_t page, uint64_t seq);

#endif
