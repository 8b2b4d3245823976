/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/space.h"

/* In random memory accesses. */
#define CHUNK_WORK 128U
#define SKIP_WORK 4U
/* How much unused rate may be saved up. It matches how often an idle store looks for work. */
#define RATE_SLACK (10 * TT_MSEC)

static bool
any_walk(const struct tt_history *history, enum tt_walk_kind other_than)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (tt_walk_needed(volume) != TT_WALK_KINDS &&
		    tt_walk_needed(volume) != other_than) {
			return true;
		}
	}
	return false;
}

bool
tt_walks_pending(const struct tt_history *history)
{
	return any_walk(history, TT_WALK_KINDS);
}

bool
tt_walks_will_free(const struct tt_history *history)
{
	return any_walk(history, TT_WALK_FILL);
}

static uint64_t
stretch_end(const struct tt_walk *walk)
{
	const struct tt_volume *volume = walk->volume;
	uint64_t page = volume->walk_pages[walk->kind], end = tt_volume_pages(volume);

	for (uint32_t work = 0; page < end && work < walk->budget;) {
		uint64_t next = tt_volume_skip(volume, page);

		work += next == page ? CHUNK_WORK : SKIP_WORK;
		page = next == page ? SPDK_ALIGN_FLOOR(page, TT_CHUNK_ENTRIES) + TT_CHUNK_ENTRIES :
				      next;
	}
	return spdk_min(page, end);
}

struct tt_walk
tt_walk_plan(struct tt_space *space, bool urgent)
{
	const struct tt_history *history = space->history;
	const struct tt_walk_pace *walks = &space->walk_pace;
	bool may_free = urgent || history->now >= walks->next_freeing;
	struct tt_walk walk = {0};
	uint32_t nearest = TT_MAX_VOLUMES;
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		enum tt_walk_kind kind = tt_walk_needed(volume);
		uint32_t distance = (volume->id - walks->last_volume - 1) % TT_MAX_VOLUMES;

		if (kind != TT_WALK_KINDS && (may_free || kind == TT_WALK_FILL) &&
		    distance < nearest) {
			walk = (struct tt_walk){volume, kind,
						.budget = history->store.env->slice / 2};
			nearest = distance;
		}
	}
	if (walk.volume != NULL) {
		walk.end = stretch_end(&walk);
	}
	return walk;
}

void
tt_walk_charge(struct tt_space *space, uint64_t freed_pages)
{
	const struct tt_history *history = space->history;

	uint64_t *next = &space->walk_pace.next_freeing;

	/* Urgent freeing runs up no debt, so it does not delay later walks. */
	*next = spdk_min(spdk_max(*next, tt_sub_or_zero(history->now, RATE_SLACK)), history->now) +
		tt_policy_background_time(&space->policy, freed_pages << history->page_shift);
}
