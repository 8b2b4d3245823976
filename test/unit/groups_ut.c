/* SPDX-License-Identifier: BSD-3-Clause */

/* Groups of volumes, where they meet windows of different lengths, alerts and `keep`. */

#include "edits.h"

#include "ops/groups.h"

#define HOUR (3600 * TT_SEC)

static struct tt_volume *g_system, *g_data;
static struct tt_group_rollback g_rollback;

static void
set_up_group(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 256, 4096);
	struct tt_group_set set = {.group.name = "vm", .ids = {0, 1}, .count = 2};

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_DELTA] = false;
	set_up(&blueprint);
	g_system = volume();
	g_data = new_volume("data", 4096);
	CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_group_set, &set.group), 0);
}

static uint64_t
write_both(uint32_t value)
{
	g_volume = g_data;
	write_pages(0, 4, value);
	g_volume = g_system;
	write_pages(0, 4, value);
	return newest();
}

static bool
both_hold(uint32_t value)
{
	g_volume = volume_named("data");
	if (read_page(3, TT_LIVE) != value) {
		return false;
	}
	g_volume = volume_named("tt0");
	return read_page(3, TT_LIVE) == value;
}

static int
roll_group_back(struct tt_when to)
{
	g_rollback = (struct tt_group_rollback){.group = {.name = "vm", .at = to}};
	return RUN_TASK(&g_tt_group_rollback, &g_rollback.group);
}

static void
a_rollback_has_one_seq_and_one_undo(void)
{
	uint64_t good, bad;

	set_up_group();
	good = write_both(1);
	bad = write_both(2);
	CU_ASSERT_EQUAL(roll_group_back(when_seq(good)), 0);
	CU_ASSERT(newest() == bad + 1 && g_rollback.undo.seq == bad && g_rollback.pages == 8);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT(both_hold(1));
	CU_ASSERT_EQUAL(roll_group_back(when_seq(bad)), 0);
	CU_ASSERT(both_hold(2));
	tear_down();
}

static void
a_point_must_be_in_every_members_window(void)
{
	uint64_t old;

	set_up_group();
	g_volume = g_data;
	set_own_policy(TT_MAX_RETENTION_SEC, 3600);
	old = write_both(1);
	write_both(2);
	g_volume = g_data;
	write_pages(9, 1, 2);
	let_pass(2 * HOUR);
	seal();
	live_for(5);
	write_both(3);
	CU_ASSERT_EQUAL(roll_group_back(when_seq(old)), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "oldest point of data");
	CU_ASSERT(both_hold(3));
	CU_ASSERT_EQUAL(roll_group_back(when("-30m")), 0);
	CU_ASSERT(both_hold(2));
	tear_down();
}

static void
snapshots_of_one_name_at_two_points_are_refused(void)
{
	set_up_group();
	snapshot("nightly", true);
	write_both(1);
	g_volume = g_data;
	snapshot("nightly", true);
	CU_ASSERT(roll_group_back(when("snap:nightly")) != 0);
	CU_ASSERT(both_hold(1));
	tear_down();
}

static void
the_points_of_keep_are_the_same_for_all(void)
{
	set_up_group();
	set_policy(TT_MAX_RETENTION_SEC, 60);
	set_keep("5x1h");
	g_volume = g_data;
	set_keep("3x1h,2x1d");
	for (uint32_t hour = 1; hour <= 3; hour++) {
		write_both(hour);
		let_pass(HOUR);
	}
	CU_ASSERT_EQUAL(roll_group_back(when("snap:keep-20260101T020000Z")), 0);
	CU_ASSERT(both_hold(2));
	tear_down();
}

static void
an_alert_on_one_member_keeps_the_clean_point_for_all(void)
{
	static struct tt_get_alerts alerts;
	struct tt_alert_ack ack = {.id = 1};

	set_up_group();
	for (uint64_t page = 0; page < 4096; page += 32) {
		write_pages(page, 32, 1);
	}
	write_both(1);
	let_pass(HOUR);
	encrypt_pages(4096);
	write_both(2);
	let_pass(2 * TT_SEC);
	set_policy(TT_MAX_RETENTION_SEC, 1);
	let_pass(HOUR);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);

	alerts.task.volume = volume_named("data");
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_get_alerts, &alerts), 0);
	CU_ASSERT(alerts.alerts.count == 1 && alerts.alerts.entries[0].has_snapshot);
	CU_ASSERT(strcmp(alerts.volume_names[0], "tt0") == 0 &&
		  strcmp(alerts.group_names[0], "vm") == 0);
	CU_ASSERT_EQUAL(roll_group_back(when("snap:alert-1")), 0);
	CU_ASSERT(both_hold(1));
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_alert_ack, &ack), 0);
	CU_ASSERT_EQUAL(volume_named("tt0")->pins.count + volume_named("data")->pins.count, 0);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_rollback_has_one_seq_and_one_undo),
		TEST(a_point_must_be_in_every_members_window),
		TEST(snapshots_of_one_name_at_two_points_are_refused),
		TEST(the_points_of_keep_are_the_same_for_all),
		TEST(an_alert_on_one_member_keeps_the_clean_point_for_all),
		CU_TEST_INFO_NULL,
	};

	return run_suite("groups", tests);
}
