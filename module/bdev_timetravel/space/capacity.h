/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How much space and memory guests may use. Both limits stop short of the real ones, so that a
 * store that a guest has filled can still clean, checkpoint, roll back, undo that, and boot the
 * guest.
 */

#ifndef TT_SPACE_CAPACITY_H
#define TT_SPACE_CAPACITY_H

#include "index/volume_info.h"

struct tt_space;
struct tt_volume;

struct tt_capacity {
	/* What the changes in the journal that are not yet applied will add. */
	uint64_t pending_pages;
	uint64_t pending_versions;
	/* What the task that is running has been admitted, and has not used yet. */
	struct tt_growth reserved;
	/* A write waits for a segment that cleaning alone cannot free. */
	bool starved;
	/* The store time since which writes have waited for expiry, or 0. */
	uint64_t waiting_since;
	/* A write was refused, and there has been no real room since. */
	bool full;
};

enum tt_verdict {
	TT_ADMIT,
	/* Expiry or cleaning will make room. */
	TT_WAIT,
	TT_REFUSE,
};

/* For a guest's change that writes so many pages, and makes at most so many versions. */
enum tt_verdict tt_capacity_admit(struct tt_space *space, const struct tt_volume *volume,
				  uint32_t pages, uint32_t versions, bool is_trim);

/*
 * For an operator's change. A rollback may use all of the reserve, and anything else half. The
 * memory is its own until its task's turn ends.
 */
int tt_capacity_admit_bulk(struct tt_space *space, struct tt_growth growth, bool is_rollback,
			   struct tt_error *error);

/* For such a change by a guest, which may use none of the reserve. */
int tt_capacity_admit_guest_bulk(struct tt_space *space, struct tt_growth growth,
				 struct tt_error *error);

/* Roughly how many pages of history should expire to keep room for guests. */
uint64_t tt_capacity_excess(const struct tt_space *space);

/* The parts of that which are due to space, and to index memory. */
uint64_t tt_capacity_space_excess(const struct tt_space *space);
uint64_t tt_capacity_memory_excess(const struct tt_space *space);

/* Whether there is an excess that cannot wait for packing any longer. */
bool tt_capacity_is_pressing(const struct tt_space *space);

/* Whether a write is waiting, and packing will not help it. */
bool tt_capacity_is_desperate(const struct tt_space *space);

/* How many pages are missing to store so many more, and still leave what a rollback promises. */
uint64_t tt_capacity_excess_with(const struct tt_space *space, uint64_t pages);
bool tt_capacity_may_repack(const struct tt_space *space);

/* A rollback opens recovery_mib of the reserve to guests, and expiry closes it again. */
void tt_capacity_release_reserve(struct tt_space *space);
void tt_capacity_restore_reserve(struct tt_space *space);

/* Keeps the store's reserve for checkpoints in step with the tables. */
void tt_capacity_plan_checkpoint(struct tt_space *space);

/* The limits for guests' writes, and the bytes of index that count against the second. */
uint64_t tt_capacity_page_limit(const struct tt_space *space);
uint64_t tt_capacity_memory_limit(const struct tt_space *space);
uint64_t tt_capacity_memory_used(const struct tt_space *space);

/* How many one-page overwrites the store can keep beside this many live pages. */
uint64_t tt_capacity_history_pages(const struct tt_space *space, uint64_t live_pages);

/* In per cent of what guests may use: at least this much cannot be given up. */
struct tt_fullness {
	uint32_t space;
	uint32_t memory;
};

struct tt_fullness tt_capacity_fullness(struct tt_space *space);

#endif
