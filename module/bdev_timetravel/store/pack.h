/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A pack is a page of slots, each with one content as LZF of its XOR with a reference, which may be
 * zeros. It is written once and never edited. This is its layout, and the record that makes packs.
 */

#ifndef TT_STORE_PACK_H
#define TT_STORE_PACK_H

#include "store/contents.h"

#define TT_SLOT_HEADER_SIZE 14U
#define TT_MEMBER_SIZE 9U

struct tt_slot {
	uint32_t content;
	uint32_t reference;
	/* Of the content itself. */
	uint32_t crc;
	uint32_t size;
	const uint8_t *bytes;
};

/* The rest of a pack is zeros. */
void tt_slot_put(struct tt_encoder *out, const struct tt_slot *slot);

/* False after the last. */
bool tt_slot_get(struct tt_decoder *in, struct tt_slot *slot);

/* XORs the slot's delta into the page, by way of a scratch page. False if it is malformed. */
bool tt_slot_decode(const struct tt_slot *slot, void *page, void *scratch, uint32_t page_size);

/* The result may be one of the two. Returns about how many of its bytes are in runs of zeros. */
uint32_t tt_xor(void *result, const void *a, const void *b, uint32_t size);

/* In the record's body: a slot of its placement with this index. */
void tt_member_put(struct tt_encoder *out, uint32_t index, uint32_t content, uint32_t reference);

/* After its placements. False if the record is malformed. */
bool tt_packs_apply(struct tt_store *store, struct tt_record *record);

#endif
