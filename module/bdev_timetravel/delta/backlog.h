/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds what is still to be packed. Following the changes gives the versions in the order in which
 * they ended, which is the order in which they expire. When expiry overtakes that, a survey of the
 * pages finds those that outlived their changes.
 */

#ifndef TT_DELTA_BACKLOG_H
#define TT_DELTA_BACKLOG_H

#include "util/env.h"

struct tt_packer;
struct tt_jobs;

struct tt_backlog_place {
	/* The changes up to this seq are done, and the next one up to this page. */
	uint64_t caught_up_to;
	uint64_t change_page;
	/*
	 * The survey's next page, UINT64_MAX once it is over, and the seq that it has reached
	 * there.
	 */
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
bool tt_backlog_any(struct tt_packer *packer, bool surveys);

/* Lists a slice of jobs. Returns the work done, which is 0 if there is nothing more. */
uint32_t tt_backlog_list(struct tt_packer *packer, struct tt_jobs *jobs, bool surveys);

/* What was listed has been done; or else is to be listed again. */
void tt_backlog_settle(struct tt_packer *packer, bool done);

#endif
