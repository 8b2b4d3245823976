/* SPDX-License-Identifier: BSD-3-Clause */

/* The records that add and remove snapshots and views' pins. */

#ifndef TT_RECORDS_PIN_RECORDS_H
#define TT_RECORDS_PIN_RECORDS_H

#include "records/records.h"

/* For PIN and UNPIN. */
void tt_encode_pin(struct tt_encoder *out, const struct tt_volume *volume,
		   const struct tt_pin *pin);

/* SNAPSHOTS has one point and one name, and then an entry for each volume that gets them. */
#define TT_SNAPSHOTS_ENTRY_SIZE 10U
void tt_encode_snapshots(struct tt_encoder *out, struct tt_point point, const char *name);
void tt_encode_snapshots_entry(struct tt_encoder *out, const struct tt_volume *volume,
			       uint64_t expires);

/* It passes over a volume that has no room for a pin. For KEEP, each() is told of every entry, and
 * otherwise it is NULL. */
bool tt_apply_snapshots(struct tt_history *history, struct tt_decoder *in,
			void (*each)(const struct tt_volume *volume, void *arg), void *arg);

bool tt_pin_records_apply(struct tt_history *history, struct tt_record *record);

#endif
