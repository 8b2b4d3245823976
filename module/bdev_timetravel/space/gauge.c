/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/gauge.h"

#include "index/changes.h"
#include "space/space.h"
#include "util/programs.h"

static struct tt_kept
kept_now(const struct tt_space *space, const struct tt_volume *volume)
{
	return tt_kept_of(space, volume, tt_retention_floor(space, volume, NULL).seq, NULL);
}

/* What so many of the pages that volumes are charged for their history take on the base. */
static uint64_t
on_the_base(const struct tt_history *history, uint64_t pages, uint64_t all_charged)
{
	uint64_t past = tt_history_data_pages(history) - tt_history_live_pages(history);

	return all_charged == 0 ? 0 :
				  (uint64_t)((double)past * ((double)pages / (double)all_charged));
}

/* All that a deleted volume holds is history. */
static uint64_t
history_charge(const struct tt_volume *volume, const struct tt_usage *usage)
{
	return usage->history + (volume->deleted ? usage->live : 0);
}

struct tt_store_kept
tt_gauge_store(const struct tt_space *space)
{
	const struct tt_history *history = space->history;
	struct tt_store_kept total = {.pages[TT_CAUSE_LIVE] = tt_history_live_pages(history)};
	uint64_t floor = 0, snapshots = 0, charged = 0;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		struct tt_kept kept = kept_now(space, volume);

		floor += kept.pages[TT_CAUSE_FLOOR];
		snapshots += kept.pages[TT_CAUSE_SNAPSHOTS];
		charged += history_charge(volume, &kept.usage);
		total.recent += kept.recent;
	}
	total.pages[TT_CAUSE_FLOOR] = on_the_base(history, floor, charged);
	total.pages[TT_CAUSE_SNAPSHOTS] = on_the_base(history, snapshots, charged);
	return total;
}

static uint32_t
percent_of(uint64_t pages, uint64_t room)
{
	return spdk_min(pages * 100 / (room + 1), 100U);
}

static void
set_percents(struct tt_reading *reading, const uint64_t *pages, uint64_t rough, uint64_t room)
{
	uint64_t total = 0;

	for (enum tt_cause cause = 0; cause < TT_CAUSES; cause++) {
		reading->percents[cause] = percent_of(pages[cause], room);
		total += pages[cause];
	}
	reading->percent = percent_of(total, room);
	reading->rough_percent = reading->percent - percent_of(tt_sub_or_zero(total, rough), room);
}

/* Live data is the last thing that an operator can give up, so history is blamed unless it is
 * little. */
static struct tt_reading
read_quota(const struct tt_space *space, const struct tt_volume *volume)
{
	struct tt_kept kept = kept_now(space, volume);
	struct tt_reading reading = {.volume = volume,
				     .cause = kept.pages[TT_CAUSE_SNAPSHOTS] >
							      kept.pages[TT_CAUSE_FLOOR] ?
						      TT_CAUSE_SNAPSHOTS :
						      TT_CAUSE_FLOOR};

	reading.cause = kept.pages[reading.cause] * 10 < kept.total ? TT_CAUSE_LIVE : reading.cause;
	set_percents(&reading, kept.pages, kept.rough, tt_quota_of(space, volume));
	return reading;
}

static void
find_growth(struct tt_reading *reading, const struct tt_tenant *tenant,
	    const struct tt_volume *volume, uint64_t *most)
{
	for (enum tt_cause cause = 0; cause < TT_CAUSES && !volume->deleted; cause++) {
		uint64_t growth = tt_sub_or_zero(tenant->kept[cause], tenant->calm[cause]);

		if (reading->volume == NULL || growth > *most) {
			*most = growth;
			reading->volume = volume;
			reading->cause = cause;
		}
	}
}

struct tt_reading
tt_gauge_read(struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_history *history = space->history;
	uint64_t pages[TT_CAUSES] = {0}, past = 0, charged = 0, rough = 0, most = 0;
	int64_t taken = (int64_t)tt_history_data_pages(history) + space->quotas.set_aside -
			(int64_t)space->quotas.reserved;
	struct tt_reading reading = {0};
	const struct tt_volume *volume;

	if (owner != NULL) {
		return read_quota(space, owner);
	}
	TAILQ_FOREACH(volume, &history->volumes, link) {
		struct tt_kept kept = kept_now(space, volume);

		charged += history_charge(volume, &kept.usage);
		memcpy(space->tenants[volume->id].kept, kept.pages, sizeof(kept.pages));
		if (!tt_quota_is_reserved(space, volume)) {
			past += history_charge(volume, &kept.usage);
			pages[TT_CAUSE_FLOOR] += kept.pages[TT_CAUSE_FLOOR];
			pages[TT_CAUSE_SNAPSHOTS] += kept.pages[TT_CAUSE_SNAPSHOTS];
			rough += kept.rough;
			find_growth(&reading, &space->tenants[volume->id], volume, &most);
		}
	}
	pages[TT_CAUSE_LIVE] =
		tt_sub_or_zero(spdk_max(taken, 0), on_the_base(history, past, charged));
	pages[TT_CAUSE_FLOOR] = on_the_base(history, pages[TT_CAUSE_FLOOR], charged);
	pages[TT_CAUSE_SNAPSHOTS] = on_the_base(history, pages[TT_CAUSE_SNAPSHOTS], charged);
	set_percents(&reading, pages, rough,
		     tt_sub_or_zero(tt_capacity_page_limit(space), space->quotas.reserved));
	if (reading.volume == NULL) {
		/* Every volume has its room. */
		reading = (struct tt_reading){.volume = TAILQ_FIRST(&history->volumes)};
	}
	return reading;
}

void
tt_gauge_note_calm(struct tt_space *space)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		struct tt_tenant *tenant = &space->tenants[volume->id];

		memcpy(tenant->calm, tenant->kept, sizeof(tenant->calm));
	}
}

void
tt_gauge_sharpen(struct tt_space *space, const struct tt_volume *owner)
{
	struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		volume->wants_seal |= kept_now(space, volume).rough > 0;
	}
}

static void
blame_floor(char text[TT_CURE_SIZE], const struct tt_space *space, const struct tt_volume *volume)
{
	const struct tt_history *history = space->history;
	uint64_t floor = tt_setting_of(space, volume, TT_MIN_RETENTION_SEC),
		 oldest = tt_first_change_time(volume);
	uint64_t wait =
		oldest != TT_MAX_TIME ? tt_sub_or_zero(oldest + floor * TT_SEC, history->now) : 0;
	char time[TT_TIME_TEXT_SIZE];

	snprintf(text, TT_CURE_SIZE,
		 "The floor of %" PRIu64
		 " s keeps the history of %s, and some next comes free in %" PRIu64 " s, at %s. "
		 "To give history up: %s %s %s --min-retention-sec 0",
		 floor, volume->name, SPDK_CEIL_DIV(wait, TT_SEC),
		 tt_format_time(time, tt_clock_wall(&history->clock, history->now + wait)),
		 tt_rpc_command(),
		 history->volume_count > 1 ||
				 space->tenants[volume->id].policy.own.given[TT_MIN_RETENTION_SEC] ?
			 "bdev_tt_set_volume_policy" :
			 "bdev_tt_set_policy",
		 volume->name);
}

const char *
tt_gauge_cure(char text[TT_CURE_SIZE], const struct tt_space *space,
	      const struct tt_reading *reading)
{
	const char *name = reading->volume->name;

	if (space->protection.hold_count > 0) {
		snprintf(text, TT_CURE_SIZE,
			 "Nothing expires under a hold. To end it: %s tt_release %s %s",
			 tt_rpc_command(), name, space->protection.holds[0]);
	} else if (reading->cause == TT_CAUSE_FLOOR) {
		blame_floor(text, space, reading->volume);
	} else if (reading->cause == TT_CAUSE_SNAPSHOTS) {
		snprintf(
			text, TT_CURE_SIZE,
			"The snapshots and views of %s keep its history. To see which: %s tt_snapshot_list %s --space",
			name, tt_rpc_command(), name);
	} else {
		snprintf(
			text, TT_CURE_SIZE,
			"The live data of %s has grown. To see what uses the space: %s bdev_tt_list",
			name, tt_rpc_command());
	}
	return text;
}
