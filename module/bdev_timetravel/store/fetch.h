/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads contents and checks them, on any thread and without a lock. Each page's segment counts the
 * read, so that the owner does not reuse the segment under it.
 */

#ifndef TT_STORE_FETCH_H
#define TT_STORE_FETCH_H

#include "store/geometry.h"

struct tt_store;

struct tt_fetch_page {
	void *buffer;
	uint32_t location;
	uint32_t crc;
};

struct tt_fetch {
	struct tt_store *store;
	void (*done)(struct tt_fetch *fetch, int status);
	uint32_t page_count;
	uint32_t pending;
	int status;
	struct tt_fetch_page pages[TT_MAX_IO_PAGES];
	struct iovec iov[TT_MAX_IO_PAGES];
	struct tt_media_io ios[TT_MAX_IO_PAGES];
};

/*
 * Off the owner thread this fails if the content has just moved or expired. There the id may even
 * have been reused, so the caller must check afterwards that it is still the one it wants.
 */
bool tt_fetch_add(struct tt_fetch *fetch, uint32_t content, void *buffer);

void tt_fetch_cancel(struct tt_fetch *fetch);

/* Calls done() with 0 or -EIO; at once if there is no page to read. */
void tt_fetch_start(struct tt_fetch *fetch, struct tt_media *media);

#endif
