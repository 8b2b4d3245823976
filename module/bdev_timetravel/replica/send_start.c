/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/sending.h"

#include "ops/tasks.h"

static int
check_bookmark(struct tt_sender *sender, const struct tt_volume *volume,
	       const struct tt_bookmark *bookmark)
{
	const struct tt_history *history = volume->history;

	if (spdk_max(bookmark->position, bookmark->pending_seq) > history->seq ||
	    bookmark->epoch.time > history->time ||
	    !tt_epoch_is_known(&history->clock, bookmark->epoch)) {
		return tt_fail(
			&sender->task.error, -ESTALE,
			"the destination has diverged: it has changes that %s does not have, as after this "
			"store was put back from a copy. Promote the destination, or run timekits demote "
			"on it, which keeps its history and lets it take a whole stream",
			volume->name);
	}
	return 0;
}

/* The former source returns by itself to the point at which this volume was promoted. */
static void
resume_former_source(struct tt_send_member *member, const struct tt_replica *replica)
{
	member->bookmark.position = member->bookmark.least_reference = replica->last.point.seq;
	member->bookmark.as_of = replica->as_of;
	member->snapshot_seq = replica->last.point.seq;
}

static int
use_token(struct tt_sender *sender)
{
	const struct tt_token *token = &sender->token;
	bool is_expected = false, is_found = false;

	for (uint32_t i = 0; i < token->count; i++) {
		is_expected |= !token->bookmarks[i].is_former_source;
	}
	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];
		const struct tt_bookmark *own = tt_token_find(token, &volume->uuid);
		const struct tt_bookmark *former =
			tt_token_find(token, &volume->replica.binding.origin);

		if (own != NULL && !own->is_former_source) {
			is_found = true;
			sender->route.members[i].bookmark = *own;
			if (check_bookmark(sender, volume, own) != 0) {
				return sender->task.error.code;
			}
		} else if (former != NULL && former->is_former_source &&
			   volume->replica.last.kind == TT_STAMP_PROMOTED) {
			resume_former_source(&sender->route.members[i], &volume->replica);
		}
	}
	if (is_expected && !is_found) {
		return tt_fail(
			&sender->task.error, -EXDEV,
			"the destination follows another volume than %s. Choose another "
			"destination, or run timekits demote on it to let it take a new source",
			sender->task.volume->name);
	}
	return 0;
}

/* A member that was made later does not have the point, so any one that does will do. */
static int
resolve_in_any(struct tt_sender *sender, const struct tt_when *when, unsigned int reach,
	       struct tt_point *point)
{
	bool is_found = false;
	int failure = 0;

	*point = (struct tt_point){0};
	TT_FOREACH_SENT(i, sender) {
		struct tt_point own;
		int rc = tt_point_resolve(sender->members.volumes[i], when, reach, &own,
					  &sender->task.error);

		if (rc == -EINPROGRESS) {
			return rc;
		}
		failure = rc != 0 ? rc : failure;
		/* Snapshots of one name may be of different points, and only the first is safe. */
		if (rc == 0 &&
		    (!is_found || (own.seq > point->seq) != (when->kind == TT_WHEN_SNAPSHOT))) {
			*point = own;
			is_found = true;
		}
	}
	return is_found ? 0 : failure;
}

static int
use_since(struct tt_sender *sender)
{
	struct tt_point since;
	int rc = resolve_in_any(sender, &sender->since, TT_OR_PINNED | TT_OR_GUARDED, &since);

	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];
		bool had_begun = !tt_has_no_point(&volume->replica) &&
				 tt_point_first(volume).seq <= since.seq;

		sender->route.members[i].bookmark.position = rc == 0 && had_begun ? since.seq : 0;
	}
	return rc;
}

/* A destination with a past of its own can take no earlier times, so older history is left out. */
static int
start_after_its_past(struct tt_sender *sender)
{
	struct tt_when when = {.kind = TT_WHEN_WALL};
	int rc;

	for (uint32_t i = 0; i < sender->token.count; i++) {
		const struct tt_bookmark *bookmark = &sender->token.bookmarks[i];

		if (bookmark->position == 0 && bookmark->as_of != 0) {
			when.value = spdk_max(when.value, (int64_t)bookmark->as_of + 1);
		}
	}
	if (when.value == 0) {
		return 0;
	}
	when.kind = when.value < sender->route.until_wall ? TT_WHEN_WALL : TT_WHEN_NOW;
	rc = resolve_in_any(sender, &when, TT_OR_CREATION, &sender->start_point);
	return rc == -EINPROGRESS ? rc : 0;
}

/* A write that is on its way to the base has a time, and is not in the stream. */
static int
choose_end(struct tt_sender *sender)
{
	const struct tt_history *history = sender->task.history;
	struct tt_route *route = &sender->route;
	uint64_t settled = UINT64_MAX;
	bool has_own = false;

	route->until_wall = tt_clock_wall(&history->clock,
					  sender->task.tasks->space->capacity.pending_versions > 0 ?
						  history->time :
						  history->now);
	TT_FOREACH_SENT(i, sender) {
		const struct tt_replica *replica = &sender->members.volumes[i]->replica;

		has_own |= !replica->is_replica;
		if (replica->is_replica && !tt_has_no_point(replica)) {
			settled = spdk_min(settled, replica->settled.seq);
			route->until_wall = spdk_min(route->until_wall, replica->as_of + 1);
		}
	}
	route->until = has_own ? history->seq : settled;
	return route->until != UINT64_MAX ?
		       0 :
		       tt_point_resolve(sender->task.volume, &(struct tt_when){0}, 0,
					&(struct tt_point){0}, &sender->task.error);
}

static void
write_header(struct tt_sender *sender)
{
	const struct tt_history *history = sender->task.history;
	struct tt_stream_header *header = tt_must_alloc(sizeof(*header));

	header->page_size = history->page_size;
	header->until = sender->route.until;
	header->time = history->time;
	header->notes = history->notes;
	memcpy(header->group_name, sender->group_name, sizeof(header->group_name));
	header->member_count = sender->members.count;
	TT_FOREACH_SENT(i, sender) {
		struct tt_volume *volume = sender->members.volumes[i];
		const struct tt_replica *replica = &volume->replica;

		header->members[i].info = tt_volume_describe(volume).info;
		header->members[i].info.size = volume->sizes[0].size;
		header->members[i].since = sender->route.members[i].bookmark.position;
		if (replica->last.kind == TT_STAMP_PROMOTED) {
			header->members[i].descent = (struct tt_descent){
				replica->binding.origin, replica->binding.epoch, replica->position,
				replica->last.point.seq, replica->last.wall};
		}
	}
	header->period_count = spdk_min(history->clock.period_count, TT_STREAM_PERIODS);
	memcpy(header->periods,
	       history->clock.periods + history->clock.period_count - header->period_count,
	       header->period_count * sizeof(*header->periods));
	tt_stream_header_encode(header, &sender->items);
	free(header);
}

int
tt_send_start(struct tt_sender *sender)
{
	const struct tt_history *history = sender->task.history;
	struct tt_route *route = &sender->route;
	int rc = choose_end(sender);

	if (rc == 0) {
		rc = sender->since.label[0] != '\0' ? use_since(sender) : use_token(sender);
	}
	if (rc == 0 && sender->start.label[0] != '\0') {
		rc = resolve_in_any(sender, &sender->start, TT_OR_PINNED, &sender->start_point);
	} else if (rc == 0) {
		rc = start_after_its_past(sender);
	}
	if (rc != 0) {
		return rc;
	}
	TT_FOREACH_SENT(i, sender) {
		struct tt_send_member *member = &route->members[i];
		uint64_t position = member->bookmark.position;

		if (position != 0 && (route->position == 0 || position < route->position)) {
			route->position = position;
		}
		/* What was purged before is sent as purged, unless a part has been sent already. */
		member->purge_serial =
			position == 0 && member->bookmark.pending_seq == 0 ? history->notes : 0;
	}
	sender->epoch =
		(struct tt_epoch){history->time, tt_clock_wall(&history->clock, history->time)};
	sender->notes = history->notes;
	sender->needs_flush = true;
	write_header(sender);
	return 0;
}
