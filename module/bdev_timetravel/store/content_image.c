/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/content_image.h"

#include "store/store.h"

/* A pack is saved as this plus its number of slots. */
#define PACK_CODE 128U

void
tt_contents_save(const struct tt_contents *contents, uint64_t *next, uint64_t end,
		 struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	for (; *next < end && tt_encoder_room(out) >= TT_SAVED_CONTENT_BYTES; ++*next) {
		const struct tt_content *content = tt_content(contents, *next);
		union tt_refcounts counts = tt_refcounts(contents, *next);

		tt_put(out, counts.form == TT_PACK ? PACK_CODE + counts.slots : counts.form, 1);
		tt_put(out, content->location, 4);
		tt_put(out, content->location == 0 ? 0 : content->crc, 4);
	}
	tt_record_end(out, header, TT_RECORD_CONTENTS);
}

bool
tt_contents_load(struct tt_contents *contents, struct tt_decoder *in)
{
	while (tt_decoder_left(in) > 0 && contents->highest < TT_MAX_CONTENT) {
		uint32_t id = tt_contents_add_id(contents), code = tt_get(in, 1);
		struct tt_content *content = tt_content(contents, id);
		union tt_refcounts counts = {.form = spdk_min(code, TT_PACK)};

		content->location = tt_get(in, 4);
		content->crc = tt_get(in, 4);
		if ((code >= TT_PACK && code <= PACK_CODE) ||
		    (code != TT_RAW && content->location == 0)) {
			return false;
		}
		counts.slots = code > PACK_CODE ? code - PACK_CODE : 0;
		tt_content_set_refcounts(contents, id, counts);
	}
	return tt_decoder_done(in);
}

bool
tt_content_link(struct tt_store *store, uint32_t id)
{
	struct tt_contents *contents = &store->contents;
	struct tt_content entry = *tt_content(contents, id);
	union tt_refcounts pack;

	if (tt_refcounts(contents, id).form != TT_PACKED) {
		return true;
	}
	if (entry.pack > contents->highest) {
		return false;
	}
	pack = tt_refcounts(contents, entry.pack);
	if (pack.form != TT_PACK || pack.members == pack.slots) {
		return false;
	}
	pack.members++;
	tt_content_set_refcounts(contents, entry.pack, pack);

	for (uint32_t height = 1, above = entry.reference; above != TT_ZERO_CONTENT; height++) {
		if (height > TT_MAX_CHAIN || !tt_content_exists(contents, above)) {
			return false;
		}
		tt_content_raise(contents, above, height);
		above = tt_content_reference(contents, above);
	}
	tt_content_hold(store, entry.reference, TT_DEPENDANT);
	return true;
}

bool
tt_content_settle(struct tt_store *store, uint32_t id)
{
	union tt_refcounts counts = tt_refcounts(&store->contents, id);

	if (counts.form == TT_PACKED) {
		return tt_is_referenced(counts);
	}
	if (!tt_is_referenced(counts)) {
		tt_content_free_id(&store->contents, id);
		return true;
	}
	return tt_segments_charge(store, tt_content(&store->contents, id)->location);
}
