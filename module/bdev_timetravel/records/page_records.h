/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The records that change pages. Each takes a seq, and must be appended in the poll that encodes
 * it.
 */

#ifndef TT_RECORDS_PAGE_RECORDS_H
#define TT_RECORDS_PAGE_RECORDS_H

#include "records/records.h"

/* The whole body of a write or a trim, and the start of a rollback's or a copy's. */
void tt_encode_change(struct tt_encoder *out, const struct tt_volume *volume,
		      const struct tt_extent *extent);

#define TT_MAX_RANGES_BODY 4096U

void tt_encode_ranges(struct tt_encoder *out, const struct tt_bulk *bulk);

bool tt_apply_write(struct tt_history *history, struct tt_record *record);

/* For a frame that is about to be replayed. It changes nothing, and skips what is malformed. */
void tt_prefetch_writes(const struct tt_history *history, struct tt_decoder records);

/* A trim, a copy or a rollback. */
bool tt_apply_extent(struct tt_records *records, struct tt_record *record);

bool tt_apply_ranges(struct tt_records *records, struct tt_record *record);

/*
 * Unlike the others, a purge takes no seq. It removes the contents of the versions that it lists.
 */
bool tt_apply_purge(struct tt_history *history, struct tt_decoder *in);

#endif
