/* SPDX-License-Identifier: BSD-3-Clause */

/* The records of a replica: its stamps, and what it remembers of its streams. */

#ifndef TT_RECORDS_REPLICA_RECORDS_H
#define TT_RECORDS_REPLICA_RECORDS_H

#include "index/volume.h"
#include "store/record.h"

/*
 * STAMP has the source's seq and time, and then an entry for each volume. With TT_STAMP_NONE, a
 * volume gets a stamp only if it is unsettled.
 */
#define TT_STAMP_ENTRY_SIZE 3U
void tt_encode_stamp(struct tt_encoder *out, const struct tt_history *history, uint64_t source_seq,
		     int64_t wall);
void tt_encode_stamp_entry(struct tt_encoder *out, const struct tt_volume *volume,
			   enum tt_stamp_kind kind);
void tt_encode_binding(struct tt_encoder *out, const struct tt_volume *volume,
		       const struct tt_binding *binding);

/* For a checkpoint. */
void tt_replica_save(const struct tt_volume *volume, struct tt_encoder *out);
bool tt_replica_records_apply(struct tt_history *history, struct tt_record *record);

#endif
