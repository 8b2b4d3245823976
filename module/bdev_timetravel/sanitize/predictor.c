/* SPDX-License-Identifier: BSD-3-Clause */

#include "sanitize/predictor.h"

#include "sanitize/predictor_table.h"

static uint32_t
step_of(const struct tt_segments *segments, uint32_t pages)
{
	return spdk_min(pages * TT_SHARE_STEPS / segments->pages_each, TT_SHARE_STEPS - 1);
}

struct tt_features
tt_features_of(const struct tt_segments *segments, const struct tt_segment *segment)
{
	return (struct tt_features){
		.holds_cleaned =
			segment->stream == TT_STREAM_PRESENT || segment->stream == TT_STREAM_PAST,
		.holds_leveled = segment->stream == TT_STREAM_COLD,
		.written = step_of(segments, segment->written),
		.invalid = step_of(segments, tt_sub_or_zero(segment->written, segment->used)),
	};
}

uint8_t
tt_predict(struct tt_features features)
{
	return g_predictions[features.holds_cleaned][features.holds_leveled][features.written]
			    [features.invalid];
}
