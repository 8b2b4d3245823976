/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/totals.h"
#include "space/space.h"

bool
tt_guard_is_on(const struct tt_space *space)
{
	return space->policy.values[TT_KEEP_HISTORY] &&
	       space->policy.values[TT_GUARD_RETENTION_SEC] > 0;
}

/* The store time up to which it has kept versions for long enough. False if there is none yet. */
static bool
overdue_time(const struct tt_space *space, uint64_t *time)
{
	const struct tt_history *history = space->history;
	uint64_t keep = space->policy.values[TT_GUARD_RETENTION_SEC] * TT_SEC;
	uint64_t most = space->policy.values[TT_MAX_RETENTION_SEC] * TT_SEC;
	bool any = most != 0 && tt_clock_ago(&history->clock, history->now, most, time);

	if (keep <= history->now) {
		*time = spdk_max(any ? *time : 0, history->now - keep);
	}
	return any || keep <= history->now;
}

struct tt_point
tt_guard_next_start(const struct tt_space *space, struct tt_point window, uint32_t give_up)
{
	const struct tt_history *history = space->history;
	struct tt_point sent = space->retention.guard_start, point = sent;
	uint64_t time, seq = give_up > 0 ? window.seq : 0;

	if (!tt_guard_is_on(space)) {
		return window;
	}
	if (overdue_time(space, &time) && time > sent.time) {
		point = tt_point_guarded(history, TT_MAX_SEQ, time);
	}
	seq = tt_seq_after_pages(history, true, sent.seq, give_up, seq);
	if (seq > spdk_max(point.seq, sent.seq)) {
		point = (struct tt_point){seq, tt_point_guarded(history, seq, TT_MAX_TIME).time};
	}
	if (point.seq >= window.seq) {
		return window;
	}
	return point.seq > sent.seq ? point : sent;
}

bool
tt_guard_keeps_any(const struct tt_space *space)
{
	return space->history->guard_count > 0;
}
