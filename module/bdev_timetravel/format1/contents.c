/* SPDX-License-Identifier: BSD-3-Clause */

/* Contents, whose ids were used again, and the packs that were contents too. */

#include "format1/old_index.h"
#include "store/pack.h"
#include "store/segment_image.h"

/* Ids were handed out in order, so a record's can be ahead only by what was in flight. */
#define MAX_ID_LEAP 65536U
/* A pack is saved as this plus its number of slots. */
#define PACK_CODE 128U

static bool
is_stored(const struct tt_old_index *old, uint32_t id)
{
	return id - 1 < old->highest && tt_old_content(old, id)->location != 0 &&
	       tt_old_content(old, id)->form != TT_OLD_PACK_OF_DELTAS;
}

bool
tt_old_content_exists(const struct tt_old_index *old, uint32_t id)
{
	return id == 0 || id == TT_OLD_PURGED || id == TT_OLD_GAP || is_stored(old, id);
}

static uint32_t
reference_of(const struct tt_old_index *old, uint32_t id)
{
	return tt_old_content(old, id)->form == TT_OLD_DELTA ? tt_old_content(old, id)->reference :
							       0;
}

void
tt_old_hold(struct tt_old_index *old, uint32_t id)
{
	if (tt_old_has_data(id)) {
		tt_old_content(old, id)->holders++;
	}
}

/* Lets go of the page or the slot. Returns the reference, which is the caller's to release. */
static uint32_t
vacate(struct tt_old_index *old, struct tt_old_content content)
{
	struct tt_old_content *pack =
		content.form == TT_OLD_DELTA ? tt_old_content(old, content.pack) : NULL;

	if (pack == NULL) {
		tt_segments_replay(&old->history->store, content.location, false);
		return 0;
	}
	if (--pack->holders == 0) {
		tt_segments_replay(&old->history->store, pack->location, false);
		*pack = (struct tt_old_content){0};
	}
	return content.reference;
}

void
tt_old_release(struct tt_old_index *old, uint32_t id)
{
	while (tt_old_has_data(id) && --tt_old_content(old, id)->holders == 0) {
		struct tt_old_content content = *tt_old_content(old, id);

		*tt_old_content(old, id) = (struct tt_old_content){0};
		id = vacate(old, content);
	}
}

static void
reshape(struct tt_old_index *old, uint32_t id, struct tt_old_content shape)
{
	struct tt_old_content before = *tt_old_content(old, id);

	shape.holders = before.holders;
	*tt_old_content(old, id) = shape;
	tt_old_release(old, vacate(old, before));
}

/* If the content expired or changed its form while its copy was on the way, the copy is dropped. */
static void
move(struct tt_old_index *old, struct tt_placement placement, bool unpacks)
{
	const struct tt_old_content *content = tt_old_content(old, placement.content);

	if (content->location == 0 || (content->form == TT_OLD_DELTA) != unpacks) {
		tt_segments_replay(&old->history->store, placement.location, false);
		return;
	}
	reshape(old, placement.content,
		(struct tt_old_content){.location = placement.location,
					.crc = placement.crc,
					.form = unpacks ? TT_OLD_RAW : content->form});
}

bool
tt_old_place(struct tt_old_index *old, const struct tt_record *record)
{
	for (uint32_t i = 0; i < record->page_count; i++) {
		struct tt_placement placement = tt_record_placement(record, i);

		if (!tt_old_has_data(placement.content) ||
		    placement.content > (uint64_t)old->highest + MAX_ID_LEAP ||
		    !tt_location_is_valid(&old->history->store, placement.location)) {
			return false;
		}
		while (old->highest < placement.content) {
			tt_sparse_ensure(&old->contents, ++old->highest);
		}
		tt_segments_replay(&old->history->store, placement.location, true);
		if (record->type == TT_OLD_MOVE || record->type == TT_OLD_UNPACK) {
			move(old, placement, record->type == TT_OLD_UNPACK);
		} else if (tt_old_content(old, placement.content)->holders > 0) {
			return false;
		} else {
			*tt_old_content(old, placement.content) = (struct tt_old_content){
				.location = placement.location, .crc = placement.crc};
		}
	}
	return true;
}

static bool
is_needed(const struct tt_old_index *old, uint32_t id)
{
	return is_stored(old, id) && tt_old_content(old, id)->holders > 0;
}

/* No cycle can form through a reference that stands alone, or that it already depends on. */
static bool
may_refer(const struct tt_old_index *old, uint32_t id, uint32_t reference)
{
	if (reference == 0) {
		return true;
	}
	if (reference == id || !is_needed(old, reference)) {
		return false;
	}
	if (reference_of(old, reference) == 0) {
		return true;
	}
	while (id != 0 && id != reference) {
		id = reference_of(old, id);
	}
	return id == reference;
}

bool
tt_old_apply_pack(struct tt_old_index *old, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;

	/* Until all have joined, each pack holds itself. */
	for (uint32_t i = 0; i < record->page_count; i++) {
		struct tt_old_content *pack =
			tt_old_content(old, tt_record_placement(record, i).content);

		if (pack->holders++ > 0) {
			return false;
		}
		pack->form = TT_OLD_PACK_OF_DELTAS;
	}
	while (tt_decoder_left(in) > 0) {
		uint32_t index = tt_get(in, 1), id = tt_get(in, 4), reference = tt_get(in, 4), pack;

		if (in->overrun || index >= record->page_count || id == 0) {
			return false;
		}
		pack = tt_record_placement(record, index).content;
		/* Either content may have expired or been packed since it was read. */
		if (is_needed(old, id) && may_refer(old, id, reference)) {
			tt_old_hold(old, pack);
			tt_old_hold(old, reference);
			reshape(old, id,
				(struct tt_old_content){.pack = pack,
							.reference = reference,
							.form = TT_OLD_DELTA});
		}
		old->history->store.checkpoint.work++;
	}
	for (uint32_t i = 0; i < record->page_count; i++) {
		tt_old_release(old, tt_record_placement(record, i).content);
	}
	return true;
}

bool
tt_old_load_contents(struct tt_old_index *old, struct tt_decoder *in)
{
	while (tt_decoder_left(in) > 0 && old->highest < TT_OLD_MAX_CONTENT) {
		struct tt_old_content *content = tt_sparse_ensure(&old->contents, ++old->highest);
		uint32_t code = tt_get(in, 1);

		content->form = spdk_min(code, (uint32_t)TT_OLD_PACK_OF_DELTAS);
		content->location = tt_get(in, 4);
		content->crc = tt_get(in, 4);
		if ((code >= TT_OLD_PACK_OF_DELTAS && code <= PACK_CODE) ||
		    (code != TT_OLD_RAW && content->location == 0)) {
			return false;
		}
	}
	return true;
}

static bool
link_delta(struct tt_old_index *old, const struct tt_old_content *delta)
{
	if (delta->pack > old->highest ||
	    tt_old_content(old, delta->pack)->form != TT_OLD_PACK_OF_DELTAS) {
		return false;
	}
	for (uint32_t height = 1, above = delta->reference; above != 0;
	     height++, above = reference_of(old, above)) {
		if (height > TT_MAX_CHAIN || !is_stored(old, above)) {
			return false;
		}
	}
	tt_old_hold(old, delta->pack);
	tt_old_hold(old, delta->reference);
	return true;
}

int
tt_format1_after_checkpoint(struct tt_old_index *old)
{
	for (uint32_t work = 0; old->linked < old->highest; work++) {
		const struct tt_old_content *content = tt_old_content(old, old->linked + 1);

		if (work == old->history->store.env->slice) {
			return -EINPROGRESS;
		}
		if (content->form == TT_OLD_DELTA && !link_delta(old, content)) {
			return -EILSEQ;
		}
		old->linked++;
	}
	old->is_in_journal = true;
	return 0;
}
