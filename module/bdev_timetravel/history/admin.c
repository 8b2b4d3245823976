/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/admin.h"

#include "history/history.h"

static int
set_policy(struct tt_task *task)
{
	struct tt_set_policy *request = SPDK_CONTAINEROF(task, struct tt_set_policy, task);
	struct tt_history *history = task->volume->history;
	struct tt_policy policy = history->policy;
	struct tt_commit commit = {.type = TT_RECORD_POLICY};
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc;

	rc = tt_policy_change(&policy, &request->change, &history->store.super.geometry,
			      &task->error);
	if (rc != 0) {
		return rc;
	}
	tt_policy_encode(&policy, &out);
	tt_commit_set_body(&commit, body, &out);
	rc = tt_task_log(task, &commit);
	if (rc == 0) {
		history->capacity.full = false;
		history->retention.next_look = 0;
	}
	return rc;
}

void
tt_set_policy_submit(struct tt_set_policy *request)
{
	request->task.step = set_policy;
	tt_task_submit(&request->task);
}

static int
log_pin(struct tt_pinning *request, uint16_t type)
{
	struct tt_task *task = &request->task;
	struct tt_commit commit = {.type = type};
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc;

	tt_encode_pin(&out, task->volume, &request->pin);
	tt_commit_set_body(&commit, body, &out);
	rc = tt_task_log(task, &commit);
	/* Nothing expires in a read-only store, so there a view needs no pin. */
	return rc == -EINPROGRESS ? rc : 0;
}

static int
pin(struct tt_task *task)
{
	struct tt_pinning *request = SPDK_CONTAINEROF(task, struct tt_pinning, task);

	if (task->log_stage == TT_LOG_UNSENT) {
		int rc = tt_point_resolve(task->volume, &request->at, TT_WINDOW_OR_PIN,
					  &request->pin.point, &task->error);

		if (rc != 0) {
			return rc;
		}
		if (task->volume->pins.count == TT_MAX_PINS) {
			return tt_fail(&task->error, -ENOSPC,
				       "%s already has %u views and snapshots. Delete one first",
				       task->volume->name, TT_MAX_PINS);
		}
	}
	return log_pin(request, TT_RECORD_PIN);
}

static int
unpin(struct tt_task *task)
{
	return log_pin(SPDK_CONTAINEROF(task, struct tt_pinning, task), TT_RECORD_UNPIN);
}

void
tt_pin_submit(struct tt_pinning *request)
{
	request->task.step = pin;
	tt_task_submit(&request->task);
}

void
tt_unpin_submit(struct tt_pinning *request)
{
	request->task.step = unpin;
	tt_task_submit(&request->task);
}
