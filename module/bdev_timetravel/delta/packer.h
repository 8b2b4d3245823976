/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Decides when to pack: in idle time, during cleaning as far as gc_overhead_pct allows, and at any
 * cost when the store would otherwise refuse writes. Repacking does not wait for any of these.
 */

#ifndef TT_DELTA_PACKER_H
#define TT_DELTA_PACKER_H

#include "delta/backlog.h"
#include "delta/jobs.h"
#include "delta/overhead.h"
#include "delta/repacker.h"
#include "ops/plugin.h"

enum tt_packer_stage {
	TT_PACKER_RESTING,
	TT_PACKER_LISTING,
	TT_PACKER_WORKING,
	TT_PACKER_DROPPING,
};

struct tt_packer {
	struct tt_history *history;
	struct tt_space *space;
	struct tt_io_path *io;

	enum tt_packer_stage stage;
	/* Whether this batch is the repacker's, and whether it ends when a request arrives. */
	bool repacks;
	bool needs_idle;

	struct tt_jobs jobs;
	struct tt_repacker repacker;
	struct tt_overhead overhead;
	/* By volume id. */
	struct tt_backlog backlogs[TT_MAX_VOLUMES];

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

extern const struct tt_plugin g_tt_delta_plugin;

/* How many pages are missing for a batch of live contents to be unpacked. */
uint64_t tt_packer_unpacking_excess(const struct tt_packer *packer);

#endif
