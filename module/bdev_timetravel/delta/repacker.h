/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds the packed contents whose form no longer suits: those that are live again, those whose
 * reference has expired, and those in a pack that is worth emptying. Nothing leads back from a
 * reference or a pack, so it makes a pass over the table of contents, and then rests.
 */

#ifndef TT_DELTA_REPACKER_H
#define TT_DELTA_REPACKER_H

#include "util/env.h"

struct tt_packer;
struct tt_jobs;

struct tt_repacker {
	/* The next id, or 0 between passes. */
	uint64_t cursor;
	/* Store times. */
	uint64_t next_pass;
	uint64_t next_batch;
	/*
	 * Whether this pass may have missed something, and how many since the last hurry have not.
	 */
	bool flawed;
	uint32_t whole_passes;
	uint64_t refusals;
	/* Expired deltas should be erased, and there is no room to rewrite their packs. */
	bool is_cramped;
};

/* Starts counting passes anew, and the next one at once. */
static inline void
tt_repacker_hurry(struct tt_repacker *repacker)
{
	repacker->flawed = true;
	repacker->whole_passes = 0;
	repacker->next_pass = 0;
}

/* Whether a pass is under way or is to start, and background_mib_per_sec allows another batch. */
bool tt_repacker_is_due(const struct tt_packer *packer);

/* Logs when erasure starts to wait for room, since it can then miss its deadline. */
void tt_repacker_check_room(struct tt_packer *packer);

/* Lists a slice of jobs. Returns the work done, which is 0 once the pass is over. */
uint32_t tt_repacker_list(struct tt_packer *packer, struct tt_jobs *jobs);

/* At the end of each of its batches. */
void tt_repacker_settle(struct tt_packer *packer, bool done);

#endif
