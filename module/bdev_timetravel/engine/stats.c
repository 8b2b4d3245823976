/* SPDX-License-Identifier: BSD-3-Clause */

#include "engine/stats.h"

#include "engine/engine.h"
#include "index/batch.h"
#include "space/followers.h"
#include "space/gauge.h"
#include "upkeep/sieve.h"

#define PATIENCE (200 * TT_MSEC)
/* For each volume, since a look goes through them all. */
#define LOOK_PERIOD UINT64_C(20)
/* A smaller share of guesswork is not worth a seal. */
#define ROUGH_SHARE 50U

struct tt_usage_stats
tt_usage_stats(struct tt_space *space)
{
	const struct tt_history *history = space->history;
	struct tt_store_kept kept = tt_gauge_store(space);
	uint64_t pages = tt_history_data_pages(history), live = kept.pages[TT_CAUSE_LIVE], total;
	uint64_t past = space->protection.hold_count > 0 ?
				pages - live :
				kept.pages[TT_CAUSE_FLOOR] + kept.pages[TT_CAUSE_SNAPSHOTS];
	uint32_t shift = history->page_shift;

	tt_capacity_plan_checkpoint(space);
	tt_quotas_update(space);
	total = spdk_max(tt_capacity_page_limit(space), pages);
	return (struct tt_usage_stats){
		.versions = tt_history_versions(history),
		.written_pages = tt_history_written_pages(history),
		.full = space->capacity.full && tt_capacity_excess(space, NULL) > 0,
		.memory_used = tt_memory_used(history),
		.memory_fixed = tt_memory_fixed(history),
		.memory_limit = history->memory.limit,
		.index_bytes = history->index_pages << shift,
		.total_bytes = total << shift,
		.live_bytes = live << shift,
		.history_bytes = (pages - live) << shift,
		.free_bytes = (total - pages) << shift,
		.protected_bytes = (live + past) << shift,
		.snapshot_bytes = kept.pages[TT_CAUSE_SNAPSHOTS] << shift,
		.reserved_bytes = (uint64_t)spdk_max(space->quotas.set_aside, 0) << shift,
		.recent_bytes = kept.recent << shift,
	};
}

static struct tt_kept
kept_now(const struct tt_space *space, const struct tt_volume *volume, int *status)
{
	return tt_kept_of(space, volume, tt_retention_floor(space, volume, status).seq, status);
}

static void
describe_replication(struct tt_replication_stats *stats, const struct tt_volume *volume)
{
	int64_t wall = tt_clock_wall(&volume->history->clock, volume->history->now);

	stats->replica = volume->replica;
	stats->lag = spdk_max(wall - volume->replica.as_of, 0);
	stats->purge_requests = volume->purge_requests.count;
	stats->follower_count = volume->outbound.follower_count;
	for (uint32_t i = 0; i < stats->follower_count; i++) {
		const struct tt_follower *follower = &volume->outbound.followers[i];

		stats->followers[i] =
			(struct tt_follower_stats){*follower, tt_follower_lag(volume, follower),
						   tt_follower_is_overrun(volume, follower)};
	}
}

/* What a replica receives is never guarded. */
static struct tt_point
oldest_guarded(const struct tt_volume *volume)
{
	if (volume->replica.born.seq != 0 &&
	    (volume->replica.is_replica ||
	     volume->guard_start.seq < volume->replica.last.point.seq)) {
		return volume->replica.is_replica ||
				       volume->window_start.seq < volume->replica.last.point.seq ?
			       tt_point_oldest(volume) :
			       volume->replica.last.point;
	}
	return volume->guard_start.seq > volume->created.seq ? volume->guard_start :
							       volume->created;
}

/* `owners` has the volume of each alert. */
static void
describe_volume(struct tt_volume_stats *stats, const struct tt_engine *engine,
		struct tt_volume *volume, const struct tt_volume *const *owners)
{
	const struct tt_space *space = &engine->space;
	const struct tt_alerts *alerts = &engine->guard.alerts;

	*stats = (struct tt_volume_stats){
		.volume = tt_volume_describe(volume),
		.oldest = tt_moment_in(volume, tt_point_oldest(volume), NULL),
		.oldest_guarded = tt_moment_in(volume, oldest_guarded(volume), NULL),
		.is_always_random =
			tt_detector_is_always_random(engine->guard.detectors[volume->id]),
		.kept = kept_now(space, volume, NULL),
		.is_at_quota =
			space->tenants[volume->id].full && tt_quota_excess(space, volume) > 0,
		.policy = tt_policy_report(space, volume),
	};
	describe_replication(&stats->replication, volume);
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		stats->snapshots += volume->pins.entries[i].kind == TT_PIN_SNAPSHOT;
	}
	for (uint32_t i = 0; i < alerts->count; i++) {
		stats->unacknowledged_alerts +=
			!alerts->entries[i].acknowledged &&
			tt_alert_concerns(&alerts->entries[i], owners[i], volume);
	}
}

static void
describe_volumes(struct tt_stats *stats, const struct tt_engine *engine)
{
	const struct tt_history *history = &engine->history;
	const struct tt_attributes *attributes = &stats->task.volume->attributes;
	const struct tt_volume *owners[TT_MAX_ALERTS];

	for (uint32_t i = 0; i < engine->guard.alerts.count; i++) {
		owners[i] = tt_alert_volume(history, &engine->guard.alerts.entries[i]);
	}
	describe_volume(&stats->own, engine, stats->task.volume, owners);
	stats->boundary_count = attributes->count;
	for (uint32_t i = 0; i < attributes->count; i++) {
		stats->boundaries[i] = attributes->boundaries[i];
	}
	if (stats->wants_all) {
		struct tt_volume_stats *next = stats->all =
			tt_must_alloc(history->volume_count * sizeof(*stats->all));

		for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
			if (history->volume_by_id[id] != NULL &&
			    !history->volume_by_id[id]->deleted) {
				describe_volume(next++, engine, history->volume_by_id[id], owners);
			}
		}
	}
}

static void
describe_store(struct tt_stats *stats, const struct tt_engine *engine)
{
	const struct tt_history *history = &engine->history;
	const struct tt_volume *volume;

	stats->store_uuid = history->store.super.uuid;
	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (!volume->deleted) {
			memcpy(stats->volume_names[stats->volume_count++], volume->name,
			       TT_NAME_SIZE);
		}
	}
	stats->newest =
		tt_moment_of(history, tt_point_of_seq(stats->task.volume, history->seq, NULL));
	stats->policy = engine->space.policy;
	stats->protection = engine->space.protection;
	stats->lock_seconds_left = tt_lock_seconds_left(&engine->space);
	if (history->store.failed) {
		snprintf(stats->failure, sizeof(stats->failure), "%s", history->store.failure);
	}
	stats->is_salvaged = history->store.salvaged;
	stats->salvaged_to = tt_moment_of(history, (struct tt_point){history->seq, history->time});
}

static bool
has_background_work(const struct tt_history *history)
{
	bool has_work = history->unsealed.bulk_changes + history->unsealed.upgraded > 0;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		has_work |= volume->is_sweeping || tt_volume_is_abandoned(volume) ||
			    (volume->deleted && !TAILQ_EMPTY(&volume->batches));
	}
	return has_work && !history->store.failed;
}

static struct tt_activity_stats
activity_stats(const struct tt_engine *engine)
{
	const struct tt_store *store = &engine->history.store;

	return (struct tt_activity_stats){
		.host_bytes = engine->io.writer.host_bytes,
		.base_bytes = store->bytes_written,
		.cleaned_bytes = store->cleaner.moved_pages << engine->history.page_shift,
		.index_written_bytes = engine->editor.pages_written << engine->history.page_shift,
		.index_read_bytes = engine->history.cache.blocks_read << engine->history.page_shift,
		.has_background_work = has_background_work(&engine->history),
		.checkpoints = store->checkpoint.written,
		.read_errors = __atomic_load_n(&store->suspects.read_errors, __ATOMIC_RELAXED),
		.pauses = store->pauses,
	};
}

/* It counts too many while a seal is under way, and none of a bulk change before its fill. */
static uint64_t
pages_to_unpack(const struct tt_engine *engine)
{
	uint64_t pages = tt_packer_pages_to_unpack(&engine->packer);
	const struct tt_volume *volume;
	const struct tt_batch *batch;

	TAILQ_FOREACH(volume, &engine->history.volumes, link) {
		TAILQ_FOREACH(batch, &volume->batches, link) {
			pages += batch->aliases;
		}
	}
	return pages;
}

static struct tt_packing_stats
packing_stats(const struct tt_engine *engine)
{
	const struct tt_history *history = &engine->history;

	return (struct tt_packing_stats){
		.input_bytes = (history->tallies[TT_PACKED_ROWS] + history->tallies[TT_LEGACY_ROWS])
			       << history->page_shift,
		.stored_bytes = history->packs << history->page_shift,
		.live_packed_pages = pages_to_unpack(engine),
		.expired_references = history->tallies[TT_ORPHAN_ROWS],
		.is_working = engine->packer.stage != TT_PACKER_RESTING,
	};
}

/* Until the unpacking is flushed, a power cut would undo it. */
static bool
is_reviving(const struct tt_engine *engine)
{
	const struct tt_history *history = &engine->history;

	return pages_to_unpack(engine) + history->unsealed.bulk_changes > 0 ||
	       history->store.journal.flushed < engine->packer.encryptor.unpacked_by;
}

static void
describe_encryption(struct tt_stats *stats, const struct tt_engine *engine)
{
	const struct tt_history *history = &engine->history;
	const struct tt_store *store = &history->store;
	struct tt_encryption_stats *own = &stats->encryption;
	struct tt_error error;

	if (!store->super.key.is_on && history->tallies[TT_ENCRYPTED_ROWS] == 0) {
		return;
	}
	*own = (struct tt_encryption_stats){
		.is_on = store->super.key.is_on,
		.state = store->key.state,
		.encrypted_versions = history->tallies[TT_ENCRYPTED_ROWS],
		.plain_pages = tt_plain_past_pages(&engine->packer),
		.present_needs_key = history->tallies[TT_ENCRYPTED_ROWS] > 0 && is_reviving(engine),
	};
	memcpy(own->key, store->super.key.name, sizeof(own->key));
	own->is_settled = own->is_on && own->plain_pages == 0 && !own->present_needs_key &&
			  !has_background_work(history) &&
			  tt_sanitizer_pending_pages(&engine->sanitizer) == 0 &&
			  tt_wiper_is_done(store);
	if (!tt_store_has_key(store)) {
		tt_history_key_error(store, &error);
		memcpy(stats->warnings[stats->warning_count++], error.message, TT_MESSAGE_SIZE);
	}
	if (!tt_store_has_key(store) && own->present_needs_key) {
		snprintf(
			stats->warnings[stats->warning_count++], TT_MESSAGE_SIZE,
			"a rollback or a clone is not decrypted yet, so guests' reads of its pages may fail until the key is back");
	}
}

static struct tt_cleaning_stats
cleaning_stats(const struct tt_engine *engine)
{
	const struct tt_overhead *overhead = &engine->packer.overhead;
	const struct tt_store *store = &engine->history.store;

	return (struct tt_cleaning_stats){
		.overhead_pct = (overhead->cleaning_per_mille + overhead->packing_per_mille) / 10,
		.costs = store->costs,
		.most_erases = store->wear.most_erases,
		.leveled_bytes = store->cleaner.leveled_pages << engine->history.page_shift,
	};
}

static void
describe_channels(struct tt_stats *stats, const struct tt_engine *engine)
{
	const struct tt_store *store = &engine->history.store;

	stats->channel_count = store->super.geometry.channels;
	for (uint32_t i = 0; i < stats->channel_count; i++) {
		const struct tt_channel *channel = &store->segments.channels[i];

		stats->channel_bytes[i] = channel->load << engine->history.page_shift;
		stats->channel_scrubs[i].counts = channel->scrubs;
		stats->channel_scrubs[i].pending_pages =
			tt_space_erases(&engine->space) ? channel->unsafe_pages : 0;
	}
}

static bool
awaits_seal(struct tt_space *space, struct tt_volume *volume, uint64_t seq, bool is_rough)
{
	const struct tt_batch *batch;

	TAILQ_FOREACH(batch, &volume->batches, link) {
		if ((is_rough || batch->is_guesswork || batch->bulk != NULL) &&
		    batch->first_seq <= seq &&
		    (batch->is_closed || space->scheduler.is_closing ||
		     tt_scheduler_offer_seal(space, volume))) {
			return true;
		}
	}
	return false;
}

/* Only a seal finds out for certain what a change displaced. One that is cheap is worth a short
 * wait. */
static bool
awaits_exact_figures(struct tt_stats *stats, struct tt_space *space)
{
	struct tt_history *history = space->history;
	bool awaits = history->tallies[TT_UNWEIGHED] > 0;
	struct tt_volume *volume;

	if (stats->patience_end == 0) {
		stats->patience_end = history->now + PATIENCE;
		stats->asked_seq = history->seq;
	}
	if (history->now < stats->next_look) {
		return true;
	}
	if (history->now >= stats->patience_end || tt_scheduler_is_stuck(space)) {
		return false;
	}
	stats->next_look = history->now + history->volume_count * LOOK_PERIOD;
	TAILQ_FOREACH(volume, &history->volumes, link) {
		int status = 0;
		struct tt_kept kept = kept_now(space, volume, &status);

		tt_moment_in(volume, tt_point_oldest(volume), &status);
		awaits |= awaits_seal(space, volume, stats->asked_seq,
				      kept.rough > kept.total / ROUGH_SHARE) ||
			  status == -EINPROGRESS;
	}
	return awaits;
}

static int
get_stats(struct tt_task *task)
{
	struct tt_stats *stats = SPDK_CONTAINEROF(task, struct tt_stats, task);
	struct tt_engine *engine = tt_engine_of(task->history);

	if (awaits_exact_figures(stats, &engine->space)) {
		return -EINPROGRESS;
	}
	describe_volumes(stats, engine);
	describe_store(stats, engine);
	describe_channels(stats, engine);
	stats->usage = tt_usage_stats(&engine->space);
	stats->activity = activity_stats(engine);
	stats->packing = packing_stats(engine);
	stats->cleaning = cleaning_stats(engine);
	stats->warning_count = tt_quota_warnings(&engine->space, stats->warnings);
	describe_encryption(stats, engine);
	stats->is_purging = engine->space.erasure != TT_ERASURE_NONE;
	stats->scrubs.pending_pages = tt_sanitizer_pending_pages(&engine->sanitizer);
	stats->scrubs.counts = tt_sanitizer_counts(&engine->sanitizer);
	return 0;
}

const struct tt_task_type g_tt_stats = {.at_once = get_stats};
