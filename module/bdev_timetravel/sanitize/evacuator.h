/* SPDX-License-Identifier: BSD-3-Clause */

/* Moves the pages that are still needed out of the units that are about to be scrubbed. */

#ifndef TT_SANITIZE_EVACUATOR_H
#define TT_SANITIZE_EVACUATOR_H

#include "store/stretch.h"

enum tt_evacuator_stage {
	TT_EVACUATOR_SCANNING,
	TT_EVACUATOR_READING,
	TT_EVACUATOR_APPENDING,
	TT_EVACUATOR_COMMITTING,
};

struct tt_evacuator {
	enum tt_evacuator_stage stage;
	/* Where the next stretch of the segment starts, or 0 before its first. */
	uint64_t next_location;
	struct tt_stretch stretch;
	struct tt_commit commit;
	uint64_t read_time;
	/* To which channel, plus one; or 0 for any. */
	uint32_t channel;
};

/* The scrub unit that holds a location. The last of a segment may be short. */
struct tt_unit {
	uint64_t first;
	uint64_t end;
};

struct tt_unit tt_unit_of(const struct tt_store *store, uint64_t location, uint32_t unit_pages);

/* How many needed pages share a unit with unsafe ones, and how many such units there are. */
uint32_t tt_evacuation_size(const struct tt_store *store, const struct tt_segment *segment,
			    uint32_t unit_pages, uint32_t *units);

void tt_evacuator_start(struct tt_evacuator *evacuator, uint32_t channel);

/*
 * For a segment that is being scrubbed. -EINPROGRESS after work, -EAGAIN while it waits, 0 at its
 * end, and -ENOSPC if there is no room. A page that it cannot read stays.
 */
int tt_evacuator_poll(struct tt_evacuator *evacuator, struct tt_store *store,
		      const struct tt_segment *segment, uint32_t unit_pages);

static inline bool
tt_evacuator_in_flight(const struct tt_evacuator *evacuator)
{
	return evacuator->stretch.transfer.busy || evacuator->stage == TT_EVACUATOR_COMMITTING;
}

#endif
