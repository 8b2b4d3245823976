/* SPDX-License-Identifier: BSD-3-Clause */

/* One edit of expiry's pass over a table. It sieves the groups that are due, and joins small ones.
 */

#ifndef TT_UPKEEP_EXPIRY_H
#define TT_UPKEEP_EXPIRY_H

#include "upkeep/rewriter.h"
#include "upkeep/sieve.h"

struct tt_expiry {
	struct tt_sieve sieve;
	struct tt_table *table;
	uint32_t group;
	/* The pass as it was, in case the edit is not committed. */
	struct tt_expiry_pass before;
};

/* Whether a pass that began now would find anything due. */
bool tt_table_is_due(const struct tt_volume *volume, const struct tt_table *table);
void tt_pass_start(const struct tt_volume *volume, struct tt_table *table);

/* The table's pass must be running. */
void tt_expiry_begin(struct tt_expiry *expiry, struct tt_edit *edit, uint32_t number);

/* 0 once the edit is built. It passes over what it cannot read, so it only ever waits. */
int tt_expiry_poll(struct tt_expiry *expiry);

/* After an edit that was not committed. */
void tt_expiry_undo(struct tt_expiry *expiry);

#endif
