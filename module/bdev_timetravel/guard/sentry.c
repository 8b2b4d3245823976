/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"
#include "history/stats.h"

#define LOOK_PERIOD (20 * TT_MSEC)
#define GAUGE_PERIOD TT_SEC
#define SNAPSHOTS_PER_VOLUME 4U
#define SNAPSHOT_LIFE (UINT64_C(20) * 86400 * TT_SEC)
/* Of what cannot be given up. */
#define FILLING_PERCENT 80U
#define REARMING_PERCENT 70U
/* Smaller steps are what NTP does. */
#define ALARMING_STEP ((int64_t)TT_SEC)

/* The newest that keeps anything, so the earliest comes last. */
static const struct tt_alert *
next_to_yield(const struct tt_history *history)
{
	for (uint32_t i = history->alerts.count; i-- > 0;) {
		const struct tt_alert *alert = &history->alerts.entries[i];

		if (alert->has_snapshot && alert->clean.seq < history->horizon.seq) {
			return alert;
		}
	}
	return NULL;
}

/* A task that waits for the writes to end would keep this one from its turn for ever. */
bool
tt_sentry_can_yield(const struct tt_history *history)
{
	return history->protection.hold_count == 0 && history->tasks.stage != TT_TASKS_WAITING &&
	       next_to_yield(history) != NULL;
}

static bool
must_yield(const struct tt_history *history)
{
	return tt_sentry_can_yield(history) && tt_capacity_is_desperate(history) &&
	       !tt_retention_can_reclaim(history) && !tt_guard_keeps_any(history);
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
next_to_free(const struct tt_history *history)
{
	const struct tt_alerts *alerts = &history->alerts;

	for (uint32_t i = 0; i < alerts->count && history->protection.hold_count == 0; i++) {
		const struct tt_alert *alert = &alerts->entries[i];

		if (alert->has_snapshot &&
		    (history->now >= alert->time + SNAPSHOT_LIFE ||
		     (count_snapshots(alerts, &alert->volume, i) == SNAPSHOTS_PER_VOLUME - 1 &&
		      count_snapshots(alerts, &alert->volume, alerts->count) >
			      SNAPSHOTS_PER_VOLUME))) {
			return alert;
		}
	}
	return must_yield(history) ? next_to_yield(history) : NULL;
}

static void
complete_alert(struct tt_history *history, const struct tt_volume *volume, struct tt_alert *alert)
{
	const struct tt_alerts *alerts = &history->alerts;
	char name[TT_NAME_SIZE];

	alert->id = alerts->count == 0 ? 1 : alerts->entries[alerts->count - 1].id + 1;
	if (volume == NULL || alert->kind != TT_ALERT_RANSOMWARE) {
		alert->clean = (struct tt_point){0};
		return;
	}
	while (tt_pins_snapshot(&volume->pins, tt_alert_snapshot_name(name, alert->id)) != NULL) {
		alert->id++;
	}
	alert->clean.seq = spdk_min(spdk_max(alert->clean.seq, volume->created.seq), history->seq);
	alert->clean.time = tt_point_guarded(history, alert->clean.seq, TT_MAX_TIME).time;
	alert->has_snapshot = alert->clean.seq >= history->horizon.seq &&
			      volume->pins.count < TT_MAX_PINS &&
			      count_snapshots(alerts, NULL, alerts->count) < TT_MAX_ALERTS / 2;
}

static int
step(struct tt_task *task)
{
	struct tt_history *history = task->history;
	struct tt_alert *alert = &history->sentry.alert;
	const struct tt_alert *freed;

	/* The one that it was submitted with may have been deleted since. */
	task->volume = TAILQ_FIRST(&history->volumes);
	if (!history->sentry.is_freeing) {
		if (alert->kind == TT_ALERT_DAMAGE &&
		    !tt_store_require_feature(&history->store, TT_FEATURE_DAMAGE_ALERTS)) {
			return -EINPROGRESS;
		}
		complete_alert(history, tt_alert_volume(history, alert), alert);

		return tt_alert_log(task, alert);
	}
	/* The tasks before it may have made room, or a hold. */
	freed = next_to_free(history);
	alert->id = freed != NULL ? freed->id : 0;
	return freed != NULL ? tt_alert_log_freeing(task, freed->id, false) : 0;
}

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
			 alert->clean.seq < history->horizon.seq && !alert->has_snapshot ?
				 ", which has left the window" :
				 "",
			 volume->name);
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

/* A store that cannot save an alert still says it. */
static void
done(struct tt_task *task)
{
	struct tt_sentry *sentry = &task->history->sentry;

	if (!sentry->is_freeing) {
		announce(task->history, &sentry->alert);
	} else if (task->log_stage == TT_LOG_APPLIED) {
		tt_log(task->history->store.env, SPDK_LOG_WARN,
		       "the snapshot of alert %u was freed, for its age, their number, or room",
		       sentry->alert.id);
	}
	sentry->busy = false;
}

static bool
find_ransomware(struct tt_history *history, struct tt_alert *alert)
{
	struct tt_volume *volume;
	struct tt_finding finding;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (tt_detector_poll(volume->detector, history->now, &finding) &&
		    !volume->deleted && history->policy.values[TT_DETECT]) {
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
is_standing(const struct tt_alerts *alerts, enum tt_alert_kind kind)
{
	for (uint32_t i = 0; i < alerts->count; i++) {
		if (alerts->entries[i].kind == kind && !alerts->entries[i].acknowledged) {
			return true;
		}
	}
	return false;
}

static bool
find_filling(struct tt_history *history, struct tt_alert *alert)
{
	struct tt_sentry *sentry = &history->sentry;
	bool is_first_look = sentry->next_gauge == 0, was_told;
	struct tt_fullness fullness;

	if (history->now < sentry->next_gauge &&
	    !(history->capacity.full && !sentry->told_of_filling)) {
		return false;
	}
	sentry->next_gauge = history->now + GAUGE_PERIOD;
	fullness = tt_stats_fullness(history);
	was_told = sentry->told_of_filling ||
		   (is_first_look && is_standing(&history->alerts, TT_ALERT_FILLING));
	sentry->told_of_filling =
		history->capacity.full || spdk_max(fullness.space, fullness.memory) >=
						  (was_told ? REARMING_PERCENT : FILLING_PERCENT);
	if (was_told || !sentry->told_of_filling) {
		return false;
	}
	alert->kind = TT_ALERT_FILLING;
	snprintf(
		alert->reason, sizeof(alert->reason),
		"what cannot be given up takes %u%% of the space and %u%% of the index memory. At 100%% writes fail. Grow the base, or lower min_retention_sec",
		fullness.space, fullness.memory);
	return true;
}

static bool
find_clock_step(struct tt_sentry *sentry, struct tt_alert *alert)
{
	int64_t step = sentry->clock_step;

	sentry->clock_step = 0;
	alert->kind = TT_ALERT_CLOCK_STEP;
	snprintf(
		alert->reason, sizeof(alert->reason),
		"the wall clock stepped by %+.3f s. The floor, locks and ages such as -10m ignore that",
		(double)step / TT_SEC);
	return llabs(step) >= ALARMING_STEP;
}

bool
tt_sentry_poll(struct tt_history *history)
{
	struct tt_sentry *sentry = &history->sentry;
	const struct tt_alert *freed;

	if (history->now < sentry->next_look || sentry->busy || history->closing ||
	    !history->serving) {
		return false;
	}
	sentry->next_look = history->now + LOOK_PERIOD;
	freed = history->store.failed ? NULL : next_to_free(history);
	sentry->is_freeing = freed != NULL;
	sentry->alert = (struct tt_alert){.time = history->now,
					  .wall = tt_clock_wall(&history->clock, history->now)};
	if (freed == NULL && !find_ransomware(history, &sentry->alert) &&
	    !tt_damage_watch_next_alert(history, &sentry->alert) &&
	    !find_filling(history, &sentry->alert) && !find_clock_step(sentry, &sentry->alert)) {
		return false;
	}
	sentry->busy = true;
	sentry->task = (struct tt_task){.volume = TAILQ_FIRST(&history->volumes), .done = done};
	tt_task_submit(&sentry->task, step);
	return true;
}
