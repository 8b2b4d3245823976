/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/members.h"

#include "index/history.h"

void
tt_members_add(struct tt_member_list *members, const struct tt_volume_ref *volume)
{
	members->ids[members->count] = volume->id;
	members->uuids[members->count++] = volume->info.uuid;
}

int
tt_members_find(struct tt_member_list *members, struct tt_task *task)
{
	for (uint32_t i = 0; i < members->count; i++) {
		struct tt_volume *volume = task->history->volume_by_id[members->ids[i]];

		if (volume == NULL || volume->deleted ||
		    spdk_uuid_compare(&volume->uuid, &members->uuids[i]) != 0) {
			return tt_fail(&task->error, -ENODEV,
				       "one of the volumes has been deleted");
		}
		members->volumes[i] = volume;
	}
	task->volume = members->volumes[0];
	return 0;
}

/* If one is gone, the task's first step says so. */
bool
tt_members_hold(struct tt_member_list *members, struct tt_task *task)
{
	uint32_t writes = 0;

	if (tt_members_find(members, task) != 0) {
		return true;
	}
	members->are_held = true;
	for (uint32_t i = 0; i < members->count; i++) {
		members->volumes[i]->is_held = true;
		writes += members->volumes[i]->writes;
	}
	tt_pause_while(&task->history->store.pauses, TT_PAUSE_TASK_AWAITS_WRITES, writes > 0);
	return writes == 0;
}

void
tt_members_release(struct tt_member_list *members)
{
	for (uint32_t i = 0; members->are_held && i < members->count; i++) {
		members->volumes[i]->is_held = false;
	}
	members->are_held = false;
}
