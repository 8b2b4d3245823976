/* SPDX-License-Identifier: BSD-3-Clause */

/* The EXPIRE record, which moved the window, and said how much work to do at that moment. */

#include "format1/old_index.h"
#include "index/volume.h"
#include "records/records.h"

#define FILL_WORK 2U
#define CHANGES_PER_WORK 8U

static bool
starts_by(const struct tt_old_changes *changes, uint64_t seq)
{
	return changes->first < changes->end && tt_old_change(changes, changes->first)->seq <= seq;
}

static uint32_t
reap_change(struct tt_old_volume *volume, struct tt_old_changes *changes)
{
	struct tt_old_change change = tt_old_take_change(changes);
	bool is_wanted =
		changes->first == changes->end ||
		tt_old_change(changes, changes->first)->time / TT_SEC != change.time / TT_SEC;

	for (uint32_t i = 0; i < change.count; i++) {
		is_wanted |= tt_old_expire(volume, change.page + i, change.seq);
	}
	if (is_wanted && change.seq > volume->old->guard_start.seq) {
		tt_old_list_change(&volume->guards, change);
	}
	return change.count;
}

static void
reap(struct tt_old_index *old, uint32_t budget)
{
	struct tt_history *history = old->history;
	const struct tt_volume *each;
	uint32_t work = 0;

	TAILQ_FOREACH(each, &history->volumes, link) {
		struct tt_old_volume *volume = old->volumes[each->id];

		while (work < budget && starts_by(&volume->guards, old->guard_start.seq)) {
			work += reap_change(volume, &volume->guards);
		}
		while (work < budget && starts_by(&volume->changes, old->window_start.seq)) {
			work += reap_change(volume, &volume->changes);
		}
	}
	history->store.checkpoint.work += work;
}

/* Returns the work done, and sets *is_done if the page needs no more. */
static uint32_t
walk_page(struct tt_old_volume *volume, enum tt_old_walk kind, uint32_t budget, bool *is_done)
{
	uint64_t page = volume->walk_pages[kind];
	uint32_t work;

	if (kind == TT_OLD_SWEEP) {
		work = tt_old_sweep(volume, page, budget);
		*is_done = volume->sweep_seq == 0;
	} else if (kind == TT_OLD_FILL) {
		work = tt_old_inherit(volume, page) ? FILL_WORK : 0;
		*is_done = true;
	} else {
		work = tt_old_drop_oldest(volume, page);
		*is_done = work == 0;
	}
	return work;
}

/* Returns whether the pass is complete. */
static bool
walk_pages(struct tt_old_volume *volume, enum tt_old_walk kind, uint32_t budget, uint64_t end,
	   uint32_t work)
{
	uint64_t *page = &volume->walk_pages[kind];

	while (work < budget && *page < end) {
		uint64_t next = tt_old_skip(volume, *page);
		bool is_done = false;

		if (next == *page) {
			work += walk_page(volume, kind, budget, &is_done);
		} else if (kind == TT_OLD_SWEEP) {
			volume->sweep_seq = 0;
		}
		*page = spdk_min(next + is_done, end);
	}
	volume->old->history->store.checkpoint.work += work;
	return *page >= tt_volume_pages(volume->volume);
}

static void
demolish(struct tt_old_volume *volume, uint32_t budget, uint64_t end)
{
	uint32_t dropped = 0;

	tt_old_leave_origin(volume);
	for (; starts_by(&volume->guards, TT_MAX_SEQ) || starts_by(&volume->changes, TT_MAX_SEQ);
	     dropped++) {
		if (dropped == budget * CHANGES_PER_WORK) {
			return;
		}
		tt_old_take_change(starts_by(&volume->guards, TT_MAX_SEQ) ? &volume->guards :
									    &volume->changes);
	}
	if (walk_pages(volume, TT_OLD_DEMOLISH, budget, end, dropped / CHANGES_PER_WORK)) {
		volume->old->volumes[volume->volume->id] = NULL;
		tt_volume_remove(volume->volume);
		tt_old_volume_free(volume);
	}
}

static enum tt_old_walk
needed_walk(const struct tt_old_volume *volume)
{
	if (volume->volume->deleted) {
		return volume->volume->pins.count == 0 ? TT_OLD_DEMOLISH : TT_OLD_WALKS;
	}
	return volume->origin != NULL ? TT_OLD_FILL :
	       volume->sweeps > 0     ? TT_OLD_SWEEP :
					TT_OLD_WALKS;
}

void
tt_old_walk(struct tt_old_volume *volume, enum tt_old_walk kind, uint32_t budget, uint64_t end)
{
	if (needed_walk(volume) != kind) {
		return;
	}
	if (kind == TT_OLD_DEMOLISH) {
		demolish(volume, budget, end);
	} else if (kind == TT_OLD_FILL && walk_pages(volume, kind, budget, end, 0)) {
		tt_old_leave_origin(volume);
	} else if (kind == TT_OLD_SWEEP &&
		   !starts_by(&volume->changes, volume->old->window_start.seq) &&
		   walk_pages(volume, kind, budget, end, 0)) {
		volume->walk_pages[kind] = 0;
		volume->sweeps--;
	}
}

static bool
apply_walk(struct tt_old_index *old, struct tt_decoder *in)
{
	struct tt_old_volume *volume = tt_old_decode_volume(old, in);
	uint32_t kind = tt_get(in, 1), budget = tt_get(in, 2);
	uint64_t end = tt_get(in, 5);

	if (volume == NULL || kind >= TT_OLD_WALKS || end > tt_volume_pages(volume->volume)) {
		return false;
	}
	tt_old_walk(volume, kind, budget, end);
	return true;
}

bool
tt_old_apply_expire(struct tt_old_index *old, struct tt_decoder *in)
{
	struct tt_point window_start = tt_get_point(old->history, in);
	struct tt_point guard_start = tt_get_point(old->history, in);
	struct tt_volume *volume;

	if (in->overrun || window_start.seq < old->window_start.seq ||
	    guard_start.seq < old->guard_start.seq || guard_start.seq > window_start.seq) {
		return false;
	}
	old->window_start = window_start;
	old->guard_start = guard_start;
	TAILQ_FOREACH(volume, &old->history->volumes, link) {
		volume->window_start = window_start;
		volume->guard_start = guard_start;
	}
	reap(old, tt_get(in, 2));
	return tt_decoder_left(in) == 0 || apply_walk(old, in);
}
