/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's own policy. */

#include "figures.h"
#include "params.h"
#include "reply.h"

/* It is not UTF-8, so no request can have it. */
#define ABSENT "\xff"

static void
write_policy(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_set_volume_policy *set =
		SPDK_CONTAINEROF(task, struct tt_set_volume_policy, task);

	spdk_json_write_object_begin(w);
	tt_rpc_write_volume_policy(w, &set->report);
	if (set->warning_count > 0) {
		spdk_json_write_named_string_fmt(w, "warning", "%s%s%s", set->warnings[0],
						 set->warning_count > 1 ? ". Also, " : "",
						 set->warnings[1]);
	}
	spdk_json_write_object_end(w);
}

/* The store has no quota and no keep, so to inherit those is to have none. */
static int
inherit(struct tt_set_volume_policy *set, const char *field, struct tt_error *error)
{
	bool *has = strcmp(field, "quota_mib") == 0 ? &set->has_quota :
		    strcmp(field, "keep") == 0	    ? &set->has_keep :
						      NULL;
	char shown[TT_PRINTABLE_SIZE];

	if (has != NULL) {
		bool has_value = has == &set->has_quota ? set->quota_mib != 0 : set->keep.count > 0;

		*has = true;
		return has_value ?
			       tt_fail(error, -EINVAL,
				       "%s is given a value, and is also in inherit. Leave one out",
				       field) :
			       0;
	}
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		if (g_tt_settings[i].is_per_volume && strcmp(field, g_tt_settings[i].name) == 0) {
			set->inherits[i] = true;
			return 0;
		}
	}
	return tt_fail(
		error, -EINVAL,
		"inherit '%s' is not one of min_retention_sec, max_retention_sec, guard_retention_sec, detect, guest_access, quota_mib, keep",
		tt_printable(shown, field));
}

static void
decode_inherit(struct tt_set_volume_policy *set, const struct spdk_json_val *fields,
	       struct tt_error *error)
{
	const struct spdk_json_val *element;
	char field[TT_TEXT_SIZE];

	TT_RPC_FOREACH(element, fields) {
		if (tt_rpc_decode_value(
			    &(struct tt_param){"inherit", TT_PARAM_TEXT, .value = field}, element,
			    error) != 0 ||
		    inherit(set, field, error) != 0) {
			return;
		}
	}
}

static void
rpc_bdev_tt_set_volume_policy(struct spdk_jsonrpc_request *request,
			      const struct spdk_json_val *params)
{
	struct tt_set_volume_policy *set = tt_must_alloc(sizeof(*set));
	const struct spdk_json_val *fields = NULL;
	char keep[TT_TEXT_SIZE] = ABSENT;
	uint64_t quota_mib = UINT64_MAX;
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&set->task.act, TT_AUDIT_POLICY),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"quota_mib", TT_PARAM_U64, &quota_mib, .most = TT_MAX_QUOTA_MIB},
		{"keep", TT_PARAM_TEXT, .value = keep},
		{"inherit", TT_PARAM_ARRAY, &fields, .most = TT_SETTINGS},
		{NULL, TT_PARAM_POLICY, .value = &set->change, .is_per_volume = true},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(set);
		return;
	}
	set->has_quota = quota_mib != UINT64_MAX;
	set->quota_mib = set->has_quota ? quota_mib : 0;
	set->has_keep = strcmp(keep, ABSENT) != 0;
	if ((!set->has_keep || tt_keep_parse(&set->keep, keep, &set->task.error) == 0) &&
	    fields != NULL) {
		decode_inherit(set, fields, &set->task.error);
	}
	tt_rpc_run(request, disk, &g_tt_set_volume_policy, &set->task, write_policy);
}
SPDK_RPC_REGISTER("bdev_tt_set_volume_policy", rpc_bdev_tt_set_volume_policy, SPDK_RPC_RUNTIME)
