/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What each page held, and from which seq on. A page's versions form a ring from the oldest to the
 * newest and round again, so both ends, where writes and expiry work, are a step from its entry in
 * the page table. Before its oldest version a page is zero.
 */

#ifndef TT_INDEX_VERSIONS_H
#define TT_INDEX_VERSIONS_H

#include "index/changes.h"
#include "index/clock.h"
#include "index/cursor.h"

struct tt_history;
struct tt_volume;

struct tt_version {
	/*
	 * From the low bits: op (2), guards the one before (1), the second within its epoch (13),
	 * seq (48).
	 */
	uint64_t stamp;
	uint32_t content;
	uint32_t next;
};

struct tt_live_page {
	/* That of the newest version. It is all that a live read needs, on any thread. */
	uint32_t content;
	/* Any thread may set its top bit. */
	uint32_t newest;
};

#define TT_PAGE_WAS_READ (1U << 31)
#define TT_STAMP_GUARDS 4U

#define TT_STAMP_SEQ_SHIFT 16
#define TT_STAMP_SECOND_SHIFT 3

static inline uint64_t
tt_stamp(const struct tt_change *change)
{
	return change->seq << TT_STAMP_SEQ_SHIFT |
	       change->time / TT_SEC % TT_EPOCH_SECONDS << TT_STAMP_SECOND_SHIFT | change->op;
}

static inline uint64_t
tt_version_seq(const struct tt_version *version)
{
	return version->stamp >> TT_STAMP_SEQ_SHIFT;
}

static inline enum tt_op
tt_version_op(const struct tt_version *version)
{
	return version->stamp % 4;
}

/* Exact inside the window. Before it, the change is forgotten and only the second is known. */
uint64_t tt_version_time(const struct tt_volume *volume, const struct tt_version *version);

/* The stamp must be the page's newest. */
void tt_versions_append(struct tt_volume *volume, uint64_t page, uint64_t stamp, uint32_t content);

/* These return version ids, and 0 for none. */
uint32_t tt_versions_oldest(const struct tt_volume *volume, uint64_t page);
uint32_t tt_versions_next(const struct tt_volume *volume, uint64_t page, uint32_t id);
uint32_t tt_versions_find(const struct tt_volume *volume, uint64_t page, uint64_t seq);
uint32_t tt_versions_after(const struct tt_volume *volume, uint64_t page, uint64_t seq);

/*
 * Called for each page of a pass that is about to look at versions up to a seq. A list is one cache
 * miss after another, but the lists of neighbouring pages can be fetched side by side.
 */
void tt_versions_prefetch(const struct tt_volume *volume, uint64_t page, uint64_t seq);

/* The page's version at a seq, also where a clone still inherits it. Zeroed if there is none. */
struct tt_version tt_versions_get(const struct tt_volume *volume, uint64_t page, uint64_t seq);

/* The content at a seq that may be before the window. A gap, unless it is known for certain. */
uint32_t tt_versions_recover(const struct tt_volume *volume, uint64_t page, uint64_t seq);

/* Whether the guard wants this version, which may be a copy. */
bool tt_version_is_guarded(const struct tt_volume *volume, const struct tt_version *version);

/* Gives a clone's page the version that it began with. False if that was zero. */
bool tt_versions_inherit(struct tt_volume *volume, uint64_t page);

/* False unless the page has a version with this very seq, which has data and is not the newest. */
bool tt_versions_purge(struct tt_volume *volume, uint64_t page, uint64_t seq);

/* For an id from the base. */
bool tt_version_content_exists(const struct tt_history *history, uint32_t content);

/* False if there was none. */
bool tt_versions_drop_oldest(struct tt_volume *volume, uint64_t page);

/* For a page with data, which is about to get another version. */
void tt_volume_prefetch_live(const struct tt_history *history, const struct tt_live_page *live);

/* For up to a batch of pages anywhere, whose oldest versions are about to expire. */
#define TT_EXPIRY_BATCH 16U
void tt_versions_prefetch_oldest(const struct tt_volume *volume, const uint64_t *pages,
				 uint32_t count);

/*
 * The change that made this page's version at this seq has left the window, or the guard. True if
 * the guard wants that version, or the one before.
 */
bool tt_versions_expire(struct tt_volume *volume, uint64_t page, uint64_t seq);

/*
 * Drops what a pin that is gone had kept, after the version at *seq. That is 0 at the start and at
 * the end. Returns how many versions it looked at.
 */
uint32_t tt_versions_sweep(struct tt_volume *volume, uint64_t page, uint64_t *seq, uint32_t budget);

#endif
