/* SPDX-License-Identifier: BSD-3-Clause */

#include "io/read_bits.h"

uint32_t
tt_read_bits_encode(struct tt_encoder *out, const struct tt_volume *volume,
		    const struct tt_extent *extent, uint8_t *bits)
{
	uint32_t with_data = 0;
	bool any = false;

	memset(bits, 0, SPDK_CEIL_DIV(extent->count, 8));
	for (uint64_t i = 0; i < extent->count; i++) {
		const struct tt_live_page *live = tt_table_find(&volume->pages, extent->page + i);
		/*
		 * A page of zeros counts too: an earlier write in flight may be about to fill it.
		 */
		bool was_read = live != NULL &&
				__atomic_load_n(&live->newest, __ATOMIC_RELAXED) & TT_PAGE_WAS_READ;

		bits[i / 8] |= was_read << i % 8;
		any |= was_read;
		if (live != NULL && live->content != TT_ZERO_CONTENT) {
			tt_volume_prefetch_live(volume->history, live);
			with_data++;
		}
	}
	if (any && volume->history->tracks_reads) {
		tt_put_bytes(out, bits, SPDK_CEIL_DIV(extent->count, 8));
	}
	return with_data;
}
