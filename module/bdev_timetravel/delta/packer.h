/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Decides when to pack: in idle time, during cleaning as far as gc_overhead_pct allows, and at any
 * cost when the store would otherwise refuse writes. Mending does not wait for any of these.
 */

#ifndef TT_DELTA_PACKER_H
#define TT_DELTA_PACKER_H

#include "delta/backlog.h"
#include "delta/idle.h"
#include "delta/jobs.h"
#include "delta/mender.h"

enum tt_packer_stage {
	TT_PACKER_RESTING,
	TT_PACKER_LISTING,
	TT_PACKER_WORKING,
	TT_PACKER_DROPPING,
};

struct tt_packer {
	enum tt_packer_stage stage;
	/* Whether this batch is the mender's, and whether it ends when a request arrives. */
	bool mends;
	bool needs_idle;

	struct tt_jobs jobs;
	struct tt_mender mender;
	struct tt_idle idle;

	/* Spent on listing this batch. */
	uint32_t work;
	/* Batches in a row that were mostly unreadable. */
	uint32_t outages;
	/* Store times. */
	uint64_t next_look;
	uint64_t last_progress;
	/* The newest seq when the backlog was last too short to fill its packs. */
	uint64_t short_at_seq;
	/* Whether it was one version then, with nothing left to survey. */
	bool was_lone;
	/* Short batches are rationed: this many guest pages must have been written by the next. */
	uint64_t short_debt;
	/* Whether there is a backlog, and whether the last batch failed to get anywhere with it. */
	bool has_backlog;
	bool is_stuck;
};

bool tt_packer_poll(struct tt_history *history);

/* Whether space is about to come from packing: within gc_overhead_pct, or at any cost. */
bool tt_packer_will_free_cheaply(const struct tt_history *history);
bool tt_packer_will_free(const struct tt_history *history);

#endif
