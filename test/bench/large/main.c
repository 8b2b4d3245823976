/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * tt_large FOLDER GIB MEMORY_MIB
 *
 * Gives a volume of that size as much history again, and measures it. Prints a line for each
 * figure: its title, value, unit and target, with tabs between them.
 */

#include "bench/large/guest.h"
#include "ops/provision.h"
#include "ops/query.h"
#include "ops/rollback.h"

#define GIB (1024 * TT_MIB)
#define TIB (1024 * GIB)
#define MIN_GIB 4U
#define MAX_GIB 2048U
/* For the present, the history, what the later steps write, and the store's reserves. */
#define BASE_SHARE 4U
#define KILLS 5U
#define READS 500U
#define DEPTHS 10U
#define QUERIES 20U
#define QUERY_RESULTS 1000U
#define FEW_PAGES 32U
#define MANY_PAGES (4 * GIB / TT_LARGE_PAGE)
#define WRITES_PER_TURN 1024U

static struct tt_machine g_machine;
static struct tt_large_guest g_guest;
/* The seqs at which each page had been written once, and at which the overwrites ended. */
static uint64_t g_filled;
static uint64_t g_overwritten;

static void
report(const char *title, double value, const char *unit, const char *target)
{
	printf("%s\t%.6g\t%s\t%s\n", title, value, unit, target);
	fflush(stdout);
}

static double
ratio(uint64_t a, uint64_t b)
{
	return (double)a / (double)b;
}

static struct tt_when
at_seq(uint64_t seq)
{
	return (struct tt_when){.kind = TT_WHEN_SEQ, .value = (int64_t)seq};
}

static void
report_polls(const char *during)
{
	char title[128];

	snprintf(title, sizeof(title), "Longest poll, %s", during);
	report(title, ratio(g_machine.polls.longest_ns, 1000 * TT_MSEC), "ms", "1 or less");
	snprintf(title, sizeof(title), "Polls over 1 ms, %s", during);
	report(title, (double)g_machine.polls.over_1_ms, "polls", "0");
	g_machine.polls = (struct tt_poll_times){0};
}

static void
measure_writes(void)
{
	const struct tt_history *history = g_machine.history;
	const struct tt_editor *editor = &g_machine.life.engine->editor;
	uint64_t empty = tt_memory_fixed(history), pages = g_guest.pages;
	uint64_t index_pages, base_bytes, began;

	g_machine.polls = (struct tt_poll_times){0};
	tt_guest_fill(&g_guest);
	tt_machine_settle(&g_machine);
	g_filled = history->seq;
	index_pages = editor->pages_written;
	base_bytes = g_machine.medium.counts.written_bytes;
	began = g_machine.now;
	g_guest.longest_write = 0;
	tt_guest_overwrite(&g_guest, pages);
	g_overwritten = history->seq;

	report("Versions", ratio(tt_history_versions(history), 1000000), "million", "");
	report("Uniform 4 KiB writes", ratio(pages * TT_SEC, g_machine.now - began), "IOPS", "");
	report("Longest of those writes", ratio(g_guest.longest_write, TT_MSEC), "ms", "");
	report("Index blocks written, against the guest's bytes",
	       100 * ratio(editor->pages_written - index_pages, pages), "%",
	       "10 on 32 GiB; 30 on 1 TiB in 1 GiB");
	report("The same, with the journal and checkpoints",
	       100 * ratio(g_machine.medium.counts.written_bytes - base_bytes,
			   pages * TT_LARGE_PAGE) -
		       100,
	       "%", "");
	report("Index on the base, for a version",
	       ratio(history->index_pages * TT_LARGE_PAGE, tt_history_versions(history)), "bytes",
	       "");
	report("Memory that cannot be evicted, in an empty store", ratio(empty, TT_MIB), "MiB", "");
	report("Its growth, for each TiB stored",
	       ratio(tt_memory_fixed(history) - empty, TT_MIB) /
		       ratio(2 * pages * TT_LARGE_PAGE, TIB),
	       "MiB", "256 or less");
	report_polls("in writes");
}

/* A load has most to do just before a seal ends, so the kills are spread over the time of one. */
static void
measure_restarts(void)
{
	uint64_t writes = tt_memory_seal_size(g_machine.history) / KILLS, longest = 0, sum = 0;

	for (uint32_t i = 0; i < KILLS; i++) {
		uint64_t seq, time;

		tt_guest_overwrite(&g_guest, writes);
		seq = g_machine.history->seq;
		time = tt_machine_restart(&g_machine);
		if (g_machine.history->seq < seq) {
			tt_give_up("a kill lost the changes after seq:%" PRIu64,
				   g_machine.history->seq);
		}
		longest = spdk_max(longest, time);
		sum += time;
	}
	report("Restart after a kill, mean", ratio(sum, KILLS * TT_SEC), "s", "3 or less");
	report("Restart after a kill, longest", ratio(longest, TT_SEC), "s", "3 or less");
	report_polls("in restarts, and the writes between them");
}

static void
measure_live_reads(void)
{
	uint64_t cold = 0, most = 0, warm = 0, pages = 0;
	const struct tt_live_chunk *chunk;

	for (uint32_t i = 0; i < READS; i++) {
		uint64_t page = tt_guest_any_watched(&g_guest), reads;

		tt_machine_empty_cache(&g_machine);
		reads = tt_guest_read(&g_guest, page, TT_LIVE);
		cold += reads;
		most = spdk_max(most, reads);
		warm += tt_guest_read(&g_guest, page, TT_LIVE);
	}
	report("Live read, map cached", ratio(warm, READS), "base reads", "1");
	report("Live read, cold, mean", ratio(cold, READS), "base reads", "2 or less");
	report("Live read, cold, most", (double)most, "base reads", "2 or less");

	for (uint64_t page = 0; page < GIB / TT_LARGE_PAGE; page += TT_LIVE_CHUNK_PAGES) {
		tt_guest_read(&g_guest, page, TT_LIVE);
	}
	TAILQ_FOREACH(chunk, &g_machine.history->live_chunks, link) {
		pages += TT_LIVE_CHUNK_PAGES;
	}
	report("RAM of a cached map, for each TiB",
	       ratio(g_machine.history->memory.live, GIB) / ratio(pages * TT_LARGE_PAGE, TIB),
	       "GiB", "4.5 or less");
}

/* A seq in that tenth of the overwrites. */
static uint64_t
any_seq(uint32_t depth)
{
	uint64_t span = (g_overwritten - g_filled) / DEPTHS;

	return g_filled + depth * span + tt_random_below(&g_guest.random, span);
}

static void
measure_past_reads(void)
{
	uint64_t all = 0, worst = 0;

	for (uint32_t depth = 0; depth < DEPTHS; depth++) {
		uint64_t reads = 0;

		for (uint32_t i = 0; i < READS; i++) {
			tt_machine_empty_cache(&g_machine);
			reads += tt_guest_read(&g_guest, tt_guest_any_watched(&g_guest),
					       any_seq(depth));
		}
		all += reads;
		worst = spdk_max(worst, reads);
	}
	report("Past read, cold, mean", ratio(all, (uint64_t)DEPTHS * READS), "base reads",
	       "4 or less");
	report("Past read, cold, mean at the worst depth", ratio(worst, READS), "base reads",
	       "4 or less");
}

static void
measure_queries(void)
{
	static struct tt_entry entries[QUERY_RESULTS];
	uint64_t longest = 0;

	for (uint32_t i = 0; i < QUERIES; i++) {
		struct tt_query query = {.kind = TT_QUERY_CHANGES_IN,
					 .since = at_seq(any_seq(i % (DEPTHS - 1))),
					 .entries = entries,
					 .limit = QUERY_RESULTS};
		uint64_t time;

		tt_machine_empty_cache(&g_machine);
		time = tt_machine_run(&g_machine, &g_tt_query, &query.task);
		if (query.count != QUERY_RESULTS) {
			tt_give_up("a time query had %u results", query.count);
		}
		longest = spdk_max(longest, time);
	}
	report("Time query of 1,000 results, cold, longest", ratio(longest, TT_MSEC), "ms",
	       "20 or less");
}

/* The first so many pages, with a cold cache. Returns how long the reply took. */
static uint64_t
roll_back(uint64_t pages, uint64_t to)
{
	struct tt_rollback rollback = {.length = pages * TT_LARGE_PAGE, .to = at_seq(to)};
	uint64_t time;

	tt_machine_settle(&g_machine);
	tt_machine_empty_cache(&g_machine);
	time = tt_machine_run(&g_machine, &g_tt_rollback, &rollback.task);
	tt_guest_follow_rollback(&g_guest, pages, to, rollback.task.seq);
	return time;
}

static void
check_present(void)
{
	for (uint64_t page = 0; page < g_guest.pages; page += g_guest.stride) {
		tt_guest_read(&g_guest, page, TT_LIVE);
	}
}

static void
measure_rollbacks(void)
{
	const struct tt_history *history = g_machine.history;
	uint64_t seq = history->seq, began, writes = 0;

	tt_guest_overwrite(&g_guest, FEW_PAGES);
	report("Rollback of the volume, when 32 pages have changed",
	       ratio(roll_back(g_guest.pages, seq), TT_MSEC), "ms", "100 or less");
	report("Rollback of a range of 32 pages", ratio(roll_back(FEW_PAGES, g_filled), TT_MSEC),
	       "ms", "100 or less");
	report("Rollback of 4 GiB", ratio(roll_back(MANY_PAGES, g_filled), TT_SEC), "s",
	       "1 or less");

	began = g_machine.now;
	g_guest.longest_write = 0;
	do {
		tt_guest_overwrite(&g_guest, WRITES_PER_TURN);
		tt_guest_read(&g_guest, tt_guest_any_watched(&g_guest), TT_LIVE);
		writes += WRITES_PER_TURN;
	} while (history->unsealed.bulk_changes > 0);
	report("Its fill", ratio(g_machine.now - began, TT_SEC), "s", "");
	report("Writes during the fill", ratio(writes * TT_SEC, g_machine.now - began), "IOPS",
	       "they go on");
	report("Longest write during the fill", ratio(g_guest.longest_write, TT_MSEC), "ms", "");
	check_present();
}

static void
measure_clone(void)
{
	struct tt_new_volume clone = {.info = {.name = "clone", .uuid.u.raw = {3}},
				      .is_clone = true};
	const struct tt_history *history = g_machine.history;
	uint64_t before, began;

	tt_machine_settle(&g_machine);
	before = tt_memory_fixed(history) + history->memory.recent;
	began = g_machine.now;
	tt_machine_run(&g_machine, &g_tt_new_volume, &clone.task);
	while (history->unsealed.bulk_changes > 0) {
		tt_machine_step(&g_machine);
	}
	report("Fill of a clone", ratio(g_machine.now - began, TT_SEC), "s", "");
	report("RAM of a clone, beyond the cache",
	       ratio(tt_memory_fixed(history) + history->memory.recent, TT_MIB) -
		       ratio(before, TT_MIB),
	       "MiB", "8 or less on 32 GiB");
	g_machine.volume = clone.made.handle;
	check_present();
}

static uint64_t
parse(const char *name, const char *text, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*end != '\0' || value < least || value > most) {
		tt_give_up("%s '%s' is not a whole number from %" PRIu64 " to %" PRIu64, name, text,
			   least, most);
	}
	return value;
}

int
main(int argc, char **argv)
{
	uint64_t size, memory_mib;

	if (argc != 4) {
		tt_give_up("usage: tt_large FOLDER GIB MEMORY_MIB");
	}
	size = parse("GIB", argv[2], MIN_GIB, MAX_GIB) * GIB;
	memory_mib = parse("MEMORY_MIB", argv[3], 1, UINT32_MAX);
	tt_guest_init(&g_guest, &g_machine, size / TT_LARGE_PAGE);
	tt_machine_create(&g_machine, argv[1], BASE_SHARE * size, size, memory_mib);

	measure_writes();
	measure_restarts();
	tt_machine_settle(&g_machine);
	measure_live_reads();
	measure_past_reads();
	measure_queries();
	measure_rollbacks();
	measure_clone();
	report_polls("in reads, queries, rollbacks and the clone");
	report("Most heap, against max_memory_mib",
	       100 * ratio(g_machine.most_heap, memory_mib * TT_MIB), "%", "110 or less");
	report("Disk that the medium took", ratio(g_machine.medium.slot_count, GIB / TT_LARGE_PAGE),
	       "GiB", "");
	return 0;
}
