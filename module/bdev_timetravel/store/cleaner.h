/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes free segments by moving the contents out of the emptiest closed ones. No table maps a
 * location back to its content. Each round takes a fixed share of the segments and finds their
 * contents in one pass over the content table, which costs a constant per page and no memory.
 */

#ifndef TT_STORE_CLEANER_H
#define TT_STORE_CLEANER_H

#include "store/contents.h"
#include "store/journal.h"

#define TT_CLEANER_BATCHES 8U

enum tt_batch_stage {
	TT_BATCH_READING,
	TT_BATCH_APPENDING,
	TT_BATCH_COMMITTING,
};

struct tt_batch_commit {
	struct tt_commit commit;
	bool pending;
};

/* Adjacent pages of a victim, read in one request. */
struct tt_batch {
	enum tt_batch_stage stage;
	uint8_t *buffer;
	struct tt_transfer transfer;
	struct tt_segment *segment;
	uint32_t location;
	uint32_t page_count;
	/* Each page's content, or 0 once it is dealt with. */
	uint32_t *contents;
	/* For the pages of the present, and for the rest. */
	struct tt_batch_commit commits[TT_PAST + 1];
	uint64_t read_time;
};

enum tt_cleaner_stage {
	TT_CLEANER_IDLE,
	TT_CLEANER_SCANNING,
	TT_CLEANER_MOVING,
};

struct tt_cleaner {
	enum tt_cleaner_stage stage;
	struct tt_segment **victims;
	uint32_t victim_count;
	/* So many of them are done with. */
	uint32_t finished;
	uint32_t max_victims;
	/* A bit for each segment, which stays in the cache during the scan. */
	uint8_t *victim_bits;
	/* The content of each page of each victim. */
	uint32_t *contents;
	/* The next content id to scan; then the next page of the victims to move. */
	uint64_t cursor;

	struct tt_batch batches[TT_CLEANER_BATCHES];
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
