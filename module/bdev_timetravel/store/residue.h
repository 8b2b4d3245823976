/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which pages of the base are needed, and which are *unsafe*: no longer needed, but not yet
 * overwritten. This is kept whatever the policy, since a purge must find old copies too. A load
 * knows only which segments are in *doubt*, and those have to be read.
 */

#ifndef TT_STORE_RESIDUE_H
#define TT_STORE_RESIDUE_H

#include "store/bits.h"
#include "store/segments.h"

struct tt_residue {
	/* A bit for each location. */
	uint64_t *needed;
	uint64_t *unsafe;
	uint64_t unsafe_pages;
	uint32_t doubted_segments;
};

void tt_residue_init(struct tt_residue *residue);
void tt_residue_fini(struct tt_residue *residue);

/* These pages are about to be written. */
void tt_residue_occupy(struct tt_store *store, uint32_t location, uint32_t count);

/* Whether these pages hold a checkpoint. What that leaves behind has no data, and may stay. */
void tt_residue_set_needed(struct tt_store *store, uint32_t location, uint32_t count, bool needed);

/* The page has been unsafe since this monotonic time, which is now unless a scrub has failed. */
void tt_residue_add(struct tt_store *store, uint32_t location, uint64_t since);

/* Takes an unsafe page off the books. Returns the mean time since which its segment's were so. */
uint64_t tt_residue_remove(struct tt_store *store, uint32_t location);

void tt_residue_doubt(struct tt_store *store, struct tt_segment *segment, enum tt_doubt doubt);

#endif
