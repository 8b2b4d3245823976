/* SPDX-License-Identifier: BSD-3-Clause */

/* The parameter `volumes`: some volumes of one store. */

#ifndef TT_RPC_MEMBERS_H
#define TT_RPC_MEMBERS_H

#include "params.h"

#include "replica/members.h"

#define TT_RPC_VOLUMES(array)                                                     \
	{                                                                         \
		"volumes", TT_PARAM_ARRAY, (array), .required = true, .least = 1, \
						    .most = TT_MAX_GROUP_VOLUMES  \
	}

/* Fills in their disks too, unless that is NULL. Returns the first, or NULL after a failure. */
struct tt_disk *tt_rpc_decode_members(struct tt_member_list *members, struct tt_disk **disks,
				      const struct spdk_json_val *volumes, struct tt_error *error);

#endif
