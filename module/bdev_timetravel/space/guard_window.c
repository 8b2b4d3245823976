/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/guard_window.h"

#include "index/changes.h"
#include "space/shares.h"
#include "space/space.h"

bool
tt_guard_is_on(const struct tt_space *space, const struct tt_volume *volume)
{
	return space->policy.values[TT_KEEP_HISTORY] &&
	       tt_setting_of(space, volume, TT_GUARD_RETENTION_SEC) > 0;
}

/* The store time up to which it has kept versions for long enough. False if there is none yet. */
static bool
overdue_time(const struct tt_space *space, const struct tt_volume *volume, uint64_t *time)
{
	const struct tt_history *history = space->history;
	uint64_t keep = tt_setting_of(space, volume, TT_GUARD_RETENTION_SEC) * TT_SEC;
	uint64_t most = tt_setting_of(space, volume, TT_MAX_RETENTION_SEC) * TT_SEC;
	bool any = most != 0 && tt_clock_ago(&history->clock, history->now, most, time);

	if (keep <= history->now) {
		*time = spdk_max(any ? *time : 0, history->now - keep);
	}
	return any || keep <= history->now;
}

struct tt_point
tt_guard_next_start(struct tt_space *space, const struct tt_volume *volume, struct tt_point window,
		    uint64_t give_up, int *status)
{
	struct tt_point start = volume->guard_start, point = start;
	uint64_t time, seq;

	if (!tt_guard_is_on(space, volume) || give_up == TT_WHOLE_SHARE ||
	    start.seq == window.seq) {
		return window;
	}
	if (overdue_time(space, volume, &time) && time >= start.time) {
		point = tt_retention_point_at(space, time, status);
	}
	seq = give_up > 0 ? tt_seq_after_pages(volume, start.seq, give_up, window.seq) : 0;
	if (seq > spdk_max(point.seq, start.seq)) {
		point = (struct tt_point){
			seq,
			spdk_max(start.time,
				 tt_point_own(volume, (struct tt_point){seq, TT_MAX_TIME}, status)
					 .time)};
	}
	if (point.seq >= window.seq) {
		return window;
	}
	return point.seq > start.seq ? point : start;
}

bool
tt_guard_keeps_any(const struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		uint64_t window = volume->window_start.seq, guard = volume->guard_start.seq;

		for (uint32_t i = 0; i < volume->layer_count && guard < window && !volume->deleted;
		     i++) {
			const struct tt_table *layer = volume->layers[i];

			if (layer->tallies[TT_GUARDED_ROWS] > 0 && layer->low <= window &&
			    layer->high > guard) {
				return true;
			}
		}
	}
	return false;
}
