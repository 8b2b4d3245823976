/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes the pages of journal records, straight from their owners' buffers. Pages that are adjacent
 * on the base go out as one request, however many records they came from.
 */

#ifndef TT_STORE_PAYLOAD_H
#define TT_STORE_PAYLOAD_H

#include "util/env.h"

#define TT_PAGE_WRITES 128U
#define TT_PAGES_PER_WRITE 64U

struct tt_frame;
struct tt_store;

struct tt_page_write {
	struct tt_media_io io;
	struct tt_frame *frame;
	uint64_t location;
	uint32_t page_count;
	bool retried;
	uint64_t sent_time;
	SLIST_ENTRY(tt_page_write) link;
	struct iovec iov[TT_PAGES_PER_WRITE];
	/* Where the frame names each page's location, in case it has to change. */
	uint8_t *placements[TT_PAGES_PER_WRITE];
};

struct tt_payload {
	struct tt_page_write writes[TT_PAGE_WRITES];
	SLIST_HEAD(, tt_page_write) free;
	uint32_t free_count;
	/* The write that is still growing, or NULL. */
	struct tt_page_write *open;
	struct tt_log_limit log_limit;
};

void tt_payload_init(struct tt_payload *payload);

/* Needs at most one free write. */
void tt_payload_add(struct tt_store *store, struct tt_frame *frame, void *page, uint64_t location,
		    uint8_t *placement);

void tt_payload_send(struct tt_store *store);

#endif
