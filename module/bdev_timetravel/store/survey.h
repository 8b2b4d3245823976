/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * For a salvage: reads what is left of the journal past the end of the replay. Those frames cannot
 * be applied, but they say which pages were written again. A CRC alone cannot be trusted to tell,
 * since pages that end in a CRC32C of their own, as a file system's do, can all have the same one.
 */

#ifndef TT_STORE_SURVEY_H
#define TT_STORE_SURVEY_H

#include "store/scan.h"
#include "util/sparse.h"

struct tt_survey {
	uint64_t position;
	uint64_t end;
	/* The highest mark in any frame. */
	uint64_t mark;
	/* A bit for each location. */
	struct tt_sparse rewritten;
};

void tt_survey_init(struct tt_survey *survey);
void tt_survey_fini(struct tt_survey *survey);

/* Covers one lap of the ring from this position. */
void tt_survey_start(struct tt_survey *survey, const struct tt_geometry *geometry, uint64_t start);

/* -EINPROGRESS until it is done. What is damaged or unreadable is passed over. */
int tt_survey_poll(struct tt_survey *survey, struct tt_scan *scan);

bool tt_survey_saw(const struct tt_survey *survey, uint64_t location);

#endif
