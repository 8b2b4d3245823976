/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * History's part of a checkpoint. What is small is encoded at the cut. Versions and changes are
 * walked afterwards, in slices, leaving out those that came after it.
 */

#ifndef TT_RECORDS_IMAGE_H
#define TT_RECORDS_IMAGE_H

#include "store/record.h"

struct tt_records;
struct tt_volume;

struct tt_image {
	/* The layers above add records of their own at the cut, of at most so many bytes. */
	void (*save_more)(struct tt_records *records, struct tt_encoder *out);
	uint64_t more_bytes;
	uint64_t seq;
	uint8_t *small;
	struct tt_decoder small_left;
	/* Where the walk is: a page and its next version, then an index into the changes. */
	struct tt_volume *volume;
	uint64_t page;
	uint32_t version;
	uint64_t change;
	uint64_t guard;
};

/* Cuts a checkpoint when one is due and nothing is half applied. */
bool tt_image_poll(struct tt_records *records);

bool tt_image_save(struct tt_records *records, struct tt_encoder *out);

/* For the records that only checkpoints have. */
bool tt_image_load(struct tt_records *records, struct tt_record *record);

/* The most bytes that it would take with this many more versions. */
uint64_t tt_image_bound(const struct tt_records *records, uint64_t more_versions);

#endif
