/* SPDX-License-Identifier: BSD-3-Clause */

#include "dedup/pass.h"

#include "index/map_walk.h"

/* In one poll. */
#define WALKED_ROWS 64U
#define FREED_CHUNKS 32U
/* What the pace charges for a row that is walked past. */
#define ROW_BYTES 64U
/* How much unused rate may be saved up. */
#define RATE_SLACK TT_MSEC
#define LOOK_PERIOD TT_MSEC
/* In microseconds, after each slice. */
#define REST_FOR_GUESTS 100U

static void
charge(struct tt_dedup *dedup, uint64_t bytes)
{
	dedup->next_time =
		spdk_max(dedup->next_time, tt_sub_or_zero(dedup->history->now, RATE_SLACK)) +
		tt_policy_background_time(&dedup->space->policy, bytes);
	if (dedup->history->store.guests_go_first) {
		dedup->next_time =
			spdk_max(dedup->next_time, dedup->history->now + REST_FOR_GUESTS);
	}
}

static void
fail(struct tt_dedup *dedup, const char *failure)
{
	if (dedup->report.state == TT_DEDUP_READING) {
		dedup->report.state = TT_DEDUP_STOPPING;
		dedup->report.failure = failure;
		tt_log(dedup->history->store.env, SPDK_LOG_ERROR,
		       "deduplication has stopped, because %s", failure);
	}
}

static void
fail_as_stuck(struct tt_dedup *dedup)
{
	fail(dedup,
	     "it must wait for work on the index, which is out of room or cannot read a part of it. The log says which");
}

/* Its pages would seem shared. An import, for one, goes through a volume that it then deletes. */
static bool
is_freeing_a_volume(const struct tt_history *history)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (volume->deleted && volume->is_sweeping) {
			return true;
		}
	}
	return false;
}

static bool
await_index(struct tt_dedup *dedup)
{
	if (tt_scheduler_ask_for_seals(dedup->space, NULL, dedup->seq) &&
	    !is_freeing_a_volume(dedup->history)) {
		dedup->report.total = dedup->history->store.contents.live_holders;
		dedup->stage = TT_DEDUP_BEGINS_ROUND;
	} else if (tt_scheduler_is_stuck(dedup->space)) {
		fail_as_stuck(dedup);
	}
	dedup->next_time = dedup->history->now + LOOK_PERIOD;
	return false;
}

static bool
begin_round(struct tt_dedup *dedup)
{
	if (tt_originals_close(&dedup->originals, FREED_CHUNKS)) {
		tt_originals_open(&dedup->originals, dedup->history);
		dedup->place = dedup->restart;
		dedup->has_next_round = false;
		dedup->matches.count = 0;
		dedup->report.rounds++;
		dedup->stage = TT_DEDUP_WALKS;
	}
	return true;
}

static void
visit(struct tt_dedup *dedup, const struct tt_row *row)
{
	const struct tt_contents *contents = &dedup->history->store.contents;
	uint64_t original;

	if (tt_row_form(row) != TT_RAW || (tt_content_count(contents, row->content, TT_HOLDERS) ==
					   1) != dedup->place.takes_unshared) {
		return;
	}
	original = tt_originals_get(&dedup->originals, row->extra);
	if (original != 0 && tt_original_is_usable(dedup->history, original)) {
		if (dedup->place.takes_unshared && original != row->content) {
			dedup->matches.list[dedup->matches.count++] = (struct tt_match){
				row->page, row->content, original, .crc = row->extra};
			/* No later round will take it for unshared. */
			dedup->report.checked +=
				dedup->has_next_round && dedup->restart.takes_unshared;
		}
	} else if (!tt_originals_set(&dedup->originals, row->extra, row->content) &&
		   !dedup->has_next_round) {
		dedup->has_next_round = true;
		dedup->restart = dedup->place;
		dedup->restart.page = row->page;
	}
	dedup->report.checked += !dedup->has_next_round;
}

static bool
walk_rows(struct tt_dedup *dedup, struct tt_volume *volume)
{
	struct tt_row rows[WALKED_ROWS];
	int count = tt_map_walk(volume, &dedup->place.page, rows,
				spdk_min(spdk_min(WALKED_ROWS, dedup->history->store.env->slice),
					 TT_MAX_MATCHES - dedup->matches.count));

	if (count == -EINPROGRESS) {
		return false;
	}
	dedup->report.unreadable += count < 0 && dedup->place.takes_unshared;
	dedup->matches.volume = volume->id;
	for (int i = 0; i < count; i++) {
		tt_originals_prefetch(&dedup->originals, rows[i].extra);
	}
	for (int i = 0; i < count; i++) {
		visit(dedup, &rows[i]);
	}
	charge(dedup, (uint64_t)spdk_max(count, 0) * ROW_BYTES);
	return true;
}

static void
leave_volume(struct tt_dedup *dedup)
{
	struct tt_dedup_place *place = &dedup->place;

	place->page = 0;
	while (++place->volume < TT_MAX_VOLUMES &&
	       dedup->history->volume_by_id[place->volume] == NULL) {
	}
	if (place->volume < TT_MAX_VOLUMES) {
		return;
	}
	if (place->takes_unshared) {
		dedup->stage = dedup->has_next_round ? TT_DEDUP_BEGINS_ROUND : TT_DEDUP_ENDS;
	} else {
		*place = (struct tt_dedup_place){.takes_unshared = true};
	}
}

static bool
walk(struct tt_dedup *dedup)
{
	struct tt_volume *volume = dedup->history->volume_by_id[dedup->place.volume];
	bool is_at_end = volume == NULL || volume->deleted || dedup->place.page >= TT_MAX_PAGES;

	if (dedup->matches.count == TT_MAX_MATCHES || (is_at_end && dedup->matches.count > 0)) {
		tt_comparer_begin(&dedup->comparer, &dedup->matches);
		dedup->stage = TT_DEDUP_COMPARES;
	} else if (tt_originals_are_too_large(&dedup->originals)) {
		/* Some of its originals are shared by now, and only the first walk takes those. */
		dedup->restart = (struct tt_dedup_place){0};
		dedup->report.checked = 0;
		dedup->stage = TT_DEDUP_BEGINS_ROUND;
	} else if (!dedup->place.takes_unshared && dedup->has_next_round) {
		dedup->place = (struct tt_dedup_place){.takes_unshared = true};
	} else if (is_at_end) {
		leave_volume(dedup);
	} else {
		return walk_rows(dedup, volume);
	}
	return true;
}

static bool
compare(struct tt_dedup *dedup)
{
	if (tt_comparer_is_reading(&dedup->comparer)) {
		return false;
	}
	tt_comparer_judge(&dedup->comparer, &dedup->originals, &dedup->report);
	if (dedup->comparer.next < dedup->matches.count) {
		tt_comparer_read(&dedup->comparer);
		charge(dedup,
		       (uint64_t)TT_SIDES * dedup->comparer.count << dedup->history->page_shift);
	} else {
		tt_sharer_begin(&dedup->sharer, dedup->space, &dedup->matches, &dedup->report);
		dedup->stage = TT_DEDUP_SHARES;
	}
	return true;
}

static bool
share(struct tt_dedup *dedup)
{
	int rc = tt_sharer_poll(&dedup->sharer, dedup->report.state == TT_DEDUP_STOPPING);

	if (tt_is_pending(rc)) {
		return rc != -EAGAIN;
	}
	if (rc == -ENOSPC) {
		fail(dedup,
		     "the base has no room to rewrite the index. Grow it, or delete snapshots");
	} else if (rc == -EBUSY) {
		fail_as_stuck(dedup);
	}
	dedup->matches.count = 0;
	dedup->stage = TT_DEDUP_WALKS;
	return true;
}

static bool
end(struct tt_dedup *dedup)
{
	struct tt_env *env = dedup->history->store.env;
	struct tt_dedup_report *report = &dedup->report;

	if (tt_comparer_is_reading(&dedup->comparer)) {
		return false;
	}
	if (tt_originals_close(&dedup->originals, FREED_CHUNKS)) {
		tt_comparer_fini(&dedup->comparer);
		report->state =
			report->state == TT_DEDUP_READING ? TT_DEDUP_DONE : TT_DEDUP_STOPPED;
		report->ended = env->wall_clock(env);
	}
	return true;
}

static bool
poll_dedup(void *state)
{
	static bool (*const stages[])(struct tt_dedup * dedup) = {
		[TT_DEDUP_AWAITS_INDEX] = await_index,
		[TT_DEDUP_BEGINS_ROUND] = begin_round,
		[TT_DEDUP_WALKS] = walk,
		[TT_DEDUP_COMPARES] = compare,
		[TT_DEDUP_SHARES] = share,
		[TT_DEDUP_ENDS] = end,
	};
	struct tt_dedup *dedup = state;
	const struct tt_store *store = &dedup->history->store;

	if (!tt_dedup_is_running(&dedup->report)) {
		return false;
	}
	if (store->failed) {
		fail(dedup, "the store has turned read-only");
	} else if (tt_is_paused(&store->pauses, TT_WORK_BACKGROUND)) {
		tt_dedup_stop(dedup);
	}
	/* An edit does not rest, since others wait for their turns. */
	if (dedup->stage == TT_DEDUP_SHARES) {
		return share(dedup);
	}
	if (dedup->report.state == TT_DEDUP_STOPPING) {
		return end(dedup);
	}
	return dedup->history->now >= dedup->next_time && stages[dedup->stage](dedup);
}

int
tt_dedup_start(struct tt_dedup *dedup, struct tt_error *error)
{
	struct tt_history *history = dedup->history;

	assert(!tt_dedup_is_running(&dedup->report));
	if (tt_comparer_init(&dedup->comparer, history) != 0) {
		tt_comparer_fini(&dedup->comparer);
		return tt_fail(error, -ENOMEM, TT_NO_BUFFERS);
	}
	dedup->report = (struct tt_dedup_report){
		.state = TT_DEDUP_READING,
		.started = history->store.env->wall_clock(history->store.env),
		.total = tt_sub_or_zero(history->store.contents.live_holders,
					history->unsealed.displaced)};
	dedup->stage = TT_DEDUP_AWAITS_INDEX;
	dedup->restart = (struct tt_dedup_place){0};
	dedup->seq = history->seq;
	dedup->next_time = 0;
	return 0;
}

void
tt_dedup_stop(struct tt_dedup *dedup)
{
	if (dedup->report.state == TT_DEDUP_READING) {
		dedup->report.state = TT_DEDUP_STOPPING;
	}
}

static int
init(void *state, struct tt_tasks *tasks)
{
	struct tt_dedup *dedup = state;

	dedup->history = tasks->history;
	dedup->space = tasks->space;
	return 0;
}

static bool
is_drained(const void *state)
{
	return !tt_dedup_is_running(&((const struct tt_dedup *)state)->report);
}

static void
fini(void *state)
{
	struct tt_dedup *dedup = state;

	tt_originals_close(&dedup->originals, UINT32_MAX);
	tt_comparer_fini(&dedup->comparer);
}

const struct tt_plugin g_tt_dedup_plugin = {
	.init = init,
	.poll = poll_dedup,
	.is_drained = is_drained,
	.fini = fini,
};
