/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moves the pages that are still needed out of the units that are about to be scrubbed. Like the
 * cleaner, it finds their contents in a pass over the table.
 */

#ifndef TT_SANITIZE_EVACUATOR_H
#define TT_SANITIZE_EVACUATOR_H

#include "store/fetch.h"
#include "store/journal.h"

enum tt_evacuator_stage {
	TT_EVACUATOR_SCANNING,
	TT_EVACUATOR_READING,
	TT_EVACUATOR_APPENDING,
	TT_EVACUATOR_COMMITTING,
};

struct tt_evacuator {
	enum tt_evacuator_stage stage;
	/* The next content id. */
	uint64_t cursor;
	uint32_t count;
	uint32_t contents[TT_MAX_IO_PAGES];
	uint32_t locations[TT_MAX_IO_PAGES];
	uint8_t *buffer;
	struct tt_fetch fetch;
	struct tt_commit commit;
	uint64_t read_time;
	/* To which channel, plus one; or 0 for any. */
	uint32_t channel;
};

/* The scrub unit that holds a location. The last of a segment may be short. */
struct tt_unit {
	uint32_t first;
	uint32_t end;
};

struct tt_unit tt_unit_of(const struct tt_store *store, uint32_t location, uint32_t unit_pages);

/* How many needed pages share a unit with unsafe ones, and how many such units there are. */
uint32_t tt_evacuation_size(const struct tt_store *store, const struct tt_segment *segment,
			    uint32_t unit_pages, uint32_t *units);

void tt_evacuator_start(struct tt_evacuator *evacuator, uint32_t channel);

/*
 * For the segments that are being scrubbed. -EINPROGRESS after work, -EAGAIN while it waits, and 0
 * at the end. A page that it cannot read, or has no room for, stays.
 */
int tt_evacuator_poll(struct tt_evacuator *evacuator, struct tt_store *store, uint32_t unit_pages);

static inline bool
tt_evacuator_in_flight(const struct tt_evacuator *evacuator)
{
	return evacuator->stage == TT_EVACUATOR_READING ||
	       evacuator->stage == TT_EVACUATOR_COMMITTING;
}

#endif
