/* SPDX-License-Identifier: BSD-3-Clause */

/* Promises where two features meet, at moments that random histories do not reach. */

#include "edits.h"

#include "ops/purge.h"
#include "store/pack.h"

static int g_io_status, g_task_status;

static void
io_done(struct tt_io *io, int status)
{
	g_io_status = status;
}

static void
task_done(struct tt_task *task)
{
	g_task_status = task->error.code;
}

static void
a_rollback_does_not_hang_a_flooded_store(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 256, 16384);
	static uint8_t bytes[32 * PAGE] __attribute__((aligned(64)));
	struct iovec iov = {bytes, sizeof(bytes)};
	struct tt_rollback rollback = {.length = 16384 * (uint64_t)PAGE};
	struct tt_io io;
	bool submitted = false;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_DELTA] = false;
	set_up(&blueprint);
	for (uint64_t page = 0; page < 4096; page += 32) {
		write_pages(page, 32, 1);
	}
	let_pass(3600 * TT_SEC);
	for (uint64_t page = 0; page < 4096; page++) {
		read_page(page, TT_LIVE);
		edited_page(bytes, page, 0);
		write_page(page, bytes);
	}
	let_pass(2 * TT_SEC);
	CU_ASSERT_FATAL(g_machine.engine->guard.alerts.entries[0].has_snapshot);

	/* The operator's rollback arrives while one of the flood's writes waits for room. */
	rollback.to = when("snap:alert-1");
	rollback.task = (struct tt_task){.volume = volume(), .done = task_done};
	g_task_status = -EINPROGRESS;
	for (uint64_t page = 4096; page < 16384 && !submitted; page += 32) {
		io = (struct tt_io){.type = TT_IO_WRITE,
				    .iov = &iov,
				    .iovcnt = 1,
				    .volume = volume(),
				    .offset = page * PAGE,
				    .length = sizeof(bytes),
				    .at = TT_LIVE,
				    .done = io_done};
		g_io_status = -EINPROGRESS;
		tt_port_submit(&g_machine.port, &io);
		while (g_io_status == -EINPROGRESS && !submitted) {
			tt_sim_step(&g_machine);
			if (g_machine.engine->space.capacity.starved) {
				tt_sim_submit(&g_machine, &g_tt_rollback, &rollback.task);
				submitted = true;
			}
		}
	}
	CU_ASSERT_FATAL(submitted);
	for (int i = 0; i < 3; i++) {
		let_pass(600 * TT_SEC);
	}
	CU_ASSERT_NOT_EQUAL(g_io_status, -EINPROGRESS);
	CU_ASSERT_EQUAL(g_task_status, 0);
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 1);
	tt_sim_machine_fini(&g_machine);
}

/* Copies out the bytes of a version's slot, and returns their size. */
static size_t
copy_slot(uint64_t page, uint64_t seq, uint8_t *bytes)
{
	struct tt_content content = content_at(page, seq);
	struct tt_slot_ref ref = {.slot = content.extra >> 32 & UINT8_MAX};
	struct tt_slot slot;

	CU_ASSERT_EQUAL_FATAL(content.form, TT_PACKED);
	CU_ASSERT_FATAL(tt_slot_find(g_machine.disk.visible + offset_of_content(content.id), PAGE,
				     &ref, &slot));
	memcpy(bytes, slot.bytes, slot.size);
	return slot.size;
}

static bool
is_on_disk(const uint8_t *bytes, size_t size)
{
	return memmem(g_machine.disk.durable, g_machine.disk.media.size, bytes, size) != NULL;
}

/* The purged delta's neighbours in its pack expire, but a snapshot's deltas still need them. */
static void
purge_with_expiry_in(enum tt_purge_stage stage)
{
	struct tt_blueprint blueprint = small_store();
	struct tt_purge purge = {.offset = 300 * (uint64_t)PAGE, .length = PAGE};
	bool has_expired = false;
	uint8_t slot[PAGE];
	uint64_t seqs[3];
	size_t size;

	blueprint.policy.values[TT_DELTA] = true;
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_BACKGROUND_MIB_PER_SEC] = 16;
	set_up(&blueprint);
	for (uint32_t i = 0; i < 3; i++) {
		seqs[i] = write_edits(600, i);
		snapshot("first", true);
	}
	live_for(3);
	CU_ASSERT_EQUAL(content_at(300, seqs[1]).id, content_at(301, seqs[1]).id);
	size = copy_slot(300, seqs[1], slot);
	CU_ASSERT_FATAL(is_on_disk(slot, size));

	purge.since = when("snap:first");
	purge.task = (struct tt_task){.volume = volume(), .done = task_done};
	g_task_status = -EINPROGRESS;
	tt_sim_submit(&g_machine, &g_tt_purge, &purge.task);
	while (g_task_status == -EINPROGRESS) {
		tt_sim_step(&g_machine);
		if (!has_expired && g_machine.engine->packer.purge_stage == stage) {
			has_expired = set_policy(TT_KEEP_HISTORY, false) == 0;
		}
	}
	free(purge.snapshots);
	CU_ASSERT(has_expired && volume()->window_start.seq >= seqs[2]);
	CU_ASSERT(g_task_status == 0 && purge.is_scrubbed);
	CU_ASSERT(!is_on_disk(slot, size));
	live_for(5);
	CU_ASSERT(!is_on_disk(slot, size));
	CU_ASSERT(has_edits(600, seqs[0], 0));
	tear_down();
}

static void
scrubbed_means_scrubbed_while_history_expires(void)
{
	for (enum tt_purge_stage stage = TT_PURGE_EXPIRING; stage <= TT_PURGE_EMPTYING; stage++) {
		purge_with_expiry_in(stage);
	}
}

/* The repacker pauses merges. On a slow base, its rests are too short for one. */
static void
layers_stay_few_while_the_sanitizer_repacks(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 192, 600);
	uint32_t most = 0;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_GC_OVERHEAD_PCT] = 10000;
	blueprint.policy.values[TT_SANITIZE] = TT_SANITIZE_IMMEDIATE;
	blueprint.policy.values[TT_MAX_RETENTION_SEC] = 10;
	set_up_with_limits(&blueprint, (struct tt_index_limits){.batch_rows = 32});
	g_machine.disk.timing.program = 2 * TT_MSEC;
	for (uint32_t i = 0; i < 3000; i++) {
		CU_ASSERT_EQUAL_FATAL(
			write_pages(tt_random_below(&g_machine.random, 200) * 3, 3, i), 0);
		most = spdk_max(most, volume()->layer_count);
	}
	CU_ASSERT(g_machine.history->packs > 0 && volume()->window_start.seq > 0);
	CU_ASSERT(most <= 32);
	tear_down();
}

static void
copying_a_page_counts_as_reading_it(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t clean;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = 86400;

	set_up(&blueprint);
	write_pages(0, 1, 1);
	clean = newest();
	copy_bytes(0, 100 * (uint64_t)PAGE, PAGE);
	read_page(100, TT_LIVE);
	write_pages(0, 1, 2);
	for (uint32_t i = 0; i < 160; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(512 + i % 16 * 32, 32, 9), 0);
	}
	CU_ASSERT(volume()->window_start.seq > clean + 2);
	CU_ASSERT_EQUAL(recover_page(0, when_seq(clean)), 1);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_rollback_does_not_hang_a_flooded_store),
		TEST(scrubbed_means_scrubbed_while_history_expires),
		TEST(layers_stay_few_while_the_sanitizer_repacks),
		TEST(copying_a_page_counts_as_reading_it),

		CU_TEST_INFO_NULL,
	};

	return run_suite("interplay", tests);
}
