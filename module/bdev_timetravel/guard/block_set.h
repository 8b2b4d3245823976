/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A lossy set of a volume's 4 KiB blocks, of fixed size, whatever the volume's size and page size.
 * A group of 16 blocks shares a word, and a time. Words are loaded and stored whole but never
 * locked: a race or a collision loses a few blocks, which statistics can bear. Zeroed, it is empty.
 */

#ifndef TT_GUARD_BLOCK_SET_H
#define TT_GUARD_BLOCK_SET_H

#include "util/env.h"

#define TT_SET_BLOCK_SIZE (4 * TT_KIB)
#define TT_SET_SLOTS 32768U

struct tt_block_set {
	uint64_t slots[TT_SET_SLOTS];
};

/* Told of the bytes taken from one group. They were added at `time`, or up to 20 s later. */
typedef void (*tt_block_set_fn)(void *ctx, uint64_t bytes, uint64_t time);

/* On any thread. Here and below, the length is not 0. */
void tt_block_set_add(struct tt_block_set *set, uint64_t offset, uint64_t length, uint64_t now);

/* For a set without times. Returns by how many bytes it grew; a collision can shrink it. */
int64_t tt_block_set_add_for_good(struct tt_block_set *set, uint64_t offset, uint64_t length);

/* Removes a range, in at most one pass over the slots. Returns how many of its bytes were in it. */
uint64_t tt_block_set_take(struct tt_block_set *set, uint64_t offset, uint64_t length, uint64_t now,
			   tt_block_set_fn taken, void *ctx);

#endif
