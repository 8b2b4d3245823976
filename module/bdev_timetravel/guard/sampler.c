/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/sampler.h"

#include "util/entropy.h"

/* The nth write of a tick, which is 131 ms, is sampled with a chance of CERTAIN_WRITES / n. */
#define TICK_SHIFT 17U
#define CERTAIN_WRITES 64U
#define STRETCH 4096U

/* From 0 to bound - 1. */
static uint64_t
draw(struct tt_sampler *sampler, uint32_t bound)
{
	sampler->state = sampler->state * UINT64_C(6364136223846793005) + 1;
	return (sampler->state >> 32) * bound >> 32;
}

static enum tt_sampling
look_anywhere(struct tt_sampler *sampler, const struct iovec *iov, int iovcnt)
{
	uint64_t length = 0, at, size;

	for (int i = 0; i < iovcnt; i++) {
		length += iov[i].iov_len;
	}
	if (length == 0) {
		return TT_NOT_SAMPLED;
	}
	for (at = draw(sampler, spdk_min(length, UINT32_MAX)); at >= iov->iov_len; iov++) {
		at -= iov->iov_len;
	}
	size = spdk_min(iov->iov_len, STRETCH) / TT_ENTROPY_SAMPLES * TT_ENTROPY_SAMPLES;
	if (size == 0) {
		return TT_NOT_SAMPLED;
	}
	at = spdk_min(at - at % STRETCH, iov->iov_len - size);
	return tt_looks_random((const uint8_t *)iov->iov_base + at, size) ? TT_SAMPLE_RANDOM :
									    TT_SAMPLE_PLAIN;
}

enum tt_sampling
tt_sample_write(struct tt_sampler *sampler, const struct iovec *iov, int iovcnt, uint64_t now)
{
	uint32_t tick = now >> TICK_SHIFT;

	if (tick != sampler->tick) {
		sampler->tick = tick;
		sampler->writes_in_tick = 0;
	}
	if (draw(sampler, ++sampler->writes_in_tick) >= CERTAIN_WRITES) {
		return TT_NOT_SAMPLED;
	}
	return look_anywhere(sampler, iov, iovcnt);
}
