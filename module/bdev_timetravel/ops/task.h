/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An operator's request. Each kind is a struct that begins with a task, and has its parameters and
 * then its results. Results are copies, so another thread can read them once the task is done.
 *
 * Tasks run one at a time, and nothing expires while one runs, so a task can take many polls over a
 * point without pinning it. The flush of a task's record is awaited after its turn, so that
 * requests that come together share one.
 */

#ifndef TT_OPS_TASK_H
#define TT_OPS_TASK_H

#include "index/point.h"
#include "io/port.h"
#include "ops/act.h"
#include "store/journal.h"
#include "util/steps.h"

struct tt_plugin;
struct tt_task;
struct tt_tasks;

struct tt_task_type {
	/* They are given the task. After a call of tt_task_log(), none runs until that is applied.
	 */
	const struct tt_step *steps;
	/* In place of steps, for one that does not wait for its turn, and logs nothing. It may be
	 * pending. */
	int (*at_once)(struct tt_task *task);
	/* For a policy's task. */
	const struct tt_plugin *plugin;

	/* The rest may be NULL. Whether the volume's writes must end first, and new ones wait. */
	bool (*is_exclusive)(const struct tt_task *task);
	/* The task waits for this while background work goes on. */
	bool (*is_ready)(struct tt_task *task);
	/* It is done only once this is true, or after 20 s. Other tasks go on meanwhile. */
	bool (*is_over)(const struct tt_task *task);
	/* Fills in the last results of one that has succeeded. */
	void (*report)(struct tt_task *task);
};

enum tt_log_stage {
	TT_LOG_UNSENT,
	TT_LOG_SENT,
	TT_LOG_APPLIED,
	TT_LOG_FAILED,
};

enum tt_audit_stage {
	TT_AUDIT_UNLOGGED,
	TT_AUDIT_LOGGED,
	/* It is part of a run that has an entry. */
	TT_AUDIT_NEEDLESS,
};

struct tt_task {
	/* Set by whoever submits it, on the owner thread. The task may be freed in done(). */
	struct tt_volume *volume;
	void (*done)(struct tt_task *task);
	void *caller;
	/* A guest's task may not use the reserve, or change what is immutable. */
	bool by_guest;
	struct tt_act act;

	/* Its code is 0 after a success. */
	struct tt_error error;
	/* Set when its record enters the journal. The seq is 0 unless the record takes one. */
	uint64_t seq;
	uint64_t time;
	int64_t wall;

	const struct tt_task_type *type;
	struct tt_tasks *tasks;
	struct tt_history *history;
	/* The state of the policy that its type names. */
	void *plugin_state;
	struct tt_steps steps;
	STAILQ_ENTRY(tt_task) link;
	/* Succeed even if the store is read-only, or turns so. */
	bool may_go_unlogged;
	enum tt_log_stage log_stage;
	/* How the steps ended, while their records wait for a flush. */
	int result;
	enum tt_audit_stage audit_stage;
	struct tt_commit commit;
	struct tt_flush flush;
};

struct tt_task_read {
	struct tt_io io;
	struct iovec iov;
	/* For the caller to set. */
	bool partial;
	bool started;
	int status;
};

#endif
