/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that add volumes to a store, and grow them. */

#include "params.h"
#include "reply.h"

#include "history/provision.h"

struct volume_call {
	struct spdk_jsonrpc_request *request;
	struct tt_device *device;
	struct tt_new_volume new_volume;
	struct tt_task undo;
};

static void
reply(struct volume_call *call)
{
	const struct tt_task *task = &call->new_volume.task;

	call->device->in_the_making[task->volume->id]--;
	if (task->error.code != 0) {
		tt_rpc_send_error(call->request, &task->error);
	} else {
		tt_rpc_send_new_name(call->request, call->new_volume.info.name);
	}
	free(call);
}

static void
undone(struct tt_task *task)
{
	reply(SPDK_CONTAINEROF(task, struct volume_call, undo));
}

/* If the store is being unloaded, its next load brings the volume along. */
static void
volume_added(struct tt_task *task)
{
	struct volume_call *call = SPDK_CONTAINEROF(task, struct volume_call, new_volume.task);

	if (task->error.code == 0 && call->device->stage == TT_DEVICE_RUNNING) {
		struct tt_volume *volume = task->history->volume_by_id[call->new_volume.id];

		/* Another bdev may have taken the name meanwhile. */
		if (tt_disk_add_volume(call->device, volume, &task->error) != 0) {
			call->undo = (struct tt_task){.volume = volume, .done = undone};
			tt_delete_volume_submit(&call->undo);
			return;
		}
	}
	reply(call);
}

static void
add_volume(struct volume_call *call, struct spdk_jsonrpc_request *request,
	   const struct tt_disk *beside)
{
	call->request = request;
	call->device = beside->device;
	call->device->in_the_making[beside->volume->id]++;
	spdk_uuid_generate(&call->new_volume.info.uuid);
	call->new_volume.task = (struct tt_task){.volume = beside->volume, .done = volume_added};
	tt_new_volume_submit(&call->new_volume);
}

static void
rpc_bdev_tt_add_volume(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct volume_call *call = tt_must_alloc(sizeof(*call));
	struct tt_volume_info *info = &call->new_volume.info;
	struct tt_disk *beside = NULL;
	uint64_t size_mib = 0;
	const struct tt_param specs[] = {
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
	info->block_size = info->block_size != 0 ? info->block_size : beside->volume->block_size;
	add_volume(call, request, beside);
}
SPDK_RPC_REGISTER("bdev_tt_add_volume", rpc_bdev_tt_add_volume, SPDK_RPC_RUNTIME)

static void
rpc_bdev_tt_clone(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct volume_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *source = NULL;
	const struct tt_param specs[] = {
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
	struct tt_resize resize;
};

static void
resized(struct tt_task *task)
{
	struct resize_call *call = SPDK_CONTAINEROF(task, struct resize_call, resize.task);
	struct tt_disk *disk;

	/* The bdev may have gone meanwhile, and a later call may have grown it further. */
	TAILQ_FOREACH(disk, &call->device->disks, link) {
		uint64_t blocks = call->resize.size / disk->bdev.blocklen;

		if (task->error.code == 0 && disk->volume == task->volume &&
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
	const struct tt_param specs[] = {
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
	call->resize.size = size_mib * TT_MIB;
	call->resize.task = (struct tt_task){.volume = disk->volume, .done = resized};
	tt_resize_submit(&call->resize);
}
SPDK_RPC_REGISTER("bdev_tt_resize", rpc_bdev_tt_resize, SPDK_RPC_RUNTIME)
