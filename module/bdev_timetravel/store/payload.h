/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes the pages of journal records, straight from their owners' buffers. Pages that are adjacent
 * on the base form a run, which goes out as one request however many writes it came from.
 */

#ifndef TT_STORE_PAYLOAD_H
#define TT_STORE_PAYLOAD_H

#include "store/env.h"

#define TT_RUNS 128U
#define TT_RUN_PAGES 64U

struct tt_frame;
struct tt_store;

struct tt_run {
	struct tt_media_io io;
	struct tt_frame *frame;
	uint32_t location;
	uint32_t page_count;
	bool retried;
	uint64_t sent_time;
	SLIST_ENTRY(tt_run) link;
	struct iovec iov[TT_RUN_PAGES];
	/* Where the frame names each page's location, in case it has to change. */
	uint8_t *placements[TT_RUN_PAGES];
};

struct tt_payload {
	struct tt_run runs[TT_RUNS];
	SLIST_HEAD(, tt_run) free;
	uint32_t free_count;
	/* The run that is still growing, or NULL. */
	struct tt_run *open;
	struct tt_log_limit log_limit;
};

void tt_payload_init(struct tt_payload *payload);

/* Needs at most one free run. */
void tt_payload_add(struct tt_store *store, struct tt_frame *frame, void *page, uint32_t location,
		    uint8_t *placement);

void tt_payload_send(struct tt_store *store);

#endif
