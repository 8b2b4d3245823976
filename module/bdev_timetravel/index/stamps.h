/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds the stamps of a volume that is a replica, or has been one. All fail as a cursor does. */

#ifndef TT_INDEX_STAMPS_H
#define TT_INDEX_STAMPS_H

#include "index/replica.h"

struct tt_volume;

struct tt_row tt_stamp_row(const struct tt_stamp *stamp);
/* The last at or before the seq, and the first after it. Its kind is none if there is none. */
int tt_stamp_at(const struct tt_volume *volume, uint64_t seq, struct tt_stamp *stamp);
int tt_stamp_after(const struct tt_volume *volume, uint64_t seq, struct tt_stamp *stamp);
/* Moves a point back to the last one that is whole. It is zeroed if there is none. */
int tt_stamp_snap(const struct tt_volume *volume, struct tt_point *point);

/* The two stamps in the window between which something lies. Either may be none. */
struct tt_stamp_pair {
	struct tt_stamp before;
	struct tt_stamp after;
};

int tt_stamps_around_wall(const struct tt_volume *volume, int64_t wall, struct tt_stamp_pair *pair);
/* For a seq of its present source. */
int tt_stamps_around_source(const struct tt_volume *volume, uint64_t seq,
			    struct tt_stamp_pair *pair);

/* Whether the first of the pair is known to be the source's state at that seq. */
static inline bool
tt_stamps_show_source(const struct tt_stamp_pair *pair, uint64_t seq)
{
	return pair->before.kind != TT_STAMP_NONE &&
	       (pair->after.kind != TT_STAMP_GAP || pair->before.source_seq == seq);
}

/* Whether it has anything after its last stamp: a part of a change, or the undoing of one. */
bool tt_is_unsettled(const struct tt_volume *volume);

#endif
