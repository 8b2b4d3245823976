/* SPDX-License-Identifier: BSD-3-Clause */

/* Holds and the lock. */

#include "params.h"
#include "reply.h"

#include "ops/protect.h"

static void
change_hold(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params, bool holds)
{
	struct tt_hold_change *change = tt_must_alloc(sizeof(*change));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&change->task.act, holds ? TT_AUDIT_HOLD : TT_AUDIT_RELEASE),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"tag", TT_PARAM_NAME, change->tag, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(change);
		return;
	}
	change->holds = holds;
	tt_rpc_run(request, disk, &g_tt_hold_change, &change->task, NULL);
}

static void
rpc_tt_hold(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	change_hold(request, params, true);
}
SPDK_RPC_REGISTER("tt_hold", rpc_tt_hold, SPDK_RPC_RUNTIME)

static void
rpc_tt_release(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	change_hold(request, params, false);
}
SPDK_RPC_REGISTER("tt_release", rpc_tt_release, SPDK_RPC_RUNTIME)

static void
write_lock(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	tt_rpc_write_lock(w, SPDK_CONTAINEROF(task, struct tt_lock_change, task)->seconds_left);
}

static void
rpc_tt_lock(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_lock_change *change = tt_must_alloc(sizeof(*change));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&change->task.act, TT_AUDIT_LOCK),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"duration_sec", TT_PARAM_U64, &change->duration_sec, .required = true, .least = 1,
		 .most = TT_CENTURY_SEC},
		{"force", TT_PARAM_FLAG, .value = &change->force},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(change);
		return;
	}
	tt_rpc_run(request, disk, &g_tt_lock_change, &change->task, write_lock);
}
SPDK_RPC_REGISTER("tt_lock", rpc_tt_lock, SPDK_RPC_RUNTIME)
