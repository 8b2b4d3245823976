/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/purge.h"

#include "ops/tasks.h"
#include "records/outbound_records.h"

/* In random memory accesses. */
#define VERSION_WORK 4U

int
tt_purged_error(const struct tt_volume *volume, uint64_t page, const struct tt_when *when,
		struct tt_error *error)
{
	return tt_fail(
		error, -ENODATA,
		"%s needs lba %" PRIu64
		" of %s, whose data at that point was purged. Choose another point or range, or give purged \"zero\" where the call takes it",
		when->label, page * tt_volume_page_blocks(volume), volume->name);
}

static void
move_to(struct tt_purge *purge, const struct tt_volume *volume, uint64_t page)
{
	purge->cursor = (struct tt_cursor){.volume = volume, .page = page};
}

/* A step's result. What the index has lost could be the very data that is to go. */
static int
next_version(struct tt_purge *purge, uint32_t work, struct tt_version *version)
{
	struct tt_history *history = purge->task.history;
	int rc;

	history->cache.reads_ahead = true;
	rc = work < history->store.env->slice ? tt_cursor_next_version(&purge->cursor, version) :
						-EINPROGRESS;
	history->cache.reads_ahead = false;
	return rc == 0 || rc == -EINPROGRESS ?
		       rc :
		       tt_index_error(purge->cursor.volume, purge->cursor.page, &purge->task.error);
}

static bool
is_in_range(const struct tt_purge *purge)
{
	return purge->cursor.page - purge->doom.page < purge->doom.count;
}

static bool
is_doomed(const struct tt_purge *purge, const struct tt_version *version)
{
	return tt_form_has_data(version->content.form) &&
	       tt_doom_takes(&purge->doom, purge->cursor.page, version->seq, version->end);
}

static uint64_t
slot_key(const struct tt_content *content)
{
	return content->form == TT_LEGACY ?
		       content->id << 1 :
		       (content->id << 8 | (content->extra >> 32 & UINT8_MAX)) << 1 | 1;
}

static bool
is_shared(const struct tt_purge *purge, const struct tt_content *content)
{
	const uint64_t *word;
	uint64_t key;

	if (content->form != TT_RAW) {
		return tt_form_has_data(content->form) &&
		       tt_key_set_from(&purge->shared_slots, slot_key(content), &key) &&
		       key == slot_key(content);
	}
	word = content->id / 64 < purge->shared.capacity ?
		       tt_sparse_find(&purge->shared, content->id / 64) :
		       NULL;
	return word != NULL && tt_bit(word, content->id % 64);
}

static void
note_if_shared(struct tt_purge *purge, const struct tt_content *content)
{
	if (content->form == TT_RAW && content->id / 64 < purge->shared.capacity &&
	    tt_content_count(&purge->task.history->store.contents, content->id, TT_HOLDERS) > 1) {
		tt_bit_set(tt_sparse_ensure(&purge->shared, content->id / 64), content->id % 64,
			   true);
		purge->any_shared = true;
	} else if (content->form != TT_RAW &&
		   (content->form == TT_LEGACY || tt_volume_is_lent(content->volume, false)) &&
		   !is_shared(purge, content)) {
		tt_key_set_add(&purge->shared_slots, slot_key(content));
		purge->any_shared = true;
	}
}

int
tt_no_request_error(const struct tt_volume *volume, uint64_t serial, struct tt_error *error)
{
	return tt_fail(error, -ENOENT,
		       "request %" PRIu64
		       " is no purge that waits in %s. tt_replica_status lists those",
		       serial, volume->name);
}

static int
take_request(struct tt_purge *purge)
{
	const struct tt_volume *volume = purge->task.volume;
	const struct tt_purge_note *request =
		tt_purge_note_find(&volume->purge_requests, purge->request);

	if (request == NULL) {
		return tt_no_request_error(volume, purge->request, &purge->task.error);
	}
	purge->doom = request->doom;
	purge->offset = purge->doom.page << volume->history->page_shift;
	purge->length = purge->doom.count << volume->history->page_shift;
	move_to(purge, volume, purge->doom.page);
	return 0;
}

static int
resolve(void *arg)
{
	struct tt_purge *purge = arg;
	struct tt_task *task = &purge->task;
	unsigned int reach = TT_OR_PINNED | TT_OR_GUARDED;
	struct tt_point since = {0}, until = {0};
	struct tt_extent extent;
	int rc = tt_protection_check_erasure(task->tasks->space, "purge", &task->error);

	if (rc == 0 && purge->request != 0) {
		return take_request(purge);
	}
	if (rc == 0 && purge->since.label[0] != '\0') {
		rc = tt_point_resolve(task->volume, &purge->since, reach | TT_OR_CREATION, &since,
				      &task->error);
	}
	rc = rc != 0 ? rc :
		       tt_point_resolve(task->volume, &purge->until, reach, &until, &task->error);
	rc = rc != 0 ? rc :
		       tt_period_check(&purge->since, since, &purge->until, until, &task->error);
	if (rc != 0) {
		return rc;
	}
	extent = tt_extent_of(purge->offset, purge->length, task->history->page_shift);
	purge->doom = (struct tt_doom){extent.page, extent.count, since.seq, until.seq,
				       task->volume->replica.is_replica ?
					       task->volume->replica.last.point.seq :
					       task->history->seq};
	move_to(purge, purge->task.volume, extent.page);
	return 0;
}

/* Only a layer's rows can be purged. A fill that is stuck would read the purged pages as zeros. */
static int
await_seal(void *arg)
{
	struct tt_purge *purge = arg;
	struct tt_task *task = &purge->task;

	if (purge->dry_run || task->history->store.failed) {
		return 0;
	}
	return tt_volume_is_lent(task->volume, true) ?
		       tt_task_stuck_error(task) :
		       tt_task_await_seals(task, task->volume, purge->doom.ended);
}

/* An edit that has been sent may still move rows, or give them other forms. */
static int
hold_still(void *arg)
{
	struct tt_purge *purge = arg;
	struct tt_store *store = &purge->task.history->store;

	if (purge->pins == NULL) {
		purge->pins = tt_must_alloc(TT_MAX_PINS / 8);
		tt_sparse_init(&purge->shared, sizeof(uint64_t),
			       (store->contents.next_extent << store->contents.shape.extent_shift) /
					       64 +
				       1);
		tt_pause(&store->pauses, TT_PAUSE_PURGE);
	}
	return tt_is_paused(&store->pauses, TT_WORK_SHARING) ? -EAGAIN : 0;
}

static int
let_go(void *arg)
{
	struct tt_purge *purge = arg;
	uint32_t budget = UINT32_MAX;

	free(purge->pins);
	tt_sparse_fini(&purge->shared);
	tt_key_set_shrink(&purge->shared_slots, &budget);
	tt_resume(&purge->task.history->store.pauses, TT_PAUSE_PURGE);
	return 0;
}

static void
add_survivor(struct tt_purge *purge, const struct tt_volume *volume, enum tt_survival how)
{
	uint64_t blocks = tt_volume_page_blocks(volume), lba = purge->cursor.page * blocks;
	struct tt_survivor *survivor;

	for (uint32_t i = purge->survivor_count; i-- > 0;) {
		survivor = &purge->survivors[i];
		if (survivor->how == how && lba >= survivor->lba &&
		    lba <= survivor->lba + survivor->count &&
		    strcmp(survivor->volume, volume->name) == 0) {
			survivor->count = spdk_max(survivor->count, lba + blocks - survivor->lba);
			return;
		}
	}
	/*
	 * Live survivors are expected, so they get at most half of the list. The rest is for
	 * copies.
	 */
	if (purge->survivor_count >=
	    (how == TT_SURVIVES_LIVE ? TT_MAX_SURVIVORS / 2 : TT_MAX_SURVIVORS)) {
		purge->more_survivors = true;
		return;
	}
	survivor = &purge->survivors[purge->survivor_count++];
	*survivor = (struct tt_survivor){.lba = lba, .count = blocks, .how = how};
	memcpy(survivor->volume, volume->name, sizeof(survivor->volume));
}

static void
count_version(struct tt_purge *purge, const struct tt_version *version)
{

	const struct tt_pins *pins = &purge->task.volume->pins;

	purge->versions++;
	for (uint32_t i = tt_pins_seek(pins, version->seq);
	     i < pins->count && pins->entries[i].point.seq < version->end; i++) {
		tt_bit_set(purge->pins, i, true);
	}
	note_if_shared(purge, &version->content);
}

static int
count(void *arg)
{
	struct tt_purge *purge = arg;
	const struct tt_volume *volume = purge->task.volume;

	for (uint32_t work = 0; is_in_range(purge); work += VERSION_WORK) {
		struct tt_version version;
		int rc = next_version(purge, work, &version);

		if (rc != 0) {
			return rc;
		}
		if (version.content.form == TT_LOST && version.seq != 0) {
			return tt_index_error(volume, purge->cursor.page, &purge->task.error);
		}
		if (is_doomed(purge, &version)) {
			count_version(purge, &version);
		} else if (version.end == 0 && tt_form_has_data(version.content.form)) {
			add_survivor(purge, volume, TT_SURVIVES_LIVE);
		}
	}
	purge->snapshots = tt_must_alloc((volume->pins.count + 1) * sizeof(*purge->snapshots));
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		if (tt_bit(purge->pins, i) && volume->pins.entries[i].kind == TT_PIN_SNAPSHOT) {
			memcpy(purge->snapshots[purge->snapshot_count++],
			       volume->pins.entries[i].name, TT_NAME_SIZE);
		}
	}
	move_to(purge, NULL, 0);
	return 0;
}

static int
trace(void *arg)
{
	struct tt_purge *purge = arg;
	const struct tt_history *history = purge->task.history;

	for (uint32_t work = 0; purge->any_shared && purge->volume < TT_MAX_VOLUMES;
	     work += VERSION_WORK) {
		const struct tt_volume *volume = history->volume_by_id[purge->volume];
		struct tt_version version;
		int rc;

		if (volume == NULL || purge->cursor.page >= tt_volume_pages(volume)) {
			purge->volume++;
			move_to(purge, NULL, 0);
			continue;
		}
		purge->cursor.volume = volume;
		rc = next_version(purge, work, &version);
		if (rc != 0) {
			return rc;
		}
		if (is_shared(purge, &version.content) &&
		    !(volume == purge->task.volume &&
		      (is_doomed(purge, &version) || (version.end == 0 && is_in_range(purge))))) {
			add_survivor(purge, volume,
				     version.end == 0 ? TT_SURVIVES_COPIED : TT_SURVIVES_IN_PAST);
		}
	}
	return 0;
}

static bool
may_have_doomed(const struct tt_doom *doom, const struct tt_group *group)
{
	return group->high > doom->after && group->low <= doom->ended && group->last >= doom->page;
}

/* False if no layer is left. */
static bool
begin_edit(struct tt_purge *purge, struct tt_editor *editor)
{
	struct tt_volume *volume = purge->task.volume;

	for (uint32_t i = 0; i < volume->layer_count; i++) {
		struct tt_table *layer = volume->layers[i];

		if (layer->serial >= purge->serial) {
			purge->key =
				layer->serial == purge->serial ? purge->key : (struct tt_key){0};
			purge->key = purge->key.page < purge->doom.page ?
					     (struct tt_key){purge->doom.page, 0} :
					     purge->key;
			purge->serial = layer->serial;
			purge->group = tt_table_find_group(layer, purge->key);
			tt_sieve_begin(&purge->sieve, tt_editor_begin(editor, volume),
				       TT_FIRST_LAYER + i, &purge->doom);
			return true;
		}
	}
	return false;
}

static int
sieve_layer(struct tt_purge *purge)
{
	struct tt_sieve *sieve = &purge->sieve;
	const struct tt_table *layer = sieve->rewriter->table;
	bool is_over;

	for (; !(is_over = purge->group == layer->count ||
			   layer->groups[purge->group]->blocks[0].page >=
				   purge->doom.page + purge->doom.count) &&
	       !sieve->has_stopped && (sieve->is_read || !tt_edit_is_full(sieve->edit));
	     purge->group++) {
		int rc = may_have_doomed(&purge->doom, layer->groups[purge->group]) ?
				 tt_sieve_group(sieve, purge->group, false) :
				 0;

		if (rc != 0) {
			return rc;
		}
	}
	tt_rewriter_finish(sieve->rewriter);
	sieve->edit->effects.flags |=
		tt_effects_are_none(&sieve->edit->effects) ? 0 : TT_EFFECT_PURGES;
	purge->key = sieve->has_stopped ? sieve->stop :
		     is_over		? (struct tt_key){0} :
					  tt_group_key(layer->groups[purge->group], 0);
	purge->serial += is_over && !sieve->has_stopped;
	return 0;
}

/* Pending until all the edits are committed. */
static int
edit_layers(struct tt_purge *purge, struct tt_editor *editor)
{
	int rc = -EINPROGRESS;

	if (purge->turn == TT_PURGE_AWAITS_TURN) {
		if (!tt_editor_take(editor, purge)) {
			return tt_scheduler_is_stuck(purge->task.tasks->space) &&
					       tt_editor_is_still(editor) ?
				       -ENOSPC :
				       -EAGAIN;
		}
		if (!begin_edit(purge, editor)) {
			tt_editor_drop(editor);
			return 0;
		}
		purge->turn = TT_PURGE_SIEVES;
	}
	if (purge->turn == TT_PURGE_SIEVES && (rc = sieve_layer(purge)) == 0) {
		purge->turn = TT_PURGE_COMMITS;
	}
	rc = purge->turn == TT_PURGE_COMMITS ? tt_editor_commit(editor) : rc;
	if (rc != -EINPROGRESS) {
		tt_editor_drop(editor);
		purge->turn = TT_PURGE_AWAITS_TURN;
	}
	return rc == 0 ? -EINPROGRESS : rc;
}

static int
erase(void *arg)
{
	struct tt_purge *purge = arg;
	struct tt_task *task = &purge->task;
	uint8_t body[1];
	int rc = 0;

	if (purge->dry_run) {
		return 0;
	}
	if (!tt_audit(task, TT_AUDIT_PURGE,
		      "%" PRIu64 " versions in %" PRIu64 " blocks from lba %" PRIu64,
		      purge->versions, purge->length / task->volume->block_size,
		      purge->offset / task->volume->block_size)) {
		return -EINPROGRESS;
	}
	if (!task->history->store.failed || purge->turn != TT_PURGE_AWAITS_TURN) {
		rc = edit_layers(purge, task->tasks->space->editor);
	}
	if (rc != 0 && (tt_is_pending(rc) || !task->history->store.failed)) {
		return tt_is_pending(rc) ? rc :
		       rc == -ENOSPC	 ? tt_task_stuck_error(task) :
				       tt_index_error(task->volume, purge->key.page, &task->error);
	}
	/* Even a purge that found no version scrubs what had expired before it. */
	return tt_task_log(task, TT_RECORD_PURGE_END, body, &(struct tt_encoder){body, body});
}

/* Even if it found no version, since a follower may keep more than this store does. */
static int
note_for_followers(void *arg)
{
	struct tt_purge *purge = arg;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	tt_encode_purge_note(&out, purge->task.volume, purge->request, false, &purge->doom);
	return purge->dry_run || purge->task.log_stage == TT_LOG_FAILED ?
		       0 :
		       tt_task_log(&purge->task, TT_RECORD_PURGE_NOTE, body, &out);
}

/* What a fill is about to share must be shared first, or it would be purged there too. */
static bool
is_ready(struct tt_task *task)
{
	return task->history->unsealed.bulk_changes == 0 ||
	       tt_scheduler_is_stuck(task->tasks->space);
}

static bool
is_over(const struct tt_task *task)
{
	return task->tasks->space->erasure == TT_ERASURE_NONE;
}

static void
report(struct tt_task *task)
{
	struct tt_purge *purge = SPDK_CONTAINEROF(task, struct tt_purge, task);

	purge->may_miss_survivors =
		purge->versions > 0 && task->history->store.super.key.name[0] != '\0';
	purge->is_scrubbed = !purge->dry_run && is_over(task);
}

const struct tt_task_type g_tt_purge = {
	.steps = TT_STEPS(TT_STEP(resolve), TT_STEP(await_seal),
			  TT_STEP_WITH_CLEAN_UP(hold_still, let_go), TT_STEP(count), TT_STEP(trace),
			  TT_STEP(erase), TT_STEP(note_for_followers)),
	.is_ready = is_ready,
	.is_over = is_over,
	.report = report,
};
