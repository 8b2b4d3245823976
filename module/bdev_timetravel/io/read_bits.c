/* SPDX-License-Identifier: BSD-3-Clause */

#include "io/read_bits.h"

struct tt_read_summary
tt_read_bits_get(struct tt_volume *volume, const struct tt_extent *extent, uint8_t *bits)
{
	struct tt_read_summary summary = {0};

	memset(bits, 0, SPDK_CEIL_DIV(extent->count, 8));
	for (uint64_t i = 0; i < extent->count; i++) {
		/* A page of zeros counts too: an earlier write in flight may be about to fill it.
		 */
		bool was_read =
			volume->tracks_reads && tt_live_was_read(&volume->live, extent->page + i);

		bits[i / 8] |= was_read << i % 8;
		summary.any_was_read |= was_read;
		summary.with_data += tt_live_peek(volume, extent->page + i).id < TT_LIVE_ZEROS;
	}
	return summary;
}
