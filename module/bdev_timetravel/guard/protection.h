/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an operator can put between history and its loss. A *hold* stops all expiry. A *lock* lets
 * expiry go on, but keeps the RPCs from hastening it. It runs in store time, so neither a clock
 * step nor a restart shortens it.
 */

#ifndef TT_GUARD_PROTECTION_H
#define TT_GUARD_PROTECTION_H

#include "history/point.h"
#include "history/policy.h"
#include "history/task.h"

#define TT_MAX_HOLDS 64U
#define TT_UNFORCED_LOCK_SEC (UINT64_C(30) * 86400)

struct tt_protection {
	char holds[TT_MAX_HOLDS][TT_NAME_SIZE];
	uint32_t hold_count;
	uint64_t locked_until;
};

struct tt_hold_change {
	struct tt_task task;
	char tag[TT_NAME_SIZE];
	bool holds;
};

/* Holding a tag twice is no error. */
void tt_hold_change_submit(struct tt_hold_change *request);

struct tt_lock_change {
	struct tt_task task;
	uint64_t duration_sec;
	bool force;
};

void tt_lock_change_submit(struct tt_lock_change *request);

bool tt_is_locked(const struct tt_history *history);
uint64_t tt_lock_seconds_left(const struct tt_history *history);

/* The action completes "cannot ...". */
int tt_protection_check(const struct tt_history *history, const char *action,
			struct tt_error *error);
/* A hold forbids it too. */
int tt_protection_check_erasure(const struct tt_history *history, const char *action,
				struct tt_error *error);
int tt_protection_check_policy(const struct tt_history *history, const struct tt_policy *wanted,
			       struct tt_error *error);

/* Keeps the superblock's flag in step, which is all that can protect a store that is not loaded. */
void tt_protection_poll(struct tt_history *history);

void tt_protection_save(const struct tt_protection *protection, struct tt_encoder *out);
bool tt_protection_apply(struct tt_history *history, struct tt_record *record);

#endif
