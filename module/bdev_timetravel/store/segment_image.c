/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/segment_image.h"

#include "store/store.h"

void
tt_segments_save(const struct tt_store *store, uint32_t *next, struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	tt_put(out, *next, 4);
	for (; *next < store->segments.end && out->next - header < TT_BLOCK_SIZE; ++*next) {
		const struct tt_segment *segment = tt_segment(&store->segments, *next);

		tt_put(out, segment->erases, 4);
		tt_put(out,
		       segment->unsafe_pages > 0 || segment->is_scrubbed ||
			       segment->state == TT_SEGMENT_OPEN ||
			       segment->doubt == TT_LIKELY_UNSAFE,
		       1);
	}
	tt_record_end(out, header, TT_RECORD_SEGMENTS);
}

bool
tt_segments_load(struct tt_store *store, struct tt_decoder *in)
{
	uint32_t index = tt_get(in, 4);

	for (; tt_decoder_left(in) > 0 && index >= store->super.geometry.first_segment &&
	       index < store->segments.end;
	     index++) {
		struct tt_segment *segment = tt_segment(&store->segments, index);

		tt_wear_set_erases(store, segment, tt_get(in, 4));
		if (tt_get(in, 1) != 0) {
			tt_segment_set_doubt(store, segment, TT_LIKELY_UNSAFE);
		}
	}
	return tt_decoder_done(in);
}

void
tt_segments_replay(struct tt_store *store, uint64_t location, bool places)
{
	if (!tt_location_is_valid(store, location)) {
		return;
	}
	tt_segment_set_doubt(store, tt_segment_of(&store->segments, location), TT_LIKELY_UNSAFE);
	if (places && location % store->segments.pages_each == 0) {
		tt_wear_count_erase(store, tt_segment_of(&store->segments, location));
	}
}
