/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A quota limits what a volume is charged. Near it, the volume gives up its own history as a full
 * store does, and then its writes fail. A quota that is *reserved* counts as used from the start,
 * so that the volume's writes take nothing from the others, and theirs nothing from it.
 */

#ifndef TT_SPACE_QUOTA_H
#define TT_SPACE_QUOTA_H

#include "space/capacity.h"

struct tt_volume_policy;

struct tt_quotas {
	/* How many volumes have one. */
	uint32_t count;
	/* In pages: the reserved ones, and what of them is still unused. A rollback's room to boot
	 * can make that negative. */
	uint64_t reserved;
	int64_t set_aside;
	/* The last poll in which a write waited for one. */
	uint64_t starved_poll;
	/* At retention's last look, a tenant was cornered. */
	bool any_is_cornered;
};

/* In pages, or 0. */
uint64_t tt_quota_of(const struct tt_space *space, const struct tt_volume *volume);
bool tt_quota_is_reserved(const struct tt_space *space, const struct tt_volume *volume);
bool tt_quota_is_starved(const struct tt_space *space, const struct tt_volume *volume);
/* Roughly how many pages it should give up to keep room for its guest. */
uint64_t tt_quota_excess(const struct tt_space *space, const struct tt_volume *volume);

/* Counts them all again. */
void tt_quotas_update(struct tt_space *space);

/* For a guest's change, before it takes anything that other volumes need. Pages that are admitted
 * are released when it ends. */
enum tt_verdict tt_quota_admit(struct tt_space *space, const struct tt_volume *volume,
			       uint64_t pages, uint64_t asked_at);
void tt_quota_release(struct tt_space *space, const struct tt_volume *volume, uint64_t pages);
/* As its record enters the journal; and negated, once that is applied. */
void tt_quota_count_in_journal(struct tt_space *space, const struct tt_volume *volume,
			       int64_t pages);

/* For a task that brings so many pages of data, in so many versions. */
int tt_quota_admit_bulk(const struct tt_space *space, const struct tt_volume *volume,
			uint64_t pages, uint64_t versions, struct tt_error *error);

void tt_quota_give_room_to_boot(struct tt_space *space, const struct tt_volume *volume);

/* Whether the store has room to reserve this one for the volume. */
bool tt_quota_fits(const struct tt_space *space, const struct tt_volume *volume,
		   uint64_t quota_mib);

/* What an operator should know. Returns how many. */
#define TT_QUOTA_WARNINGS 2U
uint32_t tt_quota_warnings(const struct tt_space *space,
			   char warnings[TT_QUOTA_WARNINGS][TT_MESSAGE_SIZE]);

#endif
