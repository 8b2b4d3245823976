/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * History is kept by the page, but a write, a trim or a rollback may start or end inside one. Such
 * a page is an edge: it is read, merged with the change, and written as a new content.
 */

#ifndef TT_INDEX_EDGES_H
#define TT_INDEX_EDGES_H

#include "util/env.h"

enum tt_edge {
	TT_FIRST_EDGE,
	TT_LAST_EDGE,
	TT_EDGES,
};

/* The pages that a range of bytes touches. A lone page that is partly covered is the first edge. */
struct tt_extent {
	uint64_t page;
	uint64_t count;
	bool edges[TT_EDGES];
};

static inline struct tt_extent
tt_extent_of(uint64_t offset, uint64_t length, uint32_t page_shift)
{
	uint64_t mask = (UINT64_C(1) << page_shift) - 1;
	struct tt_extent extent = {.page = offset >> page_shift};
	bool ends_inside = ((offset + length) & mask) != 0;

	extent.count = ((offset + length + mask) >> page_shift) - extent.page;
	extent.edges[TT_FIRST_EDGE] = (offset & mask) != 0 || (ends_inside && extent.count == 1);
	extent.edges[TT_LAST_EDGE] = ends_inside && extent.count > 1;
	return extent;
}

static inline uint32_t
tt_extent_edge_count(const struct tt_extent *extent)
{
	return extent->edges[TT_FIRST_EDGE] + extent->edges[TT_LAST_EDGE];
}

static inline uint64_t
tt_extent_edge_page(const struct tt_extent *extent, int edge)
{
	return edge == TT_FIRST_EDGE ? extent->page : extent->page + extent->count - 1;
}

/* The edges of a trim or a rollback. */
struct tt_merge {
	/*
	 * What each edge page holds now, which is merged in place, and what the change puts there.
	 */
	uint8_t *current[TT_EDGES];
	const uint8_t *source[TT_EDGES];
	/* The merged pages that have to be written. */
	void *pages[TT_EDGES];
	uint32_t crcs[TT_EDGES];
};

/*
 * An edge that would not change leaves the extent, and one that would equal its source becomes a
 * whole page of it, so neither costs any space.
 */
void tt_edges_merge(struct tt_merge *merge, struct tt_extent *extent, uint64_t offset,
		    uint64_t length, uint32_t page_size);

#endif
