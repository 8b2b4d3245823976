/* SPDX-License-Identifier: BSD-3-Clause */

#include "reply.h"

#include "params.h"

#include "spdk/bdev.h"
#include "spdk/thread.h"

#define SLICE_ENTRIES 128U

void
tt_rpc_send_error(struct spdk_jsonrpc_request *request, const struct tt_error *error)
{
	spdk_jsonrpc_send_error_response(request, error->code, error->message);
}

void
tt_rpc_send_outcome(struct spdk_jsonrpc_request *request, const struct tt_error *error)
{
	if (error->code != 0) {
		tt_rpc_send_error(request, error);
	} else {
		spdk_jsonrpc_send_bool_response(request, true);
	}
}

void
tt_rpc_send_result(struct spdk_jsonrpc_request *request, const struct tt_task *task,
		   tt_rpc_write_result write_result)
{
	struct spdk_json_write_ctx *w;

	if (task->error.code != 0 || write_result == NULL) {
		tt_rpc_send_outcome(request, &task->error);
		return;
	}
	w = spdk_jsonrpc_begin_result(request);
	write_result(w, task);
	spdk_jsonrpc_end_result(request, w);
}

struct reply {
	struct spdk_jsonrpc_request *request;
	tt_rpc_write_result write_result;
};

static void
send_and_free(struct tt_task *task, void *arg)
{
	struct reply *reply = arg;

	tt_rpc_send_result(reply->request, task, reply->write_result);
	free(reply);
	free(task);
}

void
tt_rpc_run(struct spdk_jsonrpc_request *request, const struct tt_disk *disk,
	   const struct tt_task_type *type, struct tt_task *task, tt_rpc_write_result write_result)
{
	struct reply *reply = tt_must_alloc(sizeof(*reply));

	*reply = (struct reply){request, write_result};
	if (task->error.code != 0) {
		send_and_free(task, reply);
	} else {
		tt_call(disk->device, disk->volume.id, type, task, send_and_free, reply);
	}
}

static void
encode_slice(void *arg)
{
	struct tt_rpc_list *list = arg;
	struct spdk_jsonrpc_request *request = list->request;
	struct spdk_json_write_ctx *w = list->w;
	uint32_t end = spdk_min(list->count,
				list->next + (list->slice != 0 ? list->slice : SLICE_ENTRIES));

	for (; list->next < end; list->next++) {
		spdk_json_write_object_begin(w);
		list->write_entry(list, list->next);
		spdk_json_write_object_end(w);
	}
	if (list->next < list->count) {
		spdk_thread_send_msg(spdk_get_thread(), encode_slice, list);
		return;
	}
	spdk_json_write_array_end(w);
	list->finish(list);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}

void
tt_rpc_send_list(struct tt_rpc_list *list)
{
	list->w = spdk_jsonrpc_begin_result(list->request);
	spdk_json_write_object_begin(list->w);
	spdk_json_write_named_array_begin(list->w, "entries");
	encode_slice(list);
}

int
tt_rpc_bad_cursor(const char *cursor, struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE];

	return tt_fail(
		error, -EINVAL,
		"cursor '%s' is not one that this method gave. Pass next_cursor unchanged, or start again without one",
		tt_printable(shown, cursor));
}

bool
tt_rpc_parse_cursor(const char *cursor, uint64_t *const *fields, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *end;

		*fields[i] = strtoull(cursor, &end, 16);
		if (end == cursor || *end != (i + 1 < count ? '.' : '\0')) {
			return false;
		}
		cursor = end + 1;
	}
	return true;
}

struct tt_disk *
tt_rpc_short_list_decode(struct tt_rpc_short_list *list, struct spdk_jsonrpc_request *request,
			 const struct spdk_json_val *params, const struct tt_param *more)
{
	uint64_t *fields[] = {&list->last_id};
	char cursor[TT_TEXT_SIZE] = "";
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"cursor", TT_PARAM_TEXT, .value = cursor},
		{"limit", TT_PARAM_U32, &list->room, .least = 1, .most = TT_RPC_MAX_LIMIT},
		more != NULL ? *more : (struct tt_param){0},
	};
	struct tt_error error;

	*list = (struct tt_rpc_short_list){.room = TT_RPC_DEFAULT_LIMIT};
	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs) - (more == NULL))) {
		return NULL;
	}
	if (cursor[0] != '\0' && !tt_rpc_parse_cursor(cursor, fields, SPDK_COUNTOF(fields))) {
		tt_rpc_bad_cursor(cursor, &error);
		tt_rpc_send_error(request, &error);
		return NULL;
	}
	return disk;
}

void
tt_rpc_short_list_begin(struct spdk_json_write_ctx *w)
{
	spdk_json_write_object_begin(w);
	spdk_json_write_named_array_begin(w, "entries");
}

bool
tt_rpc_short_list_takes(struct tt_rpc_short_list *list, uint64_t id)
{
	if (id <= list->last_id || list->room == 0) {
		list->has_more = id > list->last_id;
		return false;
	}
	list->last_id = id;
	list->room--;
	return true;
}

void
tt_rpc_short_list_end(struct spdk_json_write_ctx *w, const struct tt_rpc_short_list *list)
{
	spdk_json_write_array_end(w);
	if (list->has_more) {
		spdk_json_write_named_string_fmt(w, "next_cursor", "%" PRIx64, list->last_id);
	}
	spdk_json_write_object_end(w);
}

struct name_reply {
	struct spdk_jsonrpc_request *request;
	char name[TT_NAME_SIZE];
};

static void
send_name(void *arg)
{
	struct name_reply *reply = arg;
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(reply->request);

	spdk_json_write_string(w, reply->name);
	spdk_jsonrpc_end_result(reply->request, w);
	free(reply);
}

void
tt_rpc_send_new_name(struct spdk_jsonrpc_request *request, const char *name)
{
	struct name_reply *reply = tt_must_alloc(sizeof(*reply));

	reply->request = request;
	snprintf(reply->name, sizeof(reply->name), "%s", name);
	if (spdk_bdev_wait_for_examine(send_name, reply) != 0) {
		send_name(reply);
	}
}

void
tt_rpc_write_moment(struct spdk_json_write_ctx *w, uint64_t seq, int64_t wall)
{
	char text[TT_TIME_TEXT_SIZE];

	spdk_json_write_named_uint64(w, "seq", seq);
	spdk_json_write_named_string(w, "time", tt_format_time(text, wall));
}

void
tt_rpc_write_point(struct spdk_json_write_ctx *w, const char *name, struct tt_moment moment)
{
	if (name != NULL) {
		spdk_json_write_name(w, name);
	}
	spdk_json_write_object_begin(w);
	tt_rpc_write_moment(w, moment.seq, moment.wall);
	spdk_json_write_object_end(w);
}

void
tt_rpc_write_progress(struct spdk_json_write_ctx *w, const struct tt_rpc_progress *progress)
{
	char text[TT_TIME_TEXT_SIZE];

	spdk_json_write_named_string(w, "state", progress->state);
	if (progress->started != NULL) {
		spdk_json_write_named_string(w, "started",
					     tt_format_time(text, *progress->started));
	}
	if (progress->ended != NULL) {
		spdk_json_write_named_string(w, "ended", tt_format_time(text, *progress->ended));
	}
	spdk_json_write_named_uint64(w, "checked_pages", progress->checked_pages);
	spdk_json_write_named_uint64(w, "total_pages", progress->total_pages);
}

void
tt_rpc_write_policy(struct spdk_json_write_ctx *w, const struct tt_policy *policy,
		    const char *history_key)
{
	spdk_json_write_object_begin(w);
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		const struct tt_setting_info *info = &g_tt_settings[i];

		if (info->is_flag) {
			spdk_json_write_named_bool(w, info->name, policy->values[i]);
		} else if (info->names != NULL) {
			spdk_json_write_named_string(w, info->name, info->names[policy->values[i]]);
		} else {
			spdk_json_write_named_uint64(w, info->name, policy->values[i]);
		}
	}
	if (history_key[0] != '\0') {
		spdk_json_write_named_string(w, "history_key", history_key);
	}
	if (tt_policy_warning(policy) != NULL) {
		spdk_json_write_named_string(w, "warning", tt_policy_warning(policy));
	}
	spdk_json_write_object_end(w);
}

void
tt_rpc_write_lock(struct spdk_json_write_ctx *w, uint64_t seconds_left)
{
	spdk_json_write_object_begin(w);
	spdk_json_write_named_bool(w, "locked", seconds_left > 0);
	spdk_json_write_named_uint64(w, "remaining_sec", seconds_left);
	spdk_json_write_object_end(w);
}

void
tt_rpc_write_missing(struct spdk_json_write_ctx *w, const struct tt_missing *missing,
		     uint32_t page_blocks)
{
	spdk_json_write_named_bool(w, "partial", missing->is_partial);
	spdk_json_write_named_uint64(w, "missing_pages", missing->pages);
	spdk_json_write_named_array_begin(w, "missing");
	for (uint32_t i = 0; i < missing->count; i++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint64(w, "lba", missing->ranges[i].page * page_blocks);
		spdk_json_write_named_uint64(w, "count", missing->ranges[i].count * page_blocks);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
}
