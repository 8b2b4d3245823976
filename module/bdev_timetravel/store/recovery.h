/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Loading a store, whether it was closed or cut off: read a checkpoint, find where the journal
 * ends, replay it, and count a new load in the superblock. Nothing is written before all of it has
 * proved sound.
 */

#ifndef TT_STORE_RECOVERY_H
#define TT_STORE_RECOVERY_H

#include "store/store.h"
#include "store/survey.h"
#include "util/steps.h"

#define TT_WHOLE_JOURNAL UINT64_MAX

struct tt_recovery {
	struct tt_store *store;
	enum tt_load_mode mode;
	/*
	 * No frame from here on is replayed. A frame that fails leaves the tables half changed, so
	 * this is set to its position, and a salvage starts again.
	 */
	uint64_t limit;
	/* Run these until the store is ready, or the error says why not. Then unwind them. */
	struct tt_steps steps;
	struct tt_error *error;
	/* The checkpoint to start from. */
	enum tt_checkpoint_slot slot;
	/* The failure was in that checkpoint, so the other is worth a try. */
	bool checkpoint_is_damaged;

	/* How many pieces have been asked for, and where the last that was taken is. */
	uint32_t pieces_asked;
	uint64_t piece_offset;
	uint32_t next_segment;
	/* What is left to apply of the current piece or frame. */
	struct tt_decoder records;
	struct tt_scan scan;
	uint64_t frame_position;
	uint64_t position;
	struct tt_survey survey;
};

/* For a superblock without checkpoints, this prepares an empty store and writes nothing. */
void tt_recovery_start(struct tt_recovery *recovery, struct tt_store *store,
		       enum tt_checkpoint_slot slot, enum tt_load_mode mode, uint64_t limit,
		       struct tt_error *error);

#endif
