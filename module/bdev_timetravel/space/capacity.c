/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/totals.h"
#include "space/space.h"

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
	(sizeof(struct tt_version) + TT_CHANGE_BYTES + 2 * TT_SKIP_NODE_BYTES / TT_SKIP_SPACING)
#define WRITE_BYTES (VERSION_BYTES + TT_CONTENT_BYTES + sizeof(struct tt_live_page))
/* A rollback of the largest volume, and its undo. */
#define RESERVED_ROLLBACKS 2U

static uint64_t
kept_pages(const struct tt_space *space)
{
	return tt_contents_pages(&space->history->store.contents) + space->capacity.pending_pages;
}

static uint64_t
recovery_pages(const struct tt_space *space)
{
	return space->policy.values[TT_RECOVERY_MIB] * TT_MIB >> space->history->page_shift;
}

static uint64_t
promised_versions(const struct tt_space *space)
{
	const struct tt_bulk *bulk = &space->records->bulk;

	return space->history->promised +
	       tt_sub_or_zero(space->capacity.reserved.versions,
			      bulk->volume != NULL ? bulk->growth.versions : 0);
}

static uint32_t
checkpoint_segments(const struct tt_space *space, uint64_t more_versions)
{
	return tt_checkpoint_segments(
		&space->history->store,
		tt_image_bound(space->records, space->capacity.pending_versions +
						       promised_versions(space) + more_versions));
}

void
tt_capacity_plan_checkpoint(struct tt_space *space)
{
	space->history->store.checkpoint.planned_segments =
		checkpoint_segments(space, RESERVED_ROLLBACKS * space->history->most_written_pages);
}

static uint64_t
content_pages(const struct tt_space *space, uint64_t checkpoint_segments)
{
	const struct tt_store *store = &space->history->store;

	return tt_sub_or_zero(tt_segments_capacity(store), TT_CHECKPOINTS_HELD *
								   checkpoint_segments *
								   store->segments.pages_each);
}

static uint64_t
all_pages(const struct tt_space *space)
{
	return content_pages(space, space->history->store.checkpoint.planned_segments);
}

/*
 * A rollback enlarges the checkpoints, and the gap up to RELEASED_PERCENT absorbs that for pages
 * that take space of their own. Pages that share a content, after copies, need more set aside.
 */
static uint64_t
normal_page_limit(const struct tt_space *space)
{
	uint64_t written = space->history->most_written_pages;
	uint64_t shared =
		tt_sub_or_zero(written, tt_contents_pages(&space->history->store.contents));
	uint64_t all =
		shared == 0 ? all_pages(space) :
			      content_pages(space,
					    checkpoint_segments(space, RESERVED_ROLLBACKS *
									       (written + shared)));

	return tt_sub_or_zero(all * NORMAL_PERCENT / 100, recovery_pages(space) + all / TRIM_SHARE);
}

uint64_t
tt_capacity_page_limit(const struct tt_space *space)
{
	uint64_t released = spdk_min(space->records->allowance.pages,
				     all_pages(space) * RELEASED_PERCENT / 100);

	return spdk_max(normal_page_limit(space), released);
}

uint64_t
tt_capacity_memory_used(const struct tt_space *space)
{
	const struct tt_history *history = space->history;

	return history->versions.used * sizeof(struct tt_version) +
	       (uint64_t)history->skip_nodes.used * TT_SKIP_NODE_BYTES +
	       history->change_count * TT_CHANGE_BYTES +
	       history->store.contents.kept * TT_CONTENT_BYTES + history->page_table_bytes +
	       space->capacity.pending_versions * WRITE_BYTES +
	       promised_versions(space) * VERSION_BYTES + history->promised_table_bytes +
	       space->capacity.reserved.table_bytes;
}

/* The budget, unless version ids would run out first. */
static uint64_t
all_memory(const struct tt_space *space)
{
	uint64_t ids_left = tt_sub_or_zero(TT_POOL_CAPACITY - TT_POOL_CAPACITY / 256,
					   space->history->versions.used);

	return spdk_min(space->policy.values[TT_MAX_MEMORY_MIB] * TT_MIB,
			tt_capacity_memory_used(space) + ids_left * sizeof(struct tt_version));
}

/* What a guest needs to write its recovery space. */
static uint64_t
recovery_memory(const struct tt_space *space)
{
	return spdk_min(recovery_pages(space) * WRITE_BYTES, all_memory(space) / 16);
}

static uint64_t
normal_memory_limit(const struct tt_space *space)
{
	uint64_t all = all_memory(space);
	uint64_t rollback =
		space->history->most_written_pages * VERSION_BYTES + recovery_memory(space);

	return tt_sub_or_zero(all, RESERVED_ROLLBACKS * rollback + all / TRIM_SHARE);
}

uint64_t
tt_capacity_memory_limit(const struct tt_space *space)
{
	uint64_t all = all_memory(space);
	uint64_t released = spdk_min(space->records->allowance.memory, all - all / TRIM_SHARE);

	return spdk_max(normal_memory_limit(space), released);
}

static struct tt_allowance
fresh_allowance(const struct tt_space *space)
{
	return (struct tt_allowance){
		.pages = tt_contents_pages(&space->history->store.contents) + recovery_pages(space),
		.memory = tt_capacity_memory_used(space) + recovery_memory(space),
	};
}

void
tt_capacity_release_reserve(struct tt_space *space)
{
	space->records->allowance = fresh_allowance(space);
	space->capacity.full = false;
}

void
tt_capacity_restore_reserve(struct tt_space *space)
{
	struct tt_allowance most = fresh_allowance(space);

	space->records->allowance.pages = spdk_min(space->records->allowance.pages, most.pages);
	space->records->allowance.memory = spdk_min(space->records->allowance.memory, most.memory);
}

uint64_t
tt_capacity_space_excess(const struct tt_space *space)
{
	return tt_sub_or_zero(kept_pages(space) + all_pages(space) / HEADROOM_SHARE +
				      TT_MAX_IO_PAGES,
			      normal_page_limit(space));
}

uint64_t
tt_capacity_memory_excess(const struct tt_space *space)
{
	uint64_t memory = tt_capacity_memory_used(space) + all_memory(space) / HEADROOM_SHARE;

	return SPDK_CEIL_DIV(tt_sub_or_zero(memory, normal_memory_limit(space)), WRITE_BYTES);
}

uint64_t
tt_capacity_excess(const struct tt_space *space)
{
	return tt_capacity_space_excess(space) + tt_capacity_memory_excess(space) +
	       space->capacity.starved;
}

bool
tt_capacity_is_pressing(const struct tt_space *space)
{
	return space->capacity.starved || tt_capacity_memory_excess(space) > 0 ||
	       tt_capacity_space_excess(space) > (space->collect_offers(space).will_compress ?
							  all_pages(space) / HEADROOM_SHARE / 2 :
							  0);
}

bool
tt_capacity_is_desperate(const struct tt_space *space)
{
	return space->capacity.starved &&
	       (!space->collect_offers(space).will_compress ||
		tt_capacity_memory_excess(space) > 0 ||
		space->history->now - space->capacity.waiting_since >= MAX_PACKING_WAIT);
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
log_full(const struct tt_space *space, const struct tt_volume *volume, bool out_of_memory)
{
	const struct tt_history *history = space->history;
	uint64_t floor = space->policy.values[TT_MIN_RETENTION_SEC], wait;
	char when[160] = "No history is waiting to expire";
	char time[TT_TIME_TEXT_SIZE], cure[192];

	if (tt_retention_next_expiry(space, &wait)) {
		snprintf(when, sizeof(when),
			 "Some next comes free in %" PRIu64 " s, at %s, when the oldest history "
			 "passes the floor of %" PRIu64 " s",
			 SPDK_CEIL_DIV(wait, TT_SEC),
			 tt_format_time(time, tt_clock_wall(&history->clock, history->now + wait)),
			 floor);
	}
	if (space->protection.hold_count > 0) {
		snprintf(when, sizeof(when), "Nothing expires under a hold");
		snprintf(cure, sizeof(cure), "To end it: rpc.py tt_release %s %s", volume->name,
			 space->protection.holds[0]);
	} else if (out_of_memory) {
		snprintf(cure, sizeof(cure),
			 "To allow more: rpc.py bdev_tt_set_policy %s --max-memory-mib %" PRIu64,
			 volume->name, 2 * space->policy.values[TT_MAX_MEMORY_MIB]);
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
is_worth_waiting(struct tt_space *space, bool out_of_memory)
{
	struct tt_history *history = space->history;
	struct tt_capacity *capacity = &space->capacity;
	bool packs = !out_of_memory && space->collect_offers(space).will_compress,
	     expires = tt_retention_can_reclaim(space) || tt_retention_can_sacrifice(space);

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
	       (space->policy.values[TT_MIN_RETENTION_SEC] == 0 &&
		space->protection.hold_count == 0) ||
	       tt_retention_can_sacrifice(space) ||
	       tt_retention_pages_past_floor(space) >= all_pages(space) / HEADROOM_SHARE;
}

/* Checkpoints grow by whole segments, which in a small store can lower the limit by more. */
static uint64_t
trim_slack(const struct tt_space *space)
{
	return spdk_max(all_pages(space) / TRIM_SHARE,
			(uint64_t)TT_CHECKPOINTS_HELD * space->history->store.segments.pages_each);
}

/*
 * Clones, rollbacks or a new policy can leave a store far past its limits, and only trims can then
 * bring it back. A trim takes next to nothing but index. It may have any that leaves room
 * for rollbacks, and for the guest to boot after one. And with no history left to give up, it may
 * have what it needs, since that comes free again as it expires.
 */
static bool
has_room_to_trim(const struct tt_space *space, uint32_t versions)
{
	uint64_t past = space->history->versions.used - space->history->written_pages;

	return (past == 0 && space->capacity.pending_versions == 0) ||
	       (kept_pages(space) + TT_EDGES + recovery_pages(space) <=
			all_pages(space) * RELEASED_PERCENT / 100 &&
		tt_capacity_memory_used(space) + versions * WRITE_BYTES <=
			tt_capacity_memory_limit(space) + all_memory(space) / TRIM_SHARE);
}

enum tt_verdict
tt_capacity_admit(struct tt_space *space, const struct tt_volume *volume, uint32_t pages,
		  uint32_t versions, bool is_trim)
{
	struct tt_capacity *capacity = &space->capacity;
	bool out_of_memory, out_of_space;

	tt_capacity_plan_checkpoint(space);
	out_of_memory =
		tt_capacity_memory_used(space) + versions * WRITE_BYTES >
		tt_capacity_memory_limit(space) + (is_trim ? all_memory(space) / TRIM_SHARE : 0);
	out_of_space = kept_pages(space) + pages >
		       tt_capacity_page_limit(space) + (is_trim ? trim_slack(space) : 0);
	if (is_trim && (out_of_memory || out_of_space) && has_room_to_trim(space, versions)) {
		out_of_memory = out_of_space = false;
	}
	capacity->starved = is_starved(&space->history->store, pages);

	if (!out_of_memory && !out_of_space && !capacity->starved) {
		capacity->waiting_since = 0;
		capacity->full = capacity->full && tt_capacity_excess(space) > 0;
		return pages > 0 && tt_cleaner_is_behind(&space->history->store) ? TT_WAIT :
										   TT_ADMIT;
	}
	if (capacity->pending_versions > 0 || is_worth_waiting(space, out_of_memory)) {
		/* Whatever the estimate of the excess says, this write needs expiry to go on. */
		capacity->starved = true;
		return TT_WAIT;
	}
	capacity->starved = false;
	if (!capacity->full) {
		capacity->full = true;
		log_full(space, volume, out_of_memory);
	}
	return TT_REFUSE;
}

int
tt_capacity_admit_bulk(struct tt_space *space, struct tt_growth growth, bool is_rollback,
		       struct tt_error *error)
{
	uint64_t versions = growth.versions;
	uint64_t needed = versions + (is_rollback ? 0 : space->history->most_written_pages);
	uint64_t memory, room;

	space->capacity.reserved = (struct tt_growth){0};
	if (versions == 0) {
		return 0;
	}
	memory = tt_capacity_memory_used(space) + needed * VERSION_BYTES + growth.table_bytes;
	room = content_pages(space, checkpoint_segments(space, needed));
	if (memory > all_memory(space)) {
		return tt_fail(error, -ENOSPC,
			       "changing %" PRIu64 " pages needs more index memory than "
			       "max_memory_mib %" PRIu64 ". Raise that to %" PRIu64 " or more with "
			       "bdev_tt_set_policy",
			       versions, space->policy.values[TT_MAX_MEMORY_MIB],
			       SPDK_CEIL_DIV(memory, TT_MIB));
	}
	if (kept_pages(space) + TT_EDGES >
	    room * (is_rollback ? ROLLBACK_PERCENT : RELEASED_PERCENT) / 100) {
		return tt_fail(
			error, -ENOSPC,
			"the base has no room left for the index of %" PRIu64
			" more pages. Grow it, delete snapshots, or lower min_retention_sec with bdev_tt_set_policy; bdev_tt_view still reads any point",
			versions);
	}
	space->capacity.reserved = growth;
	return 0;
}

int
tt_capacity_admit_guest_bulk(struct tt_space *space, struct tt_growth growth,
			     struct tt_error *error)
{
	/* Each of its pages may be a new one, which the reserve must then cover too. */
	uint64_t versions = growth.versions * (1 + RESERVED_ROLLBACKS);
	uint64_t index_pages;

	space->capacity.reserved = (struct tt_growth){0};
	tt_capacity_plan_checkpoint(space);
	index_pages = all_pages(space) -
		      content_pages(space,
				    checkpoint_segments(
					    space,
					    versions + RESERVED_ROLLBACKS *
							       space->history->most_written_pages));
	if (growth.versions > 0 &&
	    (tt_capacity_memory_used(space) + versions * VERSION_BYTES + growth.table_bytes >
		     normal_memory_limit(space) ||
	     kept_pages(space) + TT_EDGES + index_pages > normal_page_limit(space))) {
		return tt_fail(error, -ENOSPC,
			       "the store has no room for a guest to change %" PRIu64 " pages",
			       growth.versions);
	}
	space->capacity.reserved = growth;
	return 0;
}

uint64_t
tt_capacity_history_pages(const struct tt_space *space, uint64_t live_pages)
{
	uint64_t memory = tt_sub_or_zero(normal_memory_limit(space),
					 RESERVED_ROLLBACKS * live_pages * VERSION_BYTES);
	uint64_t pages = spdk_min(normal_page_limit(space), memory / WRITE_BYTES);
	uint64_t checkpoints = TT_CHECKPOINTS_HELD *
			       (uint64_t)space->history->store.segments.pages_each *
			       checkpoint_segments(space, pages + RESERVED_ROLLBACKS * live_pages);

	return tt_sub_or_zero(
		spdk_min(pages, tt_sub_or_zero(normal_page_limit(space), checkpoints)), live_pages);
}

struct tt_fullness
tt_capacity_fullness(struct tt_space *space)
{
	struct tt_history *history = space->history;
	const struct tt_contents *contents = &history->store.contents;
	uint64_t optional =
		space->protection.hold_count > 0 ?
			0 :
			tt_retention_pages_past_floor(space) + tt_pages_guarded(history);
	uint64_t pages =
		tt_contents_pages(contents) - spdk_min(optional, tt_contents_past_pages(contents));
	uint64_t versions = spdk_max(history->versions.used, 1U);
	double memory = (double)tt_capacity_memory_used(space) *
			(double)tt_sub_or_zero(versions, optional) / (double)versions;

	tt_capacity_plan_checkpoint(space);
	return (struct tt_fullness){
		.space = spdk_min(pages * 100 / (tt_capacity_page_limit(space) + 1), 100U),
		.memory = (uint32_t)spdk_min(
			memory * 100 / (double)(tt_capacity_memory_limit(space) + 1), 100.0),
	};
}
