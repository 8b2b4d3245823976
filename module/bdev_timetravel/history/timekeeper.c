/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

#define LOOK_PERIOD (10 * TT_MSEC)
#define TICK_PERIOD (30 * TT_SEC)
/* More than the changes that fit in the journal's unflushed tail. */
#define SEQ_GAP 1000000U

static const struct tt_span *
last_span(const struct tt_history *history)
{
	return &history->clock.spans[history->clock.span_count - 1];
}

void
tt_timekeeper_start(struct tt_history *history, bool unclean)
{
	struct tt_timekeeper *keeper = &history->timekeeper;
	struct tt_env *env = history->store.env;
	struct tt_span span = {.time = history->time + 1};
	int64_t downtime;

	history->store.now = env->monotonic_clock(env);
	span.wall = env->wall_clock(env);
	history->now = span.time;
	keeper->offset = history->now - history->store.now;

	downtime = span.wall - tt_clock_wall(&history->clock, span.time);
	span.downtime = last_span(history)->downtime + spdk_max(downtime, 0);
	/* The last seq skipped stays a valid point: the one just before the next change. */
	if (unclean) {
		span.lost_after = history->seq;
		span.lost_before = history->next_seq + SEQ_GAP - 1;
	}
	keeper->span = span;
	keeper->has_span = keeper->is_load = true;
}

static void
look_for_step(struct tt_history *history)
{
	struct tt_timekeeper *keeper = &history->timekeeper;
	struct tt_env *env = history->store.env;
	int64_t wall = env->wall_clock(env);
	int64_t step = wall - tt_clock_wall(&history->clock, history->now);

	/* If this thread was held up since it read the other clock, the two cannot be compared. */
	if (llabs(step) < TT_MIN_STEP ||
	    env->monotonic_clock(env) - history->store.now > (uint64_t)TT_MIN_STEP / 4) {
		return;
	}
	tt_log(env, SPDK_LOG_WARN,
	       "the wall clock stepped by %+.3f s. The floor and ages such as -10m ignore that",
	       (double)step / TT_SEC);
	history->sentry.clock_step += step;
	keeper->span = (struct tt_span){
		.time = history->now,
		.wall = wall,
		.downtime = last_span(history)->downtime,
	};
	keeper->has_span = true;
	keeper->is_load = false;
}

static void
commit_done(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_timekeeper, commit)->in_flight = false;
}

static bool
send_record(struct tt_history *history, uint16_t type, const uint8_t *body,
	    const struct tt_encoder *out)
{
	struct tt_timekeeper *keeper = &history->timekeeper;

	keeper->commit = (struct tt_commit){.type = type, .done = commit_done};
	tt_commit_set_body(&keeper->commit, body, out);
	keeper->in_flight = tt_record_try_append(history, &keeper->commit);
	return keeper->in_flight;
}

static bool
send_span(struct tt_history *history)
{
	struct tt_timekeeper *keeper = &history->timekeeper;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	/* Times must rise along the journal, and this span may have waited for room. */
	keeper->span.wall += (int64_t)(history->now - keeper->span.time);
	keeper->span.time = history->now;
	tt_encode_span(&out, &keeper->span, keeper->is_load);
	keeper->has_span = !send_record(history, TT_RECORD_SPAN, body, &out);
	return !keeper->has_span;
}

bool
tt_timekeeper_tick(struct tt_history *history)
{
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	tt_put(&out, history->now, 8);
	return tt_timekeeper_is_idle(&history->timekeeper) &&
	       send_record(history, TT_RECORD_TICK, body, &out);
}

bool
tt_timekeeper_poll(struct tt_history *history)
{
	struct tt_timekeeper *keeper = &history->timekeeper;

	history->now = history->store.now + keeper->offset;
	if (history->now - history->coarse_now >= LOOK_PERIOD) {
		__atomic_store_n(&history->coarse_now, history->now, __ATOMIC_RELAXED);
	}
	if (history->store.failed) {
		keeper->has_span = false;
		return false;
	}
	if (tt_timekeeper_is_idle(keeper) &&
	    (history->now >= keeper->next_look || tt_tasks_want_fresh_state(&history->tasks))) {
		keeper->next_look = history->now + LOOK_PERIOD;
		look_for_step(history);
	}
	if (keeper->has_span) {
		return send_span(history);
	}
	return history->now - history->time >= TICK_PERIOD && tt_timekeeper_tick(history);
}
