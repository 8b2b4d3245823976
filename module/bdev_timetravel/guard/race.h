/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A write's record says which of its pages had been read. A read that came after that record was
 * made, and before it was applied, would return data that the guard then does not keep. So such a
 * read waits for the write, and returns the new data.
 *
 * A write counts itself here and then looks for marks of reads. A read sets its marks and then
 * looks here. Both are sequentially consistent, so at least one of them sees the other. Pages share
 * counts, so a hit only sends the read to the owner thread, which knows exactly.
 */

#ifndef TT_GUARD_RACE_H
#define TT_GUARD_RACE_H

#include "history/edges.h"

#define TT_RACE_COUNTS 16384U

struct tt_writes_in_flight {
	uint16_t counts[TT_RACE_COUNTS];
};

/* Guests tend to use the same addresses, so each volume starts somewhere else. */
static inline size_t
tt_race_slot(uint32_t volume, uint64_t page)
{
	return (page + volume * UINT64_C(6257)) % TT_RACE_COUNTS;
}

/* On the owner thread: with 1 before a record is made, and with -1 once it is applied. */
static inline void
tt_race_count_write(struct tt_writes_in_flight *writes, uint32_t volume,
		    const struct tt_extent *extent, int change)
{
	for (uint64_t page = extent->page; page < extent->page + extent->count; page++) {
		uint16_t *count = &writes->counts[tt_race_slot(volume, page)];

		__atomic_store_n(count, *count + change, __ATOMIC_RELEASE);
	}
	if (change > 0) {
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
	}
}

static inline bool
tt_race_may_meet_write(const struct tt_writes_in_flight *writes, uint32_t volume, uint64_t page)
{
	return __atomic_load_n(&writes->counts[tt_race_slot(volume, page)], __ATOMIC_SEQ_CST) != 0;
}

#endif
