/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A *walk* goes over all the pages of a volume, in the background, after something that took a
 * single record. Each stretch is itself in the journal, so a replay does it at the same place.
 */

#ifndef TT_RECORDS_WALKS_H
#define TT_RECORDS_WALKS_H

#include "index/history.h"

struct tt_walk {
	/* NULL for none. */
	struct tt_volume *volume;
	enum tt_walk_kind kind;
	/*
	 * It stops after so many versions, or at this page. Pages without versions cannot count
	 * against the budget, since a replay may have table entries for other such pages than the
	 * original had.
	 */
	uint32_t budget;
	uint64_t end;
};

/* TT_WALK_KINDS if it needs none. */
enum tt_walk_kind tt_walk_needed(const struct tt_volume *volume);
void tt_walk_do(const struct tt_walk *walk);

#endif
