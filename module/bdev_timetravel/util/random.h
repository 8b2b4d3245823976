/* SPDX-License-Identifier: BSD-3-Clause */

/* The simulator's only source of chance, so that a seed repeats a simulation exactly. */

#ifndef TT_UTIL_RANDOM_H
#define TT_UTIL_RANDOM_H

#include "util/env.h"

struct tt_random {
	uint64_t state;
};

static inline uint64_t
tt_random(struct tt_random *random)
{
	uint64_t value = random->state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

static inline uint64_t
tt_random_below(struct tt_random *random, uint64_t bound)
{
	return tt_random(random) % bound;
}

/* Both ends included. */
static inline uint64_t
tt_random_between(struct tt_random *random, uint64_t least, uint64_t most)
{
	return least + tt_random_below(random, most - least + 1);
}

/* Never, for 0. */
static inline bool
tt_one_in(struct tt_random *random, uint64_t count)
{
	return count != 0 && tt_random_below(random, count) == 0;
}

#endif
