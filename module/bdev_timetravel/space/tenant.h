/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume as this layer sees it: its own policy, and where it stands with its quota and with
 * expiry. */

#ifndef TT_SPACE_TENANT_H
#define TT_SPACE_TENANT_H

#include "index/table.h"
#include "space/capacity.h"
#include "space/keep.h"
#include "space/policy.h"
#include "space/usage.h"
#include "store/record.h"

struct tt_space;

#define TT_MAX_QUOTA_MIB (UINT64_C(1) << 40)

struct tt_volume_policy {
	/* The settings that it does not take from the store. */
	struct tt_policy_change own;
	/* 0 for none. It is reserved if the store had room for that when it was set. */
	uint64_t quota_mib;
	bool is_reserved;
	struct tt_keep keep;
};

/* The changes between two seqs, which retention may give up. Their ages count back from the store
 * time. */
struct tt_span {
	uint64_t since;
	uint64_t limit;
	uint64_t time;
	/* How many pages they have had, and how many all changes after `since` have. */
	uint64_t pages;
	uint64_t pages_since;
};

struct tt_tenant {
	/* Records change these three. */
	struct tt_volume_policy policy;
	/* The wall time up to which the points of its `keep` are made. */
	int64_t kept_until;
	/* After a rollback, it may write past its quota until its data_versions get here. */
	uint64_t boot_until;

	/* Of its guest's changes: those that the quota has let in, and those in the journal. */
	uint64_t admitted_pages;
	uint64_t journal_pages;
	/* The last poll in which a write waited for its quota. */
	uint64_t starved_poll;
	struct tt_room_wait wait;
	/* A write was refused for its quota, and there has been no real room since. */
	bool full;
	/* At retention's last look: its quota wanted room; and expiry could make none. */
	bool is_short;
	bool is_cornered;

	/* During a look: how many pages its window and its guard must give up. */
	struct tt_span span;
	uint64_t window_share;
	uint64_t guard_share;
	/* Its window may pass its followers. And for the next look: its transfers' pins must go. */
	bool passes_followers;
	bool yields_transfers;
	/* The record in flight moves one of them. */
	bool is_moving;

	/* What was due by the first must go now, and by the second as the credit allows. A purge
	 * waits for the third. */
	struct tt_due urgent;
	struct tt_due lazy;
	struct tt_due awaited;

	/* What it could not give up: at the gauge's last reading, and when the store last had room.
	 */
	uint64_t kept[TT_CAUSES];
	uint64_t calm[TT_CAUSES];
};

/* The store's, with the volume's own settings in their place. */
struct tt_policy tt_policy_of(const struct tt_policy *store, const struct tt_volume_policy *policy);

/* With its record's header. */
#define TT_VOLUME_POLICY_SIZE \
	(TT_RECORD_HEADER_SIZE + 28U + 6U * TT_MAX_KEEP_RULES + 10U * TT_SETTINGS)

/* The record that gives the volume this policy. */
void tt_tenant_encode(const struct tt_space *space, const struct tt_volume *volume,
		      const struct tt_volume_policy *policy, struct tt_encoder *out);
bool tt_tenant_apply(struct tt_space *space, struct tt_decoder *in);
void tt_tenants_save(const struct tt_space *space, struct tt_encoder *out);
uint64_t tt_tenants_saved_bytes(const struct tt_space *space);

#endif
