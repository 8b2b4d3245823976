/* SPDX-License-Identifier: BSD-3-Clause */

/* What the guard keeps and for how long; holds, locks and alerts. */

#include "edits.h"
#include "streams.h"

#include "ops/purge.h"

#define HOUR (3600 * TT_SEC)

static void
set_up_without_floor(void)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 86400;
	set_up(&blueprint);
}

static void
flood(uint32_t pages)
{
	for (uint32_t i = 0; i < pages / 32; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(512 + i % 16 * 32, 32, 9), 0);
	}
}

/* Page 0 is read and overwritten, 1 read and trimmed, 2 only overwritten, and 3 left alone. */
static uint64_t
attack(void)
{
	uint64_t clean;

	write_pages(0, 4, 1);
	clean = newest();
	let_pass(10 * TT_SEC);
	read_page(0, TT_LIVE);
	read_page(1, TT_LIVE);
	write_pages(0, 1, 2);
	trim_pages(1, 1);
	write_pages(2, 1, 2);
	write_pages(0, 1, 3);
	flood(5000);
	CU_ASSERT(volume()->window_start.seq > clean + 4);
	return clean;
}

static void
write_ended(struct tt_io *io, int status)
{
	CU_ASSERT_EQUAL(status, 0);
}

/* Returns once its record is in the journal. */
static void
start_write(struct tt_io *io, uint64_t page, uint32_t value)
{
	static uint32_t words[PAGE / sizeof(uint32_t)];
	static struct iovec iov = {words, PAGE};

	for (size_t i = 0; i < SPDK_COUNTOF(words); i++) {
		words[i] = value;
	}
	*io = (struct tt_io){.type = TT_IO_WRITE,
			     .iov = &iov,
			     .iovcnt = 1,
			     .volume = volume(),
			     .offset = page * PAGE,
			     .length = PAGE,
			     .done = write_ended};
	tt_port_submit(&g_machine.port, io);
	tt_engine_poll(g_machine.engine);
	CU_ASSERT(io->seq > newest());
}

static void
a_read_that_races_writes_returns_what_is_kept(void)
{
	for (uint32_t racing = 1; racing <= 2; racing++) {
		struct tt_io writes[2];
		uint64_t first;
		int64_t seen;

		set_up_without_floor();
		write_pages(0, 1, 1);
		first = newest();
		for (uint32_t i = 0; i < racing; i++) {
			start_write(&writes[i], 0, 2 + i);
		}
		seen = read_page(0, TT_LIVE);
		write_pages(0, 1, 9);
		flood(5000);
		CU_ASSERT(volume()->window_start.seq > first + 3);
		CU_ASSERT_EQUAL(recover_page(0, when_seq(first + seen - 1)), seen);
		tear_down();
	}
}

static void
what_was_read_outlasts_a_flood(void)
{
	static struct tt_missing missing;
	struct tt_rollback rollback = {.length = 4 * (uint64_t)PAGE, .missing = &missing};
	uint64_t clean;

	set_up_without_floor();
	clean = attack();
	flush();
	CU_ASSERT_EQUAL(recover_page(0, when("-5s")), 1);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(roll_back_all(clean), -ERANGE);
	CU_ASSERT_EQUAL(recover_page(2, when_seq(clean)), MISSING);
	/* The ciphertext was never read, and the guarded version must not stand in for it. */
	CU_ASSERT_EQUAL(recover_page(0, when_seq(clean + 1)), MISSING);

	rollback.to = when_seq(clean);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_rollback, &rollback), 0);
	CU_ASSERT(missing.is_partial && missing.pages == 1 && missing.ranges[0].page == 2);
	for (uint64_t page = 0; page < 4; page++) {
		CU_ASSERT_EQUAL(read_page(page, TT_LIVE), page == 2 ? 2 : 1);
	}
	tear_down();
}

static void
merging_is_not_a_read(void)
{
	uint64_t clean;

	set_up_without_floor();
	write_pages(0, 2, 1);
	clean = newest();
	CU_ASSERT_EQUAL(copy_bytes(PAGE, 512, 512), 0);
	flood(5000);
	CU_ASSERT_EQUAL(recover_page(0, when_seq(clean)), MISSING);
	tear_down();
}

static void
the_guard_ends_with_either_retention(void)
{
	for (int by_max = 0; by_max < 2; by_max++) {
		uint64_t clean;

		set_up_without_floor();
		clean = attack();
		set_policy(by_max ? TT_MAX_RETENTION_SEC : TT_GUARD_RETENTION_SEC, 7200);
		let_pass(HOUR);
		CU_ASSERT_EQUAL(recover_page(0, when_seq(clean)), 1);
		let_pass(HOUR);
		CU_ASSERT_EQUAL(recover_page(0, when_seq(clean)), MISSING);
		live_for(1);
		CU_ASSERT_EQUAL(g_machine.history->tallies[TT_GUARDED_ROWS], 0);
		tear_down();
	}
}

static void
the_guard_yields_before_writes_fail(void)
{
	uint64_t clean;

	set_up_without_floor();
	clean = attack();
	for (uint32_t i = 0; i < 5000; i++) {
		read_page(100, TT_LIVE);
		CU_ASSERT_EQUAL_FATAL(write_pages(100, 1, i + 1), 0);
	}
	CU_ASSERT_EQUAL(recover_page(0, when_seq(clean)), MISSING);
	CU_ASSERT_EQUAL(recover_page(100, when_seq(newest() - 1000)), 4000);
	tear_down();
}

static int
hold(const char *tag, bool holds)
{
	struct tt_hold_change change = {.holds = holds};

	snprintf(change.tag, sizeof(change.tag), "%s", tag);
	return RUN_TASK(&g_tt_hold_change, &change);
}

static int
purge(void)
{
	struct tt_purge request = {.length = PAGE};
	int rc = RUN_TASK(&g_tt_purge, &request);

	free(request.snapshots);
	return rc;
}

static void
a_hold_stops_expiry_even_if_writes_fail(void)
{
	set_up_without_floor();
	set_policy(TT_MAX_RETENTION_SEC, 1);
	CU_ASSERT_EQUAL(hold("one", true) | hold("two", true) | hold("one", true), 0);
	while (write_pages(0, 32, 1) == 0) {
	}
	ASSERT_MENTIONS(g_machine.last_log, "tt_release");
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(purge(), -EPERM);
	CU_ASSERT_EQUAL(hold("one", false), 0);
	CU_ASSERT_EQUAL(hold("one", false), -ENOENT);
	let_pass(HOUR);
	CU_ASSERT_EQUAL(volume()->window_start.seq, 0);
	CU_ASSERT_EQUAL(hold("two", false), 0);
	CU_ASSERT_EQUAL(write_pages(0, 32, 1), 0);
	tear_down();
}

static void
a_lock_ignores_clock_steps_and_downtime(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up(&blueprint);
	write_pages(0, 1, 1);
	snapshot("kept", true);
	CU_ASSERT_EQUAL(lock_store(31 * UINT64_C(86400)), -EINVAL);
	CU_ASSERT_EQUAL(lock_store(7200), 0);
	g_machine.wall_offset += (int64_t)DAY;
	let_pass(HOUR);
	tt_sim_crash(&g_machine, true);
	g_machine.now += DAY;
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);

	CU_ASSERT(g_machine.label.super.locked);
	CU_ASSERT_EQUAL(lock_store(60), -EPERM);
	CU_ASSERT_EQUAL(purge(), -EPERM);
	CU_ASSERT_EQUAL(snapshot("kept", false), -EPERM);
	CU_ASSERT_EQUAL(set_policy(TT_MAX_RETENTION_SEC, 86400), -EPERM);
	CU_ASSERT_EQUAL(set_policy(TT_MIN_RETENTION_SEC, 60), -EPERM);
	ASSERT_MENTIONS(g_error.message, "min_retention_sec from 259200 to 60");
	CU_ASSERT_EQUAL(set_policy(TT_MIN_RETENTION_SEC, 300000), 0);
	CU_ASSERT_EQUAL(roll_back_all(0), 0);

	let_pass(HOUR + 60 * TT_SEC);
	CU_ASSERT_EQUAL(snapshot("kept", false), 0);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT(!g_machine.label.super.locked);
	tear_down();
}

static void
an_alert_keeps_the_clean_point_until_writes_need_its_room(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 256, 16384);
	const struct tt_alert *alert;
	uint64_t clean;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_DELTA] = false;
	set_up(&blueprint);
	for (uint64_t page = 0; page < 4096; page += 32) {
		write_pages(page, 32, 1);
	}
	clean = newest();
	let_pass(HOUR);
	encrypt_pages(4096);
	let_pass(2 * TT_SEC);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL_FATAL(g_machine.engine->guard.alerts.count, 1);
	alert = &g_machine.engine->guard.alerts.entries[0];
	CU_ASSERT(alert->kind == TT_ALERT_RANSOMWARE && alert->has_snapshot);
	CU_ASSERT_EQUAL(resolve("snap:alert-1"), (int64_t)clean);

	for (uint64_t page = 4096; page < 11000; page += 32) {
		CU_ASSERT_EQUAL_FATAL(write_pages(page, 32, 1), 0);
	}
	CU_ASSERT_EQUAL(resolve("snap:alert-1"), -ENOENT);
	CU_ASSERT(!alert->has_snapshot && !alert->acknowledged);
	let_pass(2 * TT_SEC);
	CU_ASSERT_EQUAL(alert[1].kind, TT_ALERT_FILLING);
	g_machine.wall_offset -= (int64_t)HOUR;
	let_pass(TT_SEC);
	CU_ASSERT_EQUAL(alert[2].kind, TT_ALERT_CLOCK_STEP);
	CU_ASSERT_EQUAL(g_machine.engine->guard.alerts.count, 3);
	tear_down();
}

static void
a_transfer_gives_way_before_an_alert_does(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 256, 16384);
	static uint8_t bytes[TT_MAX_IO_SIZE];
	struct iovec iov = {bytes, sizeof(bytes)};
	struct tt_io write = {.type = TT_IO_WRITE,
			      .iov = &iov,
			      .iovcnt = 1,
			      .length = sizeof(bytes),
			      .done = write_ended};

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 60;
	blueprint.policy.values[TT_MAX_RETENTION_SEC] = 60;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_DELTA] = false;
	set_up(&blueprint);
	write_many(4096, 1);
	let_pass(HOUR);
	encrypt_pages(4096);
	let_pass(2 * TT_SEC);
	prepare_stream(volume(), new_replica("copy"));
	g_link.sender.start = when("now");
	run_chunks(2);
	write_many(2048, 2);
	let_pass(100 * TT_SEC);
	live_for(5);
	CU_ASSERT_EQUAL_FATAL(volume()->pins.count, 2);

	/* The alerter then has its turn before the windows do. */
	tt_pause(&g_machine.history->store.pauses, TT_PAUSE_TASK);
	CU_ASSERT_EQUAL(set_quota(42), 0);
	while (tt_usage_of(volume()).total + 32 <= 42 * TT_MIB / PAGE) {
		CU_ASSERT_EQUAL_FATAL(write_pages(0, 32, 3), 0);
	}
	write.volume = volume();
	tt_port_submit(&g_machine.port, &write);
	let_pass(100 * TT_MSEC);
	tt_resume(&g_machine.history->store.pauses, TT_PAUSE_TASK);
	live_for(2);
	CU_ASSERT_EQUAL(volume()->pins.count, 1);
	CU_ASSERT(resolve("snap:alert-1") > 0);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_read_that_races_writes_returns_what_is_kept),
		TEST(what_was_read_outlasts_a_flood),
		TEST(merging_is_not_a_read),
		TEST(the_guard_ends_with_either_retention),
		TEST(the_guard_yields_before_writes_fail),
		TEST(a_hold_stops_expiry_even_if_writes_fail),
		TEST(a_lock_ignores_clock_steps_and_downtime),
		TEST(an_alert_keeps_the_clean_point_until_writes_need_its_room),
		TEST(a_transfer_gives_way_before_an_alert_does),
		CU_TEST_INFO_NULL,
	};

	return run_suite("guard", tests);
}
