/* SPDX-License-Identifier: BSD-3-Clause */

/* The operator's work on whole volumes, and the check that a restart has kept it. */

#include "sim/world.h"

#define MAX_VOLUME_PAGES 1200U

bool
tt_sim_start_new_volume(struct tt_sim_world *world)
{
	struct tt_new_volume *request = &world->operator.new_volume;
	const struct tt_history *history = world->machine.history;

	if (history->volume_count == TT_MODEL_VOLUMES) {
		return false;
	}
	snprintf(request->info.name, sizeof(request->info.name), "v%u", world->next_tag++);
	memcpy(&request->info.uuid, &world->next_tag, sizeof(world->next_tag));
	request->info.block_size = TT_SIM_SECTOR;
	request->info.size = tt_random_between(world->random, 4, 64) * history->page_size;
	request->is_clone = !tt_one_in(world->random, 5);
	request->zeroes_purged = tt_one_in(world->random, 2);
	request->at = tt_sim_pick_when(world, request->task.volume);
	tt_sim_submit(&world->machine, &g_tt_new_volume, &request->task);
	return true;
}

void
tt_sim_apply_new_volume(struct tt_sim_world *world)
{
	const struct tt_new_volume *request = &world->operator.new_volume;
	const struct tt_model_image *origin =
		request->is_clone ? tt_sim_image(world, world->operator.volume, request->at.value) :
				    NULL;
	struct tt_model_image *image = tt_model_change(
		&world->model, request->task.seq, world->uptime, request->id,
		origin != NULL ? origin->sectors : request->info.size / TT_SIM_SECTOR);

	if (origin != NULL && !request->zeroes_purged &&
	    tt_model_is_purged(origin, 0, origin->sectors * TT_SIM_SECTOR)) {
		tt_sim_fail(world, "a clone zeroed purged pages unasked");
	}
	for (uint64_t sector = 0; sector < image->sectors; sector++) {
		image->tags[sector] = tt_model_tag(origin, sector);
	}
	world->volumes[request->id] = (struct tt_sim_volume){.may_exist = true};
}

void
tt_sim_finish_new_volume(struct tt_sim_world *world)
{
	const struct tt_new_volume *request = &world->operator.new_volume;

	if (tt_sim_task_worked(world, request->is_clone ? (uint64_t)request->at.value : TT_LIVE)) {
		world->volumes[request->id].exists = true;
		world->counts[TT_SIM_CLONES] += request->is_clone;
	}
}

/* Sometimes by far more than will be written. */
bool
tt_sim_start_resize(struct tt_sim_world *world)
{
	struct tt_resize *request = &world->operator.resize;
	const struct tt_volume *volume = request->task.volume;
	uint64_t pages =
		tt_volume_pages(volume) +
		tt_random_between(world->random, 1, tt_one_in(world->random, 4) ? 600 : 30);

	if (pages * volume->history->page_size > (uint64_t)MAX_VOLUME_PAGES * TT_MIN_PAGE_SIZE) {
		return false;
	}
	request->size = pages * volume->history->page_size;
	tt_sim_submit(&world->machine, &g_tt_resize, &request->task);
	return true;
}

void
tt_sim_apply_resize(struct tt_sim_world *world)
{
	const struct tt_resize *request = &world->operator.resize;

	tt_model_change(&world->model, request->task.seq, world->uptime, world->operator.volume,
			request->size / TT_SIM_SECTOR);
}

void
tt_sim_finish_resize(struct tt_sim_world *world)
{
	world->counts[TT_SIM_RESIZES] += tt_sim_task_worked(world, TT_LIVE);
}

bool
tt_sim_start_delete(struct tt_sim_world *world)
{
	uint32_t id = world->operator.volume, others = 0;

	for (uint32_t i = 0; i < TT_MODEL_VOLUMES; i++) {
		others += i != id && world->volumes[i].exists;
	}
	for (uint32_t i = 0; i < TT_SIM_GUEST_SLOTS; i++) {
		others = world->guest[i].busy && world->guest[i].volume == id ? 0 : others;
	}
	if (others == 0) {
		return false;
	}
	world->volumes[id].exists = false;
	for (uint32_t i = 0; i < TT_SIM_VIEWS; i++) {
		struct tt_sim_view *view = &world->views[i];

		view->open = view->open && (view->volume != id || view->pin.kind == TT_PIN_VIEW);
	}
	tt_sim_submit(&world->machine, &g_tt_delete_volume, &world->operator.task);
	return true;
}

void
tt_sim_finish_delete(struct tt_sim_world *world)
{
	if (tt_sim_task_worked(world, TT_LIVE)) {
		world->volumes[world->operator.volume].may_exist = false;
		world->counts[TT_SIM_DELETIONS]++;
	}
}

bool
tt_sim_grow_base(struct tt_sim_world *world)
{
	struct tt_media *media = &world->machine.disk.media;

	if (media->size < world->largest_base) {
		media->size += spdk_min(world->largest_base - media->size, 256 * TT_KIB);
		world->counts[TT_SIM_BASE_GROWTHS]++;
	}
	return false;
}

static void
check_snapshot(struct tt_sim_world *world, uint32_t slot)
{
	struct tt_sim_view *view = &world->views[slot];
	const struct tt_volume *volume = world->machine.history->volume_by_id[view->volume];
	const struct tt_pin *found =
		volume == NULL ? NULL : tt_pins_snapshot(&volume->pins, view->pin.name);

	if (found == NULL ? view->open && view->pin.kind == TT_PIN_SNAPSHOT :
			    !view->may_exist || found->point.seq != view->pin.point.seq) {
		tt_sim_fail(world, "snapshot %s was lost, or came back", view->pin.name);
	}
	view->open = view->may_exist = found != NULL;
	if (found != NULL) {
		view->pin = *found;
	}
}

/* What was under way at the stop may have gone either way. From here on it is settled. */
void
tt_sim_check_volumes(struct tt_sim_world *world)
{
	const struct tt_history *history = world->machine.history;

	for (uint32_t id = 0; id < TT_MODEL_VOLUMES; id++) {
		const struct tt_volume *volume = history->volume_by_id[id];
		struct tt_sim_volume *known = &world->volumes[id];
		bool exists = volume != NULL && !volume->deleted;

		if (exists ?
			    !known->may_exist ||
				    volume->size != tt_sim_image(world, id, history->seq)->sectors *
							    TT_SIM_SECTOR :
			    known->exists) {
			tt_sim_fail(world, "volume %u was lost, came back, or has the wrong size",
				    id);
		}
		known->exists = known->may_exist = exists;
		if (exists) {
			tt_sim_check_attributes(world, volume);
			tt_sim_check_tenant(world, volume);
		}
	}
	tt_sim_check_groups(world);
	for (uint32_t slot = 0; slot < TT_SIM_VIEWS; slot++) {
		check_snapshot(world, slot);
	}
}
