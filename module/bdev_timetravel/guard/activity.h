/* SPDX-License-Identifier: BSD-3-Clause */

/* What a volume's guest did, and when: by the second, then by the minute, then by the hour. */

#ifndef TT_GUARD_ACTIVITY_H
#define TT_GUARD_ACTIVITY_H

#include "index/point.h"

#define TT_ACTIVITY_SECONDS 960U
#define TT_ACTIVITY_MINUTES 1500U
#define TT_ACTIVITY_HOURS 720U

/* In bytes. */
struct tt_activity {
	uint64_t read;
	uint64_t written;
	uint64_t overwritten;
	/* Overwritten within a minute of being read. */
	uint64_t rewritten;
	/* Only what held data. */
	uint64_t trimmed;
	/* Of the writes that were sampled, and of those that then looked random. */
	uint64_t sampled;
	uint64_t random;
	/* The point just before the period's first change, if it has one. */
	struct tt_point start;
	bool has_changes;
	/* For the log's own use: which second, minute or hour a bucket holds. */
	uint32_t period;
};

/* Zeroed, it is empty. Only periods with activity touch their memory. */
struct tt_activity_log {
	uint64_t latest_second;
	struct tt_activity buckets[TT_ACTIVITY_SECONDS + TT_ACTIVITY_MINUTES + TT_ACTIVITY_HOURS];
};

/* In order of time. */
void tt_activity_add(struct tt_activity_log *log, uint64_t time, const struct tt_activity *more);

/* Sums the buckets that start in [from, to), so adjacent periods count nothing twice. */
struct tt_activity tt_activity_sum(const struct tt_activity_log *log, uint64_t from, uint64_t to);

#endif
