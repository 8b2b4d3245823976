/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/purge.h"

#include "history/history.h"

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

bool
tt_purge_apply(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);

	while (volume != NULL && tt_decoder_left(in) > 0) {
		uint64_t page = tt_get(in, 5), seq = tt_get(in, 6);

		if (page >= tt_volume_pages(volume) || !tt_versions_purge(volume, page, seq)) {
			return false;
		}
		history->store.checkpoint.work++;
	}
	tt_sanitizer_note_purge(history);
	return volume != NULL;
}

static void
rewind_walk(struct tt_purge *purge, uint64_t page)
{
	purge->page = page;
	purge->seq = 0;
}

/* The next version of the walk, or NULL if it has only stepped on. *end is 0 for a live one. */
static const struct tt_version *
walk(struct tt_purge *purge, const struct tt_volume *volume, uint64_t *end)
{
	uint32_t id = tt_versions_after(volume, purge->page, purge->seq), next;

	if (id == 0) {
		rewind_walk(purge, tt_table_next(&volume->pages, purge->page));
		return NULL;
	}
	next = tt_versions_next(volume, purge->page, id);
	*end = next == 0 ? 0 : tt_version_seq(tt_version(volume->history, next));
	purge->seq = tt_version_seq(tt_version(volume->history, id));
	return tt_version(volume->history, id);
}

static bool
is_in_range(const struct tt_purge *purge)
{
	return purge->page >= purge->extent.page &&
	       purge->page < purge->extent.page + purge->extent.count;
}

static bool
is_doomed(const struct tt_purge *purge, const struct tt_version *version, uint64_t end)
{
	return tt_content_has_data(version->content) && end != 0 && end <= purge->ended &&
	       purge->seq > purge->after && purge->seq <= purge->through && is_in_range(purge);
}

static int
resolve(struct tt_purge *purge)
{
	struct tt_task *task = &purge->task;
	unsigned int reach = TT_OR_PINNED | TT_OR_GUARDED;
	struct tt_point since = {0}, until;

	if (tt_protection_check_erasure(task->history, "purge", &task->error) != 0 ||
	    (purge->since.label[0] != '\0' &&
	     tt_point_resolve(task->volume, &purge->since, reach | TT_OR_CREATION, &since,
			      &task->error) != 0) ||
	    tt_point_resolve(task->volume, &purge->until, reach, &until, &task->error) != 0 ||
	    tt_period_check(&purge->since, since, &purge->until, until, &task->error) != 0) {
		return task->error.code;
	}
	purge->extent = tt_extent_of(purge->offset, purge->length, task->history->page_shift);
	purge->after = since.seq;
	purge->through = until.seq;
	purge->ended = task->history->seq;
	purge->pins = tt_must_alloc(TT_MAX_PINS / 8);
	purge->shared = tt_must_map(SHARED_SIZE);
	rewind_walk(purge, purge->extent.page);
	return 0;
}

static void
add_survivor(struct tt_purge *purge, const struct tt_volume *volume, enum tt_survival how)
{
	uint64_t blocks = tt_volume_page_blocks(volume), lba = purge->page * blocks;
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
	/* What is still live must not crowd out the places that nobody expects. */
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
count_version(struct tt_purge *purge, const struct tt_version *version, uint64_t end)
{
	const struct tt_contents *contents = &purge->task.history->store.contents;
	const struct tt_pins *pins = &purge->task.volume->pins;

	purge->versions++;
	for (uint32_t i = tt_pins_seek(pins, purge->seq);
	     i < pins->count && pins->entries[i].point.seq < end; i++) {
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
count(struct tt_purge *purge)
{
	const struct tt_volume *volume = purge->task.volume;

	for (uint32_t work = 0; is_in_range(purge); work += VERSION_WORK) {
		const struct tt_version *version;
		uint64_t end;

		if (work >= volume->history->store.env->slice) {
			return -EINPROGRESS;
		}
		version = walk(purge, volume, &end);
		if (version != NULL && is_doomed(purge, version, end)) {
			count_version(purge, version, end);
		} else if (version != NULL && end == 0 && tt_content_has_data(version->content)) {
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
	rewind_walk(purge, 0);
	return 0;
}

static int
trace(struct tt_purge *purge)
{
	const struct tt_history *history = purge->task.history;

	for (uint32_t work = 0; purge->any_shared && purge->volume < TT_MAX_VOLUMES;
	     work += VERSION_WORK) {
		const struct tt_volume *volume = history->volume_by_id[purge->volume];
		const struct tt_version *version;
		uint64_t end;

		if (work >= history->store.env->slice) {
			return -EINPROGRESS;
		}
		if (volume == NULL || purge->page >= tt_volume_pages(volume)) {
			purge->volume++;
			rewind_walk(purge, 0);
			continue;
		}
		version = walk(purge, volume, &end);
		if (version != NULL && tt_content_has_data(version->content) &&
		    tt_bit(purge->shared, version->content) &&
		    !(volume == purge->task.volume &&
		      (is_doomed(purge, version, end) || (end == 0 && is_in_range(purge))))) {
			add_survivor(purge, volume,
				     end == 0 ? TT_SURVIVES_COPIED : TT_SURVIVES_IN_PAST);
		}
	}
	rewind_walk(purge, purge->extent.page);
	return 0;
}

static void
committed(struct tt_commit *commit, int status)
{
	struct tt_purge *purge = SPDK_CONTAINEROF(commit, struct tt_purge, commit);

	purge->committing = false;
	purge->task.history->retention.reclaiming--;
}

/* Like expiry, it frees contents, which a checkpoint must not see. */
static void
send_batch(struct tt_purge *purge)
{
	struct tt_history *history = purge->task.history;

	purge->commit = (struct tt_commit){.type = TT_RECORD_PURGE,
					   .stream = TT_STREAM_GUEST,
					   .work = TT_PURGE_BATCH * VERSION_WORK,
					   .done = committed};
	tt_commit_set_body(&purge->commit, purge->body, &purge->out);
	if (history->store.checkpoint.stage != TT_CHECKPOINT_SAVING &&
	    !tt_checkpoint_is_due(&history->store) &&
	    tt_record_try_append(history, &purge->commit)) {
		purge->committing = true;
		purge->out.next = NULL;
		history->retention.reclaiming++;
	}
}

static int
erase(struct tt_purge *purge)
{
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
		const struct tt_version *version;
		uint64_t end;

		if (work >= task->history->store.env->slice) {
			return -EINPROGRESS;
		}
		version = walk(purge, task->volume, &end);
		if (version != NULL && is_doomed(purge, version, end)) {
			tt_put(&purge->out, purge->page, 5);
			tt_put(&purge->out, purge->seq, 6);
		}
	}
	if (purge->out.next > purge->body + 2 && !task->history->store.failed) {
		send_batch(purge);
		return -EINPROGRESS;
	}
	/* Even an empty one has what expired earlier scrubbed. */
	return tt_task_log(task, TT_RECORD_PURGE_END, purge->body,
			   &(struct tt_encoder){purge->body, purge->body});
}

static int
step(struct tt_task *task)
{
	static int (*const stages[])(struct tt_purge * purge) = {
		[TT_PURGING_RESOLVING] = resolve,
		[TT_PURGING_COUNTING] = count,
		[TT_PURGING_TRACING] = trace,
		[TT_PURGING_ERASING] = erase,
	};
	struct tt_purge *purge = SPDK_CONTAINEROF(task, struct tt_purge, task);
	int rc = stages[purge->stage](purge);

	if (rc == 0 && purge->stage != TT_PURGING_ERASING) {
		purge->stage++;
		return -EINPROGRESS;
	}
	return rc;
}

static void
clean_up(struct tt_task *task)
{
	struct tt_purge *purge = SPDK_CONTAINEROF(task, struct tt_purge, task);

	free(purge->pins);
	if (purge->shared != NULL) {
		munmap(purge->shared, SHARED_SIZE);
	}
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
	return task->history->sanitizer.purge == TT_PURGE_NONE;
}

void
tt_purge_submit(struct tt_purge *purge)
{
	purge->task.is_ready = is_ready;
	purge->task.is_over = is_over;
	purge->task.clean_up = clean_up;
	tt_task_submit(&purge->task, step);
}
