/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A batch is what a volume has not sealed yet: a list of recent changes, or one bulk change. A
 * volume has a queue of them, oldest first. Only the last can be open, and take more changes.
 */

#ifndef TT_INDEX_BATCH_H
#define TT_INDEX_BATCH_H

#include "index/bulk.h"
#include "index/recent.h"

#define TT_MAX_BATCH_VERSIONS ((1U << (64 - TT_PAGE_BITS)) - 1)

struct tt_history;

struct tt_batch {
	TAILQ_ENTRY(tt_batch) link;
	uint64_t first_seq;
	uint64_t last_seq;
	bool is_closed;
	bool is_upgraded;
	/* How many of its recent changes came before the cut of the last checkpoint. */
	uint32_t saved_count;
	/* If this is NULL, it has recent changes. */
	struct tt_bulk *bulk;
	struct tt_recent recent;

	/* The seal has done the keys, or a bulk change's pages, before this one. */
	uint64_t sealed_to;
	/* And the recent changes before this place are in the table of changes. */
	uint32_t listed_to;
	/* How many versions are left to seal. For a bulk change, at most. */
	uint64_t unsealed;
	/* Of recent changes, those that are not zeros. */
	uint64_t with_data;
	/* And those that are aliases, whether or not the seal has come to them. */
	uint64_t aliases;

	/*
	 * For statistics: how many of those are a page's first, and how many take a content out of
	 * the present. Only the seal finds out for certain.
	 */
	uint64_t first_versions;
	uint64_t displaced;
	bool is_guesswork;
};

TAILQ_HEAD(tt_batches, tt_batch);

/* Its keys have no room for the pages from this one on. */
static inline uint64_t
tt_batch_page_limit(const struct tt_batch *batch)
{
	return UINT64_C(1) << (64 - batch->recent.place_bits);
}

/* Closes the volume's open batch, and queues an empty one. */
struct tt_batch *tt_batch_add(struct tt_volume *volume, uint64_t seq);
/* Keeps the store's sums in step. Call it with -1 before a batch changes, and with 1 afterwards. */
void tt_batch_count(struct tt_history *history, const struct tt_batch *batch, int sign);

/* Makes a copy of it take effect, with so many versions at most. It borrows from its source. */
struct tt_batch *tt_batch_add_bulk(const struct tt_bulk *bulk, uint64_t versions);
/* Gives a page its newest version. The caller has taken the hold or the loan for it. */
void tt_batch_add_version(struct tt_volume *volume, const struct tt_row *row);

/* A stamp is no change of the volume's data. */
void tt_batch_add_stamp(struct tt_volume *volume, const struct tt_row *row);
/* For the volume's oldest, once it is sealed. Its memory goes with tt_batches_free(). */
void tt_batch_remove(struct tt_volume *volume, struct tt_batch *batch);
/* Frees up to *budget chunks of these. True once none is left. */
bool tt_batches_free(struct tt_batches *batches, uint32_t *budget);

#endif
