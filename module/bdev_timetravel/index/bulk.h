/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A *bulk change* gives many pages new versions of existing contents, under one seq: a rollback, a
 * range operation or a clone. This is its description, and what that means for each page. Sources
 * are read at a seq before its own, so it never sees its own work.
 */

#ifndef TT_INDEX_BULK_H
#define TT_INDEX_BULK_H

#include "index/cursor.h"
#include "index/edges.h"

#define TT_MAX_BULK_RANGES 240U
#define TT_MAX_MERGE_SOURCES 16U
/* A change of up to so many pages lists its versions. A guest's longer trim or copy is made in
 * steps. */
#define TT_MAX_LISTED_PAGES 512U

struct tt_batch;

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
	struct tt_volume *volume;
	/* Its place in the volume's queue, or NULL while it is only planned. */
	const struct tt_batch *batch;
	uint64_t seq;
	uint64_t time;
	struct tt_volume *source;
	uint64_t at;
	/* In the order of their pages, and apart. */
	struct tt_bulk_range *ranges;
	uint32_t range_count;
	struct tt_three_way three_way;
	/* The first and the last page of the only range may take new contents instead. */
	struct tt_bulk_edge {
		bool is_given;
		uint64_t id;
		uint32_t crc;
	} edges[TT_EDGES];
	/* For a rollback. Pages that have expired stay as they are. */
	bool partial;
	struct tt_known known;
	/* Its record has no room to say which pages were read, so the guard keeps them all. */
	bool guards;
	/* It undoes what a replica has begun to receive, so a page that was purged is so again. */
	bool keeps_purged;
	/* Only for a plan. */
	bool by_guest;
};

struct tt_bulk_outcome {
	struct tt_content content;
	enum tt_op op;
	/* An edge's content is new, and is already counted. */
	bool is_edge;
	/* The source's page was purged, and is taken as zeros. */
	bool was_purged;
	uint64_t source_page;
	struct tt_conflict conflict;
	/* Only tt_bulk_compare() sets this. */
	bool changes;
};

/* The pages of a plan that change, in order. */
struct tt_listing {
	uint32_t count;
	uint64_t pages[TT_MAX_LISTED_PAGES];
	/* Set by the encoding: the record names contents, so it must wait for TT_WORK_SHARING. */
	bool shares;
};

/* Beside `at`, the seq of the source that must be kept until it is filled in; or UINT64_MAX. */
static inline uint64_t
tt_bulk_second_loan(const struct tt_bulk *bulk)
{
	return bulk->three_way.count > 0 ? bulk->three_way.base :
	       bulk->partial		 ? bulk->known.until :
					   UINT64_MAX;
}

/*
 * A look-up goes through a bulk change to its volume and its source, which may have bulk changes of
 * their own. This is how many it may meet in all, counted up to a little past the limit.
 */
#define TT_MAX_BULK_WEIGHT 16U
uint32_t tt_bulk_weight(const struct tt_bulk *bulk);

/* The rest fail as a cursor does. But to a plan, a present that cannot be read is one that changes.
 */

/* Whether the page is in one of its ranges. */
bool tt_bulk_covers(const struct tt_bulk *bulk, uint64_t page);
/* For such a page. The content is a gap if the page stays as it is. */
int tt_bulk_content(const struct tt_bulk *bulk, uint64_t page, struct tt_bulk_outcome *outcome);
int tt_bulk_compare(const struct tt_bulk *bulk, uint64_t page, struct tt_bulk_outcome *outcome);

/*
 * Moves on to a page in its ranges, before which it changes none; or to TT_MAX_PAGES. That page may
 * well stay as it is too.
 */
int tt_bulk_skip(const struct tt_bulk *bulk, uint64_t *page);

/* The page's new version. */
struct tt_row tt_bulk_row(const struct tt_bulk *bulk, uint64_t page,
			  const struct tt_bulk_outcome *outcome);

#endif
