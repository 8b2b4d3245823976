/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One edit of the seal of a volume's oldest batch. It lists the batch's changes, and puts its
 * versions in the map. What those displace goes to the newest layer, or is released if nothing
 * needs it. For a bulk change, which has to look each version up, this is called the fill.
 */

#ifndef TT_UPKEEP_SEAL_H
#define TT_UPKEEP_SEAL_H

#include "upkeep/edit.h"

struct tt_sealer {
	struct tt_edit *edit;
	const struct tt_batch *batch;
	struct tt_rewriter *map;
	struct tt_rewriter *layer;
	struct tt_rewriter *changes;
	/* The change that is still growing, unless its count is 0. */
	struct tt_change change;
	/* The next few keys of the recent changes. */
	const uint64_t *keys;
	uint32_t key_count;
	/* In a fill: how many pages were looked at, and whether the last stayed as it was. */
	uint64_t looked;
	bool may_skip;
};

/* The batch must be closed. */
void tt_seal_begin(struct tt_sealer *sealer, struct tt_edit *edit);

/* 0 once the edit is built. It fails as a cursor does, if it could not get anywhere. */
int tt_seal_poll(struct tt_sealer *sealer);

/* Whether the volume's last layer is still being added to. */
bool tt_seal_has_layer(const struct tt_volume *volume);

#endif
