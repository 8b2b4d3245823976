/* SPDX-License-Identifier: BSD-3-Clause */

/* The pages that a partial recovery could not bring back. */

#ifndef TT_INDEX_MISSING_H
#define TT_INDEX_MISSING_H

#include "util/env.h"

#define TT_MAX_MISSING 1000U

/* Only the first so many ranges are listed. */
struct tt_missing {
	/* Whether the point had expired. */
	bool is_partial;
	uint64_t pages;
	uint32_t count;
	struct {
		uint64_t page;
		uint64_t count;
	} ranges[TT_MAX_MISSING];
};

/* In the order of their pages. */
void tt_missing_add(struct tt_missing *missing, uint64_t page, uint64_t count);

#endif
