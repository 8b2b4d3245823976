/* SPDX-License-Identifier: BSD-3-Clause */

/* Points as text, and what they mean across clock steps, downtime and lost writes. */

#include "fixture.h"

#include "ops/ranges.h"

#define MINUTE (60 * TT_SEC)
#define YEAR (365 * (int64_t)DAY)

static const char *
wall_text(int64_t offset)
{
	static char text[TT_TIME_TEXT_SIZE];

	return tt_format_time(text, g_machine.env.wall_clock(&g_machine.env) + offset);
}

static void
points_are_parsed(void)
{
	const int64_t noon = INT64_C(1798200000) * (int64_t)TT_SEC;
	char text[TT_TIME_TEXT_SIZE];

	CU_ASSERT_EQUAL(when("NOW").kind, TT_WHEN_NOW);
	CU_ASSERT_EQUAL(when("seq:42").value, 42);
	CU_ASSERT_STRING_EQUAL(when("snap:Monday").snapshot, "Monday");
	CU_ASSERT_EQUAL(when("-90s").value, 90 * TT_SEC);
	CU_ASSERT_EQUAL(when("-3D").value, 3 * DAY);
	CU_ASSERT(when("-999999999999999999w").value > 1000 * YEAR);
	CU_ASSERT_EQUAL(when("2026-12-25T12:00:00Z").value, noon);
	CU_ASSERT_EQUAL(when("2026-12-25t13:30:00.25+01:30").value, noon + 250000);
	CU_ASSERT_EQUAL(when("2026-12-25 07:00:00.123456789-05:00").value, noon + 123456);
	CU_ASSERT_STRING_EQUAL(tt_format_time(text, noon + 7), "2026-12-25T12:00:00.000007Z");
	CU_ASSERT_STRING_EQUAL(tt_format_time(text, -1), "1969-12-31T23:59:59.999999Z");
}

static void
bad_points_are_refused(void)
{
	static const char *const texts[] = {
		"",
		"yesterday",
		"seq:",
		"seq:-1",
		"seq:1x",
		"seq:9999999999999999999",
		"snap:",
		"-10",
		"-m",
		"10m",
		"-1.5h",
		"2026-12-25",
		"2026-12-25T12:00:00",
		"2026-02-30T12:00:00Z",
		"2026-12-25T24:00:00Z",
		"2026-12-25T12:00:00.Z",
		"2026-12-25T12:00:00Z ",
	};
	struct tt_when parsed;

	for (size_t i = 0; i < SPDK_COUNTOF(texts); i++) {
		CU_ASSERT_EQUAL(tt_when_parse(&parsed, "to", texts[i], &g_error), -EINVAL);
		ASSERT_MENTIONS(g_error.message, texts[i]);
	}
	tt_when_parse(&parsed, "to", "\033[2J\n", &g_error);
	ASSERT_MENTIONS(g_error.message, "to '?[2J?'");
}

/* Seq 1 at one minute, and seq 2 at eleven; then it is twelve. */
static void
set_up_two_writes(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up(&blueprint);
	let_pass(MINUTE);
	write_pages(0, 1, 1);
	let_pass(10 * MINUTE);
	write_pages(0, 1, 2);
	let_pass(MINUTE);
}

static void
a_time_names_the_last_change_before_it(void)
{
	set_up_two_writes();
	CU_ASSERT_EQUAL(resolve("-30s"), 2);
	CU_ASSERT_EQUAL(resolve("-10m"), 1);
	CU_ASSERT_EQUAL(resolve("-690s"), 0);
	CU_ASSERT_EQUAL(resolve(wall_text(-2 * (int64_t)MINUTE)), 1);
	CU_ASSERT_EQUAL(resolve(wall_text(0)), 2);
	CU_ASSERT_EQUAL(resolve("-1h"), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "before the volume was created");
	CU_ASSERT_EQUAL(resolve(wall_text(MINUTE)), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "future");
	CU_ASSERT_EQUAL(resolve("seq:3"), -ERANGE);
	tear_down();
}

static void
a_period_may_start_before_a_history_that_is_whole(void)
{
	struct tt_entry entries[3];
	struct tt_query whole = {
		.kind = TT_QUERY_CHANGES_IN, .since = when("-1h"), .entries = entries, .limit = 3};
	struct tt_query cut = whole;

	set_up_two_writes();
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_query, &whole), 0);
	CU_ASSERT_EQUAL(whole.count, 2);
	set_policy(TT_MIN_RETENTION_SEC, 0);
	set_policy(TT_MAX_RETENTION_SEC, 300);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_query, &cut), -ERANGE);
	tear_down();
}

static void
ages_and_the_floor_ignore_clock_steps(void)
{
	set_up_two_writes();
	CU_ASSERT_EQUAL(set_policy(TT_MAX_RETENTION_SEC, 1), 0);
	for (int64_t step = YEAR; step >= -2 * YEAR; step -= 3 * YEAR) {
		g_machine.wall_offset += step;
		CU_ASSERT_EQUAL(resolve("-10m"), 1);
		CU_ASSERT_EQUAL(resolve(wall_text(0)), 2);
		CU_ASSERT_EQUAL(restart(true), 0);
		CU_ASSERT_EQUAL(resolve("-10m"), 1);
		CU_ASSERT_EQUAL(volume()->window_start.seq, 0);
	}
	tear_down();
}

static void
a_time_that_occurred_twice_is_refused(void)
{
	set_up_two_writes();
	g_machine.wall_offset -= 5 * MINUTE;
	let_pass(TT_SEC);
	let_pass(2 * MINUTE);
	CU_ASSERT_EQUAL(resolve(wall_text(-(int64_t)MINUTE)), -EINVAL);
	ASSERT_MENTIONS(g_error.message, "at seq:1 and at seq:2");
	CU_ASSERT_EQUAL(resolve(wall_text(-5 * (int64_t)MINUTE)), 1);
	tear_down();
}

static void
downtime_counts_for_ages_but_not_for_the_floor(void)
{
	set_up_two_writes();
	CU_ASSERT_EQUAL(set_policy(TT_MAX_RETENTION_SEC, 86400), 0);
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	g_machine.now += 7 * DAY;
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
	CU_ASSERT_EQUAL(resolve("-3d"), 2);
	CU_ASSERT_EQUAL(resolve("-10085m"), 1);
	CU_ASSERT_EQUAL(resolve(wall_text(-(int64_t)DAY)), 2);
	CU_ASSERT_EQUAL(resolve("seq:0"), 0);

	/* Without the floor, the week counts against the maximum at once. */
	CU_ASSERT_EQUAL(set_policy(TT_MIN_RETENTION_SEC, 0), 0);
	CU_ASSERT_EQUAL(resolve("seq:1"), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "expired");
	tear_down();
}

static void
store_time_is_saved_while_idle(void)
{
	uint64_t before;

	set_up_two_writes();
	let_pass(DAY);
	let_pass(TT_SEC);
	before = g_machine.history->now;
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT(g_machine.history->now + MINUTE > before);
	tear_down();
}

static void
a_lost_seq_is_never_used_again(void)
{
	char text[32];

	set_up_two_writes();
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(newest(), 2);
	write_pages(0, 1, 3);
	CU_ASSERT_EQUAL(resolve("seq:3"), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "lost");
	snprintf(text, sizeof(text), "seq:%" PRIu64, newest() - 1);
	CU_ASSERT_EQUAL(read_page(0, resolve(text)), 2);
	tear_down();
}

static void
an_old_version_keeps_its_time_to_the_second(void)
{
	struct tt_entry entries[2];
	struct tt_query before = {.length = PAGE, .entries = entries, .limit = 1};
	struct tt_query after = {.length = PAGE, .entries = entries + 1, .limit = 1};

	set_up_two_writes();
	let_pass(DAY);
	write_pages(0, 1, 3);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_query, &before), 0);
	let_pass(DAY);
	write_pages(1, 1, 4);
	set_policy(TT_MIN_RETENTION_SEC, 0);
	set_policy(TT_KEEP_HISTORY, false);
	let_pass(TT_SEC);
	CU_ASSERT_EQUAL(volume()->window_start.seq, newest());
	CU_ASSERT_EQUAL(tt_history_versions(g_machine.history), 2);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_query, &after), 0);
	CU_ASSERT_EQUAL(entries[1].seq, 3);
	CU_ASSERT((uint64_t)(entries[0].wall - entries[1].wall) < TT_SEC);
	tear_down();
}

static void
a_range_clone_and_a_snapshot_give_one_seq_the_same_time(void)
{
	struct tt_blueprint blueprint = small_store();
	int64_t walls[2];

	set_up(&blueprint);
	write_pages(0, 1, 1);
	/* The second changes nothing. */
	for (uint32_t i = 0; i < SPDK_COUNTOF(walls); i++) {
		struct tt_range_change clone = {.ranges = {{0, 1, 1}}, .range_count = 1};
		struct tt_pinning pinning = {.pin.name = {(char)('a' + i)}};

		let_pass(MINUTE);
		CU_ASSERT_EQUAL(RUN_TASK(&g_tt_range_change, &clone), 0);
		CU_ASSERT_EQUAL(RUN_TASK(&g_tt_pin, &pinning), 0);
		CU_ASSERT(pinning.pin.point.seq == clone.task.seq &&
			  pinning.wall == clone.task.wall);
		walls[i] = clone.task.wall;
	}
	CU_ASSERT_EQUAL(walls[0], walls[1]);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(points_are_parsed),
		TEST(bad_points_are_refused),
		TEST(a_time_names_the_last_change_before_it),
		TEST(a_period_may_start_before_a_history_that_is_whole),
		TEST(ages_and_the_floor_ignore_clock_steps),
		TEST(a_time_that_occurred_twice_is_refused),
		TEST(downtime_counts_for_ages_but_not_for_the_floor),
		TEST(store_time_is_saved_while_idle),
		TEST(a_lost_seq_is_never_used_again),
		TEST(an_old_version_keeps_its_time_to_the_second),
		TEST(a_range_clone_and_a_snapshot_give_one_seq_the_same_time),
		CU_TEST_INFO_NULL,
	};

	return run_suite("time", tests);
}
