/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/admin.h"

#include "ops/tasks.h"
#include "records/catalog.h"

static bool
audit_policy(struct tt_task *task, const struct tt_policy *wanted)
{
	char text[TT_AUDIT_TEXT_SIZE] = "", from[TT_VALUE_TEXT_SIZE], to[TT_VALUE_TEXT_SIZE];
	const uint64_t *values = task->tasks->space->policy.values;

	for (size_t i = 0; i < TT_SETTINGS; i++) {
		size_t length = strlen(text);

		if (wanted->values[i] != values[i]) {
			snprintf(text + length, sizeof(text) - length, "%s%s %s -> %s",
				 length > 0 ? ", " : "", g_tt_settings[i].name,
				 tt_setting_text(from, i, values[i]),
				 tt_setting_text(to, i, wanted->values[i]));
		}
	}
	return text[0] == '\0' || tt_audit(task, TT_AUDIT_POLICY, "%s", text);
}

static int
set_policy(void *arg)
{
	struct tt_task *task = arg;
	struct tt_set_policy *request = SPDK_CONTAINEROF(task, struct tt_set_policy, task);
	struct tt_history *history = task->history;
	struct tt_policy policy = task->tasks->space->policy;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc;

	rc = tt_policy_change(&policy, &request->change, &history->store.super.geometry,
			      &task->error);
	if (rc != 0 || tt_protection_check_policy(task->tasks->space, &policy, &task->error) != 0) {
		return task->error.code;
	}
	if (!audit_policy(task, &policy)) {
		return -EINPROGRESS;
	}
	tt_policy_encode(&policy, &out);
	rc = tt_task_log(task, TT_RECORD_POLICY, body, &out);
	if (rc == 0 && tt_policy_warning(&policy) != NULL) {
		tt_log(history->store.env, SPDK_LOG_WARN, "%s", tt_policy_warning(&policy));
	}
	return rc;
}

static void
report_policy(struct tt_task *task)
{
	SPDK_CONTAINEROF(task, struct tt_set_policy, task)->policy = task->tasks->space->policy;
}

const struct tt_task_type g_tt_set_policy = {
	.steps = TT_STEPS(TT_STEP(set_policy)),
	.report = report_policy,
};

static int
log_pin(struct tt_pinning *request, uint16_t type)
{
	struct tt_task *task = &request->task;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	/* Nothing expires in a read-only store, so there a view needs no pin. */
	task->may_go_unlogged = request->pin.kind == TT_PIN_VIEW;
	tt_encode_pin(&out, task->volume, &request->pin);
	return tt_task_log(task, type, body, &out);
}

static int
pin(void *arg)
{
	struct tt_task *task = arg;
	struct tt_pinning *request = SPDK_CONTAINEROF(task, struct tt_pinning, task);
	struct tt_pin *new_pin = &request->pin;
	const struct tt_pin *taken = tt_pins_snapshot(&task->volume->pins, new_pin->name);
	int rc;

	if (taken != NULL) {
		return tt_fail(&task->error, -EEXIST,
			       "snapshot '%s' already exists in %s, at seq:%" PRIu64
			       ". Choose another name, or delete that one",
			       taken->name, task->volume->name, taken->point.seq);
	}
	new_pin->kind = new_pin->name[0] != '\0' ? TT_PIN_SNAPSHOT : TT_PIN_VIEW;
	rc = tt_volume_resolve_pin(task->volume, &request->at, &new_pin->point, &task->error);
	request->is_past_seq = request->at.kind == TT_WHEN_SEQ &&
			       (uint64_t)request->at.value <= task->history->seq;
	request->size = tt_volume_size_at(task->volume, rc == 0 ? new_pin->point.seq :
								  (uint64_t)request->at.value);
	if (rc != 0) {
		return rc;
	}
	request->wall = tt_clock_wall(&task->history->clock, new_pin->point.time);
	return log_pin(request, TT_RECORD_PIN);
}

static int
unpin(void *arg)
{
	struct tt_task *task = arg;
	struct tt_pinning *request = SPDK_CONTAINEROF(task, struct tt_pinning, task);
	const struct tt_pin *snapshot = tt_pins_snapshot(&task->volume->pins, request->pin.name);

	if (snapshot != NULL) {
		if (tt_protection_check(task->tasks->space, "delete a snapshot", &task->error) !=
		    0) {
			return task->error.code;
		}
		request->pin = *snapshot;
	} else if (request->pin.name[0] != '\0') {
		return tt_fail(
			&task->error, -ENOENT,
			"snapshot '%s' does not exist in %s. tt_snapshot_list lists those that do",
			request->pin.name, task->volume->name);
	}
	return log_pin(request, TT_RECORD_UNPIN);
}

const struct tt_task_type g_tt_pin = {
	.steps = TT_STEPS(TT_STEP(pin)),
};

const struct tt_task_type g_tt_unpin = {
	.steps = TT_STEPS(TT_STEP(unpin)),
};

static int
set_attributes(void *arg)
{
	struct tt_task *task = arg;
	const struct tt_attribute_change *change =
		&SPDK_CONTAINEROF(task, struct tt_set_attributes, task)->change;
	struct tt_attributes result = tt_attributes_changed(&task->volume->attributes, change);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	free(result.boundaries);
	if (result.count > TT_MAX_BOUNDARIES) {
		return tt_fail(
			&task->error, -ENOSPC,
			"%s would have more than %u separate ranges with attributes. Join or clear some first",
			task->volume->name, TT_MAX_BOUNDARIES / 2);
	}
	tt_encode_attributes(&out, task->volume, change);
	return tt_task_log(task, TT_RECORD_ATTRIBUTES, body, &out);
}

/* Writes under way end first, so that none changes a range after it is reported as immutable. */
const struct tt_task_type g_tt_set_attributes = {
	.steps = TT_STEPS(TT_STEP(set_attributes)),
	.is_exclusive = tt_task_always,
};
