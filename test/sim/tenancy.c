/* SPDX-License-Identifier: BSD-3-Clause */

/* Volumes' own policies: the operator's changes, and what floors, quotas, charges and `keep` must
 * then do. */

#include "sim/world.h"

#include "tt_check/rows.h"

static const enum tt_setting g_settings[] = {TT_MIN_RETENTION_SEC, TT_MAX_RETENTION_SEC,
					     TT_GUARD_RETENTION_SEC};

bool
tt_sim_start_volume_policy(struct tt_sim_world *world)
{
	static const char *const keeps[] = {"", "3x1s", "2x1s,2x3s", "3x2s"};
	static const uint64_t seconds[] = {0, 0, 1, 2, 5, 3600};
	struct tt_set_volume_policy *request = &world->operator.volume_policy;
	struct tt_volume_policy *next = &world->volumes[world->operator.volume].next_policy;
	uint64_t volume_mib = request->task.volume->size / TT_MIB;

	if (!world->policy.values[TT_KEEP_HISTORY] || !world->next_policy.values[TT_KEEP_HISTORY] ||
	    world->machine.history->store.failed) {
		return false;
	}
	for (size_t i = 0; i < SPDK_COUNTOF(g_settings); i++) {
		bool is_own = tt_one_in(world->random, 2);

		request->inherits[g_settings[i]] = !is_own;
		next->own.given[g_settings[i]] = is_own;
		next->own.values[g_settings[i]] =
			is_own ? seconds[tt_random_below(world->random, SPDK_COUNTOF(seconds))] : 0;
	}
	request->change = next->own;
	request->has_quota = request->has_keep = true;
	next->quota_mib = request->quota_mib =
		tt_one_in(world->random, 3) ? 0 :
					      volume_mib + tt_random_between(world->random, 1, 2);
	tt_keep_parse(&request->keep, keeps[tt_random_below(world->random, SPDK_COUNTOF(keeps))],
		      &request->task.error);
	next->keep = request->keep;
	tt_sim_submit(&world->machine, &g_tt_set_volume_policy, &request->task);
	return true;
}

void
tt_sim_finish_volume_policy(struct tt_sim_world *world)
{
	const struct tt_set_volume_policy *request = &world->operator.volume_policy;
	struct tt_sim_volume *known = &world->volumes[world->operator.volume];

	if (request->task.error.code == -EINVAL &&
	    strstr(request->task.error.message, "protected") != NULL) {
		known->next_policy = known->policy;
	} else if (tt_sim_task_worked(world, TT_LIVE)) {
		known->next_policy.is_reserved = request->report.own.is_reserved;
		known->policy = known->next_policy;
		world->counts[TT_SIM_VOLUME_POLICIES]++;
	}
}

/* The least and the most that it can be, while changes are under way. */
static uint64_t
setting_bound(const struct tt_sim_world *world, uint32_t id, enum tt_setting setting, bool most)
{
	const struct tt_volume_policy *own[] = {&world->volumes[id].policy,
						&world->volumes[id].next_policy};
	const struct tt_policy *store[] = {&world->policy, &world->next_policy};
	uint64_t bound = most ? 0 : UINT64_MAX;

	for (int i = 0; i < 4; i++) {
		uint64_t value = own[i / 2]->own.given[setting] ? own[i / 2]->own.values[setting] :
								  store[i % 2]->values[setting];

		bound = most ? spdk_max(bound, value) : spdk_min(bound, value);
	}
	return bound;
}

bool
tt_sim_may_limit(const struct tt_sim_world *world, uint32_t id)
{
	const struct tt_sim_volume *known = &world->volumes[id];

	return known->policy.quota_mib + known->next_policy.quota_mib +
		       known->policy.own.values[TT_MIN_RETENTION_SEC] +
		       known->next_policy.own.values[TT_MIN_RETENTION_SEC] >
	       0;
}

/* A reserved volume's history goes only for its own policy, its own quota, or a write of its own
 * that finds no room. */
static bool
has_own_reason(const struct tt_sim_world *world, const struct tt_volume *volume)
{
	const struct tt_space *space = &world->machine.engine->space;
	const struct tt_sim_volume *known = &world->volumes[volume->id];

	return !known->policy.is_reserved ||
	       known->policy.quota_mib != known->next_policy.quota_mib ||
	       setting_bound(world, volume->id, TT_MAX_RETENTION_SEC, true) > 0 ||
	       setting_bound(world, volume->id, TT_KEEP_HISTORY, false) == 0 ||
	       space->tenants[volume->id].is_short ||
	       (space->capacity.starved && space->capacity.starved_volume == volume);
}

static void
check_window(struct tt_sim_world *world, const struct tt_volume *volume)
{
	struct tt_sim_volume *known = &world->volumes[volume->id];
	uint64_t window_start = volume->window_start.seq,
		 floor = setting_bound(world, volume->id, TT_MIN_RETENTION_SEC, false);
	bool has_moved = window_start > known->window_start;

	if (has_moved &&
	    tt_model_at(&world->model, window_start)->uptime + floor * TT_SEC > world->uptime) {
		tt_sim_fail(world,
			    "the window of volume %u starts at %" PRIu64 ", within its floor",
			    volume->id, window_start);
	}
	if (has_moved && known->policy.is_reserved && !known->had_reason &&
	    !has_own_reason(world, volume)) {
		tt_sim_fail(world, "volume %u lost history for another's sake", volume->id);
	}
	if (world->is_held && (has_moved || volume->guard_start.seq > known->guard_start)) {
		tt_sim_fail(world, "a hold did not stop expiry");
	}
	world->counts[TT_SIM_EXPIRIES] += has_moved;
	world->counts[TT_SIM_RESERVED_EXPIRIES] += has_moved && known->policy.is_reserved;
	known->had_reason =
		(known->had_reason && world->machine.engine->space.retention.in_flight) ||
		has_own_reason(world, volume);
	known->window_start = window_start;
	known->guard_start = volume->guard_start.seq;
}

static void
check_timed(struct tt_sim_world *world, const struct tt_volume *volume)
{
	struct tt_sim_volume *known = &world->volumes[volume->id];

	for (uint32_t i = known->timed_count; i-- > 0;) {
		const struct tt_pin *pin = &known->timed[i];

		if (tt_pins_find(&volume->pins, pin) != NULL) {
			continue;
		}
		if (world->is_held || volume->history->now < pin->expires) {
			tt_sim_fail(world, "snapshot %s of volume %u went early", pin->name,
				    volume->id);
		}
		known->timed[i] = known->timed[--known->timed_count];
		world->counts[TT_SIM_EXPIRED_SNAPSHOTS]++;
	}
}

void
tt_sim_check_retention(struct tt_sim_world *world)
{
	const struct tt_volume *volume;

	if (world->is_held && world->machine.engine->space.protection.hold_count == 0) {
		tt_sim_fail(world, "a hold was lost");
	}
	TAILQ_FOREACH(volume, &world->machine.history->volumes, link) {
		if (!volume->deleted && world->volumes[volume->id].exists) {
			check_window(world, volume);
			check_timed(world, volume);
		}
	}
}

void
tt_sim_note_timed(struct tt_sim_world *world, uint32_t id, const struct tt_pin *pin)
{
	struct tt_sim_volume *known = &world->volumes[id];

	for (uint32_t i = 0; i < known->timed_count; i++) {
		if (strcmp(known->timed[i].name, pin->name) == 0) {
			return;
		}
	}
	if (known->timed_count < TT_SIM_TIMED_SNAPSHOTS) {
		known->timed[known->timed_count++] = *pin;
	}
}

static bool
is_same_policy(const struct tt_volume_policy *a, const struct tt_volume_policy *b)
{
	return a->quota_mib == b->quota_mib && memcmp(&a->keep, &b->keep, sizeof(a->keep)) == 0 &&
	       memcmp(a->own.given, b->own.given, sizeof(a->own.given)) == 0 &&
	       memcmp(a->own.values, b->own.values, sizeof(a->own.values)) == 0;
}

void
tt_sim_check_tenant(struct tt_sim_world *world, const struct tt_volume *volume)
{
	const struct tt_volume_policy *policy =
		&world->machine.engine->space.tenants[volume->id].policy;
	struct tt_sim_volume *known = &world->volumes[volume->id];

	if (!(is_same_policy(policy, &known->policy) &&
	      policy->is_reserved == known->policy.is_reserved) &&
	    !is_same_policy(policy, &known->next_policy)) {
		tt_sim_fail(world, "the policy of volume %u was lost", volume->id);
	}
	/* A record that was in flight at the stop may have moved its window. */
	known->had_reason = true;
	check_window(world, volume);
	check_timed(world, volume);
	known->policy = known->next_policy = *policy;
	/* The load has flushed them. An alert's may yield. */
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		const struct tt_pin *pin = &volume->pins.entries[i];

		if (pin->expires != 0 && strncmp(pin->name, "alert-", 6) != 0) {
			tt_sim_note_timed(world, volume->id, pin);
			world->counts[TT_SIM_KEPT_POINTS] += strncmp(pin->name, "keep-", 5) == 0;
		}
	}
}

struct count {
	uint64_t *ids;
	size_t raw;
	/* Those that are not raw, and are charged a whole page; and those that are packed. */
	uint64_t others;
	uint64_t packed;
	uint64_t pinned;
};

static const char *
count_row(void *arg, const struct tt_volume *volume, const struct tt_table *table,
	  const struct tt_group *group, const struct tt_row *row)
{
	struct count *count = arg;

	if ((table != NULL && table->kind == TT_TABLE_CHANGES) ||
	    !tt_form_has_data(tt_row_form(row))) {
		return NULL;
	}
	if (tt_row_form(row) == TT_RAW) {
		count->ids = tt_must_grow(count->ids, count->raw, sizeof(*count->ids));
		count->ids[count->raw++] = row->content;
	} else {
		++*(tt_row_form(row) == TT_PACKED ? &count->packed : &count->others);
	}
	count->pinned += table != NULL && table->kind == TT_TABLE_LAYER &&
			 tt_pins_any(&volume->pins, row->seq, row->end);
	return NULL;
}

static int
compare_ids(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool
has_views(const struct tt_volume *volume)
{
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		if (volume->pins.entries[i].kind == TT_PIN_VIEW) {
			return true;
		}
	}
	return false;
}

static void
check_charge(struct tt_sim_world *world, const struct tt_volume *volume)
{
	struct tt_page_reader reader = tt_sim_reader(&world->machine);
	struct tt_usage usage = tt_usage_of(volume);
	struct count count = {0};
	uint64_t distinct = 0;

	if (tt_visit_rows(volume, &reader, count_row, &count) != NULL) {
		free(count.ids);
		return;
	}
	if (count.raw > 0) {
		qsort(count.ids, count.raw, sizeof(*count.ids), compare_ids);
	}
	for (size_t i = 0; i < count.raw; i++) {
		distinct += i == 0 || count.ids[i] != count.ids[i - 1];
	}
	free(count.ids);
	if (usage.live + usage.history < distinct + count.others ||
	    usage.live + usage.history > count.raw + count.others + count.packed) {
		tt_sim_fail(world,
			    "volume %u is charged %" PRIu64 " pages, for %" PRIu64
			    " contents in %zu raw rows",
			    volume->id, usage.live + usage.history, distinct, count.raw);
	}
	/* The weigher gives up on what it cannot read. */
	if (volume->tallies[TT_UNWEIGHED] == 0 && count.packed == 0 && !has_views(volume) &&
	    world->machine.disk.errors == 0 && !world->is_damaged &&
	    volume->tallies[TT_PINNED_PAGES] != count.pinned) {
		tt_sim_fail(world,
			    "the snapshots of volume %u keep %" PRIu64 " pages, and not %" PRIu64,
			    volume->id, count.pinned, volume->tallies[TT_PINNED_PAGES]);
	}
}

void
tt_sim_check_charges(struct tt_sim_world *world)
{
	const struct tt_history *history = world->machine.history;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		/* Until the fills are done, the charges are estimates. */
		if (!volume->deleted && history->unsealed.bulk_changes == 0 &&
		    history->lost_rows == 0) {
			check_charge(world, volume);
		}
		world->counts[TT_SIM_STOPS_AT_QUOTAS] +=
			world->machine.engine->space.tenants[volume->id].full;
	}
}
