/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/changes.h"
#include "space/garbage.h"
#include "space/guard_window.h"
#include "space/gauge.h"
#include "space/space.h"
#include "util/programs.h"

/* Shares of the segments. Cleaning gets dearer as the last few per cent go. */
#define NORMAL_PERCENT 90U
#define RELEASED_PERCENT 96U
#define ROLLBACK_PERCENT 98U
/* Expiry starts this far before the limit, so that writes rarely wait for it. */
#define HEADROOM_SHARE 32U
/* Trims may go this much further than writes, or a store full of live data could never empty. */
#define TRIM_SHARE 128U
/* New packs are written before the old ones are free. */
#define REPACK_SHARE 64U
#define MAX_WAIT (500 * TT_MSEC)
/* Random data gains nothing from packing, and a long backlog of it must not hang the guest. */
#define MAX_PACKING_WAIT (5 * TT_SEC)

/* Writes take the last share of recent changes at a rate that would use up the rest in this time.
 */
#define PACED_SHARE 8U
#define PACE_TIME TT_SEC
#define MIN_PACE_STEP (TT_MSEC / 4)
#define MAX_PACE_STEP (2 * TT_MSEC)
/* In a checkpoint. */
#define RECENT_VERSION_SIZE 24U

/* A reservation is no promise that the base works. If it runs out all the same, the writer pays
 * with the rest. */
bool
tt_is_payer(const struct tt_space *space, const struct tt_volume *owner,
	    const struct tt_volume *volume)
{
	if (owner != NULL) {
		return volume == owner;
	}
	return !tt_quota_is_reserved(space, volume) ||
	       (space->capacity.starved && volume == space->capacity.starved_volume);
}

struct tt_volume *
tt_next_payer(const struct tt_space *space, const struct tt_volume *owner,
	      const struct tt_volume *volume)
{
	struct tt_volume *next =
		volume != NULL ? TAILQ_NEXT(volume, link) : TAILQ_FIRST(&space->history->volumes);

	if (owner != NULL) {
		return volume == NULL ? space->history->volume_by_id[owner->id] : NULL;
	}
	while (next != NULL && !tt_is_payer(space, NULL, next)) {
		next = TAILQ_NEXT(next, link);
	}
	return next;
}

static uint64_t
kept_pages(const struct tt_space *space)
{
	return tt_history_data_pages(space->history) + space->capacity.pending_pages;
}

static uint64_t
recovery_pages(const struct tt_space *space)
{
	return space->policy.values[TT_RECOVERY_MIB] * TT_MIB >> space->history->page_shift;
}

/* The pages for data, if the index had so many more versions. */
static uint64_t
pages_with(const struct tt_space *space, uint64_t versions)
{
	const struct tt_history *history = space->history;
	const struct tt_store *store = &history->store;

	versions += history->unsealed.versions + history->unsealed.promised +
		    space->capacity.pending_versions + space->capacity.reserved_versions;
	return tt_sub_or_zero(tt_segments_capacity(store),
			      (uint64_t)TT_CHECKPOINTS_HELD * store->checkpoint.planned_segments *
					      store->segments.pages_each +
				      tt_editor_room(history) + history->index_pages +
				      tt_index_pages_for(history, versions));
}

static uint64_t
all_pages(const struct tt_space *space)
{
	return pages_with(space, 0);
}

/* With room for as many recent changes as there can be, the plan seldom changes. */
void
tt_capacity_plan_checkpoint(struct tt_space *space)
{
	struct tt_history *history = space->history;

	space->capacity.most_recent = tt_memory_most_recent(history);
	history->store.checkpoint.planned_segments = tt_checkpoint_segments(
		&history->store,
		tt_image_bound(space->records, space->capacity.most_recent * RECENT_VERSION_SIZE));
	/* Until they are sealed, an upgrade's versions take more room than they did in format 1. */
	history->store.checkpoint.keeps_one =
		history->unsealed.upgraded > 0 && tt_history_data_pages(history) > all_pages(space);
}

/*
 * A rollback enlarges the index, and the gap above the limit absorbs that for pages that take space
 * of their own. Pages that share a content, after clones and copies, need more set aside.
 */
static uint64_t
normal_limit_with(const struct tt_space *space, uint64_t versions)
{
	const struct tt_history *history = space->history;
	uint64_t shared = history->store.contents.live_holders - history->store.contents.live_pages;
	uint64_t all = pages_with(space, versions + TT_RESERVED_ROLLBACKS * shared);

	return tt_sub_or_zero(all * NORMAL_PERCENT / 100, recovery_pages(space) + all / TRIM_SHARE);
}

static uint64_t
normal_page_limit(const struct tt_space *space)
{
	return normal_limit_with(space, 0);
}

static uint64_t
released_page_limit(const struct tt_space *space)
{
	return all_pages(space) * RELEASED_PERCENT / 100;
}

uint64_t
tt_capacity_page_limit(const struct tt_space *space)
{
	return spdk_max(normal_page_limit(space),
			spdk_min(space->records->allowance, released_page_limit(space)));
}

/* Each rollback gets at most half of what is left, so the next one gets some too. */
void
tt_capacity_release_reserve(struct tt_space *space)
{
	uint64_t pages = tt_history_data_pages(space->history);

	space->records->allowance =
		pages + spdk_min(recovery_pages(space),
				 tt_sub_or_zero(released_page_limit(space), pages) / 2);
	space->capacity.full = false;
}

void
tt_capacity_restore_reserve(struct tt_space *space)
{
	space->records->allowance =
		spdk_min(space->records->allowance,
			 tt_history_data_pages(space->history) + recovery_pages(space));
}

/* The normal limit, less what reserved quotas have not used yet. */
static uint64_t
unreserved_page_limit(const struct tt_space *space)
{
	return spdk_max((int64_t)normal_page_limit(space) - space->quotas.set_aside, 0);
}

static uint64_t
page_limit_for(const struct tt_space *space, const struct tt_volume *volume)
{
	if (space->quotas.reserved == 0) {
		return tt_capacity_page_limit(space);
	}
	return spdk_max(unreserved_page_limit(space),
			tt_quota_is_reserved(space, volume) ?
				tt_capacity_page_limit(space) :
				spdk_min(space->records->allowance, released_page_limit(space)));
}

uint64_t
tt_capacity_headroom(const struct tt_space *space, const struct tt_volume *owner)
{
	return (owner != NULL ? tt_quota_of(space, owner) : all_pages(space)) / HEADROOM_SHARE;
}

uint64_t
tt_capacity_reservable(const struct tt_space *space)
{
	return tt_sub_or_zero(normal_page_limit(space),
			      tt_capacity_headroom(space, NULL) + TT_MAX_IO_PAGES);
}

uint64_t
tt_capacity_space_excess(const struct tt_space *space, const struct tt_volume *owner)
{
	if (owner != NULL) {
		return tt_quota_excess(space, owner);
	}
	return tt_sub_or_zero(kept_pages(space) + tt_capacity_headroom(space, NULL) +
				      TT_MAX_IO_PAGES,
			      unreserved_page_limit(space));
}

static bool
has_waiting_write(const struct tt_space *space, const struct tt_volume *owner)
{
	return owner != NULL ? tt_quota_is_starved(space, owner) : space->capacity.starved;
}

uint64_t
tt_capacity_excess(const struct tt_space *space, const struct tt_volume *owner)
{
	return tt_capacity_space_excess(space, owner) + has_waiting_write(space, owner);
}

bool
tt_capacity_is_pressing(const struct tt_space *space, const struct tt_volume *owner)
{
	return has_waiting_write(space, owner) ||
	       tt_capacity_space_excess(space, owner) >
		       (space->collect_offers(space, owner).will_compress ?
				tt_capacity_headroom(space, owner) / 2 :
				0);
}

bool
tt_capacity_is_desperate(const struct tt_space *space, const struct tt_volume *owner)
{
	uint64_t since =
		owner != NULL ? space->tenants[owner->id].wait.since : space->capacity.wait.since;

	return has_waiting_write(space, owner) && !tt_retention_is_thwarted(space, owner) &&
	       (!space->collect_offers(space, owner).will_compress ||
		space->history->now - since >= MAX_PACKING_WAIT);
}

uint64_t
tt_capacity_excess_with(const struct tt_space *space, uint64_t pages)
{
	return tt_sub_or_zero(kept_pages(space) + pages + recovery_pages(space),
			      normal_page_limit(space));
}

/* A full store can be over its limit. To erase, it may take all but what a rollback promises. */
bool
tt_capacity_may_repack(const struct tt_space *space)
{
	uint64_t kept = kept_pages(space), all = all_pages(space);

	return kept < tt_capacity_page_limit(space) + all / REPACK_SHARE ||
	       (tt_space_erases(space) &&
		kept + recovery_pages(space) < all * RELEASED_PERCENT / 100);
}

static void
log_full(struct tt_space *space, const struct tt_volume *volume)
{
	struct tt_reading reading = tt_gauge_read(space, NULL);
	char cure[TT_CURE_SIZE];

	tt_log(space->history->store.env, SPDK_LOG_ERROR,
	       "the store of %s is full: it is out of space%s, and writes fail with Capacity Exceeded. "
	       "%s. To free live data, delete snapshots and views, and then trim it or delete volumes. "
	       "Trims of whole pages always work then, and what a clone shares goes with its last copy. "
	       "After an attack, keep the history and use tt_rollback_all, which also releases room to write",
	       volume->name, space->quotas.reserved > 0 ? " that no quota reserves" : "",
	       tt_gauge_cure(cure, space, &reading));
}

static bool
is_starved(const struct tt_store *store, uint32_t pages)
{
	return tt_segments_room(store, TT_STREAM_GUEST) < pages && tt_cleaner_is_exhausted(store) &&
	       store->checkpoint.stage == TT_CHECKPOINT_IDLE;
}

static bool
has_waited(const struct tt_history *history, uint64_t since)
{
	return since != 0 && history->now - since >= TT_FAULT_PATIENCE;
}

static bool
can_reclaim_without_floor(const struct tt_space *space, const struct tt_volume *owner)
{
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, owner) {
		if (tt_setting_of(space, volume, TT_MIN_RETENTION_SEC) == 0 &&
		    tt_retention_can_reclaim(space, volume)) {
			return space->protection.hold_count == 0;
		}
	}
	return false;
}

/*
 * A checkpoint or a task can hold expiry up for long. That is worth waiting for, unless there is so
 * little to expire that the owner is in truth full.
 */
static bool
is_worth_waiting(struct tt_space *space, const struct tt_volume *owner, uint64_t *since)
{
	struct tt_history *history = space->history;
	uint64_t headroom = tt_capacity_headroom(space, owner);
	bool packs = space->collect_offers(space, owner).will_compress;
	bool expires =
		tt_retention_can_reclaim(space, owner) || tt_retention_can_sacrifice(space, owner);

	if ((!packs && !expires) || has_waited(history, space->editor->starved_since)) {
		return false;
	}
	*since = *since != 0 ? *since : history->now;
	if (!expires) {
		return history->now - *since < MAX_PACKING_WAIT;
	}
	return history->now - *since < (packs ? MAX_PACKING_WAIT : MAX_WAIT) ||
	       can_reclaim_without_floor(space, owner) ||
	       tt_retention_can_sacrifice(space, owner) ||
	       tt_retention_garbage(space, owner).pages >= headroom ||
	       tt_retention_pages_past_floor(space, owner) >= headroom;
}

enum tt_verdict
tt_capacity_wait_or_refuse(struct tt_space *space, const struct tt_volume *owner,
			   struct tt_room_wait *wait)
{
	if (is_worth_waiting(space, owner, &wait->since)) {
		return TT_WAIT;
	}
	if (wait->since != 0 && wait->first_refusal == 0) {
		wait->first_refusal = space->history->now;
	}
	return TT_REFUSE;
}

/* Checkpoints grow by whole segments, which in a small store can lower the limit by more. */
static uint64_t
trim_slack(const struct tt_space *space)
{
	return spdk_max(all_pages(space) / TRIM_SHARE,
			(uint64_t)TT_CHECKPOINTS_HELD * space->history->store.segments.pages_each);
}

/* What is left of the past then serves only clones and deltas, and goes when they are trimmed. */
static bool
has_given_up_all(const struct tt_space *space)
{
	const struct tt_volume *volume;

	TT_FOREACH_PAYER(volume, space, NULL) {
		if (volume->pins.count > 0 ||
		    (!volume->deleted && volume->window_start.seq < volume->last_change.seq)) {
			return false;
		}
	}
	return !tt_guard_keeps_any(space, NULL) && !tt_retention_is_reclaiming(space, NULL);
}

/*
 * Clones, rollbacks or a new policy can leave a store far past its limit, and only trims can then
 * bring it back. A trim takes next to nothing but index. It may have any that leaves room for
 * rollbacks, and for the guest to boot after one. And with no history left to give up, it may have
 * what it needs, since that comes free again as it expires.
 */
static bool
has_room_to_trim(const struct tt_space *space)
{
	const struct tt_history *history = space->history;

	bool has_no_past =
		history->tallies[TT_ROWS] == history->map_rows && history->unsealed.displaced == 0;

	return kept_pages(space) + TT_EDGES + recovery_pages(space) <= released_page_limit(space) ||
	       (space->capacity.pending_versions == 0 && (has_no_past || has_given_up_all(space)));
}

/*
 * Memory comes free only when a whole batch is sealed. So the last of it is given out ever more
 * slowly, and writes slow down instead of all stopping until then.
 */
static void
move_pace(struct tt_space *space, uint64_t recent)
{
	struct tt_capacity *capacity = &space->capacity;
	uint64_t most = capacity->most_recent, unpaced = most - most / PACED_SHARE;
	uint64_t elapsed = spdk_min(space->history->now - capacity->paced_at, MAX_PACE_STEP);

	if (recent < unpaced) {
		capacity->paced_recent = unpaced;
	} else if (elapsed >= MIN_PACE_STEP && recent >= capacity->paced_recent) {
		capacity->paced_recent = spdk_max(capacity->paced_recent, unpaced) + 1 +
					 tt_sub_or_zero(most, recent) * elapsed / PACE_TIME;
		capacity->paced_at = space->history->now;
	}
}

/* The changes of a volume whose seal is stuck do not count against the others. */
static enum tt_verdict
admit_to_memory(struct tt_space *space, const struct tt_volume *volume)
{
	uint64_t recent = space->history->unsealed.in_memory + space->capacity.pending_versions;
	uint64_t unstuck = tt_sub_or_zero(recent, space->scheduler.stuck_versions);

	move_pace(space, unstuck);
	if ((tt_volume_is_stuck(volume) ? recent : unstuck) < space->capacity.most_recent) {
		return unstuck < space->capacity.paced_recent ? TT_ADMIT : TT_WAIT;
	}
	space->scheduler.next_look =
		spdk_min(space->scheduler.next_look, space->history->now + TT_MSEC / 10);
	return tt_volume_is_stuck(volume)				? TT_FAIL :
	       has_waited(space->history, space->editor->starved_since) ? TT_REFUSE :
									  TT_WAIT;
}

static enum tt_verdict
admit_to_space(struct tt_space *space, const struct tt_volume *volume, uint32_t pages, bool is_trim,
	       uint64_t asked_at)
{
	struct tt_capacity *capacity = &space->capacity;
	bool is_out = kept_pages(space) + pages >
			      page_limit_for(space, volume) + (is_trim ? trim_slack(space) : 0) &&
		      !(is_trim && has_room_to_trim(space));

	if (!is_out && !is_starved(&space->history->store, pages)) {
		/* That a reserved volume has room says nothing of the others. */
		if (!tt_quota_is_reserved(space, volume) ||
		    (capacity->wait.since != 0 && tt_capacity_excess(space, NULL) == 0)) {
			tt_room_wait_end(&capacity->wait, asked_at);
		}
		capacity->full = capacity->full && tt_capacity_excess(space, NULL) > 0;
		return pages > 0 && tt_cleaner_is_behind(&space->history->store) ? TT_WAIT :
										   TT_ADMIT;
	}
	/* Whatever the estimate of the excess says, this write needs expiry to go on. */
	capacity->starved = true;
	if (tt_retention_is_thwarted(space, NULL)) {
		return TT_FAIL;
	}
	return capacity->pending_versions > 0 ?
		       TT_WAIT :
		       tt_capacity_wait_or_refuse(space, NULL, &capacity->wait);
}

enum tt_verdict
tt_capacity_admit(struct tt_space *space, const struct tt_volume *volume, uint32_t pages,
		  bool is_trim, uint64_t asked_at)
{
	enum tt_verdict verdict = admit_to_memory(space, volume);

	space->capacity.starved = false;
	space->capacity.starved_volume = volume;
	verdict = verdict == TT_ADMIT ? admit_to_space(space, volume, pages, is_trim, asked_at) :
					verdict;
	space->capacity.starved &= verdict == TT_WAIT;
	if (verdict == TT_REFUSE && !space->capacity.full) {
		space->capacity.full = true;
		log_full(space, volume);
	}
	if (verdict == TT_FAIL) {
		tt_log_sparingly(
			space->history->store.env, &space->capacity.log_limit,
			"writes to %s fail, because the base cannot read a part of the index. Check the device. If the part is lost for good: "
			"%s tt_verify_start %s --give-up-unreadable",
			volume->name, tt_rpc_command(), volume->name);
	}
	return verdict;
}

int
tt_capacity_admit_bulk(struct tt_space *space, uint64_t versions, bool is_rollback,
		       struct tt_error *error)
{
	space->capacity.reserved_versions = 0;
	if (versions > 0 &&
	    kept_pages(space) + TT_EDGES >
		    (is_rollback ? pages_with(space, versions) * ROLLBACK_PERCENT :
				   pages_with(space, 2 * versions) * RELEASED_PERCENT) /
			    100) {
		return tt_fail(
			error, -ENOSPC,
			"the base has no room left for the index of %" PRIu64
			" more pages. Grow it, delete snapshots, or lower min_retention_sec with bdev_tt_set_policy; bdev_tt_view still reads any point",
			versions);
	}
	space->capacity.reserved_versions = versions;
	return 0;
}

int
tt_capacity_admit_guest_bulk(struct tt_space *space, uint64_t versions, struct tt_error *error)
{
	space->capacity.reserved_versions = 0;
	/* Each of its pages may come to share a content, which the reserve must then cover too. */
	if (versions > 0 &&
	    kept_pages(space) + TT_EDGES >
		    normal_limit_with(space, versions * (1 + TT_RESERVED_ROLLBACKS))) {
		return tt_fail(error, -ENOSPC,
			       "the store has no room for a guest to change %" PRIu64 " pages",
			       versions);
	}
	space->capacity.reserved_versions = versions;
	return 0;
}

uint64_t
tt_capacity_history_pages(const struct tt_space *space, uint64_t live_pages)
{
	return tt_sub_or_zero(
		normal_limit_with(space, tt_sub_or_zero(normal_page_limit(space),
							tt_history_versions(space->history))),
		live_pages);
}
