/* SPDX-License-Identifier: BSD-3-Clause */

#include "space/shares.h"

#include "index/changes.h"
#include "space/followers.h"
#include "space/space.h"

/* The search for an age ends once it gives at most this share too much, or is known to this share.
 */
#define PAGES_PRECISION 8U
#define AGE_PRECISION 64U

static struct tt_span
span_of(const struct tt_volume *volume, uint64_t since, uint64_t limit, uint64_t time)
{
	struct tt_span span = {since, limit, time,
			       .pages_since = tt_volume_changed_pages(volume, since, NULL)};

	span.pages = tt_sub_or_zero(span.pages_since, tt_volume_changed_pages(volume, limit, NULL));
	return span;
}

static uint64_t
pages_older_than(const struct tt_volume *volume, const struct tt_span *span, uint64_t age)
{
	uint64_t seq;

	if (age == 0 || span->pages == 0 || age > span->time) {
		return age == 0 ? span->pages : 0;
	}
	seq = tt_last_change(volume, (struct tt_point){span->limit, span->time - age}, NULL).seq;
	return seq <= span->since ? 0 :
				    tt_sub_or_zero(span->pages_since,
						   tt_volume_changed_pages(volume, seq, NULL));
}

static uint64_t
sum_older_than(const struct tt_space *space, const struct tt_volume *owner, uint64_t age)
{
	const struct tt_volume *volume;
	uint64_t pages = 0;

	TT_FOREACH_PAYER(volume, space, owner) {
		pages += pages_older_than(volume, &space->tenants[volume->id].span, age);
	}
	return pages;
}

/* The greatest age at which the spans still have so many older pages. *found is how many they have.
 */
static uint64_t
find_age(const struct tt_space *space, const struct tt_volume *owner, uint64_t pages,
	 uint64_t *found)
{
	uint64_t low = 0, high = space->history->now + 1;

	while (high - low > 1 + low / AGE_PRECISION && *found > pages + pages / PAGES_PRECISION) {
		uint64_t middle = low + (high - low) / 2,
			 sum = sum_older_than(space, owner, middle);

		*(sum >= pages ? &low : &high) = middle;
		*found = sum >= pages ? sum : *found;
	}
	return low;
}

/* Takes the pages from the payers' spans, and returns how many those lack. */
static uint64_t
take_from_spans(struct tt_space *space, const struct tt_volume *owner, uint64_t pages,
		bool is_guard)
{
	uint64_t all = sum_older_than(space, owner, 0), found = all, age;
	const struct tt_volume *volume;

	/* The ages that it tries are of no lasting interest, so they are not worth a read. */
	space->history->cache.only_peeks = true;
	age = all > pages && owner == NULL && space->history->volume_count > 1 ?
		      find_age(space, owner, pages, &found) :
		      0;
	TT_FOREACH_PAYER(volume, space, owner) {
		struct tt_tenant *tenant = &space->tenants[volume->id];
		uint64_t *share = is_guard ? &tenant->guard_share : &tenant->window_share;
		uint64_t older = pages_older_than(volume, &tenant->span, age);

		if (all <= pages && tenant->span.limit > tenant->span.since) {
			*share = TT_WHOLE_SHARE;
		} else if (older > 0) {
			*share = spdk_max(
				*share,
				spdk_max((uint64_t)((double)older * (double)pages / (double)found),
					 1U));
		}
	}
	space->history->cache.only_peeks = false;
	return tt_sub_or_zero(pages, all);
}

/* Sets the payers' spans to what their windows may give up. *is_held says if a follower limits one.
 */
static int
span_windows(struct tt_space *space, const struct tt_volume *owner, bool passes_followers,
	     bool *is_held)
{
	uint64_t now = space->history->now;
	const struct tt_volume *volume;
	int status = 0;

	TT_FOREACH_PAYER(volume, space, owner) {
		int own_status = 0;
		struct tt_point floor = tt_retention_floor(space, volume, &own_status);
		uint64_t limit = passes_followers ? floor.seq :
						    spdk_max(tt_followers_limit(volume, floor).seq,
							     volume->window_start.seq);

		*is_held |= limit < floor.seq;
		space->tenants[volume->id].passes_followers |= passes_followers;
		status = own_status == -EINPROGRESS ? own_status : status;
		space->tenants[volume->id].span = span_of(
			volume, volume->window_start.seq, limit,
			tt_sub_or_zero(now, tt_setting_of(space, volume, TT_MIN_RETENTION_SEC) *
						    TT_SEC));
	}
	return status;
}

int
tt_share_out(struct tt_space *space, const struct tt_volume *owner, uint64_t wanted)
{
	uint64_t now = space->history->now;
	const struct tt_volume *volume;
	bool is_held = false;
	int status = span_windows(space, owner, false, &is_held);
	uint64_t pages = status == 0 ? take_from_spans(space, owner, wanted, false) : 0;

	if (pages > 0 && is_held && tt_capacity_is_pressing(space, owner)) {
		status = span_windows(space, owner, true, &is_held);
		pages = status == 0 ? take_from_spans(space, owner, wanted, false) : 0;
	}
	if (pages > 0 && space->protection.hold_count == 0 && tt_transfers_keep_any(space, owner) &&
	    tt_capacity_is_pressing(space, owner)) {
		TT_FOREACH_PAYER(volume, space, owner) {
			space->tenants[volume->id].yields_transfers =
				tt_transfers_keep_any(space, volume);
		}
		return -EINPROGRESS;
	}
	/* The guard yields only to a lack of room, once the windows are at their floors and packing
	 * has had its chance. */
	if (pages == 0 || !tt_guard_keeps_any(space, owner) ||
	    !tt_capacity_is_pressing(space, owner)) {
		return status;
	}
	TT_FOREACH_PAYER(volume, space, owner) {
		struct tt_span *span = &space->tenants[volume->id].span;

		*span = tt_guard_keeps_any(space, volume) ?
				span_of(volume, volume->guard_start.seq, span->limit, now) :
				(struct tt_span){0};
	}
	take_from_spans(space, owner, pages, true);
	return 0;
}
