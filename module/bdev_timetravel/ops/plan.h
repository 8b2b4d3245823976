/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A rollback or a range operation before it is logged. Counting finds which pages it would change.
 * If they are few, its record lists them. Otherwise it becomes a bulk change.
 */

#ifndef TT_OPS_PLAN_H
#define TT_OPS_PLAN_H

#include "index/bulk.h"
#include "index/missing.h"
#include "ops/task.h"

struct tt_plan {
	/* Its seq is the one after the last that it sees. */
	struct tt_bulk bulk;
	/* For a partial rollback: where to list the pages that have expired. */
	struct tt_missing *missing;
	/* Counting stops at each, until the caller has cleared `others`. */
	bool stops_at_conflicts;
	struct tt_conflict conflict;

	/* The next page to count, which is TT_MAX_PAGES at the end, and how many were looked at. */
	uint64_t page;
	uint64_t looked;
	bool follows_change;
	/* How many change. The listing has the first of them. */
	uint64_t versions;
	struct tt_listing listing;
	/* Purged pages are taken as zeros: how many, and the first of them in the source. */
	uint64_t purged_pages;
	uint64_t purged_page;
};

/* For a type's is_ready(): a volume and its source can have only so many bulk changes to fill. */
bool tt_plan_is_ready(const struct tt_task *task, const struct tt_volume *source, enum tt_op op);

/* A step's result. */
int tt_plan_count(struct tt_plan *plan, struct tt_task *task);

/* Once it is counted. An operator's rollback needs no room in the quota. */
int tt_plan_check_quota(const struct tt_plan *plan, struct tt_task *task);

/* A step's result too. If counting is not finished, it makes at most so many versions. */
int tt_plan_log(struct tt_plan *plan, struct tt_task *task, uint64_t versions);

#endif
