/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's policy. */

#include "params.h"
#include "reply.h"

static void
write_policy(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	tt_rpc_write_policy(w, &SPDK_CONTAINEROF(task, struct tt_set_policy, task)->policy);
}

static void
rpc_bdev_tt_set_policy(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_set_policy *set = tt_must_alloc(sizeof(*set));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&set->task.act, TT_AUDIT_POLICY),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{NULL, TT_PARAM_POLICY, .value = &set->change},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(set);
		return;
	}
	tt_rpc_run(request, disk, &g_tt_set_policy, &set->task, write_policy);
}
SPDK_RPC_REGISTER("bdev_tt_set_policy", rpc_bdev_tt_set_policy, SPDK_RPC_RUNTIME)
