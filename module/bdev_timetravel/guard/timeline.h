/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's activity in equal steps of time. */

#ifndef TT_GUARD_TIMELINE_H
#define TT_GUARD_TIMELINE_H

#include "guard/activity.h"
#include "ops/task.h"

struct tt_timeline_step {
	int64_t wall;
	/* The point at its start, if that is in the window. */
	bool has_seq;
	uint64_t seq;
	/* From the changes, which a restart keeps. The activity is since the load. */
	uint64_t changed;
	struct tt_activity activity;
};

struct tt_timeline {
	struct tt_task task;
	/*
	 * Without a label, since is 15 minutes before until. With 0, a step is a 60th of the
	 * period.
	 */
	struct tt_when since;
	struct tt_when until;
	uint64_t step_sec;
	/*
	 * Store times, or for a replica wall times. Going in: resume there, if `end` is not 0.
	 * There is more while next < end.
	 */
	uint64_t next;
	uint64_t end;

	/* The caller's. */
	struct tt_timeline_step *steps;
	uint32_t limit;
	uint32_t count;
	bool always_random;
};

/* It fails with -EDOM if it is told to resume at a place that it never gave. */
extern const struct tt_task_type g_tt_timeline;

#endif
