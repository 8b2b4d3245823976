/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/lifecycle.h"

#include "history/page_records.h"

static void
prefetch(struct tt_store *store, struct tt_decoder records)
{
	tt_prefetch_writes(tt_history_of(store), records);
}

static bool
catch_up(struct tt_store *store)
{
	return tt_bulk_poll(tt_history_of(store));
}

static bool
is_saved(uint16_t type)
{
	return type > TT_RECORD_EXPIRE && type != TT_RECORD_PURGE;
}

static const struct tt_store_client g_client = {
	.apply = tt_record_apply,
	.prefetch = prefetch,
	.catch_up = catch_up,
	.is_saved = is_saved,
	.save = tt_image_save,
};

void
tt_lifecycle_create(struct tt_lifecycle *life, struct tt_env *env,
		    const struct tt_blueprint *blueprint)
{
	*life = (struct tt_lifecycle){
		.env = env,
		.stage = TT_LIFE_ERASING,
		.is_new = true,
		.blueprint = *blueprint,
		.super = {.uuid = blueprint->uuid, .geometry = blueprint->geometry},
	};
	tt_head_start(&life->head, env, TT_HEAD_ERASE);
}

void
tt_lifecycle_load(struct tt_lifecycle *life, struct tt_env *env, const struct tt_superblock *super,
		  enum tt_load_mode mode)
{
	*life = (struct tt_lifecycle){.env = env,
				      .stage = TT_LIFE_ALLOCATING,
				      .super = *super,
				      .mode = mode,
				      .limit = TT_WHOLE_JOURNAL};
}

const char *
tt_lifecycle_advice(const struct tt_lifecycle *life, const struct tt_error *error)
{
	if (life->stage != TT_LIFE_RECOVERING || life->is_new) {
		return NULL;
	}
	/* Only the first write of a load comes after the replay. */
	if (error->code == -EIO && !life->history->store.replaying) {
		return "If the base cannot be written, bdev_tt_load with read_only still reads it";
	}
	if (life->mode == TT_LOAD_SALVAGE || life->recovery.checkpoint_is_damaged) {
		return "Nothing was changed. tt_check reports the damage, which is beyond salvage. "
		       "Check the device, or restore it from a copy";
	}
	return "Nothing was changed. tt_check reports the damage, and bdev_tt_load with salvage "
	       "loads what comes before it, read-only";
}

static int
allocate(struct tt_lifecycle *life, struct tt_error *error)
{
	const struct tt_geometry *geometry = &life->super.geometry;
	struct tt_history *history;

	if (tt_geometry_size(geometry) > life->env->media->size) {
		return tt_fail(
			error, -EINVAL,
			"it has %" PRIu64 " MiB, but its store needs %" PRIu64 " MiB. Restore "
			"it to its full size",
			life->env->media->size / TT_MIB, tt_geometry_size(geometry) / TT_MIB);
	}
	history = life->history = tt_must_alloc(sizeof(*history));
	history->page_size = geometry->page_size;
	history->page_shift = spdk_u32log2(geometry->page_size);
	history->policy = tt_policy_default(geometry, life->env->host_memory, 0);
	history->next_seq = 1;
	TAILQ_INIT(&history->volumes);
	TAILQ_INIT(&history->remains);
	STAILQ_INIT(&history->tasks.queue);
	STAILQ_INIT(&history->tasks.unflushed);
	STAILQ_INIT(&history->tasks.lingering);
	STAILQ_INIT(&history->reads);
	STAILQ_INIT(&history->blocked_reads);
	tt_pool_init(&history->versions, sizeof(struct tt_version));
	tt_pool_init(&history->signposts, TT_SIGNPOST_BYTES);

	if (tt_store_init(&history->store, life->env, &g_client, &life->super) != 0 ||
	    tt_writer_init(history) != 0 || tt_sanitizer_init(history) != 0 ||
	    tt_jobs_init(&history->packer.jobs, &history->store) != 0 ||
	    tt_port_init(&history->port, history, &history->store.media, tt_port_pass_here) != 0 ||
	    tt_recovery_start(&life->recovery, &history->store, life->slot, life->mode,
			      life->limit) != 0) {
		return tt_fail(error, -ENOMEM, TT_NO_BUFFERS);
	}
	return 0;
}

/* Frees up to so many chunks of the large tables. True when they are all gone. */
static bool
shrink(struct tt_history *history, uint32_t budget)
{
	while (!TAILQ_EMPTY(&history->volumes)) {
		tt_volume_remove(TAILQ_FIRST(&history->volumes));
	}
	return tt_volumes_free(history, &budget) &&
	       tt_table_shrink(&history->versions.nodes, &budget) &&
	       tt_table_shrink(&history->signposts.nodes, &budget) &&
	       tt_table_shrink(&history->store.contents.entries, &budget) &&
	       tt_table_shrink(&history->store.contents.standings, &budget);
}

static void
free_history(struct tt_lifecycle *life)
{
	struct tt_history *history = life->history;

	if (history == NULL) {
		return;
	}
	tt_recovery_fini(&life->recovery);
	/* Only a store that is abandoned has a task left. */
	if (history->tasks.stage == TT_TASKS_RUNNING &&
	    STAILQ_FIRST(&history->tasks.queue)->clean_up != NULL) {
		STAILQ_FIRST(&history->tasks.queue)->clean_up(STAILQ_FIRST(&history->tasks.queue));
	}
	shrink(history, UINT32_MAX);
	tt_port_fini(&history->port);
	tt_verifier_fini(&history->damage_watch.verifier);
	tt_writer_fini(&history->writer);
	tt_sanitizer_fini(history);
	tt_jobs_fini(&history->packer.jobs, &history->store);
	tt_table_fini(&history->versions.nodes);
	tt_table_fini(&history->signposts.nodes);
	tt_clock_fini(&history->clock);
	free(history->image.small);
	tt_store_fini(&history->store);
	free(history);
	life->history = NULL;
}

void
tt_lifecycle_abandon(struct tt_lifecycle *life)
{
	life->env->free_buffer(life->env, life->head.buffer);
	life->head.buffer = NULL;
	free_history(life);
}

/* This state reaches the base as the first checkpoint. */
static void
furnish(struct tt_lifecycle *life)
{
	struct tt_history *history = life->history;

	history->policy = life->blueprint.policy;
	if (tt_policy_warning(&history->policy) != NULL) {
		tt_log(life->env, SPDK_LOG_WARN, "%s", tt_policy_warning(&history->policy));
	}
	tt_clock_add_span(&history->clock,
			  &(struct tt_span){.wall = life->env->wall_clock(life->env)});
	tt_volume_add(history, 0, &life->blueprint.volume, (struct tt_point){0});
}

/* What no single record shows to be wrong. No real store gets half way through its seqs or times.
 */
static int
check_whole(const struct tt_history *history, struct tt_error *error)
{
	if (history->clock.span_count == 0 || history->volume_count == 0) {
		return tt_fail(error, -EILSEQ, "its store has no volume");
	}
	if (history->next_seq > TT_MAX_SEQ / 2 || history->time > TT_MAX_TIME / 2) {
		return tt_fail(error, -EILSEQ, "its store's seq or time is beyond belief");
	}
	return 0;
}

/* Whether another start may get further than the one that has just failed. */
static bool
plan_retry(struct tt_lifecycle *life)
{
	if (life->recovery.checkpoint_is_damaged && life->slot == TT_NEWER &&
	    life->super.checkpoints[TT_OLDER].id != 0) {
		tt_log(life->env, SPDK_LOG_WARN,
		       "the newer checkpoint is damaged, so the store loads from the older one. "
		       "Nothing is lost, but check the device");
		life->slot = TT_OLDER;
		life->limit = TT_WHOLE_JOURNAL;
		return true;
	}
	if (life->mode == TT_LOAD_SALVAGE && life->recovery.limit < life->limit) {
		life->limit = life->recovery.limit;
		return true;
	}
	return false;
}

/*
 * The span of this load is in memory only, so that ages count from the present. It starts a moment
 * late: a time at which the store was not loaded is then after all that is known of it.
 */
static void
start_read_only(struct tt_history *history)
{
	struct tt_store *store = &history->store;
	char time[TT_TIME_TEXT_SIZE];

	snprintf(store->failure, sizeof(store->failure), "it was loaded with read_only");
	if (store->salvaged) {
		snprintf(store->failure, sizeof(store->failure),
			 "the journal is damaged, and was salvaged up to seq:%" PRIu64 " and %s",
			 history->seq,
			 tt_format_time(time, tt_clock_wall(&history->clock, history->time)));
		tt_log(store->env, SPDK_LOG_WARN,
		       "%s. Later changes are missing, and pages whose space they took cannot be read",
		       store->failure);
	}
	history->time++;
	tt_timekeeper_start(history, false);
	history->time--;
	tt_clock_add_span(&history->clock, &history->timekeeper.span);
	history->timekeeper.has_span = false;
}

/* A stop in mid-write explains it. But so does damage to what was written last. */
static void
log_dropped_tail(const struct tt_lifecycle *life)
{
	const struct tt_scan *scan = &life->recovery.scan;
	const struct tt_history *history = life->history;
	char time[TT_TIME_TEXT_SIZE];

	if (scan->tail_end > scan->end && !history->store.salvaged) {
		tt_log(life->env, SPDK_LOG_WARN,
		       "recovery dropped a torn tail of %" PRIu64
		       " journal blocks, which had not all reached the base with their pages. The store goes on from seq:%" PRIu64
		       " (%s)",
		       scan->tail_end - scan->end, history->seq,
		       tt_format_time(time, tt_clock_wall(&history->clock, history->time)));
	}
}

static int
recover(struct tt_lifecycle *life, struct tt_error *error)
{
	struct tt_history *history = life->history;
	int rc = tt_recovery_poll(&life->recovery, error);
	struct tt_volume *volume;

	if (rc == 0 && !life->is_new && check_whole(history, error) != 0) {
		life->recovery.checkpoint_is_damaged = true;
		return error->code;
	}
	if (rc != 0 && rc != -EINPROGRESS && plan_retry(life)) {
		free_history(life);
		life->stage = TT_LIFE_ALLOCATING;
		return -EINPROGRESS;
	}
	if (rc != 0) {
		return rc;
	}
	log_dropped_tail(life);
	tt_recovery_fini(&life->recovery);
	if (life->is_new) {
		furnish(life);
	} else {
		tt_inspector_start(&history->store);
	}
	tt_history_follow_policy(history);
	TAILQ_FOREACH(volume, &history->volumes, link) {
		tt_volume_promise_tables(volume);
	}
	history->retention.horizon = history->horizon;
	history->retention.guard_horizon = history->guard_horizon;
	tt_capacity_plan_checkpoint(history);
	if (life->mode == TT_LOAD_WRITABLE) {
		tt_timekeeper_start(history, life->super.owner[0] != '\0');
	} else {
		start_read_only(history);
	}
	return 0;
}

static void
flush_done(struct tt_flush *flush, int status)
{
	SPDK_CONTAINEROF(flush, struct tt_lifecycle, flush)->stage = TT_LIFE_FORGETTING;
}

/* It can only fail with the store, which is seen to anyway. */
static void
forgotten(struct tt_task *task)
{
}

static void
forget_next(struct tt_lifecycle *life)
{
	while (life->next_volume < TT_MAX_VOLUMES) {
		struct tt_volume *volume = life->history->volume_by_id[life->next_volume++];

		if (volume != NULL && !volume->deleted &&
		    tt_attributes_any(&volume->attributes, 0, TT_MAX_PAGES, TT_TRANSIENT)) {
			life->forget = (struct tt_range_change){
				.task = {.volume = volume, .done = forgotten},
				.kind = TT_RANGE_FORGET};
			tt_range_change_submit(&life->forget);
			return;
		}
	}
	life->stage = TT_LIFE_RUNNING;
	life->history->serving = true;
}

/* Until the record of this load is durable, its seqs could be given out again. */
static int
start(struct tt_lifecycle *life, struct tt_error *error)
{
	struct tt_store *store = &life->history->store;

	if (life->mode != TT_LOAD_WRITABLE) {
		life->stage = TT_LIFE_RUNNING;
		life->history->serving = true;
		return 0;
	}
	tt_history_poll(life->history);
	if (store->failed) {
		return tt_fail(error, -EIO, "%s. Check the device", store->failure);
	}
	if (life->stage == TT_LIFE_STARTING && tt_timekeeper_is_idle(&life->history->timekeeper) &&
	    (!life->is_new || store->checkpoint.written >= TT_CHECKPOINT_SLOTS)) {
		life->stage = TT_LIFE_FLUSHING;
		life->flush.done = flush_done;
		tt_journal_flush(store, &life->flush);
	}
	if (life->stage == TT_LIFE_FORGETTING && life->history->tasks.count == 0) {
		forget_next(life);
	}
	return life->stage == TT_LIFE_RUNNING ? 0 : -EINPROGRESS;
}

int
tt_lifecycle_open(struct tt_lifecycle *life, struct tt_error *error)
{
	int rc;

	switch (life->stage) {
	case TT_LIFE_ERASING:
		rc = tt_head_poll(&life->head, error);
		break;
	case TT_LIFE_ALLOCATING:
		rc = allocate(life, error);
		break;
	case TT_LIFE_RECOVERING:
		rc = recover(life, error);
		break;
	default:
		return start(life, error);
	}
	if (rc != 0) {
		return rc;
	}
	life->stage++;
	return -EINPROGRESS;
}

/* The last record saves store time, so that a clean stop loses none. */
static bool
wind_down(struct tt_history *history)
{
	history->closing = true;
	tt_history_poll(history);
	if (history->tasks.count > 0 || tt_sanitizer_in_flight(&history->sanitizer) ||
	    history->packer.stage != TT_PACKER_RESTING ||
	    tt_verifier_is_running(&history->damage_watch.verifier) ||
	    !(history->store.failed || tt_timekeeper_tick(history))) {
		return false;
	}
	tt_store_send(&history->store);
	return true;
}

int
tt_lifecycle_close(struct tt_lifecycle *life)
{
	switch (life->stage) {
	case TT_LIFE_STARTING:
	case TT_LIFE_FLUSHING:
	case TT_LIFE_FORGETTING:
	case TT_LIFE_RUNNING:
		if (wind_down(life->history)) {
			life->stage = TT_LIFE_CLOSING;
		}
		return -EINPROGRESS;
	case TT_LIFE_CLOSING:
		life->close_status =
			life->mode == TT_LOAD_WRITABLE ? tt_store_close(&life->history->store) : 0;
		if (life->close_status != -EINPROGRESS) {
			life->stage = TT_LIFE_FREEING;
		}
		return -EINPROGRESS;
	default:
		if (life->history != NULL && !shrink(life->history, life->env->slice / 4 + 1)) {
			return -EINPROGRESS;
		}
		free_history(life);
		return life->close_status;
	}
}
