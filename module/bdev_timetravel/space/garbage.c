/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/garbage.h"

#include "space/scheduler.h"
#include "upkeep/edit.h"

/* The least that a seal writes, in groups of one block: to the map, a layer and the changes. */
#define SEAL_PAGES 6U

uint64_t
tt_layer_share(const struct tt_table *layer, uint64_t rows, uint64_t from, uint64_t until)
{
	if (from > until || rows == 0) {
		return 0;
	}
	return until >= layer->high ? rows :
				      1 + (uint64_t)((double)rows * (double)(until - from) /
						     (double)(layer->high - from));
}

struct tt_garbage
tt_layer_garbage(const struct tt_volume *volume, const struct tt_table *layer)
{
	const struct tt_history *history = volume->history;
	struct tt_due due =
		layer->pass.is_running ? tt_due_min(layer->due, layer->pass.due) : layer->due;
	uint64_t rows = layer->tallies[TT_ROWS], guarded = layer->tallies[TT_GUARDED_ROWS];
	uint64_t pages =
		tt_layer_share(layer, spdk_max(rows - guarded, 1U), due.window,
			       volume->window_start.seq) +
		tt_layer_share(layer, spdk_max(guarded, 1U), due.guard, volume->guard_start.seq);

	return (struct tt_garbage){pages, (uint64_t)layer->count * (tt_group_blocks(history) + 1) *
						  tt_sub_or_zero(rows, pages) / spdk_max(rows, 1U)};
}

struct tt_garbage
tt_batch_garbage(const struct tt_volume *volume, const struct tt_batch *batch)
{
	const struct tt_recent *recent = &batch->recent;
	uint64_t expired = batch->first_seq > volume->window_start.seq ?
				   0 :
				   tt_recent_after(recent, recent->unordered,
						   volume->window_start.seq, TT_MAX_TIME);

	return (struct tt_garbage){
		.pages =
			spdk_min(expired, batch->is_guesswork ? batch->unsealed : batch->displaced),
		.cost = SEAL_PAGES + spdk_min(batch->unsealed, (uint64_t)volume->map->count) *
					     (tt_group_blocks(volume->history) + 1),
	};
}

bool
tt_table_was_due(const struct tt_table *table, struct tt_due horizon)
{
	return tt_is_due(table->due, horizon) ||
	       (table->pass.is_running && tt_is_due(table->pass.due, horizon));
}

static bool
is_new_fault(const struct tt_history *history, uint64_t since)
{
	return since != 0 && history->now - since < TT_FAULT_PATIENCE;
}

/* False if there is no telling. */
static bool
add_volume(struct tt_garbage_total *total, const struct tt_volume *volume)
{
	const struct tt_history *history = volume->history;
	/* Until it is stuck, a seal may yet give up what is damaged and go on. */
	bool is_known =
		!volume->is_sweeping && (volume->stuck_since == 0 || tt_volume_is_stuck(volume));
	const struct tt_batch *batch;

	for (uint32_t i = 0; i < volume->layer_count; i++) {
		const struct tt_table *layer = volume->layers[i];

		total->pages += tt_layer_garbage(volume, layer).pages;
		total->unread_rows += layer->pass.unread_rows;
		is_known &= !is_new_fault(history, layer->pass.failing_since);
	}
	TAILQ_FOREACH(batch, &volume->batches, link) {
		uint64_t pages = batch->bulk == NULL ? tt_batch_garbage(volume, batch).pages :
				 batch->last_seq <= volume->window_start.seq &&
						 batch->last_seq != volume->created.seq ?
						       batch->unsealed :
						       0;

		*(volume->stuck_since != 0 ? &total->unread_rows : &total->pages) += pages;
		/* It is about to be swept. */
		is_known &= !volume->deleted || volume->stuck_since != 0;
	}
	return is_known;
}

void
tt_garbage_add(struct tt_garbage_total *total, const struct tt_volume *volume)
{
	if (total->pages != UINT64_MAX && !add_volume(total, volume)) {
		total->pages = UINT64_MAX;
	}
}

uint64_t
tt_expired_deltas(const struct tt_history *history)
{
	uint64_t count = history->tallies[TT_ORPHAN_ROWS] + history->tallies[TT_LEGACY_ROWS] +
			 history->unsealed.upgraded;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		for (uint32_t i = 0; i < volume->layer_count; i++) {
			count += volume->layers[i]->has_holed_packs;
		}
	}
	return count + history->store.pauses.counts[TT_PAUSE_REPACKING];
}
