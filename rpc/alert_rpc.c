/* SPDX-License-Identifier: BSD-3-Clause */

/* Lists and acknowledges alerts. */

#include "params.h"
#include "reply.h"

#include "guard/alerts.h"

static void
write_alert(struct spdk_json_write_ctx *w, const struct tt_get_alerts *get, uint32_t index)
{
	const struct tt_alert *alert = &get->alerts.entries[index];
	char time[TT_TIME_TEXT_SIZE], name[TT_NAME_SIZE];

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint32(w, "id", alert->id);
	spdk_json_write_named_string(w, "kind", g_tt_alert_kinds[alert->kind]);
	spdk_json_write_named_string(w, "time", tt_format_time(time, alert->wall));
	spdk_json_write_named_string(w, "reason", alert->reason);
	spdk_json_write_named_bool(w, "acknowledged", alert->acknowledged);
	if (get->volume_names[index][0] != '\0') {
		spdk_json_write_named_string(w, "volume", get->volume_names[index]);
	}
	if (get->group_names[index][0] != '\0') {
		spdk_json_write_named_string(w, "group", get->group_names[index]);
	}
	if (alert->kind == TT_ALERT_RANSOMWARE) {
		tt_rpc_write_point(w, "clean",
				   (struct tt_moment){alert->clean.seq, get->clean_walls[index]});
	}
	if (alert->has_snapshot) {
		spdk_json_write_named_string(w, "snapshot",
					     tt_alert_snapshot_name(name, alert->id));
	}
	spdk_json_write_object_end(w);
}

struct alerts_call {
	struct tt_get_alerts get;
	struct tt_rpc_short_list list;
};

static void
write_alerts(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct alerts_call *call = SPDK_CONTAINEROF(task, struct alerts_call, get.task);
	const struct tt_alerts *alerts = &call->get.alerts;
	struct tt_rpc_short_list list = call->list;

	tt_rpc_short_list_begin(w);
	for (uint32_t i = 0; i < alerts->count; i++) {
		if (tt_rpc_short_list_takes(&list, alerts->entries[i].id)) {
			write_alert(w, &call->get, i);
		}
	}
	tt_rpc_short_list_end(w, &list);
}

static void
rpc_tt_get_alerts(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct alerts_call *call = tt_must_alloc(sizeof(*call));
	const struct tt_param all = {"all", TT_PARAM_FLAG, .value = &call->get.wants_all};
	const struct tt_disk *disk = tt_rpc_short_list_decode(&call->list, request, params, &all);

	if (disk == NULL) {
		free(call);
		return;
	}
	tt_rpc_run(request, disk, &g_tt_get_alerts, &call->get.task, write_alerts);
}
SPDK_RPC_REGISTER("tt_get_alerts", rpc_tt_get_alerts, SPDK_RPC_RUNTIME)

static void
rpc_tt_alert_ack(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_alert_ack *ack = tt_must_alloc(sizeof(*ack));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&ack->task.act, TT_AUDIT_ALERT_ACK),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"id", TT_PARAM_U32, &ack->id, .required = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(ack);
		return;
	}
	tt_rpc_run(request, disk, &g_tt_alert_ack, &ack->task, NULL);
}
SPDK_RPC_REGISTER("tt_alert_ack", rpc_tt_alert_ack, SPDK_RPC_RUNTIME)
