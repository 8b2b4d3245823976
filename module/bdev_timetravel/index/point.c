/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/point.h"

#include "index/changes.h"
#include "index/history.h"
#include "index/replica_point.h"
#include "index/stamps.h"

static bool
is_within(struct tt_point point, struct tt_point limit)
{
	return point.seq <= limit.seq && point.time <= limit.time;
}

struct tt_point
tt_point_own(const struct tt_volume *volume, struct tt_point limit, int *status)
{
	struct tt_point found = tt_last_change(volume, limit, status);

	for (uint32_t i = volume->size_count; i-- > 0 && volume->sizes[i].point.seq > found.seq;) {
		if (is_within(volume->sizes[i].point, limit)) {
			found = volume->sizes[i].point;
		}
	}
	return found;
}

/*
 * The last change in any volume that is within the limit, or else `last`. Other volumes may have
 * forgotten theirs, which only gives an earlier seq for the same state.
 */
static struct tt_point
last_change(const struct tt_history *history, struct tt_point limit, struct tt_point last,
	    int *status)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (spdk_max(volume->last_change.seq,
			     volume->sizes[volume->size_count - 1].point.seq) > last.seq) {
			struct tt_point found = tt_point_own(volume, limit, status);

			last = found.seq > last.seq ? found : last;
		}
	}
	return last;
}

struct tt_point
tt_point_in_store(const struct tt_history *history, uint64_t time, int *status)
{
	return last_change(history, (struct tt_point){TT_MAX_SEQ, time}, (struct tt_point){0},
			   status);
}

struct tt_point
tt_point_of_seq(const struct tt_volume *volume, uint64_t seq, int *status)
{
	struct tt_point limit = {seq, TT_MAX_TIME};

	return (struct tt_point){
		seq, last_change(volume->history, limit, volume->window_start, status).time};
}

struct tt_point
tt_point_of_time(const struct tt_volume *volume, uint64_t time, int *status)
{
	return last_change(volume->history, (struct tt_point){TT_MAX_SEQ, time},
			   volume->window_start, status);
}

struct tt_point
tt_point_guarded(const struct tt_volume *volume, uint64_t seq, uint64_t time, int *status)
{
	struct tt_point limit = {seq, time};

	return last_change(volume->history, limit,
			   is_within(volume->window_start, limit) ? volume->window_start :
								    volume->guard_start,
			   status);
}

struct tt_moment
tt_moment_of(const struct tt_history *history, struct tt_point point)
{
	return (struct tt_moment){point.seq, tt_clock_wall(&history->clock, point.time)};
}

struct tt_moment
tt_moment_in(const struct tt_volume *volume, struct tt_point point, int *status)
{
	struct tt_stamp stamp;
	int rc = tt_stamp_at(volume, point.seq, &stamp);

	if (status != NULL && rc != 0) {
		*status = rc;
	}
	return tt_stamp_is_own(&stamp) ? tt_moment_of(volume->history, point) :
					 (struct tt_moment){point.seq, stamp.wall};
}

struct tt_point
tt_point_first(const struct tt_volume *volume)
{
	return volume->replica.born.seq != 0 ? volume->replica.born : volume->created;
}

struct tt_point
tt_point_oldest(const struct tt_volume *volume)
{
	struct tt_point first = tt_point_first(volume);

	return volume->window_start.seq > first.seq ? volume->window_start : first;
}

int
tt_point_too_old(const struct tt_volume *volume, const struct tt_when *when, struct tt_error *error)
{
	struct tt_point oldest = tt_point_oldest(volume);
	char text[TT_TIME_TEXT_SIZE];
	int status = 0;

	tt_format_time(text, tt_moment_in(volume, oldest, &status).wall);
	if (status == -EINPROGRESS) {
		return status;
	}
	return tt_fail(error, -ERANGE,
		       "%s %s. The oldest point of %s is seq:%" PRIu64
		       " (%s); give that or a later one%s",
		       when->label,
		       oldest.seq != 0 && oldest.seq == volume->replica.born.seq ?
			       "is before the first point that was received" :
		       oldest.seq == volume->created.seq ? "is before the volume was created" :
							   "has expired: it is before the window",
		       volume->name, oldest.seq, text,
		       tt_pins_any(&volume->pins, 0, oldest.seq) ?
			       ", or one of the earlier snapshots that tt_snapshot_list gives" :
			       "");
}

static int
too_new(const struct tt_volume *volume, const struct tt_when *when, struct tt_error *error)
{
	const struct tt_history *history = volume->history;
	char text[TT_TIME_TEXT_SIZE];

	return tt_fail(error, -ERANGE,
		       "%s is in the future. The newest point is seq:%" PRIu64 ", and the time is "
		       "%s; give now or an earlier point",
		       when->label, history->seq,
		       tt_format_time(text, tt_clock_wall(&history->clock, history->now)));
}

static int
resolve_seq(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
	    struct tt_point *point, struct tt_error *error)
{
	const struct tt_history *history = volume->history;
	uint64_t seq = when->value;
	const struct tt_clock_period *lost = tt_clock_lost(&history->clock, seq);
	int status = 0;

	if (seq > history->seq) {
		return too_new(volume, when, error);
	}
	if (seq < tt_point_oldest(volume).seq && (reach & TT_OR_PINNED) &&
	    tt_pins_any(&volume->pins, seq, seq + 1)) {
		*point = volume->pins.entries[tt_pins_seek(&volume->pins, seq)].point;
		return 0;
	}
	if (seq < (reach & TT_OR_GUARDED ? volume->created : tt_point_oldest(volume)).seq) {
		return tt_point_too_old(volume, when, error);
	}
	if (lost != NULL) {
		return tt_fail(error, -ERANGE,
			       "%s was skipped or lost when the store stopped uncleanly. The last "
			       "point before that is seq:%" PRIu64 ", and the first after it is "
			       "seq:%" PRIu64,
			       when->label, lost->lost_after, lost->lost_before);
	}
	*point = (struct tt_point){seq, tt_point_guarded(volume, seq, TT_MAX_TIME, &status).time};
	/* Damage can make the time too early, but the point is the right one. */
	return status == -EINPROGRESS ? status : 0;
}

static int
resolve_time(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
	     struct tt_point *point, struct tt_error *error)
{
	const struct tt_history *history = volume->history;
	uint64_t first = 0, last = 0;
	uint64_t oldest = reach & TT_OR_GUARDED ?
				  spdk_max(volume->guard_start.time, volume->created.time) :
				  tt_point_oldest(volume).time;
	struct tt_point earlier;
	int rc;

	if (when->kind == TT_WHEN_AGE) {
		rc = tt_clock_ago(&history->clock, history->now, when->value, &last) ? 0 : -ENOENT;
		first = last;
	} else {
		rc = tt_clock_from_wall(&history->clock, history->now, when->value, &first, &last);
	}
	if (rc == -ERANGE) {
		return too_new(volume, when, error);
	}
	if (rc == 0 && history->store.salvaged && last > history->time) {
		return tt_fail(error, -ERANGE, "%s is not known: %s. Give now or an earlier point",
			       when->label, history->store.failure);
	}
	if (rc != 0 || last < oldest) {
		*point = volume->created;
		return (reach & TT_OR_CREATION) && volume->window_start.seq <= point->seq ?
			       0 :
			       tt_point_too_old(volume, when, error);
	}
	*point = tt_point_guarded(volume, TT_MAX_SEQ, last, &rc);
	earlier = tt_point_guarded(volume, TT_MAX_SEQ, first, &rc);
	if (rc != 0) {
		return rc == -EINPROGRESS ?
			       rc :
			       tt_fail(error, -EIO,
				       "%s cannot be looked up, as a block of the index is damaged or unreadable. Check the device, or give a seq",
				       when->label);
	}
	if (first < oldest) {
		return tt_fail(
			error, -EINVAL,
			"%s occurred twice, as the clock was set back: before the window, and "
			"at seq:%" PRIu64 ". Give that seq, or an age",
			when->label, point->seq);
	}
	if (earlier.seq != point->seq) {
		return tt_fail(error, -EINVAL,
			       "%s occurred twice, as the clock was set back: at seq:%" PRIu64
			       " and at seq:%" PRIu64 ". Give one of those, or an age",
			       when->label, earlier.seq, point->seq);
	}
	return 0;
}

static int
resolve_snapshot(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
		 struct tt_point *point, struct tt_error *error)
{
	const struct tt_pin *snapshot = tt_pins_snapshot(&volume->pins, when->snapshot);

	if (snapshot == NULL) {
		return tt_fail(error, -ENOENT,
			       "%s names no snapshot of %s. tt_snapshot_list lists them",
			       when->label, volume->name);
	}
	*point = snapshot->point;
	return (reach & TT_OR_PINNED) || point->seq >= tt_point_oldest(volume).seq ?
		       0 :
		       tt_point_too_old(volume, when, error);
}

int
tt_point_resolve(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
		 struct tt_point *point, struct tt_error *error)
{
	return (tt_has_stamps(&volume->replica) ? tt_replica_resolve : tt_point_resolve_own)(
		volume, when, reach, point, error);
}

int
tt_point_resolve_own(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
		     struct tt_point *point, struct tt_error *error)
{
	switch (when->kind) {
	case TT_WHEN_ORIGIN:
		return tt_fail(
			error, -EINVAL,
			"%s is a seq of a replica's source, and %s has never been a replica. Give seq:N",
			when->label, volume->name);
	case TT_WHEN_NOW:
		*point = tt_point_of_seq(volume, volume->history->seq, NULL);
		return 0;
	case TT_WHEN_SEQ:
		return resolve_seq(volume, when, reach, point, error);
	case TT_WHEN_SNAPSHOT:
		return resolve_snapshot(volume, when, reach, point, error);
	default:
		return resolve_time(volume, when, reach, point, error);
	}
}

int
tt_period_check(const struct tt_when *since, struct tt_point start, const struct tt_when *until,
		struct tt_point end, struct tt_error *error)
{
	if (start.seq > end.seq) {
		return tt_fail(error, -EINVAL,
			       "%s (seq:%" PRIu64 ") is later than %s (seq:%" PRIu64 "). Swap them",
			       since->label, start.seq, until->label, end.seq);
	}
	return 0;
}

int
tt_when_time(const struct tt_volume *volume, const struct tt_when *when, uint64_t *time,
	     struct tt_error *error)
{
	const struct tt_history *history = volume->history;
	struct tt_point point = {0};
	uint64_t first;
	int rc;

	switch (when->kind) {
	case TT_WHEN_NOW:
		*time = history->now;
		return 0;
	case TT_WHEN_AGE:
		*time = tt_clock_ago(&history->clock, history->now, when->value, time) ? *time : 0;
		return 0;
	case TT_WHEN_WALL:
		rc = tt_clock_from_wall(&history->clock, history->now, when->value, &first, time);
		*time = rc == 0 ? *time : 0;
		return rc == -ERANGE ? too_new(volume, when, error) : 0;
	default:
		rc = tt_point_resolve(volume, when, TT_OR_PINNED | TT_OR_GUARDED, &point, error);
		*time = point.time;
		return rc;
	}
}
