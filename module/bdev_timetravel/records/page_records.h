/* SPDX-License-Identifier: BSD-3-Clause */

/* The records that change pages. Each takes a seq, and must be appended in the poll that encodes
 * it. */

#ifndef TT_RECORDS_PAGE_RECORDS_H
#define TT_RECORDS_PAGE_RECORDS_H

#include "index/bulk.h"
#include "records/records.h"

#define TT_MAX_VERSION_SIZE 27U
#define TT_MAX_CHANGE_BODY (TT_SMALL_BODY + TT_MAX_LISTED_PAGES * TT_MAX_VERSION_SIZE)

/* It may end in a bit for each page that was read. */
void tt_encode_write(struct tt_encoder *out, const struct tt_volume *volume, uint64_t page);

static inline bool
tt_guard_bit(const uint8_t *bits, uint64_t index)
{
	return bits != NULL && (bits[index / 8] >> index % 8 & 1);
}

/*
 * Looks their contents up, and fails as a cursor does. The plan's edges are the record's pages. For
 * a plan with one range, `guards` may have a bit for each page of it that was read.
 */
int tt_encode_versions(struct tt_encoder *out, const struct tt_bulk *plan,
		       struct tt_listing *listing, const uint8_t *guards);

/* The same record, for versions of a form that has no data. */
void tt_encode_empty_versions(struct tt_encoder *out, const struct tt_volume *volume,
			      const struct tt_listing *listing, enum tt_form form);
/* It makes at most so many versions. */
void tt_encode_bulk(struct tt_encoder *out, const struct tt_bulk *plan, uint64_t versions);

/* For each volume of a group's rollback, after tt_encode_next_seq(). */
void tt_encode_member_rollback(struct tt_encoder *out, const struct tt_bulk *plan,
			       uint64_t versions);

bool tt_apply_group_rollback(struct tt_history *history, struct tt_decoder *in);
bool tt_apply_write(struct tt_history *history, struct tt_record *record);
bool tt_apply_versions(struct tt_history *history, struct tt_record *record);
bool tt_apply_bulk(struct tt_history *history, struct tt_record *record);

/* For checkpoints. The second is NULL if what follows is malformed. */
void tt_bulk_save(const struct tt_batch *batch, struct tt_encoder *out);
struct tt_batch *tt_bulk_load(struct tt_volume *volume, struct tt_decoder *in);

#endif
