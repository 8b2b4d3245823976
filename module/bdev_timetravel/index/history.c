/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/history.h"

void
tt_history_init(struct tt_history *history, uint32_t page_size,
		void (*announce)(struct tt_history *history, const struct tt_event *event))
{
	history->page_size = page_size;
	history->page_shift = spdk_u32log2(page_size);
	history->announce = announce;
	history->next_seq = 1;
	history->next_snapshot_expiry = UINT64_MAX;
	TAILQ_INIT(&history->volumes);
	TAILQ_INIT(&history->removed_volumes);
	TAILQ_INIT(&history->removed_batches);
	TAILQ_INIT(&history->live_chunks);
}

bool
tt_history_shrink(struct tt_history *history, uint32_t budget)
{
	while (!TAILQ_EMPTY(&history->volumes)) {
		tt_volume_remove(TAILQ_FIRST(&history->volumes));
	}
	return tt_volumes_free(history, &budget) &&
	       tt_batches_free(&history->removed_batches, &budget) &&
	       tt_contents_shrink(&history->store.contents, &budget);
}

void
tt_history_fini(struct tt_history *history)
{
	tt_history_shrink(history, UINT32_MAX);
	tt_cache_fini(&history->cache);
	tt_clock_fini(&history->clock);
}

bool
tt_history_poll(struct tt_history *history)
{
	uint32_t budget = history->store.env->slice + 1;

	history->cache.poll++;
	history->write_fills = 0;
	tt_volumes_free(history, &budget);
	tt_batches_free(&history->removed_batches, &budget);
	return tt_memory_evict(history) || budget <= history->store.env->slice;
}

/* The hidden volume's rows are no versions of anything. */
static uint64_t
hidden_rows(const struct tt_history *history)
{
	const struct tt_volume *hidden = history->volume_by_id[TT_LEGACY_VOLUME];

	if (hidden == NULL) {
		return 0;
	}
	return hidden->tallies[TT_ROWS] +
	       (TAILQ_EMPTY(&hidden->batches) ? 0 : TAILQ_FIRST(&hidden->batches)->unsealed);
}

uint64_t
tt_history_versions(const struct tt_history *history)
{
	return history->tallies[TT_ROWS] + history->unsealed.versions - hidden_rows(history);
}

uint64_t
tt_history_written_pages(const struct tt_history *history)
{
	return tt_sub_or_zero(history->map_rows + history->unsealed.first_versions,
			      hidden_rows(history));
}

uint64_t
tt_history_live_pages(const struct tt_history *history)
{
	return tt_sub_or_zero(history->store.contents.live_pages, history->unsealed.displaced);
}

uint64_t
tt_history_data_pages(const struct tt_history *history)
{
	return spdk_max(tt_sub_or_zero(history->store.contents.pages,
				       history->index_pages + history->staged_pages),
			tt_history_live_pages(history));
}
