/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/call.h"

#include "bdev/owner.h"

struct call {
	struct tt_owner *owner;
	uint32_t volume_id;
	const struct tt_task_type *type;
	struct tt_task *task;
	tt_call_done done;
	void *arg;
};

static void
come_back(void *arg)
{
	struct call *call = arg;

	call->done(call->task, call->arg);
	free(call);
}

static void
task_done(struct tt_task *task)
{
	task->volume = NULL;
	task->history = NULL;
	task->tasks = NULL;
	spdk_thread_send_msg(spdk_thread_get_app_thread(), come_back, task->caller);
}

static void
arrive(void *arg)
{
	struct call *call = arg;
	struct tt_engine *engine = call->owner->life.engine;

	call->task->volume = engine->history.volume_by_id[call->volume_id];
	assert(call->task->volume != NULL && !call->task->volume->deleted);
	call->task->done = task_done;
	call->task->caller = call;
	tt_owner_wake(call->owner);
	tt_engine_submit(engine, call->type, call->task);
}

void
tt_call(struct tt_device *device, uint32_t volume_id, const struct tt_task_type *type,
	struct tt_task *task, tt_call_done done, void *arg)
{
	struct call *call = tt_must_alloc(sizeof(*call));

	assert(device->stage != TT_DEVICE_CLOSING && device->owner != NULL);
	*call = (struct call){device->owner, volume_id, type, task, done, arg};
	spdk_thread_send_msg(device->thread, arrive, call);
}

struct audit_call {
	struct tt_task task;
	void (*done)(void *arg);
};

static void
audited(struct tt_task *task, void *arg)
{
	struct audit_call *call = SPDK_CONTAINEROF(task, struct audit_call, task);

	call->done(arg);
	free(call);
}

void
tt_call_audit(struct tt_device *device, uint32_t volume_id, const struct tt_act *act,
	      void (*done)(void *arg), void *arg)
{
	struct audit_call *call = tt_must_alloc(sizeof(*call));

	call->task.act = *act;
	call->done = done;
	tt_call(device, volume_id, &g_tt_audit, &call->task, audited, arg);
}
