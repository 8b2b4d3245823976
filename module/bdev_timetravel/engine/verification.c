/* SPDX-License-Identifier: BSD-3-Clause */

#include "engine/verification.h"

#include "engine/engine.h"

static int
start(struct tt_task *task)
{
	struct tt_engine *engine = tt_engine_of(task->history);

	if (tt_verifier_is_running(&engine->verifier)) {
		return tt_fail(
			&task->error, -EBUSY,
			"the store of %s is already being verified. tt_verify_status shows how far, and tt_verify_stop ends it",
			task->volume->name);
	}
	if (SPDK_CONTAINEROF(task, struct tt_verify_start, task)->gives_up_unreadable) {
		tt_scheduler_give_up_unreadable(&engine->space);
	}
	return tt_verifier_start(&engine->verifier, &engine->space, TT_VERIFY_PACED,
				 TT_MAX_FINDINGS, &task->error);
}

const struct tt_task_type g_tt_verify_start = {.at_once = start};

static int
stop(struct tt_task *task)
{
	tt_verifier_stop(&tt_engine_of(task->history)->verifier);
	return 0;
}

const struct tt_task_type g_tt_verify_stop = {.at_once = stop};

static int
copy_status(struct tt_task *task)
{
	struct tt_verify_status *status = SPDK_CONTAINEROF(task, struct tt_verify_status, task);
	const struct tt_verifier *verifier = &tt_engine_of(task->history)->verifier;

	status->stage = verifier->stage;
	status->started = verifier->started;
	status->ended = verifier->ended;
	status->checked = verifier->checked;
	status->total = verifier->total;
	status->findings = verifier->findings;
	status->findings.entries = status->entries;
	for (uint32_t i = 0; i < verifier->findings.count; i++) {
		status->entries[i] = verifier->findings.entries[i];
	}
	return 0;
}

const struct tt_task_type g_tt_verify_status = {.at_once = copy_status};
