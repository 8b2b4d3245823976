/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/changes.h"
#include "space/garbage.h"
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
tt_guard_next_start(const struct tt_space *space, struct tt_point window, uint64_t give_up,
		    int *status)
{
	struct tt_history *history = space->history;
	struct tt_point start = history->guard_start, point = start;
	uint64_t time, seq;

	if (!tt_guard_is_on(space)) {
		return window;
	}
	if (overdue_time(space, &time) && time > start.time) {
		point = tt_point_guarded(history, TT_MAX_SEQ, time, status);
	}
	seq = give_up > 0 ? tt_seq_after_pages(history, start.seq, give_up, window.seq) : 0;
	if (seq > spdk_max(point.seq, start.seq)) {
		point = (struct tt_point){seq,
					  tt_point_guarded(history, seq, TT_MAX_TIME, status).time};
	}

	if (point.seq >= window.seq) {
		return window;
	}
	return point.seq > start.seq ? point : start;
}

bool
tt_guard_keeps_any(const struct tt_space *space)
{
	const struct tt_history *history = space->history;
	uint64_t window = history->window_start.seq, guard = history->guard_start.seq;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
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

uint64_t
tt_guard_pages(const struct tt_space *space)
{
	uint64_t window = space->history->window_start.seq, pages = 0;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		for (uint32_t i = 0; i < volume->layer_count; i++) {
			const struct tt_table *layer = volume->layers[i];

			pages += tt_layer_share(layer, layer->tallies[TT_GUARDED_ROWS], layer->low,
						window);
		}
	}
	return pages;
}
