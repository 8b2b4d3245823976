/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs store time, and journals what the clock table needs: loads, steps, and a tick each 30 s.
 */

#ifndef TT_HISTORY_TIMEKEEPER_H
#define TT_HISTORY_TIMEKEEPER_H

#include "history/clock.h"
#include "store/journal.h"

struct tt_history;

struct tt_timekeeper {
	/* Store time less the monotonic clock. */
	uint64_t offset;
	uint64_t next_look;
	/* A span that is waiting for room in the journal. */
	struct tt_span span;
	bool has_span;
	bool is_load;
	struct tt_commit commit;
	bool in_flight;
};

/* Resumes store time after a load. An unclean stop may have lost seqs that were reported. */
void tt_timekeeper_start(struct tt_history *history, bool unclean);

bool tt_timekeeper_poll(struct tt_history *history);

/* Whether the clock table is up to date. */
static inline bool
tt_timekeeper_is_idle(const struct tt_timekeeper *keeper)
{
	return !keeper->has_span && !keeper->in_flight;
}

/* Saves the time now, for a clean stop. False until that is in the journal. */
bool tt_timekeeper_tick(struct tt_history *history);

#endif
