/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A block is a page of sorted rows. Each column is kept as its distance from the column's least
 * value, in as few bytes as the block needs. All rows are the same size, so they are searched and
 * read where they lie.
 */

#ifndef TT_INDEX_BLOCK_H
#define TT_INDEX_BLOCK_H

#include "index/row.h"

#define TT_MAX_GROUP_ROWS 2048U

struct tt_block_layout {
	uint32_t count;
	uint32_t row_size;
	uint8_t widths[TT_COLUMNS];
	uint8_t offsets[TT_COLUMNS];
	uint64_t masks[TT_COLUMNS];
	uint64_t least[TT_COLUMNS];
};

/* A block's bytes must have this many more after them, so that a field is one load. */
#define TT_BLOCK_SLACK 8U

/* For as many of the rows as fit in a page, which is at least one. */
struct tt_block_layout tt_block_plan(const struct tt_row *rows, uint32_t count, uint32_t page_size);
/* The page must be zeroed. */
void tt_block_encode(const struct tt_block_layout *layout, const struct tt_row *rows,
		     uint8_t *page);
/* False unless it holds rows in order. */
bool tt_block_parse(struct tt_block_layout *layout, const uint8_t *page, uint32_t page_size);

struct tt_key tt_block_key(const struct tt_block_layout *layout, const uint8_t *page,
			   uint32_t index);
void tt_block_rows(const struct tt_block_layout *layout, const uint8_t *page, uint32_t first,
		   uint32_t count, struct tt_row *rows);
/* How many of its rows are not after the key. */
uint32_t tt_block_rank(const struct tt_block_layout *layout, const uint8_t *page,
		       struct tt_key key);

#endif
