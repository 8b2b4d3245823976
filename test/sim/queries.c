/* SPDX-License-Identifier: BSD-3-Clause */

/* The operator's queries, followed through their cursors and checked against the model. */

#include "sim/world.h"

bool
tt_sim_query_start(struct tt_sim_world *world)
{
	struct tt_sim_operator *operator= & world->operator;
	struct tt_query *query = &operator->query;
	const struct tt_volume *volume = query->task.volume;
	uint64_t one = tt_sim_pick_point(world, volume), other = tt_sim_pick_point(world, volume);

	query->kind = tt_random_below(world->random, TT_QUERY_DIFF_FROM_ZERO + 1);
	query->since =
		(struct tt_when){.kind = TT_WHEN_SEQ, .value = (int64_t)spdk_min(one, other)};
	query->until =
		(struct tt_when){.kind = TT_WHEN_SEQ, .value = (int64_t)spdk_max(one, other)};
	query->entries = operator->entries;
	query->limit = tt_random_between(world->random, 2, TT_SIM_QUERY_LIMIT);
	if (query->kind < TT_QUERY_CHANGES_IN || query->kind == TT_QUERY_READ) {
		tt_sim_pick_range(world, volume, TT_MAX_IO_SIZE, &query->offset, &query->length);
		query->data = operator->data =
				      tt_must_alloc((size_t)TT_SIM_QUERY_LIMIT *TT_MAX_PAGE_SIZE);
	}
	tt_sim_submit(&world->machine, &g_tt_query, &query->task);
	return true;
}

static void
check_results(struct tt_sim_world *world)
{
	struct tt_sim_operator *operator= & world->operator;
	const struct tt_query *query = &operator->query;
	size_t page_size = world->machine.history->page_size;

	for (uint32_t i = 0; i < query->count; i++) {
		const struct tt_entry *entry = &query->entries[i];
		const struct tt_model_state *state = tt_model_at(&world->model, entry->seq);

		if (query->kind >= TT_QUERY_DIFF) {
			/* These have no seq, and are checked as a whole. */
		} else if (state->seq != entry->seq ||
			   !tt_model_has_changed(state, operator->volume) ||
			   entry->seq <= query->position.since ||
			   entry->seq > query->position.until) {
			tt_sim_fail(world, "a query lists seq %" PRIu64 " wrongly", entry->seq);
		} else if (entry->purged != tt_model_is_purged(state->images[operator->volume], entry->page * page_size, page_size) && entry->seq >= tt_sim_window(world, operator->volume)) {
			tt_sim_fail(world, "a query is wrong about the purge of seq %" PRIu64,
				    entry->seq);
		} else if (query->data != NULL && !entry->purged &&
			   !tt_model_matches(tt_sim_image(world, operator->volume,
							  query->kind == TT_QUERY_VERSION_AT ?
								  query->position.until :
								  entry->seq),
					     entry->page * page_size, query->data + i * page_size,
					     page_size)) {
			tt_sim_fail(world, "a query gives wrong data for seq %" PRIu64, entry->seq);
		}
		operator->listed =
			tt_must_grow(operator->listed, operator->listed_count, sizeof(*entry));
		operator->listed[operator->listed_count++] = * entry;
	}
}

static uint32_t
times_listed(const struct tt_sim_operator *operator, uint64_t seq, uint64_t page)
{
	uint32_t times = 0;

	for (size_t i = 0; i < operator->listed_count; i++) {
		const struct tt_entry *entry = &operator->listed[i];

		times += entry->seq == seq && page - entry->page < entry->count;
	}
	return times;
}

/* Every page that a change in the period made different must be listed, once. */
static void
check_complete(struct tt_sim_world *world)
{
	const struct tt_sim_operator *operator= & world->operator;
	const struct tt_query *query = &operator->query;
	const struct tt_history *history = world->machine.history;
	uint64_t since = spdk_max(query->position.since, tt_point_oldest(query->task.volume).seq);
	const struct tt_model_state *last = tt_model_at(&world->model, query->position.until);
	struct tt_extent extent = tt_extent_of(query->offset, query->length, history->page_shift);

	if (query->data == NULL) {
		extent = (struct tt_extent){.count = tt_volume_pages(query->task.volume)};
	}
	for (const struct tt_model_state *state = tt_model_at(&world->model, since) + 1;
	     state <= last; state++) {
		for (uint64_t page = extent.page; tt_model_has_changed(state, operator->volume) &&
						  page < extent.page + extent.count;
		     page++) {
			if (tt_model_page_differs(state[-1].images[operator->volume],
					 state->images[operator->volume], page,
					 history->page_size / TT_SIM_SECTOR) &&
			    times_listed(operator, state->seq, page) != 1) {
				tt_sim_fail(world,
					    "query %d misses page %" PRIu64 " of seq %" PRIu64,
					    query->kind, page, state->seq);
			}
		}
	}
}

/* An image of `since` with the listed extents taken from `until` must be an image of `until`. */
static void
check_diff(struct tt_sim_world *world)
{
	const struct tt_sim_operator *operator= & world->operator;
	const struct tt_query *query = &operator->query;
	uint32_t sectors = world->machine.history->page_size / TT_SIM_SECTOR;
	const struct tt_model_image *until =
		tt_sim_image(world, operator->volume, query->until.value);
	const struct tt_model_image *since =
		query->kind == TT_QUERY_DIFF ?
			tt_sim_image(world, operator->volume, query->since.value) :
			NULL;

	for (uint64_t page = 0; page < until->sectors / sectors; page++) {
		uint32_t times = times_listed(operator, 0, page);

		if (times > 1 ||
		    (times == 0 && tt_model_page_differs(since, until, page, sectors)) ||
		    (times == 1 && since == until)) {
			tt_sim_fail(world, "a diff is wrong about page %" PRIu64, page);
		}
	}
	for (size_t i = 0; i < operator->listed_count; i++) {
		const struct tt_entry *entry = &operator->listed[i];

		if (entry->op == TT_OP_ZERO &&
		    tt_model_page_differs(NULL, until, entry->page + entry->count - 1, sectors)) {
			tt_sim_fail(world, "a diff calls page %" PRIu64 " zero", entry->page);
		}
	}
}

/* The earliest point that the call just made had to be able to read. */
static uint64_t
needed_point(const struct tt_query *query, bool resumed)
{
	bool by_time = query->kind == TT_QUERY_CHANGES_IN || query->kind == TT_QUERY_CHANGES_ALL;

	if (by_time && resumed) {
		return query->task.error.code == 0 ? query->entries[0].seq - 1 :
						     query->position.seq - 1;
	}
	return query->kind == TT_QUERY_DIFF || query->kind == TT_QUERY_CHANGES_IN ||
			       query->kind == TT_QUERY_VERSIONS_IN ?
		       query->since.value :
		       query->until.value;
}

void
tt_sim_query_finish(struct tt_sim_world *world)
{
	struct tt_sim_operator *operator= & world->operator;
	struct tt_query *query = &operator->query;
	uint64_t needed = needed_point(query, operator->listed_count> 0);

	/* A period has to be in the window, and a pin does not help. */
	if (query->task.error.code == -ERANGE && needed < tt_sim_window(world, operator->volume) &&
	    query->kind != TT_QUERY_VERSION_AT && query->kind != TT_QUERY_READ) {
		return;
	}
	if (!tt_sim_task_worked(world, needed)) {
		return;
	}
	check_results(world);
	if (query->has_position) {
		query->count = 0;
		query->bytes_read = 0;
		operator->done = false;
		operator->time = world->machine.now;
		tt_sim_submit(&world->machine, &g_tt_query, &query->task);
		return;
	}
	if (query->kind == TT_QUERY_READ) {
		if (!tt_model_matches(tt_sim_image(world, operator->volume, query->until.value),
				      query->offset, query->data, query->length)) {
			tt_sim_fail(world, "a read of seq %" PRId64 " is wrong",
				    query->until.value);
		}
	} else if (query->kind >= TT_QUERY_DIFF) {
		check_diff(world);
	} else if (query->kind != TT_QUERY_VERSION_AT) {
		check_complete(world);
	}
	world->counts[TT_SIM_QUERIES]++;
}
