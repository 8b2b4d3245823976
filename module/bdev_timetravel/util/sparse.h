/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sparse array of fixed-size entries, allocated in chunks as it fills. Chunks never move, so
 * other threads may look entries up while the owner adds more.
 */

#ifndef TT_UTIL_SPARSE_H
#define TT_UTIL_SPARSE_H

#include "util/env.h"

/* The simulator's tests set a smaller shift, so that their small volumes are sparse too. */
#ifndef TT_CHUNK_SHIFT
#define TT_CHUNK_SHIFT 9
#endif
#define TT_CHUNK_ENTRIES (UINT64_C(1) << TT_CHUNK_SHIFT)
#define TT_DIRECTORY_CHUNKS UINT64_C(1024)
#define TT_DIRECTORY_ENTRIES (TT_CHUNK_ENTRIES * TT_DIRECTORY_CHUNKS)

struct tt_sparse {
	uint8_t ***directories;
	uint64_t capacity;
	uint32_t entry_size;
	/* Of the chunks and directories that are in use. */
	uint64_t bytes;
};

void tt_sparse_init(struct tt_sparse *array, uint32_t entry_size, uint64_t capacity);
void tt_sparse_fini(struct tt_sparse *array);

/* Frees up to *budget chunks, for a array too large to free in one call. True once it is empty. */
bool tt_sparse_shrink(struct tt_sparse *array, uint32_t *budget);

void *tt_sparse_grow(struct tt_sparse *array, uint64_t index);

/*
 * Frees this entry's chunk if all of it is zero. Entries must be a multiple of four bytes, and no
 * other thread may be looking.
 */
void tt_sparse_tidy(struct tt_sparse *array, uint64_t index);

/* Skips one absent chunk or directory: no entry exists from index to before the result. */
uint64_t tt_sparse_skip(const struct tt_sparse *array, uint64_t index);

/* NULL if the entry's chunk does not exist. */
static inline void *
tt_sparse_find(const struct tt_sparse *array, uint64_t index)
{
	uint8_t **directory, *chunk;

	assert(index < array->capacity);
	directory = __atomic_load_n(&array->directories[index / TT_DIRECTORY_ENTRIES],
				    __ATOMIC_ACQUIRE);
	if (directory == NULL) {
		return NULL;
	}
	chunk = __atomic_load_n(&directory[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS],
				__ATOMIC_ACQUIRE);
	return chunk == NULL ? NULL : chunk + index % TT_CHUNK_ENTRIES * array->entry_size;
}

/* The next index that may exist. */
static inline uint64_t
tt_sparse_next(const struct tt_sparse *array, uint64_t index)
{
	return tt_sparse_find(array, index) != NULL ? index + 1 : tt_sparse_skip(array, index);
}

/* An entry that is known to exist. */
static inline void *
tt_sparse_at(const struct tt_sparse *array, uint64_t index)
{
	void *entry = tt_sparse_find(array, index);

	assert(entry != NULL);
	return entry;
}

/* The entry, zeroed if it is new. */
static inline void *
tt_sparse_ensure(struct tt_sparse *array, uint64_t index)
{
	void *entry = tt_sparse_find(array, index);

	return entry != NULL ? entry : tt_sparse_grow(array, index);
}

#endif
