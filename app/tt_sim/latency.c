/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_sim/latency.h"

void
tt_latency_add(struct tt_latency *latency, uint64_t time)
{
	uint64_t shift = tt_sub_or_zero(spdk_u64log2(time), TT_LATENCY_BITS);

	latency->buckets[(shift << TT_LATENCY_BITS) + (time >> shift)]++;
	latency->count++;
	latency->sum += (double)time;
	latency->most = spdk_max(latency->most, time);
}

uint64_t
tt_latency_quantile(const struct tt_latency *latency, double share)
{
	uint64_t bucket = 0, seen = latency->buckets[0], shift, end;

	while ((double)seen < share * (double)latency->count) {
		seen += latency->buckets[++bucket];
	}
	shift = tt_sub_or_zero(bucket >> TT_LATENCY_BITS, 1);
	end = (bucket - (shift << TT_LATENCY_BITS) + 1) << shift;
	return spdk_min(end - 1, latency->most);
}
