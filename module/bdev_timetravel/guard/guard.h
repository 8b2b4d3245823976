/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The guard keeps a version that a guest read and then overwrote, after its point has left the
 * window. The version that replaced it has a bit that says so. That one stays too, if only as a
 * *gap* without a content, since it tells until when the guarded one lasted.
 */

#ifndef TT_GUARD_GUARD_H
#define TT_GUARD_GUARD_H

#include "history/edges.h"
#include "history/point.h"
#include "store/codec.h"

struct tt_history;
struct tt_volume;

#define TT_MAX_MISSING 1000U

/* The pages that a partial recovery could not bring back. Only the first so many runs are listed.
 */
struct tt_missing {
	/* Whether the point had expired. */
	bool is_partial;
	uint64_t pages;
	uint32_t count;
	struct {
		uint64_t page;
		uint64_t count;
	} runs[TT_MAX_MISSING];
};

/* In the order of their pages. */
void tt_missing_add(struct tt_missing *missing, uint64_t page, uint64_t count);

bool tt_guard_is_on(const struct tt_history *history);

/*
 * For a guest's change: ends its record with a bit for each page that was read, if any was, and
 * leaves them in `bits` too. Returns how many of its pages hold data.
 */
uint32_t tt_guard_encode(struct tt_encoder *out, const struct tt_volume *volume,
			 const struct tt_extent *extent, uint8_t *bits);

/* Those bits, or NULL. */
const uint8_t *tt_guard_decode(struct tt_decoder *in, uint64_t pages);

static inline bool
tt_guard_bit(const uint8_t *bits, uint64_t index)
{
	return bits != NULL && (bits[index / 8] >> index % 8 & 1);
}

/* Where the guard should start, given where the window does, and how many pages it must give up. */
struct tt_point tt_guard_next_horizon(const struct tt_history *history, struct tt_point window,
				      uint32_t give_up);

/* Whether it has anything to give up. */
bool tt_guard_keeps_any(const struct tt_history *history);

/* How many pages its listed changes touch. */
uint64_t tt_guard_pages(const struct tt_history *history);

#endif
