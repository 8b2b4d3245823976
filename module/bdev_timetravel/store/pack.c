/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/pack.h"

#include <lzf.h>

typedef uint64_t lane_pair __attribute__((vector_size(16), aligned(1), may_alias));

void
tt_slot_put(struct tt_encoder *out, const struct tt_slot *slot)
{
	tt_put(out, slot->crc, 4);
	tt_put(out, slot->size, 2);
	tt_put_bytes(out, slot->bytes, slot->size);
}

bool
tt_slot_find(const void *pack, size_t size, const struct tt_slot_ref *ref, struct tt_slot *slot)
{
	struct tt_decoder in = tt_decoder(pack, size);

	for (uint32_t index = 0;; index++) {
		bool is_wanted =
			ref->is_format1 ?
				tt_get(&in, 8) == (ref->slot | (uint64_t)ref->reference << 32) :
				index == ref->slot;

		slot->crc = tt_get(&in, 4);
		slot->size = tt_get(&in, 2);
		slot->bytes = in.next;
		if (in.overrun || slot->size == 0 || slot->size > tt_decoder_left(&in)) {
			return false;
		}
		if (is_wanted) {
			return true;
		}
		in.next += slot->size;
	}
}

uint32_t
tt_xor(void *result, const void *a, const void *b, uint32_t size)
{
	uint32_t zeros = 0;

	for (size_t i = 0; i < size / sizeof(lane_pair); i++) {
		lane_pair difference = ((const lane_pair *)a)[i] ^ ((const lane_pair *)b)[i];

		((lane_pair *)result)[i] = difference;
		zeros += (difference[0] == 0) + (difference[1] == 0);
	}
	return zeros * sizeof(uint64_t);
}

bool
tt_slot_decode(const struct tt_slot *slot, void *page, void *scratch, uint32_t page_size)
{
	if (lzf_decompress(slot->bytes, slot->size, scratch, page_size) != page_size) {
		return false;
	}
	tt_xor(page, page, scratch, page_size);
	return true;
}
