/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where each immutable content is, and what needs it. Cleaning and packing change only that entry,
 * so history never notices. Content 0 stands for a page of zeros and takes no space.
 */

#ifndef TT_STORE_CONTENTS_H
#define TT_STORE_CONTENTS_H

#include "store/record.h"
#include "util/table.h"

#define TT_ZERO_CONTENT 0U
/* The ids above this take no space either, and mean what the client likes. */
#define TT_MAX_CONTENT (UINT32_MAX - 16)
/* The most deltas between a content and one that stands alone. */
#define TT_MAX_CHAIN 8U
#define TT_MAX_PACK_SLOTS 126U

struct tt_store;

enum tt_holder {
	/* The newest version of a page. */
	TT_PRESENT,
	TT_PAST,
	/* A delta against it. */
	TT_DEPENDANT,
	TT_HOLDERS,
};

/* These numbers are on the base. */
enum tt_form {
	TT_RAW,
	/* Raw, and found not to be worth packing. */
	TT_LEFT_RAW,
	/* A slot in a pack. */
	TT_PACKED,
	/* A page of slots. It is a content too, so that cleaning moves it like any other. */
	TT_PACK,
};

struct tt_content {
	union {
		/* 0 while the id is unused. Live reads load it on their own threads. */
		uint32_t location;
		uint32_t pack;
	};
	union {
		uint32_t crc;
		/* What a packed content is the XOR with. Its own CRC is in its slot. */
		uint32_t reference;
		uint32_t next_free;
	};
};

/* The few counts that outgrow their bits keep the rest in a table of their own. */
union tt_refcounts {
	uint16_t bits;
	struct {
		uint16_t form : 2;
		uint16_t present : 4;
		uint16_t past : 4;
		uint16_t dependants : 2;
		/* No chain of deltas that leads to it is longer. */
		uint16_t height : 4;
	};
	struct {
		uint16_t : 2;
		uint16_t members : 7;
	      uint16_t slots : 7;
	};
};

struct tt_contents {
	struct tt_table entries;
	struct tt_table refcounts;
	struct tt_table large_counts;
	uint32_t highest;
	uint32_t first_free;
	/* While they are watched, ids that come free rest here, so that each means what it did. */
	bool watched;
	uint32_t first_resting;
	uint32_t last_resting;

	/* How many contents anything needs, and how many of those a newest version does. */
	uint64_t kept;
	uint64_t present;
	uint64_t packed;
	uint64_t packs;
	uint64_t present_packed;
	/* Needed by deltas alone. */
	uint64_t orphans;
	/* Packs that have lost a member, and half of them. */
	uint64_t holed_packs;
	uint64_t sparse_packs;
	/* How often a content stayed as it was, since its new reference would no longer do. */
	uint64_t refusals;
};

#define TT_CONTENT_BYTES (sizeof(struct tt_content) + sizeof(union tt_refcounts))
#define TT_SAVED_CONTENT_BYTES 9U

void tt_contents_init(struct tt_contents *contents);
void tt_contents_fini(struct tt_contents *contents);

static inline bool
tt_content_has_data(uint32_t id)
{
	return id != TT_ZERO_CONTENT && id <= TT_MAX_CONTENT;
}

static inline struct tt_content *
tt_content(const struct tt_contents *contents, uint32_t id)
{
	return tt_table_at(&contents->entries, id);
}

/* For any thread. */
static inline union tt_refcounts
tt_refcounts(const struct tt_contents *contents, uint32_t id)
{
	const uint16_t *bits = tt_table_at(&contents->refcounts, id);

	return (union tt_refcounts){__atomic_load_n(bits, __ATOMIC_ACQUIRE)};
}

static inline bool
tt_is_referenced(union tt_refcounts counts)
{
	return counts.form == TT_PACK ?
		       counts.members != 0 :
		       counts.present != 0 || counts.past != 0 || counts.dependants != 0;
}

static inline bool
tt_is_orphan(union tt_refcounts counts)
{
	return counts.form != TT_PACK && counts.present == 0 && counts.past == 0 &&
	       counts.dependants != 0;
}

static inline bool
tt_is_holed_pack(union tt_refcounts counts)
{
	return counts.form == TT_PACK && counts.members != 0 && counts.members < counts.slots;
}

static inline bool
tt_is_sparse_pack(union tt_refcounts counts)
{
	return tt_is_holed_pack(counts) && 2 * counts.members <= counts.slots;
}

/* 0 if it is packed, or unused. */
static inline uint32_t
tt_content_location(const struct tt_contents *contents, uint32_t id)
{
	return tt_refcounts(contents, id).form == TT_PACKED ? 0 :
							      tt_content(contents, id)->location;
}

/* 0 if it stands alone. */
static inline uint32_t
tt_content_reference(const struct tt_contents *contents, uint32_t id)
{
	return tt_refcounts(contents, id).form == TT_PACKED ? tt_content(contents, id)->reference :
							      0;
}

/* How many pages of the base they take. */
static inline uint64_t
tt_contents_pages(const struct tt_contents *contents)
{
	return contents->kept - contents->packed;
}

/* Those of them that hold no live page. */
static inline uint64_t
tt_contents_past_pages(const struct tt_contents *contents)
{
	return tt_contents_pages(contents) - (contents->present - contents->present_packed);
}

static inline void
tt_content_prefetch(const struct tt_contents *contents, uint32_t id)
{
	__builtin_prefetch(tt_table_find(&contents->entries, id));
	__builtin_prefetch(tt_table_find(&contents->refcounts, id));
}

/* An unused id, for a page that is about to be written. */
uint32_t tt_contents_reserve(struct tt_contents *contents);

void tt_contents_watch(struct tt_contents *contents, bool watched);

uint64_t tt_content_holders(const struct tt_contents *contents, uint32_t id, enum tt_holder holder);

/* Whether an id from the base names zeros, or a content that a version may have. */
bool tt_content_exists(const struct tt_contents *contents, uint32_t id);

/* Both accept an id without data. A content's last release frees its page or its slot. */
void tt_content_hold(struct tt_store *store, uint32_t id, enum tt_holder holder);
void tt_content_release(struct tt_store *store, uint32_t id, enum tt_holder holder);

/* Applies a record's placements. False if they contradict the table. */
bool tt_contents_place(struct tt_store *store, const struct tt_record *record);

/* For the store's other files. */

uint32_t tt_contents_add_id(struct tt_contents *contents);
void tt_content_set_refcounts(struct tt_contents *contents, uint32_t id, union tt_refcounts counts);
void tt_content_raise(struct tt_contents *contents, uint32_t id, uint32_t height);

/* Gives a content another form or place, and lets go of what the old one needed. */
void tt_content_reshape(struct tt_store *store, uint32_t id, enum tt_form form,
			struct tt_content entry);

/* Frees one that nothing needs. */
void tt_content_discard(struct tt_store *store, uint32_t id);
void tt_content_free_id(struct tt_contents *contents, uint32_t id);

#endif
