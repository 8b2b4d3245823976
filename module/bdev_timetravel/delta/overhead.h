/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Adaptive retention. The fuller a store, the more cleaning each guest write causes. When that
 * passes gc_overhead_pct of a write's own cost, history past the floor is given up; when it falls
 * again, the window may grow. Packing outside idle time gets what cleaning leaves of the allowance.
 */

#ifndef TT_DELTA_OVERHEAD_H
#define TT_DELTA_OVERHEAD_H

#include "store/costs.h"

struct tt_packer;

struct tt_overhead {
	/* The counters as they stood when last charged. */
	uint64_t host_pages;
	uint64_t cleaner_reads;
	uint64_t cleaner_writes;
	uint64_t packer_reads;
	uint64_t packer_writes;
	uint64_t encodings;

	/* What packing has cost in this period, and may still cost, in nanoseconds. */
	uint64_t packing;
	int64_t credit;
	/* Smoothed, in thousandths of a write's cost. */
	uint64_t cleaning_per_mille;
	uint64_t packing_per_mille;
	/* The most pages to keep for the sake of the window, or 0 for no limit. */
	uint64_t page_target;
};

void tt_overhead_poll(struct tt_packer *packer);

/* How many pages of history past the floor cost too much. */
uint64_t tt_overhead_excess(const struct tt_packer *packer);

#endif
