/* SPDX-License-Identifier: BSD-3-Clause */

/* The tasks that add, clone, grow and delete volumes. Each is one record. */

#ifndef TT_OPS_PROVISION_H
#define TT_OPS_PROVISION_H

#include "index/volume_info.h"
#include "ops/task.h"

/* The task's volume is any of the store's, or for a clone its source. */
struct tt_new_volume {
	struct tt_task task;
	/* A clone takes its size and its block size from the source. */
	struct tt_volume_info info;
	bool is_clone;
	struct tt_when at;
	bool zeroes_purged;

	/* The result. */
	struct tt_volume_ref made;

	uint32_t id;
	/* Where the search for purged pages is. */
	uint64_t page;
};

extern const struct tt_task_type g_tt_new_volume;

struct tt_resize {
	struct tt_task task;
	uint64_t size;
};

extern const struct tt_task_type g_tt_resize;

/* It must have no I/O, and get none. The volume may be gone by the time that the task is done. */
extern const struct tt_task_type g_tt_delete_volume;

#endif
