/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/walks.h"

/* In random memory accesses. */
#define FILL_WORK 2U
#define CHANGES_PER_WORK 8U
/* A deleted volume stays as it is while anything reads from it. */
enum tt_walk_kind
tt_walk_needed(const struct tt_volume *volume)
{
	if (volume->deleted) {
		return volume->pins.count == 0 ? TT_WALK_DEMOLISH : TT_WALK_KINDS;
	}
	if (volume->origin != NULL) {
		return TT_WALK_FILL;
	}
	return volume->sweeps > 0 ? TT_WALK_SWEEP : TT_WALK_KINDS;
}

/* Returns the work done, and sets *done if the page needs no more. */
static uint32_t
do_page(const struct tt_walk *walk, uint64_t page, bool *done)
{
	struct tt_volume *volume = walk->volume;
	uint32_t work;

	*done = true;
	switch (walk->kind) {
	case TT_WALK_SWEEP:
		tt_versions_prefetch(volume, page, volume->history->window_start.seq);
		work = tt_versions_sweep(volume, page, &volume->sweep_seq, walk->budget);
		*done = volume->sweep_seq == 0;
		return work;
	case TT_WALK_FILL:
		tt_versions_prefetch(volume->origin, page, volume->lineage.point.seq);
		return tt_versions_inherit(volume, page) ? FILL_WORK : 0;
	default:
		*done = !tt_versions_drop_oldest(volume, page);
		return !*done;
	}
}

/* Returns whether the pass is complete. */
static bool
do_pages(const struct tt_walk *walk, uint32_t work)
{
	struct tt_volume *volume = walk->volume;
	uint64_t *page = &volume->walk_pages[walk->kind];

	while (work < walk->budget && *page < walk->end) {
		uint64_t next = tt_volume_skip(volume, *page);
		bool done = false;

		if (next == *page) {
			work += do_page(walk, *page, &done);
		} else if (walk->kind == TT_WALK_SWEEP) {
			volume->sweep_seq = 0;
		}
		*page = spdk_min(next + done, walk->end);
	}
	volume->history->store.checkpoint.work += work;
	return *page >= tt_volume_pages(volume);
}

static void
demolish(const struct tt_walk *walk)
{
	struct tt_volume *volume = walk->volume;
	uint32_t dropped = 0;

	tt_volume_leave_origin(volume);
	for (; tt_changes_count(&volume->changes) + tt_changes_count(&volume->guards) > 0;
	     dropped++) {
		if (dropped == walk->budget * CHANGES_PER_WORK) {
			return;
		}
		tt_volume_drop_change(volume, tt_changes_count(&volume->guards) > 0 ?
						      &volume->guards :
						      &volume->changes);
	}
	if (do_pages(walk, dropped / CHANGES_PER_WORK)) {
		tt_volume_remove(volume);
	}
}

void
tt_walk_do(const struct tt_walk *walk)
{
	struct tt_volume *volume = walk->volume;
	struct tt_history *history = volume->history;
	uint64_t kept = history->store.contents.kept;

	if (tt_walk_needed(volume) != walk->kind) {
		return;
	}
	if (walk->kind == TT_WALK_FILL) {
		if (do_pages(walk, 0)) {
			tt_volume_leave_origin(volume);
		}
		return;
	}
	if (walk->kind == TT_WALK_DEMOLISH) {
		demolish(walk);
	} else if (!tt_volume_has_backlog(volume) && do_pages(walk, 0)) {
		volume->walk_pages[TT_WALK_SWEEP] = 0;
		volume->sweeps--;
	}
	tt_announce(history, (struct tt_event){.kind = TT_EVENT_WALKED,
					       .count = kept - history->store.contents.kept});
}
