/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/bulk.h"

#include "records/records.h"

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

static struct tt_cursor
cursor_at(const struct tt_bulk *bulk, const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	return (struct tt_cursor){.volume = volume,
				  .page = page,
				  .seq = seq,
				  .must_answer = !bulk->dry_run,
				  .partial = bulk->partial,
				  .reads_ahead = true};
}

static int
three_way_content(struct tt_bulk *bulk, uint32_t *content)
{
	const struct tt_three_way *merge = &bulk->three_way;
	struct tt_conflict conflict = {.offset = bulk->offset};
	struct tt_version_info taken = {0}, first = {0};
	bool any_changed = false;

	for (uint32_t i = 0; i < merge->count; i++) {
		uint64_t page = merge->pages[i] + bulk->offset;
		struct tt_cursor at = cursor_at(bulk, bulk->source, page, bulk->at);
		struct tt_cursor base = cursor_at(bulk, bulk->source, page, merge->base);
		struct tt_version_info now;
		uint32_t before;
		bool changed;

		if (tt_cursor_version(&at, &now) != 0 || tt_cursor_content(&base, &before) != 0) {
			return -EINPROGRESS;
		}
		changed = now.content != usable(bulk, page, before);
		if (i == 0 || (changed && !any_changed)) {
			taken = first = now;
			conflict.first = i;
		} else if (changed) {
			conflict.others |= (uint32_t)(now.content != first.content) << i;
			if (merge->prefer_newest && now.seq > taken.seq) {
				taken = now;
			}
		}
		any_changed |= changed;
	}
	if (bulk->stop_at_conflicts) {
		bulk->conflict = conflict;
	}
	*content = usable(bulk, merge->pages[0] + bulk->offset, taken.content);
	return 0;
}

static int
new_content(struct tt_bulk *bulk, const struct tt_bulk_range *range, uint32_t *content)
{
	struct tt_cursor source =
		cursor_at(bulk, bulk->source, range->source_page + bulk->offset, bulk->at);

	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk->extent.edges[edge] &&
		    range->page + bulk->offset == tt_extent_edge_page(&bulk->extent, edge)) {
			*content = bulk->edge_contents[edge];
			return 0;
		}
	}
	if (range->op == TT_OP_ZERO) {
		*content = TT_ZERO_CONTENT;
		return 0;
	}
	if (bulk->three_way.count > 0) {
		return three_way_content(bulk, content);
	}
	if (tt_cursor_content(&source, content) != 0) {
		return -EINPROGRESS;
	}
	*content = usable(bulk, source.page, *content);
	return 0;
}

static int
do_page(struct tt_bulk *bulk, const struct tt_bulk_range *range)
{
	struct tt_change change = {bulk->seq, bulk->time, range->page + bulk->offset, 1, range->op};
	struct tt_cursor live = cursor_at(bulk, bulk->volume, change.page, TT_LIVE);
	struct tt_history *history = bulk->volume->history;
	uint32_t present, content;

	if (tt_cursor_content(&live, &present) != 0 || new_content(bulk, range, &content) != 0) {
		return -EINPROGRESS;
	}
	if (content == TT_GAP_CONTENT && bulk->missing != NULL) {
		tt_missing_add(bulk->missing, change.page, 1);
	}
	if (content == TT_GAP_CONTENT || content == present) {
		return 0;
	}
	bulk->growth.versions++;
	if (bulk->dry_run) {
		bulk->growth.table_bytes +=
			tt_table_cost(&bulk->volume->pages, change.page, bulk->counted - 1);
		bulk->counted = change.page + 1;
	} else {
		tt_volume_change(bulk->volume, &change, content,
				 tt_guard_bit(bulk->guards, bulk->offset) ||
					 (bulk->by_guest && history->tracks_reads));
		history->store.checkpoint.work++;
	}
	return 0;
}

/* Pages that have no versions now may still have had data at a point that has expired. */
static int
skip_pages(struct tt_bulk *bulk, const struct tt_bulk_range *range, uint64_t count)
{
	struct tt_cursor first =
		cursor_at(bulk, bulk->source, range->page + bulk->offset, bulk->at);
	uint32_t content = TT_ZERO_CONTENT;

	if (bulk->missing != NULL && tt_cursor_content(&first, &content) != 0) {
		return -EINPROGRESS;
	}
	if (content == TT_GAP_CONTENT) {
		tt_missing_add(bulk->missing, first.page,
			       spdk_min(count, range->count - bulk->offset));
	}
	return 0;
}

static uint64_t
unwritten_from(const struct tt_volume *volume, uint64_t page)
{
	return tt_volume_skip(volume, page) - page;
}

/*
 * How many pages from here on were never written, neither where they go nor where they come from.
 */
static uint64_t
unwritten(const struct tt_bulk *bulk, const struct tt_bulk_range *range)
{
	uint64_t pages = unwritten_from(bulk->volume, range->page + bulk->offset);

	if (pages > 0 && range->op != TT_OP_ZERO) {
		pages = spdk_min(pages,
				 unwritten_from(bulk->source, range->source_page + bulk->offset));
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
	for (uint32_t work = 0; bulk->range < bulk->range_count;
	     work += 1 + bulk->three_way.count) {
		const struct tt_bulk_range *range = &bulk->ranges[bulk->range];
		uint64_t skipped, changed = bulk->growth.versions;

		if (work >= budget || bulk->conflict.others != 0) {
			return false;
		}
		if (bulk->offset >= range->count) {
			bulk->range++;
			bulk->offset = 0;
			continue;
		}
		skipped = unwritten(bulk, range);
		if ((skipped == 0 ? do_page(bulk, range) : skip_pages(bulk, range, skipped)) != 0) {
			return false;
		}
		work += (bulk->growth.versions - changed) * CHANGED_PAGE_WORK;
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
tt_bulk_begin(struct tt_records *records, const struct tt_bulk *bulk)
{
	if (records->bulk.volume != NULL) {
		return false;
	}
	records->bulk = *bulk;
	records->bulk.ranges = memcpy(records->bulk_ranges, bulk->ranges,
				      bulk->range_count * sizeof(*bulk->ranges));
	start(&records->bulk);
	tt_pause(&records->history->store.pauses, TT_PAUSE_BULK_CHANGE);
	return true;
}

bool
tt_bulk_poll(struct tt_records *records)
{
	struct tt_history *history = records->history;
	struct tt_bulk *bulk = &records->bulk;
	struct tt_event event = {.kind = TT_EVENT_BULK_CHANGE_APPLIED, .volume = bulk->volume};

	if (bulk->volume == NULL) {
		return false;
	}
	if (tt_bulk_step(bulk, 2 * history->store.env->slice)) {
		tt_volume_end_change(bulk->volume);
		bulk->volume = NULL;
		tt_resume(&history->store.pauses, TT_PAUSE_BULK_CHANGE);
		tt_announce(history, event);
		if (bulk->ranges[0].op == TT_OP_ROLLBACK && !bulk->by_guest) {
			event.kind = TT_EVENT_ROLLED_BACK;
			tt_announce(history, event);
		}
	}
	return true;
}
