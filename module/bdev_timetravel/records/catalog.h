/* SPDX-License-Identifier: BSD-3-Clause */

/* The records that say which volumes there are: their names, groups, sizes, origins, loans and
 * attributes.
 */

#ifndef TT_RECORDS_CATALOG_H
#define TT_RECORDS_CATALOG_H

#include "index/volume.h"
#include "store/record.h"

void tt_encode_resize(struct tt_encoder *out, const struct tt_volume *volume, uint64_t size);
/* What follows the seq in ADD_VOLUME, and for each clone in GROUP_CLONE. The source is NULL unless
 * it is a clone. */
void tt_encode_new_volume(struct tt_encoder *out, uint32_t id, const struct tt_volume_info *info,
			  const struct tt_volume *source, struct tt_point at);
void tt_encode_attributes(struct tt_encoder *out, const struct tt_volume *volume,
			  const struct tt_attribute_change *change);

/* Adds the volume whose id and description follow. NULL if they describe no new one. */
struct tt_volume *tt_decode_new_volume(struct tt_history *history, struct tt_decoder *in,
				       struct tt_point created);

/* For a checkpoint: all that is small about a volume. */
void tt_catalog_save(const struct tt_volume *volume, struct tt_encoder *out);

/* An upper bound on that, for all volumes. */
uint64_t tt_catalog_bound(const struct tt_history *history);

bool tt_catalog_apply(struct tt_history *history, struct tt_record *record);

#endif
