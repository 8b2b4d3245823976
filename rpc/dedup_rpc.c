/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that make a store's equal pages share their space. */

#include "params.h"
#include "reply.h"

#include "dedup/requests.h"

static const char *const g_states[] = {
	[TT_DEDUP_IDLE] = "idle",	  [TT_DEDUP_READING] = "reading",
	[TT_DEDUP_STOPPING] = "stopping", [TT_DEDUP_STOPPED] = "stopped",
	[TT_DEDUP_DONE] = "done",
};

static void
run_on_store(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
	     const struct tt_task_type *type)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);

	if (disk != NULL) {
		tt_rpc_run(request, disk, type, tt_must_alloc(sizeof(struct tt_task)), NULL);
	}
}

static void
rpc_tt_dedup_start(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	run_on_store(request, params, &g_tt_dedup_start);
}
SPDK_RPC_REGISTER("tt_dedup_start", rpc_tt_dedup_start, SPDK_RPC_RUNTIME)

static void
rpc_tt_dedup_stop(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	run_on_store(request, params, &g_tt_dedup_stop);
}
SPDK_RPC_REGISTER("tt_dedup_stop", rpc_tt_dedup_stop, SPDK_RPC_RUNTIME)

static void
write_status(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_dedup_status *status = SPDK_CONTAINEROF(task, struct tt_dedup_status, task);
	const struct tt_dedup_report *report = &status->report;
	const struct tt_rpc_progress progress = {
		.state = g_states[report->state],
		.started = report->state != TT_DEDUP_IDLE ? &report->started : NULL,
		.ended = report->state >= TT_DEDUP_STOPPED ? &report->ended : NULL,
		.checked_pages = report->checked,
		.total_pages = report->total,
	};

	spdk_json_write_object_begin(w);
	tt_rpc_write_progress(w, &progress);
	if (report->failure != NULL) {
		spdk_json_write_named_string(w, "error", report->failure);
	}
	spdk_json_write_named_uint64(w, "rounds", report->rounds);
	spdk_json_write_named_uint64(w, "shared_pages", report->shared);
	spdk_json_write_named_uint64(w, "freed_bytes", status->freed_bytes);
	spdk_json_write_named_uint64(w, "collisions", report->collisions);
	spdk_json_write_named_uint64(w, "unreadable_pages", report->unreadable);
	spdk_json_write_object_end(w);
}

static void
rpc_tt_dedup_status(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);

	if (disk != NULL) {
		tt_rpc_run(request, disk, &g_tt_dedup_status,
			   tt_must_alloc(sizeof(struct tt_dedup_status)), write_status);
	}
}
SPDK_RPC_REGISTER("tt_dedup_status", rpc_tt_dedup_status, SPDK_RPC_RUNTIME)
