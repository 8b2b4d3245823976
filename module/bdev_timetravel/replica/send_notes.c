/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Snapshots and purges are sent once the stream has come to their seqs. Either can also be made
 * for a point that the destination has long had, so each has a serial too.
 */

#include "replica/sending.h"

static bool
is_news(const struct tt_send_member *member, uint64_t serial, uint64_t seq)
{
	return serial > member->bookmark.notes || seq > member->bookmark.noted_seq;
}

static const struct tt_pin *
next_snapshot(const struct tt_volume *volume, const struct tt_send_member *member)
{
	const struct tt_pins *pins = &volume->pins;

	for (uint32_t i = tt_pins_seek(pins, member->snapshot_seq); i < pins->count; i++) {
		const struct tt_pin *pin = &pins->entries[i];

		if (pin->kind == TT_PIN_SNAPSHOT && is_news(member, pin->serial, pin->point.seq) &&
		    (pin->point.seq > member->snapshot_seq ||
		     strcmp(pin->name, member->snapshot_name) > 0)) {
			return pin;
		}
	}
	return NULL;
}

static const struct tt_purge_note *
next_purge(const struct tt_volume *volume, const struct tt_send_member *member)
{
	const struct tt_purge_notes *purges = &volume->outbound.purges;

	for (const struct tt_purge_note *note = purges->entries;
	     purges->count > 0 && note < purges->entries + purges->count; note++) {
		if (note->serial > member->purge_serial &&
		    is_news(member, note->serial, note->doom.ended)) {
			return note;
		}
	}
	return NULL;
}

static void
pass_snapshot(struct tt_send_member *member, const struct tt_pin *pin)
{
	member->snapshot_seq = pin->point.seq;
	memcpy(member->snapshot_name, pin->name, sizeof(member->snapshot_name));
}

void
tt_send_skip_snapshots(struct tt_sender *sender, uint32_t index, uint64_t seq)
{
	struct tt_send_member *member = &sender->route.members[index];
	const struct tt_pin *pin;

	while ((pin = next_snapshot(sender->members.volumes[index], member)) != NULL &&
	       pin->point.seq < seq) {
		pass_snapshot(member, pin);
		sender->route.counts.skipped_snapshots++;
	}
}

static int
send_snapshot(struct tt_sender *sender, uint32_t index, const struct tt_pin *pin)
{
	const struct tt_volume *volume = sender->members.volumes[index];
	struct tt_item item = {TT_ITEM_SNAPSHOT, index, .seq = pin->point.seq};
	int status = 0;

	if (pin->point.seq > sender->route.position) {
		int64_t wall = tt_moment_in(volume, pin->point, &status).wall;

		if (status == -EINPROGRESS) {
			return status;
		}
		tt_send_idle(sender, pin->point.seq, wall, TT_CHANGE_FOR_SNAPSHOT);
	}
	if (pin->expires != 0) {
		item.life = spdk_max(tt_sub_or_zero(pin->expires, volume->history->now), 1U);
	}
	memcpy(item.name, pin->name, sizeof(item.name));
	tt_send_item(sender, item);
	pass_snapshot(&sender->route.members[index], pin);
	sender->route.counts.snapshots++;
	return 0;
}

static void
send_purge(struct tt_sender *sender, uint32_t index, const struct tt_purge_note *note)
{
	const struct tt_doom *doom = &note->doom;

	/* Its time is not known, and the replica's stays as it is. */
	if (doom->ended > sender->route.position) {
		tt_send_idle(sender, doom->ended, 0, 0);
	}
	tt_send_item(sender,
		     (struct tt_item){TT_ITEM_PURGE, index, .seq = doom->ended, .page = doom->page,
				      .count = doom->count, .serial = note->serial,
				      .after = doom->after, .through = doom->through});
	sender->route.members[index].purge_serial = note->serial;
	sender->route.counts.purges++;
}

int
tt_send_note(struct tt_sender *sender, uint64_t seq)
{
	struct tt_route *route = &sender->route;
	const struct tt_purge_note *purge = NULL;
	const struct tt_pin *snapshot = NULL;
	uint32_t index = 0;

	if (seq < route->next_note) {
		return 1;
	}
	route->next_note = UINT64_MAX;
	TT_FOREACH_SENT(i, sender) {
		const struct tt_send_member *member = &route->members[i];
		const struct tt_pin *pin = next_snapshot(sender->members.volumes[i], member);
		const struct tt_purge_note *note = next_purge(sender->members.volumes[i], member);

		if (pin != NULL && pin->point.seq < route->next_note &&
		    (member->bookmark.position != 0 ||
		     (member->has_birth && pin->point.seq == 0))) {
			route->next_note = pin->point.seq;
			snapshot = pin;
			purge = NULL;
			index = i;
		}
		if (member->bookmark.position != 0 && note != NULL &&
		    note->doom.ended < route->next_note) {
			route->next_note = note->doom.ended;
			purge = note;
			index = i;
		}
	}
	if (seq < route->next_note || (purge == NULL && snapshot == NULL)) {
		return 1;
	}
	/* If a crash lost one that is newer than the stream, its serial would be used again. */
	sender->needs_flush |= (purge != NULL ? purge->serial : snapshot->serial) > sender->notes;
	if (purge != NULL) {
		send_purge(sender, index, purge);
		return 0;
	}
	return send_snapshot(sender, index, snapshot);
}
