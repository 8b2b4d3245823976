/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/totals.h"
#include "records/expiry.h"
#include "space/space.h"

#define LOOK_PERIOD (10 * TT_MSEC)
/* One step gives up at most this share of a small store. */
#define STEP_SHARE 256U
/* In random memory accesses, for each page that expires. */
#define PAGE_WORK 2U

struct tt_point
tt_retention_floor(const struct tt_space *space)
{
	const struct tt_history *history = space->history;
	uint64_t floor = space->policy.values[TT_MIN_RETENTION_SEC] * TT_SEC;

	return floor > history->now || space->protection.hold_count > 0 ?
		       history->window_start :
		       tt_point_of_time(history, history->now - floor);
}

uint64_t
tt_retention_pages_within_floor(const struct tt_space *space)
{
	return tt_pages_changed_from(space->history, tt_retention_floor(space).seq + 1);
}

uint64_t
tt_retention_pages_past_floor(const struct tt_space *space)
{
	return tt_pages_changed_from(space->history, 0) - tt_retention_pages_within_floor(space);
}

static bool
any_backlog(const struct tt_space *space)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		if (tt_volume_has_backlog(volume) || tt_volume_has_guard_backlog(volume)) {
			return true;
		}
	}
	return false;
}

bool
tt_retention_is_reclaiming(const struct tt_space *space)
{
	const struct tt_history *history = space->history;

	return space->retention.window_start.seq > history->window_start.seq ||
	       space->retention.guard_start.seq > history->guard_start.seq || any_backlog(space) ||
	       tt_walks_will_free(history);
}

bool
tt_retention_can_reclaim(const struct tt_space *space)
{
	return tt_retention_is_reclaiming(space) ||
	       tt_retention_floor(space).seq > space->history->window_start.seq;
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
	uint64_t oldest = tt_oldest_change_time(space->history);

	*wait = tt_sub_or_zero(oldest + floor, space->history->now);
	return oldest != TT_MAX_TIME;
}

/* The seq that the policy says has to go, however much room there is. */
static uint64_t
overdue_seq(const struct tt_space *space)
{
	const struct tt_history *history = space->history;
	uint64_t most = space->policy.values[TT_MAX_RETENTION_SEC] * TT_SEC, time;

	if (!space->policy.values[TT_KEEP_HISTORY]) {
		return history->seq;
	}
	if (most == 0 || !tt_clock_ago(&history->clock, history->now, most, &time)) {
		return 0;
	}
	return tt_point_of_time(history, time).seq;
}

static struct tt_point
next_window_start(const struct tt_space *space, uint32_t give_up)
{
	const struct tt_history *history = space->history;
	struct tt_point sent = space->retention.window_start;
	uint64_t seq = overdue_seq(space), floor;

	if (seq <= sent.seq && give_up == 0) {
		return sent;
	}
	floor = tt_retention_floor(space).seq;
	if (give_up > 0 && floor > sent.seq) {
		seq = spdk_max(seq,
			       tt_seq_after_pages(history, false, sent.seq, give_up, history->seq));
	}
	seq = spdk_min(seq, floor);
	return seq > sent.seq ? tt_point_of_seq(history, seq) : sent;
}

static void
expiry_done(struct tt_commit *commit, int status)
{
	struct tt_expiry *expiry = SPDK_CONTAINEROF(commit, struct tt_expiry, commit);
	struct tt_space *space = expiry->space;
	struct tt_retention *retention = &space->retention;

	retention->in_flight--;
	tt_resume(&space->history->store.pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
	if (expiry->reclaims) {
		tt_resume(&space->history->store.pauses, TT_PAUSE_FREEING_IN_FLIGHT);
	}
	retention->walk_in_flight &= !expiry->has_walk;
	/*
	 * With a backlog or a walk there is more to do now. Otherwise the next regular look will
	 * do.
	 */
	if (any_backlog(space) || expiry->has_walk) {
		retention->next_look = 0;
	}
}

static bool
send_expiry(struct tt_space *space, struct tt_point window_start, struct tt_point guard_start,
	    uint32_t reap, const struct tt_walk *walk)
{
	struct tt_history *history = space->history;
	struct tt_retention *retention = &space->retention;
	struct tt_expiry *expiry = &retention->expiries[retention->next];
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	*expiry = (struct tt_expiry){
		.commit = {.type = TT_RECORD_EXPIRE,
			   .work = reap * PAGE_WORK + walk->budget,
			   .done = expiry_done},
		.space = space,
		.reclaims = reap > 0,
		.has_walk = walk->volume != NULL,
	};
	tt_encode_expire(&out, window_start, guard_start, reap, walk);
	tt_commit_set_body(&expiry->commit, body, &out);
	if (!tt_record_try_append(history, &expiry->commit)) {
		return false;
	}
	retention->next = (retention->next + 1) % TT_EXPIRIES;
	retention->in_flight++;
	tt_pause(&history->store.pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
	if (expiry->reclaims) {
		tt_pause(&history->store.pauses, TT_PAUSE_FREEING_IN_FLIGHT);
	}
	if (expiry->has_walk) {
		space->walk_pace.last_volume = walk->volume->id;
	}
	retention->walk_in_flight |= expiry->has_walk;
	retention->window_start = window_start;
	retention->guard_start = guard_start;
	return true;
}

/* How many pages of the window to give up. While it is cheap, packing makes the room instead. */
static uint64_t
pages_to_give_up(const struct tt_space *space)
{
	struct tt_offer offer = space->collect_offers(space);

	if (offer.will_compress_cheaply) {
		return tt_capacity_memory_excess(space) +
		       (space->capacity.starved && tt_capacity_space_excess(space) == 0);
	}
	return spdk_max(tt_capacity_excess(space), offer.wants_expired);
}

/*
 * The guard yields only to a lack of room, once the window is at its floor and packing has had its
 * chance.
 */
static struct tt_point
next_guard_start(const struct tt_space *space, struct tt_point window_start, uint32_t step)
{
	bool yields = step > 0 && tt_guard_keeps_any(space) && tt_capacity_is_pressing(space) &&
		      window_start.seq >= tt_retention_floor(space).seq;

	if (space->protection.hold_count > 0) {
		return space->retention.guard_start;
	}
	return tt_guard_next_start(space, window_start, yields ? step : 0);
}

static bool
look(struct tt_space *space)
{
	struct tt_retention *retention = &space->retention;
	const struct tt_store *store = &space->history->store;
	uint32_t budget = store->env->slice / PAGE_WORK;
	uint32_t step = spdk_min(budget, tt_segments_capacity(store) / STEP_SHARE + 1);
	uint64_t excess = pages_to_give_up(space);
	bool backlog = any_backlog(space);
	struct tt_point window_start, guard_start;
	struct tt_walk walk = {0};

	/* The window may still move. Its versions are dropped later. */
	if (tt_is_paused(&store->pauses, TT_WORK_FREEING)) {
		window_start = next_window_start(space, 0);
		return window_start.seq > retention->window_start.seq &&
		       retention->in_flight == 0 &&
		       send_expiry(space, window_start, next_guard_start(space, window_start, 0), 0,
				   &walk);
	}
	if (!retention->walk_in_flight) {
		walk = tt_walk_plan(space, tt_capacity_excess(space) > 0);
	}
	/* What has expired already is freed before any more of the window is given up. */
	if (backlog || excess <= (uint64_t)retention->in_flight * step) {
		step = 0;
	}
	window_start = next_window_start(space, step);
	guard_start = next_guard_start(space, window_start, step);
	if (window_start.seq == retention->window_start.seq &&
	    guard_start.seq == retention->guard_start.seq && !backlog && walk.volume == NULL) {
		return false;
	}
	return send_expiry(space, window_start, guard_start, budget, &walk);
}

bool
tt_retention_poll(struct tt_space *space)
{
	struct tt_history *history = space->history;
	struct tt_retention *retention = &space->retention;
	bool is_writing = space->capacity.pending_versions > 0 || space->capacity.starved ||
			  history->seq != retention->seq_seen;
	bool progress = false;

	retention->seq_seen = history->seq;

	if (history->now < retention->next_look && !(is_writing && pages_to_give_up(space) > 0)) {
		return false;
	}
	if (tt_is_paused(&history->store.pauses, TT_WORK_EXPIRY)) {
		return false;
	}
	while (retention->in_flight < TT_EXPIRIES && look(space)) {
		progress = true;
	}
	retention->next_look = history->now + LOOK_PERIOD;
	return progress;
}
