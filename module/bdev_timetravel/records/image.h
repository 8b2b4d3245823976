/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * History's part of a checkpoint. What is small is encoded at the cut. Groups and recent changes
 * are walked afterwards, in slices. No edit is committed meanwhile, and later changes are left out.
 */

#ifndef TT_RECORDS_IMAGE_H
#define TT_RECORDS_IMAGE_H

#include "store/record.h"

struct tt_history;
struct tt_records;
struct tt_volume;

struct tt_image {
	/* The layers above add records of their own at the cut, of at most so many bytes. */
	void (*save_more)(struct tt_records *records, struct tt_encoder *out);
	uint64_t more_bytes;
	uint8_t *small;
	struct tt_decoder small_left;
	/* Where the walk is: a table and a group; then a batch, a place in its list, and a key. */
	struct tt_volume *volume;
	uint32_t table;
	uint32_t group;
	uint32_t batch;
	uint32_t place;
	uint64_t key;
};

/* Cuts a checkpoint now; or when one is due. */
void tt_image_cut(struct tt_records *records);
bool tt_image_poll(struct tt_records *records);

bool tt_image_save(struct tt_records *records, struct tt_encoder *out);

/* For the records that only checkpoints have. */
bool tt_image_load(struct tt_records *records, struct tt_record *record);

/* After the last of them: whether nothing that they promised is missing. */
bool tt_image_is_whole(const struct tt_history *history);

/* The most bytes that it takes now, if the batches take at least so many. */
uint64_t tt_image_bound(const struct tt_records *records, uint64_t batch_bytes);

#endif
