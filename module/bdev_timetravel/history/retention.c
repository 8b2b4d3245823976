/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

#define LOOK_PERIOD (10 * TT_MSEC)
/* One step gives up at most this share of a small store. */
#define STEP_SHARE 256U
/* In random memory accesses, for each page that expires. */
#define PAGE_WORK 2U

/* A change's first page stands for the rest, whose versions were made next to it. */
static void
prefetch_batch(const struct tt_volume *volume, const struct tt_changes *changes)
{
	uint32_t count = spdk_min(tt_changes_count(changes), TT_EXPIRY_BATCH);
	uint64_t pages[TT_EXPIRY_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		pages[i] = tt_changes_get(changes, changes->first + i).page;
	}
	tt_versions_prefetch_oldest(volume, pages, count);
}

static bool
ends_its_second(const struct tt_changes *changes, const struct tt_change *change)
{
	return tt_changes_count(changes) == 0 ||
	       tt_changes_get(changes, changes->first).time / TT_SEC != change->time / TT_SEC;
}

static uint32_t
reap_change(struct tt_volume *volume, struct tt_changes *changes)
{
	struct tt_change change = tt_changes_get(changes, changes->first);
	bool guards = false;

	if (changes->first % TT_EXPIRY_BATCH == 0) {
		prefetch_batch(volume, changes);
	}
	for (uint32_t i = 0; i < change.count; i++) {
		guards |= tt_versions_expire(volume, change.page + i, change.seq);
	}
	tt_volume_drop_change(volume, changes);
	if (change.seq > volume->history->guard_horizon.seq &&
	    (guards || ends_its_second(changes, &change))) {
		tt_volume_list_change(volume, &volume->guards, &change);
	}
	return change.count;
}

static uint32_t
reap_volume(struct tt_volume *volume, uint32_t budget)
{
	uint32_t work = 0;

	while (work < budget && tt_volume_has_guard_backlog(volume)) {
		work += reap_change(volume, &volume->guards);
	}
	while (work < budget && tt_volume_has_backlog(volume)) {
		work += reap_change(volume, &volume->changes);
	}
	return work;
}

void
tt_retention_reclaim(struct tt_history *history, uint32_t reap, const struct tt_chore *chore)
{
	struct tt_volume *volume;
	uint32_t work = 0;

	history->most_written_pages = 0;
	TAILQ_FOREACH(volume, &history->volumes, link) {
		work += reap_volume(volume, tt_sub_or_zero(reap, work));
		history->most_written_pages =
			spdk_max(history->most_written_pages, volume->written_pages);
	}
	history->store.checkpoint.work += work;
	if (chore->volume != NULL) {
		tt_chore_do(chore);
	}
	tt_capacity_restore_reserve(history);
}

struct tt_point
tt_retention_floor(const struct tt_history *history)
{
	uint64_t floor = history->policy.values[TT_MIN_RETENTION_SEC] * TT_SEC;

	return floor > history->now || history->protection.hold_count > 0 ?
		       history->horizon :
		       tt_point_of_time(history, history->now - floor);
}

static uint64_t
pages_changed_from(const struct tt_history *history, uint64_t seq)
{
	const struct tt_volume *volume;
	uint64_t pages = 0;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		pages += tt_changes_pages_from(&volume->changes,
					       tt_changes_seek(&volume->changes, seq, 0));
	}
	return pages;
}

uint64_t
tt_retention_pages_within_floor(const struct tt_history *history)
{
	return pages_changed_from(history, tt_retention_floor(history).seq + 1);
}

uint64_t
tt_retention_pages_past_floor(const struct tt_history *history)
{
	return pages_changed_from(history, 0) - tt_retention_pages_within_floor(history);
}

static bool
any_backlog(const struct tt_history *history)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (tt_volume_has_backlog(volume) || tt_volume_has_guard_backlog(volume)) {
			return true;
		}
	}
	return false;
}

bool
tt_retention_is_reclaiming(const struct tt_history *history)
{
	return history->retention.horizon.seq > history->horizon.seq ||
	       history->retention.guard_horizon.seq > history->guard_horizon.seq ||
	       any_backlog(history) || tt_chores_will_free(history);
}

bool
tt_retention_can_reclaim(const struct tt_history *history)
{
	return tt_retention_is_reclaiming(history) ||
	       tt_retention_floor(history).seq > history->horizon.seq;
}

bool
tt_retention_can_sacrifice(const struct tt_history *history)
{
	return (history->protection.hold_count == 0 && tt_guard_keeps_any(history)) ||
	       tt_sentry_can_yield(history);
}

bool
tt_retention_next_expiry(const struct tt_history *history, uint64_t *wait)
{
	uint64_t floor = history->policy.values[TT_MIN_RETENTION_SEC] * TT_SEC;
	uint64_t oldest = TT_MAX_TIME;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		const struct tt_changes *changes = &volume->changes;

		if (tt_changes_count(changes) > 0) {
			oldest = spdk_min(oldest, tt_changes_get(changes, changes->first).time);
		}
	}
	*wait = tt_sub_or_zero(oldest + floor, history->now);
	return oldest != TT_MAX_TIME;
}

/* The seq that the policy says has to go, however much room there is. */
static uint64_t
overdue_seq(const struct tt_history *history)
{
	uint64_t most = history->policy.values[TT_MAX_RETENTION_SEC] * TT_SEC, time;

	if (!history->policy.values[TT_KEEP_HISTORY]) {
		return history->seq;
	}
	if (most == 0 || !tt_clock_ago(&history->clock, history->now, most, &time)) {
		return 0;
	}
	return tt_point_of_time(history, time).seq;
}

/* The seq at which some volume has changed that many pages since the last horizon sent. */
static uint64_t
seq_after_pages(const struct tt_history *history, uint32_t pages)
{
	uint64_t seq = history->seq;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		seq = tt_changes_seq_after_pages(&volume->changes, history->retention.horizon.seq,
						 pages, seq);
	}
	return seq;
}

static struct tt_point
next_horizon(const struct tt_history *history, uint32_t give_up)
{
	struct tt_point sent = history->retention.horizon;
	uint64_t seq = overdue_seq(history), floor;

	if (seq <= sent.seq && give_up == 0) {
		return sent;
	}
	floor = tt_retention_floor(history).seq;
	if (give_up > 0 && floor > sent.seq) {
		seq = spdk_max(seq, seq_after_pages(history, give_up));
	}
	seq = spdk_min(seq, floor);
	return seq > sent.seq ? tt_point_of_seq(history, seq) : sent;
}

static void
expiry_done(struct tt_commit *commit, int status)
{
	struct tt_expiry *expiry = SPDK_CONTAINEROF(commit, struct tt_expiry, commit);
	struct tt_history *history = expiry->history;
	struct tt_retention *retention = &history->retention;

	retention->in_flight--;
	retention->reclaiming -= expiry->reclaims;
	retention->chore_in_flight &= !expiry->has_chore;
	/* There may be more to do. A window that only follows the writes can wait its turn. */
	if (any_backlog(history) || expiry->has_chore) {
		retention->next_look = 0;
	}
}

static bool
send_expiry(struct tt_history *history, struct tt_point horizon, struct tt_point guard_horizon,
	    uint32_t reap, const struct tt_chore *chore)
{
	struct tt_retention *retention = &history->retention;
	struct tt_expiry *expiry = &retention->expiries[retention->next];
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	*expiry = (struct tt_expiry){
		.commit = {.type = TT_RECORD_EXPIRE,
			   .work = reap * PAGE_WORK + chore->budget,
			   .done = expiry_done},
		.history = history,
		.reclaims = reap > 0,
		.has_chore = chore->volume != NULL,
	};
	tt_encode_expire(&out, horizon, guard_horizon, reap, chore);
	tt_commit_set_body(&expiry->commit, body, &out);
	if (!tt_record_try_append(history, &expiry->commit)) {
		return false;
	}
	retention->next = (retention->next + 1) % TT_EXPIRIES;
	retention->in_flight++;
	retention->reclaiming += expiry->reclaims;
	retention->chore_in_flight |= expiry->has_chore;
	retention->horizon = horizon;
	retention->guard_horizon = guard_horizon;
	return true;
}

/* How many pages of the window to give up. While it is cheap, packing makes the room instead. */
static uint64_t
pages_to_give_up(const struct tt_history *history)
{
	if (tt_packer_will_free_cheaply(history)) {
		return tt_capacity_memory_excess(history) +
		       (history->capacity.starved && tt_capacity_space_excess(history) == 0);
	}
	return spdk_max(
		tt_capacity_excess(history),
		spdk_max(tt_overhead_excess(history), tt_capacity_unpacking_excess(history)));
}

/* The guard yields only to a lack of room, once the window is at its floor and packing has had its
 * chance. */
static struct tt_point
next_guard_horizon(const struct tt_history *history, struct tt_point horizon, uint32_t step)
{
	bool yields = step > 0 && tt_guard_keeps_any(history) && tt_capacity_is_pressing(history) &&
		      horizon.seq >= tt_retention_floor(history).seq;

	if (history->protection.hold_count > 0) {
		return history->retention.guard_horizon;
	}
	return tt_guard_next_horizon(history, horizon, yields ? step : 0);
}

static bool
look(struct tt_history *history)
{
	struct tt_retention *retention = &history->retention;
	const struct tt_store *store = &history->store;
	uint32_t budget = store->env->slice / PAGE_WORK;
	uint32_t step = spdk_min(budget, tt_segments_capacity(store) / STEP_SHARE + 1);
	uint64_t excess = pages_to_give_up(history);
	bool backlog = any_backlog(history);
	struct tt_point horizon, guard_horizon;
	struct tt_chore chore = {0};

	/* The window may move during a checkpoint, but the versions must stay until it is saved. */
	if (store->checkpoint.stage == TT_CHECKPOINT_SAVING) {
		horizon = next_horizon(history, 0);
		return horizon.seq > retention->horizon.seq && retention->in_flight == 0 &&
		       send_expiry(history, horizon, next_guard_horizon(history, horizon, 0), 0,
				   &chore);
	}
	if (!retention->chore_in_flight) {
		chore = tt_chore_plan(history, tt_capacity_excess(history) > 0);
	}
	/* What is already free for the taking goes before any more of the window does. */
	if (backlog || excess <= (uint64_t)retention->in_flight * step) {
		step = 0;
	}
	horizon = next_horizon(history, step);
	guard_horizon = next_guard_horizon(history, horizon, step);
	if (horizon.seq == retention->horizon.seq &&
	    guard_horizon.seq == retention->guard_horizon.seq && !backlog && chore.volume == NULL) {
		return false;
	}
	return send_expiry(history, horizon, guard_horizon, budget, &chore);
}

bool
tt_retention_poll(struct tt_history *history)
{
	struct tt_retention *retention = &history->retention;
	bool is_writing = history->capacity.pending_versions > 0 || history->capacity.starved ||
			  history->seq != retention->seq_seen;
	bool progress = false;

	retention->seq_seen = history->seq;

	if (history->now < retention->next_look && !tt_tasks_want_fresh_state(&history->tasks) &&
	    !(is_writing && pages_to_give_up(history) > 0)) {
		return false;
	}
	if (tt_tasks_hold_expiry(&history->tasks) || tt_checkpoint_is_due(&history->store)) {
		return false;
	}
	while (retention->in_flight < TT_EXPIRIES && look(history)) {
		progress = true;
	}
	retention->next_look = history->now + LOOK_PERIOD;
	return progress;
}
