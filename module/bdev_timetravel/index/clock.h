/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Changes carry store time: microseconds that run only while the store is loaded, and never step.
 * The floor is measured in it, so neither a clock step nor a week switched off expires anything.
 * This table maps it to the wall clock, and to elapsed time, which also counts downtime.
 */

#ifndef TT_INDEX_CLOCK_H
#define TT_INDEX_CLOCK_H

#include "util/env.h"

/* Beyond this the oldest period is forgotten, and its points can be named only by seq. */
#define TT_MAX_CLOCK_PERIODS 4096U
/* Far enough from overflow to add any two. */
#define TT_MAX_TIME (UINT64_C(1) << 60)

static inline bool
tt_is_wall_time(int64_t wall)
{
	return wall > -(int64_t)TT_MAX_TIME && wall < (int64_t)TT_MAX_TIME;
}

/* From a load or a clock step until the next. */
struct tt_clock_period {
	uint64_t time;
	int64_t wall;
	/* The total downtime before this period. */
	uint64_t downtime;
	/* The seqs between these two were skipped, as a power cut may have taken them. */
	uint64_t lost_after;
	uint64_t lost_before;
};

struct tt_clock {
	struct tt_clock_period *periods;
	uint32_t period_count;
};

void tt_clock_fini(struct tt_clock *clock);
void tt_clock_add_period(struct tt_clock *clock, const struct tt_clock_period *period);

int64_t tt_clock_wall(const struct tt_clock *clock, uint64_t time);

/* The store time that long before now, counting downtime. False if that is before the table. */
bool tt_clock_ago(const struct tt_clock *clock, uint64_t now, uint64_t age, uint64_t *time);

/*
 * The first and the last store time at which the wall clock showed this, which differ after a step
 * back. A time that it skipped, or spent switched off, is the moment before. Fails with -ERANGE for
 * a time still to come, and -ENOENT for one before the table.
 */
int tt_clock_from_wall(const struct tt_clock *clock, uint64_t now, int64_t wall, uint64_t *first,
		       uint64_t *last);

/* The period that lost this seq, or NULL. */
const struct tt_clock_period *tt_clock_lost(const struct tt_clock *clock, uint64_t seq);

/* A smaller difference between the two clocks is not taken for a step. */
#define TT_MIN_STEP (10 * (int64_t)TT_MSEC)

#endif
