/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Promoting makes replicas writable, at their last stamps. Demoting makes volumes replicas that
 * have no source yet. Each keeps all history, ends any stream, and happens to all members or none.
 */

#ifndef TT_REPLICA_ROLES_H
#define TT_REPLICA_ROLES_H

#include "replica/copying.h"
#include "replica/members.h"

struct tt_role_change {
	struct tt_task task;
	struct tt_member_list members;
	bool promotes;

	/* The result of a promotion: the source's seq, and the time up to which they had its
	 * changes. */
	struct tt_moment reached;

	uint32_t next;
	bool is_undoing;
	struct tt_copying undo;
};

extern const struct tt_task_type g_tt_role_change;

#endif
