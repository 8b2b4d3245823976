/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes the snapshots that volumes' `keep` asks for, and ends those whose time is up. The wall
 * clock says when a point is made. Store time alone says when it goes, so no clock step ends one
 * early.
 */

#ifndef TT_SPACE_KEEPER_H
#define TT_SPACE_KEEPER_H

#include "store/record.h"

struct tt_space;

struct tt_keeper {
	/* Wall times: no point is due before the first, unless the clock goes back behind the
	 * second. */
	int64_t next_point;
	int64_t last_look;
};

/* After a change of a policy. */
static inline void
tt_keeper_reset(struct tt_keeper *keeper)
{
	keeper->next_point = INT64_MIN;
}

/*
 * Encodes the record that is due, and returns its type; or 0 if none is. With -EINPROGRESS it must
 * wait, and no window may move meanwhile.
 */
int tt_keeper_look(struct tt_space *space, struct tt_encoder *out);

bool tt_keeper_apply(struct tt_space *space, struct tt_decoder *in);

#endif
