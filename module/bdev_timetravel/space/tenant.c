/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/tenant.h"

#include "space/space.h"

struct tt_policy
tt_policy_of(const struct tt_policy *store, const struct tt_volume_policy *policy)
{
	struct tt_policy result = *store;

	for (size_t i = 0; i < TT_SETTINGS; i++) {
		result.values[i] = policy->own.given[i] ? policy->own.values[i] : result.values[i];
	}
	return result;
}

void
tt_tenant_encode(const struct tt_space *space, const struct tt_volume *volume,
		 const struct tt_volume_policy *policy, struct tt_encoder *out)
{
	const struct tt_tenant *tenant = &space->tenants[volume->id];
	bool is_same_keep = memcmp(&policy->keep, &tenant->policy.keep, sizeof(policy->keep)) == 0;

	tt_put(out, volume->id, 2);
	tt_put(out, policy->quota_mib, 8);
	tt_put(out, policy->is_reserved, 1);
	tt_put(out, tenant->boot_until, 8);
	/* New rules make no points in the past. */
	tt_put(out,
	       is_same_keep ? tenant->kept_until :
			      tt_clock_wall(&space->history->clock, space->history->now),
	       8);
	tt_keep_encode(&policy->keep, out);
	for (size_t i = 0; i < TT_SETTINGS; i++) {
		if (policy->own.given[i]) {
			tt_put(out, i, 2);
			tt_put(out, policy->own.values[i], 8);
		}
	}
}

bool
tt_tenant_apply(struct tt_space *space, struct tt_decoder *in)
{
	const struct tt_volume *volume = tt_decode_volume(space->history, in);
	struct tt_volume_policy policy = {.quota_mib = tt_get(in, 8)};
	struct tt_tenant *tenant;

	if (volume == NULL || volume->deleted || policy.quota_mib > TT_MAX_QUOTA_MIB) {
		return false;
	}
	tenant = &space->tenants[volume->id];
	policy.is_reserved = tt_get(in, 1) && policy.quota_mib > 0;
	tenant->boot_until = tt_get(in, 8);
	tenant->kept_until = (int64_t)tt_get(in, 8);
	if (!tt_is_wall_time(tenant->kept_until) || !tt_keep_decode(&policy.keep, in)) {
		return false;
	}
	while (tt_decoder_left(in) > 0) {
		size_t setting = tt_get(in, 2);
		uint64_t value = tt_get(in, 8);

		if (!tt_setting_is_valid(setting, value) || !g_tt_settings[setting].is_per_volume) {
			return false;
		}
		policy.own.given[setting] = true;
		policy.own.values[setting] = value;
	}
	tenant->policy = policy;
	tt_announce(space->history, (struct tt_event){.kind = TT_EVENT_POLICY_CHANGED});
	return true;
}

static bool
has_policy(const struct tt_space *space, const struct tt_volume *volume)
{
	const struct tt_volume_policy *policy = &space->tenants[volume->id].policy;

	return !volume->deleted &&
	       (policy->quota_mib > 0 || policy->keep.count > 0 ||
		memchr(policy->own.given, true, sizeof(policy->own.given)) != NULL);
}

void
tt_tenants_save(const struct tt_space *space, struct tt_encoder *out)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		if (has_policy(space, volume)) {
			uint8_t *header = tt_record_begin(out);

			tt_tenant_encode(space, volume, &space->tenants[volume->id].policy, out);
			tt_record_end(out, header, TT_RECORD_VOLUME_POLICY);
		}
	}
}

uint64_t
tt_tenants_saved_bytes(const struct tt_space *space)
{
	const struct tt_volume *volume;
	uint64_t count = 0;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		count += has_policy(space, volume);
	}
	return count * TT_VOLUME_POLICY_SIZE;
}
