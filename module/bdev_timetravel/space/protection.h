/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an operator can put between history and its loss. A *hold* stops all expiry. A *lock* lets
 * expiry go on, but keeps the RPCs from hastening it. It runs in store time, so neither a clock
 * step nor a restart shortens it.
 */

#ifndef TT_SPACE_PROTECTION_H
#define TT_SPACE_PROTECTION_H

#include "index/point.h"
#include "space/policy.h"
#include "store/record.h"

struct tt_space;

#define TT_MAX_HOLDS 64U

struct tt_protection {
	char holds[TT_MAX_HOLDS][TT_NAME_SIZE];
	uint32_t hold_count;
	uint64_t locked_until;
};

/* The count of holds, if it is not one. */
uint32_t tt_protection_find_hold(const struct tt_protection *protection, const char *tag);

bool tt_is_locked(const struct tt_space *space);
uint64_t tt_lock_seconds_left(const struct tt_space *space);

/* The action completes "cannot ...". */
int tt_protection_check(const struct tt_space *space, const char *action, struct tt_error *error);
/* A hold forbids it too. */
int tt_protection_check_erasure(const struct tt_space *space, const char *action,
				struct tt_error *error);
int tt_protection_check_policy(const struct tt_space *space, const struct tt_policy *present,
			       const struct tt_policy *wanted, struct tt_error *error);

/* Keeps the superblock's flag in step, which is all that can protect a store that is not loaded. */
void tt_protection_poll(struct tt_space *space);

void tt_protection_save(const struct tt_protection *protection, struct tt_encoder *out);
bool tt_protection_apply(struct tt_protection *protection, struct tt_record *record);

#endif
