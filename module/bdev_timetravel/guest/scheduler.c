/* SPDX-License-Identifier: BSD-3-Clause */

#include "guest/scheduler.h"

#include "guest/command.h"
#include "ops/plugin.h"
#include "ops/rollback.h"

/*
 * A rollback of a whole volume looks at each entry of its page table. This is 16 GiB of 4 KiB
 * pages.
 */
#define MAX_WHOLE_ROLLBACK_PAGES (UINT64_C(1) << 22)

struct job {
	/* Each begins with its task. */
	union {
		struct tt_task task;
		struct tt_query query;
		struct tt_rollback rollback;
		struct tt_range_change move;
	};
	struct tt_guest_scheduler *scheduler;
	struct tt_guest_command command;
	uint64_t started;
	/* A copy of the guest's input, or the reply. */
	uint8_t buffer[];
};

static void
answer(struct tt_guest_scheduler *scheduler, struct tt_guest_request *request,
       enum tt_guest_status status)
{
	scheduler->volume_is_served[request->volume->id] = false;
	request->done(request, status);
}

static void
charge(uint64_t *rested_at, uint64_t started, uint64_t cost)
{
	*rested_at = spdk_max(*rested_at, tt_sub_or_zero(started, TT_GUEST_SAVED_REST)) + cost;
}

/* The whole buffer is written, since the transport's memory may hold another guest's data. */
static void
write_reply(struct job *job, struct tt_guest_request *request)
{
	struct tt_encoder out = tt_encoder(job->buffer, request->size);

	if (job->command.action == TT_GUEST_ASKS) {
		tt_guest_encode_answer(&out, &job->command, &job->query);
	} else {
		tt_guest_encode_rollback(&out, job->rollback.pages, job->rollback.undo.seq);
	}
	spdk_copy_buf_to_iovs(request->iov, request->iovcnt, job->buffer, request->size);
}

/*
 * Otherwise ransomware could read by query, and the guard would not keep what it then overwrites.
 */
static void
note_data_as_read(const struct tt_query *query)
{
	struct tt_volume *volume = query->task.volume;

	for (uint32_t i = 0; query->data != NULL && i < query->count; i++) {
		tt_io_note_read(query->task.tasks->io, volume,
				query->entries[i].page << volume->history->page_shift,
				volume->history->page_size);
	}
}

static void
job_done(struct tt_task *task)
{
	struct job *job = SPDK_CONTAINEROF(task, struct job, task);
	struct tt_guest_scheduler *scheduler = job->scheduler;
	struct tt_guest_request *request = scheduler->running;
	enum tt_guest_status status = tt_guest_status_of(&job->command, task->error.code);
	uint64_t spent;

	if (status == TT_GUEST_SUCCESS && !tt_guest_sends_data(job->command.opcode)) {
		write_reply(job, request);
	}
	if (job->command.action == TT_GUEST_ASKS) {
		if (status == TT_GUEST_SUCCESS) {
			note_data_as_read(&job->query);
		}
		free(job->query.entries);
		free(job->query.data);
	}
	spent = tt_store_clock(&task->history->store) - job->started;
	charge(&scheduler->rested_at, job->started, spent * TT_GUEST_STORE_SHARE);
	charge(&scheduler->volume_rested_at[task->volume->id], job->started,
	       spent * TT_GUEST_VOLUME_SHARE);
	scheduler->running = NULL;
	free(job);
	answer(scheduler, request, status);
}

static void
prepare_query(struct tt_query *query, const struct tt_guest_command *command)
{
	query->kind = command->query_kind;
	query->offset = command->offset;
	query->length = command->length;
	query->since = command->since;
	query->until = command->until;
	query->has_position = command->has_position;
	query->position = command->position;
	query->limit = command->limit;
	query->entries = tt_must_alloc(query->limit * sizeof(*query->entries));
	if (command->with_data) {
		query->data = tt_must_alloc((size_t)query->limit * command->geometry.page_size);
	}
}

static void
submit_task(struct job *job, struct tt_volume *volume)
{
	const struct tt_guest_command *command = &job->command;
	struct tt_tasks *tasks = job->scheduler->tasks;

	job->task = (struct tt_task){.volume = volume, .done = job_done, .by_guest = true};
	switch (command->action) {
	case TT_GUEST_ASKS:
		prepare_query(&job->query, command);
		job->task.act.is_audited = true;
		job->task.act.kind =
			command->with_data ? TT_AUDIT_GUEST_READ : TT_AUDIT_GUEST_QUERY;
		tt_task_submit(tasks, &job->task, &g_tt_query);
		break;
	case TT_GUEST_ROLLS_BACK:
		job->rollback.offset = command->offset;
		job->rollback.length = command->length;
		job->rollback.to = command->until;
		job->rollback.dry_run = command->dry_run;
		tt_task_submit(tasks, &job->task, &g_tt_rollback);
		break;
	case TT_GUEST_MOVES:
		job->move.kind = TT_RANGE_MOVE;
		job->move.range_count = command->range_count;
		memcpy(job->move.ranges, command->ranges, sizeof(command->ranges));
		tt_task_submit(tasks, &job->task, &g_tt_range_change);
		break;
	}
}

static bool
is_too_large_to_roll_back(const struct tt_volume *volume)
{
	return tt_volume_written_bound(volume) > MAX_WHOLE_ROLLBACK_PAGES;
}

static enum tt_guest_status
check_access(const struct tt_guest_scheduler *scheduler, const struct tt_guest_request *request)
{
	return tt_guest_check_access(
		request->entry[0],
		tt_setting_of(scheduler->tasks->space, request->volume, TT_GUEST_ACCESS));
}

static enum tt_guest_status
parse(struct job *job, const struct tt_guest_request *request)
{
	const struct tt_volume *volume = request->volume;
	struct tt_guest_geometry geometry = {volume->size, volume->block_size,
					     volume->history->page_size};
	enum tt_guest_status status;

	if (tt_guest_sends_data(request->entry[0])) {
		spdk_copy_iovs_to_buf(job->buffer, request->size, request->iov, request->iovcnt);
	}
	status = tt_guest_parse(&job->command, request->entry, job->buffer, request->size,
				&geometry);
	if (status == TT_GUEST_SUCCESS && job->command.opcode == TT_GUEST_OP_ROLLBACK_ALL &&
	    is_too_large_to_roll_back(volume)) {
		return TT_GUEST_TOO_LARGE;
	}
	return status;
}

/* No task is ahead of this one, so the policy and the size that it sees here hold while it runs. */
static void
start(struct tt_guest_scheduler *scheduler, struct tt_guest_request *request, uint64_t time)
{
	struct job *job = tt_must_alloc(sizeof(*job) + request->size);
	enum tt_guest_status status = check_access(scheduler, request);

	if (status == TT_GUEST_SUCCESS) {
		status = parse(job, request);
	}
	if (status != TT_GUEST_SUCCESS) {
		free(job);
		answer(scheduler, request, status);
		return;
	}
	job->scheduler = scheduler;
	job->started = time;
	scheduler->running = request;
	submit_task(job, request->volume);
}

void
tt_guest_submit(struct tt_guest_scheduler *scheduler, struct tt_guest_request *request)
{
	struct tt_history *history = request->volume->history;

	struct tt_guest_request **end = &scheduler->waiting;
	enum tt_guest_status status = check_access(scheduler, request);

	if (status == TT_GUEST_SUCCESS && request->size > TT_GUEST_MAX_BUFFER) {
		status = TT_GUEST_INVALID_FIELD;
	}
	if (status == TT_GUEST_SUCCESS && scheduler->volume_is_served[request->volume->id]) {
		status = TT_GUEST_BUSY;
	}
	if (status != TT_GUEST_SUCCESS) {
		request->done(request, status);
		return;
	}
	scheduler->volume_is_served[request->volume->id] = true;
	request->deadline = tt_store_clock(&history->store) + TT_GUEST_PATIENCE;
	request->next = NULL;
	while (*end != NULL) {
		end = &(*end)->next;
	}
	*end = request;
}

static bool
poll_scheduler(void *state)
{
	struct tt_guest_scheduler *scheduler = state;
	const struct tt_history *history = scheduler->tasks->history;
	uint64_t time = scheduler->waiting != NULL ? tt_store_clock(&history->store) : 0;
	bool is_free = scheduler->running == NULL && STAILQ_EMPTY(&scheduler->tasks->queue);

	for (struct tt_guest_request **link = &scheduler->waiting; *link != NULL;
	     link = &(*link)->next) {
		struct tt_guest_request *request = *link;
		uint64_t turn = spdk_max(scheduler->rested_at,
					 scheduler->volume_rested_at[request->volume->id]);

		if (is_free && turn <= time) {
			*link = request->next;
			start(scheduler, request, time);
			return true;
		}
		if (spdk_max(turn, time) > request->deadline) {
			*link = request->next;
			answer(scheduler, request, TT_GUEST_BUSY);
			return true;
		}
	}
	return false;
}

static int
init(void *state, struct tt_tasks *tasks)
{
	((struct tt_guest_scheduler *)state)->tasks = tasks;
	return 0;
}

/* It needs no draining, since its callers keep the store open. */
const struct tt_plugin g_tt_guest_plugin = {.init = init, .poll = poll_scheduler};
