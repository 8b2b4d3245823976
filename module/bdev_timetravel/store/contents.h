/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where each immutable content is, and how many versions need it. Cleaning changes only the
 * location, so history never notices. Content 0 stands for a page of zeros and takes no space.
 */

#ifndef TT_STORE_CONTENTS_H
#define TT_STORE_CONTENTS_H

#include "store/record.h"
#include "store/table.h"

#define TT_ZERO_CONTENT 0U

struct tt_store;

enum tt_tense {
	/* Needed by the newest version of a page. */
	TT_PRESENT,
	TT_PAST,
	TT_TENSES,
};

struct tt_content {
	/* 0 while the id is unused. Live reads load it on their own threads. */
	uint32_t location;
	/* While the id is free, the next free id. */
	uint32_t crc;
};

struct tt_contents {
	struct tt_table entries;
	/* A byte for each tense. The few counts that outgrow it keep the rest in the second table.
	 */
	struct tt_table counts;
	struct tt_table large_counts;
	uint32_t highest;
	uint32_t first_free;
	/* How many contents any version needs, and how many a newest version does. */
	uint64_t kept;
	uint64_t present;
};

#define TT_CONTENT_BYTES (sizeof(struct tt_content) + TT_TENSES)

void tt_contents_init(struct tt_contents *contents);
void tt_contents_fini(struct tt_contents *contents);

static inline struct tt_content *
tt_content(const struct tt_contents *contents, uint32_t id)
{
	return tt_table_at(&contents->entries, id);
}

static inline void
tt_content_prefetch(const struct tt_contents *contents, uint32_t id)
{
	__builtin_prefetch(tt_table_find(&contents->entries, id));
	__builtin_prefetch(tt_table_find(&contents->counts, id));
}

/* An unused id, for a page that is about to be written. */
uint32_t tt_contents_reserve(struct tt_contents *contents);

/* How many versions need it. */
uint64_t tt_content_holders(const struct tt_contents *contents, uint32_t id, enum tt_tense tense);

/* Whether an id from the base names zeros, or a content with a location. */
bool tt_content_exists(const struct tt_contents *contents, uint32_t id);

/* Both accept the zero content. A content's last release frees its page. */
void tt_content_hold(struct tt_store *store, uint32_t id, enum tt_tense tense);
void tt_content_release(struct tt_store *store, uint32_t id, enum tt_tense tense);

/* Applies a record's placements. False if they contradict the table. */
bool tt_contents_place(struct tt_store *store, const struct tt_record *record);

/* Checkpoints: one record's worth from *next on, up to end. */
void tt_contents_save(const struct tt_contents *contents, uint64_t *next, uint64_t end,
		      struct tt_encoder *out);
bool tt_contents_load(struct tt_contents *contents, struct tt_decoder *in);

/* After replay, for each id: frees it, or charges its segment. False if its location is wrong. */
bool tt_content_settle(struct tt_store *store, uint32_t id);

#endif
