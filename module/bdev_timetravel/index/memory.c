/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/memory.h"

#include "index/history.h"

/* The engine's own structs and queues, and the rows of an edit. */
#define BASE_BYTES (8 * TT_MIB)
/* With its detector. */
#define VOLUME_BYTES (32 * TT_KIB)
/* For the holes that the allocator leaves as the cache and recent changes trade memory. */
#define SLACK_SHARE 10U
#define MAX_SLACK (4 * TT_MIB)
/* Below this the store cannot work, so it is taken even past the limit. */
#define MIN_FLEXIBLE (4 * TT_MIB)
/* A fill reads ahead in every layer at once. With less, it evicts what it is about to use. */
#define FILL_CACHE (6 * TT_MIB)
/* A load reads them all, which takes about a second. */
#define MAX_RECENT (UINT64_C(10) << 20)
/* A seal rewrites up to this many rows of the maps for each change, unless memory is short. */
#define MAP_ROWS_PER_CHANGE 4U
#define MIN_SEAL 65536U
/* Only what is sealed can expire, so a seal is a small share of the store. */
#define STORE_SHARE 32U
/* The cache of blocks keeps this share against the live maps. */
#define BLOCK_SHARE 8U
/* The cache counts as full once only this share of its limit is left. */
#define MARGIN_SHARE 16U
/* The most for the read bits that the guard needs. */
#define READ_BITS_SHARE 8U
/* In random memory accesses. */
#define EVICTION_WORK 8U

uint64_t
tt_memory_fixed(const struct tt_history *history)
{
	const struct tt_store *store = &history->store;
	/* Two bits for each page of the segments that have been used. */
	uint64_t bitmaps = spdk_min(store->segments.end, store->segments.ever_used) *
			   (uint64_t)store->segments.pages_each / 4;

	return BASE_BYTES + history->volume_count * VOLUME_BYTES +
	       history->detail_count * sizeof(struct tt_pin) + history->memory.groups +
	       history->memory.read_bits + history->memory.audit_log + history->memory.originals +
	       store->contents.run_bytes + store->contents.extents.bytes +
	       store->segments.table.bytes + bitmaps;
}

static uint64_t
flexible(const struct tt_history *history)
{
	uint64_t limit = history->memory.limit, slack = spdk_min(limit / SLACK_SHARE, MAX_SLACK);

	return spdk_max(tt_sub_or_zero(limit - slack, tt_memory_fixed(history)), MIN_FLEXIBLE);
}

uint64_t
tt_memory_spare(const struct tt_history *history)
{
	return tt_sub_or_zero(flexible(history), MIN_FLEXIBLE + history->memory.recent);
}

bool
tt_memory_is_overdrawn(const struct tt_history *history)
{
	return flexible(history) == MIN_FLEXIBLE;
}

static uint64_t
cached(const struct tt_history *history)
{
	return history->memory.live + history->cache.bytes;
}

/* What recent changes must leave to the cache. */
static uint64_t
least_cache(uint64_t all)
{
	return spdk_max(all / 8, spdk_min(all / 3, FILL_CACHE));
}

static uint64_t
cache_limit(const struct tt_history *history)
{
	uint64_t all = flexible(history), limit = history->store.env->limits.cache_bytes;

	return limit != 0 ? limit :
			    spdk_max(tt_sub_or_zero(all, history->memory.recent), least_cache(all));
}

uint64_t
tt_memory_used(const struct tt_history *history)
{
	return tt_memory_fixed(history) + history->memory.recent + cached(history);
}

bool
tt_memory_has_room_for_bits(const struct tt_history *history)
{
	return history->memory.read_bits < history->memory.limit / READ_BITS_SHARE;
}

static bool
is_well_within(uint64_t bytes, uint64_t limit)
{
	return bytes < limit - limit / MARGIN_SHARE;
}

bool
tt_memory_has_room(const struct tt_history *history)
{
	return is_well_within(cached(history), cache_limit(history));
}

static uint64_t
least_blocks(uint64_t limit)
{
	return spdk_max(limit / BLOCK_SHARE, spdk_min(limit / 4 * 3, FILL_CACHE));
}

bool
tt_memory_has_room_for_live(const struct tt_history *history)
{
	uint64_t limit = cache_limit(history);

	return is_well_within(
		history->memory.live + spdk_min(history->cache.bytes, least_blocks(limit)), limit);
}

static uint64_t
affordable(const struct tt_history *history)
{
	uint64_t all = flexible(history);

	return spdk_min((all - least_cache(all)) / TT_RECENT_VERSION_BYTES, MAX_RECENT);
}

uint64_t
tt_memory_seal_size(const struct tt_history *history)
{
	uint64_t wanted = spdk_max(history->map_rows / MAP_ROWS_PER_CHANGE, MIN_SEAL);

	if (history->store.env->limits.batch_rows != 0) {
		return history->store.env->limits.batch_rows;
	}
	return spdk_min(spdk_min(wanted, tt_segments_capacity(&history->store) / STORE_SHARE + 1),
			affordable(history) / 4 * 3);
}

/* Checkpoints have room set aside for so many, which must stay a small share of a small store. */
uint64_t
tt_memory_most_recent(const struct tt_history *history)
{
	uint64_t limit = history->store.env->limits.batch_rows;
	uint64_t least = spdk_min(tt_segments_capacity(&history->store), MIN_SEAL);

	return limit != 0 ? 4 * limit :
			    spdk_min(affordable(history),
				     spdk_max(4 * tt_memory_seal_size(history), least));
}

bool
tt_memory_evict(struct tt_history *history)
{
	uint64_t limit = cache_limit(history);
	uint32_t work = 0;

	for (; cached(history) > limit && work < history->store.env->slice; work += EVICTION_WORK) {
		bool blocks_first = history->cache.bytes > least_blocks(limit);

		if (!(blocks_first && tt_cache_evict(&history->cache)) && !tt_live_evict(history) &&
		    !tt_cache_evict(&history->cache)) {
			break;
		}
	}
	return work > 0;
}
