/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What changed in a volume, and when, in order: a queue that expiry consumes from the front. It
 * holds what the pages of one request share, so that a version need not.
 */

#ifndef TT_INDEX_CHANGES_H
#define TT_INDEX_CHANGES_H

#include "util/codec.h"
#include "util/table.h"

#define TT_MAX_SEQ ((UINT64_C(1) << 48) - 1)
#define TT_MAX_PAGES (UINT64_C(1) << 36)
#define TT_CHANGE_BYTES 12U
#define TT_MAX_CHANGE_PAGES 64U

enum tt_op {
	TT_OP_WRITE,
	TT_OP_ZERO,
	TT_OP_ROLLBACK,
	TT_OP_CLONE,
};

/*
 * A change that is long or scattered has several, with the same seq, in the order of their pages.
 */
struct tt_change {
	uint64_t seq;
	uint64_t time;
	uint64_t page;
	uint32_t count;
	enum tt_op op;
};

/* Indexes only grow; the tables take them modulo their capacity. */
struct tt_changes {
	struct tt_table entries;
	uint64_t first;
	uint64_t end;
	/* Entries hold their seq and time as offsets from an anchor. */
	struct tt_table anchors;
	uint64_t first_anchor;
	uint64_t end_anchor;
	/* In all entries ever added. */
	uint64_t pages;
};

void tt_changes_init(struct tt_changes *changes);
void tt_changes_fini(struct tt_changes *changes);

static inline uint64_t
tt_changes_count(const struct tt_changes *changes)
{
	return changes->end - changes->first;
}

/* Extends the last entry if it can. Returns whether it made a new one. */
bool tt_changes_add(struct tt_changes *changes, const struct tt_change *change);
void tt_changes_drop_first(struct tt_changes *changes);

struct tt_change tt_changes_get(const struct tt_changes *changes, uint64_t index);

/* The index of the first entry that is not before this page of this seq; or the end. */
uint64_t tt_changes_seek(const struct tt_changes *changes, uint64_t seq, uint64_t page);

/* The index of the first entry after this time; or the end. */
uint64_t tt_changes_after_time(const struct tt_changes *changes, uint64_t time);

/* The seq by which so many pages have changed since another, but no later than the limit. */
uint64_t tt_changes_seq_after_pages(const struct tt_changes *changes, uint64_t since,
				    uint32_t pages, uint64_t limit);

/* The pages in the entries from this index on. */
uint64_t tt_changes_pages_from(const struct tt_changes *changes, uint64_t index);

/* For checkpoints: saves entries from *next on, as a base and then offsets from it. */
void tt_changes_save(const struct tt_changes *changes, uint64_t *next, uint64_t end,
		     struct tt_encoder *out);
struct tt_change tt_changes_decode_base(struct tt_decoder *in);
struct tt_change tt_changes_decode(struct tt_decoder *in, const struct tt_change *base);

#endif
