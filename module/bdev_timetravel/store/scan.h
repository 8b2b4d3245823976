/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds where the journal ends: at the first frame that is missing or torn, or whose pages are.
 * journal.h says how marks tell such a torn tail from damage.
 */

#ifndef TT_STORE_SCAN_H
#define TT_STORE_SCAN_H

#include "store/frame.h"

struct tt_store;

enum tt_scan_stage {
	TT_SCAN_FOLLOWING,
	/* Past the first bad frame, for a mark that covers it. */
	TT_SCAN_LOOKING_AHEAD,
	TT_SCAN_CHECKING_PAGES,
};

struct tt_scan {
	struct tt_store *store;
	enum tt_scan_stage stage;
	uint64_t position;
	uint64_t mark;
	uint64_t end;
	/*
	 * The end of the last frame seen, whole or torn. Past `end`, it is a tail that is dropped.
	 */
	uint64_t tail_end;

	/* The blocks of the journal that were read last. */
	uint8_t *window;
	uint64_t window_position;
	uint32_t window_blocks;
	struct tt_transfer window_read;
	/*
	 * After a window could not be read, each read up to this position takes only one frame, so
	 * that no more is lost than must be.
	 */
	uint64_t careful_until;

	/* The frame whose pages are being checked. */
	struct tt_placement *placements;
	uint32_t placement_count;
	uint32_t checked;
	uint32_t reading;
	uint32_t frame_blocks;
	uint8_t *pages;
	struct tt_transfer page_read;
};

int tt_scan_init(struct tt_scan *scan, struct tt_store *store, uint64_t start);
void tt_scan_fini(struct tt_scan *scan);

/* -EINPROGRESS until scan->end is known. After a failure, the frames before it are still sound. */
int tt_scan_poll(struct tt_scan *scan, struct tt_error *error);

/*
 * The frame at a position, valid until the next call. -EINPROGRESS while it is being read, -EILSEQ
 * if there is none, and -EIO if the read failed.
 */
int tt_scan_frame(struct tt_scan *scan, uint64_t position, struct tt_frame_header *header,
		  struct tt_decoder *records);

#endif
