/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the audit log, and adds what only a tool can know. */

#include "params.h"
#include "reply.h"

#include "ops/audit_log.h"

struct audit_call {
	struct tt_get_audit_log log;
	struct tt_rpc_list list;
	struct tt_decoder records;
	uint64_t last_id;
};

static void
write_act(struct spdk_json_write_ctx *w, const struct tt_audit_entry *entry)
{
	spdk_json_write_named_uint64(w, "id", entry->id);
	spdk_json_write_named_string(w, "kind", g_tt_audit_kinds[entry->act.kind].name);
	tt_rpc_write_moment(w, entry->seq, entry->wall);
	spdk_json_write_named_string(w, "name", entry->act.name);
	spdk_json_write_named_string(w, "details", entry->act.details);
	spdk_json_write_named_string(w, "caller", entry->act.caller);
	spdk_json_write_named_string(w, "reason", entry->act.reason);
	spdk_json_write_named_string(w, "tool", entry->act.tool);
}

static void
write_entry(struct tt_rpc_list *list, uint32_t index)
{
	struct audit_call *call = SPDK_CONTAINEROF(list, struct audit_call, list);
	struct tt_audit_entry entry;
	uint8_t hash[TT_HASH_SIZE];
	char text[TT_HASH_TEXT_SIZE];

	call->last_id = tt_audit_entry_next(&call->records, &entry);
	tt_audit_entry_hash(&entry, hash);
	write_act(list->w, &entry);
	spdk_json_write_named_string(list->w, "previous_hash", tt_hash_text(text, entry.previous));
	spdk_json_write_named_string(list->w, "hash", tt_hash_text(text, hash));
}

static void
write_unlisted(struct spdk_json_write_ctx *w, const struct tt_audit_entry *last)
{
	char time[TT_TIME_TEXT_SIZE];

	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "kind", g_tt_audit_kinds[last->act.kind].name);
	spdk_json_write_named_uint64(w, "count", last->count);
	spdk_json_write_named_string(w, "first_time", tt_format_time(time, last->first_wall));
	spdk_json_write_named_object_begin(w, "last");
	write_act(w, last);
	spdk_json_write_object_end(w);
	spdk_json_write_object_end(w);
}

static void
finish_list(struct tt_rpc_list *list)
{
	struct audit_call *call = SPDK_CONTAINEROF(list, struct audit_call, list);

	if (call->log.has_more) {
		spdk_json_write_named_string_fmt(list->w, "next_cursor", "%" PRIx64, call->last_id);
	}
	spdk_json_write_named_array_begin(list->w, "unlisted");
	for (size_t kind = 0; kind < TT_AUDIT_KINDS; kind++) {
		if (call->log.unlisted[kind].count > 0) {
			write_unlisted(list->w, &call->log.unlisted[kind]);
		}
	}
	spdk_json_write_array_end(list->w);
	spdk_json_write_named_uint64(list->w, "used_bytes", call->log.used_bytes);
	spdk_json_write_named_uint64(list->w, "limit_bytes", call->log.limit_bytes);
	free(call->log.records);
	free(call);
}

static void
copied(struct tt_task *task, void *arg)
{
	struct audit_call *call = arg;

	call->records = tt_decoder(call->log.records, call->log.size);
	call->list.count = call->log.count;
	tt_rpc_send_list(&call->list);
}

static void
rpc_tt_get_audit_log(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_rpc_short_list wanted;
	const struct tt_disk *disk = tt_rpc_short_list_decode(&wanted, request, params, NULL);
	struct audit_call *call;

	if (disk == NULL) {
		return;
	}
	call = tt_must_alloc(sizeof(*call));
	call->log.after_id = wanted.last_id;
	call->log.limit = wanted.room;
	call->list =
		(struct tt_rpc_list){request, .write_entry = write_entry, .finish = finish_list};
	tt_call(disk->device, disk->volume.id, &g_tt_get_audit_log, &call->log.task, copied, call);
}
SPDK_RPC_REGISTER("tt_get_audit_log", rpc_tt_get_audit_log, SPDK_RPC_RUNTIME)

static void
rpc_tt_audit_note(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_task *task = tt_must_alloc(sizeof(*task));
	char kind[TT_TEXT_SIZE], details[TT_TEXT_SIZE] = "", shown[TT_PRINTABLE_SIZE];
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&task->act, TT_AUDIT_EXPORT),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"kind", TT_PARAM_TEXT, kind, .required = true},
		{"details", TT_PARAM_TEXT, .value = details},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(task);
		return;
	}
	if (strcmp(kind, "import") == 0) {
		task->act.kind = TT_AUDIT_IMPORT;
	} else if (strcmp(kind, "export") != 0) {
		tt_fail(&task->error, -EINVAL, "kind '%s' is not export or import",
			tt_printable(shown, kind));
	}
	memcpy(task->act.details, details, sizeof(details));
	tt_rpc_run(request, disk, &g_tt_audit, task, NULL);
}
SPDK_RPC_REGISTER("tt_audit_note", rpc_tt_audit_note, SPDK_RPC_RUNTIME)
