/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/table.h"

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
	table->directories = tt_must_alloc(directory_count(table) * sizeof(*table->directories));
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

bool
tt_table_shrink(struct tt_table *table, uint32_t *budget)
{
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
	return true;
}

void
tt_table_fini(struct tt_table *table)
{
	uint32_t unlimited = UINT32_MAX;

	tt_table_shrink(table, &unlimited);
	free(table->directories);
	table->directories = NULL;
}

void *
tt_table_grow(struct tt_table *table, uint64_t index)
{
	uint8_t ***directory = &table->directories[index / TT_DIRECTORY_ENTRIES];
	size_t chunk_bytes = TT_CHUNK_ENTRIES * table->entry_size;

	if (*directory == NULL) {
		__atomic_store_n(directory, tt_must_alloc(DIRECTORY_BYTES), __ATOMIC_RELEASE);
		table->bytes += DIRECTORY_BYTES;
	}
	__atomic_store_n(&(*directory)[index / TT_CHUNK_ENTRIES % TT_DIRECTORY_CHUNKS],
			 tt_must_alloc(chunk_bytes), __ATOMIC_RELEASE);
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
	uint64_t span = table->directories[index / TT_DIRECTORY_ENTRIES] == NULL ?
				TT_DIRECTORY_ENTRIES :
				TT_CHUNK_ENTRIES;

	assert(tt_table_find(table, index) == NULL);
	return (index / span + 1) * span;
}
