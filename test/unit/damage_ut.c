/* SPDX-License-Identifier: BSD-3-Clause */

/* Damage and failing I/O give errors with reasons, never wrong bytes. */

#include "fixture.h"

#define WRITES 20U

static const struct tt_superblock *
super(void)
{
	return &g_machine.history->store.super;
}

/* Returns where the journal has the middle write. */
static uint64_t
set_up_writes(void)
{
	struct tt_blueprint blueprint = small_store();
	uint64_t middle = 0;

	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	set_up(&blueprint);
	for (uint32_t page = 0; page < WRITES; page++) {
		if (page == WRITES / 2) {
			middle = tt_frame_offset(&super()->geometry,
						 g_machine.history->store.journal.head);
		}
		CU_ASSERT_EQUAL(write_pages(page, 1, page + 1), 0);
	}
	return middle;
}

static void
assert_load_refused(int code, const char *reason)
{
	const struct tt_sim_disk *disk = &g_machine.disk;
	uint8_t *before = tt_must_alloc(disk->media.size);

	tt_sim_crash(&g_machine, false);
	memcpy(before, disk->visible, disk->media.size);
	CU_ASSERT_EQUAL(restart(false), code);
	ASSERT_MENTIONS(g_machine.error.message, reason);
	CU_ASSERT(memcmp(before, disk->visible, disk->media.size) == 0);
	free(before);
}

static void
a_damaged_page_is_an_io_error(void)
{
	set_up_writes();
	flush();
	let_pass(TT_SEC);
	tt_sim_disk_damage(&g_machine.disk, offset_of(3) + 100);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(read_page(3, TT_LIVE), UNREADABLE);
	ASSERT_MENTIONS(g_machine.last_log, "damaged");
	CU_ASSERT_EQUAL(read_page(WRITES - 1, TT_LIVE), WRITES);
	CU_ASSERT_EQUAL(write_pages(3, 1, 99), 0);
	CU_ASSERT_EQUAL(read_page(3, TT_LIVE), 99);
	tear_down();
}

static void
cleaning_leaves_a_damaged_page_to_heal(void)
{
	uint64_t offset;

	set_up_writes();
	offset = offset_of(3);
	tt_sim_disk_damage(&g_machine.disk, offset);
	for (uint32_t i = 0; i < 12000; i++) {
		uint64_t page = tt_random_below(&g_machine.random, 1024);

		CU_ASSERT_EQUAL_FATAL(write_pages(page == 3 ? 4 : page, 1, i), 0);
	}
	CU_ASSERT_EQUAL(offset_of(3), offset);
	CU_ASSERT_EQUAL(read_page(3, TT_LIVE), UNREADABLE);
	tt_sim_disk_damage(&g_machine.disk, offset);
	CU_ASSERT_EQUAL(read_page(3, TT_LIVE), 4);
	tear_down();
}

static void
damage_before_the_mark_refuses_the_load(void)
{
	uint64_t middle = set_up_writes();

	flush();
	let_pass(TT_SEC);
	tt_sim_disk_damage(&g_machine.disk, middle + 70);
	assert_load_refused(-EILSEQ, "journal is damaged");
	tt_sim_disk_damage(&g_machine.disk, middle + 70);
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(newest(), WRITES);
	tear_down();
}

static void
a_dropped_tail_is_never_revived(void)
{
	uint64_t middle = set_up_writes();

	tt_sim_disk_damage(&g_machine.disk, middle + 70);
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(newest(), WRITES / 2);
	ASSERT_MENTIONS(g_machine.last_log, "dropped a torn tail of 10 journal blocks");
	ASSERT_MENTIONS(g_machine.last_log, "from seq:10 ");

	/* The new run's frames end where sound frames of the old one begin. */
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(newest(), WRITES / 2);
	CU_ASSERT_EQUAL(read_page(WRITES - 1, TT_LIVE), 0);
	tear_down();
}

static void
a_tail_is_logged_only_if_it_is_dropped(void)
{
	set_up_writes();
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(g_machine.logged, 0);

	write_pages(WRITES, 1, 1);
	tt_sim_disk_damage(&g_machine.disk, offset_of(WRITES));
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	CU_ASSERT_EQUAL(read_page(WRITES, TT_LIVE), 0);
	ASSERT_MENTIONS(g_machine.last_log, "dropped a torn tail");
	tear_down();
}

static void
two_damaged_copies_refuse_the_load(void)
{
	uint64_t offsets[2][2] = {{40, TT_SUPERBLOCK_STRIDE + 40}};

	set_up_writes();
	for (int slot = 0; slot < TT_CHECKPOINT_SLOTS; slot++) {
		offsets[1][slot] = 60 + (uint64_t)super()->checkpoints[slot].first_segment *
						super()->geometry.segment_size;
	}
	for (int kind = 0; kind < 2; kind++) {
		tt_sim_disk_damage(&g_machine.disk, offsets[kind][0]);
		tt_sim_disk_damage(&g_machine.disk, offsets[kind][1]);
		assert_load_refused(-EILSEQ,
				    kind == 0 ? "both superblocks" : "no sound checkpoint");
		tt_sim_disk_damage(&g_machine.disk, offsets[kind][1]);
		tt_sim_disk_damage(&g_machine.disk, offsets[kind][0]);
	}
	CU_ASSERT_EQUAL(restart(false), 0);
	tear_down();
}

static void
a_newer_format_or_a_shorter_base_refuses_the_load(void)
{
	/* The format version, a feature flag, and the newer checkpoint's layout. */
	static const size_t fields[] = {12, 17, 120};
	uint8_t *block;

	set_up_writes();
	block = g_machine.disk.visible;
	for (size_t i = 0; i < SPDK_COUNTOF(fields); i++) {
		block[fields[i]]++;
		tt_seal(block, "TTSTORE\n", TT_BLOCK_SIZE);
		assert_load_refused(-ENOTSUP, "Upgrade");
		block[fields[i]]--;
		tt_seal(block, "TTSTORE\n", TT_BLOCK_SIZE);
	}
	g_machine.disk.media.size -= TT_MIB;
	assert_load_refused(-EINVAL, "full size");
	tear_down();
}

static void
a_failed_write_is_retried_elsewhere(void)
{
	set_up_writes();
	/* Seldom, since the store turns read-only if the second try fails too. */
	g_machine.disk.faults.write = 300;
	for (uint32_t i = 0; g_machine.disk.errors < 5; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(i % 1000, 4, i), 0);
		CU_ASSERT_EQUAL(read_page(i % 1000 + 3, TT_LIVE), i);
	}
	ASSERT_MENTIONS(g_machine.last_log, "retried elsewhere");
	tear_down();
}

static void
a_failing_base_turns_the_store_read_only(void)
{
	for (int flushing = 0; flushing < 2; flushing++) {
		struct tt_pinning view = {.at = when_seq(1)};

		set_up_writes();
		*(flushing ? &g_machine.disk.faults.flush : &g_machine.disk.faults.write) = 1;
		CU_ASSERT_EQUAL(flushing ? flush() : write_pages(100, 1, 1), -EIO);
		g_machine.disk.faults = (struct tt_sim_faults){0};
		ASSERT_MENTIONS(g_machine.last_log, "read-only");
		CU_ASSERT_EQUAL(write_pages(0, 1, 7), -EIO);
		CU_ASSERT_EQUAL(roll_back_all(1), -EROFS);
		CU_ASSERT_EQUAL(RUN_TASK(&g_tt_pin, &view), 0);
		CU_ASSERT_EQUAL(read_page(0, view.pin.point.seq), 1);
		CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), -EIO);
		CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
		CU_ASSERT_EQUAL(read_page(WRITES - 1, TT_LIVE), WRITES);
		CU_ASSERT_EQUAL(write_pages(0, 1, 7), 0);
		tear_down();
	}
}

static uint64_t
mark_that_survives_a_cut(void)
{
	const uint8_t *durable = g_machine.disk.durable;
	const void *copies[] = {durable, durable + TT_SUPERBLOCK_STRIDE};
	struct tt_frame_header header;
	struct tt_superblock found;
	uint64_t position, mark;

	CU_ASSERT_EQUAL_FATAL(tt_superblock_choose(&found, copies, &g_error), 0);
	position = mark = found.flushed;
	while (tt_frame_parse(durable + tt_frame_offset(&found.geometry, position), &found,
			      position, &header)) {
		mark = spdk_max(mark, header.flushed);
		position += tt_frame_blocks(&header);
	}
	return mark;
}

/* Else recovery would check a page that has been overwritten, and take its write for a torn tail.
 */
static void
space_is_reused_only_behind_a_flushed_mark(void)
{
	const struct tt_store *store;
	uint64_t needed = 0;

	set_up_writes();
	store = &g_machine.history->store;
	for (uint32_t i = 0; i < 1500; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(i % 64 * UINT64_C(16), 16, i), 0);
		for (uint32_t index = super()->geometry.first_segment; index < store->segments.end;
		     index++) {
			const struct tt_segment *segment = tt_segment(&store->segments, index);

			if (segment->state != TT_SEGMENT_DYING && segment->emptied_at > 0) {
				needed = spdk_max(needed, segment->emptied_at);
			}
		}
		CU_ASSERT_FATAL(needed <= mark_that_survives_a_cut());
	}
	CU_ASSERT(needed > 0);
	tear_down();
}

/* The values are those of RFC 3720, B.4. */
static void
checksums_are_standard_however_the_bytes_are_split(void)
{
	uint8_t bytes[2 * PAGE] = {0};

	CU_ASSERT_EQUAL(tt_crc(bytes, 32), 0x8a9136aa);
	for (size_t i = 0; i < sizeof(bytes); i++) {
		bytes[i] = i % 251;
	}
	CU_ASSERT_EQUAL(tt_crc(bytes, 32), 0x46dd794e);
	for (size_t head = 0; head <= sizeof(bytes); head++) {
		CU_ASSERT_EQUAL(
			tt_crc_extend(tt_crc(bytes, head), bytes + head, sizeof(bytes) - head),
			tt_crc(bytes, sizeof(bytes)));
	}
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_damaged_page_is_an_io_error),
		TEST(cleaning_leaves_a_damaged_page_to_heal),
		TEST(damage_before_the_mark_refuses_the_load),
		TEST(a_dropped_tail_is_never_revived),
		TEST(a_tail_is_logged_only_if_it_is_dropped),
		TEST(two_damaged_copies_refuse_the_load),
		TEST(a_newer_format_or_a_shorter_base_refuses_the_load),
		TEST(space_is_reused_only_behind_a_flushed_mark),
		TEST(a_failed_write_is_retried_elsewhere),
		TEST(a_failing_base_turns_the_store_read_only),
		TEST(checksums_are_standard_however_the_bytes_are_split),
		CU_TEST_INFO_NULL,
	};

	return run_suite("damage", tests);
}
