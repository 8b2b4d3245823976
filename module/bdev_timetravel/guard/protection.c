/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

static uint32_t
find_hold(const struct tt_protection *protection, const char *tag)
{
	uint32_t index = 0;

	while (index < protection->hold_count && strcmp(protection->holds[index], tag) != 0) {
		index++;
	}
	return index;
}

static bool
apply_hold(struct tt_protection *protection, struct tt_decoder *in, bool holds)
{
	char tag[TT_NAME_SIZE];
	uint32_t index;

	tt_get_string(in, tag, sizeof(tag));
	index = find_hold(protection, tag);
	if (index == (holds ? TT_MAX_HOLDS : protection->hold_count)) {
		return false;
	}
	if (holds) {
		memcpy(protection->holds[index], tag, sizeof(tag));
		protection->hold_count += index == protection->hold_count;
	} else {
		memmove(protection->holds[index], protection->holds[index + 1],
			(size_t)(--protection->hold_count - index) * TT_NAME_SIZE);
	}
	return true;
}

bool
tt_protection_apply(struct tt_history *history, struct tt_record *record)
{
	if (record->type != TT_RECORD_LOCK) {
		return apply_hold(&history->protection, &record->body,
				  record->type == TT_RECORD_HOLD);
	}
	history->protection.locked_until = tt_get(&record->body, 8);
	return history->protection.locked_until < TT_MAX_TIME;
}

void
tt_protection_save(const struct tt_protection *protection, struct tt_encoder *out)
{
	tt_record_put_header(out, TT_RECORD_LOCK, 0, 8);
	tt_put(out, protection->locked_until, 8);
	for (uint32_t i = 0; i < protection->hold_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_put_string(out, protection->holds[i]);
		tt_record_end(out, header, TT_RECORD_HOLD);
	}
}

static int
change_hold(struct tt_task *task)
{
	const struct tt_hold_change *request = SPDK_CONTAINEROF(task, struct tt_hold_change, task);
	const struct tt_protection *protection = &task->history->protection;
	uint32_t index = find_hold(protection, request->tag);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (request->holds && index == TT_MAX_HOLDS) {
		return tt_fail(&task->error, -ENOSPC,
			       "the store of %s already has %u holds. Release one first",
			       task->volume->name, TT_MAX_HOLDS);
	}
	if (!request->holds && index == protection->hold_count) {
		return tt_fail(
			&task->error, -ENOENT,
			"tag '%s' is not a hold on the store of %s. bdev_tt_get_stats lists those that are",
			request->tag, task->volume->name);
	}
	if (!tt_audit(task, request->holds ? TT_AUDIT_HOLD : TT_AUDIT_RELEASE, "%s",
		      request->tag)) {
		return -EINPROGRESS;
	}
	tt_put_string(&out, request->tag);
	return tt_task_log(task, request->holds ? TT_RECORD_HOLD : TT_RECORD_RELEASE, body, &out);
}

void
tt_hold_change_submit(struct tt_hold_change *request)
{
	tt_task_submit(&request->task, change_hold);
}

bool
tt_is_locked(const struct tt_history *history)
{
	return history->now < history->protection.locked_until;
}

uint64_t
tt_lock_seconds_left(const struct tt_history *history)
{
	return SPDK_CEIL_DIV(tt_sub_or_zero(history->protection.locked_until, history->now),
			     TT_SEC);
}

static int
change_lock(struct tt_task *task)
{
	const struct tt_lock_change *request = SPDK_CONTAINEROF(task, struct tt_lock_change, task);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (request->duration_sec > TT_UNFORCED_LOCK_SEC && !request->force) {
		return tt_fail(
			&task->error, -EINVAL,
			"duration_sec %" PRIu64
			" is over 30 days, and a lock cannot be undone. Give force, or %" PRIu64
			" or less",
			request->duration_sec, TT_UNFORCED_LOCK_SEC);
	}
	if (request->duration_sec < tt_lock_seconds_left(task->history)) {
		return tt_fail(&task->error, -EPERM,
			       "duration_sec %" PRIu64
			       " would shorten the lock, which can only be extended. Give %" PRIu64
			       " or more",
			       request->duration_sec, tt_lock_seconds_left(task->history));
	}
	if (!tt_audit(task, TT_AUDIT_LOCK, "for %" PRIu64 " s", request->duration_sec)) {
		return -EINPROGRESS;
	}
	tt_put(&out, task->history->now + request->duration_sec * TT_SEC, 8);
	return tt_task_log(task, TT_RECORD_LOCK, body, &out);
}

static bool
is_in_superblock(const struct tt_task *task)
{
	const struct tt_store *store = &task->history->store;

	return store->super.locked == tt_is_locked(task->history) && tt_store_is_published(store);
}

void
tt_lock_change_submit(struct tt_lock_change *request)
{
	request->task.is_over = is_in_superblock;
	tt_task_submit(&request->task, change_lock);
}

void
tt_protection_poll(struct tt_history *history)
{
	if (history->store.super.locked != tt_is_locked(history)) {
		history->store.super.locked = tt_is_locked(history);
		history->store.super_changed = true;
	}
}

int
tt_protection_check(const struct tt_history *history, const char *action, struct tt_error *error)
{
	if (tt_is_locked(history)) {
		return tt_fail(error, -EPERM,
			       "cannot %s: the store is locked for another %" PRIu64
			       " s, counted while it is loaded. Try again after that",
			       action, tt_lock_seconds_left(history));
	}
	return 0;
}

int
tt_protection_check_erasure(const struct tt_history *history, const char *action,
			    struct tt_error *error)
{
	if (history->protection.hold_count > 0) {
		return tt_fail(error, -EPERM,
			       "cannot %s: the store has the hold '%s'. Use tt_release first",
			       action, history->protection.holds[0]);
	}
	return tt_protection_check(history, action, error);
}

int
tt_protection_check_policy(const struct tt_history *history, const struct tt_policy *wanted,
			   struct tt_error *error)
{
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		char action[TT_PRINTABLE_SIZE + 64], from[TT_VALUE_TEXT_SIZE],
			to[TT_VALUE_TEXT_SIZE];

		if (tt_setting_keeps_less(i, history->policy.values[i], wanted->values[i])) {
			snprintf(action, sizeof(action),
				 "change %s from %s to %s, which keeps less history",
				 g_tt_settings[i].name,
				 tt_setting_text(from, i, history->policy.values[i]),
				 tt_setting_text(to, i, wanted->values[i]));
			return tt_protection_check(history, action, error);
		}
	}
	return 0;
}
