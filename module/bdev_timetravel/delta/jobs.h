/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A list of contents to give another form. They are read side by side, encoded in order, and put in
 * bins. The caller watches the contents meanwhile, so an id either means what it did or is unused.
 */

#ifndef TT_DELTA_JOBS_H
#define TT_DELTA_JOBS_H

#include "delta/bins.h"
#include "index/changes.h"
#include "store/unpacker.h"

#define TT_LANES 16U

struct tt_job {
	uint32_t content;
	uint32_t reference;
	bool unpacks;
};

struct tt_lane {
	struct tt_fetch fetch;
	struct tt_unpacker unpacker;
	/* The content, and then its reference. */
	uint8_t *pages;
	uint64_t start_time;
	int status;
};

struct tt_jobs {
	struct tt_job list[TT_MAX_JOBS];
	uint32_t count;
	uint32_t next_read;
	uint32_t next_encoded;
	struct tt_lane lanes[TT_LANES];
	uint32_t lane_count;
	uint8_t *scratch;
	struct tt_bins bins;
	bool writing;
	/* How many could not be read, for the caller to clear. */
	uint32_t unreadable;

	/* Since the load. */
	uint64_t reads;
	uint64_t encodings;
};

/* After a failure it still needs tt_jobs_fini(). */
int tt_jobs_init(struct tt_jobs *jobs, struct tt_store *store);
void tt_jobs_fini(struct tt_jobs *jobs, struct tt_store *store);

/* Whether the pages of one more change might not fit. */
static inline bool
tt_jobs_are_nearly_full(const struct tt_jobs *jobs)
{
	return jobs->count + TT_MAX_CHANGE_PAGES > TT_MAX_JOBS;
}

static inline void
tt_jobs_add(struct tt_jobs *jobs, struct tt_job job)
{
	assert(jobs->count < TT_MAX_JOBS);
	jobs->list[jobs->count++] = job;
}

/* True if there was work. They are done when the count is 0 again. */
bool tt_jobs_poll(struct tt_jobs *jobs, struct tt_store *store);

/* Drops what is not written yet. Polled until no request is in flight, when it is true. */
bool tt_jobs_drop(struct tt_jobs *jobs);

#endif
