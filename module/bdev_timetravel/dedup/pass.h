/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A pass of deduplication makes equal pages in the present of a store's volumes share one content.
 * It walks the maps, and looks each checksum up among the originals. It compares the bytes of those
 * that match, and then edits their rows. It saves nothing: the edits are its whole effect.
 *
 * Only a content with one holder is replaced (sharer.h). So the walk goes over the maps twice: for
 * the contents that are shared already, which can only be originals, and then for the others.
 *
 * When the table of originals is full, the walk goes on with those that it has. The next *round*
 * starts with an empty table, at the first page that found no room. If the table must shrink, the
 * pass starts over.
 */

#ifndef TT_DEDUP_PASS_H
#define TT_DEDUP_PASS_H

#include "dedup/comparer.h"
#include "dedup/sharer.h"
#include "ops/plugin.h"

struct tt_dedup_place {
	/* It is in the second of the two walks. */
	bool takes_unshared;
	uint32_t volume;
	uint64_t page;
};

enum tt_dedup_stage {
	TT_DEDUP_AWAITS_INDEX,
	TT_DEDUP_BEGINS_ROUND,
	TT_DEDUP_WALKS,
	TT_DEDUP_COMPARES,
	TT_DEDUP_SHARES,
	TT_DEDUP_ENDS,
};

struct tt_dedup {
	struct tt_history *history;
	struct tt_space *space;
	struct tt_dedup_report report;
	enum tt_dedup_stage stage;
	/* What had been written by this seq is sealed first, so that the maps have it. */
	uint64_t seq;
	/* The store time before which it rests, to keep to background_mib_per_sec. */
	uint64_t next_time;

	struct tt_dedup_place place;
	/* Where the next round starts. */
	struct tt_dedup_place restart;
	bool has_next_round;
	struct tt_originals originals;

	struct tt_matches matches;
	struct tt_comparer comparer;
	struct tt_sharer sharer;
};

extern const struct tt_plugin g_tt_dedup_plugin;

/* None may be running. */
int tt_dedup_start(struct tt_dedup *dedup, struct tt_error *error);
void tt_dedup_stop(struct tt_dedup *dedup);

#endif
