/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes pages of a replica what a volume of its store held at a point, as a part of a task. */

#ifndef TT_REPLICA_COPYING_H
#define TT_REPLICA_COPYING_H

#include "ops/plan.h"

struct tt_copying {
	struct tt_plan plan;
	struct tt_bulk_range range;
	bool is_logged;
};

void tt_copying_begin(struct tt_copying *copying, struct tt_volume *volume,
		      struct tt_volume *source, uint64_t at, struct tt_bulk_range range);
/* Takes back all that came after its last stamp. Only an operator may use the reserve for that. */
void tt_copying_begin_undo(struct tt_copying *copying, struct tt_volume *volume, bool by_operator);
/* A step's result: 0 once it is applied, and -ENODATA if the source's point has purged pages. */
int tt_copying_poll(struct tt_copying *copying, struct tt_task *task);

#endif
