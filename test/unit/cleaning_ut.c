/* SPDX-License-Identifier: BSD-3-Clause */

/* What cleaning costs, and how the window and the wear of segments follow from it. */

#include "fixture.h"

#define PAGES 1500U

static struct tt_random g_random;

static void
set_up_filled(enum tt_setting setting, uint64_t value)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.volume.size = (uint64_t)PAGES * PAGE;
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[setting] = value;
	set_up(&blueprint);
	g_random = (struct tt_random){1};
	for (uint32_t page = 0; page < PAGES; page++) {
		write_pages(page, 1, 1);
	}
}

/* Overwrites the first pages at random. Returns how many pages cleaning moved meanwhile. */
static uint64_t
churn(uint32_t pages, uint32_t writes)
{
	uint64_t moved = g_machine.history->store.cleaner.moved_pages;

	while (writes-- > 0) {
		CU_ASSERT_EQUAL_FATAL(write_pages(tt_random_below(&g_random, pages), 1, 2), 0);
	}
	return g_machine.history->store.cleaner.moved_pages - moved;
}

static uint64_t
window(void)
{
	return newest() - volume()->window_start.seq;
}

static void
dear_cleaning_shortens_the_window_and_cheap_cleaning_restores_it(void)
{
	uint64_t long_window, dear;

	set_up_filled(TT_GC_OVERHEAD_PCT, 100000);
	churn(PAGES, 5000);
	dear = churn(PAGES, 3000);
	long_window = window();

	set_policy(TT_GC_OVERHEAD_PCT, 20);
	churn(PAGES, 5000);
	CU_ASSERT(churn(PAGES, 3000) < dear / 3);
	CU_ASSERT(window() < long_window / 2);
	CU_ASSERT(window() > 0);

	churn(10, 12000);
	CU_ASSERT(window() > long_window * 3 / 4);
	tear_down();
}

static void
the_floor_holds_whatever_cleaning_costs(void)
{
	set_up_filled(TT_GC_OVERHEAD_PCT, 1);
	churn(PAGES, 5000);
	set_policy(TT_MIN_RETENTION_SEC, 3600);
	for (uint64_t window_start = volume()->window_start.seq, i = 0; i < 1000; i++) {
		churn(PAGES, 1);
		CU_ASSERT_EQUAL_FATAL(volume()->window_start.seq, window_start);
	}
	CU_ASSERT(g_machine.engine->packer.overhead.cleaning_per_mille > 10);
	tear_down();
}

static uint32_t
least_erases(void)
{
	const struct tt_store *store = &g_machine.history->store;
	uint32_t least = UINT32_MAX;

	for (uint32_t i = store->super.geometry.first_segment; i < store->segments.end; i++) {
		least = spdk_min(least, tt_segment(&store->segments, i)->erases);
	}
	return least;
}

static void
only_wear_leveling_moves_cold_data(void)
{
	for (int leveling = 0; leveling < 2; leveling++) {
		uint32_t most;

		set_up_filled(TT_WEAR_LEVELING, leveling);
		set_policy(TT_KEEP_HISTORY, false);
		for (uint32_t i = 0; i < 3000; i++) {
			write_pages(0, 32, 2);
		}
		most = g_machine.history->store.wear.most_erases;
		CU_ASSERT(most > 20);
		CU_ASSERT(leveling ? least_erases() > most / 3 : least_erases() == 1);
		CU_ASSERT_EQUAL(read_page(PAGES - 1, TT_LIVE), 1);
		CU_ASSERT_EQUAL(restart(false), 0);
		CU_ASSERT(g_machine.history->store.wear.most_erases + 1 - most <= 2);
		tear_down();
	}
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(dear_cleaning_shortens_the_window_and_cheap_cleaning_restores_it),
		TEST(the_floor_holds_whatever_cleaning_costs),
		TEST(only_wear_leveling_moves_cold_data),
		CU_TEST_INFO_NULL,
	};

	return run_suite("cleaning", tests);
}
