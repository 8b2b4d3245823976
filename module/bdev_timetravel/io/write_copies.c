/* SPDX-License-Identifier: BSD-3-Clause */

#include "io/write_copies.h"

static uint64_t
mask_of(size_t size)
{
	assert(size > 0 && size <= TT_MAX_IO_SIZE && size % TT_BLOCK_SIZE == 0);
	return (UINT64_C(1) << size / TT_BLOCK_SIZE) - 1;
}

/* The bits at which so many set bits in a row begin. */
static uint64_t
starts_of_rows(uint64_t bits, uint32_t length)
{
	for (uint32_t have = 1; have < length; have += spdk_min(have, length - have)) {
		bits &= bits >> spdk_min(have, length - have);
	}
	return bits;
}

uint8_t *
tt_write_copy_take(struct tt_write_copies *copies, size_t size)
{
	for (size_t group = 0; copies->memory != NULL && group < TT_COPY_GROUPS; group++) {
		uint64_t starts =
			starts_of_rows(~__atomic_load_n(&copies->taken[group], __ATOMIC_ACQUIRE),
				       size / TT_BLOCK_SIZE);

		if (starts != 0) {
			size_t first = __builtin_ctzll(starts);

			__atomic_fetch_or(&copies->taken[group], mask_of(size) << first,
					  __ATOMIC_RELAXED);
			return copies->memory + (group * 64 + first) * TT_BLOCK_SIZE;
		}
	}
	return NULL;
}

void
tt_write_copy_return(struct tt_write_copies *copies, const uint8_t *copy, size_t size)
{
	size_t block = (copy - copies->memory) / TT_BLOCK_SIZE;

	__atomic_fetch_and(&copies->taken[block / 64], ~(mask_of(size) << block % 64),
			   __ATOMIC_RELEASE);
}
