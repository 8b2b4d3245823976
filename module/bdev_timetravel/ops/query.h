/* SPDX-License-Identifier: BSD-3-Clause */

/* Questions about the past, answered a page of results at a time. */

#ifndef TT_OPS_QUERY_H
#define TT_OPS_QUERY_H

#include "index/changes.h"
#include "index/missing.h"
#include "ops/task.h"

#define TT_MAX_QUERY_DATA TT_MIB

enum tt_query_kind {
	/* By address: the version at `until`, the versions in the period, and all that are kept. */
	TT_QUERY_VERSION_AT,
	TT_QUERY_VERSIONS_IN,
	TT_QUERY_VERSIONS_ALL,
	/* By time: the changes in the period, and all in the window. */
	TT_QUERY_CHANGES_IN,
	TT_QUERY_CHANGES_ALL,
	/* The bytes of the range at `until`, as data without entries. */
	TT_QUERY_READ,
	/*
	 * The extents whose contents differ between the two points, and between `until` and zeros.
	 */
	TT_QUERY_DIFF,
	TT_QUERY_DIFF_FROM_ZERO,
};

/* The period, fixed at the first page of results, and where the next one starts. */
struct tt_query_position {
	uint64_t since;
	uint64_t until;
	uint64_t seq;
	uint64_t page;
};

struct tt_entry {
	uint64_t page;
	uint64_t count;
	uint64_t seq;
	int64_t wall;
	enum tt_op op;
	bool purged;
	bool guarded;
};

struct tt_query {
	struct tt_task task;
	enum tt_query_kind kind;
	/* In bytes, for the kinds that go by address. A diff with no length goes to the end. */
	uint64_t offset;
	uint64_t length;
	struct tt_when since;
	struct tt_when until;
	/* Going in: resume from the position. Coming out: there is more. */
	bool has_position;
	struct tt_query_position position;

	/* The caller's. If there is data, it takes a page for each entry, or the range. */
	struct tt_entry *entries;
	uint32_t limit;
	uint8_t *data;
	/* If a read is given this, a point before the window will do. */
	struct tt_missing *missing;
	uint32_t count;

	uint64_t bytes_read;
	struct tt_task_read read;
};

extern const struct tt_task_type g_tt_query;

#endif
