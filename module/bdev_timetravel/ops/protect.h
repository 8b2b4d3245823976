/* SPDX-License-Identifier: BSD-3-Clause */

/* The tasks that take and release holds, and lock the store. */

#ifndef TT_OPS_PROTECT_H
#define TT_OPS_PROTECT_H

#include "ops/task.h"

#define TT_UNFORCED_LOCK_SEC (UINT64_C(30) * 86400)

struct tt_hold_change {
	struct tt_task task;
	char tag[TT_NAME_SIZE];
	bool holds;
};

/* Holding a tag twice is no error. */
extern const struct tt_task_type g_tt_hold_change;

struct tt_lock_change {
	struct tt_task task;
	uint64_t duration_sec;
	bool force;
	/* The result. */
	uint64_t seconds_left;
};

extern const struct tt_task_type g_tt_lock_change;

/* These change nothing. They fail if a lock or a hold forbids it. */
extern const struct tt_task_type g_tt_may_unload;

struct tt_may_delete {
	struct tt_task task;
	/* The result. */
	bool is_read_only;
};

extern const struct tt_task_type g_tt_may_delete;

#endif
