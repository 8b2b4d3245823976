/* SPDX-License-Identifier: BSD-3-Clause */

/* Returns a range to an earlier point, as one more change. Only its edges copy any data. */

#ifndef TT_OPS_ROLLBACK_H
#define TT_OPS_ROLLBACK_H

#include "ops/plan.h"

struct tt_rollback {
	struct tt_task task;
	/* In bytes. */
	uint64_t offset;
	uint64_t length;
	struct tt_when to;
	bool dry_run;
	bool zeroes_purged;
	/* If given, a point before the window will do, and this is filled in. */
	struct tt_missing *missing;

	/*
	 * How many pages change, to which seq, and the point to go back to in order to undo that.
	 */
	uint64_t pages;
	uint64_t to_seq;
	struct tt_moment undo;

	struct tt_plan plan;
	struct tt_extent extent;
	struct tt_bulk_range range;
	struct tt_merge merge;
	uint8_t *buffer;
	uint32_t next_read;
	/* The edges whose past has expired. They stay as they are. */
	bool is_missing[TT_EDGES];
	struct tt_task_read read;
};

extern const struct tt_task_type g_tt_rollback;

#endif
