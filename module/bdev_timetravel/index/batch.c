/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/batch.h"

#include "index/history.h"

/* With its record's header, and its loans. */
#define SAVED_BATCH_SIZE 320U
#define SAVED_RANGE_SIZE 16U

void
tt_batch_count(struct tt_history *history, const struct tt_batch *batch, int sign)
{
	struct tt_unsealed *unsealed = &history->unsealed;

	unsealed->first_versions += sign * batch->first_versions;
	unsealed->displaced += sign * batch->displaced;
	if (batch->bulk != NULL) {
		unsealed->promised += sign * batch->unsealed;
		unsealed->bulk_changes += sign;
		unsealed->header_bytes +=
			sign *
			(int64_t)(SAVED_BATCH_SIZE + batch->bulk->range_count * SAVED_RANGE_SIZE);
		return;
	}
	unsealed->versions += sign * batch->unsealed;
	unsealed->upgraded += sign * batch->is_upgraded;
	unsealed->in_memory += batch->is_upgraded ? 0 : sign * (int64_t)batch->recent.count;
	unsealed->header_bytes += sign * (int64_t)SAVED_BATCH_SIZE;
	unsealed->saved_bytes += sign * batch->recent.saved_bytes;
	history->memory.recent += sign * tt_recent_bytes(&batch->recent);
}

struct tt_batch *
tt_batch_add(struct tt_volume *volume, uint64_t seq)
{
	struct tt_batch *batch = tt_must_alloc(sizeof(*batch));

	if (!TAILQ_EMPTY(&volume->batches)) {
		TAILQ_LAST(&volume->batches, tt_batches)->is_closed = true;
	}
	batch->first_seq = batch->last_seq = seq;
	batch->recent.place_bits = 64 - TT_PAGE_BITS;
	TAILQ_INSERT_TAIL(&volume->batches, batch, link);
	return batch;
}

static void
borrow(const struct tt_bulk *bulk, uint64_t at)
{
	struct tt_loan loan = {
		.at = at, .first_page = TT_MAX_PAGES, .count = 1, .is_for_fill = true};

	for (uint32_t i = 0; i < bulk->range_count + bulk->three_way.count; i++) {
		const struct tt_bulk_range *range = &bulk->ranges[i < bulk->range_count ? i : 0];
		uint64_t first = i < bulk->range_count ?
					 range->source_page :
					 bulk->three_way.pages[i - bulk->range_count];

		if (range->op != TT_OP_ZERO) {
			loan.first_page = spdk_min(loan.first_page, first);
			loan.end_page = spdk_max(loan.end_page, first + range->count);
		}
	}
	tt_volume_lend(bulk->source, &loan);
}

struct tt_batch *
tt_batch_add_bulk(const struct tt_bulk *bulk, uint64_t versions)
{
	struct tt_volume *volume = bulk->volume;
	struct tt_batch *batch = tt_batch_add(volume, bulk->seq);
	size_t ranges_size = bulk->range_count * sizeof(*bulk->ranges);

	batch->is_closed = true;
	batch->unsealed = versions;
	batch->bulk = tt_must_alloc(sizeof(*bulk) + ranges_size);
	*batch->bulk = *bulk;
	batch->bulk->batch = batch;
	batch->bulk->ranges = memcpy(batch->bulk + 1, bulk->ranges, ranges_size);
	tt_batch_count(volume->history, batch, 1);
	borrow(bulk, bulk->at);
	if (tt_bulk_second_loan(bulk) != UINT64_MAX) {
		borrow(bulk, tt_bulk_second_loan(bulk));
	}
	if (bulk->seq > spdk_max(volume->last_change.seq, volume->created.seq)) {
		volume->last_change = (struct tt_point){bulk->seq, bulk->time};
	}
	tt_volume_begin_change(volume);
	tt_live_forget_all(&volume->live);
	tt_volume_end_change(volume);
	return batch;
}

/* The caller counts the batch again. */
static inline struct tt_batch *
append(struct tt_volume *volume, const struct tt_row *row)
{
	struct tt_history *history = volume->history;
	struct tt_batch *batch = TAILQ_LAST(&volume->batches, tt_batches);

	if (batch == NULL || batch->is_closed || batch->recent.count == TT_MAX_BATCH_VERSIONS) {
		batch = tt_batch_add(volume, row->seq);
	} else {
		tt_batch_count(history, batch, -1);
	}
	tt_key_set_add(&batch->recent.keys,
		       tt_recent_key(&batch->recent, row->page, batch->recent.count));
	tt_recent_append(&batch->recent, row);
	batch->last_seq = row->seq;
	batch->unsealed++;
	volume->last_change = (struct tt_point){row->seq, row->time};
	return batch;
}

void
tt_batch_add_stamp(struct tt_volume *volume, const struct tt_row *row)
{
	tt_batch_count(volume->history, append(volume, row), 1);
}

void
tt_batch_add_version(struct tt_volume *volume, const struct tt_row *row)
{
	struct tt_history *history = volume->history;
	uint64_t before = tt_live_peek(volume, row->page).id;
	struct tt_batch *batch = append(volume, row);

	volume->last_purged = tt_row_form(row) == TT_PURGED ? row->seq : volume->last_purged;
	batch->with_data += tt_form_has_data(tt_row_form(row));
	volume->data_versions += tt_form_has_data(tt_row_form(row));
	batch->aliases += tt_row_form(row) == TT_ALIAS;
	volume->wants_seal |= tt_row_form(row) == TT_ALIAS;
	batch->first_versions += before == TT_LIVE_UNWRITTEN;
	batch->displaced += before < TT_LIVE_ZEROS;
	batch->is_guesswork |=
		before == TT_LIVE_UNKNOWN || before == TT_LIVE_ZEROS ||
		history->store.contents.live_holders > history->store.contents.live_pages;
	tt_batch_count(history, batch, 1);
	tt_volume_begin_change(volume);
	tt_live_update(volume, row);
	tt_volume_end_change(volume);
}

void
tt_batch_remove(struct tt_volume *volume, struct tt_batch *batch)
{
	struct tt_history *history = volume->history;
	const struct tt_bulk *bulk = batch->bulk;

	TAILQ_REMOVE(&volume->batches, batch, link);
	TAILQ_INSERT_TAIL(&history->removed_batches, batch, link);
	tt_batch_count(history, batch, -1);
	if (volume->deleted) {
		tt_volume_sweep(volume, 0);
	}
	if (bulk == NULL) {
		return;
	}
	tt_volume_take_back(bulk->source, bulk->at, true, 1);
	if (tt_bulk_second_loan(bulk) != UINT64_MAX) {
		tt_volume_take_back(bulk->source, tt_bulk_second_loan(bulk), true, 1);
	}
}

bool
tt_batches_free(struct tt_batches *batches, uint32_t *budget)
{
	struct tt_batch *batch, *next;

	TAILQ_FOREACH_SAFE(batch, batches, link, next) {
		if (!tt_recent_shrink(&batch->recent, budget)) {
			return false;
		}
		TAILQ_REMOVE(batches, batch, link);
		free(batch->bulk);
		free(batch);
	}
	return true;
}
