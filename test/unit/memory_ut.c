/* SPDX-License-Identifier: BSD-3-Clause */

/* max_memory_mib is the size of a cache: it is kept to, and nothing is refused for it. */

#include "fixture.h"

#include "ops/provision.h"

/* The engine takes 12 MiB whatever the setting is. */
#define MEMORY_MIB 16U

static void
assert_within_limit(void)
{
	CU_ASSERT_FATAL(tt_memory_used(g_machine.history) <= MEMORY_MIB * TT_MIB * 11 / 10);
}

static void
scattered_pages_stay_within_the_limit(void)
{
	const uint64_t pages = 2000, stride = TT_DIRECTORY_ENTRIES;
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_MAX_MEMORY_MIB] = MEMORY_MIB;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 86400;
	blueprint.volume.size = TT_MIB << 26;
	set_up(&blueprint);
	for (uint64_t round = 0; round < 2; round++) {
		for (uint64_t i = 0; i < pages; i++) {
			CU_ASSERT_EQUAL_FATAL(write_pages((2 * i + round) * stride, 1, i + 1), 0);
			assert_within_limit();
		}
		for (uint64_t i = 0; i < pages; i++) {
			CU_ASSERT_EQUAL_FATAL(read_page((2 * i + round) * stride, TT_LIVE),
					      (int64_t)i + 1);
			assert_within_limit();
		}
		CU_ASSERT_EQUAL(trim_pages(0, tt_volume_pages(volume())), 0);
	}
	tear_down();
}

/* The pages' read bits would take more than all the memory. */
static void
the_guard_forgets_no_read_for_lack_of_memory(void)
{
	const uint64_t pages = 1200, stride = 64 * TT_DIRECTORY_ENTRIES;
	struct tt_blueprint blueprint = small_store();
	uint64_t clean;

	blueprint.policy.values[TT_MAX_MEMORY_MIB] = MEMORY_MIB;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 86400;
	blueprint.volume.size = TT_MAX_PAGES * PAGE;
	set_up(&blueprint);
	for (uint64_t i = 0; i < pages; i++) {
		write_pages(i * stride, 1, 1);
		read_page(i * stride, TT_LIVE);
		assert_within_limit();
	}
	clean = newest();
	for (uint64_t i = 0; i < pages; i++) {
		CU_ASSERT_EQUAL_FATAL(trim_pages(i * stride, 1), 0);
	}
	set_policy(TT_MIN_RETENTION_SEC, 0);
	for (uint32_t i = 0; i < 200; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(64, 32, 9), 0);
	}
	CU_ASSERT(volume()->window_start.seq > clean + pages);
	for (uint64_t i = 0; i < pages; i++) {
		CU_ASSERT_EQUAL_FATAL(recover_page(i * stride, when_seq(clean)), 1);
	}
	tear_down();
}

static void
the_least_memory_refuses_no_change(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 256, 1U << 20);
	struct tt_new_volume clone = {.info.name = "clone", .is_clone = true};
	struct tt_range_change ranges = {.ranges = {{0, 1U << 19, 1U << 19}}, .range_count = 1};
	const uint64_t stride = TT_CHUNK_ENTRIES;
	uint64_t written;

	blueprint.policy.values[TT_MAX_MEMORY_MIB] = 1;
	set_up(&blueprint);
	for (uint64_t i = 1; i < 1000; i++) {
		CU_ASSERT_EQUAL(copy_bytes(0, i * stride * PAGE, PAGE), 0);
	}
	CU_ASSERT_EQUAL(tt_history_versions(g_machine.history), 0);
	for (uint64_t i = 0; i < 300; i++) {
		CU_ASSERT_EQUAL(write_pages(i * stride, 1, 1), 0);
	}
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_new_volume, &clone), 0);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_range_change, &ranges), 0);
	written = newest();
	for (uint32_t i = 0; i < 20; i++) {
		CU_ASSERT_EQUAL(roll_back_all(i % 2 * written), 0);
		CU_ASSERT_EQUAL(read_page((1U << 19) + 299 * stride, TT_LIVE), i % 2);
	}
	CU_ASSERT_EQUAL(trim_pages(0, tt_volume_pages(volume())), 0);
	g_volume = clone.made.handle;
	CU_ASSERT_EQUAL(read_page(299 * stride, TT_LIVE), 1);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(scattered_pages_stay_within_the_limit),
		TEST(the_guard_forgets_no_read_for_lack_of_memory),
		TEST(the_least_memory_refuses_no_change),
		CU_TEST_INFO_NULL,
	};

	return run_suite("memory", tests);
}
