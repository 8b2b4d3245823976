/* SPDX-License-Identifier: BSD-3-Clause */

#include "upkeep/merge.h"

#include "upkeep/seal.h"

#define LARGEST_SHARE 8U
/* In groups: layers that are this small together are always merged. */
#define SMALL_LAYER 2U
#define RETRY_PAUSE (60 * TT_SEC)
/* So many rows are moved in the time of one random memory access. */
#define MOVING_SPEED 8U

/* Whether the layer and the next are half merged. A cursor can bear that only of two neighbours. */
static bool
overlaps_next(const struct tt_volume *volume, uint32_t index)
{
	return index < volume->layer_count - 1 &&
	       volume->layers[index]->high >= volume->layers[index + 1]->low;
}

static bool
is_worth_merging(const struct tt_volume *volume, const struct tt_table *older,
		 const struct tt_table *newer)
{
	uint64_t rows = older->tallies[TT_ROWS] + newer->tallies[TT_ROWS],
		 window = volume->window_start.seq;
	uint64_t small = (uint64_t)SMALL_LAYER * tt_group_rows(volume->history);

	/* Where the window starts, expiry is at work. */
	if (older->low <= window && newer->high > window) {
		return false;
	}
	return rows <= small ||
	       (2 * newer->tallies[TT_ROWS] >= older->tallies[TT_ROWS] &&
		rows <= (volume->tallies[TT_ROWS] - volume->map->tallies[TT_ROWS]) / LARGEST_SHARE);
}

uint32_t
tt_merge_choose(const struct tt_volume *volume)
{
	uint32_t count = volume->layer_count - tt_seal_has_layer(volume), chosen = 0;

	for (uint32_t i = 0; i + 1 < count && !volume->deleted; i++) {
		const struct tt_table *older = volume->layers[i], *newer = volume->layers[i + 1];

		if (older->next_merge > volume->history->now || older->pass.is_running ||
		    newer->pass.is_running ||
		    (tt_table_involves_packs(newer) &&
		     tt_is_paused(&volume->history->store.pauses, TT_WORK_MERGING_PACKS))) {
			continue;
		}
		if (overlaps_next(volume, i)) {
			return TT_FIRST_LAYER + i;
		}
		if (!overlaps_next(volume, i - 1) && !overlaps_next(volume, i + 1) &&
		    is_worth_merging(volume, older, newer)) {
			chosen = TT_FIRST_LAYER + i;
		}
	}
	return chosen;
}

void
tt_merge_begin(struct tt_merger *merger, struct tt_edit *edit, uint32_t number)
{
	*merger = (struct tt_merger){tt_rewriter_start(edit, 0, number),
				     .newer = tt_rewriter_start(edit, 1, number + 1)};
	merger->older->table->has_holed_packs |= merger->newer->table->has_holed_packs;
	merger->older->table->has_new_holes |= merger->newer->table->has_new_holes;
}

/* Returns 1 if there is nothing left. */
static int
move_row(struct tt_merger *merger)
{
	struct tt_rewriter *newer = merger->newer;
	int rc;

	if (newer->in_next == newer->in_count) {
		rc = merger->group < newer->table->count ? tt_rewriter_read(newer, merger->group) :
							   1;
		if (rc != 0) {
			return rc;
		}
		tt_rewriter_replace(newer, merger->group++);
	}
	rc = tt_rewriter_seek(merger->older, tt_row_key(&newer->in[newer->in_next]));
	if (rc == 0) {
		tt_rewriter_put(merger->older, &newer->in[newer->in_next++]);
		newer->edit->work += newer->in_next % MOVING_SPEED == 0;
		merger->has_moved = true;
	}
	return rc;
}

static bool
may_go_on(const struct tt_merger *merger)
{
	const struct tt_edit *edit = merger->older->edit;

	return !merger->has_moved ||
	       (edit->rows_made < edit->most_rows + tt_group_rows(edit->history) &&
		!tt_effects_are_full(&edit->effects) &&
		(!tt_edit_is_full(edit) || merger->newer->in_next < merger->newer->in_count));
}

int
tt_merge_poll(struct tt_merger *merger)
{
	struct tt_edit *edit = merger->older->edit;
	int rc = 0;

	while (rc == 0 && may_go_on(merger)) {
		rc = tt_edit_must_yield(edit) ? -EINPROGRESS : move_row(merger);
	}
	if (rc == -EINPROGRESS) {
		return rc;
	}
	if (rc < 0 && !merger->has_moved) {
		merger->older->table->next_merge = edit->history->now + RETRY_PAUSE;
		return rc;
	}
	tt_rewriter_finish(merger->older);
	tt_rewriter_finish(merger->newer);
	return 0;
}
