/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/guard.h"
#include "ops/groups.h"
#include "space/followers.h"

#define LOOK_PERIOD (20 * TT_MSEC)
#define COUNT_PERIOD (250 * TT_MSEC)
#define SNAPSHOTS_PER_VOLUME 4U
/* In the store. Past the first, only a volume that has none gets one, so that no volume takes
 * another's. */
#define PLENTY_OF_SNAPSHOTS 64U
#define MAX_SNAPSHOTS (TT_MAX_ALERTS - 32U)
/* Smaller steps are what NTP does. */
#define ALARMING_STEP ((int64_t)TT_SEC)

/* The newest snapshot that keeps anything of a payer from expiring. So the earliest is given up
 * last. */
static const struct tt_alert *
next_to_yield(const struct tt_guard *guard, const struct tt_volume *owner,
	      const struct tt_volume **payer)
{
	for (uint32_t i = guard->alerts.count; i-- > 0;) {
		const struct tt_alert *alert = &guard->alerts.entries[i];

		if (alert->kind != TT_ALERT_RANSOMWARE) {
			continue;
		}
		TT_FOREACH_PAYER(*payer, guard->space, owner) {
			if (alert->clean.seq < (*payer)->window_start.seq &&
			    tt_alert_pin(alert, *payer) != NULL) {
				return alert;
			}
		}
	}
	return NULL;
}

bool
tt_alerter_can_yield(const struct tt_guard *guard, const struct tt_volume *owner)
{
	const struct tt_volume *payer;

	return guard->space->protection.hold_count == 0 &&
	       !tt_is_paused(&guard->history->store.pauses, TT_WORK_WAITING_FOR_YIELD) &&
	       next_to_yield(guard, owner, &payer) != NULL;
}

static const struct tt_alert *
must_yield(const struct tt_guard *guard, const struct tt_volume *owner,
	   const struct tt_volume **payer)
{
	bool must = tt_capacity_is_desperate(guard->space, owner) &&
		    tt_alerter_can_yield(guard, owner) &&
		    !tt_retention_can_reclaim(guard->space, owner) &&
		    !tt_transfers_keep_any(guard->space, owner) &&
		    !tt_guard_keeps_any(guard->space, owner);

	return must ? next_to_yield(guard, owner, payer) : NULL;
}

static uint32_t
count_snapshots(const struct tt_alerts *alerts, const struct spdk_uuid *volume, uint32_t end)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < end; i++) {
		count += alerts->entries[i].has_snapshot &&
			 (volume == NULL ||
			  spdk_uuid_compare(volume, &alerts->entries[i].volume) == 0);
	}
	return count;
}

/* Of too many in a volume, the earliest and the newest are the ones worth having. */
static const struct tt_alert *
next_to_retire(const struct tt_guard *guard)
{
	const struct tt_alerts *alerts = &guard->alerts;

	for (uint32_t i = 0; i < alerts->count && guard->space->protection.hold_count == 0; i++) {
		const struct tt_alert *alert = &alerts->entries[i];

		if (alert->has_snapshot &&
		    (guard->history->now >= alert->time + TT_ALERT_SNAPSHOT_LIFE ||
		     (count_snapshots(alerts, &alert->volume, i) == SNAPSHOTS_PER_VOLUME - 1 &&
		      count_snapshots(alerts, &alert->volume, alerts->count) >
			      SNAPSHOTS_PER_VOLUME))) {
			return alert;
		}
	}
	return NULL;
}

/* If it yields for room, it goes in only one volume. */
static const struct tt_alert *
next_to_free(struct tt_guard *guard, const struct tt_volume **payer)
{
	const struct tt_alert *alert = NULL;
	const struct tt_volume *volume;

	if (guard->history->now >= guard->alerter.next_count) {
		guard->alerter.next_count = guard->history->now + COUNT_PERIOD;
		alert = next_to_retire(guard);
	}
	alert = alert != NULL ? alert : must_yield(guard, NULL, payer);
	TAILQ_FOREACH(volume, &guard->history->volumes, link) {
		alert = alert != NULL ? alert : must_yield(guard, volume, payer);
	}
	return alert;
}

static bool
can_pin(const struct tt_volume *volume, uint64_t seq)
{
	return volume->pins.count < TT_MAX_PINS && seq >= volume->created.seq &&
	       tt_volume_keeps(volume, seq);
}

static bool
is_name_taken(const struct tt_history *history, uint32_t id)
{
	const struct tt_volume *volume;
	char name[TT_NAME_SIZE];

	tt_alert_snapshot_name(name, id);
	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (tt_pins_snapshot(&volume->pins, name) != NULL) {
			return true;
		}
	}
	return false;
}

static void
add_snapshots(const struct tt_guard *guard, const struct tt_volume *volume, struct tt_alert *alert,
	      struct tt_roster *others)
{
	const struct tt_alerts *alerts = &guard->alerts;
	struct tt_roster group = tt_roster_of(guard->history, volume->group_name);

	if (count_snapshots(alerts, NULL, alerts->count) >=
	    (count_snapshots(alerts, &volume->uuid, alerts->count) == 0 ? MAX_SNAPSHOTS :
									  PLENTY_OF_SNAPSHOTS)) {
		return;
	}
	alert->has_snapshot = can_pin(volume, alert->clean.seq);
	for (uint32_t i = 0; i < group.count && alert->has_snapshot; i++) {
		if (group.volumes[i] != volume && can_pin(group.volumes[i], alert->clean.seq)) {
			others->volumes[others->count++] = group.volumes[i];
		}
	}
}

/* False if it must wait for the index. */
static bool
complete_alert(struct tt_guard *guard, const struct tt_volume *volume, struct tt_alert *alert,
	       struct tt_roster *others)
{
	struct tt_history *history = guard->history;
	const struct tt_alerts *alerts = &guard->alerts;
	int status = 0;

	alert->id = alerts->count == 0 ? 1 : alerts->entries[alerts->count - 1].id + 1;
	if (volume == NULL || alert->kind != TT_ALERT_RANSOMWARE) {
		alert->clean = (struct tt_point){0};
		return true;
	}
	while (is_name_taken(history, alert->id)) {
		alert->id++;
	}
	alert->clean.seq = spdk_min(spdk_max(alert->clean.seq, volume->created.seq), history->seq);
	alert->clean.time = tt_point_guarded(volume, alert->clean.seq, TT_MAX_TIME, &status).time;
	add_snapshots(guard, volume, alert, others);
	return status != -EINPROGRESS;
}

static int
log_alert(void *arg)
{
	struct tt_task *task = arg;
	struct tt_guard *guard = SPDK_CONTAINEROF(task, struct tt_guard, alerter.task);
	struct tt_alert *alert = &guard->alerter.alert;
	struct tt_roster others = {0};

	/* The volume that the task was submitted with may have been deleted since. */
	task->volume = TAILQ_FIRST(&guard->history->volumes);
	if (alert->kind == TT_ALERT_DAMAGE &&
	    !tt_store_require_feature(&guard->history->store, TT_FEATURE_DAMAGE_ALERTS)) {
		return -EINPROGRESS;
	}
	if (!complete_alert(guard, tt_alert_volume(guard->history, alert), alert, &others)) {
		return -EINPROGRESS;
	}
	return tt_alert_log(task, alert, others.volumes, others.count);
}

static const struct tt_task_type g_raise = {.steps = TT_STEPS(TT_STEP(log_alert))};

static void
announce(const struct tt_history *history, const struct tt_alert *alert)
{
	const struct tt_volume *volume = tt_alert_volume(history, alert);
	struct tt_env *env = history->store.env;
	char text[TT_MESSAGE_SIZE], advice[TT_MESSAGE_SIZE / 3] = "";

	if (volume != NULL && alert->kind == TT_ALERT_RANSOMWARE) {
		snprintf(advice, sizeof(advice),
			 ". The clean point is seq:%" PRIu64 "%s. See timekits recover %s",
			 alert->clean.seq,
			 alert->clean.seq < volume->window_start.seq && !alert->has_snapshot ?
				 ", which has left the window" :
				 "",
			 volume->group_name[0] != '\0' ? volume->group_name : volume->name);
	}
	volume = volume != NULL ? volume : TAILQ_FIRST(&history->volumes);
	tt_log(env, SPDK_LOG_ERROR, "alert %u (%s) on %s: %s%s", alert->id,
	       g_tt_alert_kinds[alert->kind], volume->name, alert->reason, advice);
	if (env->notify != NULL) {
		snprintf(text, sizeof(text), "%s %u %s", g_tt_alert_kinds[alert->kind], alert->id,
			 volume->name);
		env->notify(env, text);
	}
}

/* The alert is logged and notified even if the store could not save it. */
static void
raised(struct tt_task *task)
{
	struct tt_alerter *alerter = SPDK_CONTAINEROF(task, struct tt_alerter, task);

	announce(task->history, &alerter->alert);
	alerter->is_raising = false;
	alerter->next_count = 0;
}

static bool
find_ransomware(struct tt_guard *guard, struct tt_alert *alert)
{
	struct tt_volume *volume;
	struct tt_finding finding;

	TAILQ_FOREACH(volume, &guard->history->volumes, link) {
		if (!volume->deleted &&
		    tt_detector_poll(guard->detectors[volume->id], guard->history->now, &finding) &&
		    guard->detects[volume->id]) {
			alert->kind = TT_ALERT_RANSOMWARE;
			alert->volume = volume->uuid;
			alert->clean = finding.clean;
			memcpy(alert->reason, finding.reason, sizeof(alert->reason));
			return true;
		}
	}
	return false;
}

static bool
find_clock_step(struct tt_timekeeper *keeper, struct tt_alert *alert)
{
	int64_t step = keeper->unreported_step;

	keeper->unreported_step = 0;
	alert->kind = TT_ALERT_CLOCK_STEP;
	snprintf(
		alert->reason, sizeof(alert->reason),
		"the wall clock stepped by %+.3f s. The floor, locks and ages such as -10m ignore that",
		(double)step / TT_SEC);
	return llabs(step) >= ALARMING_STEP;
}

static bool
raise_alert(struct tt_guard *guard)
{
	struct tt_history *history = guard->history;
	struct tt_alerter *alerter = &guard->alerter;
	struct tt_alert *alert = &alerter->alert;

	*alert = (struct tt_alert){.time = history->now,
				   .wall = tt_clock_wall(&history->clock, history->now)};
	alerter->is_raising = find_ransomware(guard, alert) ||
			      tt_damage_watch_next_alert(guard, alert) ||
			      tt_filling_watch_next_alert(guard, alert) ||
			      tt_lag_watch_next_alert(guard, alert) ||
			      find_clock_step(&guard->space->records->timekeeper, alert);
	if (alerter->is_raising) {
		alerter->task =
			(struct tt_task){.volume = TAILQ_FIRST(&history->volumes), .done = raised};
		tt_task_submit(guard->tasks, &alerter->task, &g_raise);
	}
	return alerter->is_raising;
}

static void
freed(struct tt_commit *commit, int status)
{
	struct tt_guard *guard = SPDK_CONTAINEROF(commit, struct tt_guard, alerter.commit);
	struct tt_store *store = &guard->history->store;

	guard->alerter.is_freeing = false;
	guard->alerter.next_count = 0;
	guard->space->retention.next_look = 0;
	tt_resume(&store->pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
	if (status == 0) {
		tt_log(store->env, SPDK_LOG_WARN,
		       "the snapshot of alert %u was freed, for its age, their number, or room",
		       guard->alerter.freed_id);
	}
}

static bool
free_snapshot(struct tt_guard *guard)
{
	struct tt_pauses *pauses = &guard->history->store.pauses;
	struct tt_alerter *alerter = &guard->alerter;
	const struct tt_volume *volume = NULL;
	const struct tt_alert *alert =
		tt_is_paused(pauses, TT_WORK_YIELDING) ? NULL : next_to_free(guard, &volume);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (alert == NULL) {
		return false;
	}
	alerter->freed_id = alert->id;
	alerter->commit = (struct tt_commit){.type = TT_RECORD_FREE_ALERT, .done = freed};
	tt_alert_encode_freeing(&out, alert->id, false, volume);
	tt_commit_set_body(&alerter->commit, body, &out);
	alerter->is_freeing = tt_record_try_append(guard->history, &alerter->commit);
	if (alerter->is_freeing) {
		tt_pause(pauses, TT_PAUSE_EXPIRY_IN_FLIGHT);
	}
	return alerter->is_freeing;
}

bool
tt_alerter_poll(struct tt_guard *guard)
{
	struct tt_history *history = guard->history;
	struct tt_alerter *alerter = &guard->alerter;
	bool progress;

	if (history->now < alerter->next_look ||
	    tt_is_paused(&history->store.pauses, TT_WORK_BACKGROUND)) {
		return false;
	}
	alerter->next_look = history->now + LOOK_PERIOD;
	progress = !alerter->is_freeing && free_snapshot(guard);
	return (!alerter->is_raising && raise_alert(guard)) || progress;
}
