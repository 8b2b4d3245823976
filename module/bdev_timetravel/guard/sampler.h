/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Chooses which writes have their entropy looked at: all of a slow guest's, and a shrinking share
 * of a fast one's. Neither the choice nor the place in the payload depends on the address.
 */

#ifndef TT_GUARD_SAMPLER_H
#define TT_GUARD_SAMPLER_H

#include "util/env.h"

enum tt_sampling {
	TT_NOT_SAMPLED,
	TT_SAMPLE_PLAIN,
	TT_SAMPLE_RANDOM,
};

/* One for each volume, on the owner thread. Zero it, and seed `state` from the salt. */
struct tt_sampler {
	uint64_t state;
	uint32_t tick;
	uint32_t writes_in_tick;
};

enum tt_sampling tt_sample_write(struct tt_sampler *sampler, const struct iovec *iov, int iovcnt,
				 uint64_t now);

#endif
