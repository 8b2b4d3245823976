/* SPDX-License-Identifier: BSD-3-Clause */

#include "dedup/originals.h"

#include "index/history.h"

/* Of the memory that the store can spare. Guests' reads need the rest as a cache. */
#define MEMORY_SHARE 4U
/* So small a table is taken even past the limit. A larger one has too many false matches. */
#define MIN_ENTRIES UINT64_C(16384)
#define MAX_ENTRIES (UINT64_C(1) << 26)
#define MAX_HOLDERS 60000U

struct entry {
	/* 0 if it is empty. */
	uint64_t id;
	uint32_t crc;
} __attribute__((packed));

/* How many originals a table may have, if it is given the memory of the present one too. */
static uint64_t
affordable(const struct tt_history *history)
{
	uint64_t bytes = (tt_memory_spare(history) + history->memory.originals) / MEMORY_SHARE;

	return spdk_min(spdk_max(bytes / sizeof(struct entry), MIN_ENTRIES), MAX_ENTRIES) / 4 * 3;
}

void
tt_originals_open(struct tt_originals *originals, struct tt_history *history)
{
	uint32_t limit = history->store.env->limits.originals;
	uint64_t most =
		spdk_min(affordable(history),
			 spdk_max(2 * history->store.contents.live_pages, MIN_ENTRIES) / 4 * 3);

	*originals = (struct tt_originals){.history = history,
					   .most = limit != 0 ? spdk_min(limit, most) : most,
					   .limit = history->memory.limit};
	tt_sparse_init(&originals->entries, sizeof(struct entry), originals->most / 3 * 4 + 4);
	history->memory.originals = originals->entries.capacity * sizeof(struct entry);
}

bool
tt_originals_close(struct tt_originals *originals, uint32_t budget)
{
	if (originals->history == NULL) {
		return true;
	}
	if (!tt_sparse_shrink(&originals->entries, &budget)) {
		return false;
	}
	tt_sparse_fini(&originals->entries);
	originals->history->memory.originals = 0;
	*originals = (struct tt_originals){0};
	return true;
}

/* Recent changes come and go, so that less is spare is no reason by itself. */
bool
tt_originals_are_too_large(const struct tt_originals *originals)
{
	const struct tt_history *history = originals->history;

	return (history->memory.limit < originals->limit || tt_memory_is_overdrawn(history)) &&
	       originals->most > affordable(history);
}

/* A guest can choose its pages' checksums, but does not know the salt. */
static uint64_t
home_of(const struct tt_originals *originals, uint32_t crc)
{
	return tt_content_digest(originals->history->store.env->salt, crc) *
		       originals->entries.capacity >>
	       32;
}

/* Of the entry with that checksum, or of the empty one where it belongs. */
static uint64_t
place_of(const struct tt_originals *originals, uint32_t crc)
{
	uint64_t place = home_of(originals, crc);
	const struct entry *entry;

	while ((entry = tt_sparse_find(&originals->entries, place)) != NULL && entry->id != 0 &&
	       entry->crc != crc) {
		place = place + 1 < originals->entries.capacity ? place + 1 : 0;
	}
	return place;
}

void
tt_originals_prefetch(const struct tt_originals *originals, uint32_t crc)
{
	__builtin_prefetch(tt_sparse_find(&originals->entries, home_of(originals, crc)));
}

uint64_t
tt_originals_get(const struct tt_originals *originals, uint32_t crc)
{
	const struct entry *entry = tt_sparse_find(&originals->entries, place_of(originals, crc));

	return entry != NULL ? entry->id : 0;
}

bool
tt_originals_set(struct tt_originals *originals, uint32_t crc, uint64_t id)
{
	struct entry *entry = tt_sparse_ensure(&originals->entries, place_of(originals, crc));

	if (entry->id == 0 && originals->count == originals->most) {
		return false;
	}
	originals->count += entry->id == 0;
	*entry = (struct entry){id, crc};
	return true;
}

bool
tt_original_is_usable(const struct tt_history *history, uint64_t id)
{
	return tt_content_count(&history->store.contents, id, TT_LIVE_HOLDERS) > 0 &&
	       tt_content_count(&history->store.contents, id, TT_HOLDERS) < MAX_HOLDERS;
}
