/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moves the start of the window: when max_retention_sec says so, or when room is short, and never
 * past the floor.
 */

#ifndef TT_SPACE_RETENTION_H
#define TT_SPACE_RETENTION_H

#include "index/point.h"
#include "store/journal.h"

struct tt_space;

struct tt_retention {
	struct tt_commit commit;
	bool in_flight;
	/* At the last look, room was wanted. */
	bool is_short;
	/* It waits for a block of the index. */
	bool is_waiting;
	/* A store time. */
	uint64_t next_look;
};

bool tt_retention_poll(struct tt_space *space);

/* Whether something that has already expired is still to be freed. */
bool tt_retention_is_reclaiming(const struct tt_space *space);

/* Whether it is only for want of reading the index that no room comes free. */
bool tt_retention_is_thwarted(const struct tt_space *space);

/* Whether waiting would free anything more. */
bool tt_retention_can_reclaim(const struct tt_space *space);

/* Whether there is more after that: guarded versions, or an alert's snapshot. */
bool tt_retention_can_sacrifice(const struct tt_space *space);

/*
 * The newest point that the window may start at. Under a hold, that is its present start. The
 * status is as in index/changes.h.
 */
struct tt_point tt_retention_floor(const struct tt_space *space, int *status);

/* About how many pages the changes in the window touch: those that the floor no longer keeps, and
 * the rest. */
uint64_t tt_retention_pages_past_floor(const struct tt_space *space);
uint64_t tt_retention_pages_within_floor(const struct tt_space *space);

/* How long until the oldest change passes the floor. False if there is none. */
bool tt_retention_next_expiry(const struct tt_space *space, uint64_t *wait);

#endif
