/* SPDX-License-Identifier: BSD-3-Clause */

/* No fault of reading costs a write, any history or any room. */

#include "edits.h"

#include "ops/provision.h"

#define PAGES 2048U
/* One in each segment of the first fill. */
#define DAMAGED_EVERY 16U
/* Several times what the store holds. */
#define MANY_WRITES 20000U

static const enum tt_sim_flaw g_flaws[] = {TT_SIM_WRONG_BYTES, TT_SIM_UNREADABLE};

static void
set_up_half_full(void)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.volume.size = (uint64_t)PAGES * PAGE;
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 86400;
	set_up(&blueprint);
	for (uint32_t page = 0; page < PAGES; page += 32) {
		write_pages(page, 32, 1);
	}
	flush();
	let_pass(TT_SEC);
}

static int
write_an_undamaged_page(void)
{
	uint64_t page = tt_random_below(&g_machine.random, PAGES);

	return write_pages(page + (page % DAMAGED_EVERY == 0), 1, 2);
}

static void
churn(uint32_t writes)
{
	while (writes-- > 0) {
		CU_ASSERT_EQUAL_FATAL(write_an_undamaged_page(), 0);
	}
}

static uint32_t
count_alerts(const char *words)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < g_machine.engine->guard.alerts.count; i++) {
		count += strstr(g_machine.engine->guard.alerts.entries[i].reason, words) != NULL;
	}
	return count;
}

static void
an_outage_costs_nothing(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_flaws); i++) {
		uint64_t logged, writes = 0;

		set_up_half_full();
		read_page(0, TT_LIVE);
		write_pages(0, 1, 3);
		churn(MANY_WRITES / 2);
		CU_ASSERT(g_machine.history->store.cleaner.moved_pages > 0);

		logged = g_machine.logged;
		g_machine.disk.outage = g_flaws[i];
		g_machine.disk.outage_end = g_machine.now + 3 * TT_SEC;
		for (; g_machine.now < g_machine.disk.outage_end; writes++) {
			churn(1);
		}
		CU_ASSERT(writes > 4 * PAGES);
		churn(MANY_WRITES / 2);
		live_for(10);

		CU_ASSERT_EQUAL(volume()->guard_start.seq, 0);
		CU_ASSERT(g_machine.history->store.suspects.read_errors > 100);
		CU_ASSERT(g_machine.logged - logged <= 5);
		for (uint32_t page = DAMAGED_EVERY; page < PAGES; page += DAMAGED_EVERY) {
			CU_ASSERT_EQUAL_FATAL(read_page(page, TT_LIVE), 1);
		}
		tear_down();
	}
}

static void
a_fault_that_passes_raises_no_alert(void)
{
	set_up_half_full();
	g_machine.disk.outage = TT_SIM_UNREADABLE;
	g_machine.disk.outage_end = g_machine.now + TT_SEC;
	CU_ASSERT_EQUAL(read_page(5, TT_LIVE), UNREADABLE);
	live_for(10);
	CU_ASSERT_EQUAL(count_alerts("cannot be read"), 0);

	g_machine.disk.flaws[offset_of(5) / TT_BLOCK_SIZE] = TT_SIM_UNREADABLE;
	for (int i = 0; i < 3; i++) {
		CU_ASSERT_EQUAL(read_page(5, TT_LIVE), UNREADABLE);
		live_for(5);
		CU_ASSERT_EQUAL(count_alerts("cannot be read"), 1);
		CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	}
	CU_ASSERT(count_alerts("tt0 has 1 live page that cannot be read, from lba 40 to lba 47"));
	CU_ASSERT_EQUAL(g_machine.history->store.super.features, TT_FEATURE_DAMAGE_ALERTS);
	tear_down();
}

static void
writes_go_on_around_widespread_damage(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_flaws); i++) {
		set_up_half_full();
		for (uint32_t page = 0; page < PAGES; page += DAMAGED_EVERY) {
			g_machine.disk.flaws[offset_of(page) / TT_BLOCK_SIZE] = g_flaws[i];
		}
		churn(MANY_WRITES);
		CU_ASSERT_EQUAL_FATAL(restart(true), 0);
		churn(MANY_WRITES);
		for (uint32_t page = 0; page < PAGES; page += DAMAGED_EVERY) {
			CU_ASSERT_EQUAL_FATAL(read_page(page, TT_LIVE), UNREADABLE);
		}
		live_for(60);
		CU_ASSERT_EQUAL(count_alerts("tt0 has 128 live pages"), 1);
		CU_ASSERT(count_alerts("cannot be read") <= 5);

		CU_ASSERT_EQUAL(write_pages(0, 1, 7), 0);
		CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 7);
		/* Nothing was copied over, so all is back if the fault does pass. */
		memset(g_machine.disk.flaws, TT_SIM_NO_FLAW,
		       g_machine.disk.media.size / TT_BLOCK_SIZE);
		for (uint32_t page = DAMAGED_EVERY; page < PAGES; page += DAMAGED_EVERY) {
			CU_ASSERT_EQUAL_FATAL(read_page(page, TT_LIVE), 1);
		}
		CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
		tear_down();
	}
}

static void
add_clones(uint32_t count)
{
	while (count-- > 0) {
		struct tt_new_volume clone = {.is_clone = true, .info.uuid.u.raw = {3, count}};

		snprintf(clone.info.name, TT_NAME_SIZE, "clone%u", count);
		CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_new_volume, &clone), 0);
	}
}

/* Clones enlarge the checkpoints, while nearly all the free room lies around damaged pages. */
static void
checkpoints_find_whole_segments_among_damaged_ones(void)
{
	uint64_t started;

	set_up_half_full();
	for (uint32_t page = 0; page < PAGES; page += DAMAGED_EVERY) {
		g_machine.disk.flaws[offset_of(page) / TT_BLOCK_SIZE] = TT_SIM_WRONG_BYTES;
	}
	for (uint32_t page = 0; g_machine.history->store.segments.partly_free_room < 64;
	     page += DAMAGED_EVERY) {
		write_pages(page % PAGES + 1, DAMAGED_EVERY - 1, 2);
	}
	started = g_machine.now;
	add_clones(12);
	for (uint32_t i = 0; i < 20; i++) {
		CU_ASSERT_EQUAL(write_pages(1, DAMAGED_EVERY - 1, 3), 0);
	}
	CU_ASSERT(g_machine.now - started < TT_SEC / 2);
	tear_down();
}

static void
damage_alerts_push_no_other_alert_out(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up(&blueprint);
	write_pages(0, 4, 1);
	add_clones(TT_MAX_ALERTS);
	g_machine.wall_offset += (int64_t)DAY;
	for (uint64_t page = 0; page < 3; page++) {
		g_machine.disk.flaws[offset_of(page) / TT_BLOCK_SIZE] = TT_SIM_WRONG_BYTES;
		read_page(page, TT_LIVE);
		live_for(20);
	}
	CU_ASSERT_EQUAL(g_machine.engine->guard.alerts.count, TT_MAX_ALERTS);
	CU_ASSERT_EQUAL(count_alerts("the wall clock stepped"), 1);
	CU_ASSERT_EQUAL(count_alerts("tt0 has 3 live pages"), 1);
	tear_down();
}

/* Each page that is written goes bad, so in the end no segment can be had for a checkpoint. */
static void
with_damage_in_every_segment_a_write_still_ends(void)
{
	struct tt_blueprint blueprint = small_store();
	uint32_t page = 0;
	int status = 0;

	blueprint.volume.size = UINT64_C(4096) * PAGE;
	set_up(&blueprint);
	for (; status == 0; page++) {
		status = write_pages(page, 1, 1);
		g_machine.disk.flaws[status == 0 ? offset_of(page) / TT_BLOCK_SIZE : 0] =
			TT_SIM_UNREADABLE;
		for (int i = 0; i < 7 && status == 0; i++) {
			status = write_pages(4095, 1, 1);
		}
		if (page == 0) {
			set_policy(TT_MIN_RETENTION_SEC, 0);
		}
	}
	CU_ASSERT(page > 1000 && (status == -EIO || status == -ENOSPC));
	CU_ASSERT_EQUAL(trim_pages(0, 4096), 0);
	live_for(2);
	CU_ASSERT_EQUAL(write_pages(0, 32, 1), 0);
	tear_down();
}

static void
packing_waits_an_outage_out(void)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_DELTA] = true;
	set_up(&blueprint);
	write_edits(512, 0);
	write_edits(512, 1);
	g_machine.disk.outage = TT_SIM_UNREADABLE;
	g_machine.disk.outage_end = g_machine.now + 2 * TT_SEC;
	live_for(6);
	CU_ASSERT(g_machine.history->tallies[TT_PACKED_ROWS] > 500);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(an_outage_costs_nothing),
		TEST(a_fault_that_passes_raises_no_alert),
		TEST(writes_go_on_around_widespread_damage),
		TEST(checkpoints_find_whole_segments_among_damaged_ones),
		TEST(damage_alerts_push_no_other_alert_out),
		TEST(with_damage_in_every_segment_a_write_still_ends),
		TEST(packing_waits_an_outage_out),
		CU_TEST_INFO_NULL,
	};

	return run_suite("read faults", tests);
}
