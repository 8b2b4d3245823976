/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/space.h"

uint32_t
tt_protection_find_hold(const struct tt_protection *protection, const char *tag)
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
	index = tt_protection_find_hold(protection, tag);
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
tt_protection_apply(struct tt_protection *protection, struct tt_record *record)
{
	if (record->type != TT_RECORD_LOCK) {
		return apply_hold(protection, &record->body, record->type == TT_RECORD_HOLD);
	}
	protection->locked_until = tt_get(&record->body, 8);
	return protection->locked_until < TT_MAX_TIME;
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

bool
tt_is_locked(const struct tt_space *space)
{
	return space->history->now < space->protection.locked_until;
}

uint64_t
tt_lock_seconds_left(const struct tt_space *space)
{
	return SPDK_CEIL_DIV(tt_sub_or_zero(space->protection.locked_until, space->history->now),
			     TT_SEC);
}

void
tt_protection_poll(struct tt_space *space)
{
	struct tt_history *history = space->history;

	if (history->store.super.locked != tt_is_locked(space)) {
		history->store.super.locked = tt_is_locked(space);
		history->store.super_changed = true;
	}
}

int
tt_protection_check(const struct tt_space *space, const char *action, struct tt_error *error)
{
	if (tt_is_locked(space)) {
		return tt_fail(error, -EPERM,
			       "cannot %s: the store is locked for another %" PRIu64
			       " s, counted while it is loaded. Try again after that",
			       action, tt_lock_seconds_left(space));
	}
	return 0;
}

int
tt_protection_check_erasure(const struct tt_space *space, const char *action,
			    struct tt_error *error)
{
	if (space->protection.hold_count > 0) {
		return tt_fail(error, -EPERM,
			       "cannot %s: the store has the hold '%s'. Use tt_release first",
			       action, space->protection.holds[0]);
	}
	return tt_protection_check(space, action, error);
}

int
tt_protection_check_policy(const struct tt_space *space, const struct tt_policy *present,
			   const struct tt_policy *wanted, struct tt_error *error)
{
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		char action[TT_PRINTABLE_SIZE + 64], from[TT_VALUE_TEXT_SIZE],
			to[TT_VALUE_TEXT_SIZE];

		if (tt_setting_keeps_less(i, present->values[i], wanted->values[i])) {
			snprintf(action, sizeof(action),
				 "change %s from %s to %s, which keeps less history",
				 g_tt_settings[i].name,
				 tt_setting_text(from, i, present->values[i]),
				 tt_setting_text(to, i, wanted->values[i]));
			return tt_protection_check(space, action, error);
		}
	}
	return 0;
}
