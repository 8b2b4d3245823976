/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/survey.h"

#include "store/store.h"

#define WORD_BITS 64U

void
tt_survey_init(struct tt_survey *survey)
{
	*survey = (struct tt_survey){0};
	tt_sparse_init(&survey->rewritten, sizeof(uint64_t), (UINT64_C(1) << 41) / WORD_BITS);
}

void
tt_survey_fini(struct tt_survey *survey)
{
	tt_sparse_fini(&survey->rewritten);
}

void
tt_survey_start(struct tt_survey *survey, const struct tt_geometry *geometry, uint64_t start)
{
	survey->position = start;
	survey->end = start + tt_ring_blocks(geometry);
}

static void
note_placements(struct tt_survey *survey, const struct tt_store *store, struct tt_decoder *records)
{
	struct tt_record record;

	while (tt_record_get(records, &record, store->super.version)) {
		for (uint32_t i = 0; i < record.page_count; i++) {
			uint64_t location = tt_record_placement(&record, i).location;

			if (tt_location_is_valid(store, location)) {
				tt_bit_set(
					tt_sparse_ensure(&survey->rewritten, location / WORD_BITS),
					location % WORD_BITS, true);
			}
		}
	}
}

int
tt_survey_poll(struct tt_survey *survey, struct tt_scan *scan)
{
	struct tt_frame_header header;
	struct tt_decoder records;

	while (survey->position < survey->end) {
		int rc = tt_scan_frame(scan, survey->position, &header, &records);

		if (rc == 0) {
			note_placements(survey, scan->store, &records);
			survey->mark = spdk_max(survey->mark, header.flushed);
			survey->position += tt_frame_blocks(&header);
		}
		if (rc == 0 || rc == -EINPROGRESS) {
			return -EINPROGRESS;
		}
		survey->position++;
	}
	return 0;
}

bool
tt_survey_saw(const struct tt_survey *survey, uint64_t location)
{
	const uint64_t *word = tt_sparse_find(&survey->rewritten, location / WORD_BITS);

	return word != NULL && tt_bit(word, location % WORD_BITS);
}
