/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/quota.h"

#include "space/gauge.h"
#include "space/space.h"
#include "util/programs.h"

/* The room to boot is at most this share of a quota. */
#define BOOT_SHARE 4U

static uint64_t
pages_of_mib(const struct tt_space *space, uint64_t mib)
{
	return mib * TT_MIB >> space->history->page_shift;
}

static uint64_t
mib_of_pages(const struct tt_space *space, uint64_t pages)
{
	return (pages << space->history->page_shift) / TT_MIB;
}

uint64_t
tt_quota_of(const struct tt_space *space, const struct tt_volume *volume)
{
	return volume->deleted ? 0 :
				 pages_of_mib(space, space->tenants[volume->id].policy.quota_mib);
}

bool
tt_quota_is_reserved(const struct tt_space *space, const struct tt_volume *volume)
{
	return space->tenants[volume->id].policy.is_reserved && !volume->deleted;
}

/* The writer comes last in a poll, so the rest see what it found in the one before. */
bool
tt_quota_is_starved(const struct tt_space *space, const struct tt_volume *volume)
{
	uint64_t poll = volume != NULL ? space->tenants[volume->id].starved_poll :
					 space->quotas.starved_poll;

	return poll != 0 && poll + 1 >= space->history->cache.poll;
}

uint64_t
tt_quota_excess(const struct tt_space *space, const struct tt_volume *volume)
{
	uint64_t quota = tt_quota_of(space, volume);

	return quota == 0 ?
		       0 :
		       tt_sub_or_zero(tt_usage_of(volume).total +
					      tt_capacity_headroom(space, volume) +
					      (TT_MAX_IO_SIZE >> space->history->page_shift) + 1,
				      quota);
}

/* A clone is charged for pages that take no space of their own yet, and after deduplication any
 * volume may be. That space is still to be set aside. */
static uint64_t
pages_that_are_shared(const struct tt_space *space, uint64_t most)
{
	const struct tt_volume *volume;
	uint64_t charged = 0;

	if (most == 0) {
		return 0;
	}
	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		struct tt_usage usage = tt_usage_of(volume);

		charged += usage.live + usage.history;
	}
	return spdk_min(tt_sub_or_zero(charged, tt_history_data_pages(space->history)), most);
}

void
tt_quotas_update(struct tt_space *space)
{
	struct tt_quotas *quotas = &space->quotas;
	uint64_t unused = 0, overdrawn = 0, charged_to_clones = 0, charged_to_others = 0;
	const struct tt_volume *volume;

	quotas->count = 0;
	quotas->reserved = 0;
	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		uint64_t quota = tt_quota_of(space, volume), used;

		quotas->count += quota > 0;
		if (tt_quota_is_reserved(space, volume)) {
			used = tt_usage_of(volume).total + space->tenants[volume->id].journal_pages;
			quotas->reserved += quota;
			unused += tt_sub_or_zero(quota, used);
			overdrawn += tt_sub_or_zero(used, quota);
			*(volume->lineage.name[0] != '\0' ? &charged_to_clones :
							    &charged_to_others) += used;
		}
	}
	charged_to_others = spdk_min(charged_to_others, space->history->deduplicated);
	quotas->set_aside =
		(int64_t)(unused +
			  pages_that_are_shared(space, charged_to_clones + charged_to_others)) -
		(int64_t)spdk_min(overdrawn,
				  pages_of_mib(space, space->policy.values[TT_RECOVERY_MIB]));
}

static bool
has_room(const struct tt_space *space, const struct tt_volume *volume, uint64_t pages)
{
	const struct tt_tenant *tenant = &space->tenants[volume->id];

	pages += tenant->admitted_pages;
	return tt_usage_of(volume).total + pages <= tt_quota_of(space, volume) ||
	       volume->data_versions + pages <= tenant->boot_until;
}

static void
log_full(struct tt_space *space, const struct tt_volume *volume)
{
	struct tt_reading reading = tt_gauge_read(space, volume);
	char cure[TT_CURE_SIZE];

	tt_log(space->history->store.env, SPDK_LOG_ERROR,
	       "%s is at its quota of %" PRIu64
	       " MiB, and its writes fail with Capacity Exceeded. %s. "
	       "To raise the quota: %s bdev_tt_set_volume_policy %s --quota-mib N. "
	       "After an attack, keep the history and use tt_rollback_all, which also releases room to write",
	       volume->name, space->tenants[volume->id].policy.quota_mib,
	       tt_gauge_cure(cure, space, &reading), tt_rpc_command(), volume->name);
}

static enum tt_verdict
judge_at_quota(struct tt_space *space, const struct tt_volume *volume)
{
	struct tt_tenant *tenant = &space->tenants[volume->id];

	/* Whatever the estimate of the excess says, this write needs expiry to go on. */
	tenant->starved_poll = space->quotas.starved_poll = space->history->cache.poll;
	if (tt_retention_is_thwarted(space, volume) || tt_volume_is_stuck(volume)) {
		return TT_FAIL;
	}
	return tenant->admitted_pages > 0 ?
		       TT_WAIT :
		       tt_capacity_wait_or_refuse(space, volume, &tenant->wait);
}

enum tt_verdict
tt_quota_admit(struct tt_space *space, const struct tt_volume *volume, uint64_t pages,
	       uint64_t asked_at)
{
	struct tt_tenant *tenant = &space->tenants[volume->id];
	enum tt_verdict verdict;

	if (pages == 0 || tenant->policy.quota_mib == 0) {
		tenant->admitted_pages += pages;
		return TT_ADMIT;
	}
	/* An earlier write of this poll is waiting. */
	if (tenant->starved_poll == space->history->cache.poll) {
		return TT_WAIT;
	}
	if (has_room(space, volume, pages)) {
		tenant->admitted_pages += pages;
		tt_room_wait_end(&tenant->wait, asked_at);
		tenant->full = tenant->full && tt_quota_excess(space, volume) > 0;
		return TT_ADMIT;
	}
	verdict = judge_at_quota(space, volume);
	tenant->starved_poll = verdict == TT_WAIT ? tenant->starved_poll : 0;
	if (verdict == TT_REFUSE && !tenant->full) {
		tenant->full = true;
		log_full(space, volume);
	}
	return verdict;
}

void
tt_quota_release(struct tt_space *space, const struct tt_volume *volume, uint64_t pages)
{
	space->tenants[volume->id].admitted_pages -= pages;
}

void
tt_quota_count_in_journal(struct tt_space *space, const struct tt_volume *volume, int64_t pages)
{
	space->tenants[volume->id].journal_pages += pages;
	if (pages > 0 && tt_quota_is_reserved(space, volume)) {
		space->quotas.set_aside -= pages;
	}
}

int
tt_quota_admit_bulk(const struct tt_space *space, const struct tt_volume *volume, uint64_t pages,
		    uint64_t versions, struct tt_error *error)
{
	uint64_t quota = tt_quota_of(space, volume);

	if (quota > 0 && versions > 0 &&
	    tt_usage_of(volume).total + pages + tt_index_pages_for(space->history, versions) >
		    quota) {
		return tt_fail(error, -ENOSPC,
			       "%s has no room in its quota of %" PRIu64 " MiB to change %" PRIu64
			       " pages. Raise quota_mib with bdev_tt_set_volume_policy",
			       volume->name, mib_of_pages(space, quota), versions);
	}
	return 0;
}

void
tt_quota_give_room_to_boot(struct tt_space *space, const struct tt_volume *volume)
{
	struct tt_tenant *tenant = &space->tenants[volume->id];

	tenant->boot_until = volume->data_versions +
			     spdk_min(pages_of_mib(space, space->policy.values[TT_RECOVERY_MIB]),
				      tt_quota_of(space, volume) / BOOT_SHARE);
	tenant->full = false;
}

bool
tt_quota_fits(const struct tt_space *space, const struct tt_volume *volume, uint64_t quota_mib)
{
	uint64_t wanted = pages_of_mib(space, quota_mib), others = 0;
	const struct tt_volume *other;

	if (tt_quota_is_reserved(space, volume) && wanted <= tt_quota_of(space, volume)) {
		return true;
	}
	TAILQ_FOREACH(other, &space->history->volumes, link) {
		if (other != volume && tt_quota_is_reserved(space, other)) {
			wanted += tt_quota_of(space, other);
		} else if (other != volume) {
			others += tt_kept_of(space, other,
					     tt_retention_floor(space, other, NULL).seq, NULL)
					  .total;
		}
	}
	/* Clones are charged more than they take. */
	return wanted + spdk_min(others, space->history->store.contents.pages) <=
	       tt_capacity_reservable(space);
}

static bool
is_all_immutable(const struct tt_volume *volume)
{
	const struct tt_boundary *boundaries = volume->attributes.boundaries;

	return volume->attributes.count == 2 && boundaries[0].page == 0 &&
	       (boundaries[0].flags & TT_IMMUTABLE) != 0 &&
	       boundaries[1].page == tt_volume_pages(volume);
}

uint32_t
tt_quota_warnings(const struct tt_space *space, char warnings[TT_QUOTA_WARNINGS][TT_MESSAGE_SIZE])
{
	const struct tt_volume *volume, *unreserved = NULL, *unlimited = NULL;
	uint64_t sum = 0, room = tt_capacity_reservable(space);
	uint32_t count = 0, unlimited_count = 0;

	TAILQ_FOREACH(volume, &space->history->volumes, link) {
		sum += tt_quota_of(space, volume);
		if (tt_quota_of(space, volume) > 0 && !tt_quota_is_reserved(space, volume)) {
			unreserved = volume;
		} else if (tt_quota_of(space, volume) == 0 && !volume->deleted &&
			   !is_all_immutable(volume)) {
			unlimited = unlimited_count++ == 0 ? volume : unlimited;
		}
	}
	if (unreserved != NULL || sum > room) {
		snprintf(
			warnings[count++], TT_MESSAGE_SIZE,
			"the quotas add up to %" PRIu64 " MiB, and the store has %" PRIu64
			" MiB for them and for the volumes without one. "
			"So %s%s%s not reserved, and one volume can take another's room. Grow the base or lower a quota, and then set it again",
			mib_of_pages(space, sum), mib_of_pages(space, room),
			unreserved != NULL ? "the quota of " : "a part of them",
			unreserved != NULL ? unreserved->name : "", " is");
	}
	if (unlimited != NULL && sum > 0) {
		snprintf(warnings[count++], TT_MESSAGE_SIZE,
			 "%u of the volumes, such as %s, %s no quota. They share the %" PRIu64
			 " MiB that is not reserved, "
			 "where any of them can crowd the others out",
			 unlimited_count, unlimited->name, unlimited_count == 1 ? "has" : "have",
			 mib_of_pages(space, tt_sub_or_zero(room, space->quotas.reserved)));
	}
	return count;
}
