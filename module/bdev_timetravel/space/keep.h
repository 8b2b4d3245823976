/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's `keep`, such as 24x1h,30x1d: at which moments points are made, and how long each
 * stays. */

#ifndef TT_SPACE_KEEP_H
#define TT_SPACE_KEEP_H

#include "util/codec.h"
#include "util/env.h"

#define TT_MAX_KEEP_RULES 8U
#define TT_MAX_KEEP_POINTS 1000U
#define TT_KEEP_TEXT_SIZE (TT_MAX_KEEP_RULES * 20U)

struct tt_keep_rule {
	uint32_t count;
	uint32_t period_sec;
};

struct tt_keep {
	/* The shortest period first. */
	struct tt_keep_rule rules[TT_MAX_KEEP_RULES];
	uint32_t count;
};

/* An empty text has no rules. */
int tt_keep_parse(struct tt_keep *keep, const char *text, struct tt_error *error);
/* Returns the buffer. */
const char *tt_keep_text(char text[TT_KEEP_TEXT_SIZE], const struct tt_keep *keep);

/* Whether the second makes every point that the first does, and keeps it as long. */
bool tt_keep_is_covered(const struct tt_keep *from, const struct tt_keep *to);

static inline uint64_t
tt_keep_life(struct tt_keep_rule rule)
{
	return (uint64_t)rule.count * rule.period_sec * TT_SEC;
}

/* The first wall time after this one at which the rule makes a point. */
int64_t tt_keep_next(struct tt_keep_rule rule, int64_t after);

void tt_keep_encode(const struct tt_keep *keep, struct tt_encoder *out);
bool tt_keep_decode(struct tt_keep *keep, struct tt_decoder *in);

#endif
