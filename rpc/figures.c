/* SPDX-License-Identifier: BSD-3-Clause */

#include "figures.h"

#include "reply.h"

#include "bdev/device.h"

void
tt_rpc_write_attributes(struct spdk_json_write_ctx *w, const struct tt_stats *stats)
{
	uint32_t page_blocks = stats->own.volume.page_size / stats->own.volume.info.block_size;

	spdk_json_write_named_array_begin(w, "attributes");
	for (uint32_t i = 0; i < stats->boundary_count; i++) {
		const struct tt_boundary *from = &stats->boundaries[i];

		if (from->flags != 0) {
			spdk_json_write_object_begin(w);
			spdk_json_write_named_uint64(w, "lba", from->page * page_blocks);
			spdk_json_write_named_uint64(w, "count",
						     (from[1].page - from->page) * page_blocks);
			spdk_json_write_named_bool(w, "immutable", from->flags & TT_IMMUTABLE);
			spdk_json_write_named_bool(w, "persistent", !(from->flags & TT_TRANSIENT));
			spdk_json_write_object_end(w);
		}
	}
	spdk_json_write_array_end(w);
}

static void
write_usage(struct spdk_json_write_ctx *w, const struct tt_usage_stats *usage)
{
	spdk_json_write_named_uint64(w, "versions", usage->versions);
	spdk_json_write_named_uint64(w, "written_pages", usage->written_pages);
	spdk_json_write_named_uint64(w, "memory_bytes", usage->memory_used);
	spdk_json_write_named_uint64(w, "memory_used_bytes", usage->memory_used);
	spdk_json_write_named_uint64(w, "memory_limit_bytes", usage->memory_limit);
	spdk_json_write_named_uint64(w, "memory_fixed_bytes", usage->memory_fixed);
	spdk_json_write_named_uint64(w, "index_bytes", usage->index_bytes);
	spdk_json_write_named_bool(w, "full", usage->full);

	spdk_json_write_named_object_begin(w, "space");
	spdk_json_write_named_uint64(w, "total_bytes", usage->total_bytes);
	spdk_json_write_named_uint64(w, "live_bytes", usage->live_bytes);
	spdk_json_write_named_uint64(w, "history_bytes", usage->history_bytes);
	spdk_json_write_named_uint64(w, "free_bytes", usage->free_bytes);
	spdk_json_write_named_uint64(w, "protected_bytes", usage->protected_bytes);
	spdk_json_write_named_uint64(w, "snapshot_bytes", usage->snapshot_bytes);
	spdk_json_write_named_uint64(w, "reserved_bytes", usage->reserved_bytes);
	spdk_json_write_object_end(w);
}

static void
write_activity(struct spdk_json_write_ctx *w, const struct tt_stats *stats)
{
	const struct tt_activity_stats *activity = &stats->activity;

	spdk_json_write_named_object_begin(w, "writes");
	spdk_json_write_named_uint64(w, "host_bytes", activity->host_bytes);
	spdk_json_write_named_uint64(w, "base_bytes", activity->base_bytes);
	spdk_json_write_named_uint64(w, "cleaned_bytes", activity->cleaned_bytes);
	spdk_json_write_named_uint64(w, "within_floor_bytes", stats->usage.recent_bytes);
	spdk_json_write_named_array_begin(w, "channel_bytes");
	for (uint32_t i = 0; i < stats->channel_count; i++) {
		spdk_json_write_uint64(w, stats->channel_bytes[i]);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);

	spdk_json_write_named_uint64(w, "index_written_bytes", activity->index_written_bytes);
	spdk_json_write_named_uint64(w, "index_read_bytes", activity->index_read_bytes);
	spdk_json_write_named_bool(w, "background_work", activity->has_background_work);
	spdk_json_write_named_array_begin(w, "pauses");
	for (int reason = 0; reason < TT_PAUSE_REASONS; reason++) {
		if (activity->pauses.counts[reason] > 0) {
			spdk_json_write_string(w, tt_pause_name(reason));
		}
	}
	spdk_json_write_array_end(w);
	spdk_json_write_named_uint64(w, "checkpoints", activity->checkpoints);
	spdk_json_write_named_uint64(w, "read_errors", activity->read_errors);
}

static void
write_packing(struct spdk_json_write_ctx *w, const struct tt_packing_stats *packing)
{
	spdk_json_write_named_object_begin(w, "delta");
	spdk_json_write_named_uint64(w, "input_bytes", packing->input_bytes);
	spdk_json_write_named_uint64(w, "stored_bytes", packing->stored_bytes);
	spdk_json_write_named_uint64(w, "live_packed_pages", packing->live_packed_pages);
	spdk_json_write_named_uint64(w, "expired_references", packing->expired_references);
	spdk_json_write_named_bool(w, "working", packing->is_working);
	spdk_json_write_object_end(w);
}

static void
write_cleaning(struct spdk_json_write_ctx *w, const struct tt_cleaning_stats *cleaning)
{
	spdk_json_write_named_object_begin(w, "cleaning");
	spdk_json_write_named_uint64(w, "overhead_pct", cleaning->overhead_pct);
	spdk_json_write_named_uint64(w, "read_ns", cleaning->costs.each[TT_COST_READ]);
	spdk_json_write_named_uint64(w, "write_ns", cleaning->costs.each[TT_COST_WRITE]);
	spdk_json_write_named_uint64(w, "erase_ns", cleaning->costs.each[TT_COST_ERASE]);
	spdk_json_write_named_uint64(w, "delta_ns", cleaning->costs.each[TT_COST_DELTA]);
	spdk_json_write_named_uint32(w, "most_erases", cleaning->most_erases);
	spdk_json_write_named_uint64(w, "leveled_bytes", cleaning->leveled_bytes);
	spdk_json_write_object_end(w);
}

static void
write_scrubs(struct spdk_json_write_ctx *w, const struct tt_scrub_stats *scrubs)
{
	const struct tt_scrub_counts *counts = &scrubs->counts;

	spdk_json_write_named_uint64(w, "pending_pages", scrubs->pending_pages);
	spdk_json_write_named_uint64(w, "scrubbed_pages", counts->pages);
	spdk_json_write_named_uint64(w, "moved_pages", counts->moves);
	spdk_json_write_named_uint64(
		w, "mean_uti_us",
		counts->pages == 0 ? 0 : (uint64_t)(counts->unsafe_time / (double)counts->pages));
	spdk_json_write_named_uint64(w, "worst_uti_us", counts->worst_unsafe_time);
}

static void
write_sanitizer(struct spdk_json_write_ctx *w, const struct tt_stats *stats)
{
	spdk_json_write_named_object_begin(w, "sanitizer");
	spdk_json_write_named_bool(w, "purging", stats->is_purging);
	write_scrubs(w, &stats->scrubs);
	spdk_json_write_named_array_begin(w, "channels");
	for (uint32_t i = 0; i < stats->channel_count; i++) {
		spdk_json_write_object_begin(w);
		write_scrubs(w, &stats->channel_scrubs[i]);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

static void
write_encryption(struct spdk_json_write_ctx *w, const struct tt_encryption_stats *encryption)
{
	static const char *const states[] = {
		[TT_KEY_MISSING] = "missing", [TT_KEY_WRONG] = "wrong", [TT_KEY_LOADED] = "loaded"};

	if (encryption->key[0] == '\0') {
		return;
	}
	spdk_json_write_named_object_begin(w, "encryption");
	spdk_json_write_named_string(w, "key", encryption->key);
	spdk_json_write_named_string(w, "key_state", states[encryption->state]);
	spdk_json_write_named_uint64(w, "encrypted_versions", encryption->encrypted_versions);
	spdk_json_write_named_uint64(w, "plain_pages", encryption->plain_pages);
	spdk_json_write_named_bool(w, "present_needs_key", encryption->present_needs_key);
	spdk_json_write_named_bool(w, "settled", encryption->is_settled);
	spdk_json_write_object_end(w);
}

static void
write_identity(struct spdk_json_write_ctx *w, const struct tt_rpc_figures *figures)
{
	const struct tt_stats *stats = &figures->stats;

	spdk_json_write_named_uint32(w, "page_size", stats->own.volume.page_size);
	spdk_json_write_named_string(w, "base_bdev_name", figures->base_name);
	spdk_json_write_named_uuid(w, "store_uuid", &stats->store_uuid);
	spdk_json_write_named_string(w, "power_safe", figures->power_safe);
	spdk_json_write_named_bool(w, "read_only", stats->failure[0] != '\0');
	if (stats->failure[0] != '\0') {
		spdk_json_write_named_string(w, "read_only_reason", stats->failure);
	}
	if (stats->is_salvaged) {
		tt_rpc_write_point(w, "salvaged_to", stats->salvaged_to);
	}
}

/* From an array of so many texts, each of that size. */
static void
write_texts(struct spdk_json_write_ctx *w, const char *name, const void *texts, uint32_t count,
	    size_t size)
{
	spdk_json_write_named_array_begin(w, name);
	for (uint32_t i = 0; i < count; i++) {
		spdk_json_write_string(w, (const char *)texts + i * size);
	}
	spdk_json_write_array_end(w);
}

void
tt_rpc_figures_init(struct tt_rpc_figures *figures, const struct tt_device *device)
{
	memcpy(figures->base_name, device->base_name, sizeof(figures->base_name));
	figures->power_safe = tt_base_power_safe(&device->base);
	figures->longest_poll_us = tt_device_longest_poll_us(device);
}

void
tt_rpc_write_store(struct spdk_json_write_ctx *w, const struct tt_rpc_figures *figures)
{
	const struct tt_stats *stats = &figures->stats;

	write_identity(w, figures);
	tt_rpc_write_point(w, "newest", stats->newest);
	spdk_json_write_name(w, "policy");
	tt_rpc_write_policy(w, &stats->policy,
			    stats->encryption.is_on ? stats->encryption.key : "");
	write_texts(w, "volumes", stats->volume_names, stats->volume_count, TT_NAME_SIZE);
	write_usage(w, &stats->usage);
	write_activity(w, stats);
	spdk_json_write_named_uint64(w, "longest_poll_us", figures->longest_poll_us);
	write_packing(w, &stats->packing);
	write_cleaning(w, &stats->cleaning);
	write_sanitizer(w, stats);
	write_encryption(w, &stats->encryption);
	write_texts(w, "holds", stats->protection.holds, stats->protection.hold_count,
		    TT_NAME_SIZE);
	spdk_json_write_name(w, "lock");
	tt_rpc_write_lock(w, stats->lock_seconds_left);
	write_texts(w, "warnings", stats->warnings, stats->warning_count, TT_MESSAGE_SIZE);
}

void
tt_rpc_write_volume_policy(struct spdk_json_write_ctx *w, const struct tt_policy_report *report)
{
	char keep[TT_KEEP_TEXT_SIZE];

	for (size_t i = 0; i < TT_SETTINGS; i++) {
		const struct tt_setting_info *info = &g_tt_settings[i];
		uint64_t value = report->in_effect.values[i];

		if (info->is_per_volume && info->is_flag) {
			spdk_json_write_named_bool(w, info->name, value);
		} else if (info->is_per_volume && info->names != NULL) {
			spdk_json_write_named_string(w, info->name, info->names[value]);
		} else if (info->is_per_volume) {
			spdk_json_write_named_uint64(w, info->name, value);
		}
	}
	spdk_json_write_named_uint64(w, "quota_mib", report->own.quota_mib);
	spdk_json_write_named_bool(w, "quota_reserved", report->own.is_reserved);
	spdk_json_write_named_string(w, "keep", tt_keep_text(keep, &report->own.keep));
	spdk_json_write_named_array_begin(w, "inherited");
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		if (g_tt_settings[i].is_per_volume && !report->own.own.given[i]) {
			spdk_json_write_string(w, g_tt_settings[i].name);
		}
	}
	spdk_json_write_array_end(w);
}

static void
write_charges(struct spdk_json_write_ctx *w, const struct tt_volume_stats *stats)
{
	const struct tt_kept *kept = &stats->kept;
	uint64_t page_size = stats->volume.page_size;

	spdk_json_write_named_object_begin(w, "volume");
	spdk_json_write_named_uint64(w, "live_bytes", kept->usage.live * page_size);
	spdk_json_write_named_uint64(w, "history_bytes", kept->usage.history * page_size);
	spdk_json_write_named_uint64(w, "snapshot_bytes",
				     kept->pages[TT_CAUSE_SNAPSHOTS] * page_size);
	spdk_json_write_named_uint64(w, "index_bytes", kept->usage.index * page_size);
	spdk_json_write_named_uint64(w, "used_bytes", kept->usage.total * page_size);
	spdk_json_write_named_uint64(w, "protected_bytes", kept->total * page_size);
	spdk_json_write_named_uint64(w, "within_floor_bytes", kept->recent * page_size);
	spdk_json_write_named_bool(w, "at_quota", stats->is_at_quota);
	spdk_json_write_named_object_begin(w, "policy");
	tt_rpc_write_volume_policy(w, &stats->policy);
	spdk_json_write_object_end(w);
	if (stats->volume.group_name[0] != '\0') {
		spdk_json_write_named_string(w, "group", stats->volume.group_name);
	} else {
		spdk_json_write_named_null(w, "group");
	}
	spdk_json_write_object_end(w);
}

static void
write_lag(struct spdk_json_write_ctx *w, uint64_t lag)
{
	spdk_json_write_named_uint64(w, "lag_ms", lag / TT_MSEC);
}

static void
write_replica(struct spdk_json_write_ctx *w, const struct tt_replication_stats *stats)
{
	const struct tt_replica *replica = &stats->replica;

	spdk_json_write_named_string(w, "role",
				     replica->is_replica    ? "replica" :
				     tt_has_stamps(replica) ? "promoted" :
							      "primary");
	if (!spdk_uuid_is_null(&replica->binding.origin)) {
		spdk_json_write_named_uuid(w, "origin_uuid", &replica->binding.origin);
	}
	if (replica->position != 0) {
		tt_rpc_write_point(w, "reached",
				   (struct tt_moment){replica->position, replica->as_of + 1});
	}
	if (replica->is_replica && replica->position != 0) {
		write_lag(w, stats->lag);
	}
	if (tt_has_stamps(replica)) {
		spdk_json_write_named_bool(w, "has_point", !tt_has_no_point(replica));
		spdk_json_write_named_uint64(w, "gaps", replica->gaps);
		spdk_json_write_named_uint32(w, "purge_requests", stats->purge_requests);
	}
	if (replica->last.kind == TT_STAMP_PROMOTED) {
		spdk_json_write_named_uint64(w, "promoted_seq", replica->last.point.seq);
	}
}

static void
write_replication(struct spdk_json_write_ctx *w, const struct tt_replication_stats *stats)
{
	spdk_json_write_named_object_begin(w, "replication");
	write_replica(w, stats);
	spdk_json_write_named_array_begin(w, "followers");
	for (const struct tt_follower_stats *each = stats->followers;
	     each < stats->followers + stats->follower_count; each++) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", each->follower.name);
		spdk_json_write_named_uint64(w, "seq", each->follower.position);
		write_lag(w, each->lag);
		spdk_json_write_named_uint32(w, "max_lag_sec", each->follower.max_lag_sec);
		spdk_json_write_named_bool(w, "overrun", each->is_overrun);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

void
tt_rpc_write_volume(struct spdk_json_write_ctx *w, const struct tt_volume_stats *stats,
		    bool is_exported)
{
	spdk_json_write_named_string(w, "name", stats->volume.info.name);
	spdk_json_write_named_uuid(w, "uuid", &stats->volume.info.uuid);
	spdk_json_write_named_uint64(w, "size_bytes", stats->volume.info.size);
	spdk_json_write_named_uint32(w, "block_size", stats->volume.info.block_size);
	spdk_json_write_named_bool(w, "exported", is_exported);
	tt_rpc_write_point(w, "oldest", stats->oldest);
	spdk_json_write_named_uint32(w, "snapshots", stats->snapshots);
	spdk_json_write_named_object_begin(w, "guard");
	tt_rpc_write_point(w, "oldest", stats->oldest_guarded);
	spdk_json_write_named_bool(w, "always_random", stats->is_always_random);
	spdk_json_write_object_end(w);
	spdk_json_write_named_uint32(w, "unacknowledged_alerts", stats->unacknowledged_alerts);
	write_charges(w, stats);
	write_replication(w, &stats->replication);
}
