/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/block.h"

#include "util/codec.h"

#define HEADER_SIZE (2U + TT_COLUMNS * 9U)

static inline uint32_t
width_of(uint64_t range)
{
	return range == 0 ? 0 : (71 - __builtin_clzll(range)) / 8;
}

static void
lay_out(struct tt_block_layout *layout)
{
	layout->row_size = 0;
	for (uint32_t column = 0; column < TT_COLUMNS; column++) {
		uint32_t width = layout->widths[column];

		layout->offsets[column] = layout->row_size;
		layout->masks[column] = width == 0 ? 0 : UINT64_MAX >> (64 - 8 * width);
		layout->row_size += width;
	}
}

struct bounds {
	uint64_t least[TT_COLUMNS];
	uint64_t most[TT_COLUMNS];
};

/* Returns the size of a row within the bounds, once they take these rows in. */
static uint32_t
widen(struct bounds *bounds, const struct tt_row *rows, uint32_t count)
{
	uint32_t size = 0;

	for (uint32_t column = 0; column < TT_COLUMNS; column++) {
		uint64_t least = bounds->least[column], most = bounds->most[column];

		for (uint32_t i = 0; i < count; i++) {
			least = spdk_min(least, rows[i].columns[column]);
			most = spdk_max(most, rows[i].columns[column]);
		}
		bounds->least[column] = least;
		bounds->most[column] = most;
		size += width_of(most - least);
	}
	return size;
}

struct tt_block_layout
tt_block_plan(const struct tt_row *rows, uint32_t count, uint32_t page_size)
{
	struct tt_block_layout layout = {.count = 1};
	struct bounds bounds;

	memcpy(bounds.least, rows->columns, sizeof(bounds.least));
	memcpy(bounds.most, rows->columns, sizeof(bounds.most));
	for (uint32_t step = 32; step > 0 && layout.count < count;) {
		uint32_t more = spdk_min(step, count - layout.count);
		struct bounds wider = bounds;

		if (HEADER_SIZE +
			    widen(&wider, rows + layout.count, more) * (layout.count + more) <=
		    page_size) {
			bounds = wider;
			layout.count += more;
		} else {
			step /= 4;
		}
	}
	for (uint32_t column = 0; column < TT_COLUMNS; column++) {
		layout.least[column] = bounds.least[column];
		layout.widths[column] = width_of(bounds.most[column] - bounds.least[column]);
	}
	lay_out(&layout);
	return layout;
}

void
tt_block_encode(const struct tt_block_layout *layout, const struct tt_row *rows, uint8_t *page)
{
	struct tt_encoder out = tt_encoder(page, HEADER_SIZE);
	const struct tt_block_layout own = *layout;
	uint8_t *next = page + HEADER_SIZE;

	tt_put(&out, own.count, 2);
	for (uint32_t column = 0; column < TT_COLUMNS; column++) {
		tt_put(&out, own.widths[column], 1);
		tt_put(&out, own.least[column], 8);
	}
	/* Each store runs on into the next fields, with zeros. */
	for (uint32_t i = 0; i < own.count; i++, next += own.row_size) {
#pragma GCC unroll 8
		for (uint32_t column = 0; column < TT_COLUMNS; column++) {
			uint64_t field = htole64(rows[i].columns[column] - own.least[column]);

			memcpy(next + own.offsets[column], &field, sizeof(field));
		}
	}
}

static inline uint64_t
get_field(const struct tt_block_layout *layout, const uint8_t *page, uint32_t index,
	  uint32_t column)
{
	uint64_t field;

	memcpy(&field,
	       page + HEADER_SIZE + (size_t)index * layout->row_size + layout->offsets[column],
	       sizeof(field));
	return layout->least[column] + (le64toh(field) & layout->masks[column]);
}

struct tt_key
tt_block_key(const struct tt_block_layout *layout, const uint8_t *page, uint32_t index)
{
	return (struct tt_key){get_field(layout, page, index, 0),
			       get_field(layout, page, index, 1)};
}

bool
tt_block_parse(struct tt_block_layout *layout, const uint8_t *page, uint32_t page_size)
{
	struct tt_decoder in = tt_decoder(page, HEADER_SIZE);
	struct tt_key last = {0};

	layout->count = tt_get(&in, 2);
	for (uint32_t column = 0; column < TT_COLUMNS; column++) {
		layout->widths[column] = tt_get(&in, 1);
		layout->least[column] = tt_get(&in, 8);
		if (layout->widths[column] > sizeof(uint64_t)) {
			return false;
		}
	}
	lay_out(layout);
	if (layout->count - 1 >= TT_MAX_GROUP_ROWS ||
	    HEADER_SIZE + layout->count * layout->row_size > page_size) {
		return false;
	}
	for (uint32_t i = 0; i < layout->count; i++) {
		struct tt_key key = tt_block_key(layout, page, i);

		if ((i > 0 && !tt_key_is_less(last, key)) || (key.page | key.seq) > TT_MAX_SEQ) {
			return false;
		}
		last = key;
	}
	return true;
}

void
tt_block_rows(const struct tt_block_layout *layout, const uint8_t *page, uint32_t first,
	      uint32_t count, struct tt_row *restrict rows)
{
	for (uint32_t i = 0; i < count; i++) {
#pragma GCC unroll 8
		for (uint32_t column = 0; column < TT_COLUMNS; column++) {
			rows[i].columns[column] = get_field(layout, page, first + i, column);
		}
	}
}

/* Each probe of a search is a cache miss. Keys are spread evenly as a rule, so it can be guessed.
 */
static void
prefetch_probes(const struct tt_block_layout *layout, const uint8_t *page, struct tt_key key)
{
	uint64_t span = tt_block_key(layout, page, layout->count - 1).page - layout->least[0] + 1;
	uint64_t distance = tt_sub_or_zero(key.page, layout->least[0]);
	uint64_t guess = span != 0 ? distance * layout->count / span : 0;
	uint32_t first = 0;

	for (uint32_t left = layout->count; left > 1; left -= left / 2) {
		uint32_t middle = first + left / 2;

		__builtin_prefetch(page + HEADER_SIZE + (size_t)middle * layout->row_size);
		first = middle > guess ? first : middle;
	}
}

uint32_t
tt_block_rank(const struct tt_block_layout *layout, const uint8_t *page, struct tt_key key)
{
	uint32_t first = 0;

	prefetch_probes(layout, page, key);
	for (uint32_t left = layout->count; left > 1; left -= left / 2) {
		struct tt_key middle = tt_block_key(layout, page, first + left / 2);
		bool is_after = (middle.page > key.page) |
				((middle.page == key.page) & (middle.seq > key.seq));

		first += is_after ? 0 : left / 2;
	}
	return first + !tt_key_is_less(key, tt_block_key(layout, page, first));
}
