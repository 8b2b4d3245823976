/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps other threads out of memory that its owner is about to free or rearrange. Each reader has
 * a lane, so readers share no cache line. A reader never waits: if the gate is shut, it leaves the
 * work to the owner. The owner waits only for readers that are inside, which they are very briefly.
 */

#ifndef TT_UTIL_GATE_H
#define TT_UTIL_GATE_H

#include "util/env.h"

#define TT_GATE_LANES 16U
#define TT_CACHE_LINE 64U

struct tt_gate {
	struct {
		bool is_taken;
		uint8_t padding[TT_CACHE_LINE - 1];
	} lanes[TT_GATE_LANES];
	/* How many lanes have been handed out; and how often the owner has shut it. */
	uint32_t readers;
	uint32_t depth;
};

/* For any thread. Past the last lane, readers share them. */
static inline uint32_t
tt_gate_lane(struct tt_gate *gate)
{
	return __atomic_fetch_add(&gate->readers, 1, __ATOMIC_RELAXED) % TT_GATE_LANES;
}

static inline bool
tt_gate_enter(struct tt_gate *gate, uint32_t lane)
{
	return !__atomic_test_and_set(&gate->lanes[lane].is_taken, __ATOMIC_ACQUIRE);
}

static inline void
tt_gate_leave(struct tt_gate *gate, uint32_t lane)
{
	__atomic_clear(&gate->lanes[lane].is_taken, __ATOMIC_RELEASE);
}

static inline void
tt_gate_shut(struct tt_gate *gate)
{
	for (uint32_t lane = 0; gate->depth == 0 && lane < TT_GATE_LANES; lane++) {
		while (!tt_gate_enter(gate, lane)) {
		}
	}
	gate->depth++;
}

static inline void
tt_gate_open(struct tt_gate *gate)
{
	gate->depth--;
	for (uint32_t lane = 0; gate->depth == 0 && lane < TT_GATE_LANES; lane++) {
		tt_gate_leave(gate, lane);
	}
}

#endif
