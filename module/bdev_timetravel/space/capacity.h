/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How much space guests may use. The limit stops short of the real one, so that a store that a
 * guest has filled can still clean, checkpoint, roll back, undo that, and boot the guest. The index
 * and the checkpoints are taken off the store first, and the limits are shares of the rest.
 *
 * Room can run short in the store, or in one volume's quota. The *owner* that many functions take
 * is that volume, or NULL for the store. Its *payers* are the volumes that give history up for it:
 * the volume itself, or all those whose room is not reserved.
 */

#ifndef TT_SPACE_CAPACITY_H
#define TT_SPACE_CAPACITY_H

#include "index/volume_info.h"

struct tt_space;
struct tt_volume;

/* Writes' wait for room. Both are store times, or 0. */
struct tt_room_wait {
	uint64_t since;
	uint64_t first_refusal;
};

/*
 * For a change that has room. If it was queued behind one that has waited in vain, the wait stays
 * used up. Otherwise each long write in a queue of short ones would wait the whole time again.
 */
static inline void
tt_room_wait_end(struct tt_room_wait *wait, uint64_t asked_at)
{
	if (asked_at >= wait->first_refusal) {
		*wait = (struct tt_room_wait){0};
	}
}

struct tt_capacity {
	/* What the changes in the journal that are not yet applied will add. */
	uint64_t pending_pages;
	uint64_t pending_versions;
	/* What the task that is running has been admitted, and has not used yet. */
	uint64_t reserved_versions;
	/* Writes wait at so many recent changes. */
	uint64_t most_recent;
	/* Near that, they wait at so many already, which was last raised at this store time. */
	uint64_t paced_recent;
	uint64_t paced_at;
	/* A write waits for a segment that cleaning alone cannot free. */
	bool starved;
	const struct tt_volume *starved_volume;
	struct tt_room_wait wait;
	/* A write was refused, and there has been no real room since. */
	bool full;
	struct tt_log_limit log_limit;
};

enum tt_verdict {
	TT_ADMIT,
	/* Expiry, cleaning or a seal will make room. */
	TT_WAIT,
	TT_REFUSE,
	/* There would be room, if the index could be read. */
	TT_FAIL,
};

/* With NULL, the first. */
struct tt_volume *tt_next_payer(const struct tt_space *space, const struct tt_volume *owner,
				const struct tt_volume *volume);
bool tt_is_payer(const struct tt_space *space, const struct tt_volume *owner,
		 const struct tt_volume *volume);

#define TT_FOREACH_PAYER(volume, space, owner)                               \
	for ((volume) = tt_next_payer(space, owner, NULL); (volume) != NULL; \
	     (volume) = tt_next_payer(space, owner, volume))

/* For a guest's change that writes so many pages, and came at that store time. */
enum tt_verdict tt_capacity_admit(struct tt_space *space, const struct tt_volume *volume,
				  uint32_t pages, bool is_trim, uint64_t asked_at);

/*
 * For an operator's change. A rollback may use all of the reserve, and anything else half. The room
 * is its own until its task's turn ends.
 */
int tt_capacity_admit_bulk(struct tt_space *space, uint64_t versions, bool is_rollback,
			   struct tt_error *error);

/* For such a change by a guest, which may use none of the reserve. */
int tt_capacity_admit_guest_bulk(struct tt_space *space, uint64_t versions, struct tt_error *error);

/* Roughly how many pages of history should expire to keep room for guests. */
uint64_t tt_capacity_excess(const struct tt_space *space, const struct tt_volume *owner);

/* The same, whether or not a write is waiting. */
uint64_t tt_capacity_space_excess(const struct tt_space *space, const struct tt_volume *owner);
/* Expiry starts so many pages before the limit. */
uint64_t tt_capacity_headroom(const struct tt_space *space, const struct tt_volume *owner);

/* Whether there is an excess that cannot wait for packing any longer. */
bool tt_capacity_is_pressing(const struct tt_space *space, const struct tt_volume *owner);

/* Whether a write is waiting, and packing will not help it. */
bool tt_capacity_is_desperate(const struct tt_space *space, const struct tt_volume *owner);
/* For a write that has no room: TT_WAIT or TT_REFUSE. */
enum tt_verdict tt_capacity_wait_or_refuse(struct tt_space *space, const struct tt_volume *owner,
					   struct tt_room_wait *wait);

/* How many pages are missing to store so many more, and still leave what a rollback promises. */
uint64_t tt_capacity_excess_with(const struct tt_space *space, uint64_t pages);
bool tt_capacity_may_repack(const struct tt_space *space);

/* A rollback opens recovery_mib of the reserve to guests, and expiry closes it again. */
void tt_capacity_release_reserve(struct tt_space *space);
void tt_capacity_restore_reserve(struct tt_space *space);

/* Keeps the store's reserve for checkpoints in step with the tables. */
void tt_capacity_plan_checkpoint(struct tt_space *space);

/* The limit for guests' writes, in pages of data. */
uint64_t tt_capacity_page_limit(const struct tt_space *space);

/* How many one-page overwrites the store can keep beside this many live pages. */
uint64_t tt_capacity_history_pages(const struct tt_space *space, uint64_t live_pages);

/* How many pages quotas can add up to, before expiry has to make room in the store. */
uint64_t tt_capacity_reservable(const struct tt_space *space);

#endif
