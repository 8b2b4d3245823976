/* SPDX-License-Identifier: BSD-3-Clause */

/* The address and time queries, tt_diff and tt_read. A long reply is encoded in slices. */

#include "params.h"
#include "reply.h"

#include "ops/query.h"

#include "spdk/base64.h"

/* A multiple of three, so that the slices of base64 join up. */
#define SLICE_BYTES 49152U

#define CURSOR_FORMAT "%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64

enum {
	HAS_RANGE = 1,
	HAS_AT = 2,
	HAS_SINCE = 4,
	HAS_UNTIL = 8,
	IS_LIST = 16,
	IS_READ = 32,
};

struct query_call {
	struct tt_query query;
	struct tt_rpc_list list;
	uint32_t page_size;
	uint32_t block_size;
	/* Bytes of a read that are encoded. */
	uint64_t encoded;
	/* Data in base64, between quotes. */
	char *text;
};

static void
free_call(struct query_call *call)
{
	free(call->query.entries);
	free(call->query.data);
	free(call->query.missing);
	free(call->text);
	free(call);
}

/* Base64 needs no escaping, and SPDK's string writer would look at every byte. */
static void
write_data(struct query_call *call, size_t bytes)
{
	size_t length = spdk_base64_get_encoded_strlen(bytes);

	call->text[0] = call->text[1 + length] = '"';
	spdk_json_write_name(call->list.w, "data");
	spdk_json_write_val_raw(call->list.w, call->text, length + 2);
}

static void
encode_read(void *arg)
{
	struct query_call *call = arg;
	size_t bytes = spdk_min(call->query.length - call->encoded, SLICE_BYTES);

	spdk_base64_encode(call->text + 1 + spdk_base64_get_encoded_strlen(call->encoded),
			   call->query.data + call->encoded, bytes);
	call->encoded += bytes;
	if (call->encoded < call->query.length) {
		spdk_thread_send_msg(spdk_get_thread(), encode_read, call);
		return;
	}
	write_data(call, call->query.length);
	if (call->query.missing != NULL) {
		/*
		 * No view can pin an expired point, so a reader passes this seq to its next call.
		 */
		spdk_json_write_named_uint64(call->list.w, "seq", call->query.position.until);
		tt_rpc_write_missing(call->list.w, call->query.missing,
				     call->page_size / call->block_size);
	}
	spdk_json_write_object_end(call->list.w);
	spdk_jsonrpc_end_result(call->list.request, call->list.w);
	free_call(call);
}

static void
write_entry(struct tt_rpc_list *list, uint32_t index)
{
	static const char *const ops[] = {
		[TT_OP_WRITE] = "write",
		[TT_OP_ZERO] = "zero",
		[TT_OP_ROLLBACK] = "rollback",
		[TT_OP_CLONE] = "clone",
	};
	struct query_call *call = SPDK_CONTAINEROF(list, struct query_call, list);
	const struct tt_entry *entry = &call->query.entries[index];
	uint32_t page_blocks = call->page_size / call->block_size;

	spdk_json_write_named_uint64(call->list.w, "lba", entry->page * page_blocks);
	spdk_json_write_named_uint64(call->list.w, "count", entry->count * page_blocks);
	if (entry->guarded) {
		spdk_json_write_named_bool(call->list.w, "guarded", true);
	}
	if (entry->purged) {
		spdk_json_write_named_bool(call->list.w, "purged", true);
	}
	if (call->query.kind == TT_QUERY_DIFF || call->query.kind == TT_QUERY_DIFF_FROM_ZERO) {
		spdk_json_write_named_bool(call->list.w, "zero", entry->op == TT_OP_ZERO);
		return;
	}
	tt_rpc_write_moment(call->list.w, entry->seq, entry->wall);
	spdk_json_write_named_string(call->list.w, "op", ops[entry->op]);
	if (call->query.data != NULL && !entry->purged) {
		spdk_base64_encode(call->text + 1,
				   call->query.data + (size_t)index * call->page_size,
				   call->page_size);
		write_data(call, call->page_size);
	}
}

static void
finish_list(struct tt_rpc_list *list)
{
	struct query_call *call = SPDK_CONTAINEROF(list, struct query_call, list);
	const struct tt_query *query = &call->query;

	if (query->has_position) {
		spdk_json_write_named_string_fmt(call->list.w, "next_cursor", CURSOR_FORMAT,
						 query->position.since, query->position.until,
						 query->position.seq, query->position.page);
	}
	free_call(call);
}

static void
answered(struct tt_task *task, void *arg)
{
	struct query_call *call = arg;

	if (task->error.code != 0) {
		tt_rpc_send_error(call->list.request, &task->error);
		free_call(call);
		return;
	}
	if (call->query.kind == TT_QUERY_READ) {
		call->list.w = spdk_jsonrpc_begin_result(call->list.request);
		spdk_json_write_object_begin(call->list.w);
		encode_read(call);
		return;
	}
	call->list.count = call->query.count;
	call->list.slice = call->query.data != NULL ? SLICE_BYTES / call->page_size + 1 : 0;
	call->list.write_entry = write_entry;
	call->list.finish = finish_list;
	tt_rpc_send_list(&call->list);
}

static int
parse_cursor(struct tt_query *query, const char *text)
{
	struct tt_query_position *cursor = &query->position;
	uint64_t *fields[] = {&cursor->since, &cursor->until, &cursor->seq, &cursor->page};

	query->has_position = text[0] != '\0';
	if (query->has_position && !tt_rpc_parse_cursor(text, fields, SPDK_COUNTOF(fields))) {
		return tt_rpc_bad_cursor(text, &query->task.error);
	}
	return 0;
}

static int
set_range(struct tt_query *query, const struct tt_disk *disk, uint64_t lba, uint64_t count)
{
	int rc = tt_disk_check_range(disk, "lba", lba, count, &query->task.error);

	query->offset = lba * disk->bdev.blocklen;
	query->length = count * disk->bdev.blocklen;
	if (rc == 0 && query->kind == TT_QUERY_READ && query->length > TT_MAX_QUERY_DATA) {
		return tt_fail(&query->task.error, -EINVAL,
			       "count %" PRIu64 " is more than the %" PRIu64
			       " blocks (1 MiB) of one "
			       "call. Read in parts, or export a bdev_tt_view",
			       count, TT_MAX_QUERY_DATA / disk->bdev.blocklen);
	}
	return rc;
}

static void
allocate_results(struct query_call *call, bool with_data)
{
	struct tt_query *query = &call->query;
	size_t text_bytes = call->page_size;

	if (query->kind == TT_QUERY_READ) {
		text_bytes = query->length;
		query->data = tt_must_alloc(query->length);
	} else if (with_data) {
		query->limit = spdk_min(query->limit, TT_MAX_QUERY_DATA / call->page_size);
		query->data = tt_must_alloc((size_t)query->limit * call->page_size);
	}
	query->entries = tt_must_alloc(query->limit * sizeof(*query->entries));
	call->text = tt_must_alloc(spdk_base64_get_encoded_strlen(text_bytes) + 2);
}

static void
start_query(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
	    enum tt_query_kind kind, unsigned int shape)
{
	struct query_call *call = tt_must_alloc(sizeof(*call));
	struct tt_query *query = &call->query;
	struct tt_disk *disk = NULL;
	uint64_t lba = 0, count = 0;
	char cursor[TT_TEXT_SIZE] = "";
	bool with_data = false, partial = false;
	const struct {
		unsigned int shape;
		struct tt_param spec;
	} all[] = {
		{0, TT_RPC_AUDITED(&query->task.act, TT_AUDIT_QUERY)},
		{0, {"name", TT_PARAM_VOLUME, &disk, .required = true}},
		{HAS_RANGE, {"lba", TT_PARAM_U64, &lba, .required = true}},
		{HAS_RANGE, {"count", TT_PARAM_U64, &count, .required = true}},
		{HAS_AT, {"at", TT_PARAM_POINT, .value = &query->until}},
		{HAS_SINCE,
		 {"since", TT_PARAM_POINT, &query->since, .required = kind != TT_QUERY_DIFF}},
		{HAS_UNTIL, {"until", TT_PARAM_POINT, .value = &query->until}},
		{HAS_RANGE | IS_LIST, {"data", TT_PARAM_FLAG, .value = &with_data}},
		{IS_READ, {"partial", TT_PARAM_FLAG, .value = &partial}},
		{IS_LIST, {"cursor", TT_PARAM_TEXT, .value = cursor}},
		{IS_LIST,
		 {"limit", TT_PARAM_U32, &query->limit, .least = 1, .most = TT_RPC_MAX_LIMIT}},
	};
	struct tt_param specs[SPDK_COUNTOF(all)];
	size_t spec_count = 0;

	for (size_t i = 0; i < SPDK_COUNTOF(all); i++) {
		if ((all[i].shape & shape) == all[i].shape) {
			specs[spec_count++] = all[i].spec;
		}
	}
	query->kind = kind;
	query->limit = TT_RPC_DEFAULT_LIMIT;
	if (!tt_rpc_decode(request, params, specs, spec_count)) {
		free(call);
		return;
	}
	if (kind == TT_QUERY_DIFF && query->since.label[0] == '\0') {
		query->kind = TT_QUERY_DIFF_FROM_ZERO;
	}
	if (with_data || kind == TT_QUERY_READ) {
		query->task.act.kind = TT_AUDIT_READ;
	}
	call->list.request = request;
	call->page_size = disk->volume.page_size;
	call->block_size = disk->bdev.blocklen;
	if (((shape & HAS_RANGE) && set_range(query, disk, lba, count) != 0) ||
	    parse_cursor(query, cursor) != 0) {
		answered(&query->task, call);
		return;
	}
	allocate_results(call, with_data);
	query->missing = partial ? tt_must_alloc(sizeof(*query->missing)) : NULL;
	tt_call(disk->device, disk->volume.id, &g_tt_query, &query->task, answered, call);
}

#define QUERY_RPC(method, kind, shape)                                 \
	static void rpc_##method(struct spdk_jsonrpc_request *request, \
				 const struct spdk_json_val *params)   \
	{                                                              \
		start_query(request, params, kind, shape);             \
	}                                                              \
	SPDK_RPC_REGISTER(#method, rpc_##method, SPDK_RPC_RUNTIME)

QUERY_RPC(tt_addr_query, TT_QUERY_VERSION_AT, IS_LIST | HAS_RANGE | HAS_AT)
QUERY_RPC(tt_addr_query_range, TT_QUERY_VERSIONS_IN, IS_LIST | HAS_RANGE | HAS_SINCE | HAS_UNTIL)
QUERY_RPC(tt_addr_query_all, TT_QUERY_VERSIONS_ALL, IS_LIST | HAS_RANGE)
QUERY_RPC(tt_time_query, TT_QUERY_CHANGES_IN, IS_LIST | HAS_SINCE)
QUERY_RPC(tt_time_query_range, TT_QUERY_CHANGES_IN, IS_LIST | HAS_SINCE | HAS_UNTIL)
QUERY_RPC(tt_time_query_all, TT_QUERY_CHANGES_ALL, IS_LIST)
QUERY_RPC(tt_diff, TT_QUERY_DIFF, IS_LIST | HAS_SINCE | HAS_UNTIL)
QUERY_RPC(tt_read, TT_QUERY_READ, IS_READ | HAS_RANGE | HAS_AT)
