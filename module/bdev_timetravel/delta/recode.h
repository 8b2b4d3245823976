/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One edit that gives rows of one group other forms: it chooses the rows, encodes them, writes the
 * new pages, and commits. The packer and the repacker differ only in which rows they choose.
 */

#ifndef TT_DELTA_RECODE_H
#define TT_DELTA_RECODE_H

#include "delta/bins.h"
#include "upkeep/dependants.h"
#include "upkeep/rewriter.h"
#include "util/steps.h"

struct tt_recode;

/* It may add a job for the row, or change the row itself. It fails as a cursor does. */
typedef int tt_recode_chooser(struct tt_recode *recode, struct tt_row *row);

struct tt_recode {
	struct tt_editor *editor;
	struct tt_edit *edit;
	struct tt_steps steps;
	struct tt_rewriter *rewriter;
	uint32_t group;
	tt_recode_chooser *choose;
	struct tt_dependants dependants;
	struct tt_jobs jobs;
	struct tt_bins bins;
	/* The records' count, when it began. */
	uint64_t sharings;

	/* For the caller to set: a raw row that cannot be read is not tried again. */
	bool gives_up;
	/* The results: whether any row was changed, and how many could not be read or looked up. */
	bool is_changed;
	uint32_t unreadable;
};

/* After a failure it still needs tt_recode_fini(). */
int tt_recode_init(struct tt_recode *recode, struct tt_editor *editor);
void tt_recode_fini(struct tt_recode *recode);

/* The caller has the editor's turn. */
void tt_recode_begin(struct tt_recode *recode, struct tt_volume *volume, uint32_t table,
		     uint32_t group, tt_recode_chooser *choose);

/* Pending as a step is. Then the turn is over. With `stops` it ends as soon as it can. */
int tt_recode_poll(struct tt_recode *recode, bool stops);

/* Adds a job that makes the row a delta against the best later version, or packs it alone. */
int tt_recode_pack(struct tt_recode *recode, struct tt_row *row, bool is_owed);

/* Follows a delta's references past orphans, and gives the seq of the first other row; or 0. */
int tt_recode_lasting_reference(const struct tt_volume *volume, const struct tt_row *row,
				uint64_t *reference);

#endif
