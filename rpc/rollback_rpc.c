/* SPDX-License-Identifier: BSD-3-Clause */

/* tt_rollback and tt_rollback_all. */

#include "params.h"
#include "reply.h"

#include "ops/rollback.h"

struct rollback_call {
	struct tt_rollback rollback;
	struct tt_missing missing;
	uint32_t page_blocks;
};

static void
write_rollback(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct rollback_call *call =
		SPDK_CONTAINEROF(task, struct rollback_call, rollback.task);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "pages", call->rollback.pages);
	tt_rpc_write_point(w, "undo", call->rollback.undo);
	if (call->rollback.missing != NULL) {
		spdk_json_write_named_uint64(w, "seq", call->rollback.to_seq);
		tt_rpc_write_missing(w, &call->missing, call->page_blocks);
	}
	spdk_json_write_object_end(w);
}

static void
start_rollback(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params, bool whole)
{
	struct rollback_call *call = tt_must_alloc(sizeof(*call));
	struct tt_rollback *rollback = &call->rollback;
	struct tt_disk *disk = NULL;
	uint64_t lba = 0, count = 0;
	bool force = false, partial = false;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&rollback->task.act, TT_AUDIT_ROLLBACK),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"to", TT_PARAM_POINT, &rollback->to, .required = true},
		{"dry_run", TT_PARAM_FLAG, .value = &rollback->dry_run},
		{"purged", TT_PARAM_PURGED, .value = &rollback->zeroes_purged},
		{"partial", TT_PARAM_FLAG, .value = &partial},
		{"force", TT_PARAM_FLAG, .value = &force},
		{"lba", TT_PARAM_U64, &lba, .required = true},
		{"count", TT_PARAM_U64, &count, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs) - (whole ? 2 : 0))) {
		free(call);
		return;
	}
	call->page_blocks = tt_disk_page_blocks(disk);
	rollback->missing = partial ? &call->missing : NULL;
	count = whole ? disk->bdev.blockcnt : count;
	if (tt_disk_check_range(disk, "lba", lba, count, &rollback->task.error) == 0 && !force &&
	    !rollback->dry_run) {
		tt_disk_check_not_exported(disk, &rollback->task.error);
	}
	rollback->offset = lba * disk->bdev.blocklen;
	rollback->length = count * disk->bdev.blocklen;
	tt_rpc_run(request, disk, &g_tt_rollback, &rollback->task, write_rollback);
}

static void
rpc_tt_rollback(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	start_rollback(request, params, false);
}
SPDK_RPC_REGISTER("tt_rollback", rpc_tt_rollback, SPDK_RPC_RUNTIME)

static void
rpc_tt_rollback_all(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	start_rollback(request, params, true);
}
SPDK_RPC_REGISTER("tt_rollback_all", rpc_tt_rollback_all, SPDK_RPC_RUNTIME)
