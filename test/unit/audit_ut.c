/* SPDX-License-Identifier: BSD-3-Clause */

/* What the audit log keeps, for how long, and what floods can do to it. */

#include "fixture.h"

/* Of small_store(). */
#define ROOM (17 * TT_MIB / 256)
#define FLOOD 800U

static const struct tt_audit_log *
audit_log(void)
{
	return &g_machine.engine->tasks.audit_log;
}

static struct tt_audit_entry
entry_at(uint32_t index)
{
	struct tt_decoder in = tt_audit_log_records(audit_log());
	struct tt_audit_entry entry;

	CU_ASSERT_FATAL(index < audit_log()->count);
	for (uint32_t i = 0; i <= index; i++) {
		tt_audit_entry_next(&in, &entry);
	}
	return entry;
}

static bool
last_is_listed(void)
{
	return entry_at(audit_log()->count - 1).id == audit_log()->last_id;
}

static void
act(enum tt_audit_kind kind)
{
	struct {
		struct tt_task task;
	} request = {.task.act = {.is_audited = true, .kind = kind, .caller = "ada"}};

	snprintf(request.task.act.reason, TT_AUDIT_TEXT_SIZE, "%" PRIu64, audit_log()->last_id);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_audit, &request), 0);
}

static void
flood(enum tt_audit_kind kind)
{
	for (uint32_t i = 0; i < FLOOD; i++) {
		act(kind);
	}
}

static void
set_up_with_floor(uint64_t floor)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = floor / TT_SEC;
	set_up(&blueprint);
}

static void
floods_push_nothing_out_and_refuse_nothing(void)
{
	uint64_t clean;

	set_up_with_floor(0);
	set_policy(TT_MAX_RETENTION_SEC, 6000);
	write_pages(0, 1, 1);
	clean = newest();
	write_pages(0, 1, 2);
	flood(TT_AUDIT_HOLD);
	CU_ASSERT(!last_is_listed());
	ASSERT_MENTIONS(g_machine.last_log, "not in the audit log, which is full: hold");
	CU_ASSERT_EQUAL(roll_back_all(clean), 0);
	CU_ASSERT(last_is_listed());
	let_pass(TT_AUDIT_QUIET_TIME);
	act(TT_AUDIT_HOLD);
	CU_ASSERT(last_is_listed());

	for (uint32_t i = 0; i < 30 * TT_AUDIT_KINDS; i++) {
		act(i % TT_AUDIT_KINDS);
	}
	CU_ASSERT_EQUAL(roll_back_all(0), 0);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 0);
	CU_ASSERT_STRING_EQUAL(entry_at(0).act.details, "max_retention_sec 0 -> 6000");
	CU_ASSERT_EQUAL(audit_log()->unlisted[TT_AUDIT_ROLLBACK].id, audit_log()->last_id);
	CU_ASSERT_EQUAL(audit_log()->last_id, 4 + FLOOD + 30 * TT_AUDIT_KINDS);
	CU_ASSERT(audit_log()->end - audit_log()->start <= ROOM);
	tear_down();
}

static void
guests_get_only_their_share(void)
{
	set_up_with_floor(0);
	for (uint32_t i = 0; i < FLOOD; i++) {
		struct tt_rollback rollback = {.task.by_guest = true, .length = PAGE};

		CU_ASSERT_EQUAL(RUN_TASK(&g_tt_rollback, &rollback), 0);
	}
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(audit_log()->count + audit_log()->unlisted[TT_AUDIT_GUEST_ROLLBACK].count,
			FLOOD);
	CU_ASSERT_EQUAL(entry_at(0).id, 1);
	CU_ASSERT(audit_log()->end - audit_log()->start < ROOM / 7);
	let_pass(TT_AUDIT_LEAST_KEPT);
	act(TT_AUDIT_GUEST_ROLLBACK);
	CU_ASSERT(last_is_listed());
	tear_down();
}

/* In a log that is full. */
static void
check_first_goes_after(uint64_t time)
{
	let_pass(time - 3600 * TT_SEC);
	act(TT_AUDIT_HOLD);
	CU_ASSERT_EQUAL(entry_at(0).id, 1);
	let_pass(3600 * TT_SEC);
	act(TT_AUDIT_HOLD);
	CU_ASSERT(entry_at(0).id > 1 && last_is_listed());
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT(entry_at(0).id > 1 && last_is_listed());
	tear_down();
}

static void
lock_for(uint64_t time)
{
	struct tt_lock_change lock = {.duration_sec = time / TT_SEC, .force = true};

	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_lock_change, &lock), 0);
}

static void
an_entry_lasts_a_week_and_as_long_as_any_floor(void)
{
	set_up_with_floor(0);
	flood(TT_AUDIT_HOLD);
	check_first_goes_after(TT_AUDIT_LEAST_KEPT);

	set_up_with_floor(40 * DAY);
	flood(TT_AUDIT_HOLD);
	set_policy(TT_MIN_RETENTION_SEC, 0);
	check_first_goes_after(40 * DAY);

	set_up_with_floor(0);
	flood(TT_AUDIT_HOLD);
	set_policy(TT_MIN_RETENTION_SEC, 50 * DAY / TT_SEC);
	check_first_goes_after(50 * DAY);
}

static void
an_entry_lasts_as_long_as_the_lock(void)
{
	set_up_with_floor(0);
	flood(TT_AUDIT_HOLD);
	lock_for(60 * DAY);
	check_first_goes_after(60 * DAY);

	set_up_with_floor(0);
	lock_for(900 * DAY);
	flood(TT_AUDIT_HOLD);
	check_first_goes_after(900 * DAY);
}

static void
nothing_goes_under_a_hold(void)
{
	struct tt_hold_change hold = {.tag = "case", .holds = true}, release = {.tag = "case"};

	set_up_with_floor(0);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_hold_change, &hold), 0);
	flood(TT_AUDIT_LOCK);
	let_pass(800 * DAY);
	flood(TT_AUDIT_LOCK);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_hold_change, &release), 0);
	CU_ASSERT_EQUAL(entry_at(0).id, 1);
	act(TT_AUDIT_LOCK);
	CU_ASSERT(entry_at(0).id > 1);
	tear_down();
}

static int
read_as(const char *caller)
{
	uint8_t data[PAGE];
	struct tt_query query = {.task.act = {.is_audited = true, .kind = TT_AUDIT_READ},
				 .kind = TT_QUERY_READ,
				 .length = PAGE,
				 .data = data};

	snprintf(query.task.act.caller, TT_AUDIT_TEXT_SIZE, "%s", caller);
	return RUN_TASK(&g_tt_query, &query);
}

static void
a_run_of_reads_has_one_entry_which_is_flushed_first(void)
{
	set_up_with_floor(0);
	for (uint32_t i = 0; i < 50; i++) {
		CU_ASSERT_EQUAL(read_as(i % 2 ? "ada" : "bo"), 0);
	}
	CU_ASSERT_EQUAL(audit_log()->count, 2);
	let_pass(TT_AUDIT_RUN_TIME);
	CU_ASSERT_EQUAL(read_as("ada"), 0);
	CU_ASSERT_EQUAL(g_machine.history->store.journal.flushed,
			g_machine.history->store.journal.records_end);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_STRING_EQUAL(entry_at(2).act.caller, "ada");
	tear_down();
}

static void
a_read_only_store_is_still_read_and_says_by_whom(void)
{
	set_up_with_floor(0);
	g_machine.mode = TT_LOAD_READ_ONLY;
	CU_ASSERT_EQUAL(restart(false), 0);
	CU_ASSERT_EQUAL(read_as("ada"), 0);
	CU_ASSERT_EQUAL(read_as("ada"), 0);
	ASSERT_MENTIONS(g_machine.last_log, "caller 'ada'");
	CU_ASSERT_EQUAL(roll_back_all(0), -EROFS);
	CU_ASSERT_EQUAL(audit_log()->unlisted[TT_AUDIT_READ].count, 1);
	CU_ASSERT_EQUAL(audit_log()->last_id, 1);
	tear_down();
}

static void
a_full_store_with_a_full_log_still_rolls_back(void)
{
	uint64_t clean;
	uint32_t i = 0;

	set_up_with_floor(3 * DAY);
	write_pages(0, 32, 1);
	clean = newest();
	while (write_pages(i++ % 32 * 32, 32, 2) == 0) {
	}
	for (i = 0; i < 3 * FLOOD; i++) {
		act(i % TT_AUDIT_KINDS);
	}
	CU_ASSERT_EQUAL(read_as("ada"), 0);
	CU_ASSERT_EQUAL(roll_back_all(clean), 0);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 1);
	CU_ASSERT_EQUAL(write_pages(0, 1, 3), 0);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(floods_push_nothing_out_and_refuse_nothing),
		TEST(guests_get_only_their_share),
		TEST(an_entry_lasts_a_week_and_as_long_as_any_floor),
		TEST(an_entry_lasts_as_long_as_the_lock),
		TEST(nothing_goes_under_a_hold),
		TEST(a_run_of_reads_has_one_entry_which_is_flushed_first),
		TEST(a_read_only_store_is_still_read_and_says_by_whom),
		TEST(a_full_store_with_a_full_log_still_rolls_back),
		CU_TEST_INFO_NULL,
	};

	return run_suite("audit", tests);
}
