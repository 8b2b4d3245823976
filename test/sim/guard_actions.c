/* SPDX-License-Identifier: BSD-3-Clause */

/* Partial recovery and holds, and what the model makes of them. */

#include "sim/world.h"

struct tt_when
tt_sim_pick_expired(struct tt_sim_world *world, const struct tt_volume *volume)
{
	const struct tt_model_state *first = tt_model_at(&world->model, volume->created.seq);
	const struct tt_model_state *last = tt_model_at(&world->model, tt_point_oldest(volume).seq);
	uint64_t most = tt_one_in(world->random, 2) ? spdk_min(last - first, 50) : last - first;

	return (struct tt_when){
		.kind = TT_WHEN_SEQ,
		.value = (int64_t)(last - tt_random_between(world->random, 0, most))->seq};
}

bool
tt_sim_is_missing(const struct tt_missing *missing, uint64_t page)
{
	for (uint32_t i = 0; missing != NULL && i < missing->count; i++) {
		if (page - missing->ranges[i].page < missing->ranges[i].count) {
			return true;
		}
	}
	return false;
}

bool
tt_sim_start_partial_read(struct tt_sim_world *world)
{
	struct tt_query *query = &world->operator.query;

	query->kind = TT_QUERY_READ;
	query->until = tt_sim_pick_expired(world, query->task.volume);
	query->missing = &world->operator.missing;
	tt_sim_pick_range(world, query->task.volume, TT_MAX_IO_SIZE, &query->offset,
			  &query->length);
	query->data = world->operator.data = tt_must_alloc(query->length);
	tt_sim_submit(&world->machine, &g_tt_query, &query->task);
	return true;
}

/* Whatever it does not call missing must be exact. */
void
tt_sim_finish_partial_read(struct tt_sim_world *world)
{
	const struct tt_query *query = &world->operator.query;
	const struct tt_history *history = world->machine.history;

	if (!tt_sim_task_worked(world, TT_LIVE)) {
		return;
	}
	for (uint64_t at = 0; at < query->length; at += TT_SIM_SECTOR) {
		uint64_t page = (query->offset + at) >> history->page_shift;
		bool is_missing = tt_sim_is_missing(query->missing, page);
		struct tt_version version = tt_sim_version(&world->machine, query->task.volume,
							   page, query->until.value);

		if ((is_missing && !query->missing->is_partial) ||
		    !tt_model_matches(is_missing ? NULL :
						   tt_sim_image(world, world->operator.volume,
								query->until.value),
				      query->offset + at, query->data + at, TT_SIM_SECTOR)) {
			tt_sim_fail(world,
				    "a partial read of seq %" PRId64
				    " is wrong about page %" PRIu64,
				    query->until.value, page);
		}
		world->counts[TT_SIM_MISSING_SECTORS] += is_missing;
		world->counts[TT_SIM_GUARDED_SECTORS] +=
			query->missing->is_partial && !is_missing && version.is_guarded;
	}
}

bool
tt_sim_start_hold(struct tt_sim_world *world)
{
	struct tt_hold_change *change = &world->operator.hold;

	change->holds = world->machine.engine->space.protection.hold_count == 0;
	if (change->holds && !tt_one_in(world->random, 4)) {
		return false;
	}
	strcpy(change->tag, "hold");
	world->is_held = false;
	world->may_be_held = true;
	tt_sim_submit(&world->machine, &g_tt_hold_change, &change->task);
	return true;
}

void
tt_sim_finish_hold(struct tt_sim_world *world)
{
	if (tt_sim_task_worked(world, TT_LIVE)) {
		world->is_held = world->may_be_held = world->operator.hold.holds;
		world->counts[TT_SIM_HOLDS] += world->is_held;
	}
}
