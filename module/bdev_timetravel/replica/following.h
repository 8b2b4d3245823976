/* SPDX-License-Identifier: BSD-3-Clause */

/* The small tasks around a stream: where a replica stands, and what its source keeps for it. */

#ifndef TT_REPLICA_FOLLOWING_H
#define TT_REPLICA_FOLLOWING_H

#include "replica/members.h"
#include "replica/token.h"

/* Its token never tells of anything that a power cut could take. */
struct tt_replica_status {
	struct tt_task task;
	struct tt_member_list members;

	struct tt_token token;
	/* The caller's to free. */
	struct tt_purge_request {
		char volume[TT_NAME_SIZE];
		uint32_t page_blocks;
		struct tt_purge_note note;
	} * requests;
	uint32_t request_count;
};

extern const struct tt_task_type g_tt_replica_status;

struct tt_following {
	struct tt_task task;
	struct tt_member_list members;
	char name[TT_NAME_SIZE];
	bool deletes;
	/* A volume of which it says nothing keeps all of its window. */
	struct tt_token token;
	uint32_t max_lag_sec;
};

extern const struct tt_task_type g_tt_following;

/* Drops a purge request of the task's volume. */
struct tt_dismissal {
	struct tt_task task;
	uint64_t request;
};

extern const struct tt_task_type g_tt_dismissal;

#endif
