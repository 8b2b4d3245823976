/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots: create, delete and list. */

#include "params.h"
#include "reply.h"

#include "history/tree.h"

struct snapshot_call {
	struct tt_pinning pinning;
	struct spdk_jsonrpc_request *request;
};

static void
snapshot_created(struct tt_task *task)
{
	struct snapshot_call *call = SPDK_CONTAINEROF(task, struct snapshot_call, pinning.task);

	tt_rpc_send_point(call->request, task, call->pinning.pin.point);
	free(call);
}

static void
rpc_tt_snapshot_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct snapshot_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"snapshot", TT_PARAM_NAME, call->pinning.pin.name, .required = true},
		{"at", TT_PARAM_POINT, .value = &call->pinning.at},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->pinning.task = (struct tt_task){.volume = disk->volume, .done = snapshot_created};
	tt_pin_submit(&call->pinning);
}
SPDK_RPC_REGISTER("tt_snapshot_create", rpc_tt_snapshot_create, SPDK_RPC_RUNTIME)

static void
snapshot_deleted(struct tt_task *task)
{
	struct snapshot_call *call = SPDK_CONTAINEROF(task, struct snapshot_call, pinning.task);

	tt_rpc_send_outcome(call->request, &task->error);
	free(call);
}

static int
check_unused(const struct tt_disk *disk, const char *name, struct tt_error *error)
{
	const struct tt_pin *snapshot = tt_pins_snapshot(&disk->volume->pins, name);
	const struct tt_disk *view;

	TAILQ_FOREACH(view, &disk->device->disks, link) {
		if (snapshot != NULL && view->volume == disk->volume && !view->removing &&
		    view->at == snapshot->point.seq &&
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
	struct snapshot_call *call = tt_must_alloc(sizeof(*call));
	struct tt_task *task = &call->pinning.task;
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"snapshot", TT_PARAM_NAME, call->pinning.pin.name, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	*task = (struct tt_task){.volume = disk->volume, .done = snapshot_deleted};
	if (check_unused(disk, call->pinning.pin.name, &task->error) != 0) {
		snapshot_deleted(task);
	} else {
		tt_unpin_submit(&call->pinning);
	}
}
SPDK_RPC_REGISTER("tt_snapshot_delete", rpc_tt_snapshot_delete, SPDK_RPC_RUNTIME)

struct list_call {
	struct tt_tree tree;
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
	const struct tt_tree *tree = &call->tree;
	const struct tt_tree_node *snapshot = &tree->snapshots[call->first + index];
	struct spdk_json_write_ctx *w = list->w;

	spdk_json_write_named_string(w, "snapshot", snapshot->name);
	tt_rpc_write_moment(w, snapshot->seq, snapshot->wall);
	if (snapshot != tree->snapshots) {
		spdk_json_write_named_string(w, "parent", snapshot[-1].name);
	}
	spdk_json_write_named_array_begin(w, "clones");
	for (uint32_t i = 0; i < tree->clone_count; i++) {
		if (tree->clones[i].seq == snapshot->seq) {
			spdk_json_write_string(w, tree->clones[i].name);
		}
	}
	spdk_json_write_array_end(w);
	if (tree->with_space) {
		spdk_json_write_named_uint64(w, "frees_bytes",
					     snapshot->frees_pages * call->page_size);
	}
}

static void
finish_list(struct tt_rpc_list *list)
{
	struct list_call *call = SPDK_CONTAINEROF(list, struct list_call, list);
	const struct tt_tree *tree = &call->tree;
	struct spdk_json_write_ctx *w = list->w;
	uint32_t next = call->first + list->count;

	if (next < tree->snapshot_count) {
		spdk_json_write_named_string_fmt(w, "next_cursor", "%" PRIx64 ".%s",
						 tree->snapshots[next].seq,
						 tree->snapshots[next].name);
	}
	if (tree->lineage.name[0] != '\0') {
		spdk_json_write_named_object_begin(w, "origin");
		spdk_json_write_named_string(w, "volume", tree->lineage.name);
		spdk_json_write_named_uint64(w, "seq", tree->lineage.point.seq);
		if (!tree->origin_exists) {
			spdk_json_write_named_bool(w, "deleted", true);
		}
		spdk_json_write_object_end(w);
	}
	spdk_json_write_named_array_begin(w, "clones");
	for (uint32_t i = 0; i < tree->clone_count; i++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", tree->clones[i].name);
		spdk_json_write_named_uint64(w, "seq", tree->clones[i].seq);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	free(tree->snapshots);
	free(tree->clones);
	free(call);
}

static bool
is_before_cursor(const struct list_call *call, const struct tt_tree_node *snapshot)
{
	return snapshot->seq < call->cursor_seq ||
	       (snapshot->seq == call->cursor_seq && strcmp(snapshot->name, call->cursor_name) < 0);
}

static void
listed(struct tt_task *task)
{
	struct list_call *call = SPDK_CONTAINEROF(task, struct list_call, tree.task);

	while (call->first < call->tree.snapshot_count &&
	       is_before_cursor(call, &call->tree.snapshots[call->first])) {
		call->first++;
	}
	call->list.count = spdk_min(call->tree.snapshot_count - call->first, call->limit);
	tt_rpc_send_list(&call->list);
}

static void
rpc_tt_snapshot_list(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct list_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"space", TT_PARAM_FLAG, .value = &call->tree.with_space},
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
	call->page_size = disk->volume->history->page_size;
	call->list =
		(struct tt_rpc_list){request, .write_entry = write_snapshot, .finish = finish_list};
	call->tree.task = (struct tt_task){.volume = disk->volume, .done = listed};
	tt_tree_submit(&call->tree);
}
SPDK_RPC_REGISTER("tt_snapshot_list", rpc_tt_snapshot_list, SPDK_RPC_RUNTIME)
