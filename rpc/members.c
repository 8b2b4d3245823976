/* SPDX-License-Identifier: BSD-3-Clause */

#include "members.h"

struct tt_disk *
tt_rpc_decode_members(struct tt_member_list *members, struct tt_disk **disks,
		      const struct spdk_json_val *volumes, struct tt_error *error)
{
	const struct spdk_json_val *element;
	struct tt_disk *first = NULL, *disk = NULL;

	TT_RPC_FOREACH(element, volumes) {
		if (tt_rpc_decode_value(
			    &(struct tt_param){"volumes", TT_PARAM_VOLUME, .value = &disk}, element,
			    error) != 0) {
			return NULL;
		}
		first = first != NULL ? first : disk;
		if (disk->device != first->device) {
			tt_fail(error, -EXDEV,
				"%s and %s are in different stores, and a group cannot span stores",
				first->name, disk->name);
			return NULL;
		}
		for (uint32_t i = 0; i < members->count; i++) {
			if (members->ids[i] == disk->volume.id) {
				tt_fail(error, -EINVAL, "volumes has %s twice", disk->name);
				return NULL;
			}
		}
		if (disks != NULL) {
			disks[members->count] = disk;
		}
		tt_members_add(members, &disk->volume);
	}
	return first;
}
