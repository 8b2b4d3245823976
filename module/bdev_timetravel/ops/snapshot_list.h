/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists a volume's snapshots and clones, and what deleting each snapshot could free. */

#ifndef TT_OPS_SNAPSHOT_LIST_H
#define TT_OPS_SNAPSHOT_LIST_H

#include "index/volume_info.h"
#include "ops/task.h"

struct tt_snapshot_list_node {
	char name[TT_NAME_SIZE];
	uint64_t seq;
	int64_t wall;
	/* For a snapshot that goes by itself. */
	bool expires;
	uint64_t seconds_left;
	/* At most. */
	uint64_t frees_pages;
};

/* The results are copies, and the caller's to free. */
struct tt_snapshot_list {
	struct tt_task task;
	bool with_space;

	/* In the order of their seqs, then their names. */
	struct tt_snapshot_list_node *snapshots;
	uint32_t snapshot_count;
	/* With the seq that each was cloned from. */
	struct tt_snapshot_list_node *clones;
	uint32_t clone_count;
	struct tt_lineage lineage;
	bool origin_exists;

	/*
	 * The cursor is on the last version that was counted. For each pin, kept_alone has the
	 * pages that only it keeps.
	 */
	struct tt_cursor cursor;
	uint64_t *kept_alone;
	bool is_sealed;
};

extern const struct tt_task_type g_tt_snapshot_list;

#endif
