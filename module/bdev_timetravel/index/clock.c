/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/clock.h"

void
tt_clock_fini(struct tt_clock *clock)
{
	free(clock->periods);
}

void
tt_clock_add_period(struct tt_clock *clock, const struct tt_clock_period *period)
{
	if (clock->period_count == TT_MAX_CLOCK_PERIODS) {
		memmove(clock->periods, clock->periods + 1,
			--clock->period_count * sizeof(*period));
	}
	clock->periods = tt_must_grow(clock->periods, clock->period_count, sizeof(*period));
	clock->periods[clock->period_count++] = *period;
}

int64_t
tt_clock_wall(const struct tt_clock *clock, uint64_t time)
{
	uint32_t low = 0, high = clock->period_count;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		*(clock->periods[middle].time <= time ? &low : &high) = middle;
	}
	return clock->periods[low].wall + ((int64_t)time - (int64_t)clock->periods[low].time);
}

static uint64_t
last_time_of(const struct tt_clock *clock, uint32_t index, uint64_t now)
{
	return index + 1 < clock->period_count ? clock->periods[index + 1].time - 1 : now;
}

bool
tt_clock_ago(const struct tt_clock *clock, uint64_t now, uint64_t age, uint64_t *time)
{
	uint64_t elapsed = now + clock->periods[clock->period_count - 1].downtime;

	for (uint32_t i = clock->period_count; i-- > 0;) {
		const struct tt_clock_period *period = &clock->periods[i];

		if (period->time + period->downtime + age <= elapsed) {
			*time = spdk_min(elapsed - age - period->downtime,
					 last_time_of(clock, i, now));
			return true;
		}
	}
	return false;
}

int
tt_clock_from_wall(const struct tt_clock *clock, uint64_t now, int64_t wall, uint64_t *first,
		   uint64_t *last)
{
	uint32_t shown = 0, skipped = 0;
	uint64_t before_skip = 0;

	for (uint32_t i = 0; i < clock->period_count; i++) {
		const struct tt_clock_period *period = &clock->periods[i];
		uint64_t end = last_time_of(clock, i, now);
		bool is_last = i + 1 == clock->period_count;
		uint64_t time;

		if (wall < period->wall) {
			continue;
		}
		time = period->time + (wall - period->wall);
		/* The caller's clock may be ahead of the table by less than a step. */
		if (time <= end + (is_last ? TT_MIN_STEP : 0)) {
			*last = spdk_min(time, end);
			*first = shown++ == 0 ? *last : *first;
		} else if (!is_last && wall < period[1].wall) {
			before_skip = end;
			skipped++;
		}
	}
	if (shown > 0) {
		return 0;
	}
	if (wall > tt_clock_wall(clock, now)) {
		return -ERANGE;
	}
	*first = *last = before_skip;
	return skipped > 0 ? 0 : -ENOENT;
}

const struct tt_clock_period *
tt_clock_lost(const struct tt_clock *clock, uint64_t seq)
{
	for (uint32_t i = 0; i < clock->period_count; i++) {
		if (clock->periods[i].lost_after < seq && seq < clock->periods[i].lost_before) {
			return &clock->periods[i];
		}
	}
	return NULL;
}
