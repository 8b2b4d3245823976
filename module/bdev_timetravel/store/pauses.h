/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one place that knows what must wait for what. A part that needs others to keep still gives
 * its reason here, and a part that is about to start work asks here whether it may. The table in
 * pauses.c says which reason pauses which work, and why.
 */

#ifndef TT_STORE_PAUSES_H
#define TT_STORE_PAUSES_H

#include "util/env.h"

enum tt_work {
	/* Moving the start of the window, or of the guard. */
	TT_WORK_EXPIRY = 1,
	/* Logging a record that moves existing contents, or changes their counts. */
	TT_WORK_RECOUNTING = 2,
	/* Logging one that names existing contents, to give them more holders. */
	TT_WORK_SHARING = 4,
	TT_WORK_CHECKPOINT = 8,
	/* Starting an operator's task. */
	TT_WORK_TASK = 16,
	/* What the policies do of their own accord. */
	TT_WORK_BACKGROUND = 32,
	/* Giving up an alert's snapshot; and letting a write wait for that. */
	TT_WORK_YIELDING = 64,
	TT_WORK_WAITING_FOR_YIELD = 128,
	TT_WORK_MERGING = 256,
	TT_WORK_PACKING = 512,
	/* Edits of the index that no task is waiting for. */
	TT_WORK_UPKEEP = 1024,
	/* Merging a layer that has anything to do with packs into the one before. */
	TT_WORK_MERGING_PACKS = 2048,
};

enum tt_pause_reason {
	TT_PAUSE_LOADING,
	TT_PAUSE_CLOSING,
	TT_PAUSE_TASK_QUEUED,
	TT_PAUSE_TASK_AWAITS_WRITES,
	TT_PAUSE_TASK,
	TT_PAUSE_EXPIRY_IN_FLIGHT,
	TT_PAUSE_CLOCK_IN_FLIGHT,
	TT_PAUSE_CHECKPOINT,
	TT_PAUSE_RECOUNT_IN_FLIGHT,
	TT_PAUSE_EDIT_IN_FLIGHT,
	TT_PAUSE_EDIT_AWAITS_COPIES,
	TT_PAUSE_REPACKING,
	TT_PAUSE_PURGE,
	TT_PAUSE_REASONS,
};

struct tt_pauses {
	/* How often each reason has been given and not taken back. */
	uint32_t counts[TT_PAUSE_REASONS];
	/* What follows from those: a bit for each kind of work. */
	uint32_t paused;
};

void tt_pause(struct tt_pauses *pauses, enum tt_pause_reason reason);
void tt_resume(struct tt_pauses *pauses, enum tt_pause_reason reason);

/* For a reason that only one part gives. */
static inline void
tt_pause_while(struct tt_pauses *pauses, enum tt_pause_reason reason, bool holds)
{
	if (holds != (pauses->counts[reason] > 0)) {
		(holds ? tt_pause : tt_resume)(pauses, reason);
	}
}

static inline bool
tt_is_paused(const struct tt_pauses *pauses, enum tt_work work)
{
	return (pauses->paused & work) != 0;
}

const char *tt_pause_name(enum tt_pause_reason reason);

#endif
