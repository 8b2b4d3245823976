/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/usage.h"

#include "index/changes.h"
#include "space/space.h"

/* A version takes about as much as so many rows of a full group: in a table, and among the changes.
 */
#define ROWS_PER_VERSION 3U

uint64_t
tt_index_pages_for(const struct tt_history *history, uint64_t versions)
{
	return versions * ROWS_PER_VERSION * (tt_group_blocks(history) + 1) /
	       tt_group_rows(history);
}

struct tt_usage
tt_usage_of(const struct tt_volume *volume)
{
	uint64_t data = volume->tallies[TT_DATA_PAGES], live = volume->map->tallies[TT_DATA_PAGES];
	uint64_t displaced = 0, versions = 0, index;
	const struct tt_batch *batch;

	TAILQ_FOREACH(batch, &volume->batches, link) {
		uint64_t incoming = batch->bulk == NULL		  ? batch->with_data :
				    batch->bulk->source != volume ? batch->unsealed :
								    0;

		data += incoming;
		live += incoming;
		displaced += batch->displaced;
		versions += batch->unsealed;
	}
	data = tt_sub_or_zero(data, volume->repeats);
	live = spdk_min(tt_sub_or_zero(live, displaced), tt_volume_pages(volume));
	/* The store sets room aside to roll back live pages that share a content. */
	versions += TT_RESERVED_ROLLBACKS * tt_sub_or_zero(live, data);
	live = spdk_min(live, data);
	index = volume->index_pages + tt_index_pages_for(volume->history, versions);
	return (struct tt_usage){live, data - live, index, data + index};
}

static uint64_t
share_of(uint64_t pages, uint64_t part, uint64_t whole)
{
	return part >= whole ? pages : (uint64_t)((double)pages * (double)part / (double)whole);
}

/* How many pins may keep rows that end in this span. All those from before it keep no more than one
 * would. */
static uint32_t
pins_for(const struct tt_pins *pins, uint64_t low, uint64_t high)
{
	uint32_t earlier = tt_pins_seek(pins, low);

	return tt_sub_or_zero(tt_pins_seek(pins, high), earlier) + (earlier > 0);
}

static uint64_t
pages_within_floor(const struct tt_volume *volume, const struct tt_table *layer, uint64_t floor,
		   uint64_t recent)
{
	uint64_t later, all;

	if (layer->low > floor || layer->high <= floor) {
		return layer->low > floor ? layer->tallies[TT_DATA_PAGES] : 0;
	}
	later = tt_volume_changed_pages(volume, layer->high, NULL);
	all = tt_volume_changed_pages(
		volume, spdk_max(tt_sub_or_zero(layer->low, 1), volume->window_start.seq), NULL);
	return share_of(layer->tallies[TT_DATA_PAGES], tt_sub_or_zero(recent, later),
			spdk_max(layer->tallies[TT_ROWS], tt_sub_or_zero(all, later)));
}

static void
add_layer(struct tt_kept *kept, const struct tt_volume *volume, const struct tt_table *layer,
	  uint64_t floor)
{
	uint64_t within = pages_within_floor(volume, layer, floor, kept->recent);
	uint64_t pinned = layer->tallies[TT_PINNED_PAGES];

	if (layer->high > floor && pinned > 0) {
		uint32_t early = pins_for(&volume->pins, spdk_min(layer->low, floor), floor);

		pinned = early == 0 ? 0 :
				      share_of(pinned, early,
					       pins_for(&volume->pins, layer->low, layer->high));
	}
	kept->pages[TT_CAUSE_FLOOR] += within;
	kept->pages[TT_CAUSE_SNAPSHOTS] += spdk_min(pinned, layer->tallies[TT_DATA_PAGES] - within);
}

/* Only its seal finds out which versions a batch has displaced. */
static void
add_batch(struct tt_kept *kept, const struct tt_volume *volume, const struct tt_batch *batch,
	  uint64_t floor)
{
	const struct tt_recent *recent = &batch->recent;
	uint64_t after =
		recent->count - tt_recent_after(recent, recent->unordered, floor, TT_MAX_TIME);
	uint64_t within = spdk_min(batch->displaced, after);
	uint64_t pins = tt_pins_seek(&volume->pins, spdk_min(floor, batch->last_seq));
	uint64_t pinned =
		spdk_min(batch->displaced - within, pins * tt_volume_written_bound(volume));

	kept->pages[TT_CAUSE_FLOOR] += within;
	kept->pages[TT_CAUSE_SNAPSHOTS] += pinned;
	kept->rough +=
		pinned + (after < recent->count ?
				  spdk_min(within, batch->unsealed - spdk_min(batch->displaced,
									      batch->unsealed)) :
				  0);
}

struct tt_kept
tt_kept_of(const struct tt_space *space, const struct tt_volume *volume, uint64_t floor,
	   int *status)
{
	struct tt_kept kept = {.usage = tt_usage_of(volume),
			       .recent = tt_volume_changed_pages(volume, floor, status)};
	uint64_t *pages = kept.pages;
	const struct tt_batch *batch;

	if (volume->deleted) {
		return kept;
	}
	for (uint32_t i = 0; i < volume->layer_count; i++) {
		add_layer(&kept, volume, volume->layers[i], floor);
	}
	TAILQ_FOREACH(batch, &volume->batches, link) {
		add_batch(&kept, volume, batch, floor);
	}
	pages[TT_CAUSE_LIVE] = kept.usage.live + kept.usage.index;
	pages[TT_CAUSE_SNAPSHOTS] =
		spdk_min(pages[TT_CAUSE_SNAPSHOTS],
			 tt_sub_or_zero(kept.usage.history, pages[TT_CAUSE_FLOOR]));
	pages[TT_CAUSE_FLOOR] =
		spdk_min(space->protection.hold_count > 0 ? UINT64_MAX : pages[TT_CAUSE_FLOOR],
			 kept.usage.history - pages[TT_CAUSE_SNAPSHOTS]);
	kept.total = pages[TT_CAUSE_LIVE] + pages[TT_CAUSE_FLOOR] + pages[TT_CAUSE_SNAPSHOTS];
	kept.rough = space->protection.hold_count > 0 ?
			     0 :
			     spdk_min(kept.rough, kept.total - pages[TT_CAUSE_LIVE]);
	return kept;
}
