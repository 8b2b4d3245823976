/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Random histories against the model. TT_SIM_CUTS sets how many power cuts to make, TT_SIM_FIRST
 * the first seed, and TT_SIM_SEED runs one history alone, with the engine's log.
 */

#include "../unit/suite.h"
#include "sim/run.h"

#include <sanitizer/common_interface_defs.h>

static struct tt_sim_options g_running;

static uint64_t
setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text != NULL ? strtoull(text, NULL, 10) : otherwise;
}

static void
print_seed(void)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): a handler calls this only to die */
	fprintf(stderr, "The history was seed %" PRIu64 ", cut at write %" PRIu64 ".\n",
		g_running.seed, g_running.cut_at_write);
}

#ifdef __SANITIZE_ADDRESS__
/* A failed assert then ends as a sanitizer's report does: with a stack, and the seed. */
const char *
__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier) */
{
	return "handle_abort=1";
}
#else
static void
die_with_seed(int number)
{
	print_seed();
	_exit(128 + number);
}
#endif

static bool
run(struct tt_sim_options options, uint64_t *counts)
{
	struct tt_error failure;

	g_running = options;
	if (tt_sim_run(&options, counts, &failure) != 0) {
		fprintf(stderr, "\n%s\n", failure.message);
		print_seed();
	}
	CU_ASSERT_EQUAL(failure.code, 0);
	return failure.code == 0;
}

static struct tt_sim_options
random_history(uint64_t seed)
{
	/* A crash loop: little gets finished between one cut and the next. */
	if (seed % 8 == 1) {
		return (struct tt_sim_options){.seed = seed, .stops = 200, .requests = 6};
	}
	return (struct tt_sim_options){
		.seed = seed, .stops = 12, .requests = seed % 4 == 0 ? 600 : 120};
}

static void
random_histories_survive_power_cuts(void)
{
	uint64_t counts[TT_SIM_EVENTS] = {0};
	uint64_t cuts = setting("TT_SIM_CUTS", 1400), seed = setting("TT_SIM_FIRST", 1);

	if (getenv("TT_SIM_SEED") != NULL) {
		struct tt_sim_options options = random_history(setting("TT_SIM_SEED", 0));

		options.verbose = true;
		run(options, counts);
		return;
	}
	while (counts[TT_SIM_POWER_CUTS] < cuts && run(random_history(seed), counts)) {
		seed++;
	}
	printf("\n");
	for (int event = 0; event < TT_SIM_EVENTS; event++) {
		printf("%12" PRIu64 " %s\n", counts[event], g_tt_sim_event_names[event]);
		CU_ASSERT(counts[event] > 0);
	}
}

/* The first seed whose short history upgrades, seals, cleans, expires and rolls back. */
static struct tt_sim_options
short_history(uint64_t *writes)
{
	struct tt_sim_options options = {.stops = 1, .requests = 400, .no_faults = true};

	for (options.seed = 1; options.seed < 1000; options.seed++) {
		uint64_t counts[TT_SIM_EVENTS] = {0};

		if (run(options, counts) && counts[TT_SIM_CLEANED_PAGES] > 0 &&
		    counts[TT_SIM_EXPIRIES] > 0 && counts[TT_SIM_ROLLBACKS] > 0 &&
		    counts[TT_SIM_INDEX_WRITES] > 0 && counts[TT_SIM_DISK_WRITES] < 1000) {
			*writes = counts[TT_SIM_DISK_WRITES];
			break;
		}
	}
	return options;
}

static void
a_cut_at_every_write_loses_nothing(void)
{
	uint64_t counts[TT_SIM_EVENTS] = {0}, writes = 0;
	struct tt_sim_options options = short_history(&writes);

	CU_ASSERT_FATAL(writes > 100);
	for (options.cut_at_write = 1; options.cut_at_write <= writes; options.cut_at_write++) {
		if (!run(options, counts)) {
			return;
		}
	}
	printf("%" PRIu64 " cuts ", counts[TT_SIM_POWER_CUTS]);
	CU_ASSERT_EQUAL(counts[TT_SIM_POWER_CUTS], writes);
	CU_ASSERT(counts[TT_SIM_CUTS_IN_UPGRADES] > 0);
}

static void
a_disk_that_drops_flushes_is_caught(void)
{
	uint64_t counts[TT_SIM_EVENTS] = {0};
	struct tt_error failure;

	g_running = random_history(7);
	g_running.disk_drops_flushes = true;
	CU_ASSERT_FATAL(tt_sim_run(&g_running, counts, &failure) != 0);
	CU_ASSERT_PTR_NOT_NULL(strstr(failure.message, "seed 7,"));
}

static void
a_seed_repeats_its_history(void)
{
	uint64_t first[TT_SIM_EVENTS] = {0}, second[TT_SIM_EVENTS] = {0};

	run(random_history(3), first);
	run(random_history(3), second);
	CU_ASSERT(memcmp(first, second, sizeof(first)) == 0);
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(random_histories_survive_power_cuts),
		TEST(a_cut_at_every_write_loses_nothing),
		TEST(a_disk_that_drops_flushes_is_caught),
		TEST(a_seed_repeats_its_history),
		CU_TEST_INFO_NULL,
	};

#ifdef __SANITIZE_ADDRESS__
	__sanitizer_set_death_callback(print_seed);
#else
	signal(SIGABRT, die_with_seed);
	signal(SIGSEGV, die_with_seed);
#endif
	if (getenv("TT_SIM_SEED") != NULL || getenv("TT_SIM_CUTS") != NULL) {
		tests[1] = (CU_TestInfo)CU_TEST_INFO_NULL;
	}
	return run_suite("histories", tests);
}
