/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads a store of format 1. Its checkpoint and its journal are loaded into the old index, which is
 * all in RAM, and that is then converted to batches and runs. Nothing here writes.
 *
 * This folder is frozen. Format 1 logged how much work to do, and not its effects, so a replay must
 * repeat exactly what the first release did. The other headers here are for this folder alone.
 */

#ifndef TT_FORMAT1_FORMAT1_H
#define TT_FORMAT1_FORMAT1_H

#include "space/space.h"
#include "store/record.h"

struct tt_old_index;

/* Applies a record that is the same in both formats. */
typedef bool tt_shared_applier(struct tt_store *store, struct tt_record *record);

struct tt_old_index *tt_format1_start(struct tt_space *space, tt_shared_applier *apply_shared);
/* It may be NULL. */
void tt_format1_free(struct tt_old_index *old);

/* These mean what the members of a tt_store_client do. */
bool tt_format1_apply(struct tt_old_index *old, struct tt_record *record);
bool tt_format1_is_saved(uint16_t type);
int tt_format1_after_checkpoint(struct tt_old_index *old);
/* Once it has returned 0, the history has everything, and the old index can be freed. */
int tt_format1_convert(struct tt_old_index *old);

#endif
