/* SPDX-License-Identifier: BSD-3-Clause */

/* The tasks that start, stop and look at the operator's verifier. */

#ifndef TT_ENGINE_VERIFICATION_H
#define TT_ENGINE_VERIFICATION_H

#include "ops/task.h"
#include "ops/verifier.h"

/* Few enough for the RPC to write a status in one short poll. */
#define TT_MAX_FINDINGS 200U

struct tt_verify_start {
	struct tt_task task;
	/* What the index has been failing to read is lost for good. */
	bool gives_up_unreadable;
};

extern const struct tt_task_type g_tt_verify_start;
extern const struct tt_task_type g_tt_verify_stop;

struct tt_verify_status {
	struct tt_task task;
	/* The result. Its members mean what the verifier's do. */
	enum tt_verifier_stage stage;
	int64_t started;
	int64_t ended;
	uint64_t checked;
	uint64_t total;
	struct tt_findings findings;
	struct tt_damage entries[TT_MAX_FINDINGS];
};

extern const struct tt_task_type g_tt_verify_status;

#endif
