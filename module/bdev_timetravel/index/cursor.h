/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one way to look into a volume's past. A cursor names a page and a seq. Each call either
 * answers, or returns -EINPROGRESS for "not yet" and changes nothing; the caller then asks again at
 * a later poll. So a caller never holds on to a part of the index, which need not be in memory.
 *
 * Only the owner thread may use one. A cursor does not keep its seq from expiring. So the caller
 * must hold a pin, run as a task, or accept that versions vanish.
 */

#ifndef TT_INDEX_CURSOR_H
#define TT_INDEX_CURSOR_H

#include "index/changes.h"
#include "store/contents.h"

/* As a seq: the present. */
#define TT_LIVE UINT64_MAX

/* In place of a content. */
#define TT_PURGED_CONTENT (TT_MAX_CONTENT + 1)
#define TT_GAP_CONTENT (TT_MAX_CONTENT + 2)

struct tt_volume;

struct tt_cursor {
	const struct tt_volume *volume;
	uint64_t page;
	uint64_t seq;

	/* For applying a record, which cannot wait. */
	bool must_answer;
	/*
	 * The seq may be before the window. A content is then a gap, unless it is known for
	 * certain.
	 */
	bool partial;
	/* A hint to prefetch: the caller goes through the pages in order. */
	bool reads_ahead;
	/* Fill in the last two members of a version too, which takes longer. */
	bool with_details;

	/* Where the last change was found, which spares a search for the next. */
	uint64_t change_hint;
};

/* Zeroed, it says that there is none, and the page reads as zeros. */
struct tt_version_info {
	uint64_t seq;
	enum tt_op op;
	uint32_t content;
	/* It is a clone's first version of the page, and is still read from the origin. */
	bool is_inherited;
	/* Of the next version that is kept. The seq is 0 if this is the newest. */
	uint64_t next_seq;
	uint32_t next_content;

	uint64_t time;
	bool is_guarded;
};

/* What the page held at the seq. */
int tt_cursor_content(const struct tt_cursor *cursor, uint32_t *content);
int tt_cursor_version(const struct tt_cursor *cursor, struct tt_version_info *version);

/*
 * Moves to the page's first version after the seq. If there is none, it moves to the next page that
 * may have any, at seq 0. That page may be past the volume's end.
 */
int tt_cursor_next_version(struct tt_cursor *cursor, struct tt_version_info *version);

/*
 * Changes are in the order of their seqs, and then of their pages. This moves to the first in the
 * window that is not before the cursor, and gives what is left of it. Its count is 0 at the end.
 */
int tt_cursor_next_change(struct tt_cursor *cursor, struct tt_change *change);

/* For point.c: 0 once the times of changes can be looked up. */
int tt_cursor_reach_times(const struct tt_volume *volume);

#endif
