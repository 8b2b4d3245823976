/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots: create, delete and list. */

#include "params.h"
#include "reply.h"

#include "ops/snapshot_list.h"

static void
write_pinned_point(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_pinning *pinning = SPDK_CONTAINEROF(task, struct tt_pinning, task);

	tt_rpc_write_point(w, NULL, (struct tt_moment){pinning->pin.point.seq, pinning->wall});
}

static void
rpc_tt_snapshot_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_pinning *pinning = tt_must_alloc(sizeof(*pinning));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&pinning->task.act, TT_AUDIT_SNAPSHOT),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"snapshot", TT_PARAM_NAME, pinning->pin.name, .required = true},
		{"at", TT_PARAM_POINT, .value = &pinning->at},
		{"expires_sec", TT_PARAM_U64, &pinning->expires_sec, .least = 1,
		 .most = TT_CENTURY_SEC},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(pinning);
		return;
	}
	tt_rpc_run(request, disk, &g_tt_pin, &pinning->task, write_pinned_point);
}
SPDK_RPC_REGISTER("tt_snapshot_create", rpc_tt_snapshot_create, SPDK_RPC_RUNTIME)

static int
check_unused(const struct tt_disk *disk, const char *name, struct tt_error *error)
{
	const struct tt_disk *view;

	TAILQ_FOREACH(view, &disk->device->disks, link) {
		if (view->volume.id == disk->volume.id && !view->removing &&
		    strcmp(view->pinning.at.snapshot, name) == 0) {
			return tt_fail(
				error, -EBUSY,
				"snapshot '%s' is in use by the view '%s'. Delete that first", name,
				view->name);
		}
	}
	return 0;
}

static void
rpc_tt_snapshot_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_pinning *pinning = tt_must_alloc(sizeof(*pinning));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&pinning->task.act, TT_AUDIT_SNAPSHOT_DELETE),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"snapshot", TT_PARAM_NAME, pinning->pin.name, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(pinning);
		return;
	}
	check_unused(disk, pinning->pin.name, &pinning->task.error);
	tt_rpc_run(request, disk, &g_tt_unpin, &pinning->task, NULL);
}
SPDK_RPC_REGISTER("tt_snapshot_delete", rpc_tt_snapshot_delete, SPDK_RPC_RUNTIME)

struct list_call {
	struct tt_snapshot_list result;
	struct tt_rpc_list list;
	uint32_t page_size;
	uint32_t limit;
	/* The cursor is the seq and the name of the next snapshot, so deletions do not shift it. */
	uint64_t cursor_seq;
	const char *cursor_name;
	char cursor[TT_TEXT_SIZE];
	uint32_t first;
};

static void
write_snapshot(struct tt_rpc_list *list, uint32_t index)
{
	const struct list_call *call = SPDK_CONTAINEROF(list, struct list_call, list);
	const struct tt_snapshot_list *result = &call->result;
	const struct tt_snapshot_list_node *snapshot = &result->snapshots[call->first + index];
	struct spdk_json_write_ctx *w = list->w;

	spdk_json_write_named_string(w, "snapshot", snapshot->name);
	tt_rpc_write_moment(w, snapshot->seq, snapshot->wall);
	if (snapshot->expires) {
		spdk_json_write_named_uint64(w, "expires_sec", snapshot->seconds_left);
	}
	if (snapshot != result->snapshots) {
		spdk_json_write_named_string(w, "parent", snapshot[-1].name);
	}
	spdk_json_write_named_array_begin(w, "clones");
	for (uint32_t i = 0; i < result->clone_count; i++) {
		if (result->clones[i].seq == snapshot->seq) {
			spdk_json_write_string(w, result->clones[i].name);
		}
	}
	spdk_json_write_array_end(w);
	if (result->with_space) {
		spdk_json_write_named_uint64(w, "frees_bytes",
					     snapshot->frees_pages * call->page_size);
	}
}

static void
finish_list(struct tt_rpc_list *list)
{
	struct list_call *call = SPDK_CONTAINEROF(list, struct list_call, list);
	const struct tt_snapshot_list *result = &call->result;
	struct spdk_json_write_ctx *w = list->w;
	uint32_t next = call->first + list->count;

	if (next < result->snapshot_count) {
		spdk_json_write_named_string_fmt(w, "next_cursor", "%" PRIx64 ".%s",
						 result->snapshots[next].seq,
						 result->snapshots[next].name);
	}
	if (result->lineage.name[0] != '\0') {
		spdk_json_write_named_object_begin(w, "origin");
		spdk_json_write_named_string(w, "volume", result->lineage.name);
		spdk_json_write_named_uint64(w, "seq", result->lineage.point.seq);
		if (!result->origin_exists) {
			spdk_json_write_named_bool(w, "deleted", true);
		}
		spdk_json_write_object_end(w);
	}
	spdk_json_write_named_array_begin(w, "clones");
	for (uint32_t i = 0; i < result->clone_count; i++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", result->clones[i].name);
		spdk_json_write_named_uint64(w, "seq", result->clones[i].seq);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	free(result->snapshots);
	free(result->clones);
	free(call);
}

static bool
is_before_cursor(const struct list_call *call, const struct tt_snapshot_list_node *snapshot)
{
	return snapshot->seq < call->cursor_seq ||
	       (snapshot->seq == call->cursor_seq && strcmp(snapshot->name, call->cursor_name) < 0);
}

static void
listed(struct tt_task *task, void *arg)
{
	struct list_call *call = arg;

	while (call->first < call->result.snapshot_count &&
	       is_before_cursor(call, &call->result.snapshots[call->first])) {
		call->first++;
	}
	call->list.count = spdk_min(call->result.snapshot_count - call->first, call->limit);
	tt_rpc_send_list(&call->list);
}

static void
rpc_tt_snapshot_list(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct list_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"space", TT_PARAM_FLAG, .value = &call->result.with_space},
		{"cursor", TT_PARAM_TEXT, .value = call->cursor},
		{"limit", TT_PARAM_U32, &call->limit, .least = 1, .most = TT_RPC_MAX_LIMIT},
	};
	struct tt_error error;
	char *end;

	call->limit = TT_RPC_DEFAULT_LIMIT;
	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->cursor_seq = strtoull(call->cursor, &end, 16);
	call->cursor_name = end + (*end == '.');
	if (call->cursor[0] != '\0' && (end == call->cursor || *end != '.')) {
		tt_rpc_bad_cursor(call->cursor, &error);
		tt_rpc_send_error(request, &error);
		free(call);
		return;
	}
	call->page_size = disk->volume.page_size;
	call->list =
		(struct tt_rpc_list){request, .write_entry = write_snapshot, .finish = finish_list};
	tt_call(disk->device, disk->volume.id, &g_tt_snapshot_list, &call->result.task, listed,
		call);
}
SPDK_RPC_REGISTER("tt_snapshot_list", rpc_tt_snapshot_list, SPDK_RPC_RUNTIME)
