/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/retention.h"

#include "index/changes.h"
#include "index/stamps.h"
#include "records/pin_records.h"
#include "space/followers.h"
#include "space/shares.h"
#include "space/space.h"

#define LOOK_PERIOD (10 * TT_MSEC)
/* While a write waits for room. */
#define HASTY_LOOK_PERIOD UINT64_C(200)
/* Each step makes expiry rewrite the oldest layer, so it gives up at least this share of the store,
 * or of a quota. */
#define STEP_SHARE 256U
#define QUOTA_STEP_SHARE 64U
#define AGED_TOGETHER 64U

static struct tt_point
later_of(struct tt_point a, struct tt_point b)
{
	return b.seq > a.seq ? b : a;
}

/* A replica's window starts at a stamp, so that its oldest point is whole. */
static struct tt_point
whole_point(const struct tt_volume *volume, struct tt_point point, int *status)
{
	int rc = point.seq > volume->window_start.seq ? tt_stamp_snap(volume, &point) : 0;

	if (rc != 0 && status != NULL) {
		*status = rc;
	}
	return later_of(volume->window_start, point);
}

struct tt_point
tt_retention_floor_of(const struct tt_space *space, const struct tt_volume *volume,
		      uint64_t seconds, int *status)
{
	uint64_t now = space->history->now;

	if (seconds * TT_SEC > now || space->protection.hold_count > 0 || volume->deleted) {
		return volume->window_start;
	}
	return whole_point(
		volume,
		tt_point_own(volume, (struct tt_point){TT_MAX_SEQ, now - seconds * TT_SEC}, status),
		status);
}

struct tt_point
tt_retention_floor(const struct tt_space *space, const struct tt_volume *volume, int *status)
{
	return tt_retention_floor_of(space, volume,
				     tt_setting_of(space, volume, TT_MIN_RETENTION_SEC), status);
}

uint64_t
tt_retention_pages_past_floor(const struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_volume *volume;
	uint64_t pages = 0;

	TT_FOREACH_PAYER(volume, space, owner) {
		pages += tt_sub_or_zero(
			tt_volume_changed_pages(volume, volume->window_start.seq, NULL),
			tt_volume_changed_pages(volume, tt_retention_floor(space, volume, NULL).seq,
						NULL));
	}
	return pages;
}

struct tt_garbage_total
tt_retention_garbage(const struct tt_space *space, const struct tt_volume *owner)
{
	struct tt_garbage_total total = {0};
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		tt_garbage_add(&total, volume);
	}
	return total;
}

static bool
is_reclaiming(const struct tt_space *space, const struct tt_volume *volume)
{
	const struct tt_scheduler *scheduler = &space->scheduler;
	struct tt_garbage_total garbage = {0};

	tt_garbage_add(&garbage, volume);
	return garbage.pages > 0 || space->tenants[volume->id].is_moving ||
	       (scheduler->stage == TT_SCHEDULER_COMMITTING &&
		scheduler->chore == TT_CHORE_EXPIRY && space->editor->edit.volume == volume);
}

bool
tt_retention_is_reclaiming(const struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		if (is_reclaiming(space, volume)) {
			return true;
		}
	}
	return false;
}

bool
tt_retention_is_reclaiming_any(const struct tt_space *space)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		if (is_reclaiming(space, volume)) {
			return true;
		}
	}
	return false;
}

bool
tt_retention_is_thwarted(const struct tt_space *space, const struct tt_volume *owner)
{
	struct tt_garbage_total garbage = tt_retention_garbage(space, owner);

	return garbage.pages == 0 && garbage.unread_rows > 0 &&
	       garbage.unread_rows >= tt_capacity_excess(space, owner);
}

bool
tt_retention_can_reclaim(const struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		int status = 0;

		if (is_reclaiming(space, volume) ||
		    tt_retention_floor(space, volume, &status).seq > volume->window_start.seq ||
		    status == -EINPROGRESS) {
			return true;
		}
	}
	return false;
}

bool
tt_retention_can_sacrifice(const struct tt_space *space, const struct tt_volume *owner)
{
	return (space->protection.hold_count == 0 &&
		(tt_guard_keeps_any(space, owner) || tt_transfers_keep_any(space, owner))) ||
	       space->collect_offers(space, owner).can_give_up;
}

struct tt_point
tt_retention_point_at(struct tt_space *space, uint64_t time, int *status)
{
	struct tt_retention *retention = &space->retention;
	uint32_t count = spdk_min(retention->found_count, SPDK_COUNTOF(retention->found)), i = 0;
	struct tt_found_point *found;

	while (i < count && retention->found[i].time != time) {
		i++;
	}
	found = &retention->found[i < count ? i :
					      retention->found_count++ %
						      SPDK_COUNTOF(retention->found)];
	if (i == count) {
		*found = (struct tt_found_point){.time = time};
		found->point = tt_point_in_store(space->history, time, &found->status);
	}
	*status = found->status == -EINPROGRESS ? found->status : *status;
	return found->point;
}

/* The point that the policy says has to go, however much room there is. It moves on even while the
 * volume is idle. */
static struct tt_point
overdue_point(struct tt_space *space, const struct tt_volume *volume, int *status)
{
	const struct tt_history *history = space->history;
	uint64_t most = tt_setting_of(space, volume, TT_MAX_RETENTION_SEC) * TT_SEC,
		 time = TT_MAX_TIME;
	uint64_t floor = tt_setting_of(space, volume, TT_MIN_RETENTION_SEC) * TT_SEC;

	if (floor > history->now || volume->window_start.seq == history->seq ||
	    (space->policy.values[TT_KEEP_HISTORY] &&
	     (most == 0 || !tt_clock_ago(&history->clock, history->now, most, &time)))) {
		return (struct tt_point){0};
	}
	return tt_retention_point_at(space, spdk_min(time, history->now - floor), status);
}

/* One of its own changes if possible, since only that has a time that holds for other volumes too.
 */
static struct tt_point
point_after_pages(const struct tt_volume *volume, uint64_t pages, struct tt_point limit,
		  int *status)
{
	struct tt_point start = volume->window_start;
	uint64_t seq = tt_seq_after_pages(volume, start.seq, pages, limit.seq);
	struct tt_point own = tt_point_own(volume, (struct tt_point){seq, TT_MAX_TIME}, status);
	struct tt_point point = whole_point(
		volume, own.seq > start.seq ? own : (struct tt_point){seq, start.time}, status);
	struct tt_stamp next;

	if (point.seq > start.seq) {
		return point;
	}
	/* Those pages are all in one change that a replica received. */
	*status = tt_stamp_after(volume, seq, &next) == -EINPROGRESS ? -EINPROGRESS : *status;
	return next.kind != TT_STAMP_NONE && next.point.seq < limit.seq ? next.point : limit;
}

static struct tt_point
next_window_start(struct tt_space *space, const struct tt_volume *volume, int *status)
{
	const struct tt_tenant *tenant = &space->tenants[volume->id];
	uint64_t share = tenant->window_share;
	struct tt_point next = whole_point(
		volume, tt_followers_limit(volume, overdue_point(space, volume, status)), status);
	struct tt_point floor = share > 0 ? tt_retention_floor(space, volume, status) : next;

	if (share > 0 && !tenant->passes_followers) {
		floor = whole_point(volume, tt_followers_limit(volume, floor), status);
	}
	if (floor.seq <= next.seq) {
		return next;
	}
	return later_of(next, share == TT_WHOLE_SHARE ?
				      floor :
				      point_after_pages(volume, share, floor, status));
}

/* -EINPROGRESS if it should look again soon. A failure to read only makes the points earlier. */
static int
move_volume(struct tt_space *space, const struct tt_volume *volume, struct tt_encoder *out)
{
	struct tt_tenant *tenant = &space->tenants[volume->id];
	struct tt_point window_start, guard_start;
	int status = 0;

	if (volume->deleted || space->protection.hold_count > 0) {
		return 0;
	}
	window_start = next_window_start(space, volume, &status);
	guard_start =
		tt_guard_next_start(space, volume, window_start, tenant->guard_share, &status);
	if (status == -EINPROGRESS || tt_encoder_room(out) < TT_EXPIRE_ENTRY_SIZE) {
		return -EINPROGRESS;
	}
	tenant->is_moving = window_start.seq != volume->window_start.seq ||
			    guard_start.seq != volume->guard_start.seq;
	if (tenant->is_moving) {
		tt_encode_expire(out, volume, window_start, guard_start);
	}
	return 0;
}

/* How many pages of the windows the store should give up. While it is cheap, packing makes the room
 * instead. */
static uint64_t
pages_to_give_up(const struct tt_space *space)
{
	struct tt_offer offer = space->collect_offers(space, NULL);

	/* An upgrade's batches take more room than they will once they are sealed. */
	if (space->history->unsealed.upgraded > 0 && !space->capacity.starved) {
		return 0;
	}
	if (offer.will_compress_cheaply && !tt_capacity_is_desperate(space, NULL)) {
		return space->capacity.starved && tt_capacity_space_excess(space, NULL) == 0;
	}
	return spdk_max(tt_capacity_excess(space, NULL), offer.wants_expired);
}

/* What has expired already counts before any more is given up. */
static int
take_step(struct tt_space *space, const struct tt_volume *owner, uint64_t excess)
{
	struct tt_garbage_total garbage =
		excess > 0 ? tt_retention_garbage(space, owner) : (struct tt_garbage_total){0};
	uint64_t least = owner != NULL ? tt_quota_of(space, owner) / QUOTA_STEP_SHARE :
					 tt_segments_capacity(&space->history->store) / STEP_SHARE;

	excess = tt_sub_or_zero(tt_sub_or_zero(excess, garbage.pages), garbage.unread_rows);
	return excess > 0 ? tt_share_out(space, owner, spdk_max(excess, least)) : 0;
}

static int
encode_moves(struct tt_space *space, uint64_t excess, struct tt_encoder *out)
{
	struct tt_retention *retention = &space->retention;
	uint32_t count = space->history->volume_count, place = 0;
	int rc = take_step(space, NULL, excess);
	const struct tt_volume *volume;

	retention->found_count = 0;
	retention->next_volume = (retention->next_volume + AGED_TOGETHER) % count;
	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		struct tt_tenant *tenant = &space->tenants[volume->id];
		bool has_turn = (place++ + count - retention->next_volume) % count < AGED_TOGETHER;

		if (tenant->is_short &&
		    take_step(space, volume, tt_capacity_excess(space, volume)) != 0) {
			rc = -EINPROGRESS;
		}
		if ((has_turn || tenant->window_share > 0 || tenant->guard_share > 0) &&
		    move_volume(space, volume, out) != 0) {
			rc = -EINPROGRESS;
		}
		tenant->window_share = tenant->guard_share = 0;
		tenant->passes_followers = false;
	}
	return rc;
}

static void
end_moves(struct tt_space *space)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		space->tenants[volume->id].is_moving = false;
	}
}

static void
committed(struct tt_commit *commit, int status)
{
	struct tt_space *space = SPDK_CONTAINEROF(commit, struct tt_space, retention.commit);

	end_moves(space);
	space->retention.in_flight = false;
	space->retention.is_waiting |= commit->type != TT_RECORD_EXPIRE;
	space->scheduler.next_look = 0;
	tt_resume(&space->history->store.pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
}

/* -EINPROGRESS if it should look again soon. */
static int
look(struct tt_space *space, uint64_t excess)
{
	struct tt_retention *retention = &space->retention;
	uint8_t body[TT_SMALL_BODY + TT_MAX_VOLUMES * TT_SNAPSHOTS_ENTRY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int type = tt_transfers_encode_yield(space, &out) ? TT_RECORD_TRANSFER :
							    tt_keeper_look(space, &out),
	    rc = type == 0 ? encode_moves(space, excess, &out) : spdk_min(type, 0);

	if (out.next == body) {
		return rc;
	}
	retention->commit =
		(struct tt_commit){.type = type != 0 ? type : TT_RECORD_EXPIRE, .done = committed};
	tt_commit_set_body(&retention->commit, body, &out);
	retention->in_flight = tt_record_try_append(space->history, &retention->commit);
	if (retention->in_flight) {
		tt_pause(&space->history->store.pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
	} else {
		end_moves(space);
	}
	return rc;
}

static void
look_at_quotas(struct tt_space *space)
{
	const struct tt_volume *volume;

	tt_quotas_update(space);
	space->quotas.any_is_cornered = false;
	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		struct tt_tenant *tenant = &space->tenants[volume->id];

		tenant->is_short = tt_capacity_excess(space, volume) > 0;
		tenant->is_cornered = tenant->is_short && !tt_retention_can_reclaim(space, volume);
		space->quotas.any_is_cornered |= tenant->is_cornered;
	}
}

bool
tt_retention_poll(struct tt_space *space)
{
	struct tt_history *history = space->history;
	struct tt_retention *retention = &space->retention;
	bool is_hasty = (space->capacity.starved || tt_quota_is_starved(space, NULL)) &&
			history->now >= retention->last_look + HASTY_LOOK_PERIOD;
	uint64_t excess;

	if (retention->in_flight ||
	    (history->now < retention->next_look && !is_hasty && !retention->is_waiting)) {
		return false;
	}
	look_at_quotas(space);
	excess = pages_to_give_up(space);
	retention->is_short = excess > 0;
	retention->is_waiting = !tt_is_paused(&history->store.pauses, TT_WORK_EXPIRY) &&
				!history->store.failed && look(space, excess) == -EINPROGRESS;
	retention->last_look = history->now;
	retention->next_look = history->now + LOOK_PERIOD;
	return retention->in_flight;
}
