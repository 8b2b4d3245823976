/* SPDX-License-Identifier: BSD-3-Clause */

/* Volumes that share a store: their own policies, quotas, charges and alerts. */

#include "edits.h"

#include "engine/stats.h"
#include "ops/provision.h"

#define HOUR (3600 * TT_SEC)
#define MIB_PAGES 256U
#define STRIDE 16U

static struct tt_volume *g_first, *g_second;

/* 64 MiB, with two volumes of 32. */
static void
set_up_two(uint64_t floor, bool packs)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 256, 32 * MIB_PAGES);

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = floor;
	blueprint.policy.values[TT_DELTA] = packs;
	set_up(&blueprint);
	g_first = volume();
	g_second = new_volume("second", 32 * MIB_PAGES);
}

static void
restart_two(void)
{
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	g_first = volume_named("tt0");
	g_second = volume_named("second");
}

/* Goes round the first `span` pages, and returns how many went in before a write failed. */
static uint64_t
write_round(struct tt_volume *target, uint64_t span, uint64_t pages, uint32_t value)
{
	uint64_t written = 0;

	g_volume = target;
	while (written < pages && write_pages(written % span, STRIDE, value) == 0) {
		written += STRIDE;
	}
	return written;
}

static uint64_t
fill(struct tt_volume *target, uint64_t mib, uint32_t value)
{
	CU_ASSERT_EQUAL_FATAL(write_round(target, mib * MIB_PAGES, mib * MIB_PAGES, value),
			      mib * MIB_PAGES);
	return newest();
}

static const struct tt_stats *
stats_of(struct tt_volume *target)
{
	static struct tt_stats stats;

	stats = (struct tt_stats){.task.volume = target};
	CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_stats, &stats), 0);
	return &stats;
}

static bool
is_about(uint64_t pages, uint64_t mib)
{
	return pages * 100 >= mib * MIB_PAGES * 95 && pages * 100 <= mib * MIB_PAGES * 105;
}

static const struct tt_alert *
last_alert(enum tt_alert_kind kind)
{
	const struct tt_alerts *alerts = &g_machine.engine->guard.alerts;

	for (uint32_t i = alerts->count; i-- > 0;) {
		if (alerts->entries[i].kind == kind) {
			return &alerts->entries[i];
		}
	}
	return NULL;
}

static void
each_volume_has_its_own_floor_and_maximum(void)
{
	uint64_t first_old, second_old;

	set_up_two(7 * 86400, false);
	g_volume = g_second;
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 86400), 0);
	CU_ASSERT_EQUAL(set_own_policy(TT_MAX_RETENTION_SEC, 86400), 0);
	first_old = fill(g_first, 1, 1);
	second_old = fill(g_second, 1, 1);
	fill(g_first, 1, 2);
	fill(g_second, 1, 2);
	restart_two();
	let_pass(2 * DAY);
	CU_ASSERT(g_second->window_start.seq > second_old);
	CU_ASSERT_EQUAL(g_first->window_start.seq, 0);
	CU_ASSERT_EQUAL(read_page(5, first_old), 1);
	/* The other volume has forgotten when its changes were made. */
	CU_ASSERT_EQUAL(recover_page(5, when("-1d")), 2);

	CU_ASSERT_EQUAL(set_own_policy(TT_DELTA, 0), -EINVAL);
	ASSERT_MENTIONS(g_error.message, "bdev_tt_set_policy");
	CU_ASSERT_EQUAL(set_policy(TT_MIN_RETENTION_SEC, 0), 0);
	CU_ASSERT_EQUAL(set_policy(TT_KEEP_HISTORY, 0), -EINVAL);
	ASSERT_MENTIONS(g_error.message, "the floor of second");
	tear_down();
}

static void
a_lock_binds_a_volumes_policy(void)
{
	struct tt_set_volume_policy inherit = {.inherits[TT_MIN_RETENTION_SEC] = true};

	set_up_two(3600, false);
	set_own_policy(TT_MIN_RETENTION_SEC, 7200);
	set_quota(16);
	set_keep("24x1h,7x1d");
	lock_store(3600);
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 7199), -EPERM);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_set_volume_policy, &inherit), -EPERM);
	CU_ASSERT_EQUAL(set_own_policy(TT_MAX_RETENTION_SEC, 86400), -EPERM);
	CU_ASSERT_EQUAL(set_own_policy(TT_GUARD_RETENTION_SEC, 60), -EPERM);
	CU_ASSERT_EQUAL(set_quota(15), -EPERM);
	CU_ASSERT_EQUAL(set_quota(0), -EPERM);
	CU_ASSERT_EQUAL(set_quota(1000), -EPERM);
	CU_ASSERT_EQUAL(set_keep("24x1h,6x1d"), -EPERM);
	CU_ASSERT_EQUAL(set_keep("12x2h,7x1d"), -EPERM);
	CU_ASSERT_EQUAL(set_keep("168x1h"), 0);
	CU_ASSERT_EQUAL(set_quota(20), 0);
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 7201), 0);
	g_volume = g_second;
	CU_ASSERT_EQUAL(set_quota(8), -EPERM);
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 60), -EPERM);
	tear_down();
}

/* The neighbour has no floor, and has filled all the room that it may have. */
static void
a_flood_to_a_quota_costs_the_neighbour_nothing(void)
{
	uint64_t clean, window_start, written;

	set_up_two(0, false);
	set_own_policy(TT_MIN_RETENTION_SEC, 86400);
	CU_ASSERT_EQUAL(set_quota(20), 0);
	clean = fill(g_first, 4, 1);
	CU_ASSERT_EQUAL(write_round(g_second, 1024, 20000, 1), 20000);
	let_pass(10 * TT_SEC);
	window_start = g_second->window_start.seq;
	CU_ASSERT(window_start > 0);

	written = write_round(g_first, 1024, 20000, 2);
	CU_ASSERT(is_about(written, 16));
	CU_ASSERT_EQUAL(write_pages(0, STRIDE, 2), -ENOSPC);
	let_pass(2 * TT_SEC);
	CU_ASSERT(stats_of(g_first)->own.is_at_quota && !stats_of(g_first)->usage.full);
	CU_ASSERT_PTR_NOT_NULL_FATAL(last_alert(TT_ALERT_QUOTA));
	ASSERT_MENTIONS(last_alert(TT_ALERT_QUOTA)->reason, "the writes of tt0");
	CU_ASSERT_PTR_NULL(last_alert(TT_ALERT_FILLING));

	/* A rollback gives it room to boot, and that is not the neighbour's either. */
	CU_ASSERT_EQUAL(roll_back_all(clean), 0);
	restart_two();
	CU_ASSERT(is_about(write_round(g_first, 1024, 20000, 3),
			   g_machine.engine->space.policy.values[TT_RECOVERY_MIB]));
	let_pass(10 * TT_SEC);
	CU_ASSERT_EQUAL(g_second->window_start.seq, window_start);
	CU_ASSERT_EQUAL(write_round(g_second, 1024, 5008, 2), 5008);
	tear_down();
}

static void
a_flood_without_a_quota_leaves_a_reservation_alone(void)
{
	uint64_t old;

	set_up_two(86400, false);
	set_own_policy(TT_MIN_RETENTION_SEC, 0);
	set_quota(20);
	old = fill(g_first, 4, 1);
	fill(g_first, 4, 2);
	CU_ASSERT(write_round(g_second, 1024, 20000, 1) < 10000);
	CU_ASSERT(stats_of(g_second)->usage.full);
	CU_ASSERT_EQUAL(stats_of(g_second)->warning_count, 1);
	ASSERT_MENTIONS(stats_of(g_second)->warnings[0], "such as second");
	let_pass(2 * TT_SEC);
	ASSERT_MENTIONS(last_alert(TT_ALERT_FILLING)->reason, "the writes of second");
	g_volume = g_first;
	CU_ASSERT_EQUAL(read_page(0, old), 1);
	fill(g_first, 18, 3);
	tear_down();
}

static void
quotas_beyond_the_store_are_limits_with_a_warning(void)
{
	set_up_two(86400, false);
	fill(g_second, 16, 1);
	g_volume = g_first;
	CU_ASSERT_EQUAL(set_quota(48), 0);
	CU_ASSERT(!stats_of(g_first)->own.policy.own.is_reserved);
	ASSERT_MENTIONS(stats_of(g_first)->warnings[0], "the quota of tt0 is not reserved");
	fill(g_second, 16, 2);
	CU_ASSERT_EQUAL(set_quota(30), -EINVAL);
	ASSERT_MENTIONS(g_error.message, "16 that its floor");
	CU_ASSERT_EQUAL(stats_of(g_second)->own.policy.own.quota_mib, 0);
	tear_down();
}

static void
at_its_quota_a_volume_gives_up_its_window_then_its_guard_then_an_alerts_snapshot(void)
{
	uint64_t clean;

	set_up_two(0, false);
	set_quota(40);
	clean = fill(g_first, 16, 1);
	let_pass(HOUR);
	encrypt_pages(16 * MIB_PAGES);
	let_pass(2 * TT_SEC);
	for (uint32_t i = 0; i < 20000 / STRIDE; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(16 * MIB_PAGES + i % 16 * STRIDE, STRIDE, 2), 0);
		CU_ASSERT_FATAL(tt_usage_of(g_first).total <= 40 * MIB_PAGES + 8);
	}
	CU_ASSERT(g_first->window_start.seq > clean && g_first->guard_start.seq <= clean);
	CU_ASSERT_EQUAL(resolve("snap:alert-1"), (int64_t)clean);
	fill(g_first, 32, 3);
	CU_ASSERT(g_first->guard_start.seq > clean);
	CU_ASSERT_EQUAL(resolve("snap:alert-1"), -ENOENT);
	tear_down();
}

static void
packing_makes_room_in_a_quota(void)
{
	uint64_t first;

	set_up_two(86400, true);
	set_quota(4);
	first = write_edits(256, 0);
	for (uint32_t edits = 1; edits <= 8; edits++) {
		write_edits(256, edits);
	}
	CU_ASSERT(has_edits(256, first, 0) && has_edits(256, TT_LIVE, 8));
	let_pass(5 * TT_SEC);
	CU_ASSERT(stats_of(g_first)->own.kept.usage.history * 100 <= (data_pages() - 256) * 105);
	CU_ASSERT(stats_of(g_first)->own.kept.usage.history * 100 >= (data_pages() - 256) * 95);
	tear_down();
}

/* They make no new data, but their index takes room too. */
static void
copies_stop_at_the_quota(void)
{
	uint32_t copies = 0;

	set_up_two(86400, false);
	set_quota(2);
	write_pages(0, 32, 1);
	write_pages(32, 32, 2);
	while (copies < 100000 && copy_bytes(copies % 2 * 32 * PAGE, 64 * PAGE, 32 * PAGE) == 0) {
		copies++;
	}
	CU_ASSERT(copies > 100 && g_machine.history->store.contents.pages <= 2 * MIB_PAGES + 32);
	CU_ASSERT_EQUAL(trim_pages(0, 96), 0);
	tear_down();
}

static void
a_full_store_takes_from_whoever_is_furthest_past_its_floor(void)
{
	uint64_t first_old;

	set_up_two(0, false);
	set_own_policy(TT_MIN_RETENTION_SEC, 10 * 3600);
	/* The first's history is 12 hours old, which is 2 past its floor. The second's is 5 hours
	 * old. */
	first_old = fill(g_first, 4, 1);
	write_round(g_first, 1024, 4096, 2);
	let_pass(7 * HOUR);
	write_round(g_second, 1024, 5120, 1);
	let_pass(5 * HOUR);
	write_round(g_second, 1024, 6000, 2);
	CU_ASSERT(g_second->window_start.seq > 0);
	CU_ASSERT_EQUAL(g_first->window_start.seq, 0);
	write_round(g_second, 1024, 6000, 3);
	CU_ASSERT(g_first->window_start.seq > first_old);
	tear_down();
}

static void
charges_are_true(void)
{
	struct tt_new_volume clone = {.info = {.name = "clone", .uuid.u.raw = {9}},
				      .is_clone = true};
	struct tt_pinning past = {.pin.name = "past"};
	const struct tt_kept *kept;
	uint64_t old;

	set_up_two(1, false);
	old = fill(g_first, 2, 1);
	snapshot("small", true);
	past.at = when_seq(fill(g_first, 4, 2));
	write_round(g_first, 1024, 36 * MIB_PAGES, 3);
	let_pass(10 * TT_SEC);
	kept = &stats_of(g_first)->own.kept;
	CU_ASSERT(is_about(kept->usage.live, 4) && is_about(kept->usage.history, 38));
	CU_ASSERT(is_about(kept->pages[TT_CAUSE_SNAPSHOTS], 2) && kept->pages[TT_CAUSE_FLOOR] == 0);
	CU_ASSERT(is_about(stats_of(g_first)->usage.protected_bytes / PAGE, 6));
	CU_ASSERT_EQUAL(stats_of(g_second)->own.kept.usage.total, 0);

	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_pin, &past), 0);
	restart_two();
	let_pass(2 * TT_SEC);
	CU_ASSERT(is_about(stats_of(g_first)->own.kept.pages[TT_CAUSE_SNAPSHOTS], 6));
	snapshot("small", false);
	CU_ASSERT(is_about(stats_of(g_first)->own.kept.pages[TT_CAUSE_SNAPSHOTS], 4));

	/* A rollback takes no space, and a clone is charged in full. */
	CU_ASSERT_EQUAL(roll_back_all(old), 0);
	kept = &stats_of(g_first)->own.kept;
	CU_ASSERT(is_about(kept->usage.live, 2) && is_about(kept->usage.history, 40));
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_new_volume, &clone), 0);
	CU_ASSERT(is_about(stats_of(clone.made.handle)->own.kept.usage.live, 2));
	CU_ASSERT(is_about(stats_of(g_first)->usage.live_bytes / PAGE, 2));
	tear_down();
}

static void
snapshots_that_fill_the_store_are_named_at_80_per_cent(void)
{
	uint64_t total, used = 0;

	set_up_two(1, false);
	fill(g_first, 20, 1);
	let_pass(10 * TT_SEC);
	total = stats_of(g_first)->usage.total_bytes / PAGE;
	for (uint32_t i = 0; i < 60 && last_alert(TT_ALERT_FILLING) == NULL; i++) {
		char name[TT_NAME_SIZE];

		fill(g_second, 1, i + 1);
		snprintf(name, sizeof(name), "s%u", i);
		snapshot(name, true);
		let_pass(2 * TT_SEC);
		used = data_pages();
	}
	CU_ASSERT(used * 100 >= total * 79 && used * 100 <= total * 84);
	ASSERT_MENTIONS(last_alert(TT_ALERT_FILLING)->reason, "the snapshots of second");
	ASSERT_MENTIONS(g_machine.last_log, "on second");
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(each_volume_has_its_own_floor_and_maximum),
		TEST(a_lock_binds_a_volumes_policy),
		TEST(a_flood_to_a_quota_costs_the_neighbour_nothing),
		TEST(a_flood_without_a_quota_leaves_a_reservation_alone),
		TEST(quotas_beyond_the_store_are_limits_with_a_warning),
		TEST(at_its_quota_a_volume_gives_up_its_window_then_its_guard_then_an_alerts_snapshot),
		TEST(packing_makes_room_in_a_quota),
		TEST(copies_stop_at_the_quota),
		TEST(a_full_store_takes_from_whoever_is_furthest_past_its_floor),
		TEST(charges_are_true),
		TEST(snapshots_that_fill_the_store_are_named_at_80_per_cent),
		CU_TEST_INFO_NULL,
	};

	return run_suite("tenants", tests);
}
