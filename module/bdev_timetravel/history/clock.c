/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/clock.h"

void
tt_clock_fini(struct tt_clock *clock)
{
	free(clock->spans);
	free(clock->eras);
}

void
tt_clock_add_span(struct tt_clock *clock, const struct tt_span *span)
{
	if (clock->span_count == TT_MAX_SPANS) {
		memmove(clock->spans, clock->spans + 1, --clock->span_count * sizeof(*span));
	}
	clock->spans = tt_must_grow(clock->spans, clock->span_count, sizeof(*span));
	clock->spans[clock->span_count++] = *span;
}

void
tt_clock_note(struct tt_clock *clock, uint64_t seq, uint64_t time)
{
	struct tt_era era = {.seq = seq, .number = time / TT_SEC / TT_ERA_SECONDS};

	if (clock->era_count == 0 || clock->eras[clock->era_count - 1].number != era.number) {
		clock->eras = tt_must_grow(clock->eras, clock->era_count, sizeof(era));
		clock->eras[clock->era_count++] = era;
	}
}

uint64_t
tt_clock_time_in_era(const struct tt_clock *clock, uint64_t seq, uint32_t second)
{
	uint32_t low = 0, high = clock->era_count;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		*(clock->eras[middle].seq <= seq ? &low : &high) = middle;
	}
	return ((high == 0 ? 0 : clock->eras[low].number) * TT_ERA_SECONDS + second) * TT_SEC;
}

int64_t
tt_clock_wall(const struct tt_clock *clock, uint64_t time)
{
	uint32_t low = 0, high = clock->span_count;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		*(clock->spans[middle].time <= time ? &low : &high) = middle;
	}
	return clock->spans[low].wall + ((int64_t)time - (int64_t)clock->spans[low].time);
}

static uint64_t
last_time_of(const struct tt_clock *clock, uint32_t index, uint64_t now)
{
	return index + 1 < clock->span_count ? clock->spans[index + 1].time - 1 : now;
}

bool
tt_clock_ago(const struct tt_clock *clock, uint64_t now, uint64_t age, uint64_t *time)
{
	uint64_t elapsed = now + clock->spans[clock->span_count - 1].downtime;

	for (uint32_t i = clock->span_count; i-- > 0;) {
		const struct tt_span *span = &clock->spans[i];

		if (span->time + span->downtime + age <= elapsed) {
			*time = spdk_min(elapsed - age - span->downtime,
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

	for (uint32_t i = 0; i < clock->span_count; i++) {
		const struct tt_span *span = &clock->spans[i];
		uint64_t end = last_time_of(clock, i, now);
		bool is_last = i + 1 == clock->span_count;
		uint64_t time;

		if (wall < span->wall) {
			continue;
		}
		time = span->time + (wall - span->wall);
		/* The caller's clock may be ahead of the table by less than a step. */
		if (time <= end + (is_last ? TT_MIN_STEP : 0)) {
			*last = spdk_min(time, end);
			*first = shown++ == 0 ? *last : *first;
		} else if (!is_last && wall < span[1].wall) {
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

const struct tt_span *
tt_clock_lost(const struct tt_clock *clock, uint64_t seq)
{
	for (uint32_t i = 0; i < clock->span_count; i++) {
		if (clock->spans[i].lost_after < seq && seq < clock->spans[i].lost_before) {
			return &clock->spans[i];
		}
	}
	return NULL;
}
