/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that serve volumes and points over NBD. */

#include "params.h"
#include "reply.h"

#include "bdev/nbd_server.h"

static void
write_server(struct spdk_json_write_ctx *w, const struct tt_nbd_server *server)
{
	const struct tt_disk *disk = server->served.disk;

	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "socket", server->listener.address.sun_path);
	spdk_json_write_named_string(w, "name", disk->volume.info.name);
	if (tt_disk_is_view(disk)) {
		spdk_json_write_named_string(w, "view", disk->name);
		spdk_json_write_named_uint64(w, "seq", disk->at);
	}
	spdk_json_write_named_uint64(w, "size_bytes", disk->bdev.blockcnt * disk->bdev.blocklen);
	spdk_json_write_named_bool(w, "writable", server->served.is_writable);
	spdk_json_write_named_uint32(w, "connections", server->connection_count);
	spdk_json_write_object_end(w);
}

static void
answer(void *request, const struct tt_nbd_server *server, const struct tt_error *error)
{
	struct spdk_json_write_ctx *w;

	if (server == NULL) {
		tt_rpc_send_outcome(request, error);
		return;
	}
	w = spdk_jsonrpc_begin_result(request);
	write_server(w, server);
	spdk_jsonrpc_end_result(request, w);
}

struct start_call {
	struct spdk_jsonrpc_request *request;
	char name[TT_NAME_SIZE];
	char path[TT_TEXT_SIZE];
	struct tt_when at;
	bool is_writable;
};

/* The disk may have gone while the act was being logged. */
static void
start_server(void *arg)
{
	struct start_call *call = arg;
	struct tt_error error;
	struct tt_disk *disk = tt_disk_find("name", call->name, &error);

	if (disk == NULL) {
		tt_rpc_send_error(call->request, &error);
	} else {
		tt_nbd_start(disk, call->path, call->at.label[0] != '\0' ? &call->at : NULL,
			     call->is_writable, answer, call->request);
	}
	free(call);
}

static void
rpc_tt_nbd_start(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct start_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	struct tt_act act = {0};
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&act, TT_AUDIT_NBD),
		{"name", TT_PARAM_DISK, &disk, .required = true},
		{"socket", TT_PARAM_TEXT, call->path, .required = true},
		{"at", TT_PARAM_POINT, .value = &call->at},
		{"writable", TT_PARAM_FLAG, .value = &call->is_writable},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	memcpy(call->name, disk->name, sizeof(call->name));
	tt_call_audit(disk->device, disk->volume.id, &act, start_server, call);
}
SPDK_RPC_REGISTER("tt_nbd_start", rpc_tt_nbd_start, SPDK_RPC_RUNTIME)

static void
rpc_tt_nbd_stop(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	char path[TT_TEXT_SIZE];
	const struct tt_param spec = {"socket", TT_PARAM_TEXT, path, .required = true};

	if (tt_rpc_decode(request, params, &spec, 1)) {
		tt_nbd_stop(path, answer, request);
	}
}
SPDK_RPC_REGISTER("tt_nbd_stop", rpc_tt_nbd_stop, SPDK_RPC_RUNTIME)

static void
rpc_tt_nbd_list(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_nbd_server *server = NULL;
	const struct tt_disk *disk = NULL;
	const struct tt_param spec = {"name", TT_PARAM_VOLUME, .value = &disk};
	struct spdk_json_write_ctx *w;

	if (!tt_rpc_decode(request, params, &spec, 1)) {
		return;
	}
	w = spdk_jsonrpc_begin_result(request);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_array_begin(w, "entries");
	while ((server = tt_nbd_next_server(server)) != NULL) {
		const struct tt_disk *served = server->served.disk;

		if (disk == NULL ||
		    (served->device == disk->device && served->volume.id == disk->volume.id)) {
			write_server(w, server);
		}
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}
SPDK_RPC_REGISTER("tt_nbd_list", rpc_tt_nbd_list, SPDK_RPC_RUNTIME)
