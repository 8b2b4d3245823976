/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that verify a loaded store. */

#include "params.h"
#include "reply.h"

#include "engine/verification.h"

static const char *const g_states[] = {
	[TT_VERIFIER_IDLE] = "idle",	     [TT_VERIFIER_READING] = "reading",
	[TT_VERIFIER_LOCATING] = "locating", [TT_VERIFIER_STOPPING] = "stopping",
	[TT_VERIFIER_STOPPED] = "stopped",   [TT_VERIFIER_DONE] = "done",
};

struct start_call {
	struct tt_verify_start start;
	struct spdk_jsonrpc_request *request;
	char name[TT_NAME_SIZE];
};

/* The volume may have gone while the act was being logged. */
static void
start_verifying(void *arg)
{
	struct start_call *call = arg;

	tt_rpc_run(call->request, tt_disk_find_volume("name", call->name, &call->start.task.error),
		   &g_tt_verify_start, &call->start.task, NULL);
}

static void
rpc_tt_verify_start(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct start_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	struct tt_act act = {0};
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&act, TT_AUDIT_GIVE_UP),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"give_up_unreadable", TT_PARAM_FLAG, .value = &call->start.gives_up_unreadable},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	memcpy(call->name, disk->name, sizeof(call->name));
	if (call->start.gives_up_unreadable) {
		tt_call_audit(disk->device, disk->volume.id, &act, start_verifying, call);
	} else {
		start_verifying(call);
	}
}
SPDK_RPC_REGISTER("tt_verify_start", rpc_tt_verify_start, SPDK_RPC_RUNTIME)

static void
rpc_tt_verify_stop(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);

	if (disk != NULL) {
		tt_rpc_run(request, disk, &g_tt_verify_stop, tt_must_alloc(sizeof(struct tt_task)),
			   NULL);
	}
}
SPDK_RPC_REGISTER("tt_verify_stop", rpc_tt_verify_stop, SPDK_RPC_RUNTIME)

static void
write_findings(struct spdk_json_write_ctx *w, const struct tt_findings *findings)
{
	spdk_json_write_named_uint64(w, "damaged_live_pages", findings->live_pages);
	spdk_json_write_named_uint64(w, "damaged_past_versions", findings->past_versions);
	spdk_json_write_named_uint64(w, "damaged_index_pages", findings->index_pages);
	spdk_json_write_named_uint64(w, "unchecked_versions", findings->unchecked_versions);
	spdk_json_write_named_array_begin(w, "damage");
	for (uint32_t i = 0; i < findings->count; i++) {
		const struct tt_damage *finding = &findings->entries[i];

		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "volume", finding->volume);
		spdk_json_write_named_uint64(w, "lba", finding->lba);
		spdk_json_write_named_uint64(w, "count", finding->count);
		spdk_json_write_named_bool(w, "live", finding->is_live);
		spdk_json_write_named_uint64(w, "first_seq", finding->first_seq);
		spdk_json_write_named_uint64(w, "last_seq", finding->last_seq);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_named_bool(w, "more_damage", findings->has_more);
}

static void
write_status(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_verify_status *status =
		SPDK_CONTAINEROF(task, struct tt_verify_status, task);
	const struct tt_rpc_progress progress = {
		.state = g_states[status->stage],
		.started = status->stage != TT_VERIFIER_IDLE ? &status->started : NULL,
		.ended = status->stage >= TT_VERIFIER_STOPPED ? &status->ended : NULL,
		.checked_pages = status->checked,
		.total_pages = status->total,
	};

	spdk_json_write_object_begin(w);
	tt_rpc_write_progress(w, &progress);
	write_findings(w, &status->findings);
	spdk_json_write_object_end(w);
}

static void
rpc_tt_verify_status(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);

	if (disk != NULL) {
		tt_rpc_run(request, disk, &g_tt_verify_status,
			   tt_must_alloc(sizeof(struct tt_verify_status)), write_status);
	}
}
SPDK_RPC_REGISTER("tt_verify_status", rpc_tt_verify_status, SPDK_RPC_RUNTIME)
