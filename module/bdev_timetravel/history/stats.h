/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's figures, for operators. */

#ifndef TT_HISTORY_STATS_H
#define TT_HISTORY_STATS_H

#include "history/point.h"

struct tt_stats {
	struct tt_point oldest;
	struct tt_point newest;
	uint32_t snapshots;
	uint64_t versions;
	/* A write was refused, and no real room has been made since. */
	bool full;
	/* What the index's tables take of the process, and how that stands against its budget. */
	uint64_t memory_bytes;
	uint64_t memory_used;
	uint64_t memory_limit;

	/* Of the space that guests may use. */
	uint64_t total_bytes;
	uint64_t live_bytes;
	uint64_t history_bytes;
	uint64_t free_bytes;
	/* At most this much cannot be given up: live data, and what the floor and pins keep. */
	uint64_t protected_bytes;
	/* Changed within the floor. */
	uint64_t recent_bytes;
};

/* In per cent of what guests may use: at least this much cannot be given up. */
struct tt_fullness {
	uint32_t space;
	uint32_t memory;
};

struct tt_fullness tt_stats_fullness(struct tt_history *history);

void tt_stats_get(struct tt_volume *volume, struct tt_stats *stats);

#endif
