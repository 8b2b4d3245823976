/* SPDX-License-Identifier: BSD-3-Clause */

/* The records that changed pages. All but a write named a source, which the replay looks up. */

#include "format1/old_index.h"
#include "index/bulk.h"
#include "index/volume.h"
#include "records/page_records.h"
#include "records/records.h"

/* In a RANGES record, it shares a byte with the count of merge sources. */
#define RANGES_BY_GUEST 0x80U
#define MAX_STEP_PAGES 512U

struct change {
	struct tt_old_volume *volume;
	const struct tt_old_volume *source;
	uint64_t at;
	struct tt_three_way merge;
	/* The edges of a trim or a rollback take these contents instead. */
	struct tt_extent extent;
	uint32_t edges[TT_EDGES];
	/* A bit for each page that was read, or NULL. */
	const uint8_t *guards;
	bool partial;
	bool by_guest;
};

static void
add_version(struct tt_old_volume *volume, uint64_t page, enum tt_op op, uint32_t content,
	    bool guards)
{
	struct tt_history *history = volume->old->history;
	uint32_t newest = tt_old_find(volume, page, TT_MAX_SEQ);

	tt_old_append(
		volume, page,
		(struct tt_old_version){.op = op,
					.guards = guards && newest != 0 &&
						  tt_old_version(volume, newest)->content != 0,
					.second = history->time / TT_SEC % TT_OLD_EPOCH_SECONDS,
					.seq = history->seq,
					.content = content});
	tt_old_list_change(&volume->changes,
			   (struct tt_old_change){history->seq, 1, op, history->time, page});
	history->store.checkpoint.work++;
}

static uint32_t
usable(uint32_t content)
{
	return content == TT_OLD_PURGED ? 0 : content;
}

static uint32_t
merged_content(const struct change *change, uint64_t offset)
{
	const struct tt_three_way *merge = &change->merge;
	struct tt_old_version taken = {0};
	bool any_changed = false;

	for (uint32_t i = 0; i < merge->count; i++) {
		struct tt_old_version now =
			tt_old_get(change->source, merge->pages[i] + offset, change->at);
		bool changed =
			now.content !=
			usable(tt_old_get(change->source, merge->pages[i] + offset, merge->base)
				       .content);

		if (i == 0 ||
		    (changed && (!any_changed || (merge->prefer_newest && now.seq > taken.seq)))) {
			taken = now;
		}
		any_changed |= changed;
	}
	return usable(taken.content);
}

static uint32_t
new_content(const struct change *change, const struct tt_bulk_range *range, uint64_t offset)
{
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (change->extent.edges[edge] &&
		    range->page + offset == tt_extent_edge_page(&change->extent, edge)) {
			return change->edges[edge];
		}
	}
	if (range->op == TT_OP_ZERO) {
		return 0;
	}
	if (change->merge.count > 0) {
		return merged_content(change, offset);
	}
	return usable(
		change->partial ?
			tt_old_recover(change->source, range->source_page + offset, change->at) :
			tt_old_get(change->source, range->source_page + offset, change->at)
				.content);
}

static uint64_t
unwritten_from(const struct tt_old_volume *volume, uint64_t page)
{
	return tt_old_skip(volume, page) - page;
}

/* How many pages from here on were never written, neither where they go nor where they come from.
 */
static uint64_t
unwritten(const struct change *change, const struct tt_bulk_range *range, uint64_t offset)
{
	uint64_t pages = unwritten_from(change->volume, range->page + offset);

	if (pages > 0 && range->op != TT_OP_ZERO) {
		pages = spdk_min(pages,
				 unwritten_from(change->source, range->source_page + offset));
	}
	for (uint32_t i = 0; pages > 0 && i < change->merge.count; i++) {
		pages = spdk_min(pages,
				 unwritten_from(change->source, change->merge.pages[i] + offset));
	}
	return pages;
}

static void
change_range(const struct change *change, const struct tt_bulk_range *range)
{
	for (uint64_t offset = 0, skipped; offset < range->count; offset += spdk_max(skipped, 1U)) {
		uint32_t content;

		skipped = unwritten(change, range, offset);
		content = skipped == 0 ? new_content(change, range, offset) : TT_OLD_GAP;
		if (content != TT_OLD_GAP &&
		    content !=
			    tt_old_get(change->volume, range->page + offset, TT_MAX_SEQ).content) {
			add_version(
				change->volume, range->page + offset, range->op, content,
				tt_guard_bit(change->guards, offset) ||
					(change->by_guest && change->volume->volume->tracks_reads));
		}
	}
}

static bool
is_inside(const struct tt_old_volume *volume, uint64_t page, uint64_t count)
{
	return page + count <= tt_volume_pages(volume->volume);
}

static bool
decode_extent(struct change *change, struct tt_decoder *in)
{
	struct tt_extent *extent = &change->extent;
	uint64_t edges;

	extent->page = tt_get(in, 5);
	extent->count = tt_get(in, 5);
	edges = tt_get(in, 2);
	extent->edges[TT_FIRST_EDGE] = edges & 1;
	extent->edges[TT_LAST_EDGE] = edges & 2;
	return edges <= 3 && extent->count >= tt_extent_edge_count(extent) &&
	       is_inside(change->volume, extent->page, extent->count);
}

static void
decode_guards(struct change *change, struct tt_decoder *in)
{
	if (tt_decoder_left(in) == SPDK_CEIL_DIV(change->extent.count, 8)) {
		change->guards = in->next;
		in->next = in->end;
	}
}

static bool
apply_write(struct change *change, struct tt_record *record)
{
	if (change->extent.count != record->page_count) {
		return false;
	}
	decode_guards(change, &record->body);
	for (uint32_t i = 0; i < record->page_count; i++) {
		add_version(change->volume, change->extent.page + i, TT_OP_WRITE,
			    tt_record_placement(record, i).content,
			    tt_guard_bit(change->guards, i));
	}
	return true;
}

/* A trim, a copy or a rollback. */
static bool
apply_extent(struct change *change, struct tt_record *record)
{
	struct tt_bulk_range range = {change->extent.page, change->extent.count,
				      change->extent.page, TT_OP_ZERO};
	struct tt_old_index *old = change->volume->old;
	struct tt_decoder *in = &record->body;
	uint32_t placed = 0;

	if (record->page_count != tt_extent_edge_count(&change->extent)) {
		return false;
	}
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (change->extent.edges[edge]) {
			change->edges[edge] = tt_record_placement(record, placed++).content;
			tt_sparse_ensure(&change->volume->pages,
					 tt_extent_edge_page(&change->extent, edge));
		}
	}
	change->at = old->history->seq - 1;
	if (record->type == TT_OLD_ROLLBACK) {
		range.op = TT_OP_ROLLBACK;
		change->at = tt_get(in, 6);
		change->partial = tt_get(in, 1);
		change->by_guest = tt_get(in, 1);
		old->was_rolled_back |= !change->by_guest;
	} else {
		range.op = record->type == TT_OLD_COPY ? TT_OP_CLONE : TT_OP_ZERO;
		range.source_page = record->type == TT_OLD_COPY ? tt_get(in, 5) : range.page;
		decode_guards(change, in);
	}
	if (change->at >= old->history->seq ||
	    (range.op != TT_OP_ROLLBACK && range.count > MAX_STEP_PAGES) ||
	    !is_inside(change->volume, range.source_page, range.count)) {
		return false;
	}
	change_range(change, &range);
	return true;
}

static bool
decode_merge(struct change *change, struct tt_decoder *in)
{
	struct tt_three_way *merge = &change->merge;
	uint32_t sources = tt_get(in, 1);

	change->by_guest = (sources & RANGES_BY_GUEST) != 0;
	merge->count = sources & ~RANGES_BY_GUEST;
	if (merge->count > 0) {
		merge->base = tt_get(in, 6);
		merge->prefer_newest = tt_get(in, 1);
	}
	for (uint32_t i = 0; i < spdk_min(merge->count, TT_MAX_MERGE_SOURCES); i++) {
		merge->pages[i] = tt_get(in, 5);
	}
	return merge->count <= TT_MAX_MERGE_SOURCES && merge->base <= change->at;
}

static bool
decode_range(const struct change *change, struct tt_decoder *in, struct tt_bulk_range *range)
{
	bool is_sound;

	range->op = tt_get(in, 1);
	range->page = tt_get(in, 5);
	range->count = tt_get(in, 5);
	range->source_page = tt_get(in, 5);
	is_sound = !in->overrun && is_inside(change->volume, range->page, range->count) &&
		   (range->op == TT_OP_ZERO ||
		    (range->op == TT_OP_CLONE &&
		     is_inside(change->source, range->source_page, range->count)));
	for (uint32_t i = 0; i < change->merge.count; i++) {
		is_sound &= is_inside(change->source, change->merge.pages[i], range->count);
	}
	return is_sound;
}

static bool
apply_ranges(struct change *change, struct tt_decoder *in)
{
	const struct tt_old_index *old = change->volume->old;
	struct tt_bulk_range range;

	change->source = tt_old_decode_volume(old, in);
	change->at = tt_get(in, 6);
	if (change->source == NULL || change->at >= old->history->seq ||
	    !decode_merge(change, in)) {
		return false;
	}
	for (uint64_t end = 0; tt_decoder_left(in) > 0; end = range.page + range.count) {
		if (!decode_range(change, in, &range) || range.page < end) {
			return false;
		}
		change_range(change, &range);
	}
	return true;
}

bool
tt_old_apply_change(struct tt_old_index *old, struct tt_record *record)
{
	struct change change = {0};

	if (!tt_decode_next_seq(old->history, &record->body)) {
		return false;
	}
	change.source = change.volume = tt_old_decode_volume(old, &record->body);
	if (change.volume == NULL || change.volume->volume->deleted) {
		return false;
	}
	if (record->type == TT_OLD_RANGES) {
		return record->page_count == 0 && apply_ranges(&change, &record->body);
	}
	return decode_extent(&change, &record->body) &&
	       (record->type == TT_OLD_WRITE ? apply_write : apply_extent)(&change, record);
}

bool
tt_old_apply_purge(struct tt_old_index *old, struct tt_decoder *in)
{
	struct tt_old_volume *volume = tt_old_decode_volume(old, in);

	while (volume != NULL && tt_decoder_left(in) > 0) {
		uint64_t page = tt_get(in, 5), seq = tt_get(in, 6);

		if (!is_inside(volume, page, 1) || !tt_old_purge(volume, page, seq)) {
			return false;
		}
		old->history->store.checkpoint.work++;
	}
	tt_announce(old->history, (struct tt_event){.kind = TT_EVENT_PURGED});
	return volume != NULL;
}
