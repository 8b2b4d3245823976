/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

/* In random memory accesses. */
#define CHUNK_WORK 128U
#define SKIP_WORK 4U
#define FILL_WORK 2U
#define CHANGES_PER_WORK 8U
/* How much unused rate may be saved up, which is as often as an idle store looks for work. */
#define RATE_SLACK (10 * TT_MSEC)

/* TT_CHORE_KINDS if it has none. A deleted volume stays as it is while anything reads from it. */
static enum tt_chore_kind
chore_of(const struct tt_volume *volume)
{
	if (volume->deleted) {
		return volume->pins.count == 0 ? TT_CHORE_DEMOLISH : TT_CHORE_KINDS;
	}
	if (volume->origin != NULL) {
		return TT_CHORE_FILL;
	}
	return volume->sweeps > 0 ? TT_CHORE_SWEEP : TT_CHORE_KINDS;
}

static bool
any_chore(const struct tt_history *history, enum tt_chore_kind other_than)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (chore_of(volume) != TT_CHORE_KINDS && chore_of(volume) != other_than) {
			return true;
		}
	}
	return false;
}

bool
tt_chores_pending(const struct tt_history *history)
{
	return any_chore(history, TT_CHORE_KINDS);
}

bool
tt_chores_will_free(const struct tt_history *history)
{
	return any_chore(history, TT_CHORE_FILL);
}

static uint64_t
stretch_end(const struct tt_chore *chore)
{
	const struct tt_volume *volume = chore->volume;
	uint64_t page = volume->chore_pages[chore->kind], end = tt_volume_pages(volume);

	for (uint32_t work = 0; page < end && work < chore->budget;) {
		uint64_t next = tt_volume_skip(volume, page);

		work += next == page ? CHUNK_WORK : SKIP_WORK;
		page = next == page ? SPDK_ALIGN_FLOOR(page, TT_CHUNK_ENTRIES) + TT_CHUNK_ENTRIES :
				      next;
	}
	return spdk_min(page, end);
}

struct tt_chore
tt_chore_plan(struct tt_history *history, bool urgent)
{
	struct tt_chores *chores = &history->chores;
	bool may_free = urgent || history->now >= chores->next_freeing;
	struct tt_chore chore = {0};
	uint32_t nearest = TT_MAX_VOLUMES;
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		enum tt_chore_kind kind = chore_of(volume);
		uint32_t distance = (volume->id - chores->last_volume - 1) % TT_MAX_VOLUMES;

		if (kind != TT_CHORE_KINDS && (may_free || kind == TT_CHORE_FILL) &&
		    distance < nearest) {
			chore = (struct tt_chore){volume, kind,
						  .budget = history->store.env->slice / 2};
			nearest = distance;
		}
	}
	if (chore.volume != NULL) {
		chore.end = stretch_end(&chore);
	}
	return chore;
}

/* Returns the work done, and sets *done if the page needs no more. */
static uint32_t
do_page(const struct tt_chore *chore, uint64_t page, bool *done)
{
	struct tt_volume *volume = chore->volume;
	uint32_t work;

	*done = true;

	switch (chore->kind) {
	case TT_CHORE_SWEEP:
		tt_versions_prefetch(volume, page, volume->history->horizon.seq);
		work = tt_versions_sweep(volume, page, &volume->sweep_seq, chore->budget);
		*done = volume->sweep_seq == 0;
		return work;
	case TT_CHORE_FILL:
		tt_versions_prefetch(volume->origin, page, volume->lineage.point.seq);
		return tt_versions_inherit(volume, page) ? FILL_WORK : 0;
	default:
		*done = !tt_versions_drop_oldest(volume, page);

		return !*done;
	}
}

/* Returns whether the pass is complete. */
static bool
do_pages(const struct tt_chore *chore, uint32_t work)
{
	struct tt_volume *volume = chore->volume;
	uint64_t *page = &volume->chore_pages[chore->kind];

	while (work < chore->budget && *page < chore->end) {
		uint64_t next = tt_volume_skip(volume, *page);
		bool done = false;

		if (next == *page) {
			work += do_page(chore, *page, &done);
		} else if (chore->kind == TT_CHORE_SWEEP) {
			volume->sweep_seq = 0;
		}
		*page = spdk_min(next + done, chore->end);
	}
	volume->history->store.checkpoint.work += work;
	return *page >= tt_volume_pages(volume);
}

static void
demolish(const struct tt_chore *chore)
{
	struct tt_volume *volume = chore->volume;
	uint32_t dropped = 0;

	tt_volume_leave_origin(volume);
	for (; tt_changes_count(&volume->changes) + tt_changes_count(&volume->guards) > 0;
	     dropped++) {
		if (dropped == chore->budget * CHANGES_PER_WORK) {
			return;
		}
		tt_volume_drop_change(volume, tt_changes_count(&volume->guards) > 0 ?
						      &volume->guards :
						      &volume->changes);
	}
	if (do_pages(chore, dropped / CHANGES_PER_WORK)) {
		tt_volume_remove(volume);
	}
}

static void
charge_rate(struct tt_history *history, uint64_t freed_pages)
{

	uint64_t *next = &history->chores.next_freeing;

	/* What was freed urgently is not owed afterwards. */
	*next = spdk_min(spdk_max(*next, tt_sub_or_zero(history->now, RATE_SLACK)), history->now) +
		tt_policy_background_time(&history->policy, freed_pages << history->page_shift);
}

void
tt_chore_do(const struct tt_chore *chore)
{
	struct tt_volume *volume = chore->volume;
	struct tt_history *history = volume->history;
	uint64_t kept = history->store.contents.kept;

	history->chores.last_volume = volume->id;
	if (chore_of(volume) != chore->kind) {
		return;
	}
	if (chore->kind == TT_CHORE_FILL) {
		if (do_pages(chore, 0)) {
			tt_volume_leave_origin(volume);
		}
		return;
	}

	if (chore->kind == TT_CHORE_DEMOLISH) {
		demolish(chore);
	} else if (!tt_volume_has_backlog(volume) && do_pages(chore, 0)) {
		volume->chore_pages[TT_CHORE_SWEEP] = 0;
		volume->sweeps--;
	}
	if (!history->store.replaying) {
		charge_rate(history, kept - history->store.contents.kept);
	}
}
