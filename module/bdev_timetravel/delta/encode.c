/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/encode.h"

#include "util/entropy.h"

#include <lzf.h>

/* Two pages that have less than this share in common are unrelated. */
#define RELATED_SHARE 16U

bool
tt_delta_encode(struct tt_slot *slot, const void *page, const void **reference, uint8_t *scratch,
		uint32_t page_size)
{
	uint8_t *difference = scratch, *delta = scratch + page_size, *alone = delta + page_size;
	uint32_t most = page_size - page_size / 8, size = 0;

	slot->size = 0;
	if (*reference != NULL &&
	    (tt_xor(difference, page, *reference, page_size) >= page_size / RELATED_SHARE ||
	     !tt_looks_random(difference, page_size))) {
		slot->size = lzf_compress(difference, page_size, delta, most);
		slot->bytes = delta;
	}
	/* LZF gives up as soon as it passes the limit. */
	if (!tt_looks_random(page, page_size)) {
		size = lzf_compress(page, page_size, alone, slot->size != 0 ? slot->size : most);
	}
	if (size != 0) {
		*reference = NULL;
		slot->size = size;
		slot->bytes = alone;
	}
	return slot->size != 0;
}
