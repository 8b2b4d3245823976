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

static bool
has_slot(uint32_t location, uint32_t content)
{
	struct tt_decoder in = tt_decoder(g_machine.disk.durable + (size_t)location * PAGE, PAGE);
	struct tt_slot slot;

	while (tt_slot_get(&in, &slot)) {
		if (slot.content == content) {
			return true;
		}
	}
	return false;
}

static void
scrubbed_means_scrubbed_while_history_expires(void)
{
	struct tt_blueprint blueprint = small_store();
	struct tt_purge purge = {.offset = 300 * (uint64_t)PAGE, .length = PAGE};
	const struct tt_contents *contents;
	const struct tt_repacker *repacker;
	uint32_t purged, neighbour, location;
	uint64_t seqs[3];
	bool expired = false;

	blueprint.policy.values[TT_DELTA] = true;
	set_up(&blueprint);
	for (uint32_t i = 0; i < 3; i++) {
		seqs[i] = write_edits(600, i);
	}
	live_for(3);
	contents = &g_machine.history->store.contents;
	repacker = &g_machine.engine->packer.repacker;
	purged = tt_versions_get(volume(), 300, seqs[1]).content;
	neighbour = tt_versions_get(volume(), 301, seqs[1]).content;
	CU_ASSERT_FATAL(tt_content(contents, purged)->pack ==
			tt_content(contents, neighbour)->pack);
	location = tt_content(contents, tt_content(contents, purged)->pack)->location;
	CU_ASSERT_FATAL(has_slot(location, purged));

	purge.since = when("seq:600");
	purge.task = (struct tt_task){.volume = volume(), .done = task_done};
	g_task_status = -EINPROGRESS;
	tt_sim_submit(&g_machine, &g_tt_purge, &purge.task);
	while (g_task_status == -EINPROGRESS) {
		tt_sim_step(&g_machine);
		/* Stands in for the expiry of a version whose predecessor is guarded or pinned. */
		if (!expired && repacker->whole_passes == 1 && repacker->cursor > 302 &&
		    repacker->cursor < neighbour) {
			struct tt_version version = tt_versions_get(volume(), 301, seqs[1]);

			expired = tt_versions_purge(volume(), 301, tt_version_seq(&version));
		}
	}
	free(purge.snapshots);
	CU_ASSERT(expired && g_task_status == 0 && purge.is_scrubbed);
	CU_ASSERT(!has_slot(location, purged));
	live_for(5);
	CU_ASSERT(!has_slot(location, purged));
	tt_sim_machine_fini(&g_machine);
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
	CU_ASSERT_NOT_EQUAL(tt_versions_recover(volume(), 0, clean), TT_GAP_CONTENT);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_rollback_does_not_hang_a_flooded_store),
		TEST(scrubbed_means_scrubbed_while_history_expires),
		TEST(copying_a_page_counts_as_reading_it),

		CU_TEST_INFO_NULL,
	};

	return run_suite("interplay", tests);
}
