/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The volumes that a stream or a task is about. A transfer outlasts many tasks, and any of its
 * volumes may be deleted meanwhile. So it knows them by id and UUID, and finds them again.
 */

#ifndef TT_REPLICA_MEMBERS_H
#define TT_REPLICA_MEMBERS_H

#include "index/volume_info.h"
#include "ops/task.h"

struct tt_member_list {
	uint32_t count;
	uint32_t ids[TT_MAX_GROUP_VOLUMES];
	struct spdk_uuid uuids[TT_MAX_GROUP_VOLUMES];
	/* Good until a task can have deleted one. */
	struct tt_volume *volumes[TT_MAX_GROUP_VOLUMES];
	bool are_held;
};

void tt_members_add(struct tt_member_list *members, const struct tt_volume_ref *volume);
/* It also gives the task the first as its volume. */
int tt_members_find(struct tt_member_list *members, struct tt_task *task);
/* For a type's is_ready(): holds their writes back, and is true once none is under way. */
bool tt_members_hold(struct tt_member_list *members, struct tt_task *task);
void tt_members_release(struct tt_member_list *members);

#endif
