/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/pauses.h"

static const struct {
	const char *name;
	uint32_t pauses;
} g_reasons[TT_PAUSE_REASONS] = {
	[TT_PAUSE_LOADING] = {"loading", TT_WORK_BACKGROUND},
	[TT_PAUSE_CLOSING] = {"closing", TT_WORK_BACKGROUND | TT_WORK_UPKEEP},

	/* The task may be a rollback to the snapshot that would be given up. */
	[TT_PAUSE_TASK_QUEUED] = {"task_queued", TT_WORK_YIELDING},
	/* Otherwise the write and the task would wait for each other. The write fails instead. */
	[TT_PAUSE_TASK_AWAITS_WRITES] = {"task_awaits_writes", TT_WORK_WAITING_FOR_YIELD},
	/* A task can then spend many polls on a point without pinning it. */
	[TT_PAUSE_TASK] = {"task", TT_WORK_EXPIRY},
	/* Otherwise the window, or the meaning of a time, could change while the task runs. */
	[TT_PAUSE_EXPIRY_IN_FLIGHT] = {"expiry_in_flight", TT_WORK_TASK},
	[TT_PAUSE_CLOCK_IN_FLIGHT] = {"clock_in_flight", TT_WORK_TASK},

	/* A checkpoint can leave out what is added after its cut, but not what changes in place. */
	[TT_PAUSE_CHECKPOINT] = {"checkpoint", TT_WORK_RECOUNTING},
	[TT_PAUSE_RECOUNT_IN_FLIGHT] = {"recount_in_flight", TT_WORK_CHECKPOINT},
	/* It may release the very content that would be named, or a zero that a task relies on. */
	[TT_PAUSE_EDIT_IN_FLIGHT] = {"edit_in_flight", TT_WORK_SHARING | TT_WORK_TASK},
	/* Deduplication needs final counts of holders, and a guest may never stop copying. */
	[TT_PAUSE_EDIT_AWAITS_COPIES] = {"edit_awaits_copies", TT_WORK_SHARING},
	/* Its pass over the layers must meet every packed row, and a merge moves rows behind it. */
	[TT_PAUSE_REPACKING] = {"repacking", TT_WORK_MERGING_PACKS},
	/* The same for every row; and it knows contents by their forms. */
	[TT_PAUSE_PURGE] = {"purge", TT_WORK_MERGING | TT_WORK_PACKING},
};

void
tt_pause(struct tt_pauses *pauses, enum tt_pause_reason reason)
{
	pauses->counts[reason]++;
	pauses->paused |= g_reasons[reason].pauses;
}

void
tt_resume(struct tt_pauses *pauses, enum tt_pause_reason reason)
{
	assert(pauses->counts[reason] > 0);
	pauses->counts[reason]--;
	pauses->paused = 0;
	for (int other = 0; other < TT_PAUSE_REASONS; other++) {
		pauses->paused |= pauses->counts[other] > 0 ? g_reasons[other].pauses : 0;
	}
}

const char *
tt_pause_name(enum tt_pause_reason reason)
{
	return g_reasons[reason].name;
}
