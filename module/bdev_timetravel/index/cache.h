/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The blocks of the index that are in RAM, and the reading of those that are not. Whoever wants a
 * block asks again at each poll until it is there. A block that was asked for in this poll or the
 * last is not evicted, so any number of callers get all that they need at once, even if the cache
 * is then over its share for a moment.
 */

#ifndef TT_INDEX_CACHE_H
#define TT_INDEX_CACHE_H

#include "index/table.h"
#include "store/fetch.h"

#define TT_CACHE_LOADS 32U

struct tt_cached_block {
	/* Least recently used first. One that is being read is on no list. */
	TAILQ_ENTRY(tt_cached_block) link;
	struct tt_group *group;
	uint32_t index;
	/* As tt_cache_get() returns it. */
	int status;
	uint64_t used_poll;
	/* On the monotonic clock. */
	uint64_t read_time;
	struct tt_block_layout layout;
	uint8_t bytes[];
};

struct tt_cache_load {
	struct tt_fetch fetch;
	struct tt_cache *cache;
	uint8_t *buffer;
	/* The group is NULL if it has been replaced meanwhile. */
	struct tt_table *table;
	struct tt_group *group;
	/* A bit for each block that is wanted. The load is free if there is none. */
	uint32_t blocks;
};

struct tt_cache {
	struct tt_store *store;
	/* The most in a group. */
	uint32_t group_blocks;
	TAILQ_HEAD(, tt_cached_block) used;
	uint64_t bytes;
	uint64_t poll;
	struct tt_cache_load loads[TT_CACHE_LOADS];
	uint32_t load_count;
	/* While it is set, a miss starts no read. */
	bool only_peeks;
	/* While it is set, a miss reads the rest of the group and the next one too. */
	bool reads_ahead;
	/* Since the load. */
	uint64_t blocks_read;
};

/* After a failure it still needs tt_cache_fini(), which comes after every group is forgotten. */
int tt_cache_init(struct tt_cache *cache, struct tt_store *store);
void tt_cache_fini(struct tt_cache *cache);

/*
 * -EINPROGRESS for "not yet". If the block cannot be rebuilt either: -EIO where a read failed, and
 * -EILSEQ where the base gave back wrong bytes. A failure is soon forgotten, in case it passes.
 */
int tt_cache_get(struct tt_cache *cache, struct tt_table *table, uint32_t group, uint32_t block,
		 const struct tt_cached_block **cached);
/* Asks for all of a group's blocks in one request, and keeps those that are there. */
void tt_cache_prefetch(struct tt_cache *cache, struct tt_table *table, uint32_t group);

/* For a block that an edit builds. It is the caller's to free, or to give to the cache. */
struct tt_cached_block *tt_cache_new_block(const struct tt_cache *cache);
void tt_cache_adopt(struct tt_cache *cache, struct tt_group *group, uint32_t index,
		    struct tt_cached_block *block);

/* Before a group is freed. */
void tt_cache_forget(struct tt_cache *cache, struct tt_group *group);
/* Frees the least recently used block. False if none may go. */
bool tt_cache_evict(struct tt_cache *cache);

#endif
