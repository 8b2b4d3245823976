/* SPDX-License-Identifier: BSD-3-Clause */

/* Loads that write nothing, and what they make of a damaged journal. */

#include "fixture.h"

#define WRITES 20U

static struct tt_store *
store(void)
{
	return &g_machine.history->store;
}

static uint64_t
next_frame(void)
{
	return tt_frame_offset(&store()->super.geometry, store()->journal.head);
}

static void
make_durable(void)
{
	flush();
	let_pass(TT_SEC);
}

/* Returns where the journal has the middle write. */
static uint64_t
set_up_writes(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t middle = 0;

	set_up(&blueprint);
	for (uint32_t page = 0; page < WRITES; page++) {
		middle = page == WRITES / 2 ? next_frame() : middle;
		CU_ASSERT_EQUAL(write_pages(page, 1, page + 1), 0);
	}
	make_durable();
	return middle;
}

static int
restart_as(enum tt_load_mode mode)
{
	g_machine.mode = mode;
	return restart(false);
}

static void
assert_has_first_half(void)
{
	CU_ASSERT_EQUAL_FATAL(restart_as(TT_LOAD_SALVAGE), 0);
	CU_ASSERT(store()->salvaged);
	ASSERT_MENTIONS(store()->failure, "up to seq:10 and 2026-01-01T");
	for (uint32_t page = 0; page < WRITES; page++) {
		CU_ASSERT_EQUAL(read_page(page, TT_LIVE), page < WRITES / 2 ? page + 1 : 0);
	}
}

static void
a_read_only_load_writes_nothing(void)
{
	for (enum tt_load_mode mode = TT_LOAD_READ_ONLY; mode <= TT_LOAD_SALVAGE; mode++) {
		uint64_t writes;

		set_up_writes();
		writes = g_machine.disk.writes_submitted;
		g_machine.disk.faults.flush = 1;
		g_machine.wall_offset += (int64_t)DAY;
		CU_ASSERT_EQUAL_FATAL(restart_as(mode), 0);
		CU_ASSERT_FALSE(store()->salvaged);
		CU_ASSERT_EQUAL(read_page(WRITES - 1, TT_LIVE), WRITES);
		CU_ASSERT_EQUAL(resolve("-1h"), WRITES);
		CU_ASSERT_EQUAL(write_pages(0, 1, 7), -EIO);
		CU_ASSERT_EQUAL(roll_back_all(1), -EROFS);
		ASSERT_MENTIONS(g_error.message, "loaded with read_only");
		let_pass(30 * DAY);
		CU_ASSERT_EQUAL(read_page(0, 1), 1);
		CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
		CU_ASSERT_EQUAL(g_machine.disk.writes_submitted, writes);
		CU_ASSERT_EQUAL(g_machine.disk.errors, 0);
		tear_down();
	}
}

static void
salvage_ends_at_the_damage_and_knows_no_later_time(void)
{
	tt_sim_disk_damage(&g_machine.disk, set_up_writes() + 70);
	CU_ASSERT_EQUAL(restart_as(TT_LOAD_READ_ONLY), -EILSEQ);
	assert_has_first_half();
	CU_ASSERT_EQUAL(resolve("now"), WRITES / 2);
	CU_ASSERT_EQUAL(resolve("-500ms"), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "salvaged");
	CU_ASSERT_EQUAL(resolve("seq:11"), -ERANGE);
	tear_down();
}

static void
salvage_leaves_out_all_of_a_frame_that_makes_no_sense(void)
{
	uint64_t middle = set_up_writes();
	uint8_t *frame = g_machine.disk.visible + middle;
	struct tt_decoder size = tt_decoder(frame + TT_SEAL_SIZE, 4);

	/* The volume's id, which is read after the seq has been taken. */
	frame[TT_FRAME_HEADER_SIZE + TT_RECORD_HEADER_SIZE + TT_PLACEMENT_SIZE + 14] = 99;
	tt_seal(frame, "TTFRAME\n", tt_get(&size, 4));
	CU_ASSERT_EQUAL(restart_as(TT_LOAD_WRITABLE), -EILSEQ);
	assert_has_first_half();
	tear_down();
}

static void
seqs_that_would_overflow_refuse_the_load(void)
{
	uint64_t middle = set_up_writes();
	uint8_t *frame = g_machine.disk.visible + middle;
	struct tt_encoder out = tt_encoder(frame + TT_FRAME_HEADER_SIZE, TT_SMALL_BODY);
	uint8_t *record;
	struct tt_frame_header header;

	CU_ASSERT_FATAL(tt_frame_parse(frame, &store()->super,
				       (middle - TT_LABEL_SIZE) / TT_BLOCK_SIZE, &header));
	record = tt_record_begin(&out);
	tt_encode_period(
		&out,
		&(struct tt_clock_period){.time = tt_point_of_seq(volume(), WRITES / 2, NULL).time,
					  .lost_before = TT_MAX_SEQ},
		false);
	tt_record_end(&out, record, TT_RECORD_CLOCK_PERIOD);
	header.size = out.next - frame;
	tt_frame_seal(frame, &store()->super, &header);
	CU_ASSERT_EQUAL(restart_as(TT_LOAD_WRITABLE), -EILSEQ);
	ASSERT_MENTIONS(g_machine.error.message, "seq or time");
	tear_down();
}

/* Whatever the value, the whole page has the same CRC. */
static void
fill_self_checked(uint32_t *words, uint32_t value)
{
	size_t last = PAGE / sizeof(*words) - 1;

	for (size_t i = 0; i < last; i++) {
		words[i] = value;
	}
	words[last] = htole32(tt_crc(words, last * sizeof(*words)));
}

/* Three segments. */
#define CHECKED_PAGES 48U

static void
write_self_checked(uint32_t value)
{
	uint32_t words[PAGE / sizeof(uint32_t)];

	for (uint32_t page = 0; page < CHECKED_PAGES; page++) {
		fill_self_checked(words, value);
		CU_ASSERT_EQUAL_FATAL(write_page(page, words), 0);
	}
}

/* The first page whose place a later one has taken, if any. The index may take some. */
static uint32_t
first_replaced(const uint64_t *offsets)
{
	uint32_t words[PAGE / sizeof(uint32_t)], page = 0;

	fill_self_checked(words, 1);
	while (page < CHECKED_PAGES &&
	       (memcmp(g_machine.disk.visible + offsets[page], words, PAGE) == 0 ||
		tt_crc(g_machine.disk.visible + offsets[page], PAGE) != tt_crc(words, PAGE))) {
		page++;
	}
	return page;
}

static void
reused_space_is_an_error_even_if_its_crc_matches(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 32, 64);
	uint32_t words[PAGE / sizeof(uint32_t)];
	uint64_t damage, offsets[CHECKED_PAGES];

	blueprint.geometry.journal_blocks *= 16;
	blueprint.geometry.first_segment += 256;
	blueprint.geometry.end_segment += 256;
	blueprint.policy = small_store().policy;
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_RECOVERY_MIB] = 0;
	blueprint.policy.values[TT_KEEP_HISTORY] = false;
	set_up(&blueprint);
	write_self_checked(1);
	for (uint32_t page = 0; page < CHECKED_PAGES; page++) {
		offsets[page] = offset_of(page);
	}
	damage = next_frame();
	for (uint32_t value = 2; first_replaced(offsets) == CHECKED_PAGES; value++) {
		write_self_checked(value);
		make_durable();
	}
	CU_ASSERT_EQUAL_FATAL(store()->checkpoint.written, TT_CHECKPOINT_SLOTS);

	tt_sim_disk_damage(&g_machine.disk, damage + 20);
	CU_ASSERT_EQUAL_FATAL(restart_as(TT_LOAD_SALVAGE), 0);
	CU_ASSERT_EQUAL(newest(), CHECKED_PAGES);
	CU_ASSERT_EQUAL(read_bytes(first_replaced(offsets), TT_LIVE, words), -EIO);
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	tear_down();
}

#define CHURNED_PAGES 900U
#define CHURNS 9000U

/* Each write's value is its seq, so the right one for any point follows from the list of pages. */
static uint32_t
count_exact_reads(const uint16_t *pages)
{
	uint32_t expected[CHURNED_PAGES] = {0}, exact = 0;

	for (uint32_t seq = 1; seq <= newest(); seq++) {
		expected[pages[seq]] = seq;
	}
	for (uint32_t page = 0; page < CHURNED_PAGES; page++) {
		int64_t value = read_page(page, TT_LIVE);

		CU_ASSERT(value == expected[page] || value == UNREADABLE);
		exact += value == expected[page];
	}
	return exact;
}

static void
salvage_after_cleaning_is_exact_or_fails(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 16, 112, CHURNED_PAGES);
	static uint16_t pages[CHURNS + 1];
	uint32_t exact = 0, reads = 0;
	struct tt_superblock super;
	uint64_t end;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	set_up(&blueprint);
	for (uint32_t seq = 1; seq <= CHURNS; seq++) {
		pages[seq] = tt_random_below(&g_machine.random, CHURNED_PAGES);
		CU_ASSERT_EQUAL_FATAL(write_pages(pages[seq], 1, seq), 0);
	}
	make_durable();
	CU_ASSERT(store()->cleaner.moved_pages > 0);
	super = store()->super;
	end = store()->journal.records_end;
	/* From the older checkpoint, the most has been reused. */
	tt_sim_disk_damage(&g_machine.disk,
			   60 + tt_piece_offset(&super.geometry,
						super.checkpoints[TT_NEWER].first_segment, 0));
	for (uint64_t position = super.checkpoints[TT_OLDER].position; position < end;
	     position += 5) {
		tt_sim_disk_damage(&g_machine.disk,
				   tt_frame_offset(&super.geometry, position) + 20);
		CU_ASSERT_EQUAL_FATAL(restart_as(TT_LOAD_SALVAGE), 0);
		exact += count_exact_reads(pages);
		reads += CHURNED_PAGES;
		tt_sim_disk_damage(&g_machine.disk,
				   tt_frame_offset(&super.geometry, position) + 20);
	}
	CU_ASSERT(exact > reads / 2 && exact < reads);
	CU_ASSERT_EQUAL(restart_as(TT_LOAD_WRITABLE), 0);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_read_only_load_writes_nothing),
		TEST(salvage_ends_at_the_damage_and_knows_no_later_time),
		TEST(salvage_leaves_out_all_of_a_frame_that_makes_no_sense),
		TEST(seqs_that_would_overflow_refuse_the_load),
		TEST(reused_space_is_an_error_even_if_its_crc_matches),
		TEST(salvage_after_cleaning_is_exact_or_fails),
		CU_TEST_INFO_NULL,
	};

	return run_suite("salvage", tests);
}
