/* SPDX-License-Identifier: BSD-3-Clause */

/* The points that `keep` makes, and snapshots that expire. */

#include "fixture.h"

#include "ops/protect.h"

#define HOUR (3600 * TT_SEC)
#define MINUTE (60 * TT_SEC)
#define YEAR (365 * DAY)
/* 2026-01-01, at which the machine starts, was a Thursday, and 2026-01-05 a Monday. */
#define FIRST_SECOND INT64_C(1767225600)

static void
set_up_thinning(const char *keep)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_MAX_RETENTION_SEC] = 60;
	set_up(&blueprint);
	CU_ASSERT_EQUAL_FATAL(set_keep(keep), 0);
}

static void
go_to(uint64_t time)
{
	g_machine.now = time;
	let_pass(40 * TT_MSEC);
}

/* NULL if the volume has no point for that hour of the machine's life. */
static const struct tt_pin *
point_of_hour(uint32_t hour)
{
	time_t seconds = FIRST_SECOND + hour * INT64_C(3600);
	char name[TT_NAME_SIZE];
	struct tm parts;

	strftime(name, sizeof(name), "keep-%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
	return tt_pins_snapshot(&volume()->pins, name);
}

/* In each hour, page 0 gets the number of the hour that ends it. */
static void
live_hours(uint32_t first, uint32_t last)
{
	for (uint32_t hour = first; hour <= last; hour++) {
		go_to(hour * HOUR - 30 * MINUTE);
		CU_ASSERT_EQUAL_FATAL(write_pages(0, 1, hour), 0);
	}
	go_to(last * HOUR + MINUTE);
}

static void
check_points(uint32_t now)
{
	/* Weeks are counted from Monday 1970-01-05. */
	uint32_t origin = (FIRST_SECOND - 4 * 86400) / 3600, count = 0;

	for (uint32_t hour = 1; hour <= now; hour++) {
		uint32_t age = now - hour;
		bool is_expected = age < 24 || (hour % 24 == 0 && age < 30 * 24) ||
				   ((origin + hour) % 672 == 0 && age < 12 * 672);
		const struct tt_pin *pin = point_of_hour(hour);

		CU_ASSERT_EQUAL_FATAL(pin != NULL, is_expected);
		CU_ASSERT(pin == NULL || read_page(0, pin->point.seq) == hour);
		count += is_expected;
	}
	CU_ASSERT_EQUAL(volume()->pins.count, count);
}

static void
a_year_holds_exactly_the_expected_points(void)
{
	struct tt_lock_change lock = {.duration_sec = 2 * YEAR / TT_SEC, .force = true};

	set_up_thinning("24x1h,30x1d,12x4w");
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_lock_change, &lock), 0);
	for (uint32_t hour = 0; hour < 8760; hour += 730) {
		live_hours(hour + 1, hour + 730);
		check_points(hour + 730);
		CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	}
	CU_ASSERT(volume()->pins.count >= 63);
	live_for(10);
	CU_ASSERT(data_pages() <= volume()->pins.count + 1);
	tear_down();
}

static void
no_clock_step_ends_a_point_early(void)
{
	set_up_thinning("4x1h");
	live_hours(1, 4);
	for (int i = 0; i < 10; i++) {
		g_machine.wall_offset += (int64_t)YEAR;
		let_pass(TT_SEC);
	}
	/* While it is switched off, too. */
	tt_sim_crash(&g_machine, true);
	g_machine.wall_offset += (int64_t)YEAR;
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
	let_pass(TT_SEC);
	g_machine.wall_offset -= (int64_t)(11 * YEAR);
	let_pass(TT_SEC);
	for (uint32_t hour = 1; hour <= 4; hour++) {
		CU_ASSERT_PTR_NOT_NULL(point_of_hour(hour));
	}
	/* Once the clock is right again, so are the points. */
	live_hours(5, 9);
	CU_ASSERT(point_of_hour(5) == NULL && point_of_hour(6) != NULL && point_of_hour(9) != NULL);
	CU_ASSERT_EQUAL(volume()->pins.count, 4);
	tear_down();
}

static void
one_point_stands_for_all_of_a_downtime(void)
{
	const struct tt_pin *pin;

	set_up_thinning("3x1h,2x1d");
	live_hours(1, 22);
	write_pages(0, 1, 777);
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	g_machine.now = 30 * HOUR + 10 * MINUTE;
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
	write_pages(0, 1, 888);
	let_pass(TT_SEC);
	CU_ASSERT_EQUAL(volume()->pins.count, 4);
	live_hours(31, 40);
	/* Midnight fell in the downtime, so its point is a daily one. */
	pin = point_of_hour(24);
	CU_ASSERT(pin != NULL && read_page(0, pin->point.seq) == 777);
	CU_ASSERT_EQUAL(volume()->pins.count, 4);
	tear_down();
}

static void
a_snapshot_expires_under_a_lock_but_not_under_a_hold(void)
{
	struct tt_pinning pinning = {.pin.name = "brief", .expires_sec = 3600};
	struct tt_hold_change hold = {.tag = "case", .holds = true}, release = {.tag = "case"};

	set_up_thinning("");
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_pin, &pinning), 0);
	lock_store(86400);
	CU_ASSERT_EQUAL(snapshot("brief", false), -EPERM);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	let_pass(HOUR - MINUTE);
	CU_ASSERT_EQUAL(volume()->pins.count, 1);
	RUN_TASK(&g_tt_hold_change, &hold);
	let_pass(HOUR);
	CU_ASSERT_EQUAL(volume()->pins.count, 1);
	RUN_TASK(&g_tt_hold_change, &release);
	let_pass(TT_SEC);
	CU_ASSERT_EQUAL(volume()->pins.count, 0);
	tear_down();
}

static void
keep_is_read_as_people_write_it(void)
{
	static const char *const same[] = {"24x1h,30x1d,12x4w", " 24 X 1H , 30x1D,12x4W ",
					   "12x28d,30x24h,24x60m"};
	static const char *const refused[][2] = {
		{"24", "a count, an x"},
		{"24x", "whole number"},
		{"24xh", "at least 1"},
		{"0x1h", "1 to 1000"},
		{"24x1h,", "a count, an x"},
		{"24x1h 30x1d", "commas"},
		{"12x1M", "months"},
		{"12x1month", "one letter"},
		{"24x1.5h", "whole number"},
		{"-1x1h", "a count"},
		{"2x1h,3x60m", "twice"},
		{"600x1h,600x1d", "1000 points"},
		{"1000x52w", "100 years"},
		{"1x99999999999999999999w", "100 years"},
		{"1x1s,1x2s,1x3s,1x4s,1x5s,1x6s,1x7s,1x8s,1x9s", "8 parts"},
	};
	char text[TT_KEEP_TEXT_SIZE];
	struct tt_keep keep;

	for (size_t i = 0; i < SPDK_COUNTOF(same); i++) {
		CU_ASSERT_EQUAL(tt_keep_parse(&keep, same[i], &g_error), 0);
		CU_ASSERT_STRING_EQUAL(tt_keep_text(text, &keep), same[0]);
	}
	for (size_t i = 0; i < SPDK_COUNTOF(refused); i++) {
		CU_ASSERT_EQUAL(tt_keep_parse(&keep, refused[i][0], &g_error), -EINVAL);
		ASSERT_MENTIONS(g_error.message, refused[i][1]);
	}
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_year_holds_exactly_the_expected_points),
		TEST(no_clock_step_ends_a_point_early),
		TEST(one_point_stands_for_all_of_a_downtime),
		TEST(a_snapshot_expires_under_a_lock_but_not_under_a_hold),
		TEST(keep_is_read_as_people_write_it),
		CU_TEST_INFO_NULL,
	};

	return run_suite("keep", tests);
}
