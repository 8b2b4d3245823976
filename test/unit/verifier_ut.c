/* SPDX-License-Identifier: BSD-3-Clause */

/* Verifying a store while it is in use. */

#include "edits.h"

#include "ops/verifier.h"

#define PAGE_BLOCKS (PAGE / TT_SIM_SECTOR)

static struct tt_verifier g_verifier;

static void
start(uint32_t max_findings)
{
	CU_ASSERT_EQUAL_FATAL(tt_verifier_start(&g_verifier, &g_machine.engine->space,
						TT_VERIFY_PACED, max_findings, &g_error),
			      0);
}

static void
finish(void)
{
	while (tt_verifier_is_running(&g_verifier)) {
		tt_verifier_poll(&g_verifier);
		tt_sim_step(&g_machine);
	}
}

static void
close_all(void)
{
	tt_verifier_stop(&g_verifier);
	while (tt_verifier_is_running(&g_verifier)) {
		tt_verifier_poll(&g_verifier);
		tt_sim_step(&g_machine);
	}
	tt_verifier_fini(&g_verifier);
	tear_down();
}

/* Its pack, if it is packed. */
static void
damage(uint64_t page, uint64_t seq)
{
	tt_sim_disk_damage(&g_machine.disk, offset_of_content(content_at(page, seq).id) + 99);
}

static void
assert_found(uint32_t index, uint64_t page, uint64_t pages, bool is_live, uint64_t first,
	     uint64_t last)
{
	const struct tt_damage *found = &g_verifier.findings.entries[index];

	CU_ASSERT_STRING_EQUAL(found->volume, "tt0");
	CU_ASSERT(found->lba == page * PAGE_BLOCKS && found->count == pages * PAGE_BLOCKS);
	CU_ASSERT(found->is_live == is_live && found->first_seq == first &&
		  found->last_seq == last);
}

static void
damage_is_found_by_range_and_no_wider(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up(&blueprint);
	write_pages(0, 32, 1);
	write_pages(0, 32, 2);
	write_pages(900, 1, 3);
	damage(3, 1);
	damage(4, 1);
	damage(4, 2);
	damage(900, 3);
	start(3);
	finish();
	CU_ASSERT_EQUAL(g_verifier.checked, 65);
	CU_ASSERT_EQUAL_FATAL(g_verifier.findings.count, 3);
	assert_found(0, 3, 2, false, 1, 1);
	assert_found(1, 4, 1, true, 2, 3);
	assert_found(2, 900, 1, true, 3, 3);
	CU_ASSERT_FALSE(g_verifier.findings.has_more);

	start(1);
	finish();
	CU_ASSERT(g_verifier.findings.count == 1 && g_verifier.findings.has_more);
	CU_ASSERT(g_verifier.findings.live_pages == 2 && g_verifier.findings.past_versions == 2);
	close_all();
}

static void
every_delta_that_needs_a_damaged_page_is_found(void)
{
	struct tt_blueprint blueprint = small_store();
	const struct tt_history *history;
	uint64_t seqs[4], unreadable = 0;
	uint8_t bytes[PAGE];

	blueprint.policy.values[TT_DELTA] = true;
	set_up(&blueprint);
	history = g_machine.history;
	for (uint32_t i = 0; i < 4; i++) {
		seqs[i] = write_edits(50, i);
	}
	for (int i = 0; i < 4; i++) {
		let_pass(TT_SEC);
	}
	CU_ASSERT(history->tallies[TT_PACKED_ROWS] > 140);
	start(100);
	finish();
	CU_ASSERT_EQUAL(g_verifier.checked, 200 + history->packs + history->index_pages);
	CU_ASSERT_EQUAL(g_verifier.findings.count, 0);

	damage(0, seqs[0]);
	damage(49, seqs[3]);
	start(100);
	finish();
	for (uint32_t i = 0; i < 200; i++) {
		unreadable += read_bytes(i / 4, seqs[i % 4], bytes) != 0;
	}
	CU_ASSERT(unreadable > 4 && g_verifier.findings.live_pages == 1);
	CU_ASSERT_EQUAL(g_verifier.findings.past_versions, unreadable - 1);
	close_all();
}

static void
it_keeps_its_pace_and_holds_nothing_up(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t started;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_KEEP_HISTORY] = false;
	blueprint.policy.values[TT_BACKGROUND_MIB_PER_SEC] = 1;
	set_up(&blueprint);
	for (uint32_t page = 0; page < 1024; page += 32) {
		write_pages(page, 32, 1);
	}
	started = g_machine.now;
	start(100);
	for (uint32_t i = 0; tt_verifier_is_running(&g_verifier); i++) {
		tt_verifier_poll(&g_verifier);
		CU_ASSERT_EQUAL_FATAL(write_pages(tt_random_below(&g_machine.random, 1000), 8, i),
				      0);
		CU_ASSERT_EQUAL_FATAL(snapshot("passing", i % 2 == 0), 0);
	}
	/* More than the store holds was written, so expiry and cleaning went on. */
	CU_ASSERT(g_machine.engine->io.writer.host_bytes > 20 * TT_MIB);
	CU_ASSERT(g_verifier.stage == TT_VERIFIER_DONE && g_verifier.findings.count == 0);
	/* It does not go back for what is written behind it. */
	CU_ASSERT(g_verifier.checked > g_verifier.total / 2);
	CU_ASSERT(g_machine.now - started >= (g_verifier.checked - 32) * PAGE * TT_SEC / TT_MIB);

	start(100);
	tt_verifier_poll(&g_verifier);
	tt_verifier_stop(&g_verifier);
	CU_ASSERT(tt_verifier_is_running(&g_verifier));
	close_all();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(damage_is_found_by_range_and_no_wider),
		TEST(every_delta_that_needs_a_damaged_page_is_found),
		TEST(it_keeps_its_pace_and_holds_nothing_up),
		CU_TEST_INFO_NULL,
	};

	return run_suite("verifier", tests);
}
