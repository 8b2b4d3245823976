/* SPDX-License-Identifier: BSD-3-Clause */

#include "upkeep/weigher.h"

/* A packed row takes a fraction of a page. */
#define PAGE_PARTS 4096U
/* Between two groups, so that guests keep the base and the core. */
#define REST (TT_MSEC / 2)
#define ROWS_TOGETHER 64U

static uint64_t
weigh(const struct tt_row *rows, uint32_t count, const struct tt_pins *pins)
{
	uint64_t parts = 0;

	for (const struct tt_row *row = rows; row < rows + count; row++) {
		if (tt_form_has_data(tt_row_form(row)) &&
		    (pins == NULL || tt_pins_any(pins, row->seq, row->end))) {
			parts += tt_row_form(row) == TT_PACKED ?
					 PAGE_PARTS / spdk_max(tt_row_pack_slots(row), 1U) :
					 PAGE_PARTS;
		}
	}
	return parts;
}

uint16_t
tt_weigh_rows(const struct tt_row *rows, uint32_t count, const struct tt_pins *pins)
{
	uint64_t parts = pins == NULL || pins->count > 0 ? weigh(rows, count, pins) : 0;

	return SPDK_CEIL_DIV(parts, PAGE_PARTS);
}

/* Fails as a cursor does. */
static int
weigh_group(const struct tt_volume *volume, struct tt_table *layer, uint32_t index, uint64_t *parts)
{
	struct tt_cache *cache = &volume->history->cache;

	tt_cache_prefetch(cache, layer, index);
	for (uint32_t i = 0; i < layer->groups[index]->block_count; i++) {
		const struct tt_cached_block *block;
		int rc = tt_cache_get(cache, layer, index, i, &block);

		if (rc != 0) {
			return rc;
		}
		for (uint32_t first = 0; first < block->layout.count; first += ROWS_TOGETHER) {
			uint32_t count = spdk_min(block->layout.count - first, ROWS_TOGETHER);
			struct tt_row rows[ROWS_TOGETHER];

			tt_block_rows(&block->layout, block->bytes, first, count, rows);
			*parts += weigh(rows, count, &volume->pins);
		}
	}
	return 0;
}

/* False if it waits for the base. A group that cannot be read keeps its old weight. */
static bool
weigh_next(struct tt_volume *volume)
{
	struct tt_table *layer = volume->layers[0];
	struct tt_group *group;
	uint64_t parts = 0;
	int rc;

	for (uint32_t i = 1; layer->tallies[TT_UNWEIGHED] == 0; i++) {
		layer = volume->layers[i];
	}
	layer->weighing_hint %= layer->count;
	while (layer->groups[layer->weighing_hint]->tallies[TT_UNWEIGHED] == 0) {
		layer->weighing_hint = (layer->weighing_hint + 1) % layer->count;
	}
	group = layer->groups[layer->weighing_hint];
	rc = volume->pins.count > 0 ? weigh_group(volume, layer, layer->weighing_hint, &parts) : 0;
	if (rc == -EINPROGRESS) {
		return false;
	}
	if (rc == 0) {
		tt_volume_retally(
			volume, layer, group, TT_PINNED_PAGES,
			spdk_min(SPDK_CEIL_DIV(parts, PAGE_PARTS), group->tallies[TT_DATA_PAGES]));
	}
	tt_volume_retally(volume, layer, group, TT_UNWEIGHED, 0);
	return true;
}

static bool
has_work(const struct tt_volume *volume)
{
	return volume != NULL && volume->tallies[TT_UNWEIGHED] > volume->map->tallies[TT_UNWEIGHED];
}

bool
tt_weigher_poll(struct tt_weigher *weigher, struct tt_history *history)
{
	if (history->tallies[TT_UNWEIGHED] == 0 || history->now < weigher->next_look ||
	    tt_is_paused(&history->store.pauses, TT_WORK_BACKGROUND)) {
		return false;
	}
	for (uint32_t i = 0; i < TT_VOLUME_IDS;
	     i++, weigher->volume = (weigher->volume + 1) % TT_VOLUME_IDS) {
		if (!has_work(history->volume_by_id[weigher->volume])) {
			continue;
		}
		if (!weigh_next(history->volume_by_id[weigher->volume])) {
			return false;
		}
		weigher->volume = (weigher->volume + 1) % TT_VOLUME_IDS;
		weigher->next_look = history->now + REST;
		return true;
	}
	return false;
}
