/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The pages that a batch is filling: packs, each slot in the first that has room, and contents that
 * become raw again. They go to the journal together, with the slots in the order they came.
 */

#ifndef TT_DELTA_BINS_H
#define TT_DELTA_BINS_H

#include "store/journal.h"
#include "store/pack.h"
#include "store/pauses.h"

#define TT_BINS 16U
#define TT_MAX_JOBS 320U

struct tt_bin {
	struct tt_encoder out;
	uint32_t slots;
	/* It replaces a slot, so it is written even if it has only one. */
	bool is_owed;
	/* If not 0, the page is this content itself. */
	uint32_t raw;
};

struct tt_bin_member {
	uint32_t bin;
	uint32_t content;
	uint32_t reference;
};

struct tt_bins_commit {
	struct tt_commit commit;
	struct tt_pauses *pauses;
	bool sent;
	bool pending;
};

struct tt_bins {
	uint8_t *buffer;
	uint32_t capacity;
	uint32_t count;
	struct tt_bin bins[TT_BINS];
	struct tt_bin_member members[TT_MAX_JOBS];
	uint32_t member_count;
	enum tt_stream stream;
	struct tt_bins_commit packs;
	struct tt_bins_commit raws;

	/* Since the load. */
	uint64_t pages_written;
	uint64_t slots_written;
};

int tt_bins_init(struct tt_bins *bins, struct tt_store *store);
void tt_bins_fini(struct tt_bins *bins, struct tt_store *store);

/* Each is false if there is no room until the bins are written. */
bool tt_bins_add_slot(struct tt_bins *bins, struct tt_store *store, const struct tt_slot *slot,
		      bool is_owed);
bool tt_bins_add_raw(struct tt_bins *bins, struct tt_store *store, uint32_t content,
		     const void *page);

/* Polled until it is true; then the bins are empty. */
bool tt_bins_write(struct tt_bins *bins, struct tt_store *store);
void tt_bins_clear(struct tt_bins *bins);

static inline bool
tt_bins_in_flight(const struct tt_bins *bins)
{
	return bins->packs.pending || bins->raws.pending;
}

#endif
