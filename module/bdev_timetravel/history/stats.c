/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/stats.h"

#include "history/history.h"

static uint64_t
allocated_memory(const struct tt_history *history)
{
	const struct tt_contents *contents = &history->store.contents;
	uint64_t bytes = history->versions.nodes.bytes + history->signposts.nodes.bytes +
			 contents->entries.bytes + contents->standings.bytes +
			 contents->large_counts.bytes;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		bytes += tt_table_allocated(&volume->pages) +
			 tt_table_allocated(&volume->signpost_roots) +
			 volume->changes.entries.bytes + volume->changes.anchors.bytes +
			 volume->guards.entries.bytes + volume->guards.anchors.bytes;
	}
	return bytes;
}

struct tt_fullness
tt_stats_fullness(struct tt_history *history)
{
	const struct tt_contents *contents = &history->store.contents;
	uint64_t optional =
		history->protection.hold_count > 0 ?
			0 :
			tt_retention_pages_past_floor(history) + tt_guard_pages(history);
	uint64_t pages =
		tt_contents_pages(contents) - spdk_min(optional, tt_contents_past_pages(contents));
	uint64_t versions = spdk_max(history->versions.used, 1U);
	double memory = (double)tt_capacity_memory_used(history) *
			(double)tt_sub_or_zero(versions, optional) / (double)versions;

	tt_capacity_plan_checkpoint(history);
	return (struct tt_fullness){
		.space = spdk_min(pages * 100 / (tt_capacity_page_limit(history) + 1), 100U),
		.memory = (uint32_t)spdk_min(
			memory * 100 / (double)(tt_capacity_memory_limit(history) + 1), 100.0),
	};
}

void
tt_stats_get(struct tt_volume *volume, struct tt_stats *stats)
{
	struct tt_history *history = volume->history;
	const struct tt_contents *contents = &history->store.contents;
	uint64_t floor = tt_retention_floor(history).seq,
		 recent = tt_retention_pages_within_floor(history), total;
	uint64_t pages = tt_contents_pages(contents), past = tt_contents_past_pages(contents);
	uint32_t shift = history->page_shift;
	const struct tt_volume *other;
	bool pinned = history->protection.hold_count > 0;

	/* Each page changed within the floor keeps one older content. An older pin may keep any. */
	TAILQ_FOREACH(other, &history->volumes, link) {

		pinned |= tt_pins_any(&other->pins, 0, floor);
	}
	tt_capacity_plan_checkpoint(history);
	total = spdk_max(tt_capacity_page_limit(history), pages);

	*stats = (struct tt_stats){
		.oldest = tt_point_oldest(volume),
		.newest = tt_point_of_seq(history, history->seq),
		.versions = history->versions.used,
		.full = history->capacity.full && tt_capacity_excess(history) > 0,
		.memory_bytes = allocated_memory(history),
		.memory_used = tt_capacity_memory_used(history),
		.memory_limit = tt_capacity_memory_limit(history),
		.total_bytes = total << shift,
		.live_bytes = (pages - past) << shift,
		.history_bytes = past << shift,
		.free_bytes = (total - pages) << shift,
		.protected_bytes = (pages - past + (pinned ? past : spdk_min(past, recent)))
				   << shift,
		.recent_bytes = recent << shift,
	};
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		stats->snapshots += volume->pins.entries[i].kind == TT_PIN_SNAPSHOT;
	}
}
