/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's statistics. */

#include "params.h"
#include "reply.h"

#include "engine/stats.h"

struct stats_call {
	struct tt_stats stats;
	/* What the application thread knows. */
	bool is_exported;
	char base_name[TT_PRINTABLE_SIZE];
	const char *power_safe;
	uint64_t longest_poll_us;
};

static void
write_identity(struct spdk_json_write_ctx *w, const struct stats_call *call)
{
	const struct tt_stats *stats = &call->stats;

	spdk_json_write_named_string(w, "name", stats->volume.info.name);
	spdk_json_write_named_uint64(w, "size_bytes", stats->volume.info.size);
	spdk_json_write_named_uint32(w, "block_size", stats->volume.info.block_size);
	spdk_json_write_named_uint32(w, "page_size", stats->volume.page_size);
	spdk_json_write_named_bool(w, "exported", call->is_exported);
	spdk_json_write_named_string(w, "base_bdev_name", call->base_name);
	spdk_json_write_named_uuid(w, "store_uuid", &stats->store_uuid);
	spdk_json_write_named_string(w, "power_safe", call->power_safe);
	spdk_json_write_named_bool(w, "read_only", stats->failure[0] != '\0');
	if (stats->failure[0] != '\0') {
		spdk_json_write_named_string(w, "read_only_reason", stats->failure);
	}
	if (stats->is_salvaged) {
		tt_rpc_write_point(w, "salvaged_to", stats->salvaged_to);
	}
}

static void
write_attributes(struct spdk_json_write_ctx *w, const struct tt_stats *stats)
{
	uint32_t page_blocks = stats->volume.page_size / stats->volume.info.block_size;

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
write_protection(struct spdk_json_write_ctx *w, const struct tt_protection_stats *stats)
{
	spdk_json_write_named_array_begin(w, "holds");
	for (uint32_t i = 0; i < stats->protection.hold_count; i++) {
		spdk_json_write_string(w, stats->protection.holds[i]);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_name(w, "lock");
	tt_rpc_write_lock(w, stats->lock_seconds_left);

	spdk_json_write_named_object_begin(w, "guard");
	tt_rpc_write_point(w, "oldest", stats->oldest_guarded);
	spdk_json_write_named_bool(w, "always_random", stats->is_always_random);
	spdk_json_write_object_end(w);
	spdk_json_write_named_uint32(w, "unacknowledged_alerts", stats->unacknowledged_alerts);
}

static void
write_stats(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct stats_call *call = SPDK_CONTAINEROF(task, struct stats_call, stats.task);
	const struct tt_stats *stats = &call->stats;

	spdk_json_write_object_begin(w);
	write_identity(w, call);
	tt_rpc_write_point(w, "oldest", stats->oldest);
	tt_rpc_write_point(w, "newest", stats->newest);
	spdk_json_write_name(w, "policy");
	tt_rpc_write_policy(w, &stats->policy);
	spdk_json_write_named_array_begin(w, "volumes");
	for (uint32_t i = 0; i < stats->volume_count; i++) {
		spdk_json_write_string(w, stats->volume_names[i]);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_named_uint32(w, "snapshots", stats->snapshots);
	write_attributes(w, stats);
	write_usage(w, &stats->usage);
	write_activity(w, stats);
	spdk_json_write_named_uint64(w, "longest_poll_us", call->longest_poll_us);
	write_packing(w, &stats->packing);
	write_cleaning(w, &stats->cleaning);
	write_sanitizer(w, stats);
	write_protection(w, &stats->protection);
	spdk_json_write_object_end(w);
}

static void
rpc_bdev_tt_get_stats(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);
	struct stats_call *call;

	if (disk == NULL) {
		return;
	}
	call = tt_must_alloc(sizeof(*call));
	call->is_exported = tt_disk_user(disk) != NULL;
	memcpy(call->base_name, disk->device->base_name, sizeof(call->base_name));
	call->power_safe = tt_base_power_safe(&disk->device->base);
	call->longest_poll_us = tt_device_longest_poll_us(disk->device);
	tt_rpc_run(request, disk, &g_tt_stats, &call->stats.task, write_stats);
}
SPDK_RPC_REGISTER("bdev_tt_get_stats", rpc_bdev_tt_get_stats, SPDK_RPC_RUNTIME)
