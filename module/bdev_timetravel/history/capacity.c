/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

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

/* The most that one more version can cost, without and with a content of its own. */
#define VERSION_BYTES \
	(sizeof(struct tt_version) + TT_CHANGE_BYTES + 2 * TT_SIGNPOST_BYTES / TT_SIGNPOST_SPACING)
#define WRITE_BYTES (VERSION_BYTES + TT_CONTENT_BYTES + sizeof(struct tt_page))
/* A rollback of the largest volume, and its undo. */
#define RESERVED_ROLLBACKS 2U

static uint64_t
kept_pages(const struct tt_history *history)
{
	return tt_contents_pages(&history->store.contents) + history->capacity.pending_pages;
}

static uint64_t
recovery_pages(const struct tt_history *history)
{
	return history->policy.values[TT_RECOVERY_MIB] * TT_MIB >> history->page_shift;
}

static uint64_t
promised_versions(const struct tt_history *history)
{
	return history->promised + history->capacity.reserved.versions;
}

static uint32_t
checkpoint_segments(const struct tt_history *history, uint64_t more_versions)
{
	return tt_checkpoint_segments(&history->store,
				      tt_image_bound(history, history->capacity.pending_versions +
								      promised_versions(history) +
								      more_versions));
}

void
tt_capacity_plan_checkpoint(struct tt_history *history)
{
	history->store.checkpoint.planned_segments =
		checkpoint_segments(history, RESERVED_ROLLBACKS * history->most_written_pages);
}

static uint64_t
content_pages(const struct tt_history *history, uint64_t checkpoint_segments)
{
	const struct tt_store *store = &history->store;

	return tt_sub_or_zero(tt_segments_capacity(store), TT_CHECKPOINTS_HELD *
								   checkpoint_segments *
								   store->segments.pages_each);
}

static uint64_t
all_pages(const struct tt_history *history)
{
	return content_pages(history, history->store.checkpoint.planned_segments);
}

/*
 * A rollback enlarges the checkpoints, and the gap up to RELEASED_PERCENT absorbs that for pages
 * that take space of their own. Pages that share a content, after copies, need more set aside.
 */
static uint64_t
normal_page_limit(const struct tt_history *history)
{
	uint64_t written = history->most_written_pages;
	uint64_t shared = tt_sub_or_zero(written, tt_contents_pages(&history->store.contents));
	uint64_t all =
		shared == 0 ?
			all_pages(history) :
			content_pages(history,
				      checkpoint_segments(history,
							  RESERVED_ROLLBACKS * (written + shared)));

	return tt_sub_or_zero(all * NORMAL_PERCENT / 100,
			      recovery_pages(history) + all / TRIM_SHARE);
}

uint64_t
tt_capacity_page_limit(const struct tt_history *history)
{
	uint64_t released =
		spdk_min(history->allowance.pages, all_pages(history) * RELEASED_PERCENT / 100);

	return spdk_max(normal_page_limit(history), released);
}

uint64_t
tt_capacity_memory_used(const struct tt_history *history)
{
	return history->versions.used * sizeof(struct tt_version) +
	       (uint64_t)history->signposts.used * TT_SIGNPOST_BYTES +
	       history->change_count * TT_CHANGE_BYTES +
	       history->store.contents.kept * TT_CONTENT_BYTES + history->page_table_bytes +
	       history->capacity.pending_versions * WRITE_BYTES +
	       promised_versions(history) * VERSION_BYTES + history->promised_table_bytes +
	       history->capacity.reserved.table_bytes;
}

/* The budget, unless version ids would run out first. */
static uint64_t
all_memory(const struct tt_history *history)
{
	uint64_t ids_left =
		tt_sub_or_zero(TT_POOL_CAPACITY - TT_POOL_CAPACITY / 256, history->versions.used);

	return spdk_min(history->policy.values[TT_MAX_MEMORY_MIB] * TT_MIB,
			tt_capacity_memory_used(history) + ids_left * sizeof(struct tt_version));
}

/* What a guest needs to write its recovery space. */
static uint64_t
recovery_memory(const struct tt_history *history)
{
	return spdk_min(recovery_pages(history) * WRITE_BYTES, all_memory(history) / 16);
}

static uint64_t
normal_memory_limit(const struct tt_history *history)
{
	uint64_t all = all_memory(history);
	uint64_t rollback = history->most_written_pages * VERSION_BYTES + recovery_memory(history);

	return tt_sub_or_zero(all, RESERVED_ROLLBACKS * rollback + all / TRIM_SHARE);
}

uint64_t
tt_capacity_memory_limit(const struct tt_history *history)
{
	uint64_t all = all_memory(history);
	uint64_t released = spdk_min(history->allowance.memory, all - all / TRIM_SHARE);

	return spdk_max(normal_memory_limit(history), released);
}

static struct tt_allowance
fresh_allowance(const struct tt_history *history)
{
	return (struct tt_allowance){
		.pages = tt_contents_pages(&history->store.contents) + recovery_pages(history),
		.memory = tt_capacity_memory_used(history) + recovery_memory(history),
	};
}

void
tt_capacity_release_reserve(struct tt_history *history)
{
	history->allowance = fresh_allowance(history);
	history->capacity.full = false;
}

void
tt_capacity_restore_reserve(struct tt_history *history)
{
	struct tt_allowance most = fresh_allowance(history);

	history->allowance.pages = spdk_min(history->allowance.pages, most.pages);
	history->allowance.memory = spdk_min(history->allowance.memory, most.memory);
}

uint64_t
tt_capacity_space_excess(const struct tt_history *history)
{
	return tt_sub_or_zero(kept_pages(history) + all_pages(history) / HEADROOM_SHARE +
				      TT_MAX_IO_PAGES,
			      normal_page_limit(history));
}

uint64_t
tt_capacity_memory_excess(const struct tt_history *history)
{
	uint64_t memory = tt_capacity_memory_used(history) + all_memory(history) / HEADROOM_SHARE;

	return SPDK_CEIL_DIV(tt_sub_or_zero(memory, normal_memory_limit(history)), WRITE_BYTES);
}

uint64_t
tt_capacity_excess(const struct tt_history *history)
{
	return tt_capacity_space_excess(history) + tt_capacity_memory_excess(history) +
	       history->capacity.starved;
}

bool
tt_capacity_is_pressing(const struct tt_history *history)
{
	return history->capacity.starved || tt_capacity_memory_excess(history) > 0 ||
	       tt_capacity_space_excess(history) >
		       (tt_packer_will_free(history) ? all_pages(history) / HEADROOM_SHARE / 2 : 0);
}

bool
tt_capacity_is_desperate(const struct tt_history *history)
{
	return history->capacity.starved &&
	       (!tt_packer_will_free(history) || tt_capacity_memory_excess(history) > 0 ||
		history->now - history->capacity.waiting_since >= MAX_PACKING_WAIT);
}

/* It must leave the room that a rollback promises the guest. */
uint64_t
tt_capacity_unpacking_excess(const struct tt_history *history)
{
	uint64_t pages = spdk_min(history->store.contents.present_packed, TT_MAX_JOBS);

	return pages == 0 ? 0 :
			    tt_sub_or_zero(kept_pages(history) + pages + recovery_pages(history),
					   normal_page_limit(history));
}

/* A full store can be over its limit. To erase, it may take all but what a rollback promises. */
bool
tt_capacity_may_repack(const struct tt_history *history)
{
	uint64_t kept = kept_pages(history), all = all_pages(history);
	bool erases = tt_sanitizer_is_on(history) || history->sanitizer.purge == TT_PURGE_MENDING;

	return kept < tt_capacity_page_limit(history) + all / REPACK_SHARE ||
	       (erases && kept + recovery_pages(history) < all * RELEASED_PERCENT / 100);
}

static void
log_full(const struct tt_volume *volume, bool out_of_memory)
{
	const struct tt_history *history = volume->history;
	uint64_t floor = history->policy.values[TT_MIN_RETENTION_SEC], wait;
	char when[160] = "No history is waiting to expire";
	char time[TT_TIME_TEXT_SIZE], cure[192];

	if (tt_retention_next_expiry(history, &wait)) {
		snprintf(when, sizeof(when),
			 "Some next comes free in %" PRIu64 " s, at %s, when the oldest history "
			 "passes the floor of %" PRIu64 " s",
			 SPDK_CEIL_DIV(wait, TT_SEC),
			 tt_format_time(time, tt_clock_wall(&history->clock, history->now + wait)),
			 floor);
	}
	if (history->protection.hold_count > 0) {
		snprintf(when, sizeof(when), "Nothing expires under a hold");
		snprintf(cure, sizeof(cure), "To end it: rpc.py tt_release %s %s", volume->name,
			 history->protection.holds[0]);
	} else if (out_of_memory) {
		snprintf(cure, sizeof(cure),
			 "To allow more: rpc.py bdev_tt_set_policy %s --max-memory-mib %" PRIu64,
			 volume->name, 2 * history->policy.values[TT_MAX_MEMORY_MIB]);
	} else if (floor > 0) {
		snprintf(cure, sizeof(cure),
			 "To give history up: rpc.py bdev_tt_set_policy %s --min-retention-sec 0",
			 volume->name);
	} else {
		snprintf(cure, sizeof(cure), "To see what uses it: rpc.py bdev_tt_get_stats %s",
			 volume->name);
	}
	tt_log(history->store.env, SPDK_LOG_ERROR,
	       "the store of %s is full: it is out of %s, and writes fail with Capacity Exceeded. "
	       "%s. %s. To free live data, delete snapshots and views, and then trim it or delete volumes. Trims of whole pages always work then, and what a clone shares goes with its last copy. After an attack, keep the history and use tt_rollback_all, which also releases room to write",
	       volume->name, out_of_memory ? "index memory (max_memory_mib)" : "space", when, cure);
}

static bool
is_starved(const struct tt_store *store, uint32_t pages)
{
	return tt_segments_room(store, TT_STREAM_GUEST) < pages && tt_cleaner_is_exhausted(store) &&
	       store->checkpoint.stage == TT_CHECKPOINT_IDLE;
}

/*
 * A checkpoint or a task can hold expiry up for long. That is worth waiting for, unless there is so
 * little to expire that the store is in truth full.
 */
static bool
is_worth_waiting(struct tt_history *history, bool out_of_memory)
{
	struct tt_capacity *capacity = &history->capacity;
	bool packs = !out_of_memory && tt_packer_will_free(history),
	     expires = tt_retention_can_reclaim(history) || tt_retention_can_sacrifice(history);

	if (!packs && !expires) {
		return false;
	}
	if (capacity->waiting_since == 0) {
		capacity->waiting_since = history->now;
	}
	if (!expires) {
		return history->now - capacity->waiting_since < MAX_PACKING_WAIT;
	}
	return history->now - capacity->waiting_since < (packs ? MAX_PACKING_WAIT : MAX_WAIT) ||
	       (history->policy.values[TT_MIN_RETENTION_SEC] == 0 &&
		history->protection.hold_count == 0) ||
	       tt_retention_can_sacrifice(history) ||
	       tt_retention_pages_past_floor(history) >= all_pages(history) / HEADROOM_SHARE;
}

/* Checkpoints grow by whole segments, which in a small store can lower the limit by more. */
static uint64_t
trim_slack(const struct tt_history *history)
{
	return spdk_max(all_pages(history) / TRIM_SHARE,
			(uint64_t)TT_CHECKPOINTS_HELD * history->store.segments.pages_each);
}

/*
 * Clones, rollbacks or a new policy can leave a store far past its limits, and only trims can then
 * bring it back. A trim takes next to nothing but index. It may have any that leaves room
 * for rollbacks, and for the guest to boot after one. And with no history left to give up, it may
 * have what it needs, since that comes free again as it expires.
 */
static bool
has_room_to_trim(const struct tt_history *history, uint32_t versions)
{
	uint64_t past = history->versions.used - history->written_pages;

	return (past == 0 && history->capacity.pending_versions == 0) ||
	       (kept_pages(history) + TT_EDGES + recovery_pages(history) <=
			all_pages(history) * RELEASED_PERCENT / 100 &&
		tt_capacity_memory_used(history) + versions * WRITE_BYTES <=
			tt_capacity_memory_limit(history) + all_memory(history) / TRIM_SHARE);
}

enum tt_verdict
tt_capacity_admit(struct tt_volume *volume, uint32_t pages, uint32_t versions, bool is_trim)
{
	struct tt_history *history = volume->history;
	struct tt_capacity *capacity = &history->capacity;
	bool out_of_memory, out_of_space;

	tt_capacity_plan_checkpoint(history);
	out_of_memory = tt_capacity_memory_used(history) + versions * WRITE_BYTES >
			tt_capacity_memory_limit(history) +
				(is_trim ? all_memory(history) / TRIM_SHARE : 0);
	out_of_space = kept_pages(history) + pages >
		       tt_capacity_page_limit(history) + (is_trim ? trim_slack(history) : 0);
	if (is_trim && (out_of_memory || out_of_space) && has_room_to_trim(history, versions)) {
		out_of_memory = out_of_space = false;
	}
	capacity->starved = is_starved(&history->store, pages);

	if (!out_of_memory && !out_of_space && !capacity->starved) {
		capacity->waiting_since = 0;
		capacity->full = capacity->full && tt_capacity_excess(history) > 0;
		return pages > 0 && tt_cleaner_is_behind(&history->store) ? TT_WAIT : TT_ADMIT;
	}
	if (capacity->pending_versions > 0 || is_worth_waiting(history, out_of_memory)) {
		/* Whatever the estimate of the excess says, this write needs expiry to go on. */
		capacity->starved = true;
		return TT_WAIT;
	}
	capacity->starved = false;
	if (!capacity->full) {
		capacity->full = true;
		log_full(volume, out_of_memory);
	}
	return TT_REFUSE;
}

int
tt_capacity_admit_bulk(struct tt_history *history, struct tt_growth growth, bool is_rollback,
		       struct tt_error *error)
{
	uint64_t versions = growth.versions;
	uint64_t needed = versions + (is_rollback ? 0 : history->most_written_pages);
	uint64_t memory, room;

	history->capacity.reserved = (struct tt_growth){0};
	if (versions == 0) {
		return 0;
	}
	memory = tt_capacity_memory_used(history) + needed * VERSION_BYTES + growth.table_bytes;
	room = content_pages(history, checkpoint_segments(history, needed));
	if (memory > all_memory(history)) {
		return tt_fail(error, -ENOSPC,
			       "changing %" PRIu64 " pages needs more index memory than "
			       "max_memory_mib %" PRIu64 ". Raise that to %" PRIu64 " or more with "
			       "bdev_tt_set_policy",
			       versions, history->policy.values[TT_MAX_MEMORY_MIB],
			       SPDK_CEIL_DIV(memory, TT_MIB));
	}
	if (kept_pages(history) + TT_EDGES >
	    room * (is_rollback ? ROLLBACK_PERCENT : RELEASED_PERCENT) / 100) {
		return tt_fail(
			error, -ENOSPC,
			"the base has no room left for the index of %" PRIu64
			" more pages. Grow it, delete snapshots, or lower min_retention_sec with bdev_tt_set_policy; bdev_tt_view still reads any point",
			versions);
	}
	history->capacity.reserved = growth;
	return 0;
}

int
tt_capacity_admit_guest_bulk(struct tt_history *history, struct tt_growth growth,
			     struct tt_error *error)
{
	/* Each of its pages may be a new one, which the reserve must then cover too. */
	uint64_t versions = growth.versions * (1 + RESERVED_ROLLBACKS);
	uint64_t index_pages;

	history->capacity.reserved = (struct tt_growth){0};
	tt_capacity_plan_checkpoint(history);
	index_pages =
		all_pages(history) -
		content_pages(history,
			      checkpoint_segments(history,
						  versions + RESERVED_ROLLBACKS *
								     history->most_written_pages));
	if (growth.versions > 0 &&
	    (tt_capacity_memory_used(history) + versions * VERSION_BYTES + growth.table_bytes >
		     normal_memory_limit(history) ||
	     kept_pages(history) + TT_EDGES + index_pages > normal_page_limit(history))) {
		return tt_fail(error, -ENOSPC,
			       "the store has no room for a guest to change %" PRIu64 " pages",
			       growth.versions);
	}
	history->capacity.reserved = growth;
	return 0;
}

uint64_t
tt_capacity_history_pages(const struct tt_history *history, uint64_t live_pages)
{
	uint64_t memory = tt_sub_or_zero(normal_memory_limit(history),
					 RESERVED_ROLLBACKS * live_pages * VERSION_BYTES);
	uint64_t pages = spdk_min(normal_page_limit(history), memory / WRITE_BYTES);
	uint64_t checkpoints =
		TT_CHECKPOINTS_HELD * (uint64_t)history->store.segments.pages_each *
		checkpoint_segments(history, pages + RESERVED_ROLLBACKS * live_pages);

	return tt_sub_or_zero(
		spdk_min(pages, tt_sub_or_zero(normal_page_limit(history), checkpoints)),
		live_pages);
}
