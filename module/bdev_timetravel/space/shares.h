/* SPDX-License-Identifier: BSD-3-Clause */

/* Shares out among the volumes what a store or a quota must give up. The oldest past its floor goes
 * first. */

#ifndef TT_SPACE_SHARES_H
#define TT_SPACE_SHARES_H

#include "util/env.h"

struct tt_space;
struct tt_volume;

/* All that it may give up. */
#define TT_WHOLE_SHARE UINT64_MAX

/*
 * Raises the window_share of the owner's payers, so that they give up so many pages. If their
 * windows have too few and room is pressing, the rest comes from what they keep for replication,
 * and then from their guards. -EINPROGRESS if it must
 * wait for the index.
 */
int tt_share_out(struct tt_space *space, const struct tt_volume *owner, uint64_t wanted);

#endif
