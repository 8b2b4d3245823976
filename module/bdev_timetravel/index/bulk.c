/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/bulk.h"

#include "index/history.h"

/* The first that does not end before the page, or NULL. */
static const struct tt_bulk_range *
range_from(const struct tt_bulk *bulk, uint64_t page)
{
	uint32_t first = 0, end = bulk->range_count;

	while (first < end) {
		uint32_t middle = (first + end) / 2;

		if (bulk->ranges[middle].page + bulk->ranges[middle].count <= page) {
			first = middle + 1;
		} else {
			end = middle;
		}
	}
	return first < bulk->range_count ? &bulk->ranges[first] : NULL;
}

bool
tt_bulk_covers(const struct tt_bulk *bulk, uint64_t page)
{
	const struct tt_bulk_range *range = range_from(bulk, page);

	return range != NULL && range->page <= page;
}

/* It never looks at itself or at a later bulk change, so no look-up goes round in a circle. */
static struct tt_cursor
cursor_at(const struct tt_bulk *bulk, const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	return (struct tt_cursor){volume,
				  page,
				  seq,
				  .partial = bulk->partial,
				  .known = &bulk->known,
				  .before = tt_volume_bulk_from(volume, bulk->seq)};
}

/* NOLINTBEGIN(misc-no-recursion) */
static void add_weight(const struct tt_bulk *bulk, uint32_t *weight);

static void
add_weights_in(const struct tt_volume *volume, uint64_t before, uint32_t *weight)
{
	for (const struct tt_batch *batch = tt_volume_bulk_from(volume, 0);
	     batch != NULL && batch->first_seq < before && *weight <= TT_MAX_BULK_WEIGHT;
	     batch = tt_volume_bulk_from(volume, batch->first_seq + 1)) {
		add_weight(batch->bulk, weight);
	}
}

static void
add_weight(const struct tt_bulk *bulk, uint32_t *weight)
{
	++*weight;
	add_weights_in(bulk->volume, bulk->seq, weight);
	if (bulk->source != bulk->volume || bulk->ranges[0].op != TT_OP_ROLLBACK) {
		add_weights_in(bulk->source, bulk->seq, weight);
	}
}
/* NOLINTEND(misc-no-recursion) */

uint32_t
tt_bulk_weight(const struct tt_bulk *bulk)
{
	uint32_t weight = 0;

	add_weight(bulk, &weight);
	return weight;
}

static void
take_purged_as_zeros(struct tt_bulk_outcome *outcome, struct tt_content *content,
		     uint64_t source_page)
{
	if (content->form == TT_PURGED) {
		outcome->source_page = outcome->was_purged ? outcome->source_page : source_page;
		outcome->was_purged = true;
		*content = (struct tt_content){.form = TT_ZEROS};
	}
}

static int
merge_three_way(const struct tt_bulk *bulk, uint64_t offset, struct tt_bulk_outcome *outcome)
{
	const struct tt_three_way *merge = &bulk->three_way;
	struct tt_version taken = {0}, first = {0};
	bool any_changed = false;

	outcome->conflict.offset = offset;
	for (uint32_t i = 0; i < merge->count; i++) {
		struct tt_cursor at =
			cursor_at(bulk, bulk->source, merge->pages[i] + offset, bulk->at);
		struct tt_cursor base = cursor_at(bulk, bulk->source, at.page, merge->base);
		struct tt_content before;
		struct tt_version now;
		int rc = tt_cursor_version(&at, &now);
		bool changed;

		rc = rc != 0 ? rc : tt_cursor_content(&base, &before);
		if (rc != 0) {
			return rc;
		}
		take_purged_as_zeros(outcome, &before, at.page);
		changed = !tt_content_equals(&now.content, &before);
		if (i == 0 || (changed && !any_changed)) {
			taken = first = now;
			outcome->conflict.first = i;
		} else if (changed) {
			outcome->conflict.others |=
				(uint32_t)!tt_content_equals(&now.content, &first.content) << i;
			if (merge->prefer_newest && now.seq > taken.seq) {
				taken = now;
			}
		}
		any_changed |= changed;
	}
	outcome->content = taken.content;
	take_purged_as_zeros(outcome, &outcome->content, merge->pages[0] + offset);
	return 0;
}

static uint64_t
edge_page(const struct tt_bulk_range *range, int edge)
{
	return edge == TT_FIRST_EDGE ? range->page : range->page + range->count - 1;
}

/* A page that is rolled back in place changes only if it has changed since. */
static bool
is_in_place(const struct tt_bulk *bulk, const struct tt_bulk_range *range)
{
	return bulk->source == bulk->volume && range->source_page == range->page &&
	       range->op != TT_OP_ZERO && bulk->three_way.count == 0;
}

int
tt_bulk_content(const struct tt_bulk *bulk, uint64_t page, struct tt_bulk_outcome *outcome)
{
	const struct tt_bulk_range *range = range_from(bulk, page);
	struct tt_cursor source =
		cursor_at(bulk, bulk->source, range->source_page + page - range->page, bulk->at);
	int rc;

	*outcome = (struct tt_bulk_outcome){.op = range->op};
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk->edges[edge].is_given && page == edge_page(range, edge)) {
			outcome->content = (struct tt_content){.form = TT_RAW,
							       .id = bulk->edges[edge].id,
							       .extra = bulk->edges[edge].crc};
			outcome->is_edge = true;
			return 0;
		}
	}
	if (range->op == TT_OP_ZERO) {
		return 0;
	}
	if (bulk->three_way.count > 0) {
		return merge_three_way(bulk, page - range->page, outcome);
	}
	rc = tt_cursor_content(&source, &outcome->content);
	/* A promoted replica can have a purged page in its present. If that has not changed since,
	 * it stays, as a fill never looks at it. */
	if (rc == 0 && outcome->content.form == TT_PURGED && is_in_place(bulk, range)) {
		struct tt_version version;

		rc = tt_cursor_version(&source, &version);
		if (rc != 0 || version.end == 0 || version.end >= bulk->seq) {
			return rc;
		}
	}
	if (!bulk->keeps_purged) {
		take_purged_as_zeros(outcome, &outcome->content, source.page);
	}
	return rc;
}

int
tt_bulk_compare(const struct tt_bulk *bulk, uint64_t page, struct tt_bulk_outcome *outcome)
{
	struct tt_cursor before = cursor_at(bulk, bulk->volume, page, bulk->seq - 1);
	struct tt_content present;
	int rc = tt_bulk_content(bulk, page, outcome), other;

	before.partial = false;
	other = tt_cursor_content(&before, &present);
	rc = rc != 0 || (other != -EINPROGRESS && bulk->batch == NULL) ? rc : other;
	outcome->changes = rc == 0 && outcome->content.form != TT_GAP &&
			   (outcome->is_edge || !tt_content_equals(&outcome->content, &present));
	return rc;
}

/* Lowers *offset to where the volume, from this page on, next has a version after the seq. */
static int
skip_in(const struct tt_bulk *bulk, const struct tt_volume *volume, uint64_t page, uint64_t seq,
	uint64_t *offset)
{
	struct tt_cursor cursor = cursor_at(bulk, volume, page, seq);
	int rc = *offset > 0 ? tt_cursor_skip(&cursor) : 0;

	*offset = spdk_min(*offset, cursor.page - page);
	/* What cannot be read is not skipped, and the page's own look-up meets the failure. */
	return rc == -EINPROGRESS ? rc : 0;
}

static int
skip_in_range(const struct tt_bulk *bulk, const struct tt_bulk_range *range, uint64_t *page)
{
	uint64_t done = *page - range->page, offset = range->count - done;
	int rc;

	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk->edges[edge].is_given && edge_page(range, edge) >= *page) {
			offset = spdk_min(offset, edge_page(range, edge) - *page);
		}
	}
	rc = skip_in(bulk, bulk->volume, *page, is_in_place(bulk, range) ? bulk->at : 0, &offset);
	if (rc == 0 && range->op != TT_OP_ZERO && !is_in_place(bulk, range)) {
		rc = skip_in(bulk, bulk->source, range->source_page + done, 0, &offset);
	}
	for (uint32_t i = 0; rc == 0 && i < bulk->three_way.count; i++) {
		rc = skip_in(bulk, bulk->source, bulk->three_way.pages[i] + done, 0, &offset);
	}
	*page += rc == 0 ? offset : 0;
	return rc;
}

int
tt_bulk_skip(const struct tt_bulk *bulk, uint64_t *page)
{
	const struct tt_bulk_range *range;

	while ((range = range_from(bulk, *page)) != NULL) {
		int rc;

		*page = spdk_max(*page, range->page);
		rc = skip_in_range(bulk, range, page);
		if (rc != 0 || *page < range->page + range->count) {
			return rc;
		}
	}
	*page = TT_MAX_PAGES;
	return 0;
}

struct tt_row
tt_bulk_row(const struct tt_bulk *bulk, uint64_t page, const struct tt_bulk_outcome *outcome)
{
	struct tt_row row = {.page = page,
			     .seq = bulk->seq,
			     .time = bulk->time,
			     .flags = outcome->op << TT_OP_SHIFT |
				      (bulk->guards ? TT_ROW_GUARD : 0)};

	tt_row_share(&row, &outcome->content);
	return row;
}
