/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/pauses.h"

static const struct {
	const char *name;
	uint32_t pauses;
} g_reasons[TT_PAUSE_REASONS] = {
	[TT_PAUSE_LOADING] = {"loading", TT_WORK_BACKGROUND},
	[TT_PAUSE_CLOSING] = {"closing", TT_WORK_BACKGROUND},

	/* The task may be a rollback to the snapshot that would be given up. */
	[TT_PAUSE_TASK_QUEUED] = {"task_queued", TT_WORK_YIELDING},
	/* Otherwise the write and the task would wait for each other. The write fails instead. */
	[TT_PAUSE_TASK_AWAITS_WRITES] = {"task_awaits_writes", TT_WORK_WAITING_FOR_YIELD},
	/* A task can then spend many polls on a point without pinning it. */
	[TT_PAUSE_TASK] = {"task", TT_WORK_EXPIRY},
	/* Otherwise the window, or the meaning of a time, could change while the task runs. */
	[TT_PAUSE_EXPIRY_IN_FLIGHT] = {"expiry_in_flight", TT_WORK_TASK},
	[TT_PAUSE_CLOCK_IN_FLIGHT] = {"clock_in_flight", TT_WORK_TASK},

	/* So that the three reasons below end, and the checkpoint can start. */
	[TT_PAUSE_CHECKPOINT_DUE] = {"checkpoint_due", TT_WORK_EXPIRY | TT_WORK_YIELDING |
							       TT_WORK_FREEING | TT_WORK_PACKING},
	/* A checkpoint can leave out what is added after its cut, but not what changes in place. */
	[TT_PAUSE_BULK_CHANGE] = {"bulk_change", TT_WORK_CHECKPOINT},
	[TT_PAUSE_FREEING_IN_FLIGHT] = {"freeing_in_flight", TT_WORK_CHECKPOINT},
	[TT_PAUSE_PACKS_IN_FLIGHT] = {"packs_in_flight", TT_WORK_CHECKPOINT},
	[TT_PAUSE_SAVING_CONTENTS] = {"saving_contents", TT_WORK_PACKING},
	[TT_PAUSE_SAVING_VERSIONS] = {"saving_versions", TT_WORK_FREEING},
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
