/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes training samples for the sanitizer's predictor, as CSV. A segment's *neighbours* are the
 * needed pages that a scrub of it would move. A sample has its features, and the share of those
 * that were invalid one period of requests later, which is the longest that polling can put a scrub
 * off.
 */

#ifndef TT_SIM_TRAINING_H
#define TT_SIM_TRAINING_H

#include "engine/engine.h"
#include "sanitize/predictor.h"

struct tt_watched_segment {
	struct tt_features features;
	/* Tells whether it has been used again since. */
	uint32_t erases;
};

struct tt_training {
	FILE *file;
	const struct tt_engine *engine;
	uint64_t requests;
	/* As they were when this period began: by segment number, and a bit for each location. */
	struct tt_watched_segment *segments;
	uint64_t *neighbours;
};

/* After a failure there is nothing to close. */
int tt_training_open(struct tt_training *training, const struct tt_engine *engine, const char *path,
		     struct tt_error *error);
int tt_training_close(struct tt_training *training, struct tt_error *error);

void tt_training_note_request(struct tt_training *training);

#endif
