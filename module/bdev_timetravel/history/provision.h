/* SPDX-License-Identifier: BSD-3-Clause */

/* The tasks that add, clone, grow and delete volumes. Each is one record. */

#ifndef TT_HISTORY_PROVISION_H
#define TT_HISTORY_PROVISION_H

#include "history/task.h"
#include "history/volume.h"

/* The task's volume is any of the store's, or for a clone its source. */
struct tt_new_volume {
	struct tt_task task;
	/* A clone takes its size and its block size from the source. */
	struct tt_volume_info info;
	bool is_clone;
	struct tt_when at;
	bool zeroes_purged;

	uint32_t id;
	/* Where the search for purged pages is. */
	uint64_t page;
};

/* The new volume is then the one with that id. */
void tt_new_volume_submit(struct tt_new_volume *request);

struct tt_resize {
	struct tt_task task;
	uint64_t size;
};

void tt_resize_submit(struct tt_resize *request);

/* It must have no I/O, and get none. The volume may be gone by the time that the task is done. */
void tt_delete_volume_submit(struct tt_task *task);

#endif
