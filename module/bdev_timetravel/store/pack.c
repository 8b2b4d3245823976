/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/pack.h"

#include "store/store.h"

#include <lzf.h>

typedef uint64_t lane_pair __attribute__((vector_size(16), aligned(1), may_alias));

void
tt_slot_put(struct tt_encoder *out, const struct tt_slot *slot)
{
	tt_put(out, slot->content, 4);
	tt_put(out, slot->reference, 4);
	tt_put(out, slot->crc, 4);
	tt_put(out, slot->size, 2);
	tt_put_bytes(out, slot->bytes, slot->size);
}

bool
tt_slot_get(struct tt_decoder *in, struct tt_slot *slot)
{
	slot->content = tt_get(in, 4);
	slot->reference = tt_get(in, 4);
	slot->crc = tt_get(in, 4);
	slot->size = tt_get(in, 2);
	slot->bytes = in->next;
	if (in->overrun || slot->size == 0 || slot->size > tt_decoder_left(in)) {
		return false;
	}
	in->next += slot->size;
	return true;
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

void
tt_member_put(struct tt_encoder *out, uint32_t index, uint32_t content, uint32_t reference)
{
	tt_put(out, index, 1);
	tt_put(out, content, 4);
	tt_put(out, reference, 4);
}

static bool
is_needed(const struct tt_contents *contents, uint32_t id)
{
	return tt_content_exists(contents, id) && tt_is_referenced(tt_refcounts(contents, id));
}

/* No cycle can form through a reference that stands alone, or that it already depends on. */
static bool
may_refer(const struct tt_contents *contents, uint32_t id, uint32_t reference)
{
	if (reference == TT_ZERO_CONTENT) {
		return true;
	}
	if (reference == id || !is_needed(contents, reference)) {
		return false;
	}
	if (tt_content_reference(contents, reference) == TT_ZERO_CONTENT) {
		return true;
	}
	while (id != TT_ZERO_CONTENT && id != reference) {
		id = tt_content_reference(contents, id);
	}
	return id == reference;
}

/* Either content may have expired or been packed since it was read. Then its slot is born dead. */
static bool
add_member(struct tt_store *store, uint32_t pack_id, uint32_t id, uint32_t reference)
{
	struct tt_contents *contents = &store->contents;
	union tt_refcounts pack = tt_refcounts(contents, pack_id);
	bool joins;

	if (id == TT_ZERO_CONTENT || pack.form != TT_PACK || pack.slots > TT_MAX_PACK_SLOTS) {
		return false;
	}
	joins = is_needed(contents, id) && may_refer(contents, id, reference);
	contents->refusals += !joins && is_needed(contents, id);
	pack.slots++;
	pack.members += joins;
	tt_content_set_refcounts(contents, pack_id, pack);
	if (joins) {
		if (reference != TT_ZERO_CONTENT) {
			tt_content_hold(store, reference, TT_DEPENDANT);
			tt_content_raise(contents, reference,
					 tt_refcounts(contents, id).height + 1U);
		}
		tt_content_reshape(store, id, TT_PACKED,
				   (struct tt_content){.pack = pack_id, .reference = reference});
	}
	return true;
}

/* Until all have joined, each pack holds itself, with a slot that it does not have. */
static void
hold_pack(struct tt_store *store, uint32_t id, bool hold)
{
	union tt_refcounts pack = tt_refcounts(&store->contents, id);

	pack.form = TT_PACK;
	pack.members += hold ? 1 : -1;
	pack.slots += hold ? 1 : -1;
	tt_content_set_refcounts(&store->contents, id, pack);
	if (pack.members == 0) {
		tt_content_discard(store, id);
	}
}

bool
tt_packs_apply(struct tt_store *store, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	uint32_t packs[TT_MAX_IO_PAGES];

	for (uint32_t i = 0; i < record->page_count; i++) {
		packs[i] = tt_placement_get(record->placements, i).content;
		if (tt_refcounts(&store->contents, packs[i]).form == TT_PACK) {
			return false;
		}
		hold_pack(store, packs[i], true);
	}
	while (tt_decoder_left(in) > 0) {
		uint32_t index = tt_get(in, 1), id = tt_get(in, 4), reference = tt_get(in, 4);

		if (in->overrun || index >= record->page_count ||
		    !add_member(store, packs[index], id, reference)) {
			return false;
		}
		store->checkpoint.work++;
	}
	for (uint32_t i = 0; i < record->page_count; i++) {
		hold_pack(store, packs[i], false);
	}
	return true;
}
