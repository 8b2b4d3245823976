/* SPDX-License-Identifier: BSD-3-Clause */

/* Holds, the lock, and the audit log. */

#include "params.h"
#include "reply.h"

struct protection_call {
	union {
		struct tt_task task;
		struct tt_hold_change hold;
		struct tt_lock_change lock;
	};
	struct spdk_jsonrpc_request *request;
};

static void
hold_changed(struct tt_task *task)
{
	struct protection_call *call = SPDK_CONTAINEROF(task, struct protection_call, task);

	tt_rpc_send_outcome(call->request, &task->error);
	free(call);
}

static void
change_hold(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params, bool holds)
{
	struct protection_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"tag", TT_PARAM_NAME, call->hold.tag, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->task = (struct tt_task){.volume = disk->volume, .done = hold_changed};
	call->hold.holds = holds;
	tt_hold_change_submit(&call->hold);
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
locked(struct tt_task *task)
{
	struct protection_call *call = SPDK_CONTAINEROF(task, struct protection_call, task);

	if (task->error.code != 0) {
		tt_rpc_send_error(call->request, &task->error);
	} else {
		struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(call->request);

		tt_rpc_write_lock(w, task->history);
		spdk_jsonrpc_end_result(call->request, w);
	}
	free(call);
}

static void
rpc_tt_lock(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct protection_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"duration_sec", TT_PARAM_U64, &call->lock.duration_sec, .required = true,
		 .least = 1, .most = TT_CENTURY_SEC},
		{"force", TT_PARAM_FLAG, .value = &call->lock.force},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->task = (struct tt_task){.volume = disk->volume, .done = locked};
	tt_lock_change_submit(&call->lock);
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

static void
rpc_tt_get_audit_log(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_rpc_short_list list;
	const struct tt_audit_log *log;

	if (!tt_rpc_short_list_begin(&list, request, params)) {
		return;
	}
	log = &list.volume->history->audit_log;
	for (uint32_t i = 0; i < log->count; i++) {
		if (tt_rpc_short_list_takes(&list, log->entries[i].id)) {
			write_audit_entry(list.w, &log->entries[i]);
		}
	}
	tt_rpc_short_list_end(&list);
}
SPDK_RPC_REGISTER("tt_get_audit_log", rpc_tt_get_audit_log, SPDK_RPC_RUNTIME)
