/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds what is still to be packed. Following the changes gives the versions in the order in which
 * they ended, which is the order in which they expire. When expiry overtakes that, a survey of the
 * pages finds those that outlived their changes.
 */

#ifndef TT_DELTA_BACKLOG_H
#define TT_DELTA_BACKLOG_H

#include "store/env.h"

struct tt_history;
struct tt_jobs;
struct tt_volume;

struct tt_backlog_place {
	uint64_t change;
	/* The survey's next page, UINT64_MAX once it is over, and the seq that it has reached
	 * there. */
	uint64_t page;
	uint64_t seq;
};

/* For each volume. Zeroed, everything is still to be looked at. */
struct tt_backlog {
	/* How far the jobs are done, and how far they have been listed. */
	struct tt_backlog_place done;
	struct tt_backlog_place listed;
	bool survey_again;
};

/* Whether anything has not been looked at. */
bool tt_backlog_any(struct tt_history *history, bool surveys);

/* Lists a slice of jobs. Returns the work done, which is 0 if there is nothing more. */
uint32_t tt_backlog_list(struct tt_history *history, struct tt_jobs *jobs, bool surveys);

/* What was listed has been done; or else is to be listed again. */
void tt_backlog_settle(struct tt_history *history, bool done);

#endif
