/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/packer.h"

/* The estimate is made each time guests have written this share of the store. */
#define PERIOD_SHARE 256U
#define MIN_PERIOD 64U
#define SMOOTHING 4U
/* A step gives up at most so many periods' worth of pages. */
#define MAX_STEP 8U
/* In periods of writing. */
#define MAX_DEBT 16U
/* History that takes under this share of the spare space makes no difference to cleaning. */
#define HARMLESS_SHARE 8U

static uint64_t
advance(uint64_t *seen, uint64_t count)
{
	uint64_t more = count - *seen;

	*seen = count;
	return more;
}

static uint64_t
cost_of(const struct tt_store *store, uint64_t reads, uint64_t writes, uint64_t deltas)
{
	const uint64_t *each = store->costs.each;

	return reads * each[TT_COST_READ] + writes * each[TT_COST_WRITE] +
	       writes * each[TT_COST_ERASE] / store->segments.pages_each +
	       deltas * each[TT_COST_DELTA];
}

static void
charge_packing(struct tt_packer *packer)
{
	struct tt_overhead *overhead = &packer->overhead;
	const struct tt_jobs *jobs = &packer->recode.jobs;
	uint64_t reads = advance(&overhead->packer_reads, jobs->reads);
	uint64_t writes = advance(&overhead->packer_writes, packer->recode.bins.pages_written);
	uint64_t deltas = advance(&overhead->encodings, jobs->encodings);

	if (reads + writes + deltas > 0 &&
	    !tt_idle_is_now(&packer->io->idle, packer->history->now)) {
		uint64_t cost = cost_of(&packer->history->store, reads, writes, deltas);

		overhead->packing += cost;
		overhead->credit -= (int64_t)cost;
	}
}

static void
smooth(uint64_t *average, uint64_t sample)
{
	*average = (*average * (SMOOTHING - 1) + sample) / SMOOTHING;
}

/* What the store would keep if the history past the floor were no more than harmless. */
static uint64_t
least_target(const struct tt_packer *packer)
{
	const struct tt_history *history = packer->history;
	uint64_t pages = tt_history_data_pages(history),
		 past_pages = pages - tt_history_live_pages(history);
	uint64_t past =
		tt_sub_or_zero(tt_history_versions(history), tt_history_written_pages(history));
	uint64_t optional = spdk_min(tt_retention_pages_past_floor(packer->space, NULL), past);
	uint64_t needed =
		pages -
		(past == 0 ? 0 : (uint64_t)((double)past_pages * (double)optional / (double)past));

	return needed + tt_sub_or_zero(tt_segments_capacity(&packer->history->store), needed) /
				HARMLESS_SHARE;
}

static void
adapt(struct tt_packer *packer, uint64_t period)
{
	struct tt_overhead *overhead = &packer->overhead;
	uint64_t limit = packer->space->policy.values[TT_GC_OVERHEAD_PCT] * 10,
		 cost = overhead->cleaning_per_mille;
	uint64_t pages = tt_history_data_pages(packer->history);

	if (cost > limit) {
		uint64_t step =
			spdk_min(period * (cost - limit) / limit + period / 4, period * MAX_STEP);

		overhead->page_target = spdk_max(tt_sub_or_zero(pages, step), least_target(packer));
	} else if (overhead->page_target != 0) {
		overhead->page_target += period * (limit - cost) / limit / 2;
	}
}

void
tt_overhead_poll(struct tt_packer *packer)
{
	struct tt_overhead *overhead = &packer->overhead;
	const struct tt_store *store = &packer->history->store;
	uint64_t period = spdk_max(tt_segments_capacity(store) / PERIOD_SHARE, MIN_PERIOD);
	uint64_t writing, cleaning;
	int64_t allowance;

	charge_packing(packer);
	if (packer->io->writer.host_pages - overhead->host_pages < period) {
		return;
	}
	writing = advance(&overhead->host_pages, packer->io->writer.host_pages) *
			  store->costs.each[TT_COST_WRITE] +
		  1;
	cleaning = cost_of(store, advance(&overhead->cleaner_reads, store->cleaner.read_pages),
			   advance(&overhead->cleaner_writes, store->cleaner.moved_pages), 0);
	smooth(&overhead->cleaning_per_mille, cleaning * 1000 / writing);
	smooth(&overhead->packing_per_mille, overhead->packing * 1000 / writing);
	overhead->packing = 0;

	/* Only a debt is carried over. */
	allowance = (int64_t)(writing * packer->space->policy.values[TT_GC_OVERHEAD_PCT] / 100);
	overhead->credit = spdk_max(spdk_min(overhead->credit, 0), -(int64_t)(writing * MAX_DEBT)) +
			   (int64_t)tt_sub_or_zero(allowance, cleaning);
	adapt(packer, period);
}

uint64_t
tt_overhead_excess(const struct tt_packer *packer)
{
	uint64_t target = packer->overhead.page_target;

	/* The cost may come from a volume with a quota, whose writes must not shorten another's
	 * window. */
	return target == 0 || packer->space->quotas.reserved > 0 ?
		       0 :
		       tt_sub_or_zero(tt_history_data_pages(packer->history), target);
}
