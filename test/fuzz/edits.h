/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A fuzzer's input is read as edits of the specimen's records, rather than as the records. So the
 * empty input is a sound store, and nearly every other gets past the framing.
 */

#ifndef TT_FUZZ_EDITS_H
#define TT_FUZZ_EDITS_H

#include "store/record.h"

#define MAX_RECORDS 512U
#define MAX_RECORD_SIZE 2048U

struct records {
	struct record {
		uint16_t type;
		uint16_t page_count;
		/* Of the placements and the body. */
		uint32_t size;
		uint8_t bytes[MAX_RECORD_SIZE];
	} entries[MAX_RECORDS];
	uint32_t count;
	uint32_t placement_size;
};

void records_add(struct records *records, struct tt_decoder in, uint32_t format);
void records_edit(struct records *records, struct tt_decoder *input);

/* Puts as many as fit, from *next on. */
void records_put(const struct records *records, uint32_t *next, struct tt_encoder *out);

/* Takes one edit from the input: a byte is set or stepped, or a field is filled. */
void bytes_edit(uint8_t *bytes, size_t size, struct tt_decoder *input);

#endif
