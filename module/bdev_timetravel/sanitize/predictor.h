/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Predicts how many of a segment's needed pages will soon be invalid too. Scrubbing such a segment
 * now would move pages that are about to die, so it is better left for later.
 */

#ifndef TT_SANITIZE_PREDICTOR_H
#define TT_SANITIZE_PREDICTOR_H

#include "store/segments.h"

#define TT_SHARE_STEPS 10U

struct tt_features {
	bool holds_cleaned;
	bool holds_leveled;
	/* Of all its pages, in tenths, from 0 to 9. */
	uint32_t written;
	uint32_t invalid;
};

struct tt_features tt_features_of(const struct tt_segments *segments,
				  const struct tt_segment *segment);

/* From 0 to 255. */
uint8_t tt_predict(struct tt_features features);

#endif
