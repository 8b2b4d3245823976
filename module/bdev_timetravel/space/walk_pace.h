/* SPDX-License-Identifier: BSD-3-Clause */

/* Chooses which volume is walked next, and holds freeing to background_mib_per_sec. */

#ifndef TT_SPACE_WALK_PACE_H
#define TT_SPACE_WALK_PACE_H

#include "records/walks.h"

struct tt_space;

struct tt_walk_pace {
	/* Volumes take turns. */
	uint32_t last_volume;
	/* The store time before which nothing more may be freed. */
	uint64_t next_freeing;
};

/* The next slice of a walk. If it is urgent, it ignores background_mib_per_sec. */
struct tt_walk tt_walk_plan(struct tt_space *space, bool urgent);
void tt_walk_charge(struct tt_space *space, uint64_t freed_pages);
bool tt_walks_pending(const struct tt_history *history);
bool tt_walks_will_free(const struct tt_history *history);

#endif
