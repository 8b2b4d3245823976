/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/guard.h"

#define MIN_DELAY (2 * TT_SEC)
#define MAX_DELAY (600 * TT_SEC)

static void
plan_pass(struct tt_damage_watch *watch, uint64_t now)
{
	bool goes_on = watch->verifier.findings.count > 0 && now - watch->last_pass < MAX_DELAY;

	watch->delay = goes_on ? spdk_min(2 * watch->delay, MAX_DELAY) : MIN_DELAY;
	watch->next_pass = now + watch->delay;
}

bool
tt_damage_watch_poll(struct tt_guard *guard)
{
	struct tt_history *history = guard->history;
	struct tt_damage_watch *watch = &guard->damage_watch;
	bool *has_news = &history->store.suspects.has_news;
	struct tt_error error;

	if (tt_is_paused(&history->store.pauses, TT_WORK_BACKGROUND)) {
		tt_verifier_stop(&watch->verifier);
		return tt_verifier_poll(&watch->verifier);
	}
	if (tt_verifier_is_running(&watch->verifier)) {
		return tt_verifier_poll(&watch->verifier);
	}
	if (watch->next_pass == 0 && __atomic_load_n(has_news, __ATOMIC_ACQUIRE)) {
		plan_pass(watch, history->now);
	}
	if (watch->next_pass == 0 || history->now < watch->next_pass ||
	    watch->next_finding < watch->verifier.findings.count) {
		return false;
	}
	if (tt_verifier_start(&watch->verifier, guard->space, TT_VERIFY_SUSPECTS, TT_MAX_ALERTS / 2,
			      &error) != 0) {
		plan_pass(watch, history->now);
		return false;
	}
	__atomic_store_n(has_news, false, __ATOMIC_SEQ_CST);
	watch->next_finding = 0;
	watch->next_pass = 0;
	watch->last_pass = history->now;
	return true;
}

static bool
was_told(const struct tt_alerts *alerts, const struct tt_alert *alert)
{
	for (uint32_t i = 0; i < alerts->count; i++) {
		if (strcmp(alerts->entries[i].reason, alert->reason) == 0) {
			return true;
		}
	}
	return false;
}

bool
tt_damage_watch_next_alert(struct tt_guard *guard, struct tt_alert *alert)
{
	struct tt_damage_watch *watch = &guard->damage_watch;
	const struct tt_findings *findings = &watch->verifier.findings;

	while (!tt_verifier_is_running(&watch->verifier) && watch->next_finding < findings->count) {
		const struct tt_damage *damage = &findings->entries[watch->next_finding++];
		const struct tt_volume *volume = tt_volume_find(guard->history, damage->volume);

		snprintf(alert->reason, sizeof(alert->reason),
			 "%s has %" PRIu64 " %s%s that cannot be read, from lba %" PRIu64
			 " to lba %" PRIu64 ". Check the device. tt_verify_start finds all damage",
			 damage->volume, damage->versions,
			 damage->is_live ? "live page" : "past version",
			 damage->versions == 1 ? "" : "s", damage->lba,
			 damage->lba + damage->count - 1);
		if (volume != NULL && !was_told(&guard->alerts, alert)) {
			alert->kind = TT_ALERT_DAMAGE;
			alert->volume = volume->uuid;
			return true;
		}
	}
	return false;
}
