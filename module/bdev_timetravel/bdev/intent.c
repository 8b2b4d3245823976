/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/intent.h"

int
tt_intent_plan(const struct tt_intent *intent, const struct tt_base *base,
	       struct tt_blueprint *blueprint, struct tt_error *error)
{
	struct tt_volume_info *volume = &blueprint->volume;
	uint64_t base_size = base->env.media->size;
	int rc;

	rc = tt_geometry_plan(&blueprint->geometry, base_size, intent->page_size, intent->channels,
			      error);
	if (rc != 0) {
		return rc;
	}
	blueprint->policy = tt_policy_default(&blueprint->geometry, base->env.host_memory,
					      base->env.media->scrub_unit);
	rc = tt_policy_change(&blueprint->policy, &intent->policy, &blueprint->geometry, error);
	if (rc != 0) {
		return rc;
	}
	spdk_uuid_generate(&blueprint->uuid);
	spdk_uuid_generate(&volume->uuid);
	memcpy(volume->name, intent->name, sizeof(volume->name));
	volume->size = (intent->size_mib != 0 ? intent->size_mib : base_size / 2 / TT_MIB) * TT_MIB;
	volume->block_size =
		intent->block_size != 0 ? intent->block_size : spdk_bdev_get_block_size(base->bdev);
	return tt_volume_check(volume, intent->page_size, error);
}

int
tt_intent_check_create(const struct tt_intent *intent, const struct tt_head *head, int head_rc,
		       struct tt_error *error)
{
	if (head_rc == -ENOMEM) {
		return head_rc;
	}
	if (head_rc == 0 && head->super.locked) {
		return tt_fail(
			error, -EPERM,
			"it holds a time-travel store that is locked, which not even force may destroy. Use bdev_tt_load; the lock runs out only while it is loaded");
	}
	if (head->blank || intent->force) {
		return 0;
	}
	if (head_rc == -ENODATA) {
		return tt_fail(error, -EEXIST,
			       "it holds other data: its first MiB is not blank. Give force to "
			       "destroy that, or choose another base");
	}
	return tt_fail(error, -EEXIST,
		       "it %s. Use bdev_tt_load, or give force to destroy what it holds",
		       head_rc == -EILSEQ ? "is unreadable, or holds a damaged time-travel store" :
					    "already holds a time-travel store");
}

void
tt_intent_log_sustainable_rate(struct tt_volume *volume)
{
	struct tt_history *history = volume->history;
	uint64_t floor = history->policy.values[TT_MIN_RETENTION_SEC];
	uint64_t room = tt_capacity_history_pages(history, tt_volume_pages(volume))
			<< history->page_shift;

	if (room == 0) {
		tt_log(history->store.env, SPDK_LOG_NOTICE,
		       "%s is larger than its store, which has room for %" PRIu64
		       " MiB of data and history together. With min_retention_sec %" PRIu64
		       " it can sustain no writes once that is all live data",
		       volume->name,
		       (tt_capacity_history_pages(history, 0) << history->page_shift) / TT_MIB,
		       floor);
		return;
	}
	if (floor == 0) {
		tt_log(history->store.env, SPDK_LOG_NOTICE,
		       "%s has no floor, so it can sustain any write rate: the oldest history makes "
		       "way. Once fully written, it has room for %" PRIu64 " MiB of history",
		       volume->name, room / TT_MIB);
		return;
	}
	tt_log(history->store.env, SPDK_LOG_NOTICE,
	       "once fully written, %s has room for %" PRIu64 " MiB of history. With "
	       "min_retention_sec %" PRIu64
	       " it can sustain %.1f KiB/s (%.0f MiB a day) of writes; "
	       "beyond that they will fail",
	       volume->name, room / TT_MIB, floor, (double)room / (double)(floor * TT_KIB),
	       (double)room / TT_MIB * 86400 / (double)floor);
}
