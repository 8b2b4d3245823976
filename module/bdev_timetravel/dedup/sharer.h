/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The edits that give the rows of equal matches their originals. Nothing else of a row changes, so
 * there is no new version.
 *
 * Invariants:
 *
 * 1. A duplicate has no other holder when its COMMIT is applied. So versions that shared a content
 *    still do, on which a purge's search for copies, a merge of ranges and a volume's charge rely.
 * 2. No COMMIT is sent while a task runs or a bulk change waits for its fill. Those compare ids,
 *    and must get the same answer each time.
 */

#ifndef TT_DEDUP_SHARER_H
#define TT_DEDUP_SHARER_H

#include "dedup/matches.h"
#include "dedup/report.h"
#include "util/steps.h"

struct tt_edit;
struct tt_rewriter;
struct tt_space;

struct tt_sharer {
	struct tt_space *space;
	struct tt_matches *matches;
	struct tt_dedup_report *report;
	/* The first match that is not settled, and the first that the edit at hand has not seen. */
	uint32_t first;
	uint32_t next;

	struct tt_steps steps;
	struct tt_edit *edit;
	struct tt_rewriter *rewriter;
	uint32_t shared;
	/* The store's seq and the records' count, when the duplicates' holders were last looked at.
	 */
	uint64_t seq;
	uint64_t sharings;
};

void tt_sharer_begin(struct tt_sharer *sharer, struct tt_space *space, struct tt_matches *matches,
		     struct tt_dedup_report *report);

/*
 * Pending as a step is, until all the matches are settled. It fails with -ENOSPC, or with -EBUSY if
 * a fill is stuck. With `stops` it ends as soon as it can.
 */
int tt_sharer_poll(struct tt_sharer *sharer, bool stops);

#endif
