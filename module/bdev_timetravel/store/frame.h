/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A frame is one journal write: a header and records, padded to whole blocks. A position counts the
 * blocks written since the store was made, so a frame from an earlier lap of the ring never fits.
 */

#ifndef TT_STORE_FRAME_H
#define TT_STORE_FRAME_H

#include "store/record.h"
#include "store/superblock.h"

#define TT_FRAME_BLOCKS 4U
#define TT_FRAME_SIZE ((size_t)TT_FRAME_BLOCKS * TT_BLOCK_SIZE)
#define TT_FRAME_HEADER_SIZE 56U

struct tt_frame_header {
	/* With the header, without the padding. */
	uint32_t size;
	uint64_t load;
	uint64_t position;
	/*
	 * The mark (journal.h): all frames before this position, and their pages, had been flushed.
	 */
	uint64_t flushed;
};

void tt_frame_seal(void *frame, const struct tt_superblock *super,
		   const struct tt_frame_header *header);

/* Whether these TT_FRAME_SIZE bytes start with a sound frame for this position. */
bool tt_frame_parse(const void *frame, const struct tt_superblock *super, uint64_t position,
		    struct tt_frame_header *header);

/*
 * After tt_frame_parse() has failed: whether the header is right, so that the frame is a torn one.
 */
static inline bool
tt_frame_was_begun(const struct tt_superblock *super, uint64_t position,
		   const struct tt_frame_header *header)
{
	return header->position == position && header->load == super->load;
}

static inline uint32_t
tt_frame_blocks(const struct tt_frame_header *header)
{
	return SPDK_CEIL_DIV(header->size, TT_BLOCK_SIZE);
}

static inline struct tt_decoder
tt_frame_records(const uint8_t *frame, const struct tt_frame_header *header)
{
	return tt_decoder(frame + TT_FRAME_HEADER_SIZE, header->size - TT_FRAME_HEADER_SIZE);
}

/* No frame starts in the journal's last blocks. They hold the end of one, so that none wraps. */
static inline uint32_t
tt_ring_blocks(const struct tt_geometry *geometry)
{
	return geometry->journal_blocks - TT_FRAME_BLOCKS;
}

static inline uint64_t
tt_frame_offset(const struct tt_geometry *geometry, uint64_t position)
{
	return geometry->journal_offset + position % tt_ring_blocks(geometry) * TT_BLOCK_SIZE;
}

/* The most blocks that are ever unflushed, which bounds what a power cut can take. */
static inline uint32_t
tt_tail_blocks(const struct tt_geometry *geometry)
{
	return spdk_min(tt_ring_blocks(geometry) / 4, 4096U);
}

#endif
