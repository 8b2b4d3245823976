/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

/* In random memory accesses: a page that changed since the point may need a search. */
#define CHANGED_PAGE_WORK 2U

static uint32_t
usable(struct tt_bulk *bulk, uint64_t source_page, uint32_t content)
{
	if (content != TT_PURGED_CONTENT) {
		return content;
	}
	bulk->purged_page = bulk->purged_pages++ == 0 ? source_page : bulk->purged_page;
	return TT_ZERO_CONTENT;
}

static uint32_t
three_way_content(struct tt_bulk *bulk)
{
	const struct tt_three_way *merge = &bulk->three_way;
	struct tt_conflict conflict = {.offset = bulk->offset};
	struct tt_version taken = {0}, first = {0};
	bool any_changed = false;

	for (uint32_t i = 0; i < merge->count; i++) {
		uint64_t page = merge->pages[i] + bulk->offset;
		struct tt_version now = tt_versions_get(bulk->source, page, bulk->at);
		bool changed = now.content !=
			       usable(bulk, page,
				      tt_versions_get(bulk->source, page, merge->base).content);

		if (i == 0 || (changed && !any_changed)) {
			taken = first = now;
			conflict.first = i;
		} else if (changed) {
			conflict.others |= (uint32_t)(now.content != first.content) << i;
			if (merge->prefer_newest && tt_version_seq(&now) > tt_version_seq(&taken)) {
				taken = now;
			}
		}
		any_changed |= changed;
	}
	if (bulk->stop_at_conflicts) {
		bulk->conflict = conflict;
	}
	return usable(bulk, merge->pages[0] + bulk->offset, taken.content);
}

static uint32_t
new_content(struct tt_bulk *bulk, const struct tt_piece *piece)
{
	uint64_t page = piece->source_page + bulk->offset;

	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk->extent.edges[edge] &&
		    piece->page + bulk->offset == tt_extent_edge_page(&bulk->extent, edge)) {
			return bulk->edge_contents[edge];
		}
	}
	if (piece->op == TT_OP_ZERO) {
		return TT_ZERO_CONTENT;
	}
	if (bulk->three_way.count > 0) {
		return three_way_content(bulk);
	}
	tt_versions_prefetch(bulk->source, page, bulk->at);
	return usable(bulk, page,
		      bulk->partial ? tt_versions_recover(bulk->source, page, bulk->at) :
				      tt_versions_get(bulk->source, page, bulk->at).content);
}

/* Returns whether the page changes. */
static bool
do_page(struct tt_bulk *bulk, const struct tt_piece *piece)
{
	struct tt_change change = {bulk->seq, bulk->time, piece->page + bulk->offset, 1, piece->op};
	uint32_t content = new_content(bulk, piece);

	if (content == TT_GAP_CONTENT && bulk->missing != NULL) {
		tt_missing_add(bulk->missing, change.page, 1);
	}
	if (content == TT_GAP_CONTENT || content == tt_volume_content(bulk->volume, change.page)) {
		return false;
	}
	bulk->growth.versions++;
	if (bulk->dry_run) {
		bulk->growth.table_bytes +=
			tt_table_cost(&bulk->volume->pages, change.page, bulk->counted - 1);
		bulk->counted = change.page + 1;
	} else {
		struct tt_history *history = bulk->volume->history;

		tt_volume_change(bulk->volume, &change, content,
				 tt_guard_bit(bulk->guards, bulk->offset) ||
					 (bulk->by_guest && tt_guard_is_on(history)));
		history->store.checkpoint.work++;
		history->capacity.reserved.versions -=
			bulk == &history->bulk && history->capacity.reserved.versions > 0;
	}
	return true;
}

static uint64_t
unwritten_from(const struct tt_volume *volume, uint64_t page)
{
	return tt_volume_skip(volume, page) - page;
}

/* How many pages from here on were never written, neither where they go nor where they come from.
 */
static uint64_t
unwritten(const struct tt_bulk *bulk, const struct tt_piece *piece)
{
	uint64_t pages = unwritten_from(bulk->volume, piece->page + bulk->offset);

	if (pages > 0 && piece->op != TT_OP_ZERO) {
		pages = spdk_min(pages,
				 unwritten_from(bulk->source, piece->source_page + bulk->offset));
	}
	for (uint32_t i = 0; pages > 0 && i < bulk->three_way.count; i++) {
		pages = spdk_min(pages, unwritten_from(bulk->source,
						       bulk->three_way.pages[i] + bulk->offset));
	}
	return pages;
}

bool
tt_bulk_step(struct tt_bulk *bulk, uint32_t budget)
{
	for (uint32_t work = 0; bulk->piece < bulk->piece_count;
	     work += 1 + bulk->three_way.count) {
		const struct tt_piece *piece = &bulk->pieces[bulk->piece];
		uint64_t skipped;

		if (work >= budget || bulk->conflict.others != 0) {
			return false;
		}
		if (bulk->offset >= piece->count) {
			bulk->piece++;
			bulk->offset = 0;
			continue;
		}
		skipped = unwritten(bulk, piece);
		if (skipped == 0 && do_page(bulk, piece)) {
			work += CHANGED_PAGE_WORK;
		}
		if (skipped > 0 && bulk->missing != NULL &&
		    tt_versions_recover(bulk->source, piece->page + bulk->offset, bulk->at) ==
			    TT_GAP_CONTENT) {
			tt_missing_add(bulk->missing, piece->page + bulk->offset,
				       spdk_min(skipped, piece->count - bulk->offset));
		}
		bulk->offset += spdk_max(skipped, 1U);
	}
	return true;
}

static void
start(struct tt_bulk *bulk)
{
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk->extent.edges[edge]) {
			tt_volume_ensure(bulk->volume, &bulk->volume->pages,
					 tt_extent_edge_page(&bulk->extent, edge));
		}
	}
	tt_volume_begin_change(bulk->volume);
}

void
tt_bulk_apply_at_once(struct tt_bulk *bulk)
{
	start(bulk);
	tt_bulk_step(bulk, UINT32_MAX);
	tt_volume_end_change(bulk->volume);
}

bool
tt_bulk_begin(struct tt_history *history, const struct tt_bulk *bulk)
{
	if (history->bulk.volume != NULL) {
		return false;
	}
	history->bulk = *bulk;
	history->bulk.pieces = memcpy(history->bulk_pieces, bulk->pieces,
				      bulk->piece_count * sizeof(*bulk->pieces));
	start(&history->bulk);
	return true;
}

bool
tt_bulk_poll(struct tt_history *history)
{
	struct tt_bulk *bulk = &history->bulk;

	if (bulk->volume == NULL) {
		return false;
	}
	if (tt_bulk_step(bulk, 2 * history->store.env->slice)) {
		tt_volume_end_change(bulk->volume);
		history->capacity.reserved = (struct tt_growth){0};
		if (bulk->pieces[0].op == TT_OP_ROLLBACK && !bulk->by_guest) {
			tt_capacity_release_reserve(history);
			if (!history->store.replaying) {
				tt_detector_rearm(bulk->volume->detector, history->now);
			}
		}
		bulk->volume = NULL;
	}
	return true;
}
