/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/edges.h"

#include "util/codec.h"

void
tt_edges_merge(struct tt_merge *merge, struct tt_extent *extent, uint64_t offset, uint64_t length,
	       uint32_t page_size)
{
	uint32_t count = 0;

	for (int edge = 0; edge < TT_EDGES; edge++) {
		uint64_t start = tt_extent_edge_page(extent, edge) * page_size;
		size_t from = tt_sub_or_zero(offset, start);
		size_t to = spdk_min(offset + length - start, page_size);
		uint8_t *page = merge->current[edge];
		const uint8_t *source = merge->source[edge];

		if (!extent->edges[edge]) {
			continue;
		}
		extent->edges[edge] = false;
		if (memcmp(page + from, source + from, to - from) == 0) {
			extent->page += edge == TT_FIRST_EDGE;
			extent->count--;
			continue;
		}
		memcpy(page + from, source + from, to - from);
		if (memcmp(page, source, page_size) != 0) {
			extent->edges[edge] = true;
			merge->pages[count] = page;
			merge->crcs[count++] = tt_crc(page, page_size);
		}
	}
}
