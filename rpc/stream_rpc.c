/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending and receiving streams. Each call lasts as long as its stream. */

#include "members.h"
#include "reply.h"

#include "bdev/stream_pump.h"

struct stream_call {
	struct tt_pump pump;
	struct spdk_jsonrpc_request *request;
	union {
		struct tt_sender sender;
		struct tt_receiver receiver;
	};
};

static void
write_sent(struct spdk_json_write_ctx *w, const struct tt_sender *sender)
{
	const struct tt_send_counts *counts = &sender->route.counts;
	char text[TT_TOKEN_TEXT_SIZE];
	uint64_t as_of = TT_MAX_TIME;
	struct tt_token token;

	tt_sender_token(sender, &token);
	for (uint32_t i = 0; i < token.count; i++) {
		as_of = token.bookmarks[i].position != 0 ?
				spdk_min(as_of, token.bookmarks[i].as_of) :
				as_of;
	}
	spdk_json_write_named_bool(w, "complete", sender->route.is_complete);
	spdk_json_write_named_string(w, "token", tt_token_text(text, &token));
	if (counts->changes > 0) {
		tt_rpc_write_point(w, "first", counts->first);
	}
	if (sender->route.position != 0) {
		tt_rpc_write_point(w, "reached",
				   (struct tt_moment){sender->route.position, (int64_t)as_of + 1});
	}
	spdk_json_write_named_uint64(w, "data_bytes", counts->data_bytes);
	spdk_json_write_named_uint64(w, "changes", counts->changes);
	spdk_json_write_named_uint64(w, "gaps", counts->gaps);
	spdk_json_write_named_uint64(w, "references", counts->references);
	spdk_json_write_named_uint64(w, "snapshots", counts->snapshots);
	spdk_json_write_named_uint64(w, "skipped_snapshots", counts->skipped_snapshots);
	spdk_json_write_named_uint64(w, "purges", counts->purges);
	spdk_json_write_named_uint64(w, "lost_pages", counts->lost_pages);
}

static void
write_received(struct spdk_json_write_ctx *w, const struct tt_receiver *receiver)
{
	const struct tt_receive_counts *counts = &receiver->counts;

	spdk_json_write_named_uint64(w, "data_bytes", counts->data_bytes);
	spdk_json_write_named_uint64(w, "changes", counts->changes);
	spdk_json_write_named_uint64(w, "known_changes", counts->known_changes);
	spdk_json_write_named_uint64(w, "gaps", counts->gaps);
	spdk_json_write_named_uint64(w, "snapshots", counts->snapshots);
	spdk_json_write_named_uint64(w, "skipped_snapshots", counts->skipped_snapshots);
	spdk_json_write_named_uint64(w, "purge_requests", counts->purge_requests);
	spdk_json_write_named_uint64(w, "lost_pages", counts->lost_pages);
	spdk_json_write_named_uint64(w, "adjusted_times", counts->adjusted_times);
	spdk_json_write_named_uint32(w, "rejoined", counts->rejoined);
}

static void
pumped(struct tt_pump *pump)
{
	struct stream_call *call = SPDK_CONTAINEROF(pump, struct stream_call, pump);
	struct spdk_json_write_ctx *w;

	if (pump->error.code != 0) {
		tt_rpc_send_error(call->request, &pump->error);
		free(call);
		return;
	}
	w = spdk_jsonrpc_begin_result(call->request);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "stream_bytes", pump->stream_bytes);
	if (pump->sender != NULL) {
		write_sent(w, pump->sender);
	} else {
		write_received(w, pump->receiver);
	}
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(call->request, w);
	free(call);
}

static struct stream_call *
new_call(struct spdk_jsonrpc_request *request)
{
	struct stream_call *call = tt_must_alloc(sizeof(*call));

	call->request = request;
	call->pump.done = pumped;
	return call;
}

static void
rpc_tt_send(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct stream_call *call = new_call(request);
	struct tt_sender *sender = call->pump.sender = &call->sender;
	struct tt_error *error = &call->pump.error;
	const struct spdk_json_val *volumes = NULL;
	char pipe[TT_TEXT_SIZE] = "";
	const struct tt_disk *first = NULL;
	uint64_t max_mib = 0;
	struct spdk_uuid random;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&call->pump.act, TT_AUDIT_SEND),
		TT_RPC_VOLUMES(&volumes),
		{"pipe", TT_PARAM_TEXT, pipe, .required = true},
		{"group", TT_PARAM_NAME, .value = sender->group_name},
		{"token", TT_PARAM_TOKEN, .value = &sender->token},
		{"since", TT_PARAM_POINT, .value = &sender->since},
		{"start", TT_PARAM_POINT, .value = &sender->start},
		{"follower", TT_PARAM_NAME, .value = sender->follower},
		{"max_mib", TT_PARAM_U64, &max_mib, .least = 1, .most = TT_MAX_SIZE_MIB},
		{"with_origin", TT_PARAM_FLAG, .value = &sender->has_origin},
		{"skip_unreadable", TT_PARAM_FLAG, .value = &sender->skips_unreadable},
	};

	if (tt_rpc_decode_object(params, specs, SPDK_COUNTOF(specs), error) == 0) {
		first = tt_rpc_decode_members(&sender->members, NULL, volumes, error);
	}
	if (first != NULL && sender->token.count > 0 && sender->since.label[0] != '\0') {
		tt_fail(error, -EINVAL,
			"token and since both say what the destination has. Give one");
	}
	if (first == NULL || error->code != 0) {
		pumped(&call->pump);
		return;
	}
	spdk_uuid_generate(&random);
	sender->stream_id = tt_crc(&random, sizeof(random));
	sender->max_bytes = max_mib * TT_MIB;
	tt_pump_start(&call->pump, first->device, pipe);
}
SPDK_RPC_REGISTER("tt_send", rpc_tt_send, SPDK_RPC_RUNTIME)

static void
rpc_tt_receive(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct stream_call *call = new_call(request);
	struct tt_error *error = &call->pump.error;
	const struct spdk_json_val *volumes = NULL;
	char pipe[TT_TEXT_SIZE] = "";
	const struct tt_disk *first;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&call->pump.act, TT_AUDIT_RECEIVE),
		TT_RPC_VOLUMES(&volumes),
		{"pipe", TT_PARAM_TEXT, pipe, .required = true},
	};

	call->pump.receiver = &call->receiver;
	if (tt_rpc_decode_object(params, specs, SPDK_COUNTOF(specs), error) != 0 ||
	    (first = tt_rpc_decode_members(&call->receiver.members, NULL, volumes, error)) ==
		    NULL) {
		pumped(&call->pump);
		return;
	}
	tt_pump_start(&call->pump, first->device, pipe);
}
SPDK_RPC_REGISTER("tt_receive", rpc_tt_receive, SPDK_RPC_RUNTIME)
