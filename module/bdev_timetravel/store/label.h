/* SPDX-License-Identifier: BSD-3-Clause */

/* The first MiB of a base: what is in it, and erasing it. Neither needs a loaded store. */

#ifndef TT_STORE_LABEL_H
#define TT_STORE_LABEL_H

#include "store/superblock.h"

#define TT_LABEL_STEP (128 * TT_KIB)

enum tt_label_task {
	/* Reads the superblocks. */
	TT_LABEL_PROBE,
	/* The same, and also finds out whether the whole MiB is blank. */
	TT_LABEL_INSPECT,
	/* Erases all but the lease's blocks. Releasing the lease erases those. */
	TT_LABEL_ERASE,
};

struct tt_label {
	struct tt_env *env;
	enum tt_label_task task;
	struct tt_transfer transfer;
	uint8_t *buffer;
	uint64_t offset;
	const void *copies[TT_SUPERBLOCK_COPIES];

	bool blank;
	struct tt_superblock super;
};

void tt_label_start(struct tt_label *label, struct tt_env *env, enum tt_label_task task);

/*
 * -EINPROGRESS until the task ends. A probe or an inspection then returns what
 * tt_superblock_choose() does, and after 0 `super` is valid.
 */
int tt_label_poll(struct tt_label *label, struct tt_error *error);

#endif
