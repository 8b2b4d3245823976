/* SPDX-License-Identifier: BSD-3-Clause */

/* The floor and the reserve, in stores that are full. */

#include "fixture.h"

#include "ops/provision.h"
#include "engine/stats.h"

#define STRIDE 16U

static uint64_t
fill_volume(uint32_t value)
{
	for (uint64_t page = 0; page < tt_volume_pages(volume()); page += STRIDE) {
		CU_ASSERT_EQUAL(write_pages(page, STRIDE, value), 0);
	}
	return newest();
}

/* Returns how many pages went in. */
static uint64_t
flood(uint32_t stride)
{
	uint64_t written = 0;
	int rc;

	while ((rc = write_pages(written % tt_volume_pages(volume()), stride, 666)) == 0) {
		written += stride;
	}
	CU_ASSERT_EQUAL(rc, -ENOSPC);
	return written;
}

static void
trim_until_refused(void)
{
	for (uint64_t page = 0; page < tt_volume_pages(volume()) && trim_pages(page, 1) == 0;
	     page++) {
	}
}

static void
a_flood_cannot_shorten_the_window(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t good, bad;
	struct tt_usage_stats stats;

	set_up(&blueprint);
	good = fill_volume(1);
	flood(STRIDE);
	ASSERT_MENTIONS(g_machine.last_log, "out of space");
	ASSERT_MENTIONS(g_machine.last_log, "comes free in 259200 s");
	ASSERT_MENTIONS(g_machine.last_log, "bdev_tt_set_policy tt0 --min-retention-sec");
	flood(1);
	let_pass(10 * TT_MSEC);
	CU_ASSERT_EQUAL(g_machine.logged, 2);
	ASSERT_MENTIONS(g_machine.last_log, "store_filling");
	stats = tt_usage_stats(&g_machine.engine->space);
	CU_ASSERT_EQUAL(stats.protected_bytes, stats.total_bytes);
	trim_until_refused();
	bad = newest();

	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(write_pages(0, STRIDE, 2), -ENOSPC);
	CU_ASSERT_EQUAL(roll_back_all(good), 0);
	CU_ASSERT_EQUAL(read_page(1000, TT_LIVE), 1);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(flood(1), blueprint.policy.values[TT_RECOVERY_MIB] * TT_MIB / PAGE);
	CU_ASSERT_EQUAL(roll_back_all(bad), 0);
	CU_ASSERT_EQUAL(volume()->window_start.seq, 0);

	/* Time alone cures it. */
	flood(1);
	stats = tt_usage_stats(&g_machine.engine->space);
	CU_ASSERT_TRUE(stats.full);
	let_pass(3 * DAY + TT_SEC);
	stats = tt_usage_stats(&g_machine.engine->space);
	CU_ASSERT_FALSE(stats.full);
	fill_volume(3);
	tear_down();
}

static void
the_reserve_returns_once_there_is_room(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 320, 1024);

	/* A MiB must be under half of the reserve. */
	blueprint.policy = small_store().policy;
	set_up(&blueprint);
	for (int attack = 0; attack < 4; attack++) {
		uint64_t good = fill_volume(1);

		flood(1);
		CU_ASSERT_EQUAL(roll_back_all(good), 0);
		CU_ASSERT(flood(1) >= TT_MIB / PAGE);
		let_pass(3 * DAY + TT_SEC);
	}
	tear_down();
}

#define VOLUMES 16U

/* Makes it the one that the fixture's calls go to. */
static void
select_volume(uint32_t id)
{
	g_volume = g_machine.history->volume_by_id[id];
}

static void
add_volumes(bool as_clones)
{
	for (uint32_t id = 1; id < VOLUMES; id++) {
		struct tt_new_volume request = {
			.info = {.block_size = PAGE, .size = volume()->size, .uuid.u.raw = {3, id}},
			.is_clone = as_clones};

		snprintf(request.info.name, TT_NAME_SIZE, "tt%u", id);
		CU_ASSERT_EQUAL_FATAL(RUN_TASK(&g_tt_new_volume, &request), 0);
	}
}

static void
roll_back_every_volume(uint64_t seq, uint32_t value)
{
	for (uint32_t id = 0; id < VOLUMES; id++) {
		select_volume(id);
		CU_ASSERT_EQUAL_FATAL(roll_back_all(seq), 0);
		CU_ASSERT_EQUAL(read_page(0, TT_LIVE), value);
		CU_ASSERT_EQUAL(read_page(tt_volume_pages(volume()) - 1, TT_LIVE), value);
	}
}

/* The volumes are large enough for each rollback to be a bulk change. */
static void
every_volume_of_a_full_store_is_rolled_back_and_undone_again_and_again(void)
{
	for (int as_clones = 0; as_clones < 2; as_clones++) {
		struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 512, 640);
		uint64_t recovery = blueprint.policy.values[TT_RECOVERY_MIB] * TT_MIB / PAGE;
		uint64_t good, bad;

		blueprint.policy.values[TT_DELTA] = false;
		blueprint.policy.values[TT_MAX_MEMORY_MIB] = 1;
		set_up(&blueprint);
		fill_volume(1);
		add_volumes(as_clones);
		for (uint32_t id = 1; id < VOLUMES && !as_clones; id++) {
			select_volume(id);
			fill_volume(1);
		}
		good = newest();
		for (uint32_t id = 0; id < VOLUMES; id++) {
			select_volume(id);
			fill_volume(666);
		}
		flood(STRIDE);
		flood(1);
		bad = newest();

		for (uint32_t round = 0; round < 4; round++) {
			roll_back_every_volume(good, 1);
			/* A guest that takes all that it is given leaves half to the next. */
			CU_ASSERT(flood(1) >= recovery >> (round + 1));
			roll_back_every_volume(bad, 666);
			CU_ASSERT_EQUAL_FATAL(restart(round % 2 == 0), 0);
		}
		CU_ASSERT_EQUAL(volume()->window_start.seq, 0);
		tear_down();
	}
}

static void
without_a_floor_history_makes_way_only_as_needed(void)
{
	struct tt_blueprint blueprint = small_store();
	struct tt_usage_stats stats;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	set_up(&blueprint);
	fill_volume(1);
	fill_volume(2);
	CU_ASSERT_EQUAL(volume()->window_start.seq, 0);
	for (uint32_t value = 3; value < 20; value++) {
		fill_volume(value);
	}
	stats = tt_usage_stats(&g_machine.engine->space);
	CU_ASSERT(stats.free_bytes < stats.total_bytes / 10);
	CU_ASSERT_EQUAL(stats.protected_bytes, stats.live_bytes);
	tear_down();
}

static void
a_thin_volume_that_fills_its_store_can_be_trimmed(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t memory;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.volume.size = TT_MIB << 26;
	set_up(&blueprint);
	memory = tt_memory_used(g_machine.history);
	CU_ASSERT_EQUAL(write_pages(tt_volume_pages(volume()) - 1, 1, 5), 0);
	CU_ASSERT(tt_memory_used(g_machine.history) < memory + 100 * TT_KIB);
	flood(1);
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(read_page(tt_volume_pages(volume()) - 1, TT_LIVE), 5);
	CU_ASSERT_EQUAL(trim_pages(0, tt_volume_pages(volume())), 0);
	seal();
	CU_ASSERT_EQUAL(tt_history_live_pages(g_machine.history), 0);
	CU_ASSERT(flood(STRIDE) > 2048);
	tear_down();
}

static void
a_flood_of_copies_leaves_room_to_boot(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 256, 1U << 20);
	const uint64_t length = 16 * TT_MIB;

	blueprint.policy.values[TT_DELTA] = false;

	set_up(&blueprint);
	for (uint64_t page = 0; page < length / PAGE; page += STRIDE) {
		write_pages(page, STRIDE, 1);
	}
	for (uint64_t offset = length; copy_bytes(0, offset, length) == 0; offset += length) {
	}
	CU_ASSERT_EQUAL(roll_back_all(1), 0);
	CU_ASSERT(flood(1) >= blueprint.policy.values[TT_RECOVERY_MIB] * TT_MIB / PAGE);
	tear_down();
}

static int
hold_expiry(void *task)
{
	return -EINPROGRESS;
}

static const struct tt_task_type g_endless = {.steps = TT_STEPS(TT_STEP(hold_expiry))};

static void
a_full_store_fails_writes_while_expiry_is_held(void)
{
	struct tt_blueprint blueprint = small_store();
	struct tt_task task = {0};
	uint64_t start;

	set_up(&blueprint);
	write_pages(0, 1, 1);
	let_pass(DAY);
	flood(1);
	start_task(&g_endless, &task);
	let_pass(TT_SEC);
	let_pass(2 * DAY);
	CU_ASSERT(tt_retention_can_reclaim(&g_machine.engine->space, NULL));
	start = g_machine.now;
	CU_ASSERT_EQUAL(write_pages(0, 1, 1), -ENOSPC);
	CU_ASSERT(g_machine.now - start < TT_SEC);
	tear_down();
}

static void
a_closed_view_gives_its_space_back(void)
{
	struct tt_blueprint blueprint = small_store();
	struct tt_pinning view = {0};

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_KEEP_HISTORY] = false;
	blueprint.policy.values[TT_BACKGROUND_MIB_PER_SEC] = 1;
	/* The pace is kept between edits, so one edit must not free it all. */
	set_up_with_limits(&blueprint,
			   (struct tt_index_limits){.block_rows = 32, .group_blocks = 2});
	fill_volume(1);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_pin, &view), 0);
	fill_volume(2);
	fill_volume(3);
	let_pass(TT_SEC);
	CU_ASSERT_EQUAL(data_pages(), 2048);
	CU_ASSERT_EQUAL(read_page(77, view.pin.point.seq), 1);

	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_unpin, &view), 0);
	let_pass(TT_SEC / 2);
	CU_ASSERT(data_pages() > 1024);
	for (int second = 0; second < 5; second++) {
		let_pass(TT_SEC);
	}
	CU_ASSERT_EQUAL(data_pages(), 1024);
	tear_down();
}

static uint32_t g_admitted, g_refused;

static void
count_outcome(struct tt_io *io, int status)
{
	g_admitted += status == 0;
	g_refused += status == -ENOSPC;
}

static struct tt_offer
offer_in_vain(const struct tt_space *space, const struct tt_volume *owner)
{
	return (struct tt_offer){.will_compress = true};
}

/* Writes of one page fit, and those between them do not. */
static void
assert_that_a_queue_waits_once(void)
{
	static uint8_t bytes[32 * PAGE] __attribute__((aligned(64)));
	struct iovec iov = {bytes, sizeof(bytes)};
	struct tt_io ios[8];
	uint64_t began;

	do {
		seal();
	} while (write_pages(0, 32, 1) == 0);
	g_machine.engine->space.collect_offers = offer_in_vain;
	g_admitted = g_refused = 0;
	for (uint32_t i = 0; i < SPDK_COUNTOF(ios); i++) {
		ios[i] = (struct tt_io){.type = TT_IO_WRITE,
					.iov = &iov,
					.iovcnt = 1,
					.volume = volume(),
					.length = i % 2 == 0 ? sizeof(bytes) : PAGE,
					.at = TT_LIVE,
					.done = count_outcome};
		tt_port_submit(&g_machine.port, &ios[i]);
	}
	live_for(4);
	CU_ASSERT_EQUAL(g_admitted + g_refused, 0);
	live_for(2);
	CU_ASSERT_EQUAL_FATAL(g_admitted, 4);
	CU_ASSERT_EQUAL_FATAL(g_refused, 4);

	/* A later write that fits earns the next a whole wait again. */
	CU_ASSERT_EQUAL(write_pages(0, 1, 3), 0);
	began = g_machine.now;
	CU_ASSERT_EQUAL(write_pages(0, 32, 3), -ENOSPC);
	CU_ASSERT(g_machine.now - began >= 4 * TT_SEC);
}

static void
waits_for_room_do_not_add_up(void)
{
	struct tt_blueprint blueprint = small_store();

	for (uint64_t quota_mib = 0; quota_mib <= 6; quota_mib += 6) {
		set_up(&blueprint);
		CU_ASSERT_EQUAL(set_quota(quota_mib), 0);
		assert_that_a_queue_waits_once();
		tear_down();
	}
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(waits_for_room_do_not_add_up),
		TEST(a_flood_cannot_shorten_the_window),
		TEST(the_reserve_returns_once_there_is_room),
		TEST(every_volume_of_a_full_store_is_rolled_back_and_undone_again_and_again),
		TEST(without_a_floor_history_makes_way_only_as_needed),
		TEST(a_thin_volume_that_fills_its_store_can_be_trimmed),
		TEST(a_full_store_fails_writes_while_expiry_is_held),
		TEST(a_flood_of_copies_leaves_room_to_boot),
		TEST(a_closed_view_gives_its_space_back),
		CU_TEST_INFO_NULL,
	};

	return run_suite("capacity", tests);
}
