/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists a volume's snapshots and clones, and what deleting each snapshot could free. */

#ifndef TT_HISTORY_TREE_H
#define TT_HISTORY_TREE_H

#include "history/task.h"
#include "history/volume.h"

struct tt_tree_node {
	char name[TT_NAME_SIZE];
	uint64_t seq;
	int64_t wall;
	/* At most: what a clone has still to inherit is counted in. */
	uint64_t frees_pages;
};

/* The results are copies, and the caller's to free. */
struct tt_tree {
	struct tt_task task;
	bool with_space;

	/* In the order of their seqs, then their names. */
	struct tt_tree_node *snapshots;
	uint32_t snapshot_count;
	/* With the seq that each was cloned from. */
	struct tt_tree_node *clones;
	uint32_t clone_count;
	struct tt_lineage lineage;
	bool origin_exists;

	/* The walk over the versions, and for each pin the pages that only it keeps. */
	uint64_t page;
	uint32_t version;
	uint64_t *kept_alone;
};

void tt_tree_submit(struct tt_tree *tree);

#endif
