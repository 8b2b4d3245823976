/* SPDX-License-Identifier: BSD-3-Clause */

/* Waits for the deadline of scrubbing or of encryption, and then searches the disk. */

#include "sim/world.h"

/* Unpacking for aliases has no deadline, nor has repacking beside damage. Both leave old packs. */
static uint64_t
late_recodings(const struct tt_sim_world *world)
{
	return world->is_damaged || world->machine.history->tallies[TT_ALIAS_ROWS] > 0 ?
		       world->machine.engine->packer.recode.bins.pages_written :
		       0;
}

/* It changes when anything expires. */
static uint64_t
sum_of_horizons(const struct tt_history *history)
{
	const struct tt_volume *volume;
	uint64_t sum = 0;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		sum += volume->window_start.seq + volume->guard_start.seq;
		for (uint32_t i = 0; i < volume->pins.count; i++) {
			uint64_t seq = volume->pins.entries[i].point.seq;

			sum += seq < volume->last_change.seq ? seq + 1 : 0;
		}
	}
	return sum;
}

/* Beside damage, or without room, the store says that it is not done, and may never be. */
static void
check_encryption(struct tt_sim_world *world)
{
	const struct tt_store *store = &world->machine.history->store;
	uint64_t end = world->machine.now + 2 * TT_SIM_DEADLINE_SEC * TT_SEC;
	const char *fault;

	if (!tt_store_encrypts(store) || world->is_damaged) {
		return;
	}
	while (tt_sim_is_on(world) && !store->failed && !tt_sim_is_wiped(&world->machine)) {
		if (world->machine.now > end) {
			return;
		}
		tt_sim_advance(world);
	}
	fault = tt_sim_is_on(world) && !store->failed ? tt_sim_find_plain_past(&world->machine) :
							NULL;
	if (fault != NULL) {
		tt_sim_fail(world, "%s after the deadline", fault);
	}
	world->counts[TT_SIM_ENCRYPTIONS_CHECKED]++;
}

/*
 * Lets the deadline pass after the last version has expired, the last page has been packed, and
 * the key has come back, since the work that waited for it leaves old pages too.
 */
void
tt_sim_check_deadline(struct tt_sim_world *world)
{
	const struct tt_history *history = world->machine.history;
	const struct tt_sim_faults *faults = &world->machine.disk.faults;
	uint64_t since = 0, horizons = 0, packed = 0, recoded = 0,
		 give_up = world->machine.now + 60 * TT_SEC;
	bool had_key = tt_store_has_key(&history->store);
	const char *fault;

	if (!tt_space_sanitizes(&tt_engine_of(history)->space) || faults->write != 0) {
		return;
	}
	while (since == 0 || world->machine.now - since < TT_SIM_DEADLINE_SEC * TT_SEC ||
	       horizons != sum_of_horizons(history) ||
	       had_key != tt_store_has_key(&history->store)) {
		if (since == 0 || world->machine.now < world->machine.disk.outage_end ||
		    horizons != sum_of_horizons(history) ||
		    had_key != tt_store_has_key(&history->store) ||
		    packed < history->tallies[TT_PACKED_ROWS] || recoded < late_recodings(world)) {
			since = world->machine.now;
		}
		horizons = sum_of_horizons(history);
		had_key = tt_store_has_key(&history->store);
		packed = history->tallies[TT_PACKED_ROWS];
		recoded = late_recodings(world);
		if (world->machine.now > give_up) {
			tt_sim_fail(world, "the store does not come to rest");
		}
		if (!tt_sim_is_on(world) || history->store.failed) {
			return;
		}
		tt_sim_advance(world);
	}
	fault = tt_sim_find_expired_data(&world->machine,
					 !world->is_damaged && !tt_history_lacks_key(history));
	if (fault != NULL) {
		tt_sim_fail(world, "%s after the deadline", fault);
	}
	world->counts[TT_SIM_DEADLINES_CHECKED]++;
	check_encryption(world);
}
