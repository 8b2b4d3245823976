/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/policy.h"

#define MAX_SCRUB_UNIT 4096U

static const char *const g_sanitize_names[] = {"off", "immediate", "periodic", "polling"};
static const char *const g_access_names[] = {"none", "query", "rollback"};
static const char *const g_flag_names[] = {"false", "true"};

const struct tt_setting_info g_tt_settings[TT_SETTINGS] = {
	[TT_MIN_RETENTION_SEC] = {.name = "min_retention_sec",
				  .most = TT_CENTURY_SEC,
				  .is_per_volume = true},
	[TT_MAX_RETENTION_SEC] = {.name = "max_retention_sec",
				  .most = TT_CENTURY_SEC,
				  .is_per_volume = true},
	[TT_KEEP_HISTORY] = {.name = "history", .most = 1, .is_flag = true},
	[TT_MAX_MEMORY_MIB] = {.name = "max_memory_mib", .least = 1, .most = UINT32_MAX},
	[TT_RECOVERY_MIB] = {.name = "recovery_mib", .most = UINT32_MAX},
	[TT_BACKGROUND_MIB_PER_SEC] = {.name = "background_mib_per_sec",
				       .least = 1,
				       .most = 1U << 20},
	[TT_DELTA] = {.name = "delta", .most = 1, .is_flag = true},
	[TT_GC_OVERHEAD_PCT] = {.name = "gc_overhead_pct", .least = 1, .most = 100000},
	[TT_WEAR_LEVELING] = {.name = "wear_leveling", .most = 1, .is_flag = true},
	[TT_SANITIZE] = {.name = "sanitize",
			 .most = TT_SANITIZE_POLLING,
			 .names = g_sanitize_names},
	[TT_SANITIZE_DEADLINE_SEC] = {.name = "sanitize_deadline_sec",
				      .least = 1,
				      .most = TT_CENTURY_SEC},
	[TT_SCRUB_UNIT_PAGES] = {.name = "scrub_unit_pages", .least = 1, .most = MAX_SCRUB_UNIT},
	[TT_GUARD_RETENTION_SEC] = {.name = "guard_retention_sec",
				    .most = TT_CENTURY_SEC,
				    .is_per_volume = true},
	[TT_DETECT] = {.name = "detect", .most = 1, .is_flag = true, .is_per_volume = true},
	[TT_GUEST_ACCESS] = {.name = "guest_access",
			     .most = TT_GUEST_ROLLBACK,
			     .names = g_access_names,
			     .is_per_volume = true},
};

struct tt_policy
tt_policy_default(const struct tt_geometry *geometry, uint64_t host_memory, uint32_t scrub_unit)
{
	uint64_t base_mib = tt_geometry_size(geometry) / TT_MIB;

	return (struct tt_policy){{
		[TT_MIN_RETENTION_SEC] = UINT64_C(3) * 86400,
		[TT_KEEP_HISTORY] = true,
		[TT_MAX_MEMORY_MIB] =
			spdk_max(spdk_min(base_mib / 128, host_memory / 4 / TT_MIB), 64),
		[TT_RECOVERY_MIB] = SPDK_CEIL_DIV(base_mib * 3, 100),
		[TT_BACKGROUND_MIB_PER_SEC] = 1024,
		[TT_DELTA] = true,
		[TT_GC_OVERHEAD_PCT] = 20,
		[TT_SANITIZE_DEADLINE_SEC] = 60,
		[TT_GUARD_RETENTION_SEC] = UINT64_C(20) * 86400,
		[TT_DETECT] = true,
		[TT_SCRUB_UNIT_PAGES] =
			spdk_min(spdk_max(scrub_unit / geometry->page_size, 1U), MAX_SCRUB_UNIT),
	}};
}

bool
tt_setting_is_valid(size_t setting, uint64_t value)
{
	return setting < TT_SETTINGS && value >= g_tt_settings[setting].least &&
	       value <= g_tt_settings[setting].most;
}

const char *
tt_setting_text(char text[TT_VALUE_TEXT_SIZE], enum tt_setting setting, uint64_t value)
{
	const char *const *names =
		g_tt_settings[setting].is_flag ? g_flag_names : g_tt_settings[setting].names;

	snprintf(text, TT_VALUE_TEXT_SIZE, "%" PRIu64, value);
	return names != NULL ? names[value] : text;
}

bool
tt_setting_keeps_less(enum tt_setting setting, uint64_t from, uint64_t to)
{
	switch (setting) {
	case TT_MAX_RETENTION_SEC:
		return to != 0 && (from == 0 || to < from);
	case TT_RECOVERY_MIB:
		return to > from;
	case TT_MIN_RETENTION_SEC:
	case TT_KEEP_HISTORY:

	case TT_DELTA:
	case TT_GC_OVERHEAD_PCT:
	case TT_GUARD_RETENTION_SEC:
		return to < from;
	default:
		return false;
	}
}

static int
parse_name(const struct tt_setting_info *info, const char *text, uint64_t *value,
	   struct tt_error *error)
{
	const char *const *names = info->is_flag ? g_flag_names : info->names;
	char shown[TT_PRINTABLE_SIZE], accepted[TT_PRINTABLE_SIZE];
	int length = 0;

	for (*value = 0; *value <= info->most; ++*value) {
		if (strcmp(text, names[*value]) == 0) {
			return 0;
		}
		length += snprintf(accepted + length, sizeof(accepted) - length, "%s%s",
				   *value == 0 ? "" : ", ", names[*value]);
	}
	return tt_fail(error, -EINVAL, "%s '%s' is not one of %s", info->name,
		       tt_printable(shown, text), accepted);
}

static int
parse_number(const struct tt_setting_info *info, const char *text, uint64_t *value,
	     struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE], *end;

	*value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)text[0]) || *end != '\0') {
		return tt_fail(error, -EINVAL, "%s '%s' is not a whole number", info->name,
			       tt_printable(shown, text));
	}
	return 0;
}

int
tt_setting_parse(const char *name, const char *text, struct tt_policy_change *change,
		 struct tt_error *error)
{
	char shown[TT_PRINTABLE_SIZE];

	for (size_t i = 0; i < TT_SETTINGS; i++) {
		const struct tt_setting_info *info = &g_tt_settings[i];

		if (strcmp(name, info->name) == 0) {
			change->given[i] = true;
			return (info->is_flag || info->names != NULL ? parse_name : parse_number)(
				info, text, &change->values[i], error);
		}
	}
	return tt_fail(error, -EINVAL, "'%s' is not a policy field", tt_printable(shown, name));
}

int
tt_policy_change(struct tt_policy *policy, const struct tt_policy_change *change,
		 const struct tt_geometry *geometry, struct tt_error *error)
{
	uint64_t most_recovery = tt_geometry_size(geometry) / TT_MIB / 4;
	struct tt_policy result = *policy;

	for (size_t i = 0; i < TT_SETTINGS; i++) {
		const struct tt_setting_info *info = &g_tt_settings[i];

		if (!change->given[i]) {
			continue;
		}
		if (!tt_setting_is_valid(i, change->values[i])) {
			return tt_fail(error, -EINVAL,
				       "%s %" PRIu64 " is not between %" PRIu64 " and %" PRIu64,
				       info->name, change->values[i], info->least, info->most);
		}
		result.values[i] = change->values[i];
	}
	if (!result.values[TT_KEEP_HISTORY] && result.values[TT_MIN_RETENTION_SEC] != 0) {
		return tt_fail(error, -EINVAL,
			       "history false expires everything at once, which min_retention_sec "
			       "%" PRIu64 " forbids. Give min_retention_sec 0, or history true",
			       result.values[TT_MIN_RETENTION_SEC]);
	}
	if (result.values[TT_RECOVERY_MIB] > most_recovery) {
		return tt_fail(error, -EINVAL,
			       "recovery_mib %" PRIu64 " is more than a quarter of the base. Give "
			       "%" PRIu64 " or less",
			       result.values[TT_RECOVERY_MIB], most_recovery);
	}
	*policy = result;
	return 0;
}

const char *
tt_policy_warning(const struct tt_policy *policy)
{
	if (policy->values[TT_SANITIZE] != TT_SANITIZE_OFF && policy->values[TT_KEEP_HISTORY] &&
	    policy->values[TT_MAX_RETENTION_SEC] == 0) {
		return "the sanitizer scrubs only what has expired, and with no max_retention_sec history stays for as long as there is room. Set max_retention_sec";
	}
	return NULL;
}

void
tt_policy_encode(const struct tt_policy *policy, struct tt_encoder *out)
{
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		tt_put(out, i, 2);
		tt_put(out, policy->values[i], 8);
	}
}

bool
tt_policy_decode(struct tt_policy *policy, struct tt_decoder *in)
{
	while (tt_decoder_left(in) > 0) {
		size_t setting = tt_get(in, 2);
		uint64_t value = tt_get(in, 8);

		if (!tt_setting_is_valid(setting, value)) {
			return false;
		}
		policy->values[setting] = value;
	}
	return tt_decoder_done(in);
}
