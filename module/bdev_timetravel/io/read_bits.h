/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A write's record says which of its pages had been read. A read that came after that record was
 * made, and before it was applied, would return data that the guard then does not keep. So such a
 * read waits for the write, and returns the new data.
 *
 * A write counts itself here and then looks at the read bits. A read sets its bits and then
 * looks here. Both are sequentially consistent, so at least one of them sees the other. Pages share
 * counts, so a hit only sends the read to the owner thread, which knows exactly.
 */

#ifndef TT_IO_READ_BITS_H
#define TT_IO_READ_BITS_H

#include "index/history.h"
#include "index/edges.h"

#define TT_IN_FLIGHT_SLOTS 16384U

struct tt_writes_in_flight {
	uint16_t counts[TT_IN_FLIGHT_SLOTS];
};

/* Guests tend to use the same addresses, so each volume starts somewhere else. */
static inline size_t
tt_in_flight_slot(uint32_t volume, uint64_t page)
{
	return (page + volume * UINT64_C(6257)) % TT_IN_FLIGHT_SLOTS;
}

/* On the owner thread: with 1 before a record is made, and with -1 once it is applied. */
static inline void
tt_in_flight_count(struct tt_writes_in_flight *writes, uint32_t volume,
		   const struct tt_extent *extent, int change)
{
	for (uint64_t page = extent->page; page < extent->page + extent->count; page++) {
		uint16_t *count = &writes->counts[tt_in_flight_slot(volume, page)];

		__atomic_store_n(count, *count + change, __ATOMIC_RELEASE);
	}
	if (change > 0) {
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
	}
}

static inline bool
tt_in_flight_may_change(const struct tt_writes_in_flight *writes, uint32_t volume, uint64_t page)
{
	return __atomic_load_n(&writes->counts[tt_in_flight_slot(volume, page)],
			       __ATOMIC_SEQ_CST) != 0;
}

struct tt_read_summary {
	bool any_was_read;
	/* How many of the pages hold data. One that the live map does not know counts. */
	uint32_t with_data;
};

/* For a guest's change: gives a bit for each page that was read. */
struct tt_read_summary tt_read_bits_get(struct tt_volume *volume, const struct tt_extent *extent,
					uint8_t *bits);

#endif
