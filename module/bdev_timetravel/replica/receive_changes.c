/* SPDX-License-Identifier: BSD-3-Clause */

/* The items that open and end a change and its parts. */

#include "replica/receiving.h"

#include "records/catalog.h"

bool
tt_receive_takes(const struct tt_receiver *receiver, uint32_t member)
{
	uint64_t position = receiver->states[member].position;

	return receiver->change.seq > position ||
	       (receiver->change.seq == position && receiver->change.flags == TT_CHANGE_IDLE);
}

static bool
is_pending(const struct tt_receiver *receiver, const struct tt_receive_member *member)
{
	return member->binding.pending.seq == receiver->change.seq &&
	       member->binding.pending.since == member->position;
}

void
tt_receive_reach(struct tt_receiver *receiver, uint64_t offset)
{
	struct tt_receive_member *member = &receiver->states[receiver->part.member];
	struct tt_pending *pending = &member->binding.pending;

	receiver->part_offset = offset;
	if ((receiver->change.flags & TT_CHANGE_RESUMABLE) && member->kind != TT_STAMP_NONE &&
	    (!is_pending(receiver, member) || offset > pending->offset)) {
		*pending = (struct tt_pending){receiver->change.seq, member->position, offset};
		member->is_binding_saved = false;
	}
}

/* Undoes what a member has of another change. It must first forget that it could resume that. */
static int
clear_leftovers(struct tt_receiver *receiver, uint32_t index)
{
	struct tt_receive_member *member = &receiver->states[index];
	int rc;

	if (member->binding.pending.seq > member->position) {
		member->binding.pending = (struct tt_pending){0};
		member->is_binding_saved = false;
	} else if (!member->has_leftovers && member->is_binding_saved) {
		return 0;
	}
	rc = tt_receive_save_bindings(receiver);
	if (rc == 0 && member->has_leftovers && receiver->errand.stage == TT_JOB_IDLE) {
		rc = tt_receive_admit(receiver, receiver->members.volumes[index], TT_EDGES + 1, 0);
	}
	if (rc == 0 && member->has_leftovers) {
		rc = tt_receive_run_errand(receiver, &g_tt_undo_errand, index);
		member->has_leftovers = rc != 0;
	}
	return rc;
}

/* A source gives a change up if what it was reading has expired. */
int
tt_receive_change(struct tt_receiver *receiver)
{
	if (receiver->item.seq == 0) {
		return tt_receive_malformed(receiver, "a change without a seq");
	}
	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_receive_member *member = &receiver->states[i];

		member->has_leftovers |= member->kind != TT_STAMP_NONE;
		member->kind = TT_STAMP_NONE;
		member->is_whole = false;
	}
	receiver->change = receiver->item;
	receiver->part.type = 0;
	return 0;
}

static int
grow(struct tt_receiver *receiver, uint32_t index, uint64_t size)
{
	const struct tt_volume *volume = receiver->members.volumes[index];
	struct tt_commit commit = {.type = TT_RECORD_RESIZE};
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc;

	if (size <= receiver->states[index].size) {
		return 0;
	}
	if (receiver->logged != receiver->applied) {
		return -EAGAIN;
	}
	if (size >> volume->history->page_shift > tt_volume_most_pages(volume) ||
	    volume->size_count == TT_MAX_SIZES) {
		return tt_fail(&receiver->task.error, -EFBIG,
			       "%s cannot grow to %" PRIu64
			       " MiB: that is too large, or it has had %u sizes",
			       volume->name, size / TT_MIB, TT_MAX_SIZES);
	}
	tt_encode_resize(&out, volume, size);
	tt_commit_set_body(&commit, body, &out);
	rc = tt_receive_log(receiver, NULL, &commit);
	receiver->states[index].size = rc == 0 ? size : receiver->states[index].size;
	return rc;
}

/* Only a replica that has never held anything can show an empty volume. */
int
tt_receive_birth(struct tt_receiver *receiver)
{
	const struct tt_item *item = &receiver->item;
	bool takes[TT_MAX_GROUP_VOLUMES] = {0};
	struct tt_receive_member *member;
	int rc;

	if (item->member >= receiver->members.count || receiver->change.type == TT_ITEM_CHANGE) {
		return tt_receive_malformed(receiver, "a birth that is out of place");
	}
	if (receiver->logged != receiver->applied) {
		return -EAGAIN;
	}
	member = &receiver->states[item->member];
	if (!tt_has_no_point(&receiver->members.volumes[item->member]->replica) ||
	    member->has_leftovers || member->binding.pending.seq != 0) {
		return 0;
	}
	takes[item->member] = true;
	receiver->change.flags = TT_CHANGE_IDLE;
	member->kind = TT_STAMP_EXACT;
	rc = grow(receiver, item->member, tt_receive_bytes(receiver, item->count));
	return rc != 0 ? rc : tt_receive_stamp(receiver, takes, 0, (int64_t)item->wall);
}

static int
prepare_member(struct tt_receiver *receiver)
{
	const struct tt_item *part = &receiver->item;
	struct tt_receive_member *member = &receiver->states[part->member];
	bool is_resumed = is_pending(receiver, member);
	int rc;

	if (part->page > 0 && (!is_resumed || tt_receive_bytes(receiver, part->page) >
						      member->binding.pending.offset)) {
		return tt_fail(
			&receiver->task.error, -ERANGE,
			"the stream goes on with a transfer whose start %s does not have. Send from where it stands",
			receiver->members.volumes[part->member]->name);
	}
	/* A part that begins again may write other pages first, as a clone's does. */
	rc = part->page > 0 ? 0 : clear_leftovers(receiver, part->member);
	if (rc == 0 && part->page == 0 && (part->flags & TT_PART_WHOLE)) {
		rc = tt_receive_zero_tail(receiver, part->member,
					  tt_receive_bytes(receiver, part->count));
	}
	return rc != 0 ? rc : grow(receiver, part->member, tt_receive_bytes(receiver, part->count));
}

int
tt_receive_part(struct tt_receiver *receiver)
{
	const struct tt_item *part = &receiver->item;
	bool has_part = receiver->part.type == TT_ITEM_PART, is_whole = part->flags & TT_PART_WHOLE;
	struct tt_receive_member *member;
	int rc;

	if (receiver->change.type != TT_ITEM_CHANGE || (receiver->change.flags & TT_CHANGE_IDLE) ||
	    part->member >= receiver->members.count || part->page > part->count ||
	    (has_part && part->member <= receiver->part.member) ||
	    !(receiver->states[part->member].has_joined || is_whole)) {
		return tt_receive_malformed(receiver, "a part that is out of place");
	}
	member = &receiver->states[part->member];
	if (tt_receive_takes(receiver, part->member)) {
		rc = prepare_member(receiver);
		if (rc != 0) {
			return rc;
		}
		member->kind = is_whole || (receiver->change.flags & TT_CHANGE_GAP) ?
				       TT_STAMP_GAP :
				       TT_STAMP_EXACT;
	}
	if (has_part) {
		tt_receive_reach(receiver, tt_receive_bytes(receiver, receiver->part.count));
	}
	member->is_whole = is_whole;
	receiver->part = *part;
	receiver->part_offset = tt_receive_bytes(receiver, part->page);
	receiver->barrier = receiver->logged;
	return 0;
}

int
tt_receive_done(struct tt_receiver *receiver)
{
	const struct tt_item *change = &receiver->change;
	bool takes[TT_MAX_GROUP_VOLUMES] = {0}, is_new = false;
	int rc = 0;

	if (change->type != TT_ITEM_CHANGE) {
		return tt_receive_malformed(receiver, "the end of a change that has not begun");
	}
	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_receive_member *member = &receiver->states[i];

		member->has_joined |= member->is_whole;
		takes[i] = member->has_joined && tt_receive_takes(receiver, i);
		is_new |= takes[i];
		if (rc == 0 && takes[i] && member->kind == TT_STAMP_NONE) {
			rc = clear_leftovers(receiver, i);
			member->kind = rc == 0 && (change->flags & TT_CHANGE_FOR_SNAPSHOT) ?
					       TT_STAMP_EXACT :
					       TT_STAMP_NONE;
		}
	}
	if (rc == 0 && is_new) {
		rc = tt_receive_stamp(receiver, takes, change->seq, (int64_t)change->wall);
	}
	if (rc == 0) {
		receiver->counts.known_changes += !is_new && !(change->flags & TT_CHANGE_IDLE);
		receiver->position = change->seq;
		receiver->change.type = receiver->part.type = 0;
	}
	return rc;
}
