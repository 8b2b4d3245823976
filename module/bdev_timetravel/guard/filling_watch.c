/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/filling_watch.h"

#include "guard/guard.h"
#include "space/gauge.h"

#define READING_PERIOD TT_SEC
/* A guest can fill a per cent in far less than that, so near the threshold the gauge is read
 * sooner. */
#define CLOSE_READING_PERIOD (15 * TT_MSEC)
/* How full it is when it alerts, and when it may again. */
#define FILLING_PERCENT 80U
#define REARMING_PERCENT 70U
/* It waits for a seal, if more than this is a guess. */
#define ROUGH_PERCENT 2U

static bool
has_unacknowledged(const struct tt_alerts *alerts, const struct tt_volume *owner)
{
	for (const struct tt_alert *alert = alerts->entries;
	     alert < alerts->entries + alerts->count; alert++) {
		if (!alert->acknowledged &&
		    (owner == NULL ?
			     alert->kind == TT_ALERT_FILLING :
			     alert->kind == TT_ALERT_QUOTA &&
				     spdk_uuid_compare(&alert->volume, &owner->uuid) == 0)) {
			return true;
		}
	}
	return false;
}

static void
describe(const struct tt_space *space, const struct tt_volume *owner,
	 const struct tt_reading *reading, struct tt_alert *alert)
{
	static const char *const causes[TT_CAUSES][2] = {
		[TT_CAUSE_LIVE] = {"the live data of", "Trim it"},
		[TT_CAUSE_FLOOR] = {"the writes of", "Lower its min_retention_sec"},
		[TT_CAUSE_SNAPSHOTS] = {"the snapshots of", "Delete some"},
	};
	bool is_held = space->protection.hold_count > 0;

	alert->kind = owner != NULL ? TT_ALERT_QUOTA : TT_ALERT_FILLING;
	alert->volume = reading->volume->uuid;
	snprintf(
		alert->reason, sizeof(alert->reason),
		"what cannot be given up takes %u%% of the %s (live %u%%, %s %u%%, snapshots %u%%), due to %s %s. "
		"At 100%% writes fail. %s, or %s",
		reading->percent, owner != NULL ? "quota" : "space",
		reading->percents[TT_CAUSE_LIVE], is_held ? "hold" : "floor",
		reading->percents[TT_CAUSE_FLOOR], reading->percents[TT_CAUSE_SNAPSHOTS],
		causes[reading->cause][0], reading->volume->name,
		is_held ? "Release the hold" : causes[reading->cause][1],
		owner != NULL ? "raise quota_mib" : "grow the base");
}

static bool
is_full(const struct tt_space *space, const struct tt_volume *owner)
{
	return owner != NULL ? space->tenants[owner->id].full : space->capacity.full;
}

static bool
look_at(struct tt_guard *guard, const struct tt_volume *owner, bool *told, struct tt_alert *alert)
{
	struct tt_reading reading = tt_gauge_read(guard->space, owner);

	if (reading.percent < REARMING_PERCENT && !is_full(guard->space, owner)) {
		*told = false;
		if (owner == NULL) {
			tt_gauge_note_calm(guard->space);
		}
		return false;
	}
	if (*told || (reading.percent < FILLING_PERCENT && !is_full(guard->space, owner))) {
		return false;
	}
	if (reading.percent - reading.rough_percent + ROUGH_PERCENT < FILLING_PERCENT &&
	    !is_full(guard->space, owner)) {
		tt_gauge_sharpen(guard->space, owner);
		return false;
	}
	describe(guard->space, owner, &reading, alert);
	*told = true;
	return true;
}

/* What cannot be given up is at most what is used, which costs little to know. */
static bool
is_close(const struct tt_space *space, const struct tt_volume *owner)
{
	uint64_t used = owner != NULL ?
				tt_usage_of(owner).total :
				tt_history_data_pages(space->history) + space->quotas.set_aside;

	return is_full(space, owner) ||
	       used * 100 >=
		       (owner != NULL ? tt_quota_of(space, owner) : tt_capacity_page_limit(space)) *
			       REARMING_PERCENT;
}

static void
recall_alerts(struct tt_guard *guard)
{
	const struct tt_volume *volume;

	guard->filling_watch.told_of_store = has_unacknowledged(&guard->alerts, NULL);
	TAILQ_FOREACH(volume, &guard->history->volumes, link) {
		if (!volume->deleted) {
			guard->filling_watch.told_of_quota[volume->id] =
				has_unacknowledged(&guard->alerts, volume);
		}
	}
}

bool
tt_filling_watch_next_alert(struct tt_guard *guard, struct tt_alert *alert)
{
	struct tt_filling_watch *watch = &guard->filling_watch;
	const struct tt_history *history = guard->history;
	bool is_due = history->now >= watch->next_reading;
	const struct tt_volume *volume;

	if (watch->next_reading == 0) {
		recall_alerts(guard);
	}
	if (!is_due && history->now < watch->next_close_reading) {
		return false;
	}
	watch->next_reading = is_due ? history->now + READING_PERIOD : watch->next_reading;
	watch->next_close_reading =
		history->now + CLOSE_READING_PERIOD + history->volume_count * (TT_MSEC / 4);
	if ((is_due || (!watch->told_of_store && is_close(guard->space, NULL))) &&
	    look_at(guard, NULL, &watch->told_of_store, alert)) {
		return true;
	}
	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (tt_quota_of(guard->space, volume) > 0 &&
		    (watch->told_of_quota[volume->id] ? is_due : is_close(guard->space, volume)) &&
		    look_at(guard, volume, &watch->told_of_quota[volume->id], alert)) {
			return true;
		}
	}
	return false;
}
