/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where each immutable content is, and how many holders it has. An id is never used again. The ids
 * of one *extent* went to pages that were written side by side, and the cleaner keeps the survivors
 * together, so a few runs (run.h) say where all of them are.
 *
 * The store does not keep a content's CRC. Whoever holds the id does, and gives it back with the
 * release, so that the run's sums stay true.
 *
 * Other threads may locate a content while they are inside the store's gate.
 */

#ifndef TT_STORE_CONTENTS_H
#define TT_STORE_CONTENTS_H

#include "store/record.h"
#include "store/run.h"
#include "util/sparse.h"

struct tt_store;

struct tt_contents {
	/* The first run of each. */
	struct tt_sparse extents;
	uint64_t next_extent;
	/* While it is being freed: no extent before this one has a run. */
	uint64_t freed_to;
	/* That of a new run. */
	struct tt_run_shape shape;
	/* Runs from an earlier epoch are never appended to, so a checkpoint can leave the rest out.
	 */
	uint32_t epoch;

	/* How many contents have a holder, and how many have a live one. */
	uint64_t pages;
	uint64_t live_pages;
	/* More than that if any is shared. */
	uint64_t live_holders;
	uint64_t runs;
	uint64_t run_bytes;
};

void tt_contents_init(struct tt_store *store);
/* Frees up to *budget runs. True once none is left. */
bool tt_contents_shrink(struct tt_contents *contents, uint32_t *budget);
void tt_contents_fini(struct tt_contents *contents);

/* For a new content that is about to be written to this location. */
uint64_t tt_contents_new_id(struct tt_store *store, uint64_t location);

/* NULL if no run lists it. One that has lost its last holder may still be listed. */
struct tt_run *tt_contents_find(const struct tt_contents *contents, uint64_t id, uint32_t *index);
/* The first run of the first extent from this one on that has any, or NULL. */
struct tt_run *tt_contents_from(const struct tt_contents *contents, uint64_t *extent);

/* Both are 0 for a content that is gone. */
uint64_t tt_content_location(const struct tt_contents *contents, uint64_t id);
uint32_t tt_content_count(const struct tt_contents *contents, uint64_t id, enum tt_count kind);

/* CRCs are linear, so two pages with the same damage could cancel out in a sum of them. */
static inline uint32_t
tt_content_digest(uint64_t id, uint32_t crc)
{
	uint64_t mixed = (id << 32 ^ id ^ crc) * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32;
}

/* Those below are false if the record contradicts the tables. */

/* Gives a new content its first holders. */
bool tt_content_add(struct tt_store *store, struct tt_placement placement, uint32_t holders,
		    uint32_t live_holders);
/* Adds a record's pages, or moves them. */
bool tt_contents_place(struct tt_store *store, const struct tt_record *record);

/* Before these are recounted, so that the CPU's cache misses overlap. They need not exist. */
void tt_contents_prefetch(const struct tt_contents *contents, const uint64_t *ids, uint32_t count);

/* Each change is -1, 0 or 1. The CRC matters only to the last holder, whose going frees the page.
 */
bool tt_content_recount(struct tt_store *store, uint64_t id, uint32_t crc, int holders,
			int live_holders);

/* Checkpoints: a record with some of the runs from *extent on that were there at the cut. */
struct tt_contents_saver {
	uint64_t extent;
	uint64_t end;
	/* How many runs of that extent are saved. */
	uint32_t runs;
};

void tt_contents_save(const struct tt_contents *contents, struct tt_contents_saver *saver,
		      struct tt_encoder *out);
bool tt_contents_load(struct tt_store *store, struct tt_decoder *in);

#endif
