/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Private copies of guests' writes. A guest that shares memory with the target can change a buffer
 * at any moment. If the base then held other bytes than the checksum was made of, a recovery would
 * take that for a torn write, and drop all that came after it.
 *
 * One thread takes copies, and any thread may give one back. The lowest free place is used first,
 * so that few are in use and those stay in the cache.
 */

#ifndef TT_IO_WRITE_COPIES_H
#define TT_IO_WRITE_COPIES_H

#include "store/geometry.h"

/* Each has 64 blocks, for 4 MiB in all. */
#define TT_COPY_GROUPS 16U

struct tt_write_copies {
	uint8_t *memory;
	/* A bit for each block. */
	uint64_t taken[TT_COPY_GROUPS];
};

/* For whole blocks, up to TT_MAX_IO_SIZE. NULL if there is no room. */
uint8_t *tt_write_copy_take(struct tt_write_copies *copies, size_t size);
void tt_write_copy_return(struct tt_write_copies *copies, const uint8_t *copy, size_t size);

#define TT_WRITE_COPIES_SIZE ((size_t)TT_COPY_GROUPS * 64 * TT_BLOCK_SIZE)

#endif
