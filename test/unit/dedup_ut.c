/* SPDX-License-Identifier: BSD-3-Clause */

/* Deduplication, in the cases that random histories seldom reach or cannot judge. */

#include "fixture.h"

#include "dedup/requests.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "ops/ranges.h"
#include "space/usage.h"

#define MIB_PAGES 256U
#define STRIDE 16U

static struct tt_volume *g_first, *g_second;

/* With two volumes of 32 MiB. */
static void
set_up_two(uint64_t mib, struct tt_index_limits limits)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, mib, 256, 32 * MIB_PAGES);

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 86400;
	blueprint.policy.values[TT_DELTA] = false;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 0;
	set_up_with_limits(&blueprint, limits);
	g_first = volume();
	g_second = new_volume("second", 32 * MIB_PAGES);
}

static void
set_up_plain(void)
{
	set_up_two(64, (struct tt_index_limits){0});
}

static void
restart_two(void)
{
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	g_first = volume_named("tt0");
	g_second = volume_named("second");
}

/* Each page gets its own value, counted from this one. Returns how many went in. */
static uint32_t
fill(struct tt_volume *target, uint32_t pages, uint32_t value)
{
	uint32_t page = 0;

	g_volume = target;
	while (page < pages && write_pages(page, 1, value + page) == 0) {
		page++;
	}
	return page;
}

static bool
holds(struct tt_volume *target, uint32_t pages, uint64_t seq, uint32_t value)
{
	bool is_right = true;

	g_volume = target;
	for (uint32_t page = 0; page < pages; page++) {
		is_right &= read_page(page, seq) == value + page;
	}
	return is_right;
}

static int
run_bare_task(const struct tt_task_type *type)
{
	struct tt_task task = {0};

	start_task(type, &task);
	return await_task();
}

static const struct tt_dedup_report *
report(void)
{
	return &g_machine.engine->dedup.report;
}

static void
await_end(void)
{
	for (uint64_t end = g_machine.now + 3 * PATIENCE; tt_dedup_is_running(report());) {
		CU_ASSERT_FATAL(g_machine.now < end);
		tt_sim_step(&g_machine);
	}
	CU_ASSERT_EQUAL(g_machine.history->memory.originals, 0);
}

/* Returns how many pages it freed. */
static uint64_t
deduplicate(void)
{
	CU_ASSERT_EQUAL_FATAL(run_bare_task(&g_tt_dedup_start), 0);
	await_end();
	CU_ASSERT_EQUAL(report()->state, TT_DEDUP_DONE);
	return report()->shared;
}

static void
start_and_await_edit(void)
{
	const struct tt_engine *engine = g_machine.engine;

	CU_ASSERT_EQUAL_FATAL(run_bare_task(&g_tt_dedup_start), 0);
	while (engine->editor.user != &engine->dedup.sharer) {
		CU_ASSERT_FATAL(tt_dedup_is_running(report()));
		tt_sim_step(&g_machine);
	}
}

static struct tt_volume *
clone_of(struct tt_volume *source, const char *name)
{
	struct tt_new_volume request = {.task.volume = source, .is_clone = true};

	snprintf(request.info.name, sizeof(request.info.name), "%s", name);
	CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_new_volume, &request), 0);
	return request.made.handle;
}

static uint64_t
id_at(struct tt_volume *target, uint64_t page)
{
	g_volume = target;
	return content_at(page, TT_LIVE).id;
}

static void
equal_pages_come_to_share_and_nothing_else_changes(void)
{
	uint64_t seq, versions;

	set_up_plain();
	fill(g_first, 3000, 1);
	fill(g_second, 3000, 1);
	write_pages(4000, STRIDE, 7);
	CU_ASSERT(holds(g_second, 3000, TT_LIVE, 1));
	seq = newest();
	versions = tt_history_versions(g_machine.history);

	CU_ASSERT_EQUAL(deduplicate(), 3000 + STRIDE);
	CU_ASSERT(report()->rounds == 1 && report()->checked == report()->total);
	CU_ASSERT(data_pages() == 3000 && newest() == seq);
	CU_ASSERT_EQUAL(tt_history_versions(g_machine.history), versions);
	CU_ASSERT(holds(g_second, 3000, TT_LIVE, 1));
	CU_ASSERT_EQUAL(deduplicate(), 0);

	fill(g_first, 3000, 5000);
	flush();
	restart_two();
	CU_ASSERT(holds(g_second, 3000, TT_LIVE, 1) && holds(g_first, 3000, seq, 1));
	CU_ASSERT(holds(g_first, 3000, TT_LIVE, 5000) && data_pages() == 6000);
	tear_down();
}

static void
a_small_table_takes_more_rounds_and_finds_as_much(void)
{
	struct tt_volume *third;

	set_up_two(64, (struct tt_index_limits){.originals = 100});
	third = new_volume("third", 1000);
	fill(g_first, 1000, 1);
	fill(g_second, 1000, 501);
	CU_ASSERT_EQUAL(deduplicate(), 500);
	CU_ASSERT_EQUAL(report()->rounds, 15);
	CU_ASSERT_EQUAL(report()->checked, report()->total);
	fill(third, 1000, 251);
	CU_ASSERT(deduplicate() == 1000 && data_pages() == 1500);
	CU_ASSERT(holds(g_second, 1000, TT_LIVE, 501) && holds(third, 1000, TT_LIVE, 251));
	tear_down();
}

/* The limit falls in the second round, when some of its originals have become shared. */
static void
a_lower_memory_limit_shrinks_the_table_and_loses_no_match(void)
{
	const uint32_t table = 17000, copied = 1024;
	const struct tt_memory *memory;
	uint64_t before;

	set_up_two(128, (struct tt_index_limits){.originals = table});
	memory = &g_machine.history->memory;
	fill(new_volume("large", table + copied), table + copied, 1);
	fill(new_volume("third", copied), copied, 1 + table);
	fill(new_volume("fourth", copied), copied, 1 + table);
	set_policy(TT_BACKGROUND_MIB_PER_SEC, 64);
	start_and_await_edit();
	while (report()->shared == 0) {
		tt_sim_step(&g_machine);
	}
	before = memory->originals;
	CU_ASSERT_EQUAL(set_policy(TT_MAX_MEMORY_MIB, 12), 0);
	while (report()->rounds == 2 && tt_dedup_is_running(report())) {
		tt_sim_step(&g_machine);
	}
	CU_ASSERT(memory->originals > 0 && memory->originals < before);
	await_end();
	CU_ASSERT(report()->state == TT_DEDUP_DONE && data_pages() == table + copied);
	CU_ASSERT(report()->checked <= report()->total);
	CU_ASSERT(holds(volume_named("fourth"), copied, TT_LIVE, 1 + table));
	tear_down();
}

static void
a_content_with_too_many_holders_gives_way_to_another(void)
{
	const uint32_t holders = 59990, written = 64 * STRIDE;
	struct tt_volume *copies;

	set_up_plain();
	g_volume = copies = new_volume("copies", holders);
	write_pages(0, 1, 7);
	for (uint64_t done = 1, count; done < holders; done += count) {
		count = spdk_min(spdk_min(done, holders - done), TT_MAX_LISTED_PAGES);
		CU_ASSERT_EQUAL_FATAL(copy_bytes(0, done * PAGE, count * PAGE), 0);
	}
	g_volume = g_second;
	for (uint32_t page = 0; page < written; page += STRIDE) {
		write_pages(page, STRIDE, 7);
	}
	CU_ASSERT(deduplicate() == written - 1 && data_pages() == 2);
	CU_ASSERT_EQUAL(id_at(g_second, 0), id_at(copies, 0));
	CU_ASSERT_NOT_EQUAL(id_at(g_second, written - 1), id_at(copies, 0));

	/* Its count then needs more than 16 bits. */
	clone_of(copies, "clone");
	CU_ASSERT_EQUAL(deduplicate(), 0);
	restart_two();
	CU_ASSERT(holds(volume_named("clone"), 1, TT_LIVE, 7) && holds(g_second, 1, TT_LIVE, 7));
	tear_down();
}

/* A page that ends in the CRC32C of the rest has the same checksum as any other such page. */
static void
write_colliding(uint64_t page, uint8_t value, uint8_t *bytes)
{
	uint32_t crc = tt_crc(memset(bytes, value, PAGE), PAGE - sizeof(crc));

	memcpy(bytes + PAGE - sizeof(crc), &crc, sizeof(crc));
	write_page(page, bytes);
}

static void
a_collision_is_not_shared(void)
{
	uint8_t one[PAGE], other[PAGE], found[PAGE];

	set_up_plain();
	write_colliding(0, 1, one);
	write_colliding(1, 2, other);
	write_colliding(2, 1, one);
	CU_ASSERT_EQUAL_FATAL(content_at(0, TT_LIVE).extra, content_at(1, TT_LIVE).extra);
	CU_ASSERT(deduplicate() == 1 && report()->collisions == 1);
	CU_ASSERT(read_bytes(1, TT_LIVE, found) == 0 && memcmp(found, other, PAGE) == 0);
	CU_ASSERT(read_bytes(2, TT_LIVE, found) == 0 && memcmp(found, one, PAGE) == 0);
	tear_down();
}

static void
a_damaged_page_is_not_shared_and_harms_no_sound_one(void)
{
	struct tt_volume *third;

	set_up_plain();
	third = new_volume("third", 8);
	fill(g_first, 8, 1);
	tt_sim_disk_damage(&g_machine.disk, offset_of(3) + 99);
	fill(g_second, 8, 1);
	tt_sim_disk_damage(&g_machine.disk, offset_of(5) + 99);
	fill(third, 8, 1);
	CU_ASSERT(deduplicate() == 14 && report()->unreadable == 2);
	CU_ASSERT(holds(third, 8, TT_LIVE, 1));
	CU_ASSERT(id_at(third, 3) == id_at(g_second, 3) && id_at(third, 5) == id_at(g_first, 5));
	g_volume = g_first;
	CU_ASSERT_EQUAL(read_page(3, TT_LIVE), UNREADABLE);
	tear_down();
}

static void
an_unreadable_page_does_not_keep_its_neighbours_from_being_shared(void)
{
	set_up_plain();
	fill(g_first, 100, 1);
	g_machine.disk.flaws[offset_of(3) / PAGE] = TT_SIM_UNREADABLE;
	fill(g_second, 100, 1);
	g_machine.disk.flaws[offset_of(70) / PAGE] = TT_SIM_UNREADABLE;
	CU_ASSERT(deduplicate() == 98 && report()->unreadable == 2);
	CU_ASSERT(holds(g_second, 70, TT_LIVE, 1));
	tear_down();
}

static void
an_unreadable_part_of_the_index_is_reported_and_passed_over(void)
{
	const struct tt_group *group;
	uint32_t rows;

	set_up_two(64, (struct tt_index_limits){.block_rows = 50, .group_blocks = 2});
	fill(g_first, 300, 1);
	fill(g_second, 300, 1);
	seal();
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	restart_two();
	group = g_second->map->groups[1];
	for (uint32_t i = 0; i < 2; i++) {
		g_machine.disk.flaws[offset_of_content(group->blocks[i].id) / PAGE] =
			TT_SIM_UNREADABLE;
	}
	rows = group->tallies[TT_ROWS];
	CU_ASSERT_EQUAL(deduplicate(), 300 - rows);
	CU_ASSERT_EQUAL(report()->unreadable, 2);
	tear_down();
}

static void
what_is_shared_stays_so_and_takes_in_the_rest(void)
{
	struct tt_volume *clone, *third;

	set_up_plain();
	third = new_volume("third", 100);
	fill(g_first, 100, 1);
	fill(g_second, 100, 1);
	fill(third, 100, 1);
	clone = clone_of(g_second, "clone");
	clone_of(third, "other clone");
	CU_ASSERT_EQUAL(deduplicate(), 100);
	CU_ASSERT(id_at(g_first, 9) == id_at(clone, 9) && id_at(g_second, 9) == id_at(clone, 9));
	CU_ASSERT_EQUAL(id_at(third, 9), id_at(volume_named("other clone"), 9));
	tear_down();
}

static void
a_copy_during_an_edit_is_not_parted_from_its_source(void)
{
	for (uint32_t steps = 0; steps < 12; steps++) {
		set_up_plain();
		fill(g_first, 4, 1);
		fill(g_second, 4, 1);
		start_and_await_edit();
		for (uint32_t i = 0; i < steps; i++) {
			tt_sim_step(&g_machine);
		}
		if (steps % 2 == 0) {
			CU_ASSERT_EQUAL(copy_bytes(0, UINT64_C(100) * PAGE, PAGE), 0);
		} else {
			struct tt_range_change change = {.ranges = {{0, 100, 1}}, .range_count = 1};

			CU_ASSERT_EQUAL(RUN_TASK(&g_tt_range_change, &change), 0);
		}
		await_end();
		CU_ASSERT(id_at(g_second, 0) == id_at(g_second, 100) && report()->shared >= 3);
		tear_down();
	}
}

static void
copy_again(struct tt_io *io, int status)
{
	CU_ASSERT_EQUAL(status, 0);
	*io = (struct tt_io){.type = TT_IO_COPY,
			     .volume = g_second,
			     .source = io->source ^ PAGE,
			     .offset = io->offset,
			     .length = PAGE,
			     .done = tt_dedup_is_running(report()) ? copy_again : NULL};
	if (io->done != NULL) {
		tt_port_submit(&g_machine.port, io);
	}
}

static void
copies_that_never_stop_do_not_hold_a_pass_up(void)
{
	struct tt_io copies[4];

	set_up_plain();
	fill(g_first, 1000, 1);
	fill(g_second, 1000, 1);
	CU_ASSERT_EQUAL(run_bare_task(&g_tt_dedup_start), 0);
	for (uint64_t i = 0; i < SPDK_COUNTOF(copies); i++) {
		copies[i] = (struct tt_io){.offset = (2000 + i) * PAGE};
		copy_again(&copies[i], 0);
		tt_sim_step(&g_machine);
	}
	let_pass(TT_SEC / 4);
	CU_ASSERT_EQUAL_FATAL(report()->state, TT_DEDUP_DONE);
	CU_ASSERT(report()->shared >= 998 && holds(g_second, 1000, TT_LIVE, 1));
	tear_down();
}

/* The first source has been given the same bytes again, which a pass would make no change at all.
 */
static void
a_merge_that_is_being_filled_keeps_its_outcome(void)
{
	struct tt_range_change merge = {.kind = TT_RANGE_MERGE,
					.ranges = {{100, 300, 2}, {200, 300, 2}},
					.range_count = 2,
					.on_conflict = TT_CONFLICT_FIRST};

	set_up_two(64, (struct tt_index_limits){.listed_pages = 1});
	write_pages(0, 1, 1);
	for (uint64_t page = 100; page < 102; page++) {
		copy_bytes(0, page * PAGE, PAGE);
		copy_bytes(0, (page + 100) * PAGE, PAGE);
	}
	merge.when = when_seq(newest());
	write_pages(100, 2, 1);
	write_pages(200, 2, 2);
	start_and_await_edit();
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_range_change, &merge), 0);
	await_end();
	CU_ASSERT(report()->shared > 0 && read_page(300, TT_LIVE) == 1);
	tear_down();
}

static bool
is_on_disk(uint32_t value)
{
	uint32_t words[PAGE / sizeof(value)];

	for (size_t i = 0; i < SPDK_COUNTOF(words); i++) {
		words[i] = value;
	}
	return memmem(g_machine.disk.durable, g_machine.disk.media.size, words, PAGE) != NULL;
}

static const struct tt_purge *
overwrite_and_purge(struct tt_volume *target)
{
	static struct tt_purge purge;

	g_volume = target;
	trim_pages(0, 1);
	purge = (struct tt_purge){.length = PAGE};
	CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_purge, &purge), 0);
	free(purge.snapshots);
	CU_ASSERT(purge.versions == 1 && purge.is_scrubbed);
	return &purge;
}

static void
a_purge_names_the_other_holder_and_the_last_one_erases_every_copy(void)
{
	const struct tt_purge *purge;

	set_up_plain();
	fill(g_first, 1, 0x5ec2e7);
	fill(g_second, 1, 0x5ec2e7);
	CU_ASSERT_EQUAL(deduplicate(), 1);
	purge = overwrite_and_purge(g_first);
	CU_ASSERT(purge->survivor_count == 1 && purge->survivors[0].how == TT_SURVIVES_COPIED);
	CU_ASSERT_STRING_EQUAL(purge->survivors[0].volume, "second");
	CU_ASSERT(holds(g_second, 1, TT_LIVE, 0x5ec2e7) && is_on_disk(0x5ec2e7));
	CU_ASSERT_EQUAL(overwrite_and_purge(g_second)->survivor_count, 0);
	CU_ASSERT_FALSE(is_on_disk(0x5ec2e7));
	tear_down();
}

/* Whether the reserved volume had the original or the duplicate, and whenever it got its quota. */
static void
a_reservation_keeps_the_room_that_its_shared_pages_will_need(void)
{
	for (uint32_t way = 0; way < 4; way++) {
		struct tt_volume *flooder;
		uint64_t charge;

		set_up_plain();
		fill(g_first, 12 * MIB_PAGES, 1);
		fill(g_second, 12 * MIB_PAGES, 1);
		g_volume = way % 2 == 0 ? g_first : g_second;
		set_own_policy(TT_MIN_RETENTION_SEC, 0);
		set_quota(way < 2 ? 16 : 0);
		charge = tt_usage_of(g_volume).live;
		CU_ASSERT_EQUAL(deduplicate(), 12 * MIB_PAGES);
		CU_ASSERT_EQUAL(tt_usage_of(g_volume).live, charge);
		set_quota(16);
		CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
		restart_two();

		flooder = new_volume("flooder", 64 * MIB_PAGES);
		CU_ASSERT(fill(flooder, 64 * MIB_PAGES, 100000) < 64 * MIB_PAGES);
		CU_ASSERT_EQUAL(fill(way % 2 == 0 ? g_first : g_second, 12 * MIB_PAGES, 200000),
				12 * MIB_PAGES);
		tear_down();
	}
}

static void
a_full_store_gains_room_and_can_still_roll_back(void)
{
	struct tt_volume *third;
	uint64_t before;

	set_up_plain();
	third = new_volume("third", 64 * MIB_PAGES);
	fill(g_first, 16 * MIB_PAGES, 1);
	fill(g_second, 16 * MIB_PAGES, 1);
	CU_ASSERT(fill(third, 64 * MIB_PAGES, 100000) < 64 * MIB_PAGES);
	CU_ASSERT_EQUAL(deduplicate(), 16 * MIB_PAGES);
	before = newest();
	CU_ASSERT(fill(g_second, 32 * MIB_PAGES, 200000) > 14 * MIB_PAGES);
	CU_ASSERT_EQUAL(write_pages(0, STRIDE, 1), -ENOSPC);
	CU_ASSERT_EQUAL(roll_back_all(before), 0);
	CU_ASSERT_EQUAL(roll_back_all(newest() - 1), 0);
	CU_ASSERT_EQUAL(roll_back_all(before), 0);
	CU_ASSERT(holds(g_second, 16 * MIB_PAGES, TT_LIVE, 1));
	tear_down();
}

static void
a_pass_keeps_its_pace_and_can_be_stopped(void)
{
	uint64_t freed;

	set_up_plain();
	fill(g_first, 4096, 1);
	fill(g_second, 4096, 1);
	set_policy(TT_BACKGROUND_MIB_PER_SEC, 8);
	CU_ASSERT_EQUAL(run_bare_task(&g_tt_dedup_start), 0);
	CU_ASSERT_EQUAL(run_bare_task(&g_tt_dedup_start), -EBUSY);
	ASSERT_MENTIONS(g_error.message, "tt_dedup_stop");
	live_for(2);
	CU_ASSERT_EQUAL(run_bare_task(&g_tt_dedup_stop), 0);
	await_end();
	freed = report()->shared;
	CU_ASSERT(report()->state == TT_DEDUP_STOPPED && report()->failure == NULL);
	CU_ASSERT(freed >= 1024 && freed <= 2048 && data_pages() == 8192 - freed);

	start_and_await_edit();
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	restart_two();
	CU_ASSERT_EQUAL(report()->state, TT_DEDUP_IDLE);
	deduplicate();
	CU_ASSERT_EQUAL(data_pages(), 4096);
	tear_down();
}

static void
a_store_that_fails_stops_it_and_says_why(void)
{
	set_up_plain();
	fill(g_first, 2048, 1);
	fill(g_second, 2048, 1);
	start_and_await_edit();
	g_machine.disk.faults.write = 1;
	await_end();
	CU_ASSERT_EQUAL(report()->state, TT_DEDUP_STOPPED);
	ASSERT_MENTIONS(report()->failure != NULL ? report()->failure : "", "read-only");
	CU_ASSERT_EQUAL(run_bare_task(&g_tt_dedup_start), -EROFS);
	CU_ASSERT(holds(g_second, 2048, TT_LIVE, 1));
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(equal_pages_come_to_share_and_nothing_else_changes),
		TEST(a_small_table_takes_more_rounds_and_finds_as_much),
		TEST(a_lower_memory_limit_shrinks_the_table_and_loses_no_match),
		TEST(a_content_with_too_many_holders_gives_way_to_another),
		TEST(a_collision_is_not_shared),
		TEST(a_damaged_page_is_not_shared_and_harms_no_sound_one),
		TEST(an_unreadable_page_does_not_keep_its_neighbours_from_being_shared),
		TEST(an_unreadable_part_of_the_index_is_reported_and_passed_over),
		TEST(what_is_shared_stays_so_and_takes_in_the_rest),
		TEST(a_copy_during_an_edit_is_not_parted_from_its_source),
		TEST(copies_that_never_stop_do_not_hold_a_pass_up),
		TEST(a_merge_that_is_being_filled_keeps_its_outcome),
		TEST(a_purge_names_the_other_holder_and_the_last_one_erases_every_copy),
		TEST(a_reservation_keeps_the_room_that_its_shared_pages_will_need),
		TEST(a_full_store_gains_room_and_can_still_roll_back),
		TEST(a_pass_keeps_its_pace_and_can_be_stopped),
		TEST(a_store_that_fails_stops_it_and_says_why),
		CU_TEST_INFO_NULL,
	};

	return run_suite("deduplication", tests);
}
