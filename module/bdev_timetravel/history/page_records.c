/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/page_records.h"

#include "history/history.h"

/* In a RANGES record, it shares a byte with the count of merge sources. */
#define RANGES_BY_GUEST 0x80U

#define HEAD_EDGE 1U
#define TAIL_EDGE 2U

void
tt_encode_change(struct tt_encoder *out, const struct tt_volume *volume,
		 const struct tt_extent *extent)
{
	tt_encode_next_seq(out, volume->history);
	tt_put(out, volume->id, 2);
	tt_put(out, extent->page, 5);
	tt_put(out, extent->count, 5);
	tt_put(out, extent->edges[TT_HEAD] * HEAD_EDGE | extent->edges[TT_TAIL] * TAIL_EDGE, 2);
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
	extent->edges[TT_HEAD] = edges & HEAD_EDGE;
	extent->edges[TT_TAIL] = edges & TAIL_EDGE;
	return edges <= (HEAD_EDGE | TAIL_EDGE) && extent->count >= tt_extent_edge_count(extent) &&
	       is_inside(volume, extent->page, extent->count);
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
	guards = tt_guard_decode(&record->body, extent.count);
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

/* Of a write's first page, or NULL. */
static const struct tt_page *
head_written(const struct tt_history *history, struct tt_record *record)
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
		__builtin_prefetch(head_written(history, &record));
	}
	for (struct tt_decoder in = records; tt_record_get(&in, &record);) {
		const struct tt_page *head = head_written(history, &record);

		if (head != NULL && head->content != TT_ZERO_CONTENT) {
			tt_versions_prefetch_newest(history, head);
		}
	}
}

bool
tt_apply_extent(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	struct tt_piece piece = {.op = TT_OP_ZERO};
	struct tt_bulk bulk = {.pieces = &piece, .piece_count = 1};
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
	piece.page = piece.source_page = bulk.extent.page;
	piece.count = bulk.extent.count;
	if (record->type == TT_RECORD_ROLLBACK) {
		piece.op = TT_OP_ROLLBACK;
		bulk.at = tt_get(in, 6);
		bulk.partial = tt_get(in, 1);
		bulk.by_guest = tt_get(in, 1);
		return bulk.at < bulk.seq && tt_bulk_begin(history, &bulk);
	}
	if (record->type == TT_RECORD_COPY) {
		piece.op = TT_OP_CLONE;
		piece.source_page = tt_get(in, 5);
		bulk.at = bulk.seq - 1;
	}
	if (piece.count > TT_MAX_STEP_PAGES ||
	    !is_inside(bulk.volume, piece.source_page, piece.count)) {
		return false;
	}
	bulk.guards = tt_guard_decode(in, piece.count);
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
	for (uint32_t i = 0; i < bulk->piece_count; i++) {
		tt_put(out, bulk->pieces[i].op, 1);
		tt_put(out, bulk->pieces[i].page, 5);
		tt_put(out, bulk->pieces[i].count, 5);
		tt_put(out, bulk->pieces[i].source_page, 5);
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
decode_piece(struct tt_decoder *in, const struct tt_bulk *bulk, struct tt_piece *piece)
{
	bool sound;

	piece->op = tt_get(in, 1);
	piece->page = tt_get(in, 5);
	piece->count = tt_get(in, 5);
	piece->source_page = tt_get(in, 5);
	sound = (piece->op == TT_OP_ZERO ||
		 (piece->op == TT_OP_CLONE &&
		  is_inside(bulk->source, piece->source_page, piece->count))) &&
		is_inside(bulk->volume, piece->page, piece->count);
	for (uint32_t i = 0; i < bulk->three_way.count; i++) {
		sound = sound && is_inside(bulk->source, bulk->three_way.pages[i], piece->count);
	}
	return sound;
}

bool
tt_apply_ranges(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	struct tt_piece pieces[TT_MAX_PIECES];
	struct tt_bulk bulk = {.pieces = pieces};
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
	while (tt_decoder_left(in) > 0 && bulk.piece_count < TT_MAX_PIECES) {
		struct tt_piece *piece = &pieces[bulk.piece_count++];

		if (!decode_piece(in, &bulk, piece) || piece->page < end) {
			return false;
		}
		end = piece->page + piece->count;
	}
	return bulk.piece_count > 0 && tt_bulk_begin(history, &bulk);
}
