/* SPDX-License-Identifier: BSD-3-Clause */

/* Fixed-size nodes named by 32-bit ids, which are half the size of pointers. No node has id 0. */

#ifndef TT_UTIL_POOL_H
#define TT_UTIL_POOL_H

#include "util/sparse.h"

/* Ids take 31 bits, so that whoever stores one can use the top bit as a flag. */
#define TT_POOL_CAPACITY (UINT64_C(1) << 31)

struct tt_pool {
	struct tt_sparse nodes;
	uint32_t highest;
	uint32_t first_free;
	uint32_t used;
};

static inline void
tt_pool_init(struct tt_pool *pool, uint32_t node_size)
{
	*pool = (struct tt_pool){0};
	tt_sparse_init(&pool->nodes, node_size, TT_POOL_CAPACITY);
}

/* The node's bytes are undefined. */
static inline uint32_t
tt_pool_get(struct tt_pool *pool)
{
	uint32_t id = pool->first_free;

	if (id != 0) {
		memcpy(&pool->first_free, tt_sparse_at(&pool->nodes, id), sizeof(id));
	} else {
		assert(pool->highest < TT_POOL_CAPACITY - 1);
		id = ++pool->highest;
		tt_sparse_ensure(&pool->nodes, id);
	}
	pool->used++;
	return id;
}

static inline void
tt_pool_put(struct tt_pool *pool, uint32_t id)
{
	memcpy(tt_sparse_at(&pool->nodes, id), &pool->first_free, sizeof(id));
	pool->first_free = id;
	pool->used--;
}

#endif
