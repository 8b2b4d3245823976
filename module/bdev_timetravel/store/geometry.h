/* SPDX-License-Identifier: BSD-3-Clause */

/* How a base is divided: a MiB for superblocks and the lease, then the journal, then segments. */

#ifndef TT_STORE_GEOMETRY_H
#define TT_STORE_GEOMETRY_H

#include "util/env.h"

/* The unit of metadata. No two writes share one, so a torn write harms only itself. */
#define TT_BLOCK_SIZE 4096U
#define TT_LABEL_SIZE TT_MIB
#define TT_MIN_BASE_SIZE (256 * TT_MIB)
#define TT_MIN_PAGE_SIZE 4096U
#define TT_MAX_PAGE_SIZE 65536U
#define TT_MAX_CHANNELS 64U
#define TT_DEFAULT_CHANNELS 8U

/* The longest read or write, which is atomic, and the most pages that it can touch. */
#define TT_MAX_IO_SIZE 131072U
#define TT_MAX_IO_PAGES (TT_MAX_IO_SIZE / TT_MIN_PAGE_SIZE + 1)

/*
 * A location is a page's index from the start of the base; 0 is none. Segments are
 * numbered from the start of the base too, so the first few numbers are unused.
 */
struct tt_geometry {
	uint32_t page_size;
	uint32_t segment_size;
	uint32_t channels;
	uint32_t first_segment;
	uint32_t end_segment;
	uint64_t journal_offset;
	uint32_t journal_blocks;
};

int tt_geometry_plan(struct tt_geometry *geometry, uint64_t base_size, uint32_t page_size,
		     uint32_t channels, struct tt_error *error);

bool tt_geometry_is_valid(const struct tt_geometry *geometry);

/* As many pages as the base can ever grow to, with segments of this size. */
static inline uint64_t
tt_geometry_max_pages(const struct tt_geometry *geometry)
{
	return spdk_max((uint64_t)geometry->segment_size / geometry->page_size << 24, UINT32_MAX);
}

/* Of a bitmap with a bit for each of those. Only what is touched takes memory. */
static inline size_t
tt_geometry_bitmap_size(const struct tt_geometry *geometry)
{
	return tt_geometry_max_pages(geometry) / 8 + sizeof(uint64_t);
}

static inline uint64_t
tt_geometry_size(const struct tt_geometry *geometry)
{
	return (uint64_t)geometry->end_segment * geometry->segment_size;
}

#endif
