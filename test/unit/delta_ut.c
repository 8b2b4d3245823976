/* SPDX-License-Identifier: BSD-3-Clause */

/* What is packed, when, and what becomes of it. */

#include "edits.h"

#define PAGES 200U

static uint64_t
rows(enum tt_tally tally)
{
	return g_machine.history->tallies[tally];
}

static void
set_up_packing(void)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_DELTA] = true;
	set_up(&blueprint);
}

static void
write_rounds(uint32_t pages, uint64_t *seqs, uint32_t count)
{
	set_up_packing();
	for (uint32_t i = 0; i < count; i++) {
		seqs[i] = write_edits(pages, i);
	}
	live_for(4);
}

static void
small_edits_take_a_small_share(void)
{
	uint64_t seqs[9];

	write_rounds(PAGES, seqs, 9);
	CU_ASSERT_EQUAL(rows(TT_PACKED_ROWS), 8 * PAGES);
	printf("%.3f ", (double)g_machine.history->packs / (double)rows(TT_PACKED_ROWS));
	CU_ASSERT(g_machine.history->packs * 100 <= rows(TT_PACKED_ROWS) * 12);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(rows(TT_PACKED_ROWS), 8 * PAGES);
	for (uint32_t i = 0; i < 9; i++) {
		CU_ASSERT(has_edits(PAGES, seqs[i], i));
	}
	tear_down();
}

static void
every_ninth_version_stands_alone(void)
{
	uint64_t seqs[28];

	write_rounds(20, seqs, 28);
	CU_ASSERT_EQUAL(rows(TT_PACKED_ROWS), 24 * 20);
	for (uint32_t i = 0; i < 28; i++) {
		CU_ASSERT(has_edits(20, seqs[i], i));
	}
	tear_down();
}

/* Each number gives bytes that have nothing in common with another's. */
static int
write_noise(uint64_t page, uint64_t number)
{
	uint8_t bytes[PAGE];

	edited_page(bytes, number, 0);
	return write_page(page, bytes);
}

static void
random_data_is_read_once_and_left_alone(void)
{
	uint64_t reads;

	set_up_packing();
	for (uint32_t i = 0; i < 2 * PAGES; i++) {
		write_noise(i % PAGES, i);
	}
	live_for(4);
	reads = g_machine.engine->packer.recode.jobs.reads;
	CU_ASSERT_EQUAL(reads, 2 * PAGES);
	CU_ASSERT_EQUAL(g_machine.engine->packer.recode.bins.pages_written, 0);
	live_for(4);
	CU_ASSERT_EQUAL(g_machine.engine->packer.recode.jobs.reads, reads);
	tear_down();
}

static void
a_damaged_delta_or_reference_is_an_io_error(void)
{
	for (int damages_pack = 0; damages_pack < 2; damages_pack++) {
		struct tt_content delta;
		uint8_t bytes[PAGE];
		uint64_t seqs[2];
		uint64_t victim;

		write_rounds(PAGES, seqs, 2);
		delta = content_at(0, seqs[0]);
		CU_ASSERT_EQUAL_FATAL(delta.form, TT_PACKED);
		victim = damages_pack ? delta.id : content_at(0, delta.reference).id;
		tt_sim_disk_damage(&g_machine.disk, offset_of_content(victim) + 40);
		CU_ASSERT_EQUAL(read_bytes(0, seqs[0], bytes), -EIO);
		ASSERT_MENTIONS(g_machine.last_log, "is damaged");
		CU_ASSERT_EQUAL(read_bytes(PAGES - 1, seqs[0], bytes), 0);
		tear_down();
	}
}

static void
what_a_rollback_revives_is_unpacked(void)
{
	uint64_t seqs[4];

	write_rounds(PAGES, seqs, 4);
	CU_ASSERT_EQUAL(roll_back_all(seqs[0]), 0);
	CU_ASSERT_EQUAL(content_at(0, TT_LIVE).form, TT_PACKED);
	CU_ASSERT(has_edits(PAGES, TT_LIVE, 0));
	live_for(4);
	CU_ASSERT_EQUAL(rows(TT_ALIAS_ROWS), 0);
	for (uint32_t page = 0; page < PAGES; page++) {
		CU_ASSERT_EQUAL(content_at(page, TT_LIVE).form, TT_RAW);
	}
	CU_ASSERT(has_edits(PAGES, TT_LIVE, 0));
	for (uint32_t i = 0; i < 4; i++) {
		CU_ASSERT(has_edits(PAGES, seqs[i], i));
	}
	tear_down();
}

static void
a_reference_that_expires_does_not_linger(void)
{
	uint64_t pinned;

	set_up_packing();
	pinned = write_edits(PAGES, 0);
	CU_ASSERT_EQUAL(snapshot("kept", true), 0);
	write_edits(PAGES, 1);
	write_edits(PAGES, 2);
	live_for(4);
	/* One that is left over alone is not worth a pack. */
	CU_ASSERT(rows(TT_PACKED_ROWS) >= 2 * PAGES - 1);
	set_policy(TT_MIN_RETENTION_SEC, 0);
	set_policy(TT_MAX_RETENTION_SEC, 1);
	live_for(4);
	CU_ASSERT_EQUAL(rows(TT_ORPHAN_ROWS), 0);
	CU_ASSERT_EQUAL(rows(TT_PACKED_ROWS), PAGES);
	CU_ASSERT(has_edits(PAGES, pinned, 0));
	tear_down();
}

static void
what_only_a_snapshot_keeps_is_packed_too(void)
{
	uint64_t pinned;

	set_up_packing();
	set_policy(TT_MIN_RETENTION_SEC, 0);
	set_policy(TT_KEEP_HISTORY, false);
	pinned = write_edits(PAGES, 0);
	CU_ASSERT_EQUAL(snapshot("kept", true), 0);
	write_edits(PAGES, 1);
	live_for(4);
	CU_ASSERT_EQUAL(rows(TT_PACKED_ROWS), PAGES);
	CU_ASSERT(has_edits(PAGES, pinned, 0));
	tear_down();
}

static void
packing_waits_for_a_gap_and_stops_for_a_request(void)
{
	const struct tt_jobs *jobs;
	uint64_t reads;

	set_up_packing();
	jobs = &g_machine.engine->packer.recode.jobs;
	write_edits(1000, 0);
	write_edits(1000, 1);
	CU_ASSERT_EQUAL(jobs->reads, 0);
	while (jobs->reads < 100) {
		tt_sim_step(&g_machine);
	}
	/* These two requests are a burst, after which a long gap is still expected. */
	CU_ASSERT(has_edits(1, TT_LIVE, 1));
	reads = jobs->reads;
	CU_ASSERT(has_edits(1, TT_LIVE, 1));
	CU_ASSERT_EQUAL(jobs->reads, reads);
	while (jobs->reads == reads) {
		tt_sim_step(&g_machine);
	}
	CU_ASSERT(g_machine.history->now - g_machine.engine->io.idle.last_request <
		  TT_MIN_IDLE_GAP);
	live_for(4);
	/* A slot that would have the last pack of an edit to itself stays raw. */
	CU_ASSERT(rows(TT_UNTRIED_ROWS) == 0 && rows(TT_PACKED_ROWS) >= 990);
	tear_down();
}

static void
a_store_packs_before_it_refuses(void)
{
	uint64_t first;

	set_up_packing();
	set_policy(TT_GC_OVERHEAD_PCT, 1);
	first = write_edits(1000, 0);
	/* More than twice the base, with no pause and within the floor. */
	for (uint32_t i = 1; i < 9; i++) {
		write_edits(1000, i);
	}
	CU_ASSERT(has_edits(1000, first, 0));
	tear_down();
}

static void
a_lone_version_does_not_put_off_the_survey(void)
{
	set_up_packing();
	set_policy(TT_MIN_RETENTION_SEC, 0);
	set_policy(TT_KEEP_HISTORY, false);
	write_edits(PAGES, 0);
	CU_ASSERT_EQUAL(snapshot("kept", true), 0);
	write_edits(PAGES, 1);
	set_policy(TT_KEEP_HISTORY, true);
	write_edits(1, 2);
	live_for(4);
	CU_ASSERT(rows(TT_PACKED_ROWS) >= PAGES);
	tear_down();
}

static void
no_write_waits_for_a_lone_version_to_be_packed(void)
{
	uint64_t written = 0, sent;

	set_up_packing();
	while (write_noise(written % 1000, written) == 0) {
		written++;
	}
	/* A trim goes in where a write does not, and leaves one more version to pack. */
	for (uint64_t page = 0; page < 2; page++) {
		CU_ASSERT_EQUAL(trim_pages(page, 1), 0);
		let_pass(10 * TT_MSEC);
		sent = g_machine.now;
		CU_ASSERT_EQUAL(write_noise(page, written), -ENOSPC);
		CU_ASSERT(g_machine.now - sent < TT_SEC);
	}
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(small_edits_take_a_small_share),
		TEST(every_ninth_version_stands_alone),
		TEST(random_data_is_read_once_and_left_alone),
		TEST(a_damaged_delta_or_reference_is_an_io_error),
		TEST(what_a_rollback_revives_is_unpacked),
		TEST(a_reference_that_expires_does_not_linger),
		TEST(what_only_a_snapshot_keeps_is_packed_too),
		TEST(packing_waits_for_a_gap_and_stops_for_a_request),
		TEST(a_store_packs_before_it_refuses),
		TEST(a_lone_version_does_not_put_off_the_survey),
		TEST(no_write_waits_for_a_lone_version_to_be_packed),
		CU_TEST_INFO_NULL,
	};

	return run_suite("delta", tests);
}
