/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/receiving.h"

#include "replica/plugin.h"

/* Damage can keep the store from making room, and a stream must not wait for ever. */
#define PATIENCE (60 * TT_SEC)

static int
check_chunk(void *arg)
{
	struct tt_receiver *receiver = arg;
	const struct tt_chunk *chunk = receiver->chunk;

	if (tt_chunk_check(chunk, &receiver->task.error) != 0) {
		return receiver->task.error.code;
	}
	if (chunk->number != receiver->chunks_taken || receiver->is_ended ||
	    (chunk->number > 0 && chunk->stream_id != receiver->stream_id)) {
		return tt_fail(
			&receiver->task.error, -EILSEQ,
			"the stream is out of order, or mixed with another: chunk %u came in place of its chunk %u",
			chunk->number, receiver->chunks_taken);
	}
	receiver->stream_id = chunk->stream_id;
	receiver->chunks_taken++;
	receiver->items = tt_decoder(chunk->head + TT_CHUNK_HEADER_SIZE, chunk->items_size);
	receiver->data_taken = 0;
	return 0;
}

static int
take_note(struct tt_receiver *receiver)
{
	const struct tt_item *item = &receiver->item;
	struct tt_receive_member *member;
	int rc;

	if (item->member >= receiver->members.count ||
	    !(receiver->states[item->member].has_joined ||
	      (item->type == TT_ITEM_SNAPSHOT && item->seq == 0))) {
		return tt_receive_malformed(receiver, "a snapshot or a purge of no volume");
	}
	member = &receiver->states[item->member];
	if (item->type == TT_ITEM_SNAPSHOT) {
		return tt_receive_run_errand(receiver, &g_tt_snapshot_errand, item->member);
	}
	if (item->serial <= member->binding.last_purge) {
		return 0;
	}
	rc = tt_receive_run_errand(receiver, &g_tt_purge_errand, item->member);
	if (rc == 0) {
		member->binding.last_purge = item->serial;
		member->is_binding_saved = false;
	}
	return rc;
}

static int
end_stream(struct tt_receiver *receiver)
{
	uint64_t position = UINT64_MAX;

	TT_FOREACH_RECEIVED(i, receiver) {
		uint64_t since = receiver->header.members[i].since;

		position = since != 0 ? spdk_min(position, since) : position;
	}
	position = receiver->position != 0 ? receiver->position : position;
	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_receive_member *member = &receiver->states[i];

		if (member->has_joined && receiver->header.notes >= member->binding.notes) {
			member->binding.notes = receiver->header.notes;
			member->binding.noted_seq = spdk_min(position, member->position);
			member->is_binding_saved = false;
		}
	}
	receiver->is_ended = true;
	return 0;
}

static int
take_item(struct tt_receiver *receiver)
{
	switch (receiver->item.type) {
	case TT_ITEM_HEADER:
		return tt_receive_header(receiver);
	case TT_ITEM_BIRTH:
		return tt_receive_birth(receiver);
	case TT_ITEM_CHANGE:
		return tt_receive_change(receiver);
	case TT_ITEM_PART:
		return tt_receive_part(receiver);
	case TT_ITEM_DONE:
		return tt_receive_done(receiver);
	case TT_ITEM_SNAPSHOT:
	case TT_ITEM_PURGE:
		return take_note(receiver);
	case TT_ITEM_END:
		return end_stream(receiver);
	default:
		return tt_receive_pages(receiver);
	}
}

static int
next_item(struct tt_receiver *receiver)
{
	receiver->item_done = 0;
	if (!tt_item_decode(&receiver->item, &receiver->items)) {
		return tt_receive_malformed(receiver, "an item that cannot be read");
	}
	if ((receiver->item.type == TT_ITEM_HEADER) == receiver->has_header || receiver->is_ended) {
		return tt_receive_malformed(receiver, "an item before the header or after the end");
	}
	return 0;
}

static int
take_items(void *arg)
{
	struct tt_receiver *receiver = arg;

	while (receiver->item.type != 0 || tt_decoder_left(&receiver->items) > 0) {
		int rc = receiver->work >= receiver->task.history->store.env->slice ? -EINPROGRESS :
			 receiver->item.type == 0 ? next_item(receiver) :
						    0;

		rc = rc != 0 ? rc : take_item(receiver);
		if (rc != 0) {
			return rc;
		}
		receiver->item.type = 0;
		receiver->work++;
	}
	if (receiver->data_taken != receiver->chunk->data_size ||
	    receiver->is_ended != receiver->chunk->is_last || !receiver->has_header) {
		return tt_receive_malformed(receiver, "data that no item takes, or a wrong end");
	}
	return 0;
}

static int
save_bindings(void *receiver)
{
	return tt_receive_save_bindings(receiver);
}

static void
flushed(struct tt_flush *flush, int status)
{
	SPDK_CONTAINEROF(flush, struct tt_receiver, flush)->flush_stage = TT_JOB_DONE;
}

/* A failure of either turns the store read-only, which ends the job. */
static int
await_base(void *arg)
{
	struct tt_receiver *receiver = arg;

	if (receiver->logged != receiver->applied) {
		return -EAGAIN;
	}
	if (receiver->is_ended && receiver->flush_stage == TT_JOB_IDLE) {
		receiver->flush_stage = TT_JOB_RUNNING;
		receiver->flush.done = flushed;
		receiver->work++;
		tt_journal_flush(&receiver->task.history->store, &receiver->flush);
	}
	return receiver->flush_stage == TT_JOB_RUNNING ? -EAGAIN : 0;
}

static const struct tt_step *const g_steps = TT_STEPS(TT_STEP(check_chunk), TT_STEP(take_items),
						      TT_STEP(save_bindings), TT_STEP(await_base));

static bool
is_held(const struct tt_receiver *receiver)
{
	TT_FOREACH_RECEIVED(i, receiver) {
		const struct tt_volume *volume = receiver->members.volumes[i];

		if (volume->is_held || volume == receiver->task.tasks->io->writer.held_volume) {
			return true;
		}
	}
	return false;
}

static int
run_job(struct tt_receiver *receiver)
{
	struct tt_task *task = &receiver->task;
	const struct tt_history *history = task->history;
	int rc = tt_receive_find(receiver, task);

	if (rc != 0) {
		return rc;
	}
	if (history->store.failed) {
		return tt_fail(&task->error, -EROFS, "the store of %s is read-only, because %s",
			       task->volume->name, history->store.failure);
	}
	if (tt_is_paused(&history->store.pauses, TT_WORK_BACKGROUND)) {
		return tt_fail(&task->error, -ESHUTDOWN, "the store of %s is being unloaded",
			       task->volume->name);
	}
	rc = is_held(receiver) ? -EAGAIN : tt_steps_run(&receiver->steps);
	receiver->last_progress = receiver->work > 0 ? history->now : receiver->last_progress;
	if (tt_is_pending(rc) && history->now - receiver->last_progress > PATIENCE) {
		return tt_fail(&task->error, -EBUSY,
			       "the store of %s has taken nothing for %" PRIu64
			       " s. Its log may say why",
			       task->volume->name, PATIENCE / TT_SEC);
	}
	return rc;
}

/* True if there was work. The job ends only once the store has let go of all that is the
 * receiver's. */
static bool
poll_receiver(struct tt_receiver *receiver)
{
	receiver->work = 0;
	if (receiver->errand.stage == TT_JOB_RUNNING || receiver->flush_stage == TT_JOB_RUNNING) {
		receiver->last_progress = receiver->task.history->now;
		return false;
	}
	if (tt_is_pending(receiver->status)) {
		receiver->status = run_job(receiver);
	}
	if (!tt_is_pending(receiver->status) && receiver->logged == receiver->applied &&
	    receiver->errand.stage != TT_JOB_RUNNING && receiver->flush_stage != TT_JOB_RUNNING) {
		receiver->stage = TT_JOB_DONE;
	}
	return receiver->work > 0 || receiver->stage == TT_JOB_DONE;
}

static int
receive_chunk(struct tt_task *task)
{
	struct tt_receiver *receiver = SPDK_CONTAINEROF(task, struct tt_receiver, task);
	struct tt_receivers *receivers = task->plugin_state;

	if (receiver->stage == TT_JOB_DONE) {
		receiver->stage = TT_JOB_IDLE;
		return receiver->status;
	}
	if (receiver->stage == TT_JOB_IDLE) {
		receiver->stage = TT_JOB_RUNNING;
		receiver->steps = tt_steps(g_steps, receiver);
		receiver->status = -EINPROGRESS;
		receiver->last_progress = task->history->now;
		STAILQ_INSERT_TAIL(&receivers->running, receiver, link);
	}
	return -EINPROGRESS;
}

const struct tt_task_type g_tt_receive = {.at_once = receive_chunk, .plugin = &g_tt_replica_plugin};

static int
init(void *state, struct tt_tasks *tasks)
{
	STAILQ_INIT(&((struct tt_receivers *)state)->running);
	return 0;
}

/* The first goes last next time, so that each has its turn at a busy journal. */
static bool
poll_receivers(void *state)
{
	struct tt_receivers *receivers = state;
	struct tt_receiver *receiver, *next;
	bool progress = false;

	STAILQ_FOREACH_SAFE(receiver, &receivers->running, link, next) {
		progress |= poll_receiver(receiver);
		if (receiver->stage == TT_JOB_DONE) {
			STAILQ_REMOVE(&receivers->running, receiver, tt_receiver, link);
		}
	}
	if ((receiver = STAILQ_FIRST(&receivers->running)) != NULL) {
		STAILQ_REMOVE_HEAD(&receivers->running, link);
		STAILQ_INSERT_TAIL(&receivers->running, receiver, link);
	}
	return progress;
}

const struct tt_plugin g_tt_replica_plugin = {.init = init, .poll_last = poll_receivers};
