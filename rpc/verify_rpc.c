/* SPDX-License-Identifier: BSD-3-Clause */

/* The RPCs that verify a loaded store. */

#include "params.h"
#include "reply.h"

/* So that a status is written in one short poll. */
#define MAX_FINDINGS 200U

static const char *const g_states[] = {
	[TT_VERIFIER_IDLE] = "idle",	     [TT_VERIFIER_READING] = "reading",
	[TT_VERIFIER_LOCATING] = "locating", [TT_VERIFIER_STOPPING] = "stopping",
	[TT_VERIFIER_STOPPED] = "stopped",   [TT_VERIFIER_DONE] = "done",
};

static void
rpc_tt_verify_start(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_disk *disk = tt_rpc_decode_volume(request, params);
	struct tt_error error = {0};

	if (disk == NULL) {
		return;
	}
	if (tt_verifier_is_running(&disk->device->verifier)) {
		tt_fail(&error, -EBUSY,
			"the store of %s is already being verified. tt_verify_status shows how far, "
			"and tt_verify_stop ends it",
			disk->name);
	} else {
		tt_verifier_start(&disk->device->verifier, disk->volume->history, TT_VERIFY_PACED,
				  MAX_FINDINGS, &error);
	}
	tt_rpc_send_outcome(request, &error);
}
SPDK_RPC_REGISTER("tt_verify_start", rpc_tt_verify_start, SPDK_RPC_RUNTIME)

static void
rpc_tt_verify_stop(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_disk *disk = tt_rpc_decode_volume(request, params);

	if (disk != NULL) {
		tt_verifier_stop(&disk->device->verifier);
		spdk_jsonrpc_send_bool_response(request, true);
	}
}
SPDK_RPC_REGISTER("tt_verify_stop", rpc_tt_verify_stop, SPDK_RPC_RUNTIME)

static void
write_findings(struct spdk_json_write_ctx *w, const struct tt_findings *findings)
{
	spdk_json_write_named_uint64(w, "damaged_live_pages", findings->live_pages);
	spdk_json_write_named_uint64(w, "damaged_past_versions", findings->past_versions);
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
rpc_tt_verify_status(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);
	const struct tt_verifier *verifier;
	struct spdk_json_write_ctx *w;
	char time[TT_TIME_TEXT_SIZE];

	if (disk == NULL) {
		return;
	}
	verifier = &disk->device->verifier;
	w = spdk_jsonrpc_begin_result(request);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "state", g_states[verifier->stage]);
	if (verifier->stage != TT_VERIFIER_IDLE) {
		spdk_json_write_named_string(w, "started", tt_format_time(time, verifier->started));
	}
	if (verifier->stage >= TT_VERIFIER_STOPPED) {
		spdk_json_write_named_string(w, "ended", tt_format_time(time, verifier->ended));
	}
	spdk_json_write_named_uint64(w, "checked_pages", verifier->checked);
	spdk_json_write_named_uint64(w, "total_pages", verifier->total);
	write_findings(w, &verifier->findings);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}
SPDK_RPC_REGISTER("tt_verify_status", rpc_tt_verify_status, SPDK_RPC_RUNTIME)
