/* SPDX-License-Identifier: BSD-3-Clause */

/* Returns a range to an earlier point, as one more change. Only its edges copy any data. */

#ifndef TT_HISTORY_ROLLBACK_H
#define TT_HISTORY_ROLLBACK_H

#include "history/bulk.h"
#include "history/io.h"
#include "history/point.h"
#include "history/task.h"

enum tt_rollback_stage {
	TT_ROLLBACK_RESOLVING,
	TT_ROLLBACK_READING_EDGES,
	TT_ROLLBACK_COUNTING,
	TT_ROLLBACK_LOGGING,
};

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

	/* How many pages change, and the point to go back to in order to undo that. */
	uint64_t pages;
	struct tt_point undo;

	enum tt_rollback_stage stage;
	struct tt_bulk plan;
	struct tt_piece piece;
	struct tt_merge merge;
	uint8_t *buffer;
	uint32_t next_read;
	struct tt_task_read read;
};

void tt_rollback_submit(struct tt_rollback *rollback);

#endif
