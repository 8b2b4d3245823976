/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds the packed contents whose form no longer suits: those that are live again, those whose
 * reference has expired, and those in a pack that is worth emptying. Nothing leads back from a
 * reference or a pack, so it makes a pass over the table of contents, and then rests.
 */

#ifndef TT_DELTA_MENDER_H
#define TT_DELTA_MENDER_H

#include "store/env.h"

struct tt_history;
struct tt_jobs;

struct tt_mender {
	/* The next id, or 0 between passes. */
	uint64_t cursor;
	/* Store times. */
	uint64_t next_pass;
	uint64_t next_batch;
	/* Whether this pass may have missed something, and how many since the last hurry have not.
	 */
	bool flawed;
	uint32_t whole_passes;
	uint64_t refusals;
	/* Expired deltas should be erased, and there is no room to rewrite their packs. */
	bool is_cramped;
};

/* Starts counting passes anew, and the next one at once. */
static inline void
tt_mender_hurry(struct tt_mender *mender)
{
	mender->flawed = true;
	mender->whole_passes = 0;
	mender->next_pass = 0;
}

/* Whether a pass is under way or is to start, and background_mib_per_sec allows another batch. */
bool tt_mender_is_due(const struct tt_history *history);

/* Logs when erasure starts to wait for room, since it can then miss its deadline. */
void tt_mender_check_room(struct tt_history *history);

/* Lists a slice of jobs. Returns the work done, which is 0 once the pass is over. */
uint32_t tt_mender_list(struct tt_history *history, struct tt_jobs *jobs);

/* At the end of each of its batches. */
void tt_mender_settle(struct tt_history *history, bool done);

#endif
