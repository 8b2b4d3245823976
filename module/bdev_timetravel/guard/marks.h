/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A lossy set of a volume's 4 KiB blocks, of fixed size, whatever the volume's size and page size.
 * A group of 16 blocks shares a word, and a time. Words are loaded and stored whole but never
 * locked: a race or a collision costs a few marks, which statistics can bear. Zeroed, it is empty.
 */

#ifndef TT_GUARD_MARKS_H
#define TT_GUARD_MARKS_H

#include "store/env.h"

#define TT_MARK_SIZE (4 * TT_KIB)
#define TT_MARK_SLOTS 32768U

struct tt_marks {
	uint64_t slots[TT_MARK_SLOTS];
};

/* Told of marked bytes in one group. They were marked at `time`, or up to 20 s later. */
typedef void (*tt_marks_fn)(void *ctx, uint64_t bytes, uint64_t time);

/* On any thread. Here and below, the length is not 0. */
void tt_marks_add(struct tt_marks *marks, uint64_t offset, uint64_t length, uint64_t now);

/* For a set without times. Returns by how many bytes it grew; a collision can shrink it. */
int64_t tt_marks_add_for_good(struct tt_marks *marks, uint64_t offset, uint64_t length);

/* Unmarks a range, in at most one pass over the slots. Returns the bytes that were marked. */
uint64_t tt_marks_take(struct tt_marks *marks, uint64_t offset, uint64_t length, uint64_t now,
		       tt_marks_fn taken, void *ctx);

#endif
