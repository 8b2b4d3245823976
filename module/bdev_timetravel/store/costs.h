/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What reading, writing, erasing and encoding cost on this base. A request's time includes its wait
 * in queues, so each figure follows the lowest samples. It rises slowly too, in case the base has
 * slowed.
 */

#ifndef TT_STORE_COSTS_H
#define TT_STORE_COSTS_H

#include "util/env.h"

enum tt_cost {
	TT_COST_READ,
	TT_COST_WRITE,
	/* What the first write to a segment that was used before takes on top. */
	TT_COST_ERASE,
	TT_COST_DELTA,
	TT_COSTS,
};

/* Nanoseconds for a page; for a segment in the case of an erase. 0 until it is measured. */
struct tt_costs {
	uint64_t each[TT_COSTS];
};

static inline void
tt_costs_note(struct tt_costs *costs, enum tt_cost cost, uint64_t microseconds, uint32_t count)
{
	uint64_t sample = microseconds * 1000 / count + 1, *each = &costs->each[cost];

	*each = *each == 0 ? sample : spdk_min(sample, *each + *each / 256 + 1);
}

#endif
