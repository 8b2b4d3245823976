/* SPDX-License-Identifier: BSD-3-Clause */

/* For the scheduler: which work on the index is worth its cost just now. */

#ifndef TT_SPACE_CHORES_H
#define TT_SPACE_CHORES_H

#include "space/scheduler.h"

/* The volume is NULL if there is nothing to do. */
struct tt_choice {
	struct tt_volume *volume;
	uint32_t table;
};

/* Earns credit, and lets more of what has expired become urgent or lazy work. */
void tt_chores_move_horizons(struct tt_space *space);

/* Closes a batch that should be sealed. False if there is none. */
bool tt_chores_close_batch(struct tt_space *space);

/* Moves *chore on to the next that has work. */
struct tt_choice tt_chores_choose(struct tt_space *space, enum tt_chore *chore);

#endif
