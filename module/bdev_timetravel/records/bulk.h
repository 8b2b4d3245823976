/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A change that gives many pages new versions of existing contents, under one seq. It is applied in
 * slices, while its volume's I/O, expiry and checkpoints wait. A replay repeats it from its record.
 * Sources are read at a seq before its own, so it never sees its own work.
 */

#ifndef TT_RECORDS_BULK_H
#define TT_RECORDS_BULK_H

#include "index/cursor.h"
#include "index/missing.h"
#include "index/volume_info.h"
#include "records/edges.h"

/* A guest's longer trim or copy is made in steps of this many pages, each applied at once. */
#define TT_MAX_STEP_PAGES 512U
#define TT_MAX_BULK_RANGES 240U
#define TT_MAX_MERGE_SOURCES 16U

struct tt_records;
struct tt_volume;

/* Pages that become zero, or else what the source held from source_page on. */
struct tt_bulk_range {
	uint64_t page;
	uint64_t count;
	uint64_t source_page;
	enum tt_op op;
};

/* Makes the only range a three-way merge, in which each source is compared with itself at base. */
struct tt_three_way {
	uint32_t count;
	uint64_t pages[TT_MAX_MERGE_SOURCES];
	uint64_t base;
	/* Of the sources that changed a page, take the last to do so, not the first in the list. */
	bool prefer_newest;
};

struct tt_conflict {
	/* Counted from the start of each source. */
	uint64_t offset;
	uint32_t first;
	/* A bit for each other source that changed the page to another content. */
	uint32_t others;
};

struct tt_bulk {
	/* NULL when there is none. */
	struct tt_volume *volume;
	uint64_t seq;
	uint64_t time;
	const struct tt_volume *source;
	uint64_t at;
	/* In the order of their pages, and apart. */
	const struct tt_bulk_range *ranges;
	uint32_t range_count;
	struct tt_three_way three_way;
	/* The edges of a trim or a rollback take these contents instead. */
	struct tt_extent extent;
	uint32_t edge_contents[TT_EDGES];

	/* For a guest's trim or copy: a bit for each page that was read, or NULL. */
	const uint8_t *guards;
	/* For a rollback. Pages that have expired stay as they are, and a dry run lists them. */
	bool partial;
	struct tt_missing *missing;
	/* Its record has no room to say which pages were read, so the guard keeps them all. */
	bool by_guest;

	/* Only count the pages that would change; and end the slice at each conflict. */
	bool dry_run;
	bool stop_at_conflicts;
	struct tt_conflict conflict;

	uint32_t range;
	uint64_t offset;
	struct tt_growth growth;
	/* Purged pages are taken as zeros: how many, and the first of them in the source. */
	uint64_t purged_pages;
	uint64_t purged_page;
	/* The last page that the dry run counted tables for, plus one. */
	uint64_t counted;
};

static inline bool
tt_guard_bit(const uint8_t *bits, uint64_t index)
{
	return bits != NULL && (bits[index / 8] >> index % 8 & 1);
}

/* Does a slice. True when no page is left. Only a dry run ever waits for the index. */
bool tt_bulk_step(struct tt_bulk *bulk, uint32_t budget);

void tt_bulk_apply_at_once(struct tt_bulk *bulk);

/* Copies the bulk and its ranges. False if another is under way. */
bool tt_bulk_begin(struct tt_records *records, const struct tt_bulk *bulk);

/* False if none is under way. */
bool tt_bulk_poll(struct tt_records *records);

#endif
