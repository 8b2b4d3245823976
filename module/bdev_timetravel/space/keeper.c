/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/keeper.h"

#include "records/pin_records.h"
#include "space/space.h"

struct due_point {
	/* Wall times. It stands for all that are due up to `until`, which is later after downtime
	 * or a step. */
	int64_t wall;
	int64_t until;
	uint64_t time;
	struct tt_point point;
	char name[TT_NAME_SIZE];
};

/* A point that would have expired by now is not made any more. */
static int64_t
next_of_rule(const struct tt_tenant *tenant, struct tt_keep_rule rule, int64_t wall)
{
	return tt_keep_next(rule, spdk_max(tenant->kept_until, wall - (int64_t)tt_keep_life(rule)));
}

static int64_t
next_of_volume(struct tt_space *space, const struct tt_volume *volume)
{
	struct tt_tenant *tenant = &space->tenants[volume->id];
	const struct tt_keep *keep = &tenant->policy.keep;
	int64_t wall = space->keeper.last_look, next = INT64_MAX;

	for (uint32_t i = 0; i < keep->count && !volume->deleted; i++) {
		/* After a long step back, points are made by the new time. A short one repeats
		 * none. */
		if (tenant->kept_until - wall > (int64_t)(keep->rules[i].period_sec * TT_SEC)) {
			tenant->kept_until = wall;
		}
		next = spdk_min(next, next_of_rule(tenant, keep->rules[i], wall));
	}
	return next;
}

static uint64_t
life_of(const struct tt_space *space, const struct tt_volume *volume, const struct due_point *due)
{
	const struct tt_tenant *tenant = &space->tenants[volume->id];
	uint64_t life = 0;

	for (uint32_t i = 0; i < tenant->policy.keep.count; i++) {
		struct tt_keep_rule rule = tenant->policy.keep.rules[i];

		if (next_of_rule(tenant, rule, space->keeper.last_look) <= due->until) {
			life = spdk_max(life, tt_keep_life(rule));
		}
	}
	return life;
}

/* A time comes twice if the clock is set back, so the name may need a number. */
static void
choose_name(const struct tt_volume *volume, struct due_point *due)
{
	time_t seconds = due->wall / (int64_t)TT_SEC;
	struct tm parts;
	size_t length = strftime(due->name, sizeof(due->name), "keep-%Y%m%dT%H%M%SZ",
				 gmtime_r(&seconds, &parts));

	for (uint32_t number = 2; tt_pins_snapshot(&volume->pins, due->name) != NULL; number++) {
		snprintf(due->name + length, sizeof(due->name) - length, "-%u", number);
	}
}

static int
find_point(const struct tt_space *space, const struct tt_volume *volume, struct due_point *due)
{
	const struct tt_history *history = space->history;
	uint64_t first;
	int status = 0;

	if (tt_clock_from_wall(&history->clock, history->now, due->wall, &first, &due->time) != 0) {
		due->time = history->now;
	}
	/* A write from before that time may still be on its way to the base. */
	if ((history->time <= due->time && space->capacity.pending_versions > 0) ||
	    tt_is_paused(&history->store.pauses, TT_WORK_BACKGROUND)) {
		return -EINPROGRESS;
	}
	due->until = spdk_max(due->wall, spdk_min(tt_clock_wall(&history->clock, due->time + 1),
						  space->keeper.last_look));
	due->point = tt_point_of_time(volume, due->time, &status);
	if (due->point.seq < tt_point_first(volume).seq) {
		due->point = tt_point_first(volume);
	}
	choose_name(volume, due);
	return status == -EINPROGRESS ? status : 0;
}

/* Volumes that are due together get the same seq and name, so a group can go back to it. */
static int
encode_point(struct tt_space *space, const struct tt_volume *first, struct tt_encoder *out)
{
	struct due_point due = {.wall = space->keeper.next_point};
	const struct tt_volume *volume;

	if (find_point(space, first, &due) != 0) {
		return -EINPROGRESS;
	}
	tt_put(out, due.until, 8);
	tt_encode_snapshots(out, due.point, due.name);
	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		if (next_of_volume(space, volume) != due.wall ||
		    tt_point_oldest(volume).seq > due.point.seq ||
		    (volume != first && due.point.time > due.time) ||
		    tt_pins_snapshot(&volume->pins, due.name) != NULL) {
			continue;
		}
		if (volume->pins.count == TT_MAX_PINS) {
			tt_log(space->history->store.env, SPDK_LOG_ERROR,
			       "%s gets no snapshot %s, because it already has %u snapshots and views. Delete some",
			       volume->name, due.name, TT_MAX_PINS);
		}
		tt_encode_snapshots_entry(out, volume, due.time + life_of(space, volume, &due));
	}
	return TT_RECORD_KEEP;
}

static int
look_for_point(struct tt_space *space, struct tt_encoder *out)
{
	struct tt_keeper *keeper = &space->keeper;
	int64_t wall = tt_clock_wall(&space->history->clock, space->history->now);
	bool may_be_due = wall >= keeper->next_point || wall < keeper->last_look;
	const struct tt_volume *volume, *first = NULL;

	keeper->last_look = wall;
	if (!may_be_due) {
		return 0;
	}
	keeper->next_point = INT64_MAX;
	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		int64_t next = next_of_volume(space, volume);

		/* The one whose window starts last decides the seq, so that all of them still have
		 * it. */
		if (next < keeper->next_point ||
		    (first != NULL && next == keeper->next_point &&
		     volume->window_start.seq > first->window_start.seq)) {
			keeper->next_point = next;
			first = volume;
		}
	}
	return first != NULL && keeper->next_point <= wall ? encode_point(space, first, out) : 0;
}

int
tt_keeper_look(struct tt_space *space, struct tt_encoder *out)
{
	const struct tt_history *history = space->history;
	int type = look_for_point(space, out);

	if (type == 0 && history->now >= history->next_snapshot_expiry &&
	    space->protection.hold_count == 0) {
		tt_put(out, history->now, 8);
		return TT_RECORD_EXPIRE_SNAPSHOTS;
	}
	return type;
}

struct progress {
	struct tt_space *space;
	int64_t until;
};

static void
note_progress(const struct tt_volume *volume, void *arg)
{
	const struct progress *progress = arg;

	progress->space->tenants[volume->id].kept_until = progress->until;
}

bool
tt_keeper_apply(struct tt_space *space, struct tt_decoder *in)
{
	struct progress progress = {space, (int64_t)tt_get(in, 8)};

	return tt_is_wall_time(progress.until) &&
	       tt_apply_snapshots(space->history, in, note_progress, &progress);
}
