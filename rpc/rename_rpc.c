/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_tt_rename. */

#include "params.h"
#include "reply.h"

#include "bdev/device.h"
#include "bdev/vhost.h"

struct rename_call {
	struct tt_rename_request rename;
	struct spdk_jsonrpc_request *request;
};

static void
renamed(struct tt_rename_request *request)
{
	struct rename_call *call = SPDK_CONTAINEROF(request, struct rename_call, rename);

	if (request->rename.task.error.code != 0) {
		tt_rpc_send_error(call->request, &request->rename.task.error);
	} else {
		tt_rpc_send_new_name(call->request, request->rename.name);
	}
	free(call);
}

static int
check_unused(const struct tt_disk *disk, const char *new_name, struct tt_error *error)
{
	if (spdk_bdev_get_by_name(new_name) != NULL || tt_disk_in_group(new_name, NULL) != NULL) {
		return tt_fail(error, -EEXIST,
			       "new_name '%s' already exists as a bdev or a group. Choose another",
			       new_name);
	}
	if (!tt_device_may_write(disk->device)) {
		return tt_fail(
			error, -EROFS,
			"the store of %s was loaded read-only. Use bdev_tt_unload, and then bdev_tt_load",
			disk->name);
	}
	if (tt_disk_user(disk) != NULL) {
		return tt_fail(error, -EBUSY,
			       "name '%s' is exported: %s is using it. Remove the export first",
			       disk->name, tt_disk_user(disk));
	}
	if (tt_has_vhost_controller(&disk->bdev)) {
		return tt_fail(
			error, -EBUSY,
			"name '%s' is exported: it has a vhost controller. Remove the export first",
			disk->name);
	}
	return tt_disk_check_no_offshoots(disk, error);
}

static void
rpc_bdev_tt_rename(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct rename_call *call = tt_must_alloc(sizeof(*call));
	struct tt_rename *rename = &call->rename.rename;
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&rename->task.act, TT_AUDIT_RENAME),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"new_name", TT_PARAM_NAME, rename->name, .required = true},
	};

	call->request = request;
	call->rename.done = renamed;
	if (tt_rpc_decode_object(params, specs, SPDK_COUNTOF(specs), &rename->task.error) != 0 ||
	    check_unused(disk, rename->name, &rename->task.error) != 0) {
		renamed(&call->rename);
	} else {
		tt_disk_rename(disk, &call->rename);
	}
}
SPDK_RPC_REGISTER("bdev_tt_rename", rpc_bdev_tt_rename, SPDK_RPC_RUNTIME)
