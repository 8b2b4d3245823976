/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/replica_point.h"

#include "index/history.h"
#include "index/stamps.h"

static int
failure(const struct tt_when *when, int rc, struct tt_error *error)
{
	return rc == -EINPROGRESS ?
		       rc :
		       tt_fail(error, -EIO,
			       "%s cannot be looked up, as a block of the index is damaged or unreadable. "
			       "Check the device, or give now or a snapshot",
			       when->label);
}

static int
in_gap(const struct tt_volume *volume, const struct tt_when *when, const struct tt_stamp_pair *pair,
       struct tt_error *error)
{
	char before[TT_TIME_TEXT_SIZE], after[TT_TIME_TEXT_SIZE];

	return tt_fail(
		error, -ERANGE,
		"%s is in a gap, which %s never received. The points around it are seq:%" PRIu64
		" (%s) and seq:%" PRIu64 " (%s)",
		when->label, volume->name, pair->before.point.seq,
		tt_format_time(before, pair->before.wall), pair->after.point.seq,
		tt_format_time(after, pair->after.wall));
}

static int
not_received(const struct tt_volume *volume, const struct tt_when *when, struct tt_error *error)
{
	char text[TT_TIME_TEXT_SIZE];

	return tt_fail(error, -ERANGE,
		       "%s is later than what %s has received, which is origin:%" PRIu64
		       " (%s). Give now or an earlier point",
		       when->label, volume->name, volume->replica.position,
		       tt_format_time(text, volume->replica.as_of + 1));
}

/* The stamps around it leave the volume's own clock to say which seq it is. */
static int
resolve_own_time(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
		 const struct tt_stamp_pair *pair, struct tt_point *point, struct tt_error *error)
{
	int rc = tt_point_resolve_own(volume, when, reach, point, error);

	if (rc == 0 && point->seq < pair->before.point.seq) {
		*point = pair->before.point;
	} else if (rc == 0 && pair->after.kind != TT_STAMP_NONE &&
		   point->seq > pair->after.point.seq) {
		*point = pair->after.point;
	}
	return rc;
}

/* The start of a period may be too early without harm, so it is given the point before a gap. */
static int
resolve_time(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
	     struct tt_point *point, struct tt_error *error)
{
	const struct tt_history *history = volume->history;
	const struct tt_replica *replica = &volume->replica;
	int64_t wall = when->kind == TT_WHEN_WALL ?
			       when->value :
			       tt_clock_wall(&history->clock, history->now) - when->value;
	bool is_start = reach & TT_OR_CREATION;
	/* If its source's clock was ahead, stamps have times from after the promotion. */
	bool is_own =
		!replica->is_replica && wall >= tt_moment_of(history, replica->last.point).wall;
	struct tt_stamp_pair pair = {.before = replica->last};
	int rc = is_own ? 0 : tt_stamps_around_wall(volume, wall, &pair);

	if (rc != 0) {
		return failure(when, rc, error);
	}
	*point = pair.before.point;
	if (pair.before.kind == TT_STAMP_PROMOTED ||
	    (pair.before.kind == TT_STAMP_NONE &&
	     pair.after.point.seq > tt_point_oldest(volume).seq)) {
		return resolve_own_time(volume, when, reach, &pair, point, error);
	}
	if (pair.before.kind == TT_STAMP_NONE) {
		*point = replica->born;
		return is_start && volume->window_start.seq <= point->seq && point->seq != 0 ?
			       0 :
			       tt_point_too_old(volume, when, error);
	}
	if (pair.after.kind == TT_STAMP_GAP && wall > pair.before.wall && !is_start) {
		return in_gap(volume, when, &pair, error);
	}
	if (pair.after.kind == TT_STAMP_NONE && pair.before.kind != TT_STAMP_DEMOTED &&
	    wall > replica->as_of + 1 && !is_start) {
		return not_received(volume, when, error);
	}
	return 0;
}

static int
resolve_origin(const struct tt_volume *volume, const struct tt_when *when, struct tt_point *point,
	       struct tt_error *error)
{
	struct tt_stamp_pair pair;
	int rc = tt_stamps_around_source(volume, when->value, &pair);

	if (rc != 0) {
		return failure(when, rc, error);
	}
	if ((uint64_t)when->value > volume->replica.position) {
		return not_received(volume, when, error);
	}
	if (pair.before.kind == TT_STAMP_NONE || pair.before.point.seq < volume->window_start.seq) {
		return tt_point_too_old(volume, when, error);
	}
	*point = pair.before.point;
	return tt_stamps_show_source(&pair, when->value) ? 0 : in_gap(volume, when, &pair, error);
}

/* A pin is always on a whole point, which may be the stamp of another member of its group. */
static int
resolve_seq(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
	    struct tt_point *point, struct tt_error *error)
{
	int rc = tt_point_resolve_own(volume, when, reach, point, error);

	if (rc != 0 || tt_pins_any(&volume->pins, point->seq, point->seq + 1) ||
	    (point->seq == 0 && volume->replica.born.seq == 0)) {
		return rc;
	}
	rc = tt_stamp_snap(volume, point);
	return rc != 0	       ? failure(when, rc, error) :
	       point->seq == 0 ? tt_point_too_old(volume, when, error) :
				 0;
}

int
tt_replica_resolve(const struct tt_volume *volume, const struct tt_when *when, unsigned int reach,
		   struct tt_point *point, struct tt_error *error)
{
	const struct tt_replica *replica = &volume->replica;

	if (tt_has_no_point(replica)) {
		return tt_fail(
			error, -ERANGE,
			"%s is a replica that has no point yet, as its first transfer has not ended. "
			"Let that finish, or resume it",
			volume->name);
	}
	if (when->kind == TT_WHEN_ORIGIN) {
		return resolve_origin(volume, when, point, error);
	}
	if (when->kind == TT_WHEN_SNAPSHOT ||
	    (!replica->is_replica &&
	     (when->kind == TT_WHEN_NOW || volume->guard_start.seq >= replica->last.point.seq))) {
		return tt_point_resolve_own(volume, when, reach, point, error);
	}
	if (when->kind == TT_WHEN_NOW) {
		*point = replica->last.point;
		return 0;
	}
	return (when->kind == TT_WHEN_SEQ ? resolve_seq : resolve_time)(volume, when, reach, point,
									error);
}
