/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that add volumes to a store, and grow them. */

#include "params.h"
#include "reply.h"

#include "ops/provision.h"

struct volume_call {
	struct spdk_jsonrpc_request *request;
	struct tt_device *device;
	uint32_t beside_id;
	struct tt_new_volume new_volume;
	struct tt_task undo;
};

static void
reply(struct tt_task *last_task, void *arg)
{
	struct volume_call *call = arg;
	const struct tt_error *error = &call->new_volume.task.error;

	call->device->in_the_making[call->beside_id]--;
	if (error->code != 0) {
		tt_rpc_send_error(call->request, error);
	} else {
		tt_rpc_send_new_name(call->request, call->new_volume.info.name);
	}
	free(call);
}

/*
 * If the store is being unloaded, its next load brings the volume along. If another bdev has taken
 * the name meanwhile, the volume is deleted again.
 */
static void
volume_added(struct tt_task *task, void *arg)
{
	struct volume_call *call = arg;
	const struct tt_volume_ref *made = &call->new_volume.made;

	if (task->error.code == 0 && call->device->stage == TT_DEVICE_RUNNING &&
	    tt_disk_add_volume(call->device, made, &task->error) != 0) {
		tt_call(call->device, made->id, &g_tt_delete_volume, &call->undo, reply, call);
	} else {
		reply(task, call);
	}
}

static void
add_volume(struct volume_call *call, struct spdk_jsonrpc_request *request,
	   const struct tt_disk *beside)
{
	call->request = request;
	call->device = beside->device;
	call->beside_id = beside->volume.id;
	call->device->in_the_making[call->beside_id]++;
	spdk_uuid_generate(&call->new_volume.info.uuid);
	tt_call(call->device, call->beside_id, &g_tt_new_volume, &call->new_volume.task,
		volume_added, call);
}

static void
rpc_bdev_tt_add_volume(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct volume_call *call = tt_must_alloc(sizeof(*call));
	struct tt_volume_info *info = &call->new_volume.info;
	struct tt_disk *beside = NULL;
	uint64_t size_mib = 0;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&call->new_volume.task.act, TT_AUDIT_ADD_VOLUME),
		{"name", TT_PARAM_NEW_NAME, info->name, .required = true},
		{"store", TT_PARAM_VOLUME, &beside, .required = true},
		{"size_mib", TT_PARAM_U64, &size_mib, .required = true, .least = 1,
		 .most = TT_MAX_SIZE_MIB},
		{"block_size", TT_PARAM_U32, &info->block_size, .least = 1},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	info->size = size_mib * TT_MIB;
	info->block_size = info->block_size != 0 ? info->block_size : beside->bdev.blocklen;
	add_volume(call, request, beside);
}
SPDK_RPC_REGISTER("bdev_tt_add_volume", rpc_bdev_tt_add_volume, SPDK_RPC_RUNTIME)

static void
rpc_bdev_tt_clone(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct volume_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *source = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&call->new_volume.task.act, TT_AUDIT_CLONE),
		{"name", TT_PARAM_NEW_NAME, call->new_volume.info.name, .required = true},
		{"source", TT_PARAM_VOLUME, &source, .required = true},
		{"at", TT_PARAM_POINT, .value = &call->new_volume.at},
		{"purged", TT_PARAM_PURGED, .value = &call->new_volume.zeroes_purged},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->new_volume.is_clone = true;
	add_volume(call, request, source);
}
SPDK_RPC_REGISTER("bdev_tt_clone", rpc_bdev_tt_clone, SPDK_RPC_RUNTIME)

struct resize_call {
	struct spdk_jsonrpc_request *request;
	struct tt_device *device;
	struct spdk_uuid volume;
	struct tt_resize resize;
};

static void
resized(struct tt_task *task, void *arg)
{
	struct resize_call *call = arg;
	struct tt_disk *disk;

	/* The bdev may have gone meanwhile, and a later call may have grown it further. */
	TAILQ_FOREACH(disk, &call->device->disks, link) {
		uint64_t blocks = call->resize.size / disk->bdev.blocklen;

		if (task->error.code == 0 &&
		    spdk_uuid_compare(&disk->volume.info.uuid, &call->volume) == 0 &&
		    !tt_disk_is_view(disk) && !disk->removing && blocks > disk->bdev.blockcnt) {
			spdk_bdev_notify_blockcnt_change(&disk->bdev, blocks);
		}
	}
	tt_rpc_send_outcome(call->request, &task->error);
	free(call);
}

static void
rpc_bdev_tt_resize(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_disk *disk = NULL;
	uint64_t size_mib = 0;
	struct tt_act act = {0};
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&act, TT_AUDIT_RESIZE),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"size_mib", TT_PARAM_U64, &size_mib, .required = true, .least = 1,
		 .most = TT_MAX_SIZE_MIB},
	};
	struct resize_call *call;

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		return;
	}
	call = tt_must_alloc(sizeof(*call));
	call->request = request;
	call->device = disk->device;
	call->resize.task.act = act;
	call->resize.size = size_mib * TT_MIB;
	call->volume = disk->volume.info.uuid;
	tt_call(disk->device, disk->volume.id, &g_tt_resize, &call->resize.task, resized, call);
}
SPDK_RPC_REGISTER("bdev_tt_resize", rpc_bdev_tt_resize, SPDK_RPC_RUNTIME)
