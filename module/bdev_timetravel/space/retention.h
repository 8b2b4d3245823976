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

#define TT_EXPIRIES 8U

struct tt_expiry {
	struct tt_commit commit;
	struct tt_space *space;
	bool reclaims;
	bool has_walk;
};

struct tt_retention {
	/* A ring, since they are applied in order. */
	struct tt_expiry expiries[TT_EXPIRIES];
	uint32_t next;
	uint32_t in_flight;

	bool walk_in_flight;
	/* As the last EXPIRE record that was sent has them. It may not be applied yet. */
	struct tt_point window_start;
	struct tt_point guard_start;
	/* While there is room, there is no need to look again before this store time. */
	uint64_t next_look;

	uint64_t seq_seen;
};

bool tt_retention_poll(struct tt_space *space);

/* Whether something that has already expired is still to be freed. */
bool tt_retention_is_reclaiming(const struct tt_space *space);

/* Whether waiting would free anything more. */
bool tt_retention_can_reclaim(const struct tt_space *space);

/* Whether there is more after that: guarded versions, or an alert's snapshot. */
bool tt_retention_can_sacrifice(const struct tt_space *space);

/* The newest point that the window may start at. Under a hold, that is its present start. */
struct tt_point tt_retention_floor(const struct tt_space *space);

/* How many pages the listed changes touch: those that the floor no longer keeps, and the rest. */
uint64_t tt_retention_pages_past_floor(const struct tt_space *space);
uint64_t tt_retention_pages_within_floor(const struct tt_space *space);

/* How long until the oldest change passes the floor. False if there is none. */
bool tt_retention_next_expiry(const struct tt_space *space, uint64_t *wait);

#endif
