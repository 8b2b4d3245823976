/* SPDX-License-Identifier: BSD-3-Clause */

/* The tables at sizes that the simulator's small stores do not reach. */

#include "fixture.h"

static void
changes_are_found_by_seq_and_by_time(void)
{
	const uint64_t count = 3 * TT_DIRECTORY_ENTRIES / 2, kept = 5000;
	struct tt_changes changes;

	/* The leaps outgrow an entry's offsets. */
	tt_changes_init(&changes);
	for (uint64_t i = 0; i < count; i++) {
		struct tt_change change = {.seq = i + i / 700 * 2000000,
					   .time = i + i / 900 * DAY,
					   .page = TT_MAX_PAGES - 1 - i,
					   .count = 1};

		tt_changes_add(&changes, &change);
		if (i >= kept) {
			tt_changes_drop_first(&changes);
		}
	}
	for (uint64_t i = count - kept; i < count; i += 7) {
		struct tt_change change = tt_changes_get(&changes, i);

		CU_ASSERT_EQUAL(change.seq, i + i / 700 * 2000000);
		CU_ASSERT_EQUAL(change.time, i + i / 900 * DAY);
		CU_ASSERT_EQUAL(change.page, TT_MAX_PAGES - 1 - i);
		CU_ASSERT_EQUAL(tt_changes_seek(&changes, change.seq, 0), i);
		CU_ASSERT_EQUAL(tt_changes_after_time(&changes, change.time), i + 1);
		CU_ASSERT_EQUAL(tt_changes_pages_from(&changes, i), count - i);
	}
	CU_ASSERT(changes.entries.bytes + changes.anchors.bytes < 200 * TT_KIB);
	tt_changes_fini(&changes);
}

static uint32_t
steps_from_skip_index(uint64_t seq)
{
	uint32_t id = tt_skip_index_find(volume(), 0, seq), steps = 0;

	id = id != 0 ? id : tt_versions_oldest(volume(), 0);
	for (; tt_version_seq(tt_version(g_machine.history, id)) < seq; steps++) {
		id = tt_versions_next(volume(), 0, id);
	}
	return steps;
}

static void
a_page_written_a_million_times_is_searched_quickly(void)
{
	const uint64_t count = 1000000;
	struct tt_blueprint blueprint = small_store();
	uint64_t steps = 0;

	set_up(&blueprint);
	for (uint64_t seq = 1; seq <= count; seq++) {
		tt_versions_append(volume(), 0, seq << TT_STAMP_SEQ_SHIFT, TT_ZERO_CONTENT);
	}
	for (uint64_t seq = 1; seq <= count; seq += 1000) {
		uint32_t id = tt_versions_find(volume(), 0, seq);

		CU_ASSERT_EQUAL(tt_version_seq(tt_version(g_machine.history, id)), seq);
		steps += steps_from_skip_index(seq);
	}
	CU_ASSERT(steps / 1000 < UINT64_C(2) * TT_SKIP_SPACING);
	for (uint64_t seq = 1; seq <= count; seq++) {
		g_machine.history->window_start.seq = seq;
		tt_versions_expire(volume(), 0, seq);
	}
	CU_ASSERT_EQUAL(g_machine.history->versions.used + g_machine.history->skip_nodes.used, 0);
	tear_down();
}

static void
a_content_can_be_shared_by_many_versions(void)
{
	struct tt_blueprint blueprint = small_store();
	const struct tt_contents *contents;

	set_up(&blueprint);
	write_pages(0, 1, 1);
	write_pages(0, 1, 2);
	for (uint32_t i = 0; i < 600; i++) {
		CU_ASSERT_EQUAL(roll_back_all(1 + i % 2), 0);
	}
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	contents = &g_machine.history->store.contents;
	CU_ASSERT_EQUAL(tt_content_holders(contents, tt_volume_live_content(volume(), 0), TT_PAST),
			300);
	set_policy(TT_MIN_RETENTION_SEC, 0);
	set_policy(TT_KEEP_HISTORY, false);
	let_pass(TT_SEC);
	CU_ASSERT_EQUAL(contents->kept, 1);
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 2);
	tear_down();
}

static void
geometry_fits_every_base(void)
{
	struct tt_geometry geometry;

	for (uint32_t page_size = TT_MIN_PAGE_SIZE; page_size <= TT_MAX_PAGE_SIZE; page_size *= 2) {
		for (uint64_t size = TT_MIN_BASE_SIZE; size / page_size <= UINT32_MAX;
		     size += size / 3) {
			CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, size, page_size, 8, &g_error),
					0);
			CU_ASSERT(tt_geometry_size(&geometry) <= size);
		}
	}
	CU_ASSERT_EQUAL(tt_geometry_plan(&geometry, TT_MIB << 24, PAGE, 8, &g_error), -EINVAL);
	ASSERT_MENTIONS(g_error.message, "16 TiB");
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(changes_are_found_by_seq_and_by_time),
		TEST(a_page_written_a_million_times_is_searched_quickly),
		TEST(a_content_can_be_shared_by_many_versions),
		TEST(geometry_fits_every_base),
		CU_TEST_INFO_NULL,
	};

	return run_suite("index", tests);
}
