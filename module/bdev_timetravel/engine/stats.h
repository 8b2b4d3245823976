/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's and its store's figures, for operators. docs/rpc.md says what each one means. */

#ifndef TT_ENGINE_STATS_H
#define TT_ENGINE_STATS_H

#include "index/attributes.h"
#include "index/replica.h"
#include "index/volume_info.h"
#include "ops/task.h"
#include "ops/volume_policy.h"
#include "space/protection.h"
#include "store/costs.h"
#include "store/history_key.h"
#include "store/pauses.h"
#include "store/segments.h"

struct tt_usage_stats {
	uint64_t versions;
	uint64_t written_pages;
	/* A write was refused, and no real room has been made since. */
	bool full;
	/* In bytes: in use, how much of that cannot be evicted, and the limit. */
	uint64_t memory_used;
	uint64_t memory_fixed;
	uint64_t memory_limit;
	/* On the base. */
	uint64_t index_bytes;

	/* Of the space that guests may use. */
	uint64_t total_bytes;
	uint64_t live_bytes;
	uint64_t history_bytes;
	uint64_t free_bytes;
	/* This much cannot be given up: live data, and what the floors and pins keep. Only pins
	 * keep the second. */
	uint64_t protected_bytes;
	uint64_t snapshot_bytes;
	/* Of the free space, for quotas. */
	uint64_t reserved_bytes;
	/* Changed within the floors. */
	uint64_t recent_bytes;
};

struct tt_activity_stats {
	uint64_t host_bytes;
	uint64_t base_bytes;
	uint64_t cleaned_bytes;
	uint64_t index_written_bytes;
	uint64_t index_read_bytes;
	bool has_background_work;
	uint64_t checkpoints;
	uint64_t read_errors;
	struct tt_pauses pauses;
};

struct tt_packing_stats {
	uint64_t input_bytes;
	uint64_t stored_bytes;
	uint64_t live_packed_pages;
	uint64_t expired_references;
	bool is_working;
};

#define TT_KEY_WARNINGS 2

struct tt_encryption_stats {
	/* Empty if there is no key, and nothing is encrypted. */
	char key[TT_KEY_NAME_SIZE];
	bool is_on;
	enum tt_key_state state;
	uint64_t encrypted_versions;
	uint64_t plain_pages;
	/* A rollback or a clone may have revived pages that are still encrypted. */
	bool present_needs_key;
	/* It has not, and no plain data of the past is left on the base, nor any checksum of such.
	 */
	bool is_settled;
};

struct tt_cleaning_stats {
	uint64_t overhead_pct;
	struct tt_costs costs;
	uint32_t most_erases;
	uint64_t leveled_bytes;
};

struct tt_scrub_stats {
	uint64_t pending_pages;
	struct tt_scrub_counts counts;
};

struct tt_replication_stats {
	struct tt_replica replica;
	/* For a replica that has a point: the age of what it has. */
	uint64_t lag;
	uint32_t purge_requests;
	struct tt_follower_stats {
		struct tt_follower follower;
		uint64_t lag;
		bool is_overrun;
	} followers[TT_MAX_FOLLOWERS];
	uint32_t follower_count;
};

struct tt_volume_stats {
	struct tt_volume_ref volume;
	uint32_t snapshots;
	struct tt_kept kept;
	/* A write was refused for its quota, and no real room has been made since. */
	bool is_at_quota;
	struct tt_policy_report policy;
	struct tt_moment oldest;
	struct tt_moment oldest_guarded;
	bool is_always_random;
	uint32_t unacknowledged_alerts;
	struct tt_replication_stats replication;
};

struct tt_stats {
	struct tt_task task;
	bool wants_all;
	/* Store times, and the newest seq when it was asked for. All the rest is the result. */
	uint64_t patience_end;
	uint64_t next_look;
	uint64_t asked_seq;

	/* With wants_all: every volume, in the order of their ids. It is the caller's to free. */
	struct tt_volume_stats *all;
	struct tt_volume_stats own;
	struct tt_boundary boundaries[TT_MAX_BOUNDARIES];
	uint32_t boundary_count;

	struct tt_moment newest;
	struct spdk_uuid store_uuid;
	char volume_names[TT_MAX_VOLUMES][TT_NAME_SIZE];
	uint32_t volume_count;
	struct tt_policy policy;
	/* Empty unless the store is read-only. */
	char failure[128];
	bool is_salvaged;
	struct tt_moment salvaged_to;

	struct tt_usage_stats usage;
	struct tt_activity_stats activity;
	struct tt_packing_stats packing;
	struct tt_encryption_stats encryption;
	struct tt_cleaning_stats cleaning;
	struct tt_protection protection;
	uint64_t lock_seconds_left;
	char warnings[TT_QUOTA_WARNINGS + TT_KEY_WARNINGS][TT_MESSAGE_SIZE];
	uint32_t warning_count;
	bool is_purging;
	struct tt_scrub_stats scrubs;
	uint32_t channel_count;
	uint64_t channel_bytes[TT_MAX_CHANNELS];
	struct tt_scrub_stats channel_scrubs[TT_MAX_CHANNELS];
};

extern const struct tt_task_type g_tt_stats;

struct tt_space;

struct tt_usage_stats tt_usage_stats(struct tt_space *space);

#endif
