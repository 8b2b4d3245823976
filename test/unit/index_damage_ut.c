/* SPDX-License-Identifier: BSD-3-Clause */

/* One damaged block of a group of the index costs nothing. Two give errors, never wrong bytes. */

#include "fixture.h"

#include "engine/verification.h"

#define PAGES 512U
#define ROUNDS 2U
/* Several times what the store holds. */
#define MANY_WRITES 400U

static const enum tt_sim_flaw g_flaws[] = {TT_SIM_WRONG_BYTES, TT_SIM_UNREADABLE};
static const uint32_t g_tables[] = {TT_TABLE_MAP, TT_TABLE_CHANGES, TT_FIRST_LAYER};

/* Each write's value is its seq. The volume's second half is left for later writes. */
static void
set_up_two_rounds(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up_with_limits(&blueprint, (struct tt_index_limits){.block_rows = 32,
								.group_blocks = 4,
								.batch_rows = ROUNDS * PAGES,
								.cache_bytes = 1});
	for (uint32_t seq = 1; seq <= ROUNDS * PAGES; seq++) {
		CU_ASSERT_EQUAL_FATAL(write_pages((seq - 1) % PAGES, 1, seq), 0);
	}
	seal();
	/* Until a mark covers them, damage to its last edits would pass for a torn tail. */
	live_for(3);
}

/* The table's second group, so that it has neighbours. */
static void
damage_blocks(uint32_t table, uint32_t first, uint32_t count, enum tt_sim_flaw flaw)
{
	const struct tt_group *group = tt_volume_table(volume(), table)->groups[1];

	CU_ASSERT_EQUAL_FATAL(group->block_count, 4);
	for (uint32_t i = first; i < first + count; i++) {
		g_machine.disk.flaws[offset_of_content(group->blocks[i].id) / TT_BLOCK_SIZE] = flaw;
	}
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
}

/* Reads each page as the round left it. */
static uint32_t
count_unreadable(uint32_t round, uint64_t seq)
{
	uint32_t unreadable = 0;

	for (uint32_t page = 0; page < PAGES; page++) {
		int64_t value = read_page(page, seq);

		CU_ASSERT(value == round * PAGES + page + 1 || value == UNREADABLE);
		unreadable += value == UNREADABLE;
	}
	return unreadable;
}

static int
list_changes(void)
{
	static struct tt_entry entries[ROUNDS * PAGES];
	struct tt_query query = {.kind = TT_QUERY_CHANGES_IN,
				 .since = when_seq(0),
				 .until = when_seq((uint64_t)ROUNDS * PAGES),
				 .entries = entries,
				 .limit = SPDK_COUNTOF(entries)};
	int rc = RUN_TASK(&g_tt_query, &query);

	CU_ASSERT(rc != 0 || query.count == SPDK_COUNTOF(entries));
	for (uint32_t i = 0; rc == 0 && i < query.count; i++) {
		CU_ASSERT_EQUAL(entries[i].seq, i + 1);
	}
	return rc;
}

static struct tt_findings
verify(bool gives_up_unreadable)
{
	struct tt_verify_start start = {.gives_up_unreadable = gives_up_unreadable};

	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_verify_start, &start), 0);
	while (tt_verifier_is_running(&g_machine.engine->verifier)) {
		tt_sim_step(&g_machine);
	}
	return g_machine.engine->verifier.findings;
}

static void
assert_sound(void)
{
	struct tt_findings findings = verify(false);

	CU_ASSERT(findings.count == 0 && findings.index_pages == 0);
	CU_ASSERT_EQUAL(g_machine.history->lost_rows, 0);
}

static void
one_damaged_block_is_rebuilt_and_written_again(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_tables) * SPDK_COUNTOF(g_flaws); i++) {
		set_up_two_rounds();
		damage_blocks(g_tables[i / 2], 1, 1, g_flaws[i % 2]);
		CU_ASSERT_EQUAL(count_unreadable(1, TT_LIVE) + count_unreadable(0, PAGES), 0);
		CU_ASSERT_EQUAL(list_changes(), 0);
		CU_ASSERT(g_machine.history->store.suspects.read_errors > 0);
		live_for(1);
		assert_sound();
		CU_ASSERT_EQUAL(roll_back_all(PAGES), 0);
		CU_ASSERT_EQUAL(count_unreadable(0, TT_LIVE), 0);
		tear_down();
	}
}

/* No look-up reads the XOR, which comes after the four blocks. */
static void
verifying_repairs_a_page_that_nothing_else_reads(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_tables) * SPDK_COUNTOF(g_flaws); i++) {
		struct tt_findings findings;

		set_up_two_rounds();
		damage_blocks(g_tables[i / 2], 4, 1, g_flaws[i % 2]);
		findings = verify(false);
		CU_ASSERT(findings.count == 0 && findings.index_pages == 1);
		live_for(1);
		assert_sound();
		tear_down();
	}
}

static void
assert_only_two_blocks_fail(uint32_t table)
{
	CU_ASSERT_EQUAL(count_unreadable(1, TT_LIVE), table == TT_TABLE_MAP ? 64 : 0);
	CU_ASSERT_EQUAL(count_unreadable(0, PAGES), table == TT_TABLE_CHANGES ? 0 : 64);
	CU_ASSERT_EQUAL(list_changes(), table == TT_TABLE_CHANGES ? -EIO : 0);
}

static void
two_damaged_blocks_fail_only_what_depends_on_them(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_tables) * SPDK_COUNTOF(g_flaws); i++) {
		uint32_t table = g_tables[i / 2];
		struct tt_findings findings;

		set_up_two_rounds();
		damage_blocks(table, 1, 2, g_flaws[i % 2]);
		assert_only_two_blocks_fail(table);
		findings = verify(false);
		CU_ASSERT_EQUAL(findings.index_pages, 2);
		CU_ASSERT_EQUAL(findings.live_pages, table == TT_TABLE_MAP ? 64 : 0);
		/* The page before the lost blocks may have had more versions in them. */
		CU_ASSERT_EQUAL(findings.past_versions, table == TT_FIRST_LAYER ? 65 : 0);
		CU_ASSERT_EQUAL(roll_back_all(PAGES), table == TT_TABLE_CHANGES ? 0 : -EIO);
		tear_down();
	}
}

static void
nothing_is_given_up_for_a_fault_that_may_pass(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_tables); i++) {
		set_up_two_rounds();
		damage_blocks(g_tables[i], 1, 2, TT_SIM_UNREADABLE);
		assert_only_two_blocks_fail(g_tables[i]);
		for (uint32_t page = 0; page < PAGES; page += 32) {
			CU_ASSERT_EQUAL(write_pages(page, 32, 7), 0);
		}
		volume()->wants_seal = true;
		live_for(2 * TT_FAULT_PATIENCE / TT_SEC);
		memset(g_machine.disk.flaws, TT_SIM_NO_FLAW,
		       g_machine.disk.media.size / TT_BLOCK_SIZE);
		seal();
		CU_ASSERT_EQUAL(count_unreadable(0, PAGES), 0);
		CU_ASSERT_EQUAL(count_unreadable(1, (uint64_t)ROUNDS * PAGES), 0);
		CU_ASSERT_EQUAL(list_changes(), 0);
		assert_sound();
		tear_down();
	}
}

/* The way out that the log gives, if the base itself fails the reads. */
static void
write_or_give_up(uint64_t page, uint32_t count, uint32_t value, enum tt_sim_flaw flaw)
{
	int rc = write_pages(page, count, value);

	if (rc == -EIO && flaw == TT_SIM_UNREADABLE) {
		ASSERT_MENTIONS(g_machine.last_log, "--give-up-unreadable");
		verify(true);
		live_for(1);
		rc = write_pages(page, count, value);
	}
	CU_ASSERT_EQUAL_FATAL(rc, 0);
}

/* Page 170 is in the first of the two blocks, so seals of the map need that. */
static void
writes_go_on_around_two_damaged_blocks(void)
{
	for (size_t i = 0; i < SPDK_COUNTOF(g_tables) * SPDK_COUNTOF(g_flaws); i++) {
		uint32_t table = g_tables[i / 2];

		set_up_two_rounds();
		damage_blocks(table, 1, 2, g_flaws[i % 2]);
		set_policy(TT_MIN_RETENTION_SEC, 0);
		for (uint32_t write = 0; write < MANY_WRITES; write++) {
			write_or_give_up(170, 1, PAGES + 171, g_flaws[i % 2]);
			write_or_give_up(PAGES + write % 16 * 32, 32, write, g_flaws[i % 2]);
		}
		CU_ASSERT_EQUAL_FATAL(restart(false), 0);
		CU_ASSERT_EQUAL(read_page(170, TT_LIVE), PAGES + 171);
		CU_ASSERT_EQUAL(count_unreadable(1, TT_LIVE), table == TT_TABLE_MAP ? 63 : 0);

		/* Writing a lost page again cures it. */
		for (uint32_t page = 0; page < PAGES; page++) {
			write_or_give_up(page, 1, page + 1, g_flaws[i % 2]);
		}
		seal();
		CU_ASSERT_EQUAL(count_unreadable(0, TT_LIVE), 0);
		tear_down();
	}
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(one_damaged_block_is_rebuilt_and_written_again),
		TEST(verifying_repairs_a_page_that_nothing_else_reads),
		TEST(two_damaged_blocks_fail_only_what_depends_on_them),
		TEST(nothing_is_given_up_for_a_fault_that_may_pass),
		TEST(writes_go_on_around_two_damaged_blocks),
		CU_TEST_INFO_NULL,
	};

	return run_suite("index damage", tests);
}
