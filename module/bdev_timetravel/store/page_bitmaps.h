/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which pages of the base are needed, and which are *unsafe*: no longer needed, but not yet
 * overwritten. This is kept whatever the policy, since a purge must find old copies too. The
 * bitmaps are not saved. After a load a segment is in *doubt* until its unneeded pages have been
 * read.
 */

#ifndef TT_STORE_PAGE_BITMAPS_H
#define TT_STORE_PAGE_BITMAPS_H

#include "util/bits.h"
#include "store/segments.h"

struct tt_page_bitmaps {
	/* A bit for each location. */
	uint64_t *needed;
	uint64_t *unsafe;
	size_t size;
	uint64_t unsafe_pages;
	uint32_t doubted_segments;
};

void tt_page_bitmaps_init(struct tt_page_bitmaps *bitmaps, size_t size);
void tt_page_bitmaps_fini(struct tt_page_bitmaps *bitmaps);

/* These pages are about to be written. */
void tt_pages_occupy(struct tt_store *store, uint64_t location, uint32_t count);

/* For a checkpoint's pages. They hold no guest data, so freeing them does not make them unsafe. */
void tt_pages_set_needed(struct tt_store *store, uint64_t location, uint32_t count, bool needed);

/* Makes the page unsafe since a monotonic time. That is now, unless a scrub of it has failed. */
void tt_page_set_unsafe(struct tt_store *store, uint64_t location, uint64_t since);

/* Clears a page's unsafe bit. Returns the mean time at which its segment's pages became unsafe. */
uint64_t tt_page_clear_unsafe(struct tt_store *store, uint64_t location);

void tt_segment_set_doubt(struct tt_store *store, struct tt_segment *segment, enum tt_doubt doubt);

#endif
