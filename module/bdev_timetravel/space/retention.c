/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/retention.h"

#include "index/changes.h"
#include "space/garbage.h"
#include "space/guard_window.h"
#include "space/space.h"

#define LOOK_PERIOD (10 * TT_MSEC)
/* While a write waits for room. */
#define HASTY_LOOK_PERIOD UINT64_C(200)
/* Each step makes expiry rewrite the oldest layer, so it gives up at least this share of the store.
 */
#define STEP_SHARE 256U

struct tt_point
tt_retention_floor(const struct tt_space *space, int *status)
{
	const struct tt_history *history = space->history;
	uint64_t floor = space->policy.values[TT_MIN_RETENTION_SEC] * TT_SEC;

	return floor > history->now || space->protection.hold_count > 0 ?
		       history->window_start :
		       tt_point_of_time(history, history->now - floor, status);
}

uint64_t
tt_retention_pages_within_floor(const struct tt_space *space)
{
	return tt_changed_pages(space->history, tt_retention_floor(space, NULL).seq);
}

uint64_t
tt_retention_pages_past_floor(const struct tt_space *space)
{
	return tt_sub_or_zero(tt_changed_pages(space->history, space->history->window_start.seq),
			      tt_retention_pages_within_floor(space));
}

bool
tt_retention_is_reclaiming(const struct tt_space *space)
{
	return space->retention.in_flight || tt_garbage_total(space->history).pages > 0 ||
	       (space->scheduler.stage == TT_SCHEDULER_COMMITTING &&
		space->scheduler.chore == TT_CHORE_EXPIRY);
}

bool
tt_retention_is_thwarted(const struct tt_space *space)
{
	struct tt_garbage_total garbage = tt_garbage_total(space->history);

	return garbage.pages == 0 && garbage.unread_rows > 0 &&
	       garbage.unread_rows >= tt_capacity_excess(space);
}

bool
tt_retention_can_reclaim(const struct tt_space *space)
{
	int status = 0;

	return tt_retention_is_reclaiming(space) ||
	       tt_retention_floor(space, &status).seq > space->history->window_start.seq ||
	       status == -EINPROGRESS;
}

bool
tt_retention_can_sacrifice(const struct tt_space *space)
{
	return (space->protection.hold_count == 0 && tt_guard_keeps_any(space)) ||
	       space->collect_offers(space).can_give_up;
}

bool
tt_retention_next_expiry(const struct tt_space *space, uint64_t *wait)
{
	uint64_t floor = space->policy.values[TT_MIN_RETENTION_SEC] * TT_SEC;
	uint64_t oldest = tt_first_change_time(space->history, space->history->window_start);

	*wait = tt_sub_or_zero(oldest + floor, space->history->now);
	return oldest != TT_MAX_TIME;
}

/* The seq that the policy says has to go, however much room there is. */
static uint64_t
overdue_seq(const struct tt_space *space, int *status)
{
	const struct tt_history *history = space->history;
	uint64_t most = space->policy.values[TT_MAX_RETENTION_SEC] * TT_SEC, time;

	if (!space->policy.values[TT_KEEP_HISTORY]) {
		return history->seq;
	}
	if (most == 0 || !tt_clock_ago(&history->clock, history->now, most, &time)) {
		return 0;
	}
	return tt_point_of_time(history, time, status).seq;
}

static struct tt_point
next_window_start(const struct tt_space *space, uint64_t give_up, int *status)
{
	struct tt_history *history = space->history;
	struct tt_point start = history->window_start;
	uint64_t seq = overdue_seq(space, status), floor;

	if (seq <= start.seq && give_up == 0) {
		return start;
	}
	floor = tt_retention_floor(space, status).seq;
	if (give_up > 0 && floor > start.seq) {
		seq = spdk_max(seq, tt_seq_after_pages(history, start.seq, give_up, floor));
	}
	seq = spdk_min(seq, floor);
	return seq > start.seq ? tt_point_of_seq(history, seq, status) : start;
}

/* How many pages of the window to give up. While it is cheap, packing makes the room instead. */
static uint64_t
pages_to_give_up(const struct tt_space *space)
{
	struct tt_offer offer = space->collect_offers(space);

	/* An upgrade's batches take more room than they will once they are sealed. */
	if (space->history->unsealed.upgraded > 0 && !space->capacity.starved) {
		return 0;
	}
	if (offer.will_compress_cheaply && !tt_capacity_is_desperate(space)) {
		return space->capacity.starved && tt_capacity_space_excess(space) == 0;
	}
	return spdk_max(tt_capacity_excess(space), offer.wants_expired);
}

/* What has expired already counts before any more is given up. */
static uint64_t
next_step(const struct tt_space *space, uint64_t excess)
{
	struct tt_garbage_total garbage =
		excess > 0 ? tt_garbage_total(space->history) : (struct tt_garbage_total){0};

	excess = tt_sub_or_zero(tt_sub_or_zero(excess, garbage.pages), garbage.unread_rows);
	return excess == 0 ?
		       0 :
		       spdk_max(excess, tt_segments_capacity(&space->history->store) / STEP_SHARE);
}

/* The guard yields only to a lack of room, once the window is at its floor and packing has had its
 * chance. */
static struct tt_point
next_guard_start(const struct tt_space *space, struct tt_point window_start, uint64_t step,
		 int *status)
{
	bool yields = step > 0 && tt_guard_keeps_any(space) && tt_capacity_is_pressing(space) &&
		      window_start.seq >= tt_retention_floor(space, status).seq;

	/* The window's own step may be enough. */
	if (yields && window_start.seq > space->history->window_start.seq) {
		step = tt_sub_or_zero(
			step, tt_sub_or_zero(tt_changed_pages(space->history,
							      space->history->window_start.seq),
					     tt_changed_pages(space->history, window_start.seq)));
	}
	if (space->protection.hold_count > 0) {
		return space->history->guard_start;
	}
	return tt_guard_next_start(space, window_start, yields ? step : 0, status);
}

static void
expired(struct tt_commit *commit, int status)
{
	struct tt_space *space = SPDK_CONTAINEROF(commit, struct tt_space, retention.commit);

	space->retention.in_flight = false;
	space->scheduler.next_look = 0;
	tt_resume(&space->history->store.pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
}

/* -EINPROGRESS if it should look again soon. A failure to read only makes the points earlier. */
static int
look(struct tt_space *space, uint64_t excess)
{
	struct tt_retention *retention = &space->retention;
	struct tt_history *history = space->history;
	uint64_t step = next_step(space, excess);
	int status = 0;
	struct tt_point window_start = next_window_start(space, step, &status);
	struct tt_point guard_start = next_guard_start(space, window_start, step, &status);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (status == -EINPROGRESS) {
		return status;
	}
	if (window_start.seq == history->window_start.seq &&
	    guard_start.seq == history->guard_start.seq) {
		return 0;
	}
	retention->commit = (struct tt_commit){.type = TT_RECORD_EXPIRE, .done = expired};
	tt_encode_expire(&out, window_start, guard_start);
	tt_commit_set_body(&retention->commit, body, &out);
	retention->in_flight = tt_record_try_append(history, &retention->commit);
	if (retention->in_flight) {
		tt_pause(&history->store.pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
	}
	return 0;
}

bool
tt_retention_poll(struct tt_space *space)
{
	struct tt_history *history = space->history;
	struct tt_retention *retention = &space->retention;
	uint64_t excess;

	if (retention->in_flight ||
	    (history->now < retention->next_look && !retention->is_waiting)) {
		return false;
	}
	excess = pages_to_give_up(space);
	retention->is_short = excess > 0;
	retention->is_waiting = !tt_is_paused(&history->store.pauses, TT_WORK_EXPIRY) &&
				!history->store.failed && look(space, excess) == -EINPROGRESS;
	retention->next_look =
		history->now + (space->capacity.starved ? HASTY_LOOK_PERIOD : LOOK_PERIOD);
	return retention->in_flight;
}
