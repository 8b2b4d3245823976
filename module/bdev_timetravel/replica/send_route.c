/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Chooses what to send next. While every member still has its history from where the destination
 * stands, that is the next change of any. Otherwise it is the first later point that all still
 * keep.
 */

#include "replica/sending.h"

#include "index/changes.h"
#include "index/stamps.h"
#include "space/followers.h"

/* A longer change is sent in the order of its pages, so that it can be resumed. */
#define MAX_LISTED_PAGES 4096U

static uint64_t
birth_of(const struct tt_volume *volume)
{
	return tt_has_no_point(&volume->replica) ? UINT64_MAX : tt_point_first(volume).seq;
}

static uint64_t
position_of(const struct tt_sender *sender, uint32_t index)
{
	return sender->route.members[index].bookmark.position;
}

/* Whether the destination has what the member was at the seq, or can be sent that. */
static bool
can_show(const struct tt_sender *sender, uint32_t index, uint64_t seq)
{
	const struct tt_volume *volume = sender->members.volumes[index];
	uint64_t position = position_of(sender, index);

	return seq < birth_of(volume) || tt_volume_keeps(volume, seq) || seq <= position ||
	       (position != 0 && !tt_volume_changed_since(volume, position));
}

static bool
is_common(const struct tt_sender *sender, uint64_t seq)
{
	TT_FOREACH_SENT(i, sender) {
		if (!can_show(sender, i, seq)) {
			return false;
		}
	}
	return true;
}

static bool
has_all_changes(const struct tt_sender *sender)
{
	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];
		uint64_t position = position_of(sender, i);

		if (position != 0 && position < volume->window_start.seq &&
		    tt_volume_changed_since(volume, position)) {
			return false;
		}
	}
	return sender->route.position != 0 && !sender->route.is_blind;
}

bool
tt_send_can_go_on(const struct tt_sender *sender)
{
	const struct tt_item *change = &sender->route.change;

	return change->flags & TT_CHANGE_RESUMABLE ? is_common(sender, change->seq) :
						     has_all_changes(sender);
}

static int
index_failure(struct tt_sender *sender, uint32_t index, int rc)
{
	return rc == 0 || rc == -EINPROGRESS ?
		       rc :
		       tt_index_error(sender->members.volumes[index], 0, &sender->task.error);
}

static void
take_if_earlier(struct tt_next_change *next, uint64_t seq, int64_t wall, bool is_write)
{
	if (seq < next->seq) {
		next->seq = seq;
		next->wall = wall;
		next->since = seq - 1;
		next->is_write = is_write;
	}
}

static int
find_own_change(const struct tt_volume *volume, uint64_t position, struct tt_next_change *next)
{
	const struct tt_clock *clock = &volume->history->clock;
	struct tt_change change = {0};
	int rc;

	if (next->search.volume == NULL) {
		next->search = (struct tt_cursor){volume, .seq = position + 1};
	}
	rc = volume->last_change.seq > position ? tt_cursor_next_change(&next->search, &change) : 0;
	if (rc == 0 && change.count > 0) {
		take_if_earlier(next, change.seq, tt_clock_wall(clock, change.time),
				change.op == TT_OP_WRITE);
	}
	for (uint32_t i = volume->size_count; i-- > 0 && volume->sizes[i].point.seq > position;) {
		take_if_earlier(next, volume->sizes[i].point.seq,
				tt_clock_wall(clock, volume->sizes[i].point.time), false);
	}
	return rc;
}

/* What a volume has received is passed on as the changes that it came in. */
static int
find_next_change(const struct tt_volume *volume, uint64_t position, struct tt_next_change *next)
{
	struct tt_stamp stamp, later = {0};
	int rc = tt_stamp_at(volume, position, &stamp);

	rc = rc != 0 ? rc : tt_stamp_after(volume, position, &later);
	next->seq = UINT64_MAX;
	next->is_gap = later.kind == TT_STAMP_GAP;
	if (rc == 0 && later.kind != TT_STAMP_NONE) {
		take_if_earlier(next, later.point.seq, later.wall, false);
	}
	if (rc == 0 && tt_stamp_is_own(&stamp)) {
		rc = find_own_change(volume, position, next);
	} else {
		next->since = stamp.point.seq;
	}
	next->is_known = rc == 0;
	return rc;
}

/* The seq of the member's next change. One that has not joined does so as soon as it exists. */
static int
next_seq_of(struct tt_sender *sender, uint32_t index, uint64_t *seq)
{
	const struct tt_volume *volume = sender->members.volumes[index];
	struct tt_next_change *next = &sender->route.members[index].next;
	uint64_t position = position_of(sender, index);
	int rc = 0;

	if (position == 0 || !tt_volume_changed_since(volume, position)) {
		*seq = position == 0 ? spdk_max(birth_of(volume), sender->route.position) :
				       UINT64_MAX;
		return 0;
	}
	if (!next->is_known) {
		rc = find_next_change(volume, position, next);
	}
	*seq = next->seq;
	return rc;
}

static int
is_long(const struct tt_volume *volume, const struct tt_next_change *next, bool *result)
{
	uint32_t limit = volume->history->store.env->limits.listed_pages;
	int status = 0;

	*result = !next->is_write &&
		  tt_sub_or_zero(tt_volume_changed_pages(volume, next->since, &status),
				 tt_volume_changed_pages(volume, next->seq, &status)) >
			  (limit != 0 ? limit : MAX_LISTED_PAGES);
	return status == -EINPROGRESS ? status : 0;
}

static int
plan_whole(struct tt_sender *sender, uint32_t index, struct tt_item *change)
{
	struct tt_send_member *member = &sender->route.members[index];
	struct tt_point at = {change->seq, 0};
	int rc = tt_stamp_snap(sender->members.volumes[index], &at);

	member->way = TT_SEND_WHOLE;
	member->since = 0;
	member->at = at.seq;
	change->flags |= TT_CHANGE_RESUMABLE;
	return rc;
}

/* The start of a window may have too early a time, from before changes that it includes. */
static int64_t
wall_of(const struct tt_volume *volume, struct tt_point point, int *status)
{
	struct tt_point own =
		tt_point_own(volume, (struct tt_point){point.seq, TT_MAX_TIME}, status);

	point.time = spdk_max(point.time, own.time);
	return tt_moment_in(volume, point, status).wall;
}

static int
plan_exact(struct tt_sender *sender, uint32_t index, struct tt_item *change)
{
	const struct tt_volume *volume = sender->members.volumes[index];
	struct tt_send_member *member = &sender->route.members[index];
	bool is_resumable;
	int rc = 0;

	if (member->bookmark.position == 0 && birth_of(volume) <= change->seq) {
		struct tt_point point = {change->seq, tt_point_first(volume).time};

		change->wall = spdk_max((int64_t)change->wall, wall_of(volume, point, &rc));
		return rc != 0 ? rc : plan_whole(sender, index, change);
	}
	if (!member->next.is_known || member->next.seq != change->seq) {
		return 0;
	}
	rc = is_long(volume, &member->next, &is_resumable);
	member->way = TT_SEND_LISTED;
	member->since = member->next.since;
	member->at = change->seq;
	change->wall = spdk_max((int64_t)change->wall, member->next.wall);
	change->flags |= (member->next.is_gap ? TT_CHANGE_GAP : 0) |
			 (is_resumable ? TT_CHANGE_RESUMABLE : 0);
	return rc;
}

static int
plan_leap(struct tt_sender *sender, uint32_t index, struct tt_item *change)
{
	const struct tt_volume *volume = sender->members.volumes[index];
	struct tt_send_member *member = &sender->route.members[index];
	uint64_t position = member->bookmark.position;
	struct tt_stamp stamp;
	int rc;

	if (change->seq < birth_of(volume) || change->seq <= position ||
	    (position != 0 && !tt_volume_changed_since(volume, position))) {
		return 0;
	}
	rc = plan_whole(sender, index, change);
	if (rc != 0 || position == 0 || (rc = tt_stamp_at(volume, position, &stamp)) != 0) {
		return rc;
	}
	/* If its stamp has expired, the position may have been in the middle of a change. */
	if (stamp.kind != TT_STAMP_NONE || !tt_has_stamps(&volume->replica)) {
		member->way = TT_SEND_DIFF;
		member->since = tt_stamp_is_own(&stamp) ? position : stamp.point.seq;
	}
	return 0;
}

/* The member's first snapshot or window start after the seq; or UINT64_MAX. */
static struct tt_point
next_landing(const struct tt_volume *volume, uint64_t seq)
{
	struct tt_point oldest = tt_point_oldest(volume);
	const struct tt_pins *pins = &volume->pins;

	/* No change can have seq 0. */
	oldest.seq = spdk_max(oldest.seq, spdk_min(volume->history->seq, 1));
	if (tt_has_no_point(&volume->replica) || oldest.seq <= seq) {
		return (struct tt_point){UINT64_MAX, 0};
	}
	for (uint32_t i = tt_pins_seek(pins, spdk_max(seq + 1, birth_of(volume)));
	     i < pins->count && pins->entries[i].point.seq < oldest.seq; i++) {
		if (pins->entries[i].kind == TT_PIN_SNAPSHOT) {
			return pins->entries[i].point;
		}
	}
	return oldest;
}

struct tt_point
tt_send_kept_point(const struct tt_sender *sender, uint64_t seq, int *status)
{
	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];

		if (tt_pins_any(&volume->pins, seq, seq + 1)) {
			return volume->pins.entries[tt_pins_seek(&volume->pins, seq)].point;
		}
	}
	return (struct tt_point){
		seq, tt_point_guarded(sender->task.volume, seq, TT_MAX_TIME, status).time};
}

/* The latest start of a window is always common, so the search ends there at the latest. */
static struct tt_point
find_landing(const struct tt_sender *sender, int *status)
{
	const struct tt_route *route = &sender->route;
	struct tt_point point = {route->position, 0};

	TT_FOREACH_SENT(i, sender) {
		uint64_t pending = route->members[i].bookmark.pending_seq;

		if (pending > route->position && is_common(sender, pending)) {
			return tt_send_kept_point(sender, pending, status);
		}
	}
	if (route->position == 0 && sender->start_point.seq != 0) {
		point = sender->start_point;
	} else if (route->is_blind) {
		point = tt_send_kept_point(sender, route->until, status);
	}
	while (point.seq == route->position || !is_common(sender, point.seq)) {
		struct tt_point next = {UINT64_MAX, 0};

		TT_FOREACH_SENT(i, sender) {
			struct tt_point own = next_landing(sender->members.volumes[i], point.seq);

			next = own.seq < next.seq ? own : next;
		}
		if (next.seq == UINT64_MAX) {
			return (struct tt_point){0};
		}
		point = next;
	}
	return point;
}

static int
choose_leap(struct tt_sender *sender, struct tt_item *change)
{
	int status = 0, rc = 0;
	struct tt_point point = find_landing(sender, &status);

	*change = (struct tt_item){TT_ITEM_CHANGE, .flags = TT_CHANGE_GAP | TT_CHANGE_RESUMABLE,
				   .seq = point.seq};
	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];

		sender->route.members[i].way = TT_SEND_NOTHING;
		if (rc == 0 && point.seq >= birth_of(volume)) {
			int64_t wall = wall_of(volume, point, &status);

			change->wall = spdk_max((int64_t)change->wall, wall);
			rc = index_failure(sender, i, plan_leap(sender, i, change));
		}
	}
	if (point.seq > sender->route.until) {
		sender->route.until = point.seq;
		sender->needs_flush = true;
	}
	return status == -EINPROGRESS ? status : rc;
}

static int
choose_exact(struct tt_sender *sender, struct tt_item *change)
{
	struct tt_route *route = &sender->route;
	uint64_t first = UINT64_MAX;

	TT_FOREACH_SENT(i, sender) {
		uint64_t seq;
		int rc = next_seq_of(sender, i, &seq);

		if (rc != 0 && rc != -EINPROGRESS && sender->skips_unreadable) {
			route->is_blind = true;
			return -EINPROGRESS;
		}
		if (rc != 0) {
			return index_failure(sender, i, rc);
		}
		first = spdk_min(first, seq);
	}
	*change = (struct tt_item){TT_ITEM_CHANGE, .seq = first <= route->until ? first : 0};
	if (change->seq != 0 && !is_common(sender, change->seq)) {
		return choose_leap(sender, change);
	}
	TT_FOREACH_SENT(i, sender) {
		int rc;

		route->members[i].way = TT_SEND_NOTHING;
		if (change->seq != 0 && (rc = plan_exact(sender, i, change)) != 0) {
			return index_failure(sender, i, rc);
		}
	}
	return 0;
}

int
tt_send_birth(struct tt_sender *sender)
{
	if (sender->route.position != 0 || sender->start_point.seq != 0) {
		return 1;
	}
	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];
		struct tt_send_member *member = &sender->route.members[i];
		struct tt_item item = {TT_ITEM_BIRTH, .member = i};
		int status = 0;

		if (member->has_birth || birth_of(volume) != 0 || !tt_volume_keeps(volume, 0)) {
			continue;
		}
		item.wall = tt_moment_in(volume, tt_point_first(volume), &status).wall;
		item.count = volume->sizes[0].size >> volume->history->page_shift;
		if (status == 0) {
			tt_send_item(sender, item);
			member->has_birth = true;
			sender->route.next_note = 0;
		}
		return index_failure(sender, i, status);
	}
	return 1;
}

int
tt_send_choose(struct tt_sender *sender, struct tt_item *change)
{
	int rc = has_all_changes(sender) ? choose_exact(sender, change) :
					   choose_leap(sender, change);

	TT_FOREACH_SENT(i, sender) {
		struct tt_send_member *member = &sender->route.members[i];
		bool is_resumable = rc == 0 && (change->flags & TT_CHANGE_RESUMABLE);

		member->way =
			is_resumable && member->way == TT_SEND_LISTED ? TT_SEND_DIFF : member->way;
		member->page = is_resumable && member->bookmark.pending_seq == change->seq ?
				       member->bookmark.pending_offset >>
					       sender->task.history->page_shift :
				       0;
		member->has_part = false;
	}
	return rc;
}

static void
advance(struct tt_sender *sender, uint32_t index)
{
	const struct tt_item *change = &sender->route.change;
	struct tt_send_member *member = &sender->route.members[index];
	struct tt_bookmark *bookmark = &member->bookmark;

	if (member->has_part && (member->way == TT_SEND_WHOLE || (change->flags & TT_CHANGE_GAP))) {
		sender->route.counts.gaps += bookmark->position != 0;
		bookmark->least_reference = change->seq;
		tt_send_skip_snapshots(sender, index, change->seq);
	}
	if (bookmark->position == 0) {
		sender->route.next_note = 0;
	}
	if (member->next.seq <= change->seq || !member->next.is_known) {
		member->next = (struct tt_next_change){0};
	}
	bookmark->position = change->seq;
	bookmark->as_of = spdk_max(bookmark->as_of, tt_sub_or_zero(change->wall, 1));
	bookmark->pending_seq = bookmark->pending_offset = 0;
}

void
tt_send_done(struct tt_sender *sender)
{
	struct tt_route *route = &sender->route;
	const struct tt_item *change = &route->change;

	tt_send_item(sender, (struct tt_item){.type = TT_ITEM_DONE});
	TT_FOREACH_SENT(i, sender) {
		uint64_t position = position_of(sender, i);

		if (position != 0 ? position <= change->seq : route->members[i].has_part) {
			advance(sender, i);
		}
		route->members[i].has_part = false;
	}
	if ((change->flags & TT_CHANGE_IDLE) == 0 && route->counts.changes++ == 0) {
		route->counts.first = (struct tt_moment){change->seq, (int64_t)change->wall};
	}
	route->position = change->seq;
	route->is_blind = false;
	route->change.type = 0;
}

void
tt_send_idle(struct tt_sender *sender, uint64_t seq, int64_t wall, uint32_t flags)
{
	sender->route.change = (struct tt_item){TT_ITEM_CHANGE, .flags = TT_CHANGE_IDLE | flags,
						.seq = seq, .wall = spdk_max(wall, 0)};
	tt_send_item(sender, sender->route.change);
	tt_send_done(sender);
}
