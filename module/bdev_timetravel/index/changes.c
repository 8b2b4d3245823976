/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/changes.h"

#include "index/history.h"

/* So many of a bulk change's pages are looked at in one call. */
#define BULK_PAGES 64U

static struct tt_cache *
cache_of(const struct tt_volume *volume)
{
	return &volume->history->cache;
}

/* A failure matters more than a wait. */
static void
report(int *status, int rc)
{
	if (status != NULL && (*status == 0 || *status == -EINPROGRESS)) {
		*status = rc;
	}
}

static bool
is_behind(const struct tt_cursor *cursor, const struct tt_change *change)
{
	return change->seq < cursor->seq ||
	       (change->seq == cursor->seq && change->page + change->count <= cursor->page);
}

static int
next_in_table(const struct tt_cursor *cursor, struct tt_change *change)
{
	struct tt_table *table = cursor->volume->changes;
	struct tt_key key = {cursor->seq, cursor->page};
	struct tt_spot spot;
	struct tt_row row;
	int rc;

	if (table->count == 0 || table->groups[table->count - 1]->last < cursor->seq) {
		return 0;
	}
	tt_cache_prefetch(cache_of(cursor->volume), table, tt_table_find_group(table, key));
	rc = tt_table_seek(cache_of(cursor->volume), table, key, &spot);
	if (rc == 0 && spot.cached != NULL) {
		row = tt_spot_row(&spot);
		*change = tt_change_of_row(&row);
	}
	if (rc != 0 || (spot.cached != NULL && !is_behind(cursor, change))) {
		return rc;
	}
	change->count = 0;
	if (!tt_table_next_key(table, &spot, &key)) {
		return 0;
	}
	rc = tt_table_seek(cache_of(cursor->volume), table, key, &spot);
	if (rc == 0) {
		row = tt_spot_row(&spot);
		*change = tt_change_of_row(&row);
	}
	return rc;
}

static void
next_in_recent(const struct tt_cursor *cursor, const struct tt_batch *batch,
	       struct tt_change *change)
{
	const struct tt_recent *recent = &batch->recent;
	uint32_t place = tt_recent_after(recent, batch->listed_to, cursor->seq - 1, TT_MAX_TIME);
	uint32_t end = tt_recent_after(recent, place, cursor->seq, TT_MAX_TIME);

	while (place < end) {
		uint32_t middle = place + (end - place) / 2;

		if (tt_recent_at(recent, middle)->page < cursor->page) {
			place = middle + 1;
		} else {
			end = middle;
		}
	}
	for (; place < recent->count; place++) {
		struct tt_change next = tt_recent_change(recent, place);

		/* A replica's stamps lie past its end. */
		if (next.page >= tt_volume_pages(cursor->volume)) {
			continue;
		}
		if (change->count == 0) {
			*change = next;
		} else if (!tt_change_extend(change, &next)) {
			return;
		}
	}
}

static int
next_in_bulk(struct tt_cursor *cursor, const struct tt_batch *batch, struct tt_change *change)
{
	const struct tt_bulk *bulk = batch->bulk;

	cursor->page = spdk_max(cursor->seq == bulk->seq ? cursor->page : 0, batch->sealed_to);
	cursor->seq = bulk->seq;
	for (uint32_t looked = 0; looked < BULK_PAGES; looked++, cursor->page++) {
		struct tt_bulk_outcome outcome;
		int rc = tt_bulk_skip(bulk, &cursor->page);

		if (rc != 0 || cursor->page == TT_MAX_PAGES) {
			return rc;
		}
		rc = tt_bulk_compare(bulk, cursor->page, &outcome);
		if (rc != 0) {
			return rc;
		}
		if (outcome.changes) {
			*change = (struct tt_change){bulk->seq, bulk->time, cursor->page, 1,
						     .op = outcome.op};
			return 0;
		}
	}
	return -EINPROGRESS;
}

int
tt_cursor_next_change(struct tt_cursor *cursor, struct tt_change *change)
{
	const struct tt_batch *batch;
	int rc;

	*change = (struct tt_change){0};
	rc = next_in_table(cursor, change);
	for (batch = TAILQ_FIRST(&cursor->volume->batches);
	     batch != NULL && rc == 0 && change->count == 0; batch = TAILQ_NEXT(batch, link)) {
		if (batch->last_seq >= cursor->seq && batch->bulk != NULL) {
			rc = next_in_bulk(cursor, batch, change);
		} else if (batch->last_seq >= cursor->seq) {
			next_in_recent(cursor, batch, change);
		}
	}
	if (rc != 0 || change->count == 0) {
		return rc;
	}
	if (change->seq == cursor->seq && change->page < cursor->page) {
		change->count -= cursor->page - change->page;
		change->page = cursor->page;
	}
	cursor->seq = change->seq;
	cursor->page = change->page;
	return 0;
}

uint64_t
tt_first_change_time(const struct tt_volume *volume)
{
	struct tt_point oldest = tt_point_oldest(volume);
	struct tt_cursor cursor = {volume, .seq = oldest.seq + 1};
	struct tt_change change;

	if (volume->last_change.seq <= oldest.seq || volume->deleted) {
		return TT_MAX_TIME;
	}
	return tt_cursor_next_change(&cursor, &change) == 0 && change.count > 0 ? change.time :
										  oldest.time;
}

static bool
is_within(struct tt_point point, struct tt_point limit)
{
	return point.seq <= limit.seq && point.time <= limit.time;
}

static struct tt_point
point_in(const struct tt_cached_block *block, uint32_t index)
{
	struct tt_row row;

	tt_block_rows(&block->layout, block->bytes, index, 1, &row);
	return (struct tt_point){row.page, row.time};
}

/* The group's first change is within the limit, and its last is not. */
static struct tt_point
last_in_group(const struct tt_volume *volume, uint32_t index, struct tt_point limit, int *status)
{
	const struct tt_group *group = volume->changes->groups[index];
	struct tt_point last = {group->blocks[0].page, group->low};

	tt_cache_prefetch(cache_of(volume), volume->changes, index);
	for (uint32_t i = 0; i < group->block_count && group->blocks[i].page <= limit.seq; i++) {
		const struct tt_cached_block *block;
		uint32_t first = 0;
		int rc = tt_cache_get(cache_of(volume), volume->changes, index, i, &block);

		if (rc != 0) {
			report(status, rc);
			break;
		}
		if (!is_within(point_in(block, 0), limit)) {
			break;
		}
		last = point_in(block, block->layout.count - 1);
		if (is_within(last, limit)) {
			continue;
		}
		for (uint32_t left = block->layout.count; left > 1; left -= left / 2) {
			first += is_within(point_in(block, first + left / 2), limit) ? left / 2 : 0;
		}
		return point_in(block, first);
	}
	return last;
}

static struct tt_point
last_in_table(const struct tt_volume *volume, struct tt_point limit, int *status)
{
	const struct tt_table *table = volume->changes;
	const struct tt_group *group;
	uint32_t first = 0, end = table->count;

	while (first < end) {
		uint32_t middle = first + (end - first) / 2;

		group = table->groups[middle];
		if (is_within((struct tt_point){group->blocks[0].page, group->low}, limit)) {
			first = middle + 1;
		} else {
			end = middle;
		}
	}
	if (first == 0) {
		return (struct tt_point){0};
	}
	group = table->groups[first - 1];
	return is_within((struct tt_point){group->last, group->high}, limit) ?
		       (struct tt_point){group->last, group->high} :
		       last_in_group(volume, first - 1, limit, status);
}

struct tt_point
tt_last_change(const struct tt_volume *volume, struct tt_point limit, int *status)
{
	const struct tt_batch *batch;

	if (is_within(volume->last_change, limit)) {
		return volume->last_change;
	}
	TAILQ_FOREACH_REVERSE(batch, &volume->batches, tt_batches, link) {
		const struct tt_recent *recent = &batch->recent;
		uint32_t end = tt_recent_after(recent, recent->unordered, limit.seq, limit.time);

		if (batch->bulk != NULL &&
		    is_within((struct tt_point){batch->bulk->seq, batch->bulk->time}, limit)) {
			return (struct tt_point){batch->bulk->seq, batch->bulk->time};
		}
		if (end > recent->unordered) {
			return (struct tt_point){tt_recent_at(recent, end - 1)->seq,
						 tt_recent_at(recent, end - 1)->time};
		}
	}
	return last_in_table(volume, limit, status);
}

/* How many pages the table's changes up to this seq have had. */
static uint64_t
listed_until(const struct tt_volume *volume, uint64_t seq, int *status)
{
	struct tt_table *table = volume->changes;
	struct tt_key key = {seq, TT_MAX_SEQ};
	const struct tt_group *group;
	struct tt_spot spot;
	struct tt_row row;
	int rc;

	if (table->count == 0 || table->groups[table->count - 1]->last <= seq) {
		return volume->listed_pages;
	}
	group = table->groups[tt_table_find_group(table, key)];
	if (seq < group->blocks[0].page || seq >= group->last) {
		return group->pages_before + (seq >= group->last ? group->pages : 0);
	}
	rc = tt_table_seek(cache_of(volume), table, key, &spot);
	if (rc != 0) {
		report(status, rc);
		return group->pages_before +
		       (uint64_t)((double)group->pages * (double)(seq - group->blocks[0].page) /
				  (double)(group->last - group->blocks[0].page));
	}
	row = tt_spot_row(&spot);
	return tt_change_of_row(&row).pages_before + tt_change_of_row(&row).count;
}

uint64_t
tt_volume_changed_pages(const struct tt_volume *volume, uint64_t since, int *status)
{
	const struct tt_batch *batch;
	uint64_t pages;

	if (volume->last_change.seq <= since || volume->deleted) {
		return 0;
	}
	pages = tt_sub_or_zero(volume->listed_pages, listed_until(volume, since, status));
	TAILQ_FOREACH(batch, &volume->batches, link) {
		/* A clone displaces nothing. */
		if (batch->last_seq > spdk_max(since, volume->created.seq)) {
			pages += batch->bulk != NULL ?
					 batch->unsealed :
					 batch->recent.count - tt_recent_after(&batch->recent,
									       batch->listed_to,
									       since, TT_MAX_TIME);
		}
	}
	return pages;
}

uint64_t
tt_seq_after_pages(const struct tt_volume *volume, uint64_t since, uint64_t pages, uint64_t limit)
{
	struct tt_history *history = volume->history;
	uint64_t all = tt_volume_changed_pages(volume, since, NULL), latest = limit;
	const struct tt_clock_period *lost;

	/* The seqs that it tries are of no lasting interest, so they are not worth a read. */
	history->cache.only_peeks = true;
	while (since + 1 < limit) {
		uint64_t middle = since + (limit - since) / 2,
			 changed =
				 tt_sub_or_zero(all, tt_volume_changed_pages(volume, middle, NULL));

		*(changed < pages ? &since : &limit) = middle;
		if (changed >= pages && changed - pages <= pages / 8) {
			break;
		}
	}
	history->cache.only_peeks = false;
	/* A seq that a crash skipped is no point. */
	while ((lost = tt_clock_lost(&history->clock, limit)) != NULL) {
		limit = lost->lost_before;
	}
	return spdk_min(limit, latest);
}
