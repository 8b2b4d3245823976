/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/page_records.h"

/* In a RANGES record, it shares a byte with the count of merge sources. */
#define RANGES_BY_GUEST 0x80U

#define FIRST_EDGE_BIT 1U
#define LAST_EDGE_BIT 2U

void
tt_encode_change(struct tt_encoder *out, const struct tt_volume *volume,
		 const struct tt_extent *extent)
{
	tt_encode_next_seq(out, volume->history);
	tt_put(out, volume->id, 2);
	tt_put(out, extent->page, 5);
	tt_put(out, extent->count, 5);
	tt_put(out,
	       extent->edges[TT_FIRST_EDGE] * FIRST_EDGE_BIT |
		       extent->edges[TT_LAST_EDGE] * LAST_EDGE_BIT,
	       2);
}

static bool
is_inside(const struct tt_volume *volume, uint64_t page, uint64_t count)
{
	return page + count <= tt_volume_pages(volume);
}

/* False if the record is not the next change of a volume. */
static bool
decode_target(struct tt_history *history, struct tt_decoder *in, struct tt_bulk *bulk)
{
	if (!tt_decode_next_seq(history, in)) {
		return false;
	}
	bulk->seq = history->seq;
	bulk->time = history->time;
	bulk->source = bulk->volume = tt_decode_volume(history, in);
	return bulk->volume != NULL && !bulk->volume->deleted;
}

static bool
decode_extent(struct tt_decoder *in, const struct tt_volume *volume, struct tt_extent *extent)
{
	uint64_t edges;

	extent->page = tt_get(in, 5);
	extent->count = tt_get(in, 5);
	edges = tt_get(in, 2);
	extent->edges[TT_FIRST_EDGE] = edges & FIRST_EDGE_BIT;
	extent->edges[TT_LAST_EDGE] = edges & LAST_EDGE_BIT;
	return edges <= (FIRST_EDGE_BIT | LAST_EDGE_BIT) &&
	       extent->count >= tt_extent_edge_count(extent) &&
	       is_inside(volume, extent->page, extent->count);
}

/* A guest's change may end in a bit for each page that was read. NULL if it does not. */
static const uint8_t *
decode_guards(struct tt_decoder *in, uint64_t pages)
{
	const uint8_t *bits = in->next;

	if (tt_decoder_left(in) != SPDK_CEIL_DIV(pages, 8)) {
		return NULL;
	}
	in->next = in->end;
	return bits;
}

bool
tt_apply_write(struct tt_history *history, struct tt_record *record)
{
	struct tt_change change = {.count = 1, .op = TT_OP_WRITE};
	struct tt_volume *volume;
	struct tt_extent extent;
	const uint8_t *guards;

	if (!tt_decode_next_seq(history, &record->body) ||
	    (volume = tt_decode_volume(history, &record->body)) == NULL || volume->deleted ||
	    !decode_extent(&record->body, volume, &extent) || extent.count != record->page_count) {
		return false;
	}
	guards = decode_guards(&record->body, extent.count);
	change.seq = history->seq;
	change.time = history->time;
	tt_volume_begin_change(volume);
	for (uint32_t i = 0; i < record->page_count; i++) {
		change.page = extent.page + i;
		tt_volume_change(volume, &change, tt_placement_get(record->placements, i).content,
				 tt_guard_bit(guards, i));
	}
	tt_volume_end_change(volume);
	return true;
}

/* The page table's entry for a write's first page, or NULL. */
static const struct tt_live_page *
page_written(const struct tt_history *history, struct tt_record *record)
{
	const struct tt_volume *volume;
	struct tt_extent extent;

	/* The seq and the time. */
	tt_get(&record->body, 6);
	tt_get(&record->body, 8);
	volume = tt_decode_volume(history, &record->body);
	if (record->type != TT_RECORD_WRITE || volume == NULL || volume->deleted ||
	    !decode_extent(&record->body, volume, &extent) || extent.count == 0) {
		return NULL;
	}
	return tt_table_find(&volume->pages, extent.page);
}

void
tt_prefetch_writes(const struct tt_history *history, struct tt_decoder records)
{
	struct tt_record record;

	for (struct tt_decoder in = records; tt_record_get(&in, &record);) {
		__builtin_prefetch(page_written(history, &record));
	}
	for (struct tt_decoder in = records; tt_record_get(&in, &record);) {
		const struct tt_live_page *live = page_written(history, &record);

		if (live != NULL && live->content != TT_ZERO_CONTENT) {
			tt_volume_prefetch_live(history, live);
		}
	}
}

bool
tt_apply_extent(struct tt_records *records, struct tt_record *record)
{
	struct tt_history *history = records->history;
	struct tt_decoder *in = &record->body;
	struct tt_bulk_range range = {.op = TT_OP_ZERO};
	struct tt_bulk bulk = {.ranges = &range, .range_count = 1};
	uint32_t placed = 0;

	if (!decode_target(history, in, &bulk) || !decode_extent(in, bulk.volume, &bulk.extent) ||
	    record->page_count != tt_extent_edge_count(&bulk.extent)) {
		return false;
	}
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk.extent.edges[edge]) {
			bulk.edge_contents[edge] =
				tt_placement_get(record->placements, placed++).content;
		}
	}
	range.page = range.source_page = bulk.extent.page;
	range.count = bulk.extent.count;
	if (record->type == TT_RECORD_ROLLBACK) {
		range.op = TT_OP_ROLLBACK;
		bulk.at = tt_get(in, 6);
		bulk.partial = tt_get(in, 1);
		bulk.by_guest = tt_get(in, 1);
		return bulk.at < bulk.seq && tt_bulk_begin(records, &bulk);
	}
	if (record->type == TT_RECORD_COPY) {
		range.op = TT_OP_CLONE;
		range.source_page = tt_get(in, 5);
		bulk.at = bulk.seq - 1;
	}
	if (range.count > TT_MAX_STEP_PAGES ||
	    !is_inside(bulk.volume, range.source_page, range.count)) {
		return false;
	}
	bulk.guards = decode_guards(in, range.count);
	tt_bulk_apply_at_once(&bulk);
	return true;
}

void
tt_encode_ranges(struct tt_encoder *out, const struct tt_bulk *bulk)
{
	const struct tt_three_way *merge = &bulk->three_way;

	tt_encode_next_seq(out, bulk->volume->history);
	tt_put(out, bulk->volume->id, 2);
	tt_put(out, bulk->source->id, 2);
	tt_put(out, bulk->at, 6);
	tt_put(out, merge->count | (bulk->by_guest ? RANGES_BY_GUEST : 0), 1);
	if (merge->count > 0) {
		tt_put(out, merge->base, 6);
		tt_put(out, merge->prefer_newest, 1);
	}
	for (uint32_t i = 0; i < merge->count; i++) {
		tt_put(out, merge->pages[i], 5);
	}
	for (uint32_t i = 0; i < bulk->range_count; i++) {
		tt_put(out, bulk->ranges[i].op, 1);
		tt_put(out, bulk->ranges[i].page, 5);
		tt_put(out, bulk->ranges[i].count, 5);
		tt_put(out, bulk->ranges[i].source_page, 5);
	}
}

static bool
decode_three_way(struct tt_decoder *in, struct tt_bulk *bulk)
{
	struct tt_three_way *merge = &bulk->three_way;
	uint32_t sources = tt_get(in, 1);

	bulk->by_guest = (sources & RANGES_BY_GUEST) != 0;
	merge->count = sources & ~RANGES_BY_GUEST;
	if (merge->count > TT_MAX_MERGE_SOURCES) {
		return false;
	}
	if (merge->count > 0) {
		merge->base = tt_get(in, 6);
		merge->prefer_newest = tt_get(in, 1);
	}
	for (uint32_t i = 0; i < merge->count; i++) {
		merge->pages[i] = tt_get(in, 5);
	}
	return true;
}

static bool
decode_range(struct tt_decoder *in, const struct tt_bulk *bulk, struct tt_bulk_range *range)
{
	bool sound;

	range->op = tt_get(in, 1);
	range->page = tt_get(in, 5);
	range->count = tt_get(in, 5);
	range->source_page = tt_get(in, 5);
	sound = (range->op == TT_OP_ZERO ||
		 (range->op == TT_OP_CLONE &&
		  is_inside(bulk->source, range->source_page, range->count))) &&
		is_inside(bulk->volume, range->page, range->count);
	for (uint32_t i = 0; i < bulk->three_way.count; i++) {
		sound = sound && is_inside(bulk->source, bulk->three_way.pages[i], range->count);
	}
	return sound;
}

bool
tt_apply_ranges(struct tt_records *records, struct tt_record *record)
{
	struct tt_history *history = records->history;
	struct tt_decoder *in = &record->body;
	struct tt_bulk_range ranges[TT_MAX_BULK_RANGES];
	struct tt_bulk bulk = {.ranges = ranges};
	uint64_t end = 0;

	if (!decode_target(history, in, &bulk)) {
		return false;
	}
	bulk.source = tt_decode_volume(history, in);
	bulk.at = tt_get(in, 6);
	if (bulk.source == NULL || bulk.at >= bulk.seq || !decode_three_way(in, &bulk) ||
	    bulk.three_way.base > bulk.at) {
		return false;
	}
	while (tt_decoder_left(in) > 0 && bulk.range_count < TT_MAX_BULK_RANGES) {
		struct tt_bulk_range *range = &ranges[bulk.range_count++];

		if (!decode_range(in, &bulk, range) || range->page < end) {
			return false;
		}
		end = range->page + range->count;
	}
	return bulk.range_count > 0 && tt_bulk_begin(records, &bulk);
}

bool
tt_apply_purge(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);

	while (volume != NULL && tt_decoder_left(in) > 0) {
		uint64_t page = tt_get(in, 5), seq = tt_get(in, 6);

		if (page >= tt_volume_pages(volume) || !tt_versions_purge(volume, page, seq)) {
			return false;
		}
		history->store.checkpoint.work++;
	}
	tt_announce(history, (struct tt_event){.kind = TT_EVENT_PURGED});
	return volume != NULL;
}
