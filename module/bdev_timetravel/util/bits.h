/* SPDX-License-Identifier: BSD-3-Clause */

/* Bitmaps in arrays of 64-bit words. */

#ifndef TT_UTIL_BITS_H
#define TT_UTIL_BITS_H

#include "util/env.h"

static inline bool
tt_bit(const uint64_t *bits, uint64_t index)
{
	return bits[index / 64] >> index % 64 & 1;
}

static inline void
tt_bit_set(uint64_t *bits, uint64_t index, bool value)
{
	bits[index / 64] =
		(bits[index / 64] & ~(UINT64_C(1) << index % 64)) | (uint64_t)value << index % 64;
}

/* The first set bit in [index, end), or the end. */
static inline uint64_t
tt_bit_next(const uint64_t *bits, uint64_t index, uint64_t end)
{
	while (index < end && bits[index / 64] >> index % 64 == 0) {
		index = SPDK_ALIGN_FLOOR(index, UINT64_C(64)) + 64;
	}
	return index < end ?
		       spdk_min(index + __builtin_ctzll(bits[index / 64] >> index % 64), end) :
		       end;
}

#endif
