/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/activity.h"

/* Coarsest first. Every tier gets all activity, so nothing has to be moved as it ages. */
static const struct tier {
	uint32_t seconds;
	uint32_t first;
	uint32_t count;
} g_tiers[] = {
	{3600, TT_ACTIVITY_SECONDS + TT_ACTIVITY_MINUTES, TT_ACTIVITY_HOURS},
	{60, TT_ACTIVITY_SECONDS, TT_ACTIVITY_MINUTES},
	{1, 0, TT_ACTIVITY_SECONDS},
};

static void
accumulate(struct tt_activity *sum, const struct tt_activity *later)
{
	sum->read += later->read;
	sum->written += later->written;
	sum->overwritten += later->overwritten;
	sum->rewritten += later->rewritten;
	sum->trimmed += later->trimmed;
	sum->sampled += later->sampled;
	sum->random += later->random;
	if (!sum->has_changes) {
		sum->has_changes = later->has_changes;
		sum->start = later->start;
	}
}

void
tt_activity_add(struct tt_activity_log *log, uint64_t time, const struct tt_activity *more)
{
	log->latest_second = time / TT_SEC;
	for (const struct tier *tier = g_tiers; tier < g_tiers + SPDK_COUNTOF(g_tiers); tier++) {
		uint32_t period = log->latest_second / tier->seconds;
		struct tt_activity *bucket = &log->buckets[tier->first + period % tier->count];

		if (bucket->period != period) {
			*bucket = (struct tt_activity){.period = period};
		}
		accumulate(bucket, more);
	}
}

/* The second from which a tier answers: the first whole bucket of the coarser one that it has. */
static uint64_t
takes_over_at(const struct tt_activity_log *log, const struct tier *tier)
{
	uint64_t oldest, unit;

	if (tier == g_tiers + SPDK_COUNTOF(g_tiers)) {
		return log->latest_second + 1;
	}
	oldest = tt_sub_or_zero(log->latest_second / tier->seconds + 1, tier->count);
	unit = tier == g_tiers ? tier->seconds : tier[-1].seconds;
	return spdk_divide_round_up(oldest * tier->seconds, unit) * unit;
}

struct tt_activity
tt_activity_sum(const struct tt_activity_log *log, uint64_t from, uint64_t to)
{
	uint64_t from_second = from / TT_SEC + (from % TT_SEC != 0);
	uint64_t to_second = to / TT_SEC + (to % TT_SEC != 0);
	struct tt_activity sum = {0};

	for (const struct tier *tier = g_tiers; tier < g_tiers + SPDK_COUNTOF(g_tiers); tier++) {
		uint64_t start = spdk_max(from_second, takes_over_at(log, tier));
		uint64_t end = spdk_min(to_second, takes_over_at(log, tier + 1));

		for (uint64_t period = spdk_divide_round_up(start, tier->seconds);
		     period * tier->seconds < end; period++) {
			const struct tt_activity *bucket =
				&log->buckets[tier->first + period % tier->count];

			if (bucket->period == period) {
				accumulate(&sum, bucket);
			}
		}
	}
	return sum;
}
