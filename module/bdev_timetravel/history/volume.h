/* SPDX-License-Identifier: BSD-3-Clause */

/* A disk with a past: its pages, their versions, and its changes. */

#ifndef TT_HISTORY_VOLUME_H
#define TT_HISTORY_VOLUME_H

#include "history/pins.h"
#include "history/signposts.h"
#include "history/versions.h"

#include "spdk/uuid.h"

#define TT_MAX_VOLUMES 256U
/* With the largest pages. */
#define TT_MAX_SIZE_MIB (TT_MAX_PAGES * TT_MAX_PAGE_SIZE / TT_MIB)

struct tt_volume_info {
	char name[TT_NAME_SIZE];
	struct spdk_uuid uuid;
	uint32_t block_size;
	/* In bytes, a whole number of pages. */
	uint64_t size;
};

struct tt_volume {
	struct tt_history *history;
	uint32_t id;
	char name[TT_NAME_SIZE];
	struct spdk_uuid uuid;
	uint32_t block_size;
	uint64_t size;
	struct tt_point created;
	TAILQ_ENTRY(tt_volume) link;

	/* Odd while a change is being applied. A live read that sees it move starts again. */
	uint64_t generation;
	struct tt_table pages;
	struct tt_table signpost_roots;
	struct tt_changes changes;
	/* Pages that have a version. */
	uint64_t written_pages;

	struct tt_pins pins;
	/* Passes still to finish over the pages, for what pins no longer keep, and the next page.
	 */
	uint32_t sweeps;
	uint64_t sweep_page;

	/* Guests' changes that are under way. */
	uint32_t writes;
	/* Where the checkpoint's cut lies in the changes; and whether the volume is in it at all.
	 */
	uint64_t saved_changes_end;
	bool in_checkpoint;
};

int tt_volume_check(const struct tt_volume_info *info, uint32_t page_size, struct tt_error *error);

/* For the name of a volume, a view or a snapshot. */
int tt_name_check(const char *parameter, const char *name, struct tt_error *error);

/* A range of blocks that a user gave. */
int tt_volume_check_range(const struct tt_volume *volume, uint64_t lba, uint64_t count,
			  struct tt_error *error);

struct tt_volume *tt_volume_add(struct tt_history *history, uint32_t id,
				const struct tt_volume_info *info, struct tt_point created);

/* Frees some of its tables. True once tt_volume_free() would be quick. */
bool tt_volume_shrink(struct tt_volume *volume, uint32_t *budget);
void tt_volume_free(struct tt_volume *volume);

uint64_t tt_volume_pages(const struct tt_volume *volume);

/* tt_table_ensure() on one of the volume's tables, counted against the memory budget. */
void *tt_volume_ensure(struct tt_volume *volume, struct tt_table *table, uint64_t index);

/* Gives one page a new version, and lists it as changed. */
void tt_volume_change(struct tt_volume *volume, const struct tt_change *change, uint32_t content);

void tt_volume_unpin(struct tt_volume *volume, uint32_t index);

static inline uint32_t
tt_volume_live_content(const struct tt_volume *volume, uint64_t page)
{
	const struct tt_page *head = tt_table_find(&volume->pages, page);

	return head == NULL ? 0 : __atomic_load_n(&head->content, __ATOMIC_ACQUIRE);
}

static inline void
tt_volume_begin_change(struct tt_volume *volume)
{
	assert(volume->generation % 2 == 0);
	__atomic_store_n(&volume->generation, volume->generation + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

static inline void
tt_volume_end_change(struct tt_volume *volume)
{
	__atomic_store_n(&volume->generation, volume->generation + 1, __ATOMIC_RELEASE);
}

#endif
