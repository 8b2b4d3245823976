/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a volume keeps for replication: the history that its followers lack, and the points that
 * transfers are reading. Both outlast max_retention_sec. Both are given up for room, after all
 * other history past the floors and before the guard's. An owner is as in capacity.h.
 */

#ifndef TT_SPACE_FOLLOWERS_H
#define TT_SPACE_FOLLOWERS_H

#include "index/replica.h"
#include "util/codec.h"

struct tt_space;

/* The point, or an earlier one from which a follower needs the history. */
struct tt_point tt_followers_limit(const struct tt_volume *volume, struct tt_point point);
/* Whether the volume has changed, or changed its size, since a seq. */
bool tt_volume_changed_since(const struct tt_volume *volume, uint64_t seq);
/* In microseconds: how old what it has is, or 0 if it has everything. */
uint64_t tt_follower_lag(const struct tt_volume *volume, const struct tt_follower *follower);
/* Whether history that it lacks has expired. */
bool tt_follower_is_overrun(const struct tt_volume *volume, const struct tt_follower *follower);

/* Whether a transfer keeps a point of a payer from before its window. */
bool tt_transfers_keep_any(const struct tt_space *space, const struct tt_volume *owner);
/* Encodes the record that ends the pins of the tenants that must give them up. False if none must.
 */
bool tt_transfers_encode_yield(struct tt_space *space, struct tt_encoder *out);

#endif
