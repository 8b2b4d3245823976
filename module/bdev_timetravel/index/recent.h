/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume's recent changes: a list of new versions in the order of time, and a set of keys that
 * sorts them by page. A key is a page and a place in the list.
 */

#ifndef TT_INDEX_RECENT_H
#define TT_INDEX_RECENT_H

#include "index/row.h"
#include "util/key_set.h"

struct tt_recent_version {
	uint64_t page : 48;
	uint64_t flags : 16;
	uint64_t seq;
	uint64_t time;
	uint64_t content;
	uint64_t extra;
};

#define TT_RECENT_CHUNK ((uint32_t)(TT_HEAP_PIECE / sizeof(struct tt_recent_version)))
/* About what one takes in all. */
#define TT_RECENT_VERSION_BYTES 54U

struct tt_recent {
	struct tt_recent_version **chunks;
	uint32_t count;
	struct tt_key_set keys;
	/* The low bits of a key, which hold the place. */
	uint32_t place_bits;
	/* After an upgrade, so many at the start are from before the window, in the order of pages.
	 */
	uint32_t unordered;
	/* A checkpoint takes at most this for it. */
	uint64_t saved_bytes;
};

static inline struct tt_recent_version *
tt_recent_at(const struct tt_recent *recent, uint32_t place)
{
	return &recent->chunks[place / TT_RECENT_CHUNK][place % TT_RECENT_CHUNK];
}

static inline uint64_t
tt_recent_key(const struct tt_recent *recent, uint64_t page, uint64_t place)
{
	return page << recent->place_bits | place;
}

static inline uint64_t
tt_recent_page(const struct tt_recent *recent, uint64_t key)
{
	return key >> recent->place_bits;
}

static inline uint32_t
tt_recent_place(const struct tt_recent *recent, uint64_t key)
{
	return key & ((UINT64_C(1) << recent->place_bits) - 1);
}

/* Unless it is inlined at once, GCC finds that it has no effect, and drops the call. */
static inline __attribute__((always_inline)) void
tt_recent_prefetch(const struct tt_recent *recent, uint64_t key)
{
	const struct tt_recent_version *version =
		tt_recent_at(recent, tt_recent_place(recent, key));

	__builtin_prefetch(version);
	__builtin_prefetch(&version->extra);
}

static inline uint64_t
tt_recent_bytes(const struct tt_recent *recent)
{
	return SPDK_CEIL_DIV((uint64_t)recent->count, TT_RECENT_CHUNK) *
		       (TT_HEAP_PIECE + 2 * TT_ALLOCATION_OVERHEAD) +
	       recent->keys.bytes;
}

/* The key is the caller's to add. */
void tt_recent_append(struct tt_recent *recent, const struct tt_row *row);
struct tt_row tt_recent_row(const struct tt_recent *recent, uint64_t key);
struct tt_change tt_recent_change(const struct tt_recent *recent, uint32_t place);

/* The first place from this one on that is later than the seq or the time; or the count. */
uint32_t tt_recent_after(const struct tt_recent *recent, uint32_t from, uint64_t seq,
			 uint64_t time);

/*
 * Among the keys from `least` on: the page's version at the seq, if it has one here. It lowers
 * *next to the seq of the page's first version after that.
 */
bool tt_recent_find(const struct tt_recent *recent, uint64_t least, struct tt_key key,
		    struct tt_row *row, uint64_t *next);

/*
 * Among the keys from `least` on: a page before which none has a version after the seq; or
 * TT_MAX_PAGES.
 */
uint64_t tt_recent_skip(const struct tt_recent *recent, uint64_t least, uint64_t seq);

/* Frees up to *budget chunks. True once all is freed. */
bool tt_recent_shrink(struct tt_recent *recent, uint32_t *budget);

#endif
