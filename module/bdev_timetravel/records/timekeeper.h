/* SPDX-License-Identifier: BSD-3-Clause */

/* Advances store time, and journals what the clock table needs: loads, steps and 30 s ticks. */

#ifndef TT_RECORDS_TIMEKEEPER_H
#define TT_RECORDS_TIMEKEEPER_H

#include "index/clock.h"
#include "store/journal.h"

struct tt_records;

struct tt_timekeeper {
	/* Store time less the monotonic clock. */
	uint64_t offset;
	uint64_t next_look;
	/* How far the wall clock has stepped. The alerter clears this when it has looked. */
	int64_t unreported_step;
	/* A period that is waiting for room in the journal. */
	struct tt_clock_period period;
	bool has_period;
	bool is_load;
	struct tt_commit commit;
	bool in_flight;
};

/* Resumes store time after a load. An unclean stop may have lost seqs that were reported. */
void tt_timekeeper_start(struct tt_records *records, bool unclean);

bool tt_timekeeper_poll(struct tt_records *records);

/* Whether the clock table is up to date. */
static inline bool
tt_timekeeper_is_idle(const struct tt_timekeeper *keeper)
{
	return !keeper->has_period && !keeper->in_flight;
}

/* Saves the time now, for a clean stop. False until that is in the journal. */
bool tt_timekeeper_tick(struct tt_records *records);

#endif
