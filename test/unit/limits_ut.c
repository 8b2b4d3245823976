/* SPDX-License-Identifier: BSD-3-Clause */

/* Each stated limit can be reached, and one more is refused with the limit in the message. */

#include "fixture.h"

#include "history/provision.h"

static void
set_up_roomy(void)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_MAX_MEMORY_MIB] = 4096;
	set_up(&blueprint);
}

static int
add_volume(uint32_t number)
{
	struct tt_new_volume request = {.info = {.block_size = PAGE, .size = PAGE}};

	snprintf(request.info.name, TT_NAME_SIZE, "%063u", number);
	return RUN_TASK(tt_new_volume_submit, &request);
}

static void
volumes_in_a_store(void)
{
	set_up_roomy();
	for (uint32_t i = 1; i < 1024; i++) {
		CU_ASSERT_EQUAL_FATAL(add_volume(i), 0);
	}
	CU_ASSERT_EQUAL(add_volume(1024), -ENOSPC);
	ASSERT_MENTIONS(g_error.message, "1024 volumes");
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(g_machine.history->volume_count, 1024);
	tear_down();
}

static void
snapshots_of_a_volume(void)
{
	struct tt_new_volume clone = {.is_clone = true, .info.name = "clone"};
	char name[TT_NAME_SIZE];

	set_up_roomy();
	for (uint32_t i = 0; i < 4096; i++) {
		snprintf(name, sizeof(name), "%063u", i);
		CU_ASSERT_EQUAL_FATAL(snapshot(name, true), 0);
	}
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(snapshot("one more", true), -ENOSPC);
	ASSERT_MENTIONS(g_error.message, "4096 snapshots");
	CU_ASSERT_EQUAL(RUN_TASK(tt_new_volume_submit, &clone), -ENOSPC);
	CU_ASSERT_EQUAL(snapshot(name, false), 0);
	CU_ASSERT_EQUAL(snapshot("one more", true), 0);
	tear_down();
}

static void
length_of_a_name(void)
{
	char name[65] = "";

	memset(name, 'x', 63);
	CU_ASSERT_EQUAL(tt_name_check("name", name, &g_error), 0);
	name[63] = 'x';
	CU_ASSERT_EQUAL(tt_name_check("name", name, &g_error), -EINVAL);
	ASSERT_MENTIONS(g_error.message, "63 bytes");
}

static void
size_of_a_store_and_of_a_volume(void)
{
	for (uint64_t page = TT_MIN_PAGE_SIZE; page <= TT_MAX_PAGE_SIZE; page *= 16) {
		struct tt_volume_info info = {.name = "tt0", .block_size = 512, .size = page << 36};
		struct tt_geometry geometry;

		CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, (page << 32) - page, page, 8, &g_error),
				0);
		CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, page << 32, page, 8, &g_error),
				-EINVAL);
		ASSERT_MENTIONS(g_error.message, page == TT_MIN_PAGE_SIZE ? "16 TiB" : "256 TiB");
		CU_ASSERT_EQUAL(tt_volume_check(&info, page, &g_error), 0);
		info.size += TT_MIB;
		CU_ASSERT_EQUAL(tt_volume_check(&info, page, &g_error), -EINVAL);
		ASSERT_MENTIONS(g_error.message, "size_mib");
	}
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(volumes_in_a_store), TEST(snapshots_of_a_volume),
		TEST(length_of_a_name),	  TEST(size_of_a_store_and_of_a_volume),
		CU_TEST_INFO_NULL,
	};

	return run_suite("limits", tests);
}
