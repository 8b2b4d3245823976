/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Rewrites parts of one table, in the order of its keys. It reads a group into `in`, and cuts the
 * rows that it is given into new groups. Groups that are replaced one after another make one
 * splice, so their rows fill whole groups again.
 *
 * The functions that read fail as a cursor does, and can then be called again.
 */

#ifndef TT_UPKEEP_REWRITER_H
#define TT_UPKEEP_REWRITER_H

#include "upkeep/edit.h"

/* The number after the volume's last table is for a new layer. */
struct tt_rewriter *tt_rewriter_start(struct tt_edit *edit, uint32_t index, uint32_t number);

/* Puts what is left of `in`, and ends the splice. */
void tt_rewriter_finish(struct tt_rewriter *rewriter);

/*
 * This alone replaces nothing. If the edit accepts the loss of a block, its rows are left out; but
 * in a map, one lost row stands for them.
 */
int tt_rewriter_read(struct tt_rewriter *rewriter, uint32_t index);

/* Takes the group out of the table. Only the rows that are put stay. */
void tt_rewriter_replace(struct tt_rewriter *rewriter, uint32_t group);

/* Replaces the group that the key belongs in, and puts all the rows up to the key. */
int tt_rewriter_seek(struct tt_rewriter *rewriter, struct tt_key key);

/* For rows after the table's last. It only ever waits, and replaces nothing unless a row is put. */
int tt_rewriter_seek_end(struct tt_rewriter *rewriter);

/* It leaves out the changes that are of no more use. The row is then the last in `out`. */
void tt_rewriter_put(struct tt_rewriter *rewriter, const struct tt_row *row);

/* Whether it is worth joining to a neighbour. */
static inline bool
tt_group_is_small(const struct tt_history *history, const struct tt_group *group)
{
	return group->tallies[TT_ROWS] <= tt_group_rows(history) / 4;
}

#endif
