/* SPDX-License-Identifier: BSD-3-Clause */

/* A store's settings. They are a table, so that saving, checking and the RPCs need no list. */

#ifndef TT_SPACE_POLICY_H
#define TT_SPACE_POLICY_H

#include "util/codec.h"
#include "store/geometry.h"

#define TT_CENTURY_SEC (UINT64_C(36525) * 86400)
#define TT_VALUE_TEXT_SIZE 24U

/* These numbers are on the base. */
enum tt_setting {
	TT_MIN_RETENTION_SEC,
	TT_MAX_RETENTION_SEC,
	TT_KEEP_HISTORY,
	TT_MAX_MEMORY_MIB,
	TT_RECOVERY_MIB,
	TT_BACKGROUND_MIB_PER_SEC,
	TT_DELTA,
	TT_GC_OVERHEAD_PCT,
	TT_WEAR_LEVELING,
	TT_SANITIZE,
	TT_SANITIZE_DEADLINE_SEC,
	TT_SCRUB_UNIT_PAGES,
	TT_GUARD_RETENTION_SEC,
	TT_DETECT,
	TT_GUEST_ACCESS,
	TT_SETTINGS,
};

enum tt_guest_access {
	TT_GUEST_NONE,
	TT_GUEST_QUERY,
	TT_GUEST_ROLLBACK,
};

enum tt_sanitize {
	TT_SANITIZE_OFF,
	TT_SANITIZE_IMMEDIATE,
	TT_SANITIZE_PERIODIC,
	TT_SANITIZE_POLLING,
};

struct tt_setting_info {
	const char *name;
	uint64_t least;
	uint64_t most;
	bool is_flag;
	/* A volume can have a value of its own. */
	bool is_per_volume;
	/* If its values have names: one for each, from 0 to the most. */
	const char *const *names;
};

extern const struct tt_setting_info g_tt_settings[TT_SETTINGS];

struct tt_policy {
	uint64_t values[TT_SETTINGS];
};

struct tt_policy_change {
	bool given[TT_SETTINGS];
	uint64_t values[TT_SETTINGS];
};

struct tt_policy tt_policy_default(const struct tt_geometry *geometry, uint64_t host_memory,
				   uint32_t scrub_unit);

bool tt_setting_is_valid(size_t setting, uint64_t value);

/* A value as a user would give it. */
const char *tt_setting_text(char text[TT_VALUE_TEXT_SIZE], enum tt_setting setting, uint64_t value);

/* Whether this change could cost any history. */
bool tt_setting_keeps_less(enum tt_setting setting, uint64_t from, uint64_t to);

/* Adds a setting to the change. The text is a number, true or false, or the name of a value. */
int tt_setting_parse(const char *name, const char *text, struct tt_policy_change *change,
		     struct tt_error *error);

/* Changes nothing unless the result is valid. */
int tt_policy_change(struct tt_policy *policy, const struct tt_policy_change *change,
		     const struct tt_geometry *geometry, struct tt_error *error);

void tt_policy_encode(const struct tt_policy *policy, struct tt_encoder *out);
bool tt_policy_decode(struct tt_policy *policy, struct tt_decoder *in);

/* How long background_mib_per_sec gives to so many bytes. */
static inline uint64_t
tt_policy_background_time(const struct tt_policy *policy, uint64_t bytes)
{
	return bytes * TT_SEC / (policy->values[TT_BACKGROUND_MIB_PER_SEC] * TT_MIB);
}

/* What an operator should know about a valid policy, or NULL. */
const char *tt_policy_warning(const struct tt_policy *policy);

#endif
