/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/purge.h"

#include "ops/tasks.h"

#define SHARED_SIZE ((UINT64_C(1) << 32) / 8)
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

/* False if this poll's work is used up, or the index cannot answer yet. */
static bool
next_version(struct tt_purge *purge, uint32_t work, struct tt_version_info *version)
{
	return work < purge->task.history->store.env->slice &&
	       tt_cursor_next_version(&purge->cursor, version) == 0;
}

static bool
is_in_range(const struct tt_purge *purge)
{
	return purge->cursor.page >= purge->extent.page &&
	       purge->cursor.page < purge->extent.page + purge->extent.count;
}

static bool
is_doomed(const struct tt_purge *purge, const struct tt_version_info *version)
{
	return tt_content_has_data(version->content) && version->next_seq != 0 &&
	       version->next_seq <= purge->ended && version->seq > purge->after &&
	       version->seq <= purge->through && is_in_range(purge);
}

static int
resolve(void *arg)
{
	struct tt_purge *purge = arg;
	struct tt_task *task = &purge->task;
	unsigned int reach = TT_OR_PINNED | TT_OR_GUARDED;
	struct tt_point since = {0}, until = {0};
	int rc = tt_protection_check_erasure(task->tasks->space, "purge", &task->error);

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
	purge->extent = tt_extent_of(purge->offset, purge->length, task->history->page_shift);
	purge->after = since.seq;
	purge->through = until.seq;
	purge->ended = task->history->seq;
	purge->pins = tt_must_alloc(TT_MAX_PINS / 8);
	purge->shared = tt_must_map(SHARED_SIZE);
	move_to(purge, purge->task.volume, purge->extent.page);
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
count_version(struct tt_purge *purge, const struct tt_version_info *version)
{
	const struct tt_contents *contents = &purge->task.history->store.contents;
	const struct tt_pins *pins = &purge->task.volume->pins;

	purge->versions++;
	for (uint32_t i = tt_pins_seek(pins, version->seq);
	     i < pins->count && pins->entries[i].point.seq < version->next_seq; i++) {
		tt_bit_set(purge->pins, i, true);
	}
	if (tt_content_holders(contents, version->content, TT_PRESENT) +
		    tt_content_holders(contents, version->content, TT_PAST) >
	    1) {
		tt_bit_set(purge->shared, version->content, true);
		purge->any_shared = true;
	}
}

static int
count(void *arg)
{
	struct tt_purge *purge = arg;
	const struct tt_volume *volume = purge->task.volume;

	for (uint32_t work = 0; is_in_range(purge); work += VERSION_WORK) {
		struct tt_version_info version;

		if (!next_version(purge, work, &version)) {
			return -EINPROGRESS;
		}
		if (is_doomed(purge, &version)) {
			count_version(purge, &version);
		} else if (version.next_seq == 0 && tt_content_has_data(version.content)) {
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
		struct tt_version_info version;

		if (volume == NULL || purge->cursor.page >= tt_volume_pages(volume)) {
			purge->volume++;
			move_to(purge, NULL, 0);
			continue;
		}
		purge->cursor.volume = volume;
		if (!next_version(purge, work, &version)) {
			return -EINPROGRESS;
		}
		if (tt_content_has_data(version.content) &&
		    tt_bit(purge->shared, version.content) &&
		    !(volume == purge->task.volume &&
		      (is_doomed(purge, &version) ||
		       (version.next_seq == 0 && is_in_range(purge))))) {
			add_survivor(purge, volume,
				     version.next_seq == 0 ? TT_SURVIVES_COPIED :
							     TT_SURVIVES_IN_PAST);
		}
	}
	move_to(purge, purge->task.volume, purge->extent.page);
	return 0;
}

static void
committed(struct tt_commit *commit, int status)
{
	struct tt_purge *purge = SPDK_CONTAINEROF(commit, struct tt_purge, commit);

	purge->committing = false;
	tt_resume(&purge->task.history->store.pauses, TT_PAUSE_FREEING_IN_FLIGHT);
}

static void
send_batch(struct tt_purge *purge)
{
	struct tt_history *history = purge->task.history;

	purge->commit = (struct tt_commit){.type = TT_RECORD_PURGE,
					   .stream = TT_STREAM_GUEST,
					   .work = TT_PURGE_BATCH * VERSION_WORK,
					   .done = committed};
	tt_commit_set_body(&purge->commit, purge->body, &purge->out);
	if (!tt_is_paused(&history->store.pauses, TT_WORK_FREEING) &&
	    tt_record_try_append(history, &purge->commit)) {
		purge->committing = true;
		purge->out.next = NULL;
		tt_pause(&history->store.pauses, TT_PAUSE_FREEING_IN_FLIGHT);
	}
}

static int
erase(void *arg)
{
	struct tt_purge *purge = arg;
	struct tt_task *task = &purge->task;

	if (purge->dry_run) {
		return 0;
	}
	if (purge->committing ||
	    !tt_audit(task, TT_AUDIT_PURGE,
		      "%" PRIu64 " versions in %" PRIu64 " blocks from lba %" PRIu64,
		      purge->versions, purge->length / task->volume->block_size,
		      purge->offset / task->volume->block_size)) {
		return -EINPROGRESS;
	}
	if (purge->out.next == NULL) {
		purge->out = tt_encoder(purge->body, sizeof(purge->body));
		tt_put(&purge->out, task->volume->id, 2);
	}
	for (uint32_t work = 0; is_in_range(purge) && tt_encoder_room(&purge->out) > 0;
	     work += VERSION_WORK) {
		struct tt_version_info version;

		if (!next_version(purge, work, &version)) {
			return -EINPROGRESS;
		}
		if (is_doomed(purge, &version)) {
			tt_put(&purge->out, purge->cursor.page, 5);
			tt_put(&purge->out, version.seq, 6);
		}
	}
	if (purge->out.next > purge->body + 2 && !task->history->store.failed) {
		send_batch(purge);
		return -EINPROGRESS;
	}
	/* Even a purge that found no version scrubs what had expired before it. */
	return tt_task_log(task, TT_RECORD_PURGE_END, purge->body,
			   &(struct tt_encoder){purge->body, purge->body});
}

static int
free_bitmaps(void *arg)
{
	struct tt_purge *purge = arg;

	free(purge->pins);
	if (purge->shared != NULL) {
		munmap(purge->shared, SHARED_SIZE);
	}
	return 0;
}

/* A clone must have versions of its own first, or its present would be purged too. */
static bool
is_ready(const struct tt_task *task)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &task->history->volumes, link) {
		if (volume->origin != NULL && !volume->deleted) {
			return task->history->store.failed;
		}
	}
	return true;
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

	purge->is_scrubbed = !purge->dry_run && is_over(task);
}

const struct tt_task_type g_tt_purge = {
	.steps = TT_STEPS(TT_STEP_WITH_CLEAN_UP(resolve, free_bitmaps), TT_STEP(count),
			  TT_STEP(trace), TT_STEP(erase)),
	.is_ready = is_ready,
	.is_over = is_over,
	.report = report,
};
