/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

/* In random memory accesses: a page that changed since the point may need a search. */
#define CHANGED_PAGE_WORK 2U

static bool
is_edge(const struct tt_bulk *bulk, int edge)
{
	return bulk->extent.edges[edge] &&
	       bulk->change.page == tt_extent_edge_page(&bulk->extent, edge);
}

/* Returns whether the page changes. */
static bool
do_page(struct tt_bulk *bulk)
{
	uint64_t page = bulk->change.page;
	uint32_t content = TT_ZERO_CONTENT;

	if (is_edge(bulk, TT_HEAD) || is_edge(bulk, TT_TAIL)) {
		content = bulk->edge_contents[is_edge(bulk, TT_HEAD) ? TT_HEAD : TT_TAIL];
	} else {
		if (bulk->change.op == TT_OP_ROLLBACK) {
			content = tt_versions_content_at(bulk->volume, page, bulk->to);
		}
		if (content == tt_volume_live_content(bulk->volume, page)) {
			return false;
		}
	}
	if (!bulk->dry_run) {
		tt_volume_change(bulk->volume, &bulk->change, content);
		bulk->volume->history->store.checkpoint.work++;
	}
	bulk->changed++;
	return true;
}

bool
tt_bulk_step(struct tt_bulk *bulk, uint32_t budget)
{
	const struct tt_table *pages = &bulk->volume->pages;
	uint64_t end = bulk->extent.page + bulk->extent.count;
	uint64_t *page = &bulk->change.page;

	/* A page without a head was never written, so it is zero at every point. */
	for (uint32_t work = 0; *page < end && work < budget; work++) {
		if (tt_table_find(pages, *page) == NULL) {
			*page = tt_table_skip(pages, *page);
			continue;
		}
		work += do_page(bulk) ? CHANGED_PAGE_WORK : 0;
		++*page;
	}
	return *page >= end;
}

static void
start(struct tt_bulk *bulk)
{
	bulk->change.page = bulk->extent.page;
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
		bulk->volume = NULL;
		tt_capacity_release_reserve(history);
	}
	return true;
}
