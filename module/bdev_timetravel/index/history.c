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
	TAILQ_INIT(&history->volumes);
	TAILQ_INIT(&history->removed_volumes);
	tt_pool_init(&history->versions, sizeof(struct tt_version));
	tt_pool_init(&history->skip_nodes, TT_SKIP_NODE_BYTES);
}

bool
tt_history_shrink(struct tt_history *history, uint32_t budget)
{
	while (!TAILQ_EMPTY(&history->volumes)) {
		tt_volume_remove(TAILQ_FIRST(&history->volumes));
	}
	return tt_volumes_free(history, &budget) &&
	       tt_table_shrink(&history->versions.nodes, &budget) &&
	       tt_table_shrink(&history->skip_nodes.nodes, &budget) &&
	       tt_table_shrink(&history->store.contents.entries, &budget) &&
	       tt_table_shrink(&history->store.contents.refcounts, &budget);
}

void
tt_history_fini(struct tt_history *history)
{
	tt_history_shrink(history, UINT32_MAX);
	tt_table_fini(&history->versions.nodes);
	tt_table_fini(&history->skip_nodes.nodes);
	tt_clock_fini(&history->clock);
}

uint64_t
tt_history_allocated(const struct tt_history *history)
{
	const struct tt_contents *contents = &history->store.contents;
	uint64_t bytes = history->versions.nodes.bytes + history->skip_nodes.nodes.bytes +
			 contents->entries.bytes + contents->refcounts.bytes +
			 contents->large_counts.bytes;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		bytes += tt_table_allocated(&volume->pages) +
			 tt_table_allocated(&volume->skip_roots) + volume->changes.entries.bytes +
			 volume->changes.anchors.bytes + volume->guards.entries.bytes +
			 volume->guards.anchors.bytes;
	}
	return bytes;
}
