/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The record that moves the start of the window, and of the guard. It also says how much to
 * reclaim, so that a replay frees exactly what was freed the first time, at the same place in the
 * journal.
 */

#ifndef TT_RECORDS_EXPIRY_H
#define TT_RECORDS_EXPIRY_H

#include "records/walks.h"

/* Applying it drops the versions of about `reap` changed pages, and then does the walk. */
void tt_encode_expire(struct tt_encoder *out, struct tt_point window_start,
		      struct tt_point guard_start, uint32_t reap, const struct tt_walk *walk);
bool tt_apply_expire(struct tt_history *history, struct tt_decoder *in);

#endif
