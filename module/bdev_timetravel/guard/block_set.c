/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/block_set.h"

#define GROUP_BLOCKS 16U
#define ALL_BLOCKS 0xffffU
#define TAGS 32768U
/* Addresses that are 64 TiB apart cannot be told apart. */
#define GROUPS ((uint64_t)TAGS * TT_SET_SLOTS)
/* Stamps are in about milliseconds, and wrap in 50 days. */
#define STAMP_SHIFT 10U
/* A group keeps the time of its first addition for this long. A later one starts it afresh. */
#define STRETCH_STAMPS (20 * TT_SEC >> STAMP_SHIFT)

union slot {
	struct {
		uint16_t blocks;
		uint16_t tag : 15;
		/*
		 * A block that was not in the set has changed, so the next addition needs a new
		 * stamp.
		 */
		uint16_t is_disturbed : 1;
		uint32_t stamp;
	};
	uint64_t word;
};

/* Both ends included. */
struct blocks {
	uint64_t first;
	uint64_t last;
};

static inline struct blocks
blocks_of(uint64_t offset, uint64_t length)
{
	return (struct blocks){offset / TT_SET_BLOCK_SIZE,
			       (offset + length - 1) / TT_SET_BLOCK_SIZE};
}

static inline uint32_t
mask_in(uint64_t group, struct blocks blocks)
{
	uint64_t start = group * GROUP_BLOCKS;

	return ALL_BLOCKS << tt_sub_or_zero(blocks.first, start) &
	       ALL_BLOCKS >> tt_sub_or_zero(start + GROUP_BLOCKS - 1, blocks.last);
}

static inline uint32_t
tag_of(uint64_t group)
{
	return group / TT_SET_SLOTS % TAGS;
}

/* Neighbours stay neighbours, for the cache, but equally aligned regions do not collide. */
static inline uint32_t
rotation_of(uint32_t tag)
{
	return tag * 20251U;
}

static inline uint64_t *
word_of(struct tt_block_set *set, uint64_t group)
{
	return &set->slots[(group + rotation_of(tag_of(group))) % TT_SET_SLOTS];
}

/* The builtin is a call into libgcc unless the compiler may assume the instruction. */
static inline int64_t
bytes_in(uint32_t mask)
{
	mask -= mask >> 1 & 0x5555;
	mask = (mask & 0x3333) + (mask >> 2 & 0x3333);
	mask = (mask + (mask >> 4)) & 0x0f0f;
	return (int64_t)(((mask + (mask >> 8)) & 0x1f) * TT_SET_BLOCK_SIZE);
}

/* Gives the blocks that the slot had, for whichever group, and those that it has now. */
static inline void
add_to_group(struct tt_block_set *set, uint64_t group, uint32_t mask, uint32_t stamp, uint32_t *had,
	     uint32_t *has)
{
	uint64_t *word = word_of(set, group);
	union slot old = {.word = __atomic_load_n(word, __ATOMIC_RELAXED)};
	union slot slot = {.blocks = mask, .tag = tag_of(group), .stamp = stamp};

	/* Another thread's clock may be a little ahead. */
	if (old.blocks != 0 && old.tag == slot.tag &&
	    stamp - old.stamp + STRETCH_STAMPS < 2 * STRETCH_STAMPS) {
		slot.blocks |= old.blocks;
		slot.stamp = old.is_disturbed ? stamp : old.stamp;
	}
	/* No store without a change, so that rereading threads keep sharing the cache line. */
	if (slot.word != old.word) {
		__atomic_store_n(word, slot.word, __ATOMIC_RELAXED);
	}
	*had = old.blocks;
	*has = slot.blocks;
}

void
tt_block_set_add(struct tt_block_set *set, uint64_t offset, uint64_t length, uint64_t now)
{
	struct blocks blocks = blocks_of(offset, length);
	uint32_t had, has;

	for (uint64_t group = blocks.first / GROUP_BLOCKS; group <= blocks.last / GROUP_BLOCKS;
	     group++) {
		add_to_group(set, group, mask_in(group, blocks), now >> STAMP_SHIFT, &had, &has);
	}
}

int64_t
tt_block_set_add_for_good(struct tt_block_set *set, uint64_t offset, uint64_t length)
{
	struct blocks blocks = blocks_of(offset, length);
	int64_t growth = 0;
	uint32_t had, has;

	for (uint64_t group = blocks.first / GROUP_BLOCKS; group <= blocks.last / GROUP_BLOCKS;
	     group++) {
		add_to_group(set, group, mask_in(group, blocks), 0, &had, &has);
		if (had != has) {
			growth += bytes_in(has) - bytes_in(had);
		}
	}
	return growth;
}

static uint64_t
time_of(uint32_t stamp, uint64_t now)
{
	uint32_t age = (uint32_t)(now >> STAMP_SHIFT) - stamp;

	/* A reader may have seen a later time than the caller has. */
	if (age > UINT32_MAX - STRETCH_STAMPS) {
		age = 0;
	}
	return tt_sub_or_zero(now >> STAMP_SHIFT, age) << STAMP_SHIFT;
}

static inline uint64_t
take_group(struct tt_block_set *set, uint64_t group, struct blocks blocks, uint64_t now,
	   tt_block_set_fn taken, void *ctx)
{
	uint64_t *word = word_of(set, group), bytes;
	union slot slot = {.word = __atomic_load_n(word, __ATOMIC_RELAXED)};
	uint32_t mask = mask_in(group, blocks);

	if (slot.blocks == 0 || slot.tag != tag_of(group)) {
		return 0;
	}
	bytes = bytes_in(slot.blocks & mask);
	slot.is_disturbed |= (mask & ~slot.blocks) != 0;
	slot.blocks &= ~mask;
	__atomic_store_n(word, slot.word, __ATOMIC_RELAXED);
	if (bytes != 0 && taken != NULL) {
		taken(ctx, bytes, time_of(slot.stamp, now));
	}
	return bytes;
}

uint64_t
tt_block_set_take(struct tt_block_set *set, uint64_t offset, uint64_t length, uint64_t now,
		  tt_block_set_fn taken, void *ctx)
{
	struct blocks blocks = blocks_of(offset, length);
	uint64_t first = blocks.first / GROUP_BLOCKS, last = blocks.last / GROUP_BLOCKS, bytes = 0;

	if (last - first < TT_SET_SLOTS) {
		for (uint64_t group = first; group <= last; group++) {
			bytes += take_group(set, group, blocks, now, taken, ctx);
		}
		return bytes;
	}
	for (uint32_t i = 0; i < TT_SET_SLOTS; i++) {
		union slot slot = {.word = __atomic_load_n(&set->slots[i], __ATOMIC_RELAXED)};
		uint64_t group = (uint64_t)slot.tag * TT_SET_SLOTS +
				 (i - rotation_of(slot.tag)) % TT_SET_SLOTS;

		group = first + (group - first) % GROUPS;
		if (slot.blocks != 0 && group <= last) {
			bytes += take_group(set, group, blocks, now, taken, ctx);
		}
	}
	return bytes;
}
