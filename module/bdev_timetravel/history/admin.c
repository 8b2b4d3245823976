/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/admin.h"

#include "history/catalog.h"
#include "history/history.h"

static bool
audit_policy(struct tt_task *task, const struct tt_policy *wanted)
{
	char text[TT_AUDIT_TEXT_SIZE] = "", from[TT_VALUE_TEXT_SIZE], to[TT_VALUE_TEXT_SIZE];
	const uint64_t *values = task->history->policy.values;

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
set_policy(struct tt_task *task)
{
	struct tt_set_policy *request = SPDK_CONTAINEROF(task, struct tt_set_policy, task);
	struct tt_history *history = task->history;
	struct tt_policy policy = history->policy;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc;

	rc = tt_policy_change(&policy, &request->change, &history->store.super.geometry,
			      &task->error);
	if (rc != 0 || tt_protection_check_policy(history, &policy, &task->error) != 0) {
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

void
tt_set_policy_submit(struct tt_set_policy *request)
{
	tt_task_submit(&request->task, set_policy);
}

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
pin(struct tt_task *task)
{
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
	return rc != 0 ? rc : log_pin(request, TT_RECORD_PIN);
}

static int
unpin(struct tt_task *task)
{
	struct tt_pinning *request = SPDK_CONTAINEROF(task, struct tt_pinning, task);
	const struct tt_pin *snapshot = tt_pins_snapshot(&task->volume->pins, request->pin.name);

	if (snapshot != NULL) {
		if (tt_protection_check(task->history, "delete a snapshot", &task->error) != 0) {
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

void
tt_pin_submit(struct tt_pinning *request)
{
	tt_task_submit(&request->task, pin);
}

void
tt_unpin_submit(struct tt_pinning *request)
{
	tt_task_submit(&request->task, unpin);
}

static int
set_attributes(struct tt_task *task)
{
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

/* Writes that are under way end first, so that none gets past a fence after it is reported. */
void
tt_set_attributes_submit(struct tt_set_attributes *request)
{
	request->task.exclusive = true;
	tt_task_submit(&request->task, set_attributes);
}
