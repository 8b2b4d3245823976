/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/sparse.h"

#define DIRECTORY_BYTES (TT_DIRECTORY_CHUNKS * sizeof(uint8_t *))

static uint64_t
directory_count(const struct tt_sparse *array)
{
	return SPDK_CEIL_DIV(array->capacity, TT_DIRECTORY_ENTRIES);
}

void
tt_sparse_init(struct tt_sparse *array, uint32_t entry_size, uint64_t capacity)
{
	*array = (struct tt_sparse){.entry_size = entry_size, .capacity = capacity};
	array->directories = tt_must_map(directory_count(array) * sizeof(*array->directories));
}

static void
free_chunk(struct tt_sparse *array, uint8_t **chunk)
{
	free(*chunk);
	*chunk = NULL;
	array->bytes -= TT_CHUNK_ENTRIES * array->entry_size;
}

static void
free_directory(struct tt_sparse *array, uint8_t ***directory)
{
	free(*directory);
	*directory = NULL;
	array->bytes -= DIRECTORY_BYTES;
}

bool
tt_sparse_shrink(struct tt_sparse *array, uint32_t *budget)
{
	for (uint64_t d = 0; array->bytes > 0 && d < directory_count(array); d++) {
		uint8_t **directory = array->directories[d];

		if (directory == NULL) {
			continue;
		}
		for (uint64_t c = 0; c < TT_DIRECTORY_CHUNKS; c++) {
			if (directory[c] == NULL) {
				continue;
			}
			if (*budget == 0) {
				return false;
			}
			--*budget;
			free_chunk(array, &directory[c]);
		}
		free_directory(array, &array->directories[d]);
	}
	return array->bytes == 0;
}

void
tt_sparse_fini(struct tt_sparse *array)
{
	uint32_t unlimited = UINT32_MAX;

	tt_sparse_shrink(array, &unlimited);
	if (array->directories != NULL) {
		munmap(array->directories, directory_count(array) * sizeof(*array->directories));
	}
	array->directories = NULL;
}

/* Starts after the entry, since neighbours tend to empty in order. */
static bool
is_blank(const struct tt_sparse *array, uint64_t index)
{
	const uint32_t *words = tt_sparse_at(array, SPDK_ALIGN_FLOOR(index, TT_CHUNK_ENTRIES));
	size_t each = array->entry_size / sizeof(*words), count = TT_CHUNK_ENTRIES * each;
	size_t start = (index % TT_CHUNK_ENTRIES + 1) * each;

	for (size_t i = start; i < start + count; i++) {
		if (words[i < count ? i : i - count] != 0) {
			return false;
		}
	}
	return true;
}

void
tt_sparse_tidy(struct tt_sparse *array, uint64_t index)
{
	uint8_t ***directory = &array->directories[index / TT_DIRECTORY_ENTRIES];

	if (tt_sparse_find(array, index) == NULL || !is_blank(array, index)) {
		return;
	}
	free_chunk(array, &(*directory)[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS]);
	for (uint64_t c = 0; c < TT_DIRECTORY_CHUNKS; c++) {
		if ((*directory)[c] != NULL) {
			return;
		}
	}
	free_directory(array, directory);
}

void *
tt_sparse_grow(struct tt_sparse *array, uint64_t index)
{
	uint8_t ***directory = &array->directories[index / TT_DIRECTORY_ENTRIES];
	size_t chunk_bytes = TT_CHUNK_ENTRIES * array->entry_size;

	if (*directory == NULL) {
		__atomic_store_n(directory, tt_must_alloc(DIRECTORY_BYTES), __ATOMIC_RELEASE);
		array->bytes += DIRECTORY_BYTES;
	}
	__atomic_store_n(&(*directory)[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS],
			 tt_must_alloc(chunk_bytes), __ATOMIC_RELEASE);
	array->bytes += chunk_bytes;
	return tt_sparse_at(array, index);
}

uint64_t
tt_sparse_skip(const struct tt_sparse *array, uint64_t index)
{
	uint64_t absent = array->directories[index / TT_DIRECTORY_ENTRIES] == NULL ?
				  TT_DIRECTORY_ENTRIES :
				  TT_CHUNK_ENTRIES;

	assert(tt_sparse_find(array, index) == NULL);
	return (index / absent + 1) * absent;
}
