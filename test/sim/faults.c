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

/* The clock leaps while the engine stands still, so it may not have seen the last outage end. */
static bool
has_recovered(const struct tt_sim_world *world)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &world->machine.history->volumes, link) {
		if (!world->is_damaged && tt_volume_is_failing(volume)) {
			return false;
		}
	}
	return true;
}

void
tt_sim_start_outage(struct tt_sim_world *world)
{
	struct tt_sim_disk *disk = &world->machine.disk;

	if (world->machine.now >= disk->outage_end + LONGEST_OUTAGE && has_recovered(world)) {
		disk->outage = pick_flaw(world);
		disk->outage_end =
			world->machine.now + tt_random_below(world->random, LONGEST_OUTAGE);
		world->counts[TT_SIM_READ_OUTAGES]++;
	}
}

static uint8_t *
flaw_of(struct tt_sim_world *world, uint64_t location)
{
	return &world->machine.disk
			.flaws[(location << world->machine.history->page_shift) / TT_BLOCK_SIZE];
}

/* The index bears the loss of one page of a group, so the others are made sound again. */
static void
spare_group(struct tt_sim_world *world, const struct tt_group *group)
{
	bool has_flaw = false;

	for (uint32_t i = 0; i <= group->block_count; i++) {
		uint8_t *flaw =
			flaw_of(world, tt_content_location(&world->machine.history->store.contents,
							   group->blocks[i].id));

		*flaw = has_flaw ? TT_SIM_NO_FLAW : *flaw;
		has_flaw |= *flaw != TT_SIM_NO_FLAW;
	}
	world->counts[TT_SIM_DAMAGED_GROUPS] += has_flaw;
}

void
tt_sim_damage_pages(struct tt_sim_world *world)
{
	const struct tt_history *history = world->machine.history;
	uint64_t odds = tt_one_in(world->random, 4) ? history->store.segments.pages_each : 200;
	const struct tt_volume *volume;
	const struct tt_run *run;

	/* The load may have written pages, which a recovery would check. */
	if (world->machine.engine->editor.pages_written + history->store.cleaner.moved_pages > 0 ||
	    history->staged_pages > 0) {
		return;
	}
	for (uint64_t extent = 0;
	     (run = tt_contents_from(&history->store.contents, &extent)) != NULL; extent++) {
		for (; run != NULL; run = run->next) {
			for (uint32_t i = 0; i < run->count; i++) {
				if (tt_run_count(run, TT_HOLDERS, i) > 0 &&
				    tt_one_in(world->random, odds)) {
					*flaw_of(world, run->location + i) = pick_flaw(world);
					world->counts[TT_SIM_DAMAGED_PAGES]++;
				}
			}
		}
	}
	TAILQ_FOREACH(volume, &history->volumes, link) {
		for (uint32_t number = 0; number < tt_volume_table_count(volume); number++) {
			for (uint32_t i = 0; i < tt_volume_table(volume, number)->count; i++) {
				spare_group(world, tt_volume_table(volume, number)->groups[i]);
			}
		}
	}
}
