/* SPDX-License-Identifier: BSD-3-Clause */

/* tt_sparse_copy, which timekits calls to import and export images. */

#include "params.h"
#include "reply.h"

#include "bdev/sparse_copy.h"

struct copy_call {
	struct tt_sparse_copy copy;
	struct spdk_jsonrpc_request *request;
	char source[TT_TEXT_SIZE];
	char target[TT_TEXT_SIZE];
	struct tt_act act;
};

static void
copied(struct tt_sparse_copy *copy)
{
	struct copy_call *call = SPDK_CONTAINEROF(copy, struct copy_call, copy);

	if (copy->error.code != 0) {
		tt_rpc_send_error(call->request, &copy->error);
	} else {
		struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(call->request);

		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint64(w, "written_bytes", copy->written);
		spdk_json_write_object_end(w);
		spdk_jsonrpc_end_result(call->request, w);
	}
	free(call);
}

static int
decode_ranges(struct tt_sparse_copy *copy, const struct spdk_json_val *ranges)
{
	const struct spdk_json_val *element;
	struct tt_error error;

	TT_RPC_FOREACH(element, ranges) {
		struct tt_byte_range *range = &copy->ranges[copy->count];
		const struct tt_param specs[] = {
			{"offset", TT_PARAM_U64, &range->offset, .required = true},
			{"length", TT_PARAM_U64, &range->length, .required = true, .least = 1},
		};

		if (tt_rpc_decode_element(element, specs, SPDK_COUNTOF(specs), &error) != 0) {
			return tt_fail(&copy->error, error.code, "ranges[%u]: %s", copy->count,
				       error.message);
		}
		copy->count++;
	}
	return 0;
}

/* Either end may be another kind of bdev, which has no log. */
static void
audit_end(struct copy_call *call, const char *name, enum tt_audit_kind kind,
	  void (*next)(void *arg))
{
	struct tt_error error;
	const struct tt_disk *disk = tt_disk_find("", name, &error);

	call->act.kind = kind;
	if (disk != NULL) {
		tt_call_audit(disk->device, disk->volume.id, &call->act, next, call);
	} else {
		next(call);
	}
}

static void
start_copy(void *arg)
{
	struct copy_call *call = arg;

	tt_sparse_copy_start(&call->copy, call->source, call->target);
}

static void
audit_import(void *arg)
{
	struct copy_call *call = arg;

	audit_end(call, call->target, TT_AUDIT_IMPORT, start_copy);
}

static void
rpc_tt_sparse_copy(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct copy_call *call = tt_must_alloc(sizeof(*call));
	const struct spdk_json_val *ranges = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&call->act, TT_AUDIT_EXPORT),
		{"source", TT_PARAM_TEXT, call->source, .required = true},
		{"target", TT_PARAM_TEXT, call->target, .required = true},
		{"ranges", TT_PARAM_ARRAY, &ranges, .required = true, .least = 1,
		 .most = TT_SPARSE_COPY_RANGES},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->copy.done = copied;
	if (decode_ranges(&call->copy, ranges) != 0) {
		copied(&call->copy);
		return;
	}
	audit_end(call, call->source, TT_AUDIT_EXPORT, audit_import);
}
SPDK_RPC_REGISTER("tt_sparse_copy", rpc_tt_sparse_copy, SPDK_RPC_RUNTIME)
