/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads both contents of some matches, and finds out which are equal. */

#ifndef TT_DEDUP_COMPARER_H
#define TT_DEDUP_COMPARER_H

#include "dedup/matches.h"
#include "dedup/originals.h"
#include "dedup/report.h"
#include "store/fetch.h"

/* The duplicates, and the originals. */
#define TT_SIDES 2U

struct tt_comparer {
	struct tt_history *history;
	struct tt_compared_side {
		struct tt_fetch fetch;
		uint8_t *buffer;
		/* -EINPROGRESS while the fetch is in flight. */
		int status;
	} sides[TT_SIDES];
	struct tt_matches *all;
	/* Of those, the first that it is reading, and the first that it has not come to. */
	uint32_t first;
	uint32_t next;
	/* The matches that are being read. */
	struct tt_match *matches[TT_MAX_IO_PAGES];
	uint32_t count;
};

/* It must be zeroed. After a failure it still needs tt_comparer_fini(), which zeroes it again. */
int tt_comparer_init(struct tt_comparer *comparer, struct tt_history *history);
void tt_comparer_fini(struct tt_comparer *comparer);

void tt_comparer_begin(struct tt_comparer *comparer, struct tt_matches *matches);
/* Starts to read the matches from `next` on, as many as it has room for. */
void tt_comparer_read(struct tt_comparer *comparer);

static inline bool
tt_comparer_is_reading(const struct tt_comparer *comparer)
{
	return comparer->sides[0].status == -EINPROGRESS ||
	       comparer->sides[1].status == -EINPROGRESS;
}

/*
 * Once the reads have ended. If one of several pages has failed, it moves `next` back, to read them
 * one by one. An original that could not be read gives its place to the duplicate.
 */
void tt_comparer_judge(struct tt_comparer *comparer, struct tt_originals *originals,
		       struct tt_dedup_report *report);

#endif
