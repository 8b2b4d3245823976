/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moves the start of the window: when max_retention_sec says so, or when room is short, and never
 * past the floor. Each step is a record that also says how much to reclaim, so a replay frees
 * exactly what the run did, at the same place in the journal.
 */

#ifndef TT_HISTORY_RETENTION_H
#define TT_HISTORY_RETENTION_H

#include "history/chores.h"
#include "history/point.h"
#include "store/journal.h"

#define TT_EXPIRIES 8U

struct tt_expiry {
	struct tt_commit commit;
	struct tt_history *history;
	bool reclaims;
	bool has_chore;
};

struct tt_retention {
	/* A ring, since they are applied in order. */
	struct tt_expiry expiries[TT_EXPIRIES];
	uint32_t next;
	uint32_t in_flight;
	uint32_t reclaiming;
	bool chore_in_flight;
	/* In the last record sent. */
	struct tt_point horizon;
	struct tt_point guard_horizon;
	/* While there is room, there is no need to look again before this store time. */
	uint64_t next_look;

	uint64_t seq_seen;
};

bool tt_retention_poll(struct tt_history *history);

/* Applies a record: drops versions for about `reap` changed pages, then does the chore. */
void tt_retention_reclaim(struct tt_history *history, uint32_t reap, const struct tt_chore *chore);

/* Whether something that has already expired is still to be freed. */
bool tt_retention_is_reclaiming(const struct tt_history *history);

/* Whether waiting would free anything more. */
bool tt_retention_can_reclaim(const struct tt_history *history);

/* Whether there is more after that: guarded versions, or an alert's snapshot. */
bool tt_retention_can_sacrifice(const struct tt_history *history);

/* The newest point that the window may start at, which under a hold is where it does. */
struct tt_point tt_retention_floor(const struct tt_history *history);

/* How many pages the listed changes touch: those that the floor no longer keeps, and the rest. */
uint64_t tt_retention_pages_past_floor(const struct tt_history *history);
uint64_t tt_retention_pages_within_floor(const struct tt_history *history);

/* How long until the oldest change passes the floor. False if there is none. */
bool tt_retention_next_expiry(const struct tt_history *history, uint64_t *wait);

#endif
