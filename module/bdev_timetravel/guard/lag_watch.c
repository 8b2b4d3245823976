/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/lag_watch.h"

#include "guard/guard.h"
#include "space/followers.h"

#define LOOK_PERIOD TT_SEC
/* After a load, a follower has this long to come back, unless its own limit is shorter. */
#define GRACE (60 * TT_SEC)

static const struct tt_follower *
lagging_follower(const struct tt_volume *volume)
{
	const struct tt_clock *clock = &volume->history->clock;
	uint64_t steady = volume->history->now - clock->periods[clock->period_count - 1].time;

	for (uint32_t i = 0; i < volume->outbound.follower_count && !volume->deleted; i++) {
		const struct tt_follower *follower = &volume->outbound.followers[i];
		uint64_t most = follower->max_lag_sec * TT_SEC;

		if (tt_follower_is_overrun(volume, follower) ||
		    (tt_follower_lag(volume, follower) > most && steady > spdk_min(most, GRACE))) {
			return follower;
		}
	}
	return NULL;
}

/* An alert on one member of a group is the group's. */
static bool
has_unacknowledged(const struct tt_guard *guard, const struct tt_volume *volume)
{
	for (uint32_t i = 0; i < guard->alerts.count; i++) {
		const struct tt_alert *alert = &guard->alerts.entries[i];

		if (alert->kind == TT_ALERT_LAG && !alert->acknowledged &&
		    tt_alert_concerns(alert, tt_alert_volume(guard->history, alert), volume)) {
			return true;
		}
	}
	return false;
}

static void
describe(const struct tt_volume *volume, const struct tt_follower *follower, struct tt_alert *alert)
{
	alert->kind = TT_ALERT_LAG;
	alert->volume = volume->uuid;
	snprintf(alert->reason, sizeof(alert->reason),
		 "%s is %" PRIu64
		 " s behind%s. Check timekits replicate, the link and the destination",
		 follower->name, tt_follower_lag(volume, follower) / TT_SEC,
		 tt_follower_is_overrun(volume, follower) ?
			 ", and will have a gap, as history that it lacks is gone" :
			 "");
}

bool
tt_lag_watch_next_alert(struct tt_guard *guard, struct tt_alert *alert)
{
	struct tt_lag_watch *watch = &guard->lag_watch;
	const struct tt_volume *volume;

	if (guard->history->now < watch->next_look) {
		return false;
	}
	TAILQ_FOREACH(volume, &guard->history->volumes, link) {
		const struct tt_follower *follower = lagging_follower(volume);
		bool is_news = follower != NULL && !watch->told[volume->id];

		if (!volume->deleted) {
			watch->told[volume->id] = follower != NULL;
		}
		if (is_news && !has_unacknowledged(guard, volume)) {
			describe(volume, follower, alert);
			return true;
		}
	}
	watch->next_look = guard->history->now + LOOK_PERIOD;
	return false;
}
