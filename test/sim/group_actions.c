/* SPDX-License-Identifier: BSD-3-Clause */

/* The operator's work on groups of volumes. Each must happen to all members or to none. */

#include "sim/world.h"

bool
tt_sim_start_group_set(struct tt_sim_world *world)
{
	struct tt_group_set *request = &world->operator.group_set;
	const char *present = world->volumes[world->operator.volume].group;

	if (world->machine.history->store.failed) {
		return false;
	}
	snprintf(request->group.name, TT_NAME_SIZE, "%s", present[0] != '\0' ? present : "g");
	for (uint32_t id = 0; id < TT_MODEL_VOLUMES; id++) {
		struct tt_sim_volume *known = &world->volumes[id];

		if (!known->exists ||
		    (known->group[0] != '\0' && strcmp(known->group, request->group.name) != 0)) {
			continue;
		}
		known->next_group[0] = '\0';
		if (!tt_one_in(world->random, 4) ||
		    (id == world->operator.volume && present[0] == '\0')) {
			request->ids[request->count++] = id;
			memcpy(known->next_group, request->group.name, TT_NAME_SIZE);
		}
	}
	tt_sim_submit(&world->machine, &g_tt_group_set, &request->group.task);
	return true;
}

void
tt_sim_finish_group_set(struct tt_sim_world *world)
{
	for (uint32_t id = 0; id < TT_MODEL_VOLUMES && tt_sim_task_worked(world, TT_LIVE); id++) {
		memcpy(world->volumes[id].group, world->volumes[id].next_group, TT_NAME_SIZE);
	}
}

void
tt_sim_check_groups(struct tt_sim_world *world)
{
	bool is_old = true, is_new = true;

	for (uint32_t id = 0; id < TT_MODEL_VOLUMES; id++) {
		struct tt_sim_volume *known = &world->volumes[id];

		if (known->exists) {
			const char *group = world->machine.history->volume_by_id[id]->group_name;

			is_old &= strcmp(group, known->group) == 0;
			is_new &= strcmp(group, known->next_group) == 0;
			memcpy(known->group, group, TT_NAME_SIZE);
			memcpy(known->next_group, group, TT_NAME_SIZE);
		}
	}
	if (!is_old && !is_new) {
		tt_sim_fail(world, "a group is neither as it was nor as it was to be");
	}
}

/* Picks a point that all members have. False if the operator's volume is in no group. */
static bool
prepare(struct tt_sim_world *world, struct tt_roster *roster)
{
	struct tt_group_task *group = &world->operator.group;
	uint64_t seq = tt_sim_pick_point(world, group->task.volume);

	memcpy(group->name, group->task.volume->group_name, TT_NAME_SIZE);
	*roster = tt_roster_of(world->machine.history, group->name);
	for (uint32_t i = 0; i < roster->count; i++) {
		seq = spdk_max(seq, tt_point_oldest(roster->volumes[i]).seq);
	}
	group->at = (struct tt_when){.kind = TT_WHEN_SEQ, .value = (int64_t)seq};
	return roster->count > 0 && tt_clock_lost(&world->machine.history->clock, seq) == NULL;
}

static bool
worked(struct tt_sim_world *world)
{
	const struct tt_group_task *group = &world->operator.group;

	for (uint32_t i = 0; i < group->roster.count && group->task.error.code == -ERANGE; i++) {
		if ((uint64_t)group->at.value < group->roster.volumes[i]->window_start.seq) {
			return false;
		}
	}
	return tt_sim_task_worked(world, TT_LIVE);
}

bool
tt_sim_start_group_snapshot(struct tt_sim_world *world)
{
	struct tt_group_snapshot *request = &world->operator.group_snapshot;
	struct tt_roster roster;

	if (!prepare(world, &roster)) {
		return false;
	}
	snprintf(request->snapshot, TT_NAME_SIZE, "all%u", world->next_tag++);
	request->expires_sec = tt_random_between(world->random, 1, 6);
	tt_sim_submit(&world->machine, &g_tt_group_snapshot, &request->group.task);
	return true;
}

void
tt_sim_finish_group_snapshot(struct tt_sim_world *world)
{
	const struct tt_group_snapshot *request = &world->operator.group_snapshot;
	struct tt_pin pin = {.point.seq = request->group.at.value, .kind = TT_PIN_SNAPSHOT};

	if (!worked(world)) {
		return;
	}
	pin.expires = request->group.task.time + request->expires_sec * TT_SEC;
	memcpy(pin.name, request->snapshot, TT_NAME_SIZE);
	for (uint32_t id = 0; id < TT_MODEL_VOLUMES; id++) {
		if (world->volumes[id].exists &&
		    strcmp(world->volumes[id].group, request->group.name) == 0) {
			tt_sim_note_timed(world, id, &pin);
		}
	}
	world->counts[TT_SIM_GROUP_SNAPSHOTS]++;
}

bool
tt_sim_start_group_clone(struct tt_sim_world *world)
{
	struct tt_group_clone *request = &world->operator.group_clone;
	struct tt_roster roster;

	if (!prepare(world, &roster) ||
	    world->machine.history->volume_count + roster.count > TT_MODEL_VOLUMES) {
		return false;
	}
	snprintf(request->prefix, TT_NAME_SIZE, "%x.", world->next_tag);
	for (uint32_t i = 0; i < roster.count; i++, world->next_tag++) {
		if (strlen(roster.volumes[i]->name) + strlen(request->group.name) >
		    TT_NAME_SIZE / 2) {
			return false;
		}
		memcpy(&request->made[i].info.uuid, &world->next_tag, sizeof(world->next_tag));
		request->made[i].info.uuid.u.raw[15] = 1;
	}
	request->zeroes_purged = true;
	tt_sim_submit(&world->machine, &g_tt_group_clone, &request->group.task);
	return true;
}

void
tt_sim_apply_group_clone(struct tt_sim_world *world)
{
	const struct tt_group_clone *request = &world->operator.group_clone;

	for (uint32_t i = 0; i < request->group.roster.count; i++) {
		const struct tt_model_image *origin = tt_sim_image(
			world, request->group.roster.volumes[i]->id, request->group.at.value);
		struct tt_model_image *image =
			tt_model_change(&world->model, request->group.task.seq, world->uptime,
					request->made[i].id, origin->sectors);
		struct tt_sim_volume *known = &world->volumes[request->made[i].id];

		for (uint64_t sector = 0; sector < image->sectors; sector++) {
			image->tags[sector] = tt_model_tag(origin, sector);
		}
		*known = (struct tt_sim_volume){.may_exist = true};
		memcpy(known->group, request->new_name, TT_NAME_SIZE);
		memcpy(known->next_group, request->new_name, TT_NAME_SIZE);
	}
}

void
tt_sim_finish_group_clone(struct tt_sim_world *world)
{
	const struct tt_group_clone *request = &world->operator.group_clone;

	if (worked(world)) {
		for (uint32_t i = 0; i < request->group.roster.count; i++) {
			world->volumes[request->made[i].id].exists = true;
		}
		world->counts[TT_SIM_GROUP_CLONES]++;
	}
}

bool
tt_sim_start_group_rollback(struct tt_sim_world *world)
{
	struct tt_group_rollback *rollback = &world->operator.group_rollback;
	struct tt_roster roster;

	if (!prepare(world, &roster)) {
		return false;
	}
	rollback->partial = tt_one_in(world->random, 4);
	if (rollback->partial) {
		rollback->group.at = tt_sim_pick_expired(world, rollback->group.task.volume);
	}
	for (uint32_t i = 0; i < roster.count; i++) {
		rollback->group.at.value = (int64_t)spdk_max((uint64_t)rollback->group.at.value,
							     roster.volumes[i]->created.seq);
	}
	rollback->zeroes_purged = tt_one_in(world->random, 2);
	rollback->dry_run = tt_one_in(world->random, 10);
	tt_sim_submit(&world->machine, &g_tt_group_rollback, &rollback->group.task);
	return true;
}

void
tt_sim_apply_group_rollback(struct tt_sim_world *world)
{
	const struct tt_group_rollback *rollback = &world->operator.group_rollback;
	uint64_t seq = rollback->group.task.seq;

	for (uint32_t i = 0; i < rollback->group.roster.count; i++) {
		uint32_t id = rollback->group.roster.volumes[i]->id;
		const struct tt_model_image *past =
			tt_sim_image(world, id, rollback->group.at.value);
		const struct tt_model_image *present = tt_sim_image(world, id, seq);
		struct tt_model_image *image =
			tt_model_change(&world->model, seq, world->uptime, id, present->sectors);

		if (tt_sim_image(world, id, rollback->undo.seq) != present) {
			tt_sim_fail(world,
				    "seq %" PRIu64 " would not undo the rollback of volume %u",
				    rollback->undo.seq, id);
		}
		for (uint64_t sector = 0; sector < image->sectors; sector++) {
			if (!tt_sim_is_missing(&rollback->members[i].missing,
					       sector * TT_SIM_SECTOR >>
						       world->machine.history->page_shift)) {
				image->tags[sector] = tt_model_tag(past, sector);
			}
		}
	}
	world->rollbacks[0] = world->rollbacks[1];
	world->rollbacks[1] = seq;
}

void
tt_sim_finish_group_rollback(struct tt_sim_world *world)
{
	world->counts[TT_SIM_GROUP_ROLLBACKS] +=
		worked(world) && world->operator.group.roster.count> 1;
}
