/* SPDX-License-Identifier: BSD-3-Clause */

/* Each stated limit can be reached, and one more is refused with the limit in the message. */

#include "fixture.h"

#include "ops/provision.h"

static void
set_up_small_store(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up(&blueprint);
}

static int
add_volume(uint32_t number)
{
	struct tt_new_volume request = {.info = {.block_size = PAGE, .size = PAGE}};

	snprintf(request.info.name, TT_NAME_SIZE, "%063u", number);
	return RUN_TASK(&g_tt_new_volume, &request);
}

static void
volumes_in_a_store(void)
{
	set_up_small_store();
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

	set_up_small_store();
	for (uint32_t i = 0; i < 4096; i++) {
		snprintf(name, sizeof(name), "%063u", i);
		CU_ASSERT_EQUAL_FATAL(snapshot(name, true), 0);
	}
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(snapshot("one more", true), -ENOSPC);
	ASSERT_MENTIONS(g_error.message, "4096 snapshots");
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_new_volume, &clone), 0);
	CU_ASSERT_EQUAL(snapshot(name, false), 0);
	CU_ASSERT_EQUAL(snapshot("one more", true), 0);
	tear_down();
}

static int
resize(uint64_t pages)
{
	struct tt_resize request = {.size = pages * PAGE};

	return RUN_TASK(&g_tt_resize, &request);
}

static void
resizes_of_a_volume(void)
{
	set_up_small_store();
	for (uint32_t i = 1; i <= 1023; i++) {
		CU_ASSERT_EQUAL_FATAL(resize(1024 + i), 0);
	}
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(resize(4096), -ENOSPC);
	ASSERT_MENTIONS(g_error.message, "1024 sizes");
	CU_ASSERT_EQUAL(tt_volume_pages(volume()), 1024 + 1023);
	tear_down();
}

static int
make_transient(uint64_t page)
{
	struct tt_set_attributes request = {.change = {page, 1, .set = TT_TRANSIENT}};

	return RUN_TASK(&g_tt_set_attributes, &request);
}

static void
ranges_with_attributes(void)
{
	set_up_small_store();
	for (uint64_t i = 0; i < 120; i++) {
		CU_ASSERT_EQUAL_FATAL(make_transient(2 * i), 0);
	}
	write_pages(238, 2, 7);
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(read_page(238, TT_LIVE), 0);
	CU_ASSERT_EQUAL(read_page(239, TT_LIVE), 7);
	CU_ASSERT_EQUAL(make_transient(240), -ENOSPC);
	ASSERT_MENTIONS(g_error.message, "120 separate ranges");
	CU_ASSERT_EQUAL(make_transient(1), 0);
	CU_ASSERT_EQUAL(make_transient(240), 0);
	tear_down();
}

static int
hold(uint32_t number, bool holds)
{
	struct tt_hold_change request = {.holds = holds};

	snprintf(request.tag, TT_NAME_SIZE, "%063u", number);
	return RUN_TASK(&g_tt_hold_change, &request);
}

static void
holds_on_a_store(void)
{
	set_up_small_store();
	for (uint32_t i = 0; i < 64; i++) {
		CU_ASSERT_EQUAL_FATAL(hold(i, true), 0);
	}
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(hold(64, true), -ENOSPC);
	ASSERT_MENTIONS(g_error.message, "64 holds");
	CU_ASSERT_EQUAL(hold(63, true), 0);
	CU_ASSERT_EQUAL(hold(63, false), 0);
	CU_ASSERT_EQUAL(hold(64, true), 0);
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

		CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, PIB, page, 8, &g_error), 0);
		CU_ASSERT_EQUAL(tt_geometry_size(&geometry), PIB);
		CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, 4 * PIB, page, 8, &g_error), 0);
		CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, 4 * PIB + page, page, 8, &g_error),
				-EINVAL);
		ASSERT_MENTIONS(g_error.message, "4 PiB");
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
		TEST(volumes_in_a_store),
		TEST(snapshots_of_a_volume),
		TEST(resizes_of_a_volume),
		TEST(ranges_with_attributes),
		TEST(holds_on_a_store),
		TEST(length_of_a_name),
		TEST(size_of_a_store_and_of_a_volume),
		CU_TEST_INFO_NULL,
	};

	return run_suite("limits", tests);
}
