/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What each page of each volume held, and when. It lives in a store, and belongs to the same
 * thread. Only records change it, and only a cursor looks into its past.
 */

#ifndef TT_INDEX_HISTORY_H
#define TT_INDEX_HISTORY_H

#include "index/volume.h"
#include "store/store.h"

/* What applying a record has done, for the layers above. A replay announces them too. */
enum tt_event_kind {
	TT_EVENT_VOLUME_ADDED,
	TT_EVENT_VOLUME_REMOVED,
	/* The snapshot in `name`; or without a name, all of the volume's. */
	TT_EVENT_SNAPSHOT_DELETED,
	TT_EVENT_BULK_CHANGE_APPLIED,
	/* Follows that, if it was an operator's rollback. */
	TT_EVENT_ROLLED_BACK,
	/* A slice of a walk is done. It freed `count` contents. */
	TT_EVENT_WALKED,
	TT_EVENT_EXPIRED,
	TT_EVENT_PURGED,
	TT_EVENT_POLICY_CHANGED,
};

struct tt_event {
	enum tt_event_kind kind;
	struct tt_volume *volume;
	const char *name;
	uint64_t count;
};

struct tt_history {
	struct tt_store store;
	uint32_t page_size;
	uint32_t page_shift;
	void (*announce)(struct tt_history *history, const struct tt_event *event);
	/* For any thread: whether the guard is on, and a copy of `now` that seldom changes. */
	bool tracks_reads;
	uint64_t coarse_now;

	struct tt_clock clock;
	/* The last change applied, and the latest store time in any record. */
	uint64_t seq;
	uint64_t time;
	/* The store time of this poll, and the seq for the next change. */
	uint64_t now;
	uint64_t next_seq;
	struct tt_point window_start;
	/* The guard keeps what was overwritten after this point. It is never past window_start. */
	struct tt_point guard_start;

	TAILQ_HEAD(, tt_volume) volumes;
	struct tt_volume *volume_by_id[TT_MAX_VOLUMES];
	/* Demolished, and being freed in slices. */
	TAILQ_HEAD(, tt_volume) removed_volumes;
	struct tt_pool versions;
	struct tt_pool skip_nodes;

	/* Sums over the volumes. */
	uint32_t volume_count;
	/* Pins, sizes and boundaries of attributes. */
	uint32_t detail_count;
	uint64_t written_pages;
	uint64_t most_written_pages;
	uint64_t promised;
	uint64_t promised_table_bytes;
	uint64_t change_count;
	/* Of those changes, the ones in the guard's queues. */
	uint64_t guard_count;
	uint64_t page_table_bytes;
};

/* It must be zeroed. The store is the caller's to set up and to free. */
void tt_history_init(struct tt_history *history, uint32_t page_size,
		     void (*announce)(struct tt_history *history, const struct tt_event *event));
/* Frees up to so many chunks of the large tables. True when they are all gone. */
bool tt_history_shrink(struct tt_history *history, uint32_t budget);
void tt_history_fini(struct tt_history *history);
/* The bytes of memory that its tables and the store's have allocated. */
uint64_t tt_history_allocated(const struct tt_history *history);

static inline void
tt_announce(struct tt_history *history, struct tt_event event)
{
	history->announce(history, &event);
}

static inline struct tt_version *
tt_version(const struct tt_history *history, uint32_t id)
{
	return tt_table_at(&history->versions.nodes, id);
}

#endif
