/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

void
tt_task_submit(struct tt_task *task)
{
	task->log_stage = TT_LOG_UNSENT;
	task->log_status = 0;
	STAILQ_INSERT_TAIL(&task->volume->history->tasks.queue, task, link);
}

static void
run(struct tt_tasks *tasks, struct tt_task *task)
{
	int rc = task->step(task);

	if (rc == -EINPROGRESS) {
		return;
	}
	STAILQ_REMOVE_HEAD(&tasks->queue, link);
	tasks->stage = TT_TASKS_IDLE;
	task->error.code = rc;
	task->done(task);
}

bool
tt_tasks_poll(struct tt_history *history)
{
	struct tt_tasks *tasks = &history->tasks;
	struct tt_task *task = STAILQ_FIRST(&tasks->queue);

	if (task == NULL) {
		return false;
	}
	switch (tasks->stage) {
	case TT_TASKS_IDLE:
	case TT_TASKS_DRAINING:
		/* Expiry goes on meanwhile, as the writes may be waiting for it. */
		tasks->stage = task->exclusive && task->volume->writes > 0 ? TT_TASKS_DRAINING :
									     TT_TASKS_REFRESHING;
		break;
	case TT_TASKS_REFRESHING:
	case TT_TASKS_SETTLING:
		tasks->stage = TT_TASKS_SETTLING;
		if (history->retention.in_flight > 0 ||
		    !tt_timekeeper_is_idle(&history->timekeeper)) {
			break;
		}
		tasks->stage = TT_TASKS_RUNNING;
		/* fall through */
	case TT_TASKS_RUNNING:
		run(tasks, task);
	}
	return true;
}

static void
commit_done(struct tt_commit *commit, int status)
{
	struct tt_task *task = SPDK_CONTAINEROF(commit, struct tt_task, commit);

	task->log_status = status;
	task->log_stage = TT_LOG_APPLIED;
}

static void
flush_done(struct tt_flush *flush, int status)
{
	struct tt_task *task = SPDK_CONTAINEROF(flush, struct tt_task, flush);

	task->log_status = status;
	task->log_stage = TT_LOG_FLUSHED;
}

int
tt_task_log(struct tt_task *task, const struct tt_commit *commit)
{
	struct tt_history *history = task->volume->history;

	if (task->log_stage == TT_LOG_UNSENT && history->store.failed) {
		return tt_fail(&task->error, -EROFS,
			       "the store of %s is read-only, because %s. Check the device, then "
			       "use bdev_tt_unload and bdev_tt_load",
			       task->volume->name, history->store.failure);
	}
	if (task->log_stage == TT_LOG_UNSENT) {
		uint64_t seq = history->next_seq;

		task->commit = *commit;
		task->commit.done = commit_done;
		if (tt_record_try_append(history, &task->commit)) {
			task->log_stage = TT_LOG_WAITING;
			task->seq = history->next_seq != seq ? seq : 0;
		}
	}
	if (task->log_stage == TT_LOG_WAITING || history->bulk.volume != NULL) {
		return -EINPROGRESS;
	}
	if (task->log_status != 0) {
		return tt_fail(
			&task->error, -EIO,
			"the store of %s turned read-only, because %s. The change may or may "
			"not have been made. Check the device, then use bdev_tt_unload and "
			"bdev_tt_load",
			task->volume->name, history->store.failure);
	}
	if (task->log_stage == TT_LOG_APPLIED) {
		task->log_stage = TT_LOG_WAITING;
		task->flush.done = flush_done;
		tt_journal_flush(&history->store, &task->flush);
	}
	return task->log_stage == TT_LOG_FLUSHED ? 0 : -EINPROGRESS;
}

static void
read_done(struct tt_io *io, int status)
{
	SPDK_CONTAINEROF(io, struct tt_task_read, io)->status = status;
}

int
tt_task_read(struct tt_task *task, struct tt_task_read *read, uint64_t offset, uint64_t length,
	     uint64_t at, void *buffer)
{
	struct tt_volume *volume = task->volume;

	if (!read->started) {
		read->started = true;
		read->status = -EINPROGRESS;
		read->iov = (struct iovec){.iov_base = buffer, .iov_len = length};
		read->io = (struct tt_io){
			.type = TT_IO_READ,
			.must_copy = true,
			.iov = &read->iov,
			.iovcnt = 1,
			.volume = volume,
			.offset = offset,
			.length = length,
			.at = at,
			.done = read_done,
		};
		tt_history_submit(volume->history, &read->io);
	}
	if (read->status == -EINPROGRESS) {
		return -EINPROGRESS;
	}
	read->started = false;
	if (read->status != 0) {
		return tt_fail(
			&task->error, read->status,
			"a page of %s within %" PRIu64 " blocks from lba %" PRIu64 " is damaged "
			"or unreadable on the base. Check the device, or leave that page out",
			volume->name, length / volume->block_size, offset / volume->block_size);
	}
	return 0;
}
