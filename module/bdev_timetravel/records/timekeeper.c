/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/records.h"

#define LOOK_PERIOD (10 * TT_MSEC)
#define TICK_PERIOD (30 * TT_SEC)
/* More than the changes that fit in the journal's unflushed tail. */
#define SEQ_GAP 1000000U

static const struct tt_clock_period *
last_period(const struct tt_records *records)
{
	return &records->history->clock.periods[records->history->clock.period_count - 1];
}

void
tt_timekeeper_start(struct tt_records *records, bool unclean)
{
	struct tt_history *history = records->history;
	struct tt_timekeeper *keeper = &records->timekeeper;
	struct tt_env *env = history->store.env;
	struct tt_clock_period period = {.time = history->time + 1};
	int64_t downtime;

	history->store.now = env->monotonic_clock(env);
	period.wall = env->wall_clock(env);
	history->now = period.time;
	keeper->offset = history->now - history->store.now;

	downtime = period.wall - tt_clock_wall(&history->clock, period.time);
	period.downtime = last_period(records)->downtime + spdk_max(downtime, 0);
	/* The last seq skipped stays a valid point: the one just before the next change. */
	if (unclean) {
		period.lost_after = history->seq;
		period.lost_before = history->next_seq + SEQ_GAP - 1;
	}
	keeper->period = period;
	keeper->has_period = keeper->is_load = true;
}

static void
look_for_step(struct tt_records *records)
{
	struct tt_history *history = records->history;
	struct tt_timekeeper *keeper = &records->timekeeper;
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
	keeper->unreported_step += step;
	keeper->period = (struct tt_clock_period){
		.time = history->now,
		.wall = wall,
		.downtime = last_period(records)->downtime,
	};
	keeper->has_period = true;
	keeper->is_load = false;
}

static void
commit_done(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_timekeeper, commit)->in_flight = false;
}

static bool
send_record(struct tt_records *records, uint16_t type, const uint8_t *body,
	    const struct tt_encoder *out)
{
	struct tt_timekeeper *keeper = &records->timekeeper;

	keeper->commit = (struct tt_commit){.type = type, .done = commit_done};
	tt_commit_set_body(&keeper->commit, body, out);
	keeper->in_flight = tt_record_try_append(records->history, &keeper->commit);
	return keeper->in_flight;
}

static bool
send_period(struct tt_records *records)
{
	struct tt_timekeeper *keeper = &records->timekeeper;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	/* Times must rise along the journal, and this period may have waited for room. */
	keeper->period.wall += (int64_t)(records->history->now - keeper->period.time);
	keeper->period.time = records->history->now;
	tt_encode_period(&out, &keeper->period, keeper->is_load);
	keeper->has_period = !send_record(records, TT_RECORD_CLOCK_PERIOD, body, &out);
	return !keeper->has_period;
}

bool
tt_timekeeper_tick(struct tt_records *records)
{
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	tt_put(&out, records->history->now, 8);
	return tt_timekeeper_is_idle(&records->timekeeper) &&
	       send_record(records, TT_RECORD_TICK, body, &out);
}

static bool
keep_table(struct tt_records *records)
{
	struct tt_history *history = records->history;
	struct tt_timekeeper *keeper = &records->timekeeper;

	if (tt_timekeeper_is_idle(keeper) && history->now >= keeper->next_look) {
		keeper->next_look = history->now + LOOK_PERIOD;
		look_for_step(records);
	}
	if (keeper->has_period) {
		return send_period(records);
	}
	return history->now - history->time >= TICK_PERIOD && tt_timekeeper_tick(records);
}

bool
tt_timekeeper_poll(struct tt_records *records)
{
	struct tt_history *history = records->history;
	struct tt_timekeeper *keeper = &records->timekeeper;
	bool progress = false;

	history->now = history->store.now + keeper->offset;
	if (history->now - history->coarse_now >= LOOK_PERIOD) {
		__atomic_store_n(&history->coarse_now, history->now, __ATOMIC_RELAXED);
	}
	if (history->store.failed) {
		keeper->has_period = false;
	} else {
		progress = keep_table(records);
	}
	tt_pause_while(&history->store.pauses, TT_PAUSE_CLOCK_IN_FLIGHT,
		       !tt_timekeeper_is_idle(keeper));
	return progress;
}
