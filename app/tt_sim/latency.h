/* SPDX-License-Identifier: BSD-3-Clause */

/* A histogram of latencies in microseconds, with buckets less than 1% wide. */

#ifndef TT_SIM_LATENCY_H
#define TT_SIM_LATENCY_H

#include "util/env.h"

/* A bucket holds the values that agree in this many bits after the highest. */
#define TT_LATENCY_BITS 7U

struct tt_latency {
	uint64_t count;
	double sum;
	uint64_t most;
	uint64_t buckets[64U << TT_LATENCY_BITS];
};

void tt_latency_add(struct tt_latency *latency, uint64_t time);

/* The time within which this share of the requests ended. There must be some. */
uint64_t tt_latency_quantile(const struct tt_latency *latency, double share);

#endif
