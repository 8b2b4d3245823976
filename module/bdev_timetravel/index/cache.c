/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/cache.h"

#include "store/pack.h"
#include "store/store.h"

#define GROUP_BYTES (32 * TT_KIB)
/* Long enough that one look-up can see the failures of several blocks. */
#define FAILURE_MEMORY (200 * TT_MSEC)

SPDK_STATIC_ASSERT(sizeof(struct tt_cached_block) + 4 * TT_KIB + TT_BLOCK_SLACK <= TT_HEAP_PIECE,
		   "a block of the usual size fits in a piece");

static uint32_t
page_size_of(const struct tt_cache *cache)
{
	return cache->store->super.geometry.page_size;
}

static size_t
block_size(const struct tt_cache *cache)
{
	return spdk_max(sizeof(struct tt_cached_block) + page_size_of(cache) + TT_BLOCK_SLACK,
			TT_HEAP_PIECE);
}

int
tt_cache_init(struct tt_cache *cache, struct tt_store *store)
{
	cache->store = store;
	cache->group_blocks = spdk_max(GROUP_BYTES / page_size_of(cache), 1U);
	TAILQ_INIT(&cache->used);
	for (uint32_t i = 0; i < TT_CACHE_LOADS; i++) {
		cache->loads[i].cache = cache;
		cache->loads[i].fetch.store = store;
		cache->loads[i].buffer = store->env->alloc_buffer(
			store->env, (size_t)(cache->group_blocks + 1) * page_size_of(cache));
		if (cache->loads[i].buffer == NULL) {
			return -ENOMEM;
		}
	}
	return 0;
}

void
tt_cache_fini(struct tt_cache *cache)
{
	assert(cache->bytes == 0);
	for (uint32_t i = 0; i < TT_CACHE_LOADS; i++) {
		cache->store->env->free_buffer(cache->store->env, cache->loads[i].buffer);
	}
}

struct tt_cached_block *
tt_cache_new_block(const struct tt_cache *cache)
{
	return tt_must_alloc(block_size(cache));
}

static struct tt_cached_block *
cached_of(const struct tt_group *group, uint32_t index)
{
	return group->cached != NULL ? group->cached[index] : NULL;
}

static void
attach(struct tt_cache *cache, struct tt_group *group, uint32_t index,
       struct tt_cached_block *block)
{
	if (group->cached == NULL) {
		group->cached = tt_must_alloc(group->block_count * sizeof(void *));
	}
	group->cached[index] = block;
	block->group = group;
	block->index = index;
	cache->bytes += block_size(cache) + 2 * TT_ALLOCATION_OVERHEAD;
}

static void
settle(struct tt_cache *cache, struct tt_cached_block *block, int status)
{
	block->status = status;
	block->used_poll = cache->poll;
	TAILQ_INSERT_TAIL(&cache->used, block, link);
}

void
tt_cache_adopt(struct tt_cache *cache, struct tt_group *group, uint32_t index,
	       struct tt_cached_block *block)
{
	assert(cached_of(group, index) == NULL);
	attach(cache, group, index, block);
	settle(cache, block, 0);
}

static void
drop(struct tt_cache *cache, struct tt_cached_block *block)
{
	struct tt_group *group = block->group;
	bool has_others = false;

	if (block->status != -EINPROGRESS) {
		TAILQ_REMOVE(&cache->used, block, link);
	}
	group->cached[block->index] = NULL;
	free(block);
	cache->bytes -= block_size(cache) + 2 * TT_ALLOCATION_OVERHEAD;
	for (uint32_t i = 0; i < group->block_count; i++) {
		has_others |= group->cached[i] != NULL;
	}
	if (!has_others) {
		free(group->cached);
		group->cached = NULL;
	}
}

void
tt_cache_forget(struct tt_cache *cache, struct tt_group *group)
{
	for (uint32_t i = 0; cache->load_count > 0 && i < TT_CACHE_LOADS; i++) {
		if (cache->loads[i].group == group) {
			cache->loads[i].group = NULL;
		}
	}
	for (uint32_t i = 0; i < group->block_count; i++) {
		if (cached_of(group, i) != NULL) {
			drop(cache, group->cached[i]);
		}
	}
}

static bool
is_recent(const struct tt_cache *cache, const struct tt_cached_block *block)
{
	return block->used_poll + 1 >= cache->poll;
}

bool
tt_cache_evict(struct tt_cache *cache)
{
	struct tt_cached_block *block = TAILQ_FIRST(&cache->used);

	if (block == NULL || is_recent(cache, block)) {
		return false;
	}
	drop(cache, block);
	return true;
}

static uint8_t *
page_of(const struct tt_cache_load *load, uint32_t index)
{
	return load->buffer + (size_t)index * page_size_of(load->cache);
}

/* A block must also lie between the keys that the table has for it, or a search could go astray. */
static int
take_block(const struct tt_cache_load *load, struct tt_cached_block *block)
{
	const struct tt_group *group = load->group;
	struct tt_key first, last;

	memcpy(block->bytes, page_of(load, block->index), page_size_of(load->cache));
	if (!tt_block_parse(&block->layout, block->bytes, page_size_of(load->cache))) {
		return -EILSEQ;
	}
	first = tt_block_key(&block->layout, block->bytes, 0);
	last = tt_block_key(&block->layout, block->bytes, block->layout.count - 1);
	return first.page == group->blocks[block->index].page &&
			       first.seq == group->blocks[block->index].seq &&
			       last.page <= group->last &&
			       (block->index + 1 == group->block_count ||
				tt_key_is_less(last, tt_group_key(group, block->index + 1))) ?
		       0 :
		       -EILSEQ;
}

/* Those with a bit in `failed` end with the status. */
static void
finish(struct tt_cache_load *load, uint32_t failed, int status)
{
	for (uint32_t left = load->group != NULL ? load->blocks : 0; left != 0; left &= left - 1) {
		struct tt_cached_block *block = load->group->cached[__builtin_ctz(left)];

		block->read_time = load->cache->store->now;
		settle(load->cache, block,
		       (failed >> block->index & 1) ? status : take_block(load, block));
	}
	load->blocks = 0;
	load->group = NULL;
	load->cache->load_count--;
}

static void
read_pages(struct tt_cache_load *load, uint32_t pages,
	   void (*done)(struct tt_fetch *fetch, int status))
{
	for (; pages != 0; pages &= pages - 1) {
		const struct tt_block_ref *ref = &load->group->blocks[__builtin_ctz(pages)];

		if (!tt_fetch_add(&load->fetch, ref->id, ref->crc,
				  page_of(load, __builtin_ctz(pages)))) {
			tt_fetch_cancel(&load->fetch);
			finish(load, UINT32_MAX, -EILSEQ);
			return;
		}
		load->cache->blocks_read++;
	}
	load->fetch.done = done;
	tt_fetch_start(&load->fetch, &load->cache->store->media);
}

static bool
rebuild(struct tt_cache_load *load, uint32_t lost)
{
	uint32_t page_size = page_size_of(load->cache);

	memset(page_of(load, lost), 0, page_size);
	for (uint32_t i = 0; i <= load->group->block_count; i++) {
		if (i != lost) {
			tt_xor(page_of(load, lost), page_of(load, lost), page_of(load, i),
			       page_size);
		}
	}
	return tt_crc(page_of(load, lost), page_size) == load->group->blocks[lost].crc;
}

static void
read_apart(struct tt_fetch *fetch, int status)
{
	struct tt_cache_load *load = SPDK_CONTAINEROF(fetch, struct tt_cache_load, fetch);
	uint32_t failed = 0;

	status = -EILSEQ;
	for (uint32_t i = 0; load->group != NULL && i <= load->group->block_count; i++) {
		failed |= (uint32_t)(fetch->pages[i].status != 0) << i;
		status = fetch->pages[i].status == -EIO ? -EIO : status;
	}
	if (spdk_u32_is_pow2(failed) && rebuild(load, __builtin_ctz(failed))) {
		failed = 0;
		load->group->is_damaged = true;
		load->group->due.window = load->table->due.window = 0;
	}
	finish(load, failed, status);
}

static void
read_together(struct tt_fetch *fetch, int status)
{
	struct tt_cache_load *load = SPDK_CONTAINEROF(fetch, struct tt_cache_load, fetch);

	if (status == 0 || load->group == NULL) {
		finish(load, 0, 0);
		return;
	}
	fetch->one_by_one = true;
	read_pages(load, (2U << load->group->block_count) - 1, read_apart);
}

static void
start_load(struct tt_cache *cache, struct tt_table *table, struct tt_group *group, uint32_t blocks)
{
	struct tt_cache_load *load = cache->loads;

	if (cache->load_count == TT_CACHE_LOADS || cache->only_peeks || cache->store->replaying) {
		return;
	}
	while (load->blocks != 0) {
		load++;
	}
	cache->load_count++;
	load->table = table;
	load->group = group;
	load->blocks = blocks;
	for (; blocks != 0; blocks &= blocks - 1) {
		struct tt_cached_block *block = tt_cache_new_block(cache);

		block->status = -EINPROGRESS;
		attach(cache, group, __builtin_ctz(blocks), block);
	}
	load->fetch.one_by_one = false;
	if (group->block_count > cache->group_blocks) {
		finish(load, UINT32_MAX, -EILSEQ);
	} else {
		read_pages(load, load->blocks, read_together);
	}
}

/* NULL if it has to be read. */
static struct tt_cached_block *
use(struct tt_cache *cache, const struct tt_group *group, uint32_t index)
{
	struct tt_cached_block *block = cached_of(group, index);

	if (block == NULL || block->status == -EINPROGRESS || block->used_poll == cache->poll) {
		return block;
	}
	if (block->status != 0 &&
	    (!is_recent(cache, block) || cache->store->now - block->read_time > FAILURE_MEMORY)) {
		drop(cache, block);
		return NULL;
	}
	TAILQ_REMOVE(&cache->used, block, link);
	settle(cache, block, block->status);
	return block;
}

int
tt_cache_get(struct tt_cache *cache, struct tt_table *table, uint32_t group, uint32_t block,
	     const struct tt_cached_block **cached)
{
	const struct tt_cached_block *found = use(cache, table->groups[group], block);

	if (found == NULL) {
		for (uint32_t i = group;
		     cache->reads_ahead && i < spdk_min(group + 2, table->count); i++) {
			tt_cache_prefetch(cache, table, i);
		}
		if (cached_of(table->groups[group], block) == NULL) {
			start_load(cache, table, table->groups[group], 1U << block);
		}
		return -EINPROGRESS;
	}
	*cached = found->status == 0 ? found : NULL;
	return found->status;
}

void
tt_cache_prefetch(struct tt_cache *cache, struct tt_table *table, uint32_t group)
{
	uint32_t missing = 0;

	for (uint32_t i = 0; i < table->groups[group]->block_count; i++) {
		missing |= (uint32_t)(use(cache, table->groups[group], i) == NULL) << i;
	}
	/* Half of the loads are left to those that someone is waiting for. */
	if (missing != 0 && cache->load_count < TT_CACHE_LOADS / 2) {
		start_load(cache, table, table->groups[group], missing);
	}
}
