/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An operator's request. Tasks run one at a time, and nothing expires while one runs, so a task can
 * take many polls over a point without pinning it. The flush of a task's record is awaited after
 * its turn, so that requests that come together share one.
 */

#ifndef TT_HISTORY_TASK_H
#define TT_HISTORY_TASK_H

#include "history/io.h"
#include "store/journal.h"

struct tt_history;
struct tt_volume;

enum tt_log_stage {
	TT_LOG_UNSENT,
	TT_LOG_SENT,
	TT_LOG_APPLIED,
	TT_LOG_FAILED,
};

struct tt_task {
	struct tt_volume *volume;
	/* Then error.code is 0, or the error says what went wrong. The task may be freed here. */
	void (*done)(struct tt_task *task);
	struct tt_error error;
	/* It may then not use the reserve, or change what is immutable. */
	bool by_guest;
	/* Set when its record enters the journal, if that takes a seq. */
	uint64_t seq;
	uint64_t time;

	/* For each kind of task to set. Finish the volume's writes first, and hold new ones. */
	bool exclusive;
	/* If given, it is called when the turn ends, to free what the step has allocated. */
	void (*clean_up)(struct tt_task *task);
	/* If given, the task waits for this while background work goes on. */
	bool (*is_ready)(const struct tt_task *task);
	/* If given, it is done only once this is true, or after 20 s. Other tasks go on meanwhile.
	 */
	bool (*is_over)(const struct tt_task *task);
	/* Succeed even if the store is read-only, or turns so. */
	bool may_go_unlogged;

	struct tt_history *history;
	int (*step)(struct tt_task *task);
	STAILQ_ENTRY(tt_task) link;
	enum tt_log_stage log_stage;
	bool audited;
	struct tt_commit commit;
	struct tt_flush flush;
};

enum tt_tasks_stage {
	TT_TASKS_IDLE,
	TT_TASKS_WAITING,
	/* Expiry and the clock get one more look, and what they send is awaited. */
	TT_TASKS_REFRESHING,
	TT_TASKS_SETTLING,
	TT_TASKS_RUNNING,
};

struct tt_tasks {
	STAILQ_HEAD(, tt_task) queue;
	/* Those whose turn is over, and the store time by which their flush must be asked for. */
	STAILQ_HEAD(, tt_task) unflushed;
	uint64_t flush_by;
	STAILQ_HEAD(, tt_task) lingering;
	enum tt_tasks_stage stage;
	/* In the queue, or waiting for their flush. */
	uint32_t count;
};

/* The step is called each poll until it returns something other than -EINPROGRESS, or has logged.
 */
void tt_task_submit(struct tt_task *task, int (*step)(struct tt_task *task));
bool tt_tasks_poll(struct tt_history *history);

/*
 * Ends a task with its one record, whose body the encoder has written; the step returns the result.
 * If the journal has no room yet, the step is called again. To log pages too, fill in task->commit.
 */
int tt_task_log(struct tt_task *task, uint16_t type, const uint8_t *body,
		const struct tt_encoder *out);

struct tt_task_read {
	struct tt_io io;
	struct iovec iov;
	/* For the caller to set. */
	bool partial;
	bool started;
	int status;
};

/* Polled with the same arguments until the bytes are in the buffer, which may be any memory. */
int tt_task_read(struct tt_task *task, struct tt_task_read *read, uint64_t offset, uint64_t length,
		 uint64_t at, void *buffer);

static inline bool
tt_tasks_want_fresh_state(const struct tt_tasks *tasks)
{
	return tasks->stage == TT_TASKS_REFRESHING;
}

static inline bool
tt_tasks_hold_expiry(const struct tt_tasks *tasks)
{
	return tasks->stage >= TT_TASKS_SETTLING;
}

static inline const struct tt_volume *
tt_tasks_held_volume(const struct tt_tasks *tasks)
{
	const struct tt_task *task = STAILQ_FIRST(&tasks->queue);

	return tasks->stage != TT_TASKS_IDLE && task->exclusive ? task->volume : NULL;
}

#endif
