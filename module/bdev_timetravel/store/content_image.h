/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of contents in a checkpoint, and how a load rebuilds what is not saved of it. */

#ifndef TT_STORE_CONTENT_IMAGE_H
#define TT_STORE_CONTENT_IMAGE_H

#include "store/contents.h"

/* One record's worth from *next on, up to end. */
void tt_contents_save(const struct tt_contents *contents, uint64_t *next, uint64_t end,
		      struct tt_encoder *out);
bool tt_contents_load(struct tt_contents *contents, struct tt_decoder *in);

/* After the checkpoint, for each id: holds its pack and its reference. False if they are wrong. */
bool tt_content_link(struct tt_store *store, uint32_t id);

/* After replay, for each id: frees it, or charges its segment. False if its place is wrong. */
bool tt_content_settle(struct tt_store *store, uint32_t id);

#endif
