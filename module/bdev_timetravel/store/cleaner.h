/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes free segments by moving the contents out of the emptiest closed ones. */

#ifndef TT_STORE_CLEANER_H
#define TT_STORE_CLEANER_H

#include "store/stretch.h"

#define TT_CLEANER_BATCHES 12U

enum tt_batch_stage {
	TT_BATCH_READING,
	TT_BATCH_APPENDING,
	TT_BATCH_COMMITTING,
};

struct tt_batch_commit {
	struct tt_commit commit;
	bool pending;
};

/* A stretch of a victim. */
struct tt_cleaner_batch {
	enum tt_batch_stage stage;
	struct tt_stretch stretch;
	struct tt_segment *segment;
	/* It is the victim's last, and has no pages. */
	bool ends_victim;
	/* For the pages of the past, and for the live ones. */
	struct tt_batch_commit commits[2];
	uint64_t read_time;
};

struct tt_cleaner {
	/* The one that batches are being taken from, or NULL; and where the next starts. */
	struct tt_segment *victim;
	uint64_t next_location;
	/* How many victims it has taken since the last that was for wear levelling. */
	uint32_t since_leveling;
	struct tt_cleaner_batch batches[TT_CLEANER_BATCHES];
	uint32_t first_batch;
	uint32_t batch_count;

	/* Pages gained and not yet spent by guests, which paces them when space is short. */
	int64_t credit;
	/*
	 * When it last tried a segment that had failed before, on the monotonic clock, and where.
	 */
	uint64_t retry_time;
	uint32_t retries;
	uint64_t read_pages;
	uint64_t moved_pages;
	/* Of those, for wear levelling. */
	uint64_t leveled_pages;
};

int tt_cleaner_init(struct tt_store *store);
void tt_cleaner_fini(struct tt_store *store);

bool tt_cleaner_poll(struct tt_store *store);

/* Whether free segments are few enough for it to be at work. */
bool tt_cleaner_is_needed(const struct tt_store *store);

/* A channel's free pages beyond its share of those at which guests are paced. */
uint64_t tt_cleaner_channel_room(const struct tt_store *store, uint32_t index);

/* Whether guests should wait for the cleaner to catch up. */
bool tt_cleaner_is_behind(const struct tt_store *store);

/* Whether waiting would not bring another free segment. */
bool tt_cleaner_is_exhausted(const struct tt_store *store);
/* Whether checkpoints lack whole segments, because each that it tries has a bad page. */
bool tt_cleaner_is_thwarted(const struct tt_store *store);

static inline void
tt_cleaner_charge(struct tt_cleaner *cleaner, uint32_t pages)
{
	cleaner->credit = spdk_max(cleaner->credit, 0) - pages;
}

#endif
