/* SPDX-License-Identifier: BSD-3-Clause */

/* What a checkpoint says of each segment, and what a replay adds: its erases, and any doubt. */

#ifndef TT_STORE_SEGMENT_IMAGE_H
#define TT_STORE_SEGMENT_IMAGE_H

#include "store/record.h"

struct tt_store;

/* One record's worth from *next on. */
void tt_segments_save(const struct tt_store *store, uint32_t *next, struct tt_encoder *out);
bool tt_segments_load(struct tt_store *store, struct tt_decoder *in);

/* For each page that a replayed record places, and each that it frees. */
void tt_segments_replay(struct tt_store *store, uint64_t location, bool places);

#endif
