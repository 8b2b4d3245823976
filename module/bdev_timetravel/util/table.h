/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sparse array of fixed-size entries, allocated in chunks as it fills. Chunks never move, so
 * other threads may look entries up while the owner adds more.
 */

#ifndef TT_UTIL_TABLE_H
#define TT_UTIL_TABLE_H

#include "util/env.h"

/* The simulator's tests set a smaller shift, so that their small volumes are sparse too. */
#ifndef TT_CHUNK_SHIFT
#define TT_CHUNK_SHIFT 9
#endif
#define TT_CHUNK_ENTRIES (UINT64_C(1) << TT_CHUNK_SHIFT)
#define TT_DIRECTORY_CHUNKS UINT64_C(1024)
#define TT_DIRECTORY_ENTRIES (TT_CHUNK_ENTRIES * TT_DIRECTORY_CHUNKS)

struct tt_spares {
	void **blocks;
	size_t count;
};

struct tt_table {
	uint8_t ***directories;
	uint64_t capacity;
	uint32_t entry_size;
	/* Of the chunks and directories that are in use. */
	uint64_t bytes;
	/* Zeroed, and kept for reuse, since another thread may still be looking at one. */
	struct tt_spares spare_chunks;
	struct tt_spares spare_directories;
};

void tt_table_init(struct tt_table *table, uint32_t entry_size, uint64_t capacity);
void tt_table_fini(struct tt_table *table);

/* Frees up to *budget chunks, for a table too large to free in one call. True once it is empty. */
bool tt_table_shrink(struct tt_table *table, uint32_t *budget);

void *tt_table_grow(struct tt_table *table, uint64_t index);

/* For a table used as a queue: frees the chunk that ends at this index. */
void tt_table_release(struct tt_table *table, uint64_t index);

/* Whether this entry's whole chunk is zero. Entries must be a multiple of four bytes. */
bool tt_table_is_blank(const struct tt_table *table, uint64_t index);

/*
 * Takes a blank chunk out of the table. A thread that has already found it may later see another
 * index's entries in it, so that thread must be told to look again.
 */
void tt_table_recycle(struct tt_table *table, uint64_t index);

/* The bytes that adding this entry would take, supposing that the entry `other` exists. */
uint64_t tt_table_cost(const struct tt_table *table, uint64_t index, uint64_t other);

/* All the bytes that it holds, including the spare chunks and directories. */
uint64_t tt_table_allocated(const struct tt_table *table);

/* Skips one absent chunk or directory: no entry exists from index to before the result. */
uint64_t tt_table_skip(const struct tt_table *table, uint64_t index);

/* NULL if the entry's chunk does not exist. */
static inline void *
tt_table_find(const struct tt_table *table, uint64_t index)
{
	uint8_t **directory, *chunk;

	assert(index < table->capacity);
	directory = __atomic_load_n(&table->directories[index / TT_DIRECTORY_ENTRIES],
				    __ATOMIC_ACQUIRE);
	if (directory == NULL) {
		return NULL;
	}
	chunk = __atomic_load_n(&directory[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS],
				__ATOMIC_ACQUIRE);
	return chunk == NULL ? NULL : chunk + index % TT_CHUNK_ENTRIES * table->entry_size;
}

/* The next index that may exist. */
static inline uint64_t
tt_table_next(const struct tt_table *table, uint64_t index)
{
	return tt_table_find(table, index) != NULL ? index + 1 : tt_table_skip(table, index);
}

/* An entry that is known to exist. */
static inline void *
tt_table_at(const struct tt_table *table, uint64_t index)
{
	void *entry = tt_table_find(table, index);

	assert(entry != NULL);
	return entry;
}

/* The entry, zeroed if it is new. */
static inline void *
tt_table_ensure(struct tt_table *table, uint64_t index)
{
	void *entry = tt_table_find(table, index);

	return entry != NULL ? entry : tt_table_grow(table, index);
}

#endif
