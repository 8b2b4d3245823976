/* SPDX-License-Identifier: BSD-3-Clause */

/* The ransomware detector and the activity log, on made-up guests. */

#include "suite.h"

#include "guard/detector.h"
#include "guard/block_set.h"
#include "util/random.h"

#define BLOCK (4 * TT_KIB)
#define REQUEST (64 * TT_KIB)
#define FILES_AT (64 * TT_MIB)
#define FILES_SIZE (24 * TT_MIB)
#define FREE_AT (512 * TT_MIB)
#define DISK_SIZE (1024 * TT_MIB)
#define MAX_CHANGES (1U << 20)

enum payload {
	PLAIN,
	RANDOM,
};

static struct {
	struct tt_detector *detector;
	struct tt_sampler sampler;
	uint64_t now;
	/* Between requests. */
	uint64_t pace;
	uint64_t seq;
	bool is_encrypted;
	bool holds_data[DISK_SIZE / BLOCK];
	uint32_t findings;
	struct tt_finding finding;
} g_guest;

static uint64_t g_times[MAX_CHANGES];
static uint8_t g_payloads[2][REQUEST];

static struct tt_point
point_at(void *ctx, uint64_t time)
{
	uint64_t seq = g_guest.seq;

	while (seq > 0 && g_times[seq] > time) {
		seq--;
	}
	return (struct tt_point){seq, g_times[seq]};
}

static void
boot(void)
{
	tt_detector_destroy(g_guest.detector);
	g_guest.detector = tt_detector_create(point_at, NULL);
}

static void
new_guest(void)
{
	tt_detector_destroy(g_guest.detector);
	memset(&g_guest, 0, sizeof(g_guest));
	g_guest.pace = 5 * TT_MSEC;
	boot();
}

static void
pass(uint64_t time)
{
	for (uint64_t step; time > 0; time -= step) {
		step = spdk_min(time, TT_SEC);
		g_guest.now += step;
		g_guest.findings +=
			tt_detector_poll(g_guest.detector, g_guest.now, &g_guest.finding);
	}
}

/* Returns the point before the change, and how much of the range held data. */
static struct tt_point
change(uint64_t offset, uint64_t length, bool holds_data, uint64_t *held)
{
	struct tt_point before = {g_guest.seq, g_times[g_guest.seq]};

	pass(g_guest.pace);
	g_times[++g_guest.seq] = g_guest.now;
	*held = 0;
	for (uint64_t block = offset / BLOCK; block < (offset + length) / BLOCK; block++) {
		*held += g_guest.holds_data[block] * BLOCK;
		g_guest.holds_data[block] = holds_data;
	}
	return before;
}

static void
read_range(uint64_t offset, uint64_t length)
{
	for (uint64_t done = 0; done < length; done += REQUEST) {
		pass(g_guest.pace);
		tt_detector_note_read(g_guest.detector, offset + done,
				      spdk_min(length - done, REQUEST), g_guest.now);
	}
}

static void
write_range(uint64_t offset, uint64_t length, enum payload payload)
{
	for (uint64_t done = 0, held; done < length; done += REQUEST) {
		struct iovec iov = {g_payloads[g_guest.is_encrypted ? RANDOM : payload],
				    spdk_min(length - done, REQUEST)};
		struct tt_point before = change(offset + done, iov.iov_len, true, &held);

		tt_detector_note_write(g_guest.detector, offset + done, iov.iov_len, held,
				       tt_sample_write(&g_guest.sampler, &iov, 1, g_guest.now),
				       before, g_guest.now);
	}
}

static void
trim_range(uint64_t offset, uint64_t length)
{
	uint64_t held;
	struct tt_point before = change(offset, length, false, &held);

	tt_detector_note_trim(g_guest.detector, offset, length, held, before, g_guest.now);
	pass(2 * TT_SEC);
}

static void
commit_journal(void)
{
	write_range(TT_MIB, 4 * BLOCK, PLAIN);
}

/* Text and pictures. Returns the seq at which they are all there. */
static uint64_t
make_files(uint64_t size)
{
	trim_range(0, DISK_SIZE);
	write_range(FILES_AT, size * 3 / 4, PLAIN);
	write_range(FILES_AT + size * 3 / 4, size / 4, RANDOM);
	commit_journal();
	return g_guest.seq;
}

static void
encrypt_to(uint64_t target, uint64_t size, uint64_t pause)
{
	for (uint64_t done = 0; done < size; done += TT_MIB) {
		read_range(FILES_AT + done, TT_MIB);
		write_range(target + done, TT_MIB, RANDOM);
		commit_journal();
		pass(pause);
	}
	pass(2 * TT_SEC);
}

static void
expect_one_finding(uint64_t clean, const char *words)
{
	CU_ASSERT_EQUAL(g_guest.findings, 1);
	CU_ASSERT_EQUAL(g_guest.finding.clean.seq, clean);
	CU_ASSERT_PTR_NOT_NULL(strstr(g_guest.finding.reason, words));
}

static void
encryption_in_place_is_found_at_any_pace(void)
{
	for (uint64_t pause = 0; pause <= 10 * TT_SEC; pause += 5 * TT_SEC) {
		uint64_t clean;

		new_guest();
		clean = make_files(FILES_SIZE);
		encrypt_to(FILES_AT, FILES_SIZE, pause);
		expect_one_finding(clean, "soon after being read");
	}
}

static void
late_writeback_is_found(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(FILES_SIZE);
	read_range(FILES_AT, FILES_SIZE);
	pass(5 * TT_SEC);
	commit_journal();
	pass(30 * TT_SEC);
	write_range(FILES_AT, FILES_SIZE, RANDOM);
	pass(TT_SEC);
	expect_one_finding(clean, "soon after being read");
}

static void
an_attack_just_after_a_load_is_found(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(FILES_SIZE);
	boot();
	encrypt_to(FILES_AT, FILES_SIZE, 0);
	expect_one_finding(clean, "soon after being read");
}

static void
the_clean_point_precedes_a_slow_start(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(FILES_SIZE);
	for (uint64_t file = 0; file < 10; file++) {
		read_range(FILES_AT + FILES_SIZE - (file + 1) * REQUEST, BLOCK);
		write_range(FILES_AT + FILES_SIZE - (file + 1) * REQUEST, BLOCK, RANDOM);
		pass(40 * TT_SEC);
	}
	CU_ASSERT_EQUAL(g_guest.findings, 0);
	encrypt_to(FILES_AT, FILES_SIZE / 2, 0);
	expect_one_finding(clean, "soon after being read");
}

static void
a_late_trim_points_before_the_copying(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(FILES_SIZE);
	encrypt_to(FREE_AT, FILES_SIZE, TT_SEC);
	pass(1200 * TT_SEC);
	CU_ASSERT_EQUAL(g_guest.findings, 0);
	trim_range(FILES_AT, FREE_AT - FILES_AT);
	expect_one_finding(clean, "later trimmed");
}

static void
copies_written_back_after_the_trim_are_found(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(FILES_SIZE);
	read_range(FILES_AT, FILES_SIZE);
	commit_journal();
	trim_range(FILES_AT, FILES_SIZE);
	pass(25 * TT_SEC);
	CU_ASSERT_EQUAL(g_guest.findings, 0);
	write_range(FREE_AT, FILES_SIZE, RANDOM);
	pass(TT_SEC);
	expect_one_finding(clean, "later trimmed");
}

static void
a_copy_larger_than_the_read_set_is_traced_to_its_start(void)
{
	const uint64_t size = 3 * DISK_SIZE, stride = 4 * TT_MIB;
	uint64_t clean;

	new_guest();
	clean = make_files(FILES_SIZE);
	pass(100 * TT_SEC);
	for (uint64_t done = 0; done < size; done += stride) {
		tt_detector_note_read(g_guest.detector, DISK_SIZE + done, stride, g_guest.now);
		write_range(FREE_AT, stride, RANDOM);
		commit_journal();
	}
	tt_detector_note_trim(g_guest.detector, DISK_SIZE, size, size, point_at(NULL, g_guest.now),
			      g_guest.now);
	pass(TT_SEC);
	expect_one_finding(clean, "later trimmed");
}

static void
a_flood_over_plain_data_is_found(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(4 * FILES_SIZE);
	pass(2 * TT_SEC);
	/* From the journal on, which is the first thing there is to lose. */
	write_range(TT_MIB, DISK_SIZE - TT_MIB, RANDOM);
	expect_one_finding(clean, "over data that was not random");
}

static void
an_episode_is_reported_once(void)
{
	uint64_t clean;

	new_guest();
	clean = make_files(8 * FILES_SIZE);
	encrypt_to(FILES_AT, 4 * FILES_SIZE, 4 * TT_SEC);
	write_range(0, DISK_SIZE, RANDOM);
	expect_one_finding(clean, "soon after being read");

	pass(600 * TT_SEC);
	g_guest.findings = 0;
	clean = make_files(FILES_SIZE);
	encrypt_to(FILES_AT, FILES_SIZE, 0);
	expect_one_finding(clean, "soon after being read");

	read_range(FILES_AT, FILES_SIZE);
	commit_journal();
	tt_detector_rearm(g_guest.detector, g_guest.now);
	g_guest.findings = 0;
	clean = g_guest.seq;
	encrypt_to(FILES_AT, FILES_SIZE, 0);
	expect_one_finding(clean, "soon after being read");
}

static void
housekeeping_raises_nothing(void)
{
	new_guest();
	make_files(8 * FILES_SIZE);
	/* A video, partly over deleted files that were just read. */
	read_range(FILES_AT, 2 * FILES_SIZE);
	write_range(FREE_AT, 128 * TT_MIB, RANDOM);
	for (uint64_t done = 0; done < 2 * FILES_SIZE; done += TT_MIB) {
		write_range(FILES_AT + done, TT_MIB, RANDOM);
		write_range(FREE_AT + 128 * TT_MIB + 2 * done, 2 * TT_MIB, RANDOM);
	}
	/* It is watched, deleted and trimmed. */
	pass(120 * TT_SEC);
	read_range(FREE_AT, 128 * TT_MIB);
	trim_range(FREE_AT, DISK_SIZE - FREE_AT);
	/* Logs are compressed to a third, deleted and trimmed. */
	pass(120 * TT_SEC);
	read_range(FILES_AT + 2 * FILES_SIZE, 3 * FILES_SIZE);
	write_range(FREE_AT, FILES_SIZE, RANDOM);
	trim_range(FILES_AT + 2 * FILES_SIZE, 3 * FILES_SIZE);
	CU_ASSERT_EQUAL(g_guest.findings, 0);
	CU_ASSERT_FALSE(tt_detector_is_always_random(g_guest.detector));
}

static void
fast_random_io_raises_nothing(void)
{
	/* A benchmark, then a database with compressed values in one page out of 5. */
	for (uint64_t one_in = 0; one_in <= 5; one_in += 5) {
		struct tt_random random = {1};
		struct tt_activity all;

		new_guest();
		g_guest.pace = 4;
		for (uint32_t i = 0; i < 400000; i++) {
			uint64_t offset = tt_random_below(&random, 64 * TT_MIB / BLOCK) * BLOCK;

			read_range(offset, BLOCK);
			write_range(offset, BLOCK, tt_one_in(&random, one_in) ? RANDOM : PLAIN);
		}
		pass(TT_SEC);
		all = tt_detector_activity(g_guest.detector, 0, UINT64_MAX);
		CU_ASSERT_EQUAL(g_guest.findings, 0);
		CU_ASSERT(all.rewritten > all.written / 2);
		CU_ASSERT(all.sampled > all.written / 100 && all.sampled < all.written / 20);
	}
}

static void
an_encrypted_volume_is_judged_by_pattern(void)
{
	uint64_t clean;

	new_guest();
	g_guest.is_encrypted = true;
	make_files(2 * FILES_SIZE);
	CU_ASSERT_TRUE(tt_detector_is_always_random(g_guest.detector));
	pass(200 * TT_SEC);
	encrypt_to(FILES_AT, FILES_SIZE / 2, 0);
	pass(200 * TT_SEC);
	CU_ASSERT_EQUAL(g_guest.findings, 0);
	clean = g_guest.seq;
	encrypt_to(FILES_AT, 2 * FILES_SIZE, 0);
	expect_one_finding(clean, "only the pattern");
}

static void
a_plain_start_does_not_hide_a_payload(void)
{
	struct iovec iov[] = {{g_payloads[PLAIN], BLOCK}, {g_payloads[RANDOM], 15 * BLOCK}};
	struct iovec scrap = {g_payloads[RANDOM], 100};
	struct tt_sampler sampler = {0};
	uint32_t random = 0;

	for (uint64_t i = 0; i < 1600; i++) {
		random += tt_sample_write(&sampler, iov, 2, i * TT_SEC) == TT_SAMPLE_RANDOM;
	}
	CU_ASSERT(random > 1400 && random < 1570);
	CU_ASSERT_EQUAL(tt_sample_write(&sampler, &scrap, 1, 0), TT_NOT_SAMPLED);
}

static void
blocks_are_found_in_a_huge_range(void)
{
	const uint64_t far = UINT64_C(200) << 40;
	struct tt_block_set *set = tt_must_alloc(sizeof(*set));

	tt_block_set_add(set, far - 3 * BLOCK, 40 * BLOCK, 0);
	CU_ASSERT_EQUAL(tt_block_set_take(set, far + 2 * far / 200, far / 200, 0, NULL, NULL), 0);
	CU_ASSERT_EQUAL(tt_block_set_take(set, far + BLOCK, far / 200, 0, NULL, NULL), 36 * BLOCK);
	CU_ASSERT_EQUAL(tt_block_set_take(set, 0, UINT64_MAX, 0, NULL, NULL), 4 * BLOCK);
	free(set);
}

static void
the_timeline_counts_each_signal(void)
{
	struct tt_activity sum;

	new_guest();
	write_range(0, 8 * BLOCK, PLAIN);
	pass(TT_SEC);
	read_range(0, 2 * BLOCK);
	write_range(BLOCK, 9 * BLOCK, RANDOM);
	trim_range(5 * BLOCK, 20 * BLOCK);
	sum = tt_detector_activity(g_guest.detector, TT_SEC, 2 * TT_SEC);
	CU_ASSERT_EQUAL(sum.read, 2 * BLOCK);
	CU_ASSERT_EQUAL(sum.written, 9 * BLOCK);
	CU_ASSERT_EQUAL(sum.overwritten, 7 * BLOCK);
	CU_ASSERT_EQUAL(sum.rewritten, BLOCK);
	CU_ASSERT_EQUAL(sum.trimmed, 5 * BLOCK);
	CU_ASSERT_EQUAL(sum.sampled, 9 * BLOCK);
	CU_ASSERT_EQUAL(sum.random, 9 * BLOCK);
	CU_ASSERT(sum.has_changes && sum.start.seq == 1);
	CU_ASSERT_FALSE(tt_detector_activity(g_guest.detector, 2 * TT_SEC, UINT64_MAX).has_changes);
}

static void
steps_of_the_timeline_add_up_over_days(void)
{
	const uint64_t end = 3 * 86400 + 1234, step = 977 * TT_SEC + 1;
	struct tt_activity_log *log = tt_must_alloc(sizeof(*log));
	const struct tt_activity one = {.read = 1};
	uint64_t total = 0;

	for (uint64_t second = 0; second < end; second++) {
		tt_activity_add(log, second * TT_SEC, &one);
	}
	for (uint64_t from = 0; from < end * TT_SEC; from += step) {
		total += tt_activity_sum(log, from, from + step).read;
	}
	CU_ASSERT_EQUAL(total, end);
	CU_ASSERT_EQUAL(tt_activity_sum(log, (end - 900) * TT_SEC, (end - 893) * TT_SEC).read, 7);
	CU_ASSERT_EQUAL(tt_activity_sum(log, 180000 * TT_SEC, 180001 * TT_SEC).read, 60);
	CU_ASSERT_EQUAL(tt_activity_sum(log, 0, TT_SEC).read, 3600);
	free(log);
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(encryption_in_place_is_found_at_any_pace),
		TEST(late_writeback_is_found),
		TEST(an_attack_just_after_a_load_is_found),
		TEST(the_clean_point_precedes_a_slow_start),
		TEST(a_late_trim_points_before_the_copying),
		TEST(copies_written_back_after_the_trim_are_found),
		TEST(a_copy_larger_than_the_read_set_is_traced_to_its_start),
		TEST(a_flood_over_plain_data_is_found),
		TEST(an_episode_is_reported_once),
		TEST(housekeeping_raises_nothing),
		TEST(fast_random_io_raises_nothing),
		TEST(an_encrypted_volume_is_judged_by_pattern),
		TEST(a_plain_start_does_not_hide_a_payload),
		TEST(blocks_are_found_in_a_huge_range),
		TEST(the_timeline_counts_each_signal),
		TEST(steps_of_the_timeline_add_up_over_days),
		CU_TEST_INFO_NULL,
	};
	struct tt_random random = {0};

	for (size_t i = 0; i < REQUEST; i++) {
		g_payloads[RANDOM][i] = tt_random(&random);
		g_payloads[PLAIN][i] = 'a' + g_payloads[RANDOM][i] % 26;
	}
	return run_suite("detector", tests);
}
