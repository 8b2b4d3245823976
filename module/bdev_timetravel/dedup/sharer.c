/* SPDX-License-Identifier: BSD-3-Clause */

#include "dedup/sharer.h"

#include "dedup/originals.h"
#include "space/space.h"
#include "upkeep/rewriter.h"

/* In random memory accesses. */
#define MATCH_WORK 3U

static bool
has_one_holder(const struct tt_history *history, const struct tt_match *match)
{
	return tt_content_count(&history->store.contents, match->duplicate, TT_HOLDERS) == 1;
}

static void
note_holders_known(struct tt_sharer *sharer)
{
	sharer->seq = sharer->space->history->seq;
	sharer->sharings = sharer->space->records->sharings;
}

static int
take_turn(void *arg)
{
	struct tt_sharer *sharer = arg;
	struct tt_space *space = sharer->space;
	struct tt_volume *volume = space->history->volume_by_id[sharer->matches->volume];

	if (volume == NULL || volume->deleted) {
		return -ENOENT;
	}
	if (space->history->unsealed.bulk_changes > 0) {
		return tt_scheduler_is_stuck(space) ? -EBUSY : -EAGAIN;
	}
	if (!tt_editor_take(space->editor, sharer)) {
		return -EAGAIN;
	}
	sharer->edit = tt_editor_begin(space->editor, volume);
	sharer->rewriter = tt_rewriter_start(sharer->edit, 0, TT_TABLE_MAP);
	note_holders_known(sharer);
	sharer->next = sharer->first;
	sharer->shared = 0;
	return 0;
}

static int
end_turn(void *arg)
{
	struct tt_sharer *sharer = arg;

	tt_pause_while(&sharer->space->history->store.pauses, TT_PAUSE_EDIT_AWAITS_COPIES, false);
	if (sharer->space->editor->user == sharer) {
		tt_editor_drop(sharer->space->editor);
	}
	return 0;
}

/* An edit that is full still takes what belongs in the group at hand. */
static bool
has_room_for(const struct tt_sharer *sharer, const struct tt_match *match)
{
	const struct tt_rewriter *map = sharer->rewriter;

	return !tt_edit_is_full(sharer->edit) ||
	       (map->in_count > 0 && match->page <= map->in[map->in_count - 1].page);
}

/* The map may have changed since the match was found. */
static int
change_row(struct tt_sharer *sharer, struct tt_match *match)
{
	const struct tt_history *history = sharer->space->history;
	struct tt_rewriter *map = sharer->rewriter;
	struct tt_row *row;
	int rc;

	match->is_equal &=
		has_one_holder(history, match) && tt_original_is_usable(history, match->original);
	if (!match->is_equal) {
		return 0;
	}
	rc = tt_rewriter_seek(map, (struct tt_key){match->page, TT_MAX_SEQ});
	if (rc != 0) {
		return rc;
	}
	row = map->out_count > 0 ? &map->out[map->out_count - 1] : NULL;
	match->is_equal =
		row != NULL && tt_row_form(row) == TT_RAW && row->content == match->duplicate;
	if (match->is_equal) {
		row->content = match->original;
		tt_effects_recount(&sharer->edit->effects, TT_HOLD_LIVE, match->original, 0);
		sharer->shared++;
	}
	return 0;
}

static int
change_rows(void *arg)
{
	struct tt_sharer *sharer = arg;

	for (; sharer->next < sharer->matches->count; sharer->next++) {
		struct tt_match *match = &sharer->matches->list[sharer->next];
		int rc;

		if (!has_room_for(sharer, match)) {
			break;
		}
		rc = tt_edit_must_yield(sharer->edit) ? -EINPROGRESS : change_row(sharer, match);
		if (rc == -EINPROGRESS) {
			return rc;
		}
		if (rc != 0) {
			match->is_equal = false;
			sharer->report->unreadable++;
		}
		sharer->edit->work += MATCH_WORK;
	}
	return 0;
}

/* The releases follow all the holds, since the ids of each lie close together. */
static int
finish_edit(void *arg)
{
	struct tt_sharer *sharer = arg;

	for (uint32_t i = sharer->first; i < sharer->next; i++) {
		const struct tt_match *match = &sharer->matches->list[i];

		if (match->is_equal) {
			tt_effects_recount(&sharer->edit->effects, TT_RELEASE_LIVE,
					   match->duplicate, match->crc);
		}
	}
	if (sharer->shared > 0) {
		tt_rewriter_finish(sharer->rewriter);
		sharer->edit->effects.flags = TT_EFFECT_DEDUPLICATES;
	}
	return 0;
}

/* Whether a copy or a task has shared one of the duplicates. None may be under way. */
static bool
finds_new_holders(struct tt_sharer *sharer)
{
	const struct tt_space *space = sharer->space;

	if (sharer->edit->volume->last_copy <= sharer->seq &&
	    space->records->sharings == sharer->sharings) {
		return false;
	}
	note_holders_known(sharer);
	for (uint32_t i = sharer->first; i < sharer->next; i++) {
		const struct tt_match *match = &sharer->matches->list[i];

		if (match->is_equal && !has_one_holder(space->history, match)) {
			return true;
		}
	}
	return false;
}

static int
commit(void *arg)
{
	struct tt_sharer *sharer = arg;
	struct tt_editor *editor = sharer->space->editor;
	struct tt_history *history = editor->history;
	bool awaits_copies;

	if (sharer->shared == 0) {
		return 0;
	}
	if (editor->is_sent) {
		return tt_editor_commit(editor);
	}
	awaits_copies = sharer->edit->volume->last_copy > history->seq;
	tt_pause_while(&history->store.pauses, TT_PAUSE_EDIT_AWAITS_COPIES, awaits_copies);
	/* The task may be waiting for another edit. */
	if (history->store.pauses.counts[TT_PAUSE_TASK] > 0) {
		return editor->next_user != NULL ? -ECANCELED : -EAGAIN;
	}
	if (awaits_copies) {
		return -EAGAIN;
	}
	if (history->unsealed.bulk_changes > 0 || finds_new_holders(sharer)) {
		return -ECANCELED;
	}
	return tt_editor_commit(editor);
}

static const struct tt_step *const g_steps =
	TT_STEPS(TT_STEP_WITH_CLEAN_UP(take_turn, end_turn), TT_STEP(change_rows),
		 TT_STEP(finish_edit), TT_STEP(commit));

void
tt_sharer_begin(struct tt_sharer *sharer, struct tt_space *space, struct tt_matches *matches,
		struct tt_dedup_report *report)
{
	*sharer = (struct tt_sharer){.space = space,
				     .matches = matches,
				     .report = report,
				     .steps = tt_steps(g_steps, sharer)};
}

int
tt_sharer_poll(struct tt_sharer *sharer, bool stops)
{
	const struct tt_editor *editor = sharer->space->editor;
	int rc;

	if (stops && !(editor->user == sharer && editor->is_sent)) {
		return end_turn(sharer);
	}
	rc = tt_steps_run_and_unwind(&sharer->steps);
	if (rc == 0) {
		sharer->report->shared += sharer->shared;
		sharer->first = sharer->next;
	}
	if (rc == -ECANCELED || (rc == 0 && sharer->first < sharer->matches->count)) {
		sharer->steps = tt_steps(g_steps, sharer);
		return -EINPROGRESS;
	}
	return rc == -ENOENT ? 0 : rc;
}
