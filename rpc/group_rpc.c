/* SPDX-License-Identifier: BSD-3-Clause */

/* Groups of volumes: setting their members, and their snapshots, clones and rollbacks. */

#include "members.h"
#include "reply.h"

#include "bdev/call.h"
#include "bdev/device.h"
#include "ops/groups.h"

#define FOREACH_MEMBER(member, device, name)          \
	TAILQ_FOREACH(member, &(device)->disks, link) \
		if (tt_disk_is_in_group(member, name))

/* Decodes the parameters, and finds a member. Answers the request itself if it returns NULL. */
static struct tt_disk *
decode(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
       const struct tt_param *specs, size_t count, const char *name, struct tt_disk *const *store)
{
	struct tt_disk *member, *other;
	struct tt_error error;

	if (!tt_rpc_decode(request, params, specs, count)) {
		return NULL;
	}
	member = other = tt_disk_in_group(name, NULL);
	while (other != NULL &&
	       (*store != NULL ? other->device != (*store)->device : other == member)) {
		other = tt_disk_in_group(name, other->device);
	}
	if (*store != NULL ? other == NULL : member == NULL) {
		tt_fail(&error, -ENOENT,
			"group '%s' does not exist. bdev_tt_list shows each volume's group, and tt_group_set makes one",
			name);
	} else if (*store == NULL && other != NULL) {
		tt_fail(&error, -EINVAL,
			"group '%s' exists in the stores of both %s and %s. Give one of those as store",
			name, member->name, other->name);
	} else {
		return *store != NULL ? other : member;
	}
	tt_rpc_send_error(request, &error);
	return NULL;
}

struct set_call {
	struct tt_group_set set;
	struct spdk_jsonrpc_request *request;
	struct tt_device *device;
};

static void
members_set(struct tt_task *task, void *arg)
{
	struct set_call *call = arg;
	struct tt_disk *disk;

	TAILQ_FOREACH(disk, &call->device->disks, link) {
		if (task->error.code == 0 &&
		    strcmp(disk->volume.group_name, call->set.group.name) == 0) {
			disk->volume.group_name[0] = '\0';
		}
		for (uint32_t i = 0; task->error.code == 0 && i < call->set.count; i++) {
			if (disk->volume.id == call->set.ids[i]) {
				memcpy(disk->volume.group_name, call->set.group.name, TT_NAME_SIZE);
			}
		}
	}
	tt_rpc_send_outcome(call->request, &task->error);
	free(call);
}

static void
set_members(struct set_call *call, struct spdk_jsonrpc_request *request, const struct tt_disk *disk)
{
	call->request = request;
	call->device = disk->device;
	tt_call(disk->device, disk->volume.id, &g_tt_group_set, &call->set.group.task, members_set,
		call);
}

/* The tools take a group wherever they take a volume, so one name must not mean both. */
static int
check_new_name(const char *name, const struct tt_device *device, struct tt_error *error)
{
	const struct tt_disk *other = tt_disk_in_group(name, NULL);

	for (const struct tt_disk *member = other; member != NULL;
	     member = tt_disk_in_group(name, member->device)) {
		if (member->device == device) {
			return 0;
		}
	}
	if (other != NULL) {
		return tt_fail(error, -EEXIST,
			       "group '%s' already exists in the store of %s. Choose another name",
			       name, other->name);
	}
	if (spdk_bdev_get_by_name(name) != NULL) {
		return tt_fail(error, -EEXIST, "group '%s' is the name of a bdev. Choose another",
			       name);
	}
	return 0;
}

static void
rpc_tt_group_set(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct set_call *call = tt_must_alloc(sizeof(*call));
	struct tt_group_task *group = &call->set.group;
	const struct spdk_json_val *volumes = NULL;
	struct tt_member_list members = {0};
	struct tt_disk *first = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&group->task.act, TT_AUDIT_GROUP),
		{"group", TT_PARAM_NAME, group->name, .required = true},
		TT_RPC_VOLUMES(&volumes),
		{"store", TT_PARAM_VOLUME, .value = &first},
	};
	struct tt_error error;

	if (tt_rpc_decode_object(params, specs, SPDK_COUNTOF(specs), &error) != 0 ||
	    (first = tt_rpc_decode_members(&members, NULL, volumes, &error)) == NULL ||
	    check_new_name(group->name, first->device, &error) != 0) {
		tt_rpc_send_error(request, &error);
		free(call);
		return;
	}
	call->set.count = members.count;
	memcpy(call->set.ids, members.ids, sizeof(members.ids));
	set_members(call, request, first);
}
SPDK_RPC_REGISTER("tt_group_set", rpc_tt_group_set, SPDK_RPC_RUNTIME)

static void
rpc_tt_group_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct set_call *call = tt_must_alloc(sizeof(*call));
	struct tt_group_task *group = &call->set.group;
	struct tt_disk *store = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&group->task.act, TT_AUDIT_GROUP_DELETE),
		{"group", TT_PARAM_NAME, group->name, .required = true},
		{"store", TT_PARAM_VOLUME, .value = &store},
	};
	const struct tt_disk *member =
		decode(request, params, specs, SPDK_COUNTOF(specs), group->name, &store);

	if (member == NULL) {
		free(call);
		return;
	}
	set_members(call, request, member);
}
SPDK_RPC_REGISTER("tt_group_delete", rpc_tt_group_delete, SPDK_RPC_RUNTIME)

static void
write_point(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_group_task *group = SPDK_CONTAINEROF(task, struct tt_group_task, task);

	tt_rpc_write_point(w, NULL, (struct tt_moment){group->point.seq, group->wall});
}

static void
rpc_tt_group_snapshot(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_group_snapshot *snapshot = tt_must_alloc(sizeof(*snapshot));
	struct tt_group_task *group = &snapshot->group;
	struct tt_disk *store = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&group->task.act, TT_AUDIT_SNAPSHOT),
		{"group", TT_PARAM_NAME, group->name, .required = true},
		{"snapshot", TT_PARAM_NAME, snapshot->snapshot, .required = true},
		{"at", TT_PARAM_POINT, .value = &group->at},
		{"expires_sec", TT_PARAM_U64, &snapshot->expires_sec, .least = 1,
		 .most = TT_CENTURY_SEC},
		{"store", TT_PARAM_VOLUME, .value = &store},
	};
	const struct tt_disk *member =
		decode(request, params, specs, SPDK_COUNTOF(specs), group->name, &store);

	if (member == NULL) {
		free(snapshot);
		return;
	}
	tt_rpc_run(request, member, &g_tt_group_snapshot, &group->task, write_point);
}
SPDK_RPC_REGISTER("tt_group_snapshot", rpc_tt_group_snapshot, SPDK_RPC_RUNTIME)

struct clone_call {
	struct tt_group_clone clone;
	struct spdk_jsonrpc_request *request;
	struct tt_device *device;
	uint32_t beside_id;
};

static void
write_clones(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_group_clone *clone =
		SPDK_CONTAINEROF(task, struct tt_group_clone, group.task);

	spdk_json_write_object_begin(w);
	tt_rpc_write_moment(w, clone->group.point.seq, clone->group.wall);
	spdk_json_write_named_string(w, "group", clone->new_name);
	spdk_json_write_named_array_begin(w, "volumes");
	for (uint32_t i = 0; i < clone->group.roster.count; i++) {
		spdk_json_write_string(w, clone->made[i].info.name);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

static void
send_clones(void *arg)
{
	struct clone_call *call = arg;

	tt_rpc_send_result(call->request, &call->clone.group.task, write_clones);
	free(call);
}

/* If the store is being unloaded, its next load brings the clones along. */
static void
cloned(struct tt_task *task, void *arg)
{
	struct clone_call *call = arg;
	bool adds = task->error.code == 0 && call->device->stage == TT_DEVICE_RUNNING;

	call->device->in_the_making[call->beside_id]--;
	for (uint32_t i = 0; adds && i < call->clone.group.roster.count; i++) {
		struct tt_error error;

		if (tt_disk_add_volume(call->device, &call->clone.made[i], &error) != 0) {
			tt_fail(&task->error, error.code,
				"%s. That clone is in the store, and comes back at its next load",
				error.message);
		}
	}
	if (spdk_bdev_wait_for_examine(send_clones, call) != 0) {
		send_clones(call);
	}
}

static int
check_clone_names(const struct tt_group_clone *clone, const struct tt_device *device,
		  struct tt_error *error)
{
	const struct tt_disk *member;
	char name[2 * TT_NAME_SIZE];

	FOREACH_MEMBER(member, device, clone->group.name) {
		snprintf(name, sizeof(name), "%s%s", clone->prefix, member->name);
		if (tt_disk_check_new_name(name, error) != 0) {
			return error->code;
		}
	}
	snprintf(name, sizeof(name), "%s%s", clone->prefix, clone->group.name);
	return check_new_name(name, device, error);
}

static void
rpc_tt_group_clone(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct clone_call *call = tt_must_alloc(sizeof(*call));
	struct tt_group_task *group = &call->clone.group;
	struct tt_disk *store = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&group->task.act, TT_AUDIT_CLONE),
		{"group", TT_PARAM_NAME, group->name, .required = true},
		{"prefix", TT_PARAM_NAME, call->clone.prefix, .required = true},
		{"at", TT_PARAM_POINT, .value = &group->at},
		{"purged", TT_PARAM_PURGED, .value = &call->clone.zeroes_purged},
		{"store", TT_PARAM_VOLUME, .value = &store},
	};
	const struct tt_disk *member =
		decode(request, params, specs, SPDK_COUNTOF(specs), group->name, &store);

	if (member == NULL) {
		free(call);
		return;
	}
	call->request = request;
	if (check_clone_names(&call->clone, member->device, &group->task.error) != 0) {
		send_clones(call);
		return;
	}
	for (uint32_t i = 0; i < TT_MAX_GROUP_VOLUMES; i++) {
		spdk_uuid_generate(&call->clone.made[i].info.uuid);
	}
	call->device = member->device;
	call->beside_id = member->volume.id;
	call->device->in_the_making[call->beside_id]++;
	tt_call(call->device, call->beside_id, &g_tt_group_clone, &group->task, cloned, call);
}
SPDK_RPC_REGISTER("tt_group_clone", rpc_tt_group_clone, SPDK_RPC_RUNTIME)

static void
write_rollback(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_group_rollback *rollback =
		SPDK_CONTAINEROF(task, struct tt_group_rollback, group.task);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "pages", rollback->pages);
	tt_rpc_write_point(w, "undo", rollback->undo);
	spdk_json_write_named_uint64(w, "seq", rollback->group.point.seq);
	spdk_json_write_named_array_begin(w, "volumes");
	for (uint32_t i = 0; i < rollback->group.roster.count; i++) {
		const struct tt_member_rollback *member = &rollback->members[i];

		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", member->name);
		spdk_json_write_named_uint64(w, "pages", member->pages);
		if (rollback->partial) {
			tt_rpc_write_missing(w, &member->missing, member->page_blocks);
		}
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

static void
rpc_tt_group_rollback(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_group_rollback *rollback = tt_must_alloc(sizeof(*rollback));
	struct tt_group_task *group = &rollback->group;
	const struct tt_disk *disk;
	struct tt_disk *store = NULL;
	bool force = false;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&group->task.act, TT_AUDIT_ROLLBACK),
		{"group", TT_PARAM_NAME, group->name, .required = true},
		{"to", TT_PARAM_POINT, &group->at, .required = true},
		{"dry_run", TT_PARAM_FLAG, .value = &rollback->dry_run},
		{"purged", TT_PARAM_PURGED, .value = &rollback->zeroes_purged},
		{"partial", TT_PARAM_FLAG, .value = &rollback->partial},
		{"force", TT_PARAM_FLAG, .value = &force},
		{"store", TT_PARAM_VOLUME, .value = &store},
	};
	const struct tt_disk *member =
		decode(request, params, specs, SPDK_COUNTOF(specs), group->name, &store);

	if (member == NULL) {
		free(rollback);
		return;
	}
	FOREACH_MEMBER(disk, member->device, group->name) {
		if (!force && !rollback->dry_run &&
		    tt_disk_check_not_exported(disk, &group->task.error) != 0) {
			break;
		}
	}
	tt_rpc_run(request, member, &g_tt_group_rollback, &group->task, write_rollback);
}
SPDK_RPC_REGISTER("tt_group_rollback", rpc_tt_group_rollback, SPDK_RPC_RUNTIME)
