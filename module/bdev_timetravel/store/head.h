/* SPDX-License-Identifier: BSD-3-Clause */

/* The first MiB of a base: what is in it, and erasing it. Neither needs a loaded store. */

#ifndef TT_STORE_HEAD_H
#define TT_STORE_HEAD_H

#include "store/superblock.h"

#define TT_HEAD_STEP (128 * TT_KIB)

enum tt_head_task {
	/* Reads the superblocks. */
	TT_HEAD_PROBE,
	/* The same, and also finds out whether the whole MiB is blank. */
	TT_HEAD_INSPECT,
	/* All but the lease, which its release erases. */
	TT_HEAD_ERASE,
};

struct tt_head {
	struct tt_env *env;
	enum tt_head_task task;
	struct tt_transfer transfer;
	uint8_t *buffer;
	uint64_t offset;
	const void *copies[TT_SUPERBLOCK_COPIES];

	bool blank;
	struct tt_superblock super;
};

void tt_head_start(struct tt_head *head, struct tt_env *env, enum tt_head_task task);

/*
 * -EINPROGRESS until the task ends. Reading ends as tt_superblock_choose() does, and after 0 the
 * superblock is valid.
 */
int tt_head_poll(struct tt_head *head, struct tt_error *error);

#endif
