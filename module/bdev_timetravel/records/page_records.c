/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/page_records.h"

#include "records/outbound_records.h"

/* In a listed version's flags: its content is the record's next page. */
#define IS_EDGE 0x80U

/* The flags of a bulk change. */
#define PARTIAL 1U
#define GUARDS 2U
#define PREFER_NEWEST 4U
#define FIRST_EDGE 8U
#define KEEPS_PURGED 32U

void
tt_encode_write(struct tt_encoder *out, const struct tt_volume *volume, uint64_t page)
{
	tt_encode_next_seq(out, volume->history);
	tt_put(out, volume->id, 2);
	tt_put(out, page, 5);
}

static bool
is_inside(const struct tt_volume *volume, uint64_t page, uint64_t count)
{
	return page + count <= tt_volume_pages(volume);
}

/* NULL if the record is not the next change of a volume. */
static struct tt_volume *
decode_target(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume =
		tt_decode_next_seq(history, in) ? tt_decode_volume(history, in) : NULL;

	return volume != NULL && !volume->deleted ? volume : NULL;
}

bool
tt_apply_write(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	struct tt_volume *volume = decode_target(history, in);
	struct tt_row row = {.page = tt_get(in, 5), .seq = history->seq, .time = history->time};
	const uint8_t *guards = NULL;

	if (volume == NULL || !is_inside(volume, row.page, record->page_count)) {
		return false;
	}
	if (tt_decoder_left(in) == SPDK_CEIL_DIV(record->page_count, 8U)) {
		guards = in->next;
		in->next = in->end;
	}
	tt_volume_begin_change(volume);
	for (uint32_t i = 0; i < record->page_count; i++, row.page++) {
		struct tt_placement placement = tt_record_placement(record, i);

		row.flags = TT_RAW | (tt_guard_bit(guards, i) ? TT_ROW_GUARD : 0);
		row.content = placement.content;
		row.extra = placement.crc;
		tt_batch_add_version(volume, &row);
	}
	tt_volume_end_change(volume);
	return true;
}

static bool
is_operators_rollback(const struct tt_bulk *bulk)
{
	return bulk->ranges[0].op == TT_OP_ROLLBACK && !bulk->by_guest;
}

static void
encode_target(struct tt_encoder *out, const struct tt_bulk *plan)
{
	tt_encode_next_seq(out, plan->volume->history);
	tt_put(out, plan->volume->id, 2);
	tt_put(out, is_operators_rollback(plan), 1);
}

static void
announce(struct tt_volume *volume, bool is_rollback)
{
	if (is_rollback) {
		tt_announce(volume->history,
			    (struct tt_event){.kind = TT_EVENT_ROLLED_BACK, .volume = volume});
	}
}

int
tt_encode_versions(struct tt_encoder *out, const struct tt_bulk *plan, struct tt_listing *listing,
		   const uint8_t *guards)
{
	uint64_t page = 0, content = 0;
	struct tt_encoder header;
	uint32_t repeats = 0;
	int status = 0;

	encode_target(out, plan);
	header = *out;
	tt_put(out, 0, 2);
	listing->shares = false;
	/* It goes on after "not yet", so that all the blocks are asked for at once. */
	for (uint32_t i = 0; i < listing->count && (status == 0 || status == -EINPROGRESS); i++) {
		struct tt_bulk_outcome outcome;
		int rc = tt_bulk_content(plan, listing->pages[i], &outcome);
		struct tt_row row;

		if (rc != 0) {
			status = rc;
			continue;
		}
		row = tt_bulk_row(plan, listing->pages[i], &outcome);
		row.flags |=
			tt_guard_bit(guards, row.page - plan->ranges[0].page) ? TT_ROW_GUARD : 0;
		tt_put_step(out, &page, row.page);
		tt_put(out, row.flags | (outcome.is_edge ? IS_EDGE : 0), 1);
		if (!outcome.is_edge && tt_form_has_data(tt_row_form(&row))) {
			tt_put_step(out, &content, row.content);
			tt_put(out, row.extra, tt_row_form(&row) == TT_RAW ? 4 : 6);
			listing->shares = true;
			repeats += tt_content_is_own(&outcome.content, plan->volume);
		}
	}
	tt_put(&header, repeats, 2);
	return status;
}

void
tt_encode_empty_versions(struct tt_encoder *out, const struct tt_volume *volume,
			 const struct tt_listing *listing, enum tt_form form)
{
	uint64_t page = 0;

	tt_encode_next_seq(out, volume->history);
	tt_put(out, volume->id, 2);
	/* It is no rollback, and repeats no content. */
	tt_put(out, false, 1);
	tt_put(out, 0, 2);
	for (uint32_t i = 0; i < listing->count; i++) {
		tt_put_step(out, &page, listing->pages[i]);
		tt_put(out, form | (form == TT_ZEROS ? TT_OP_ZERO : TT_OP_WRITE) << TT_OP_SHIFT, 1);
	}
}

/* Reads the row's content, and takes the hold or the loan for it. */
static bool
share(struct tt_history *history, struct tt_decoder *in, uint64_t *content, struct tt_row *row)
{
	struct tt_volume *source;

	if (tt_row_form(row) != TT_RAW && tt_row_form(row) != TT_ALIAS) {
		return tt_row_form(row) == TT_ZEROS || tt_row_form(row) == TT_LOST ||
		       tt_row_form(row) == TT_PURGED;
	}
	row->content = tt_get_step(in, content);
	row->extra = tt_get(in, tt_row_form(row) == TT_RAW ? 4 : 6);
	if (tt_row_form(row) == TT_RAW) {
		return tt_content_recount(&history->store, row->content, row->extra, 1, 1);
	}
	source = tt_alias_volume(history, row);
	if (source == NULL || row->extra >= row->seq) {
		return false;
	}
	tt_volume_lend(source, &(struct tt_loan){row->extra, row->content % TT_MAX_PAGES,
						 row->content % TT_MAX_PAGES + 1, .count = 1});
	return true;
}

bool
tt_apply_versions(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	struct tt_volume *volume = decode_target(history, in);
	bool is_rollback = tt_get(in, 1), is_sound = true;
	uint64_t page = 0, least = 0, content = 0;
	uint32_t placed = 0;

	if (volume == NULL) {
		return false;
	}
	volume->repeats += tt_get(in, 2);
	tt_volume_begin_change(volume);
	for (; is_sound && tt_decoder_left(in) > 0; least = page + 1) {
		struct tt_row row = {
			.page = tt_get_step(in, &page), .seq = history->seq, .time = history->time};

		row.flags = tt_get(in, 1);
		is_sound = page >= least && page < tt_volume_pages(volume);
		if ((row.flags & IS_EDGE) && placed < record->page_count) {
			struct tt_placement placement = tt_record_placement(record, placed++);

			tt_row_set_content(&row, TT_RAW, placement.content, placement.crc);
		} else {
			is_sound = is_sound && (row.flags & IS_EDGE) == 0 &&
				   share(history, in, &content, &row);
		}
		if (is_sound) {
			tt_batch_add_version(volume, &row);
			history->store.checkpoint.work++;
		}
	}
	tt_volume_end_change(volume);
	announce(volume, is_rollback);
	return is_sound && placed == record->page_count;
}

static void
put_description(struct tt_encoder *out, const struct tt_bulk *bulk, uint64_t versions)
{
	const struct tt_three_way *merge = &bulk->three_way;

	tt_put(out, bulk->source->id, 2);
	tt_put(out, bulk->at, 6);
	tt_put(out, versions, 5);
	tt_put(out,
	       bulk->partial * PARTIAL | bulk->guards * GUARDS | bulk->keeps_purged * KEEPS_PURGED |
		       merge->prefer_newest * PREFER_NEWEST |
		       (bulk->edges[TT_FIRST_EDGE].is_given | bulk->edges[TT_LAST_EDGE].is_given
								      << 1) *
			       FIRST_EDGE,
	       1);
	tt_put(out, bulk->known.until, 6);
	tt_put(out, bulk->known.guard_start, 6);
	tt_put(out, merge->base, 6);
	tt_put(out, merge->count, 1);
	for (uint32_t i = 0; i < merge->count; i++) {
		tt_put(out, merge->pages[i], 5);
	}
	tt_put(out, bulk->range_count, 1);
	for (uint32_t i = 0; i < bulk->range_count; i++) {
		tt_put(out, bulk->ranges[i].op, 1);
		tt_put(out, bulk->ranges[i].page, 5);
		tt_put(out, bulk->ranges[i].count, 5);
		tt_put(out, bulk->ranges[i].source_page, 5);
	}
}

void
tt_encode_bulk(struct tt_encoder *out, const struct tt_bulk *plan, uint64_t versions)
{
	encode_target(out, plan);
	put_description(out, plan, versions);
}

static bool
get_ranges(struct tt_decoder *in, struct tt_bulk *bulk)
{
	bool is_sound = bulk->range_count - 1 < TT_MAX_BULK_RANGES;
	uint64_t end = 0;

	for (uint32_t i = 0; is_sound && i < bulk->range_count; i++) {
		struct tt_bulk_range *range = &bulk->ranges[i];

		range->op = tt_get(in, 1);
		range->page = tt_get(in, 5);
		range->count = tt_get(in, 5);
		range->source_page = tt_get(in, 5);
		is_sound = range->op != TT_OP_WRITE && range->op <= TT_OP_CLONE &&
			   range->page >= end && range->count > 0 &&
			   is_inside(bulk->volume, range->page, range->count) &&
			   (range->op == TT_OP_ZERO ||
			    is_inside(bulk->source, range->source_page, range->count));
		for (uint32_t j = 0; j < bulk->three_way.count; j++) {
			is_sound = is_sound &&
				   is_inside(bulk->source, bulk->three_way.pages[j], range->count);
		}
		end = range->page + range->count;
	}
	return is_sound && !in->overrun;
}

/* The bulk has its volume, its point, and room for the ranges. */
static bool
get_description(struct tt_decoder *in, struct tt_bulk *bulk, uint64_t *versions)
{
	struct tt_three_way *merge = &bulk->three_way;
	uint32_t flags;

	bulk->source = tt_decode_volume(bulk->volume->history, in);
	bulk->at = tt_get(in, 6);
	*versions = tt_get(in, 5);
	flags = tt_get(in, 1);
	bulk->partial = flags & PARTIAL;
	bulk->guards = flags & GUARDS;
	bulk->keeps_purged = flags & KEEPS_PURGED;
	merge->prefer_newest = flags & PREFER_NEWEST;
	for (int edge = 0; edge < TT_EDGES; edge++) {
		bulk->edges[edge].is_given = flags & FIRST_EDGE << edge;
	}
	bulk->known.until = tt_get(in, 6);
	bulk->known.guard_start = tt_get(in, 6);
	merge->base = tt_get(in, 6);
	merge->count = tt_get(in, 1);
	if (bulk->source == NULL || bulk->at >= bulk->seq || merge->base > bulk->at ||
	    merge->count > TT_MAX_MERGE_SOURCES) {
		return false;
	}
	for (uint32_t i = 0; i < merge->count; i++) {
		merge->pages[i] = tt_get(in, 5);
	}
	bulk->range_count = tt_get(in, 1);
	return get_ranges(in, bulk) && tt_bulk_weight(bulk) <= TT_MAX_BULK_WEIGHT;
}

bool
tt_apply_bulk(struct tt_history *history, struct tt_record *record)
{
	struct tt_bulk_range ranges[TT_MAX_BULK_RANGES];
	struct tt_bulk bulk = {.volume = decode_target(history, &record->body), .ranges = ranges};
	bool is_rollback = tt_get(&record->body, 1);
	uint32_t placed = 0;
	uint64_t versions;

	bulk.seq = history->seq;
	bulk.time = history->time;
	if (bulk.volume == NULL || !get_description(&record->body, &bulk, &versions) ||
	    record->page_count !=
		    bulk.edges[TT_FIRST_EDGE].is_given + bulk.edges[TT_LAST_EDGE].is_given) {
		return false;
	}
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk.edges[edge].is_given) {
			struct tt_placement placement = tt_record_placement(record, placed++);

			bulk.edges[edge] =
				(struct tt_bulk_edge){true, placement.content, placement.crc};
		}
	}
	tt_shortcut_note(&bulk);
	tt_batch_add_bulk(&bulk, versions);
	announce(bulk.volume, is_rollback);
	return true;
}

void
tt_encode_member_rollback(struct tt_encoder *out, const struct tt_bulk *plan, uint64_t versions)
{
	tt_put(out, plan->volume->id, 2);
	tt_put(out, versions > 0, 1);
	if (versions > 0) {
		put_description(out, plan, versions);
	}
}

static bool
roll_member_back(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_bulk_range ranges[TT_MAX_BULK_RANGES];
	struct tt_bulk bulk = {.volume = volume,
			       .seq = volume->history->seq,
			       .time = volume->history->time,
			       .ranges = ranges};
	uint64_t versions;

	if (volume->last_change.seq == bulk.seq || !get_description(in, &bulk, &versions) ||
	    bulk.source != volume || bulk.edges[TT_FIRST_EDGE].is_given ||
	    bulk.edges[TT_LAST_EDGE].is_given) {
		return false;
	}
	tt_shortcut_note(&bulk);
	tt_batch_add_bulk(&bulk, versions);
	return true;
}

bool
tt_apply_group_rollback(struct tt_history *history, struct tt_decoder *in)
{
	if (!tt_decode_next_seq(history, in)) {
		return false;
	}
	while (tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_volume(history, in);

		if (volume == NULL || volume->deleted ||
		    (tt_get(in, 1) && !roll_member_back(volume, in))) {
			return false;
		}
		announce(volume, true);
	}
	return true;
}

void
tt_bulk_save(const struct tt_batch *batch, struct tt_encoder *out)
{
	tt_put_point(out, (struct tt_point){batch->bulk->seq, batch->bulk->time});
	put_description(out, batch->bulk, batch->unsealed);
	for (int edge = 0; edge < TT_EDGES; edge++) {
		tt_put(out, batch->bulk->edges[edge].id, 8);
		tt_put(out, batch->bulk->edges[edge].crc, 4);
	}
}

struct tt_batch *
tt_bulk_load(struct tt_volume *volume, struct tt_decoder *in)
{
	const struct tt_batch *last = TAILQ_LAST(&volume->batches, tt_batches);
	struct tt_point point = tt_get_point(volume->history, in);
	struct tt_bulk_range ranges[TT_MAX_BULK_RANGES];
	struct tt_bulk bulk = {
		.volume = volume, .seq = point.seq, .time = point.time, .ranges = ranges};
	uint64_t versions;

	if ((last != NULL && last->last_seq >= bulk.seq) ||
	    !get_description(in, &bulk, &versions)) {
		return NULL;
	}
	for (int edge = 0; edge < TT_EDGES; edge++) {
		bulk.edges[edge].id = tt_get(in, 8);
		bulk.edges[edge].crc = tt_get(in, 4);
	}
	return tt_batch_add_bulk(&bulk, versions);
}
