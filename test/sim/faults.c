/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads that fail: all of them for a while, and those of some pages for good. */

#include "sim/world.h"

/* Shorter than the lease, without which the store turns read-only. */
#define LONGEST_OUTAGE (2 * TT_SEC)

static enum tt_sim_flaw
pick_flaw(struct tt_sim_world *world)
{
	return tt_one_in(world->random, 2) ? TT_SIM_WRONG_BYTES : TT_SIM_UNREADABLE;
}

void
tt_sim_start_outage(struct tt_sim_world *world)
{
	struct tt_sim_disk *disk = &world->machine.disk;

	if (world->machine.now >= disk->outage_end + LONGEST_OUTAGE) {
		disk->outage = pick_flaw(world);
		disk->outage_end =
			world->machine.now + tt_random_below(world->random, LONGEST_OUTAGE);
		world->counts[TT_SIM_READ_OUTAGES]++;
	}
}

void
tt_sim_damage_pages(struct tt_sim_world *world)
{
	const struct tt_history *history = world->machine.history;
	const struct tt_contents *contents = &history->store.contents;
	uint64_t odds = tt_one_in(world->random, 4) ? history->store.segments.pages_each : 200;

	for (uint32_t id = 1; id <= contents->highest; id++) {
		uint64_t offset = (uint64_t)tt_content_location(contents, id)
				  << history->page_shift;

		if (offset != 0 && tt_one_in(world->random, odds)) {
			world->machine.disk.flaws[offset / TT_BLOCK_SIZE] = pick_flaw(world);
			world->counts[TT_SIM_DAMAGED_PAGES]++;
		}
	}
}
