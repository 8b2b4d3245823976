/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's statistics. */

#include "params.h"
#include "reply.h"

#include "history/stats.h"

#include "spdk/env.h"

static void
write_identity(struct spdk_json_write_ctx *w, const struct tt_disk *disk)
{
	const struct tt_volume *volume = disk->volume;
	const struct tt_store *store = &volume->history->store;

	spdk_json_write_named_string(w, "name", volume->name);
	spdk_json_write_named_uint64(w, "size_bytes", volume->size);
	spdk_json_write_named_uint32(w, "block_size", volume->block_size);
	spdk_json_write_named_uint32(w, "page_size", volume->history->page_size);
	spdk_json_write_named_bool(w, "exported", tt_disk_user(disk) != NULL);
	spdk_json_write_named_string(w, "base_bdev_name", disk->device->base_name);
	spdk_json_write_named_uuid(w, "store_uuid", &store->super.uuid);
	spdk_json_write_named_string(w, "power_safe", tt_base_power_safe(&disk->device->base));
	spdk_json_write_named_bool(w, "read_only", store->failed);
	if (store->failed) {
		spdk_json_write_named_string(w, "read_only_reason", store->failure);
	}
	if (store->salvaged) {
		tt_rpc_write_point(w, "salvaged_to", volume->history,
				   (struct tt_point){volume->history->seq, volume->history->time});
	}
}

static void
write_attributes(struct spdk_json_write_ctx *w, const struct tt_volume *volume)
{
	uint32_t page_blocks = tt_volume_page_blocks(volume);

	spdk_json_write_named_array_begin(w, "attributes");
	for (uint32_t i = 0; i < volume->attributes.count; i++) {
		const struct tt_boundary *from = &volume->attributes.boundaries[i];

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
write_usage(struct spdk_json_write_ctx *w, const struct tt_history *history,
	    const struct tt_stats *stats)
{
	spdk_json_write_named_uint64(w, "versions", stats->versions);
	spdk_json_write_named_uint64(w, "written_pages", history->written_pages);
	spdk_json_write_named_uint64(w, "memory_bytes", stats->memory_bytes);
	spdk_json_write_named_uint64(w, "memory_used_bytes", stats->memory_used);
	spdk_json_write_named_uint64(w, "memory_limit_bytes", stats->memory_limit);
	spdk_json_write_named_bool(w, "full", stats->full);

	spdk_json_write_named_object_begin(w, "space");
	spdk_json_write_named_uint64(w, "total_bytes", stats->total_bytes);
	spdk_json_write_named_uint64(w, "live_bytes", stats->live_bytes);
	spdk_json_write_named_uint64(w, "history_bytes", stats->history_bytes);
	spdk_json_write_named_uint64(w, "free_bytes", stats->free_bytes);
	spdk_json_write_named_uint64(w, "protected_bytes", stats->protected_bytes);
	spdk_json_write_object_end(w);
}

static void
write_activity(struct spdk_json_write_ctx *w, const struct tt_device *device,
	       const struct tt_stats *stats)
{
	const struct tt_history *history = tt_device_history(device);
	const struct tt_store *store = &history->store;

	spdk_json_write_named_object_begin(w, "writes");
	spdk_json_write_named_uint64(w, "host_bytes", history->writer.host_bytes);
	spdk_json_write_named_uint64(w, "base_bytes", store->bytes_written);
	spdk_json_write_named_uint64(w, "cleaned_bytes",
				     store->cleaner.moved_pages << history->page_shift);
	spdk_json_write_named_uint64(w, "within_floor_bytes", stats->recent_bytes);
	spdk_json_write_named_array_begin(w, "channel_bytes");
	for (uint32_t i = 0; i < store->super.geometry.channels; i++) {
		spdk_json_write_uint64(w, store->segments.channels[i].load << history->page_shift);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);

	spdk_json_write_named_bool(w, "background_work", tt_chores_pending(history));
	spdk_json_write_named_uint64(w, "checkpoints", store->checkpoint.written);
	spdk_json_write_named_uint64(
		w, "read_errors", __atomic_load_n(&store->suspects.read_errors, __ATOMIC_RELAXED));
	spdk_json_write_named_uint64(w, "longest_poll_us",
				     device->longest_poll_ticks * TT_SEC / spdk_get_ticks_hz());
}

static void
write_packing(struct spdk_json_write_ctx *w, const struct tt_history *history)
{
	const struct tt_contents *contents = &history->store.contents;
	const struct tt_overhead *overhead = &history->overhead;

	spdk_json_write_named_object_begin(w, "delta");
	spdk_json_write_named_uint64(w, "input_bytes", contents->packed << history->page_shift);
	spdk_json_write_named_uint64(w, "stored_bytes", contents->packs << history->page_shift);
	spdk_json_write_named_uint64(w, "live_packed_pages", contents->present_packed);
	spdk_json_write_named_uint64(w, "expired_references", contents->orphans);
	spdk_json_write_named_bool(w, "working", history->packer.stage != TT_PACKER_RESTING);
	spdk_json_write_object_end(w);

	spdk_json_write_named_object_begin(w, "cleaning");
	spdk_json_write_named_uint64(w, "overhead_pct",
				     (overhead->cleaning_per_mille + overhead->packing_per_mille) /
					     10);
	spdk_json_write_named_uint64(w, "read_ns", history->store.costs.each[TT_COST_READ]);
	spdk_json_write_named_uint64(w, "write_ns", history->store.costs.each[TT_COST_WRITE]);
	spdk_json_write_named_uint64(w, "erase_ns", history->store.costs.each[TT_COST_ERASE]);
	spdk_json_write_named_uint64(w, "delta_ns", history->store.costs.each[TT_COST_DELTA]);
	spdk_json_write_named_uint32(w, "most_erases", history->store.wear.most_erases);
	spdk_json_write_named_uint64(w, "leveled_bytes",
				     history->store.cleaner.leveled_pages << history->page_shift);
	spdk_json_write_object_end(w);
}

static void
write_scrubs(struct spdk_json_write_ctx *w, const struct tt_scrub_counts *counts)
{
	spdk_json_write_named_uint64(w, "scrubbed_pages", counts->pages);
	spdk_json_write_named_uint64(w, "moved_pages", counts->moves);
	spdk_json_write_named_uint64(
		w, "mean_uti_us",
		counts->pages == 0 ? 0 : (uint64_t)(counts->unsafe_time / (double)counts->pages));
	spdk_json_write_named_uint64(w, "worst_uti_us", counts->worst_unsafe_time);
}

static void
write_sanitizer(struct spdk_json_write_ctx *w, const struct tt_history *history)
{
	const struct tt_store *store = &history->store;
	struct tt_scrub_counts total = tt_sanitizer_counts(history);

	spdk_json_write_named_object_begin(w, "sanitizer");
	spdk_json_write_named_uint64(w, "pending_pages", tt_sanitizer_pending_pages(history));
	spdk_json_write_named_bool(w, "purging", history->sanitizer.purge != TT_PURGE_NONE);
	write_scrubs(w, &total);
	spdk_json_write_named_array_begin(w, "channels");
	for (uint32_t i = 0; i < store->super.geometry.channels; i++) {
		const struct tt_channel *channel = &store->segments.channels[i];

		spdk_json_write_object_begin(w);
		spdk_json_write_named_uint64(w, "pending_pages",
					     tt_sanitizer_is_on(history) ? channel->unsafe_pages :
									   0);
		write_scrubs(w, &channel->scrubs);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}

static void
write_protection(struct spdk_json_write_ctx *w, const struct tt_volume *volume)
{
	const struct tt_history *history = volume->history;
	uint32_t alerts = 0;

	spdk_json_write_named_array_begin(w, "holds");
	for (uint32_t i = 0; i < history->protection.hold_count; i++) {
		spdk_json_write_string(w, history->protection.holds[i]);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_name(w, "lock");
	tt_rpc_write_lock(w, history);

	spdk_json_write_named_object_begin(w, "guard");
	tt_rpc_write_point(w, "oldest", history,
			   history->guard_horizon.seq > volume->created.seq ?
				   history->guard_horizon :
				   volume->created);
	spdk_json_write_named_bool(w, "always_random",
				   tt_detector_is_always_random(volume->detector));
	spdk_json_write_object_end(w);

	for (uint32_t i = 0; i < history->alerts.count; i++) {
		alerts += !history->alerts.entries[i].acknowledged &&
			  tt_alert_concerns(&history->alerts.entries[i], &volume->uuid);
	}
	spdk_json_write_named_uint32(w, "unacknowledged_alerts", alerts);
}

static void
rpc_bdev_tt_get_stats(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);
	const struct tt_history *history;
	struct spdk_json_write_ctx *w;
	struct tt_stats stats;

	if (disk == NULL) {
		return;
	}
	history = disk->volume->history;
	tt_stats_get(disk->volume, &stats);

	w = spdk_jsonrpc_begin_result(request);
	spdk_json_write_object_begin(w);
	write_identity(w, disk);
	tt_rpc_write_point(w, "oldest", history, stats.oldest);
	tt_rpc_write_point(w, "newest", history, stats.newest);
	spdk_json_write_name(w, "policy");
	tt_rpc_write_policy(w, &history->policy);
	spdk_json_write_name(w, "volumes");
	tt_rpc_write_volume_names(w, history);
	spdk_json_write_named_uint32(w, "snapshots", stats.snapshots);
	write_attributes(w, disk->volume);
	write_usage(w, history, &stats);
	write_activity(w, disk->device, &stats);
	write_packing(w, history);
	write_sanitizer(w, history);
	write_protection(w, disk->volume);
	spdk_json_write_object_end(w);
	spdk_jsonrpc_end_result(request, w);
}
SPDK_RPC_REGISTER("bdev_tt_get_stats", rpc_bdev_tt_get_stats, SPDK_RPC_RUNTIME)
