/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Passes over all the pages of a volume, made in the background after something that took a single
 * record. Each stretch is itself in the journal, so a replay does it at the same place.
 */

#ifndef TT_HISTORY_CHORES_H
#define TT_HISTORY_CHORES_H

#include "store/env.h"

struct tt_history;
struct tt_volume;

/* These numbers are on the base. */
enum tt_chore_kind {
	/* Drops the versions that only a removed pin had kept. */
	TT_CHORE_SWEEP,
	/* Gives a clone versions of its own, so that it no longer needs its origin. */
	TT_CHORE_FILL,
	/* Drops everything of a deleted volume, and then the volume. */
	TT_CHORE_DEMOLISH,
	TT_CHORE_KINDS,
};

struct tt_chore {
	/* NULL for none. */
	struct tt_volume *volume;
	enum tt_chore_kind kind;
	/*
	 * It stops after so many versions, or at this page. Pages without versions cannot count
	 * against the budget, since which of them have a head differs between a run and its replay.
	 */
	uint32_t budget;
	uint64_t end;
};

struct tt_chores {
	/* Volumes take turns. */
	uint32_t last_volume;
	/* The store time before which background_mib_per_sec lets nothing more be freed. */
	uint64_t next_freeing;
};

/* The next stretch. One that frees space is held to the background rate unless that is urgent. */
struct tt_chore tt_chore_plan(struct tt_history *history, bool urgent);

void tt_chore_do(const struct tt_chore *chore);

bool tt_chores_pending(const struct tt_history *history);
bool tt_chores_will_free(const struct tt_history *history);

#endif
