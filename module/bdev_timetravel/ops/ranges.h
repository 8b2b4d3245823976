/* SPDX-License-Identifier: BSD-3-Clause */

/* Clones, moves and merges of ranges of pages, each one atomic change. */

#ifndef TT_OPS_RANGES_H
#define TT_OPS_RANGES_H

#include "ops/plan.h"

/* A move has two targets for each. */
#define TT_MAX_RANGES (TT_MAX_BULK_RANGES / 2)

/* In pages. */
struct tt_range {
	uint64_t source;
	uint64_t target;
	uint64_t count;
};

enum tt_range_kind {
	TT_RANGE_CLONE,
	TT_RANGE_MOVE,
	/* Each range is a source, and all have the same target. */
	TT_RANGE_MERGE,
	/* Zeroes what is transient. It takes no ranges, and nothing refuses it. */
	TT_RANGE_FORGET,
};

enum tt_on_conflict {
	TT_CONFLICT_FAIL,
	TT_CONFLICT_FIRST,
	TT_CONFLICT_NEWEST,
};

struct tt_range_change {
	struct tt_task task;
	enum tt_range_kind kind;
	struct tt_range ranges[TT_MAX_RANGES];
	uint32_t range_count;
	/* For a clone from another volume than the task's. */
	bool has_source;
	uint32_t source_id;
	/* What a clone copies from, or what a merge compares with. */
	struct tt_when when;
	enum tt_on_conflict on_conflict;
	bool zeroes_purged;

	struct tt_plan plan;
	struct tt_bulk_range targets[TT_MAX_BULK_RANGES];
	/* For two pages that may be in conflict, and how many of them have been read. */
	uint8_t *compared;
	uint32_t compared_count;
	struct tt_task_read read;
};

/* The ranges must lie inside their volumes. */
extern const struct tt_task_type g_tt_range_change;

#endif
