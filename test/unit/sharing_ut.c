/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots, clones and range operations, in the cases that random histories seldom reach. */

#include "fixture.h"

#include "ops/provision.h"
#include "ops/snapshot_list.h"

static void
set_up_without_history(void)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_KEEP_HISTORY] = false;
	set_up(&blueprint);
}

static struct tt_volume *
clone_of(struct tt_volume *source, uint32_t number)
{
	struct tt_new_volume request = {.task.volume = source, .is_clone = true};

	snprintf(request.info.name, sizeof(request.info.name), "clone%u", number);
	CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_new_volume, &request), 0);
	return g_machine.history->volume_by_id[request.id];
}

static void
the_list_says_what_deleting_a_snapshot_frees(void)
{
	static const uint64_t frees[] = {3, 0, 0, 7};
	struct tt_snapshot_list tree = {.with_space = true};

	set_up_without_history();
	write_pages(0, 10, 1);
	CU_ASSERT_EQUAL(snapshot("alone", true), 0);
	write_pages(0, 3, 2);
	CU_ASSERT_EQUAL(snapshot("twin 1", true), 0);
	CU_ASSERT_EQUAL(snapshot("twin 2", true), 0);
	write_pages(0, 7, 3);
	CU_ASSERT_EQUAL(snapshot("last", true), 0);
	CU_ASSERT_EQUAL(snapshot("last", true), -EEXIST);
	trim_pages(0, 7);

	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_snapshot_list, &tree), 0);
	CU_ASSERT_EQUAL_FATAL(tree.snapshot_count, SPDK_COUNTOF(frees));
	for (size_t i = 0; i < SPDK_COUNTOF(frees); i++) {
		struct tt_pinning request = {0};
		uint64_t kept = data_pages();

		CU_ASSERT_EQUAL(tree.snapshots[i].frees_pages, frees[i]);
		if (frees[i] > 0) {
			memcpy(request.pin.name, tree.snapshots[i].name, TT_NAME_SIZE);
			CU_ASSERT_EQUAL(RUN_TASK(&g_tt_unpin, &request), 0);
			let_pass(TT_SEC);
			CU_ASSERT_EQUAL(data_pages(), kept - frees[i]);
		}
	}
	free(tree.snapshots);
	free(tree.clones);
	tear_down();
}

static void
generations_outlive_their_ancestors_and_leave_nothing(void)
{

	set_up_without_history();
	for (uint32_t generation = 1; generation <= 2 * TT_MAX_VOLUMES; generation++) {
		struct tt_task deletion = {.volume = volume()};

		CU_ASSERT_EQUAL(write_pages(generation % 100, 1, generation), 0);
		g_volume = clone_of(volume(), generation);
		start_task(&g_tt_delete_volume, &deletion);
		CU_ASSERT_EQUAL(await_task(), 0);
	}
	let_pass(TT_SEC);
	flush();
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(g_machine.history->volume_count, 1);
	CU_ASSERT_EQUAL(tt_history_versions(g_machine.history), 100);
	CU_ASSERT_EQUAL(data_pages(), 100);
	CU_ASSERT_EQUAL(read_page(1, TT_LIVE), 2001);
	tear_down();
}

static int
merge(uint64_t base, enum tt_on_conflict on_conflict)
{
	struct tt_range_change change = {
		.kind = TT_RANGE_MERGE,
		.ranges = {{0, 30, 4}, {10, 30, 4}, {20, 30, 4}},
		.range_count = 3,
		.when = when_seq(base),
		.on_conflict = on_conflict,
	};

	return RUN_TASK(&g_tt_range_change, &change);
}

static void
a_merge_fails_only_where_the_bytes_differ(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t before;

	set_up(&blueprint);
	write_pages(0, 32, 1);
	write_pages(21, 1, 2);
	write_pages(2, 1, 3);
	write_pages(12, 1, 3);
	CU_ASSERT_EQUAL(merge(1, TT_CONFLICT_FAIL), 0);
	CU_ASSERT_EQUAL(read_page(30, TT_LIVE), 1);
	CU_ASSERT_EQUAL(read_page(31, TT_LIVE), 2);
	CU_ASSERT_EQUAL(read_page(32, TT_LIVE), 3);

	write_pages(22, 1, 4);
	before = newest();
	CU_ASSERT_EQUAL(merge(1, TT_CONFLICT_FAIL), -EEXIST);
	ASSERT_MENTIONS(g_error.message, "at lba 16 and at lba 176");
	CU_ASSERT_EQUAL(newest(), before);
	CU_ASSERT_EQUAL(merge(1, TT_CONFLICT_NEWEST), 0);
	CU_ASSERT_EQUAL(read_page(32, TT_LIVE), 4);
	CU_ASSERT_EQUAL(merge(1, TT_CONFLICT_FIRST), 0);
	CU_ASSERT_EQUAL(read_page(32, TT_LIVE), 3);
	tear_down();
}

static void
long_copies_go_in_steps(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 256, 4096);

	set_up(&blueprint);
	for (uint32_t page = 0; page < 1200; page += 20) {
		write_pages(page, 20, page + 1);
	}
	CU_ASSERT_EQUAL(copy_bytes(0, 2000 * (uint64_t)PAGE, 1200 * (uint64_t)PAGE), 0);
	CU_ASSERT_EQUAL(data_pages(), 1200);
	CU_ASSERT_EQUAL(read_page(3199, TT_LIVE), 1181);

	CU_ASSERT_EQUAL(copy_bytes(TT_SIM_SECTOR, 3500 * (uint64_t)PAGE, 100 * (uint64_t)PAGE), 0);
	CU_ASSERT_EQUAL(read_page(3590, TT_LIVE), 81);
	CU_ASSERT_EQUAL(copy_bytes(0, PAGE, 1000 * (uint64_t)PAGE), -EINVAL);
	CU_ASSERT_EQUAL(copy_bytes(20 * (uint64_t)PAGE, 0, 1000 * (uint64_t)PAGE), 0);
	CU_ASSERT_EQUAL(read_page(999, TT_LIVE), 1001);
	tear_down();
}

/* A long rollback places its last page at once, but no version holds that until the fill ends. */
static void
cleaning_may_move_the_edge_of_a_rollback(void)
{
	struct tt_blueprint blueprint = small_store();
	struct tt_rollback rollback = {.length = 1023 * (uint64_t)PAGE + TT_SIM_SECTOR,
				       .to = when_seq(0)};
	uint8_t bytes[TT_PLACEMENT_SIZE];
	struct tt_encoder out = tt_encoder(bytes, sizeof(bytes));
	struct tt_record move = {TT_RECORD_MOVE, 1, TT_PLACEMENT_SIZE, .placements = bytes};
	uint32_t words[PAGE / sizeof(uint32_t)];
	const struct tt_bulk_edge *edge;
	struct tt_placement moved;
	struct tt_store *store;

	set_up(&blueprint);
	store = &g_machine.history->store;
	for (uint64_t page = 0; page < 1024; page += 32) {
		write_pages(page, 32, 1);
	}
	start_task(&g_tt_rollback, &rollback.task);
	while (tt_volume_bulk_from(volume(), 0) == NULL) {
		tt_sim_step(&g_machine);
	}

	edge = &tt_volume_bulk_from(volume(), 0)->bulk->edges[TT_LAST_EDGE];
	moved = (struct tt_placement){edge->id, tt_segments_allocate(store, TT_STREAM_PAST, 0),
				      edge->crc};
	memcpy(g_machine.disk.visible + moved.location * PAGE,
	       g_machine.disk.visible + offset_of_content(edge->id), PAGE);
	tt_placement_put(&out, moved);
	CU_ASSERT(tt_store_apply(store, &move));
	CU_ASSERT_EQUAL(await_task(), 0);
	seal();
	CU_ASSERT_EQUAL(offset_of(1023), moved.location * PAGE);
	CU_ASSERT_EQUAL(read_bytes(1023, TT_LIVE, words), 0);
	CU_ASSERT(words[0] == 0 && words[TT_SIM_SECTOR / sizeof(*words)] == 1);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(the_list_says_what_deleting_a_snapshot_frees),
		TEST(generations_outlive_their_ancestors_and_leave_nothing),
		TEST(a_merge_fails_only_where_the_bytes_differ),
		TEST(long_copies_go_in_steps),
		TEST(cleaning_may_move_the_edge_of_a_rollback),
		CU_TEST_INFO_NULL,
	};

	return run_suite("sharing", tests);
}
