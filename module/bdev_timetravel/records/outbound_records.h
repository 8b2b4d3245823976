/* SPDX-License-Identifier: BSD-3-Clause */

/* The records of a source: its followers, its transfers' pins, its shortcuts, and purges' notes. */

#ifndef TT_RECORDS_OUTBOUND_RECORDS_H
#define TT_RECORDS_OUTBOUND_RECORDS_H

#include "index/volume.h"
#include "store/record.h"

/* FOLLOWER has a name, and then an entry for each volume. Without a follower, it loses that one. */
#define TT_FOLLOWER_ENTRY_SIZE 35U
void tt_encode_follower_entry(struct tt_encoder *out, const struct tt_volume *volume,
			      const struct tt_follower *follower);
/* NULL if there is none. */
struct tt_follower *tt_follower_find(const struct tt_volume *volume, const char *name);

/*
 * TRANSFER has a pin's name and expiry, and then an entry for each volume. The volume loses its pin
 * of that name, or with an empty name those of all transfers. Unless the seq is 0 it gets a new
 * one.
 */
#define TT_TRANSFER_ENTRY_SIZE 16U
void tt_encode_transfer(struct tt_encoder *out, const char *name, uint64_t expires);
void tt_encode_transfer_entry(struct tt_encoder *out, const struct tt_volume *volume,
			      struct tt_point point);

/* Drops the request with this serial, if there is one. With a doom, it then adds a note or a
 * request. */
void tt_encode_purge_note(struct tt_encoder *out, const struct tt_volume *volume, uint64_t drops,
			  bool is_request, const struct tt_doom *doom);
const struct tt_purge_note *tt_purge_note_find(const struct tt_purge_notes *notes, uint64_t serial);

/* For a bulk change that is being applied. Only some make a shortcut. */
void tt_shortcut_note(const struct tt_bulk *bulk);

/* For a checkpoint. */
void tt_outbound_save(const struct tt_volume *volume, struct tt_encoder *out);
bool tt_outbound_records_apply(struct tt_history *history, struct tt_record *record);

#endif
