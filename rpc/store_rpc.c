/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that make and remove stores and their bdevs. */

#include "params.h"
#include "reply.h"

struct store_call {
	struct tt_waiter waiter;
	struct spdk_jsonrpc_request *request;
	char base_name[TT_TEXT_SIZE];
	struct tt_intent intent;
	bool read_only;
	bool salvage;
};

static void
send_volume_names(struct spdk_jsonrpc_request *request, const struct tt_history *history)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(request);

	tt_rpc_write_volume_names(w, history);
	spdk_jsonrpc_end_result(request, w);
}

static void
store_call_done(struct tt_waiter *waiter, struct tt_device *device, const struct tt_error *error)
{
	struct store_call *call = SPDK_CONTAINEROF(waiter, struct store_call, waiter);

	if (device == NULL) {
		tt_rpc_send_outcome(call->request, error);
	} else if (call->intent.kind == TT_INTENT_CREATE) {
		tt_rpc_send_new_name(call->request, call->intent.name);
	} else {
		send_volume_names(call->request, tt_device_history(device));
	}
	free(call);
}

static struct store_call *
new_store_call(struct spdk_jsonrpc_request *request)
{
	struct store_call *call = tt_must_alloc(sizeof(*call));

	call->waiter.done = store_call_done;
	call->request = request;
	return call;
}

static void
start_device(void *arg)
{
	struct store_call *call = arg;

	call->intent.mode = call->salvage   ? TT_LOAD_SALVAGE :
			    call->read_only ? TT_LOAD_READ_ONLY :
					      TT_LOAD_WRITABLE;
	tt_device_start(call->base_name, &call->intent, &call->waiter);
}

/* A base that has just appeared may still be on its way to being loaded, or claimed by another. */
static void
start_after_examine(struct store_call *call, const struct spdk_json_val *params,
		    const struct tt_param *specs, size_t count)
{
	if (!tt_rpc_decode(call->request, params, specs, count)) {
		free(call);
	} else if (spdk_bdev_wait_for_examine(start_device, call) != 0) {
		start_device(call);
	}
}

static void
rpc_bdev_tt_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct store_call *call = new_store_call(request);
	struct tt_intent *intent = &call->intent;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_NEW_NAME, intent->name, .required = true},
		{"base_bdev_name", TT_PARAM_TEXT, call->base_name, .required = true},
		{"size_mib", TT_PARAM_U64, &intent->size_mib, .least = 1, .most = TT_MAX_SIZE_MIB},
		{"block_size", TT_PARAM_U32, &intent->block_size, .least = 1},
		{"page_size", TT_PARAM_U32, .value = &intent->page_size},
		{"channels", TT_PARAM_U32, .value = &intent->channels},
		{"force", TT_PARAM_FLAG, .value = &intent->force},
		{NULL, TT_PARAM_POLICY, .value = &intent->policy},
	};

	intent->kind = TT_INTENT_CREATE;
	intent->page_size = TT_MIN_PAGE_SIZE;
	intent->channels = TT_DEFAULT_CHANNELS;
	start_after_examine(call, params, specs, SPDK_COUNTOF(specs));
}
SPDK_RPC_REGISTER("bdev_tt_create", rpc_bdev_tt_create, SPDK_RPC_RUNTIME)

static void
rpc_bdev_tt_load(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct store_call *call = new_store_call(request);
	const struct tt_param specs[] = {
		{"base_bdev_name", TT_PARAM_TEXT, call->base_name, .required = true},
		{"takeover", TT_PARAM_FLAG, .value = &call->intent.takeover},
		{"read_only", TT_PARAM_FLAG, .value = &call->read_only},
		{"salvage", TT_PARAM_FLAG, .value = &call->salvage},
	};

	call->intent.kind = TT_INTENT_LOAD;
	start_after_examine(call, params, specs, SPDK_COUNTOF(specs));
}
SPDK_RPC_REGISTER("bdev_tt_load", rpc_bdev_tt_load, SPDK_RPC_RUNTIME)

static void
rpc_bdev_tt_unload(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);

	struct tt_error error;

	if (disk == NULL) {
		return;
	}
	/* Loading it again is the only cure for a store that has failed. */
	if (!disk->volume->history->store.failed &&
	    tt_protection_check(disk->volume->history, "unload", &error) != 0) {
		tt_rpc_send_error(request, &error);
	} else {
		tt_device_stop(disk->device, false, &new_store_call(request)->waiter);
	}
}
SPDK_RPC_REGISTER("bdev_tt_unload", rpc_bdev_tt_unload, SPDK_RPC_RUNTIME)

static void
disk_removed(void *request, int status)
{
	struct tt_error error = {0};

	if (status != 0) {
		tt_fail(&error, status,
			"the bdev is gone, but the store could not record that, so its next load may bring the volume back. See the target's log");
	}
	tt_rpc_send_outcome(request, &error);
}

static bool
has_other_volumes(const struct tt_disk *disk)
{
	const struct tt_disk *other;

	TAILQ_FOREACH(other, &disk->device->disks, link) {
		if (other != disk && !tt_disk_is_view(other) && !other->destroy) {
			return true;
		}
	}
	return false;
}

static int
check_destroy(const struct tt_disk *disk, bool destroy, struct tt_error *error)
{
	const struct tt_disk *other;

	if (!destroy) {
		return tt_fail(
			error, -EPERM,
			"name '%s' is a volume. Give destroy to erase it and all its history, "
			"or use bdev_tt_unload to keep it on the base",
			disk->name);
	}
	if (!tt_device_may_write(disk->device)) {
		return tt_fail(
			error, -EROFS,
			"the store of %s was loaded read-only. Use bdev_tt_unload; then "
			"bdev_tt_load to change it, or bdev_tt_create with force to replace it",
			disk->name);
	}
	if (tt_protection_check_erasure(disk->volume->history, "delete a volume", error) != 0) {
		return error->code;
	}
	if (disk->device->in_the_making[disk->volume->id] > 0) {
		return tt_fail(
			error, -EBUSY,
			"name '%s' is in use: a view or a volume is being made from it. Try again after that",
			disk->name);
	}
	if (disk->volume->history->store.failed && has_other_volumes(disk)) {
		return tt_fail(
			error, -EROFS,
			"the store of %s is read-only. Check the device, then use bdev_tt_unload and bdev_tt_load",
			disk->name);
	}
	TAILQ_FOREACH(other, &disk->device->disks, link) {
		if (other != disk && other->volume == disk->volume) {
			return tt_fail(error, -EBUSY,
				       "name '%s' is in use by the view '%s'. Delete that first",
				       disk->name, other->name);
		}
	}
	return 0;
}

static void
rpc_bdev_tt_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_disk *disk = NULL;
	bool destroy = false;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_DISK, &disk, .required = true},
		{"destroy", TT_PARAM_FLAG, .value = &destroy},
	};
	struct tt_error error;

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		return;
	}
	if (tt_disk_is_view(disk)) {
		tt_disk_remove(disk, disk_removed, request);
	} else if (check_destroy(disk, destroy, &error) != 0) {
		tt_rpc_send_error(request, &error);
	} else if (has_other_volumes(disk)) {
		disk->destroy = true;
		tt_disk_remove(disk, disk_removed, request);
	} else {
		tt_device_stop(disk->device, true, &new_store_call(request)->waiter);
	}
}
SPDK_RPC_REGISTER("bdev_tt_delete", rpc_bdev_tt_delete, SPDK_RPC_RUNTIME)

struct view_call {
	struct tt_view_request view;
	struct spdk_jsonrpc_request *request;
};

static void
view_added(struct tt_view_request *view)
{
	struct view_call *call = SPDK_CONTAINEROF(view, struct view_call, view);

	if (view->pinning.task.error.code != 0) {
		tt_rpc_send_error(call->request, &view->pinning.task.error);
	} else {
		tt_rpc_send_new_name(call->request, view->name);
	}
	free(call);
}

static void
rpc_bdev_tt_view(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct view_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *source = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_NEW_NAME, call->view.name, .required = true},
		{"source", TT_PARAM_VOLUME, &source, .required = true},
		{"at", TT_PARAM_POINT, .value = &call->view.pinning.at},
		{"uuid", TT_PARAM_UUID, .value = &call->view.uuid},
		{"allow_expired", TT_PARAM_FLAG, .value = &call->view.allow_expired},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->view.done = view_added;
	tt_disk_add_view(source, &call->view);
}
SPDK_RPC_REGISTER("bdev_tt_view", rpc_bdev_tt_view, SPDK_RPC_RUNTIME)
