/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_check/rows.h"

#include "index/block.h"
#include "index/history.h"
#include "store/pack.h"

struct walk {
	const struct tt_volume *volume;
	const struct tt_page_reader *reader;
	tt_row_visitor *visit;
	void *arg;
	uint8_t *pages;
};

static uint8_t *
page_of(const struct walk *walk, uint32_t index)
{
	return walk->pages + (size_t)index * walk->volume->history->page_size;
}

static bool
read_group(const struct walk *walk, const struct tt_group *group)
{
	const struct tt_history *history = walk->volume->history;
	uint8_t *sum = memset(page_of(walk, TT_MAX_GROUP_BLOCKS + 1), 0, history->page_size);
	uint32_t lost = 0;

	for (uint32_t i = 0; i <= group->block_count; i++) {
		uint64_t location =
			tt_content_location(&history->store.contents, group->blocks[i].id);

		if (location != 0 &&
		    walk->reader->read(walk->reader->source, location << history->page_shift,
				       page_of(walk, i), history->page_size) &&
		    tt_crc(page_of(walk, i), history->page_size) == group->blocks[i].crc) {
			tt_xor(sum, sum, page_of(walk, i), history->page_size);
		} else {
			lost |= 1U << i;
		}
	}
	if (lost == 0) {
		return true;
	}
	memcpy(page_of(walk, __builtin_ctz(lost)), sum, history->page_size);
	return spdk_u32_is_pow2(lost) &&
	       tt_crc(sum, history->page_size) == group->blocks[__builtin_ctz(lost)].crc;
}

static const char *
visit_group(const struct walk *walk, const struct tt_table *table, const struct tt_group *group)
{
	const char *fault = read_group(walk, group) ? NULL : "a block of it is lost";
	uint32_t rows = 0;

	for (uint32_t block = 0; fault == NULL && block < group->block_count; block++) {
		struct tt_block_layout layout;

		if (!tt_block_parse(&layout, page_of(walk, block),
				    walk->volume->history->page_size)) {
			return "a block of it is malformed";
		}
		for (uint32_t i = 0; fault == NULL && i < layout.count; i++, rows++) {
			struct tt_row row;

			tt_block_rows(&layout, page_of(walk, block), i, 1, &row);
			fault = walk->visit(walk->arg, walk->volume, table, group, &row);
		}
	}
	return fault != NULL || rows == group->tallies[TT_ROWS] ?
		       fault :
		       "a group's count of rows is wrong";
}

static const char *
visit_batch(const struct walk *walk, const struct tt_batch *batch)
{
	const char *fault = NULL;
	uint64_t rows = 0;

	for (uint64_t key = batch->sealed_to;
	     fault == NULL && tt_key_set_from(&batch->recent.keys, key, &key); key++, rows++) {
		struct tt_row row = tt_recent_row(&batch->recent, key);

		fault = walk->visit(walk->arg, walk->volume, NULL, NULL, &row);
	}
	return fault != NULL || batch->bulk != NULL || rows == batch->unsealed ?
		       fault :
		       "a batch's count of versions is wrong";
}

const char *
tt_visit_rows(const struct tt_volume *volume, const struct tt_page_reader *reader,
	      tt_row_visitor *visit, void *arg)
{
	struct walk walk = {
		volume, reader, visit, arg,
		tt_must_alloc((size_t)(TT_MAX_GROUP_BLOCKS + 2) * volume->history->page_size)};
	const struct tt_batch *batch;
	const char *fault = NULL;

	for (uint32_t number = 0; number < tt_volume_table_count(volume); number++) {
		const struct tt_table *table = tt_volume_table(volume, number);

		for (uint32_t i = 0; fault == NULL && i < table->count; i++) {
			fault = visit_group(&walk, table, table->groups[i]);
		}
	}
	TAILQ_FOREACH(batch, &volume->batches, link) {
		fault = fault != NULL ? fault : visit_batch(&walk, batch);
	}
	free(walk.pages);
	return fault;
}
