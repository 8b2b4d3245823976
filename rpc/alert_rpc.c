/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists and acknowledges alerts. */

#include "params.h"
#include "reply.h"

#include "guard/alerts.h"

static void
write_alert(struct spdk_json_write_ctx *w, const struct tt_history *history,
	    const struct tt_alert *alert)
{
	char time[TT_TIME_TEXT_SIZE], name[TT_NAME_SIZE];

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint32(w, "id", alert->id);
	spdk_json_write_named_string(w, "kind", g_tt_alert_kinds[alert->kind]);
	spdk_json_write_named_string(w, "time", tt_format_time(time, alert->wall));
	spdk_json_write_named_string(w, "reason", alert->reason);
	spdk_json_write_named_bool(w, "acknowledged", alert->acknowledged);
	if (alert->kind == TT_ALERT_RANSOMWARE) {
		tt_rpc_write_point(w, "clean", history, alert->clean);
	}
	if (alert->has_snapshot) {
		spdk_json_write_named_string(w, "snapshot",
					     tt_alert_snapshot_name(name, alert->id));
	}
	spdk_json_write_object_end(w);
}

static void
rpc_tt_get_alerts(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_rpc_short_list list;
	const struct tt_history *history;

	if (!tt_rpc_short_list_begin(&list, request, params)) {
		return;
	}
	history = list.volume->history;
	for (uint32_t i = 0; i < history->alerts.count; i++) {
		const struct tt_alert *alert = &history->alerts.entries[i];

		if (tt_alert_concerns(alert, &list.volume->uuid) &&
		    tt_rpc_short_list_takes(&list, alert->id)) {
			write_alert(list.w, history, alert);
		}
	}
	tt_rpc_short_list_end(&list);
}
SPDK_RPC_REGISTER("tt_get_alerts", rpc_tt_get_alerts, SPDK_RPC_RUNTIME)

struct ack_call {
	struct tt_alert_ack ack;
	struct spdk_jsonrpc_request *request;
};

static void
acknowledged(struct tt_task *task)
{
	struct ack_call *call = SPDK_CONTAINEROF(task, struct ack_call, ack.task);

	tt_rpc_send_outcome(call->request, &task->error);
	free(call);
}

static void
rpc_tt_alert_ack(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct ack_call *call = tt_must_alloc(sizeof(*call));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"id", TT_PARAM_U32, &call->ack.id, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->request = request;
	call->ack.task = (struct tt_task){.volume = disk->volume, .done = acknowledged};
	tt_alert_ack_submit(&call->ack);
}
SPDK_RPC_REGISTER("tt_alert_ack", rpc_tt_alert_ack, SPDK_RPC_RUNTIME)
