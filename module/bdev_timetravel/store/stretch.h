/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads a stretch of a segment in one request, and checks it without the index: the pages that one
 * of a run's sums covers are read together, and must add up to it. The cleaner, the scrubber and
 * the verifier all go through segments this way.
 */

#ifndef TT_STORE_STRETCH_H
#define TT_STORE_STRETCH_H

#include "store/journal.h"

struct tt_stretch {
	/* TT_MAX_IO_SIZE bytes that the media can transfer. */
	uint8_t *buffer;
	struct tt_transfer transfer;
	uint64_t location;
	uint32_t page_count;
	/* Each page's content, or 0; and once it is checked, its CRC. */
	uint64_t ids[TT_MAX_IO_PAGES];
	uint32_t crcs[TT_MAX_IO_PAGES];
};

/* Finds the segment's next stretch from *next on, and moves that past it. False if there is none.
 */
bool tt_stretch_find(struct tt_stretch *stretch, const struct tt_store *store,
		     const struct tt_segment *segment, uint64_t *next);
void tt_stretch_read(struct tt_stretch *stretch, struct tt_store *store);

/*
 * Once the read has ended. It takes out the contents that are in doubt, and returns a bit for each
 * of their pages. Those that the base failed to give back are reported as suspects.
 */
uint64_t tt_stretch_check(struct tt_stretch *stretch, struct tt_store *store);

/* Also takes out a content that has gone or moved since it was found. */
bool tt_stretch_has(struct tt_stretch *stretch, const struct tt_store *store, uint32_t index);

/*
 * Logs the move of the pages that have a bit, and takes them out. The commit's stream, channel and
 * done() must be set. False if the journal has no room.
 */
bool tt_stretch_move(struct tt_stretch *stretch, struct tt_store *store, uint64_t pages,
		     struct tt_commit *commit);

#endif
