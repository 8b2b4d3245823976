/* SPDX-License-Identifier: BSD-3-Clause */

#include "engine/lifecycle.h"

static int
erase_label(void *arg)
{
	struct tt_lifecycle *life = arg;

	return life->is_new ? tt_label_poll(&life->label, &life->error) : 0;
}

static int
check_size(void *arg)
{
	struct tt_lifecycle *life = arg;
	uint64_t size = life->env->media->size, needed = tt_geometry_size(&life->super.geometry);

	if (needed > size) {
		return tt_fail(&life->error, -EINVAL,
			       "it has %" PRIu64 " MiB, but its store needs %" PRIu64
			       " MiB. Restore it to its full size",
			       size / TT_MIB, needed / TT_MIB);
	}
	return 0;
}

static int
start_recovery(struct tt_lifecycle *life)
{
	life->engine = tt_must_alloc(sizeof(*life->engine));
	if (tt_engine_init(life->engine, life->env, &life->super) != 0) {
		return tt_fail(&life->error, -ENOMEM, TT_NO_BUFFERS);
	}
	tt_pause(&life->engine->history.store.pauses, TT_PAUSE_LOADING);
	tt_recovery_start(&life->recovery, &life->engine->history.store, life->slot, life->mode,
			  life->limit, &life->error);
	return -EINPROGRESS;
}

static void
free_engine(struct tt_lifecycle *life)
{
	if (life->engine != NULL) {
		tt_steps_unwind(&life->recovery.steps);
		tt_engine_fini(life->engine);
		free(life->engine);
		life->engine = NULL;
	}
}

/* The large tables go a slice at a time, so that the reactor's other work goes on. */
static int
free_tables(void *arg)
{
	struct tt_lifecycle *life = arg;

	if (life->engine != NULL &&
	    !tt_history_shrink(&life->engine->history, life->env->slice / 4 + 1)) {
		return -EINPROGRESS;
	}
	free_engine(life);
	return 0;
}

/* Faults that no single record shows. No real store uses up half of its seqs or times. */
static int
check_whole(const struct tt_history *history, struct tt_error *error)
{
	if (history->clock.period_count == 0 || history->volume_count == 0) {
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
 * The period of this load is in memory only, so that ages count from the present. It starts a
 * microsecond late, so that any time in the downtime maps to after the last record.
 */
static void
start_read_only(struct tt_records *records)
{
	struct tt_history *history = records->history;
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
	tt_timekeeper_start(records, false);
	history->time--;
	tt_clock_add_period(&history->clock, &records->timekeeper.period);
	records->timekeeper.has_period = false;
}

/* A stop in mid-write explains it. But so does damage to what was written last. */
static void
log_dropped_tail(const struct tt_lifecycle *life)
{
	const struct tt_scan *scan = &life->recovery.scan;
	const struct tt_history *history = &life->engine->history;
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

static const char *
advice(const struct tt_lifecycle *life)
{
	/* Only the first write of a load comes after the replay. */
	if (life->error.code == -EIO && !life->engine->history.store.replaying) {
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
recover(void *arg)
{
	struct tt_lifecycle *life = arg;
	int rc;

	if (life->engine == NULL) {
		return start_recovery(life);
	}
	tt_history_poll(&life->engine->history);
	rc = tt_steps_run(&life->recovery.steps);
	if (tt_is_pending(rc)) {
		return rc;
	}
	if (rc != 0 && plan_retry(life)) {
		free_engine(life);
		return -EINPROGRESS;
	}
	if (rc == 0 && !life->is_new) {
		rc = check_whole(&life->engine->history, &life->error);
		life->recovery.checkpoint_is_damaged = rc != 0;
	}
	if (rc != 0) {
		life->advice = life->is_new ? NULL : advice(life);
		return rc;
	}
	log_dropped_tail(life);
	tt_steps_unwind(&life->recovery.steps);
	return 0;
}

/* This state reaches the base as the first checkpoint. */
static void
apply_blueprint(struct tt_lifecycle *life)
{
	struct tt_history *history = &life->engine->history;
	const struct tt_policy *policy = &life->blueprint.policy;

	life->engine->space.policy = *policy;
	if (tt_policy_warning(policy) != NULL) {
		tt_log(life->env, SPDK_LOG_WARN, "%s", tt_policy_warning(policy));
	}
	tt_clock_add_period(&history->clock,
			    &(struct tt_clock_period){.wall = life->env->wall_clock(life->env)});
	tt_volume_add(history, 0, &life->blueprint.volume, (struct tt_point){0});
}

static int
start_engine(void *arg)
{
	struct tt_lifecycle *life = arg;
	struct tt_engine *engine = life->engine;
	struct tt_history *history = &engine->history;

	if (life->is_new) {
		apply_blueprint(life);
	} else {
		tt_engine_loaded(engine);
	}
	tt_announce(history, (struct tt_event){.kind = TT_EVENT_POLICY_CHANGED});
	/* The base may still have what an earlier store left on it. */
	if (life->is_new && history->store.super.key.is_on) {
		tt_announce(history, (struct tt_event){.kind = TT_EVENT_KEY_SET});
	}

	tt_capacity_plan_checkpoint(&engine->space);
	if (life->mode == TT_LOAD_WRITABLE) {
		tt_timekeeper_start(&engine->records, life->super.owner[0] != '\0');
	} else {
		start_read_only(&engine->records);
	}
	return 0;
}

static int
record_the_close(void *arg)
{
	struct tt_lifecycle *life = arg;

	life->close_status =
		life->mode == TT_LOAD_WRITABLE ? tt_store_close(&life->engine->history.store) : 0;
	return life->close_status;
}

/*
 * The first checkpoint of format 2 goes to free segments, and the journal is left alone until both
 * superblocks name it. So a crash leaves either the whole old store or the whole new one.
 */
static int
upgrade(void *arg)
{
	struct tt_lifecycle *life = arg;
	struct tt_store *store = &life->engine->history.store;

	if (life->mode != TT_LOAD_WRITABLE || life->super.version == TT_FORMAT_VERSION) {
		return 0;
	}
	if (life->steps.progress++ == 0) {
		tt_image_cut(&life->engine->records);
	}
	store->now = tt_store_clock(store);
	tt_checkpoint_poll(store);
	if (store->failed) {
		life->advice =
			"It has lost nothing, and bdev_tt_load with read_only still reads it";
		return tt_fail(&life->error, -EIO,
			       "its store could not be upgraded to format %u, because %s",
			       TT_FORMAT_VERSION, store->failure);
	}
	if (store->checkpoint.written == 0) {
		return -EINPROGRESS;
	}
	tt_log(life->env, SPDK_LOG_WARN,
	       "the store was upgraded from format %u to format %u. There is no way back: earlier releases cannot load it any more",
	       life->super.version, TT_FORMAT_VERSION);
	return 0;
}

/* For the steps that wait for the engine. With a store that is not writable they have no work. */
static int
poll_engine(struct tt_lifecycle *life)
{
	const struct tt_store *store = &life->engine->history.store;

	if (life->mode != TT_LOAD_WRITABLE) {
		return 0;
	}
	tt_engine_poll(life->engine);
	if (store->failed) {
		return tt_fail(&life->error, -EIO, "%s. Check the device", store->failure);
	}
	return -EINPROGRESS;
}

/*
 * The record of a load is the clock's new period. A new store also needs both of its checkpoints.
 */
static int
record_the_load(void *arg)
{
	struct tt_lifecycle *life = arg;
	int rc = poll_engine(life);

	if (rc == -EINPROGRESS && tt_timekeeper_is_idle(&life->engine->records.timekeeper) &&
	    (!life->is_new ||
	     life->engine->history.store.checkpoint.written >= TT_CHECKPOINT_SLOTS)) {
		return 0;
	}
	return rc;
}

/* The last record saves store time, so that a clean stop loses none. */
static int
drain(void *arg)
{
	struct tt_engine *engine = ((struct tt_lifecycle *)arg)->engine;

	if (!tt_engine_drain(engine) ||
	    !(engine->history.store.failed || tt_timekeeper_tick(&engine->records))) {
		return -EINPROGRESS;
	}
	tt_store_send(&engine->history.store);
	return 0;
}

static void
flush_done(struct tt_flush *flush, int status)
{
	SPDK_CONTAINEROF(flush, struct tt_lifecycle, flush)->is_flushed = true;
}

/* Until the record of this load is durable, its seqs could be given out again. */
static int
flush(void *arg)
{
	struct tt_lifecycle *life = arg;
	int rc = poll_engine(life);

	if (rc == -EINPROGRESS && life->flush.done == NULL) {
		life->flush.done = flush_done;
		tt_journal_flush(&life->engine->history.store, &life->flush);
	}
	return rc == -EINPROGRESS && life->is_flushed ? 0 : rc;
}

/* The task fails only if the store does, and poll_engine() reports that. */
static void
zeroed(struct tt_task *task)
{
}

static int
zero_transient_ranges(void *arg)
{
	struct tt_lifecycle *life = arg;
	uint64_t *next_id = &life->steps.progress;
	int rc = poll_engine(life);

	while (rc == -EINPROGRESS && life->engine->tasks.count == 0) {
		struct tt_volume *volume;

		if (*next_id == TT_MAX_VOLUMES) {
			return 0;
		}
		volume = life->engine->history.volume_by_id[(*next_id)++];
		if (volume != NULL && !volume->deleted && !volume->replica.is_replica &&
		    tt_attributes_any(&volume->attributes, 0, TT_MAX_PAGES, TT_TRANSIENT)) {
			life->zeroing =
				(struct tt_range_change){.task = {.volume = volume, .done = zeroed},
							 .kind = TT_RANGE_FORGET};
			tt_engine_submit(life->engine, &g_tt_range_change, &life->zeroing.task);
		}
	}
	return rc;
}

static int
start_background_work(void *arg)
{
	struct tt_lifecycle *life = arg;

	tt_resume(&life->engine->history.store.pauses, TT_PAUSE_LOADING);
	return 0;
}

static const struct tt_step *const g_steps = TT_STEPS(
	TT_STEP(erase_label), TT_STEP(check_size), TT_STEP_WITH_CLEAN_UP(recover, free_tables),
	TT_STEP_WITH_CLEAN_UP(start_engine, record_the_close), TT_STEP(upgrade),
	TT_STEP_WITH_CLEAN_UP(record_the_load, drain), TT_STEP(flush),
	TT_STEP(zero_transient_ranges), TT_STEP(start_background_work));

void
tt_lifecycle_create(struct tt_lifecycle *life, struct tt_env *env,
		    const struct tt_blueprint *blueprint)
{
	tt_lifecycle_load(life, env,
			  &(struct tt_superblock){
				  .uuid = blueprint->uuid,
				  .version = TT_FORMAT_VERSION,
				  .features = blueprint->key.is_on ? TT_FEATURE_HISTORY_KEY : 0,
				  .geometry = blueprint->geometry,
				  .key = blueprint->key},
			  TT_LOAD_WRITABLE);
	life->is_new = true;
	life->blueprint = *blueprint;
	tt_label_start(&life->label, env, TT_LABEL_ERASE);
}

void
tt_lifecycle_load(struct tt_lifecycle *life, struct tt_env *env, const struct tt_superblock *super,
		  enum tt_load_mode mode)
{
	*life = (struct tt_lifecycle){
		.env = env,
		.steps = tt_steps(g_steps, life),
		.super = *super,
		.mode = mode,
		.limit = TT_WHOLE_JOURNAL,
	};
}

int
tt_lifecycle_open(struct tt_lifecycle *life)
{
	int rc = tt_steps_run(&life->steps);

	return tt_is_pending(rc) ? -EINPROGRESS : rc;
}

int
tt_lifecycle_close(struct tt_lifecycle *life)
{
	return tt_steps_unwind(&life->steps) ? life->close_status : -EINPROGRESS;
}

void
tt_lifecycle_abandon(struct tt_lifecycle *life)
{
	life->env->free_buffer(life->env, life->label.buffer);
	life->label.buffer = NULL;
	free_engine(life);
}
