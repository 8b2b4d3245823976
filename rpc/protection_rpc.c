/* SPDX-License-Identifier: BSD-3-Clause */

/* Holds, the lock, and the audit log. */

#include "params.h"
#include "reply.h"

#include "ops/audit_log.h"
#include "ops/protect.h"

static void
change_hold(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params, bool holds)
{
	struct tt_hold_change *change = tt_must_alloc(sizeof(*change));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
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

static void
write_audit_entry(struct spdk_json_write_ctx *w, const struct tt_audit_entry *entry)
{
	static const char *const kinds[TT_AUDIT_KINDS] = {
		[TT_AUDIT_POLICY] = "policy",
		[TT_AUDIT_ROLLBACK] = "rollback",
		[TT_AUDIT_GUEST_ROLLBACK] = "guest_rollback",
		[TT_AUDIT_PURGE] = "purge",
		[TT_AUDIT_LOCK] = "lock",
		[TT_AUDIT_HOLD] = "hold",
		[TT_AUDIT_RELEASE] = "release",
	};

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "id", entry->id);
	spdk_json_write_named_string(w, "kind", kinds[entry->kind]);
	tt_rpc_write_moment(w, entry->seq, entry->wall);
	spdk_json_write_named_string(w, "name", entry->volume);
	spdk_json_write_named_string(w, "details", entry->text);
	spdk_json_write_object_end(w);
}

struct audit_call {
	struct tt_get_audit_log log;
	struct tt_rpc_short_list list;
};

static void
write_audit_log(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct audit_call *call = SPDK_CONTAINEROF(task, struct audit_call, log.task);
	struct tt_rpc_short_list list = call->list;

	tt_rpc_short_list_begin(w);
	for (uint32_t i = 0; i < call->log.count; i++) {
		if (tt_rpc_short_list_takes(&list, call->log.entries[i].id)) {
			write_audit_entry(w, &call->log.entries[i]);
		}
	}
	tt_rpc_short_list_end(w, &list);
}

static void
rpc_tt_get_audit_log(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct audit_call *call = tt_must_alloc(sizeof(*call));
	const struct tt_disk *disk = tt_rpc_short_list_decode(&call->list, request, params);

	if (disk == NULL) {
		free(call);
		return;
	}
	tt_rpc_run(request, disk, &g_tt_get_audit_log, &call->log.task, write_audit_log);
}
SPDK_RPC_REGISTER("tt_get_audit_log", rpc_tt_get_audit_log, SPDK_RPC_RUNTIME)
