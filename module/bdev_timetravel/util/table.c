/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/table.h"

#define DIRECTORY_BYTES (TT_DIRECTORY_CHUNKS * sizeof(uint8_t *))

static uint64_t
directory_count(const struct tt_table *table)
{
	return SPDK_CEIL_DIV(table->capacity, TT_DIRECTORY_ENTRIES);
}

void
tt_table_init(struct tt_table *table, uint32_t entry_size, uint64_t capacity)
{
	*table = (struct tt_table){.entry_size = entry_size, .capacity = capacity};
	table->directories = tt_must_map(directory_count(table) * sizeof(*table->directories));
}

static void
free_chunk(struct tt_table *table, uint8_t **chunk)
{
	free(*chunk);
	*chunk = NULL;
	table->bytes -= TT_CHUNK_ENTRIES * table->entry_size;
}

static void
free_directory(struct tt_table *table, uint8_t ***directory)
{
	free(*directory);
	*directory = NULL;
	table->bytes -= DIRECTORY_BYTES;
}

static void
free_spares(struct tt_table *table, uint32_t *budget)
{
	struct tt_spares *kinds[] = {&table->spare_chunks, &table->spare_directories};

	for (size_t i = 0; i < SPDK_COUNTOF(kinds); i++) {
		for (; kinds[i]->count > 0 && *budget > 0; --*budget) {
			free(kinds[i]->blocks[--kinds[i]->count]);
		}
	}
}

bool
tt_table_shrink(struct tt_table *table, uint32_t *budget)
{
	free_spares(table, budget);
	for (uint64_t d = 0; table->bytes > 0 && d < directory_count(table); d++) {
		uint8_t **directory = table->directories[d];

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
			free_chunk(table, &directory[c]);
		}
		free_directory(table, &table->directories[d]);
	}
	return tt_table_allocated(table) == 0;
}

void
tt_table_fini(struct tt_table *table)
{
	uint32_t unlimited = UINT32_MAX;

	tt_table_shrink(table, &unlimited);
	free(table->spare_chunks.blocks);
	free(table->spare_directories.blocks);
	if (table->directories != NULL) {
		munmap(table->directories, directory_count(table) * sizeof(*table->directories));
	}
	table->directories = NULL;
}

static void *
take(struct tt_spares *spares, size_t size)
{
	return spares->count > 0 ? spares->blocks[--spares->count] : tt_must_alloc(size);
}

static void
put(struct tt_spares *spares, void *block)
{
	spares->blocks = tt_must_grow(spares->blocks, spares->count, sizeof(block));
	spares->blocks[spares->count++] = block;
}

/* Starts after the entry, since neighbours tend to empty in order. */
bool
tt_table_is_blank(const struct tt_table *table, uint64_t index)
{
	const uint32_t *words = tt_table_at(table, SPDK_ALIGN_FLOOR(index, TT_CHUNK_ENTRIES));
	size_t each = table->entry_size / sizeof(*words), count = TT_CHUNK_ENTRIES * each;
	size_t start = (index % TT_CHUNK_ENTRIES + 1) * each;

	for (size_t i = start; i < start + count; i++) {
		if (words[i < count ? i : i - count] != 0) {
			return false;
		}
	}
	return true;
}

void
tt_table_recycle(struct tt_table *table, uint64_t index)
{
	uint8_t ***directory = &table->directories[index / TT_DIRECTORY_ENTRIES];
	uint8_t **chunk = &(*directory)[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS];

	put(&table->spare_chunks, *chunk);
	__atomic_store_n(chunk, NULL, __ATOMIC_RELEASE);
	table->bytes -= TT_CHUNK_ENTRIES * table->entry_size;
	for (uint64_t c = 0; c < TT_DIRECTORY_CHUNKS; c++) {
		if ((*directory)[c] != NULL) {
			return;
		}
	}
	put(&table->spare_directories, *directory);
	__atomic_store_n(directory, NULL, __ATOMIC_RELEASE);
	table->bytes -= DIRECTORY_BYTES;
}

uint64_t
tt_table_cost(const struct tt_table *table, uint64_t index, uint64_t other)
{
	bool has_directory = table->directories[index / TT_DIRECTORY_ENTRIES] != NULL ||
			     index / TT_DIRECTORY_ENTRIES == other / TT_DIRECTORY_ENTRIES;

	if (tt_table_find(table, index) != NULL ||
	    index / TT_CHUNK_ENTRIES == other / TT_CHUNK_ENTRIES) {
		return 0;
	}
	return TT_CHUNK_ENTRIES * table->entry_size + (has_directory ? 0 : DIRECTORY_BYTES);
}

uint64_t
tt_table_allocated(const struct tt_table *table)
{
	return table->bytes + table->spare_chunks.count * TT_CHUNK_ENTRIES * table->entry_size +
	       table->spare_directories.count * DIRECTORY_BYTES;
}

void *
tt_table_grow(struct tt_table *table, uint64_t index)
{
	uint8_t ***directory = &table->directories[index / TT_DIRECTORY_ENTRIES];
	size_t chunk_bytes = TT_CHUNK_ENTRIES * table->entry_size;

	if (*directory == NULL) {
		__atomic_store_n(directory, take(&table->spare_directories, DIRECTORY_BYTES),
				 __ATOMIC_RELEASE);
		table->bytes += DIRECTORY_BYTES;
	}
	__atomic_store_n(&(*directory)[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS],
			 take(&table->spare_chunks, chunk_bytes), __ATOMIC_RELEASE);
	table->bytes += chunk_bytes;
	return tt_table_at(table, index);
}

void
tt_table_release(struct tt_table *table, uint64_t index)
{
	uint8_t ***directory = &table->directories[index / TT_DIRECTORY_ENTRIES];

	assert((index + 1) % TT_CHUNK_ENTRIES == 0);
	free_chunk(table, &(*directory)[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS]);
	if ((index + 1) % TT_DIRECTORY_ENTRIES == 0) {
		free_directory(table, directory);
	}
}

uint64_t
tt_table_skip(const struct tt_table *table, uint64_t index)
{
	uint64_t absent = table->directories[index / TT_DIRECTORY_ENTRIES] == NULL ?
				  TT_DIRECTORY_ENTRIES :
				  TT_CHUNK_ENTRIES;

	assert(tt_table_find(table, index) == NULL);
	return (index / absent + 1) * absent;
}
