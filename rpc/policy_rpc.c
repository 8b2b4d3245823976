/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's policy. */

#include "params.h"
#include "reply.h"

struct policy_call {
	struct tt_set_policy set;
	struct spdk_jsonrpc_request *request;
};

static void
policy_set(struct tt_task *task)
{
	struct policy_call *call = SPDK_CONTAINEROF(task, struct policy_call, set.task);

	if (task->error.code != 0) {
		tt_rpc_send_error(call->request, &task->error);
	} else {
		struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(call->request);

		tt_rpc_write_policy(w, &task->history->policy);
		spdk_jsonrpc_end_result(call->request, w);
	}
	free(call);
}

static void
rpc_bdev_tt_set_policy(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct policy_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{NULL, TT_PARAM_POLICY, .value = &call->set.change},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->set.task = (struct tt_task){.volume = disk->volume, .done = policy_set};
	tt_set_policy_submit(&call->set);
}
SPDK_RPC_REGISTER("bdev_tt_set_policy", rpc_bdev_tt_set_policy, SPDK_RPC_RUNTIME)
