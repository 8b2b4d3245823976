/* SPDX-License-Identifier: BSD-3-Clause */

/* Replicas and their sources: roles, tokens, followers and requests to purge. */

#include "members.h"
#include "reply.h"

#include "replica/following.h"
#include "replica/roles.h"

#define DEFAULT_MAX_LAG_SEC 300U

/* Returns the first volume. Otherwise it has answered the request, and freed the task. */
static struct tt_disk *
decode(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
       const struct tt_param *specs, size_t count, struct tt_task *task,
       struct tt_member_list *members, struct tt_disk **disks)
{
	struct tt_disk *first = NULL;

	if (tt_rpc_decode_object(params, specs, count, &task->error) == 0) {
		first = tt_rpc_decode_members(members, disks,
					      *(const struct spdk_json_val **)specs[0].value,
					      &task->error);
	}
	if (first == NULL) {
		tt_rpc_send_error(request, &task->error);
		free(task);
	}
	return first;
}

/* One kind of entry stands for several methods, so its details begin with a word for the method. */
static void
name_act(struct tt_act *act, const char *verb)
{
	char details[TT_AUDIT_TEXT_SIZE];

	snprintf(details, sizeof(details), "%s %.*s", verb,
		 (int)(sizeof(details) - 2 - strlen(verb)), act->details);
	memcpy(act->details, details, sizeof(details));
}

static void
write_promotion(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	spdk_json_write_object_begin(w);
	tt_rpc_write_point(w, "reached",
			   SPDK_CONTAINEROF(task, struct tt_role_change, task)->reached);
	spdk_json_write_object_end(w);
}

static void
change_role(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params, bool promotes)
{
	struct tt_role_change *change = tt_must_alloc(sizeof(*change));
	struct tt_disk *disks[TT_MAX_GROUP_VOLUMES];
	const struct spdk_json_val *volumes = NULL;
	bool force = false;
	const struct tt_param specs[] = {
		TT_RPC_VOLUMES(&volumes),
		TT_RPC_AUDITED(&change->task.act, TT_AUDIT_REPLICATION),
		{"force", TT_PARAM_FLAG, .value = &force},
	};
	const struct tt_disk *first = decode(request, params, specs, SPDK_COUNTOF(specs) - promotes,
					     &change->task, &change->members, disks);

	if (first == NULL) {
		return;
	}
	for (uint32_t i = 0; !promotes && !force && i < change->members.count; i++) {
		if (tt_disk_check_not_exported(disks[i], &change->task.error) != 0) {
			break;
		}
	}
	change->promotes = promotes;
	name_act(&change->task.act, promotes ? "promote" : "demote");
	tt_rpc_run(request, first, &g_tt_role_change, &change->task,
		   promotes ? write_promotion : NULL);
}

static void
rpc_tt_promote(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	change_role(request, params, true);
}
SPDK_RPC_REGISTER("tt_promote", rpc_tt_promote, SPDK_RPC_RUNTIME)

static void
rpc_tt_demote(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	change_role(request, params, false);
}
SPDK_RPC_REGISTER("tt_demote", rpc_tt_demote, SPDK_RPC_RUNTIME)

static void
write_status(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_replica_status *status =
		SPDK_CONTAINEROF(task, struct tt_replica_status, task);
	char text[TT_TOKEN_TEXT_SIZE];

	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "token", tt_token_text(text, &status->token));
	spdk_json_write_named_array_begin(w, "purge_requests");
	for (uint32_t i = 0; i < status->request_count; i++) {
		const struct tt_purge_request *request = &status->requests[i];
		const struct tt_doom *doom = &request->note.doom;

		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", request->volume);
		spdk_json_write_named_uint64(w, "request", request->note.serial);
		spdk_json_write_named_uint64(w, "lba", doom->page * request->page_blocks);
		spdk_json_write_named_uint64(w, "count", doom->count * request->page_blocks);
		spdk_json_write_named_uint64(w, "since_seq", doom->after);
		spdk_json_write_named_uint64(w, "until_seq", doom->through);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

static void
send_status(struct tt_task *task, void *request)
{
	tt_rpc_send_result(request, task, write_status);
	free(SPDK_CONTAINEROF(task, struct tt_replica_status, task)->requests);
	free(task);
}

static void
rpc_tt_replica_status(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_replica_status *status = tt_must_alloc(sizeof(*status));
	const struct spdk_json_val *volumes = NULL;
	const struct tt_param specs[] = {TT_RPC_VOLUMES(&volumes)};
	const struct tt_disk *first = decode(request, params, specs, SPDK_COUNTOF(specs),
					     &status->task, &status->members, NULL);

	if (first != NULL) {
		tt_call(first->device, first->volume.id, &g_tt_replica_status, &status->task,
			send_status, request);
	}
}
SPDK_RPC_REGISTER("tt_replica_status", rpc_tt_replica_status, SPDK_RPC_RUNTIME)

static void
change_follower(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
		bool deletes)
{
	struct tt_following *following = tt_must_alloc(sizeof(*following));
	const struct spdk_json_val *volumes = NULL;
	const struct tt_param specs[] = {
		TT_RPC_VOLUMES(&volumes),
		TT_RPC_AUDITED(&following->task.act, TT_AUDIT_REPLICATION),
		{"follower", TT_PARAM_NAME, following->name, .required = true},
		{"token", TT_PARAM_TOKEN, .value = &following->token},
		{"max_lag_sec", TT_PARAM_U32, &following->max_lag_sec, .least = 1},
	};
	const struct tt_disk *first;

	following->deletes = deletes;
	following->max_lag_sec = DEFAULT_MAX_LAG_SEC;
	first = decode(request, params, specs, SPDK_COUNTOF(specs) - (deletes ? 2 : 0),
		       &following->task, &following->members, NULL);
	if (first != NULL) {
		name_act(&following->task.act, deletes ? "remove" : "add");
		tt_rpc_run(request, first, &g_tt_following, &following->task, NULL);
	}
}

static void
rpc_tt_follower_set(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	change_follower(request, params, false);
}
SPDK_RPC_REGISTER("tt_follower_set", rpc_tt_follower_set, SPDK_RPC_RUNTIME)

static void
rpc_tt_follower_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	change_follower(request, params, true);
}
SPDK_RPC_REGISTER("tt_follower_delete", rpc_tt_follower_delete, SPDK_RPC_RUNTIME)

static void
rpc_tt_purge_dismiss(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_dismissal *dismissal = tt_must_alloc(sizeof(*dismissal));
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&dismissal->task.act, TT_AUDIT_REPLICATION),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"request", TT_PARAM_U64, &dismissal->request, .required = true, .least = 1},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(dismissal);
		return;
	}
	name_act(&dismissal->task.act, "dismiss");
	tt_rpc_run(request, disk, &g_tt_dismissal, &dismissal->task, NULL);
}
SPDK_RPC_REGISTER("tt_purge_dismiss", rpc_tt_purge_dismiss, SPDK_RPC_RUNTIME)
