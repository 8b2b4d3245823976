/* SPDX-License-Identifier: BSD-3-Clause */

/* A disk with a past: its pages, their versions, and its changes. */

#ifndef TT_INDEX_VOLUME_H
#define TT_INDEX_VOLUME_H

#include "index/attributes.h"
#include "index/pins.h"
#include "index/skip_index.h"
#include "index/versions.h"
#include "index/volume_info.h"

struct tt_size {
	struct tt_point point;
	uint64_t size;
};

/*
 * Background work on all of a volume's pages: see records/walks.h. These numbers are on the base.
 */
enum tt_walk_kind {
	/* Drops the versions that only a removed pin had kept. */
	TT_WALK_SWEEP,
	/* Gives a clone versions of its own, so that it no longer needs its origin. */
	TT_WALK_FILL,
	/* Drops everything of a deleted volume, and then the volume. */
	TT_WALK_DEMOLISH,
	TT_WALK_KINDS,
};

struct tt_volume {
	struct tt_history *history;
	uint32_t id;
	char name[TT_NAME_SIZE];
	struct spdk_uuid uuid;
	uint32_t block_size;
	uint64_t size;
	struct tt_point created;
	/* Every size that it has had, from its creation on. */
	struct tt_size *sizes;
	uint32_t size_count;
	struct tt_attributes attributes;
	/* Its name is free again, and it goes once nothing pins it. */
	bool deleted;
	TAILQ_ENTRY(tt_volume) link;

	struct tt_lineage lineage;
	/*
	 * Until a clone is filled, a page that the fill has not reached starts as the origin's.
	 * Only the owner can look there, so meanwhile other threads pass their reads on.
	 */
	struct tt_volume *origin;
	/*
	 * At most this many versions and tables are still to come from the fill. They are reserved.
	 */
	uint64_t promised;
	uint64_t promised_table_bytes;

	/* Odd while a change is being applied. Live reads rely on it: see io/port.h. */
	uint64_t generation;
	struct tt_table pages;
	struct tt_table skip_roots;
	struct tt_changes changes;
	/* The seq of the last entry that expiry has dropped from `changes`, since the load. */
	uint64_t last_expired_seq;
	/*
	 * The guard's queue: changes that have left the window and have guarded versions. It also
	 * has the last change of each second, so that a time can still be turned into a seq.
	 */
	struct tt_changes guards;
	/*
	 * The latest zero that was dropped. Before it, a page without versions may have had data.
	 */
	uint64_t forgotten_zero;
	/* Pages that have a version. */
	uint64_t written_pages;
	uint64_t purged_versions;

	struct tt_pins pins;
	/* How many sweeps are still to finish, and the next page of each kind of walk. */
	uint32_t sweeps;
	uint64_t walk_pages[TT_WALK_KINDS];
	/* The last version that the sweep has kept in its page, or 0. */
	uint64_t sweep_seq;

	/* Guests' changes that are under way. */
	uint32_t writes;
	/* Where the checkpoint's cut lies in the changes. */
	uint64_t saved_changes_end;
};

struct tt_volume *tt_volume_add(struct tt_history *history, uint32_t id,
				const struct tt_volume_info *info, struct tt_point created);

/* Takes it out of the store. Its memory goes with tt_volumes_free(). */
void tt_volume_remove(struct tt_volume *volume);

/* Frees up to *budget chunks of the volumes that were removed. True once none is left. */
bool tt_volumes_free(struct tt_history *history, uint32_t *budget);

/* NULL if there is none, or it is deleted. */
struct tt_volume *tt_volume_find(const struct tt_history *history, const char *name);

struct tt_volume_ref tt_volume_describe(struct tt_volume *volume);
uint64_t tt_volume_pages(const struct tt_volume *volume);
/* How many of its blocks make a page. */
uint32_t tt_volume_page_blocks(const struct tt_volume *volume);

/* tt_table_ensure() on one of the volume's tables, counted against the memory budget. */
void *tt_volume_ensure(struct tt_volume *volume, struct tt_table *table, uint64_t index);

/* Gives one page a new version, which may guard the one before, and lists it as changed. */
void tt_volume_change(struct tt_volume *volume, const struct tt_change *change, uint32_t content,
		      bool guards);

/* Whether changes that have left the window are still listed, and their versions not expired. */
bool tt_volume_has_backlog(const struct tt_volume *volume);
bool tt_volume_has_guard_backlog(const struct tt_volume *volume);

/* For either of its two queues. */
void tt_volume_list_change(struct tt_volume *volume, struct tt_changes *changes,
			   const struct tt_change *change);
void tt_volume_drop_change(struct tt_volume *volume, struct tt_changes *changes);

/* Whether a point of it is in the window, or pinned. */
bool tt_volume_keeps(const struct tt_volume *volume, uint64_t seq);

/* Whether it has a reason to keep versions that ended before the window. */
bool tt_volume_outlives_window(const struct tt_volume *volume);

/* After an entry of one of its tables has become zero: gives back the chunk if all of it is. */
void tt_volume_tidy(struct tt_volume *volume, struct tt_table *table, uint64_t index);

/* The first page from this one on that may ever have held data. */
uint64_t tt_volume_skip(const struct tt_volume *volume, uint64_t page);

void tt_volume_set_size(struct tt_volume *volume, struct tt_point point, uint64_t size);
uint64_t tt_volume_size_at(const struct tt_volume *volume, uint64_t seq);

/* Resolves a point that is about to be pinned, if the volume can take another pin. */
int tt_volume_resolve_pin(const struct tt_volume *volume, const struct tt_when *when,
			  struct tt_point *point, struct tt_error *error);
void tt_volume_pin(struct tt_volume *volume, const struct tt_pin *pin);
void tt_volume_unpin(struct tt_volume *volume, const struct tt_pin *pin);
void tt_volume_unpin_all(struct tt_volume *volume, enum tt_pin_kind kind);

/* The most that filling a clone of it adds. */
struct tt_growth tt_volume_clone_growth(const struct tt_volume *volume);

/*
 * Reserves the tables of an unfilled clone. A load repeats this once the origin's tables are
 * loaded.
 */
void tt_volume_promise_tables(struct tt_volume *volume);

/*
 * Pins the origin at the point in the clone's lineage. Leaving does nothing if there is no origin.
 */
void tt_volume_set_origin(struct tt_volume *volume, struct tt_volume *origin, uint64_t promised);
void tt_volume_leave_origin(struct tt_volume *volume);

static inline bool
tt_volume_inherits(const struct tt_volume *volume, uint64_t page)
{
	return volume->origin != NULL && page >= volume->walk_pages[TT_WALK_FILL];
}

/* For any thread, but only for a volume without an origin. */

static inline uint32_t
tt_volume_live_content(const struct tt_volume *volume, uint64_t page)
{
	const struct tt_live_page *live = tt_table_find(&volume->pages, page);

	return live == NULL ? 0 : __atomic_load_n(&live->content, __ATOMIC_ACQUIRE);
}

/* If its chunk has just been recycled, another page may get the bit, which does no harm. */
static inline void
tt_volume_set_read_bit(const struct tt_volume *volume, uint64_t page)
{
	struct tt_live_page *live = tt_table_find(&volume->pages, page);
	uint32_t newest = live == NULL ? 0 : __atomic_load_n(&live->newest, __ATOMIC_SEQ_CST);

	if (newest != 0 && newest < TT_PAGE_WAS_READ) {
		__atomic_compare_exchange_n(&live->newest, &newest, newest | TT_PAGE_WAS_READ,
					    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	}
}

/* Between the owner's polls, this is true only during a bulk change. */
static inline bool
tt_volume_is_changing(const struct tt_volume *volume)
{
	return volume->generation % 2 != 0;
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
	assert(tt_volume_is_changing(volume));
	__atomic_store_n(&volume->generation, volume->generation + 1, __ATOMIC_RELEASE);
}

#endif
