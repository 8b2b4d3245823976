/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/sending.h"

#include "index/changes.h"
#include "ops/tasks.h"
#include "records/outbound_records.h"

/* In random memory accesses. */
#define STEP_WORK 2U
/* A chunk ends after so many steps even if they found nothing, so that other tasks get a turn. */
#define MAX_LOOKS 65536U
/* A transfer that was cut can go on for at least half as long as this. */
#define PIN_LIFE (3600 * TT_SEC)

static bool
is_open(const struct tt_sender *sender)
{
	return sender->route.change.type == TT_ITEM_CHANGE;
}

static bool
is_resumable(const struct tt_sender *sender)
{
	return is_open(sender) && (sender->route.change.flags & TT_CHANGE_RESUMABLE);
}

static void
empty_chunk(struct tt_sender *sender)
{
	sender->items = tt_encoder(sender->chunk->head + TT_CHUNK_HEADER_SIZE, TT_CHUNK_ITEMS_SIZE);
	sender->chunk->data_size = 0;
	sender->extent.count = 0;
	sender->looked = sender->read_count = 0;
}

static int
begin(void *arg)
{
	struct tt_sender *sender = arg;
	struct tt_route *route = &sender->route;

	if (tt_members_find(&sender->members, &sender->task) != 0) {
		return sender->task.error.code;
	}
	empty_chunk(sender);
	sender->is_careful = false;
	if (sender->chunks_made == 0) {
		return tt_audit_act(&sender->task) ? tt_send_start(sender) : -EINPROGRESS;
	}
	TT_FOREACH_SENT(i, sender) {
		route->members[i].next = (struct tt_next_change){0};
	}
	route->next_note = 0;
	if (is_open(sender) && !tt_send_can_go_on(sender)) {
		route->change.type = 0;
	}
	if (sender->skips_unreadable) {
		sender->route_before = *route;
	}
	return 0;
}

static bool
has_enough(const struct tt_sender *sender)
{
	return sender->max_bytes != 0 && sender->route.counts.data_bytes >= sender->max_bytes;
}

/* The bookmarks then say that the notes up to here were sent. */
static int
end_stream(struct tt_sender *sender, bool is_complete)
{
	struct tt_route *route = &sender->route;
	int rc = tt_send_note(sender, is_complete ? route->until : route->position);

	if (rc != 1) {
		return rc;
	}
	if (is_complete && route->position != 0 && route->position <= route->until) {
		tt_send_idle(sender, route->until, route->until_wall, 0);
	}
	tt_send_extent(sender);
	tt_send_item(sender, (struct tt_item){.type = TT_ITEM_END});
	route->is_ended = true;
	route->is_complete = is_complete;
	return 0;
}

static int
open_change(struct tt_sender *sender)
{
	struct tt_route *route = &sender->route;
	struct tt_item change;
	int rc = tt_send_birth(sender);

	if (rc != 1) {
		return rc;
	}
	rc = tt_send_choose(sender, &change);
	if (rc != 0 || change.seq == 0 || has_enough(sender)) {
		return rc != 0 ? rc : end_stream(sender, change.seq == 0);
	}
	rc = tt_send_note(sender, change.flags & TT_CHANGE_GAP ?
					  route->position :
					  spdk_max(change.seq - 1, route->position));
	if (rc != 1) {
		return rc;
	}
	TT_FOREACH_SENT(i, sender) {
		struct tt_bookmark *bookmark = &route->members[i].bookmark;

		if (route->members[i].page == 0 && route->members[i].way != TT_SEND_NOTHING) {
			bookmark->pending_seq = bookmark->pending_offset = 0;
		}
	}
	route->change = change;
	route->member = 0;
	route->is_part_begun = false;
	tt_send_item(sender, change);
	return 0;
}

static int
take_step(struct tt_sender *sender)
{
	int rc;

	if (!is_open(sender)) {
		return open_change(sender);
	}
	/* The items of a note cannot come between the pages of an extent. */
	if (is_resumable(sender) && has_enough(sender)) {
		tt_send_extent(sender);
		return end_stream(sender, false);
	}
	rc = tt_send_pages(sender);
	if (rc == 1) {
		tt_send_done(sender);
	}
	return spdk_min(rc, 0);
}

static bool
is_chunk_done(const struct tt_sender *sender)
{
	return sender->chunks_made == 0 || sender->route.is_ended || !tt_send_has_room(sender) ||
	       sender->looked >= MAX_LOOKS;
}

static int
unreadable(struct tt_sender *sender, const struct tt_io *io)
{
	return tt_fail(&sender->task.error, -EIO,
		       "a page of %s within %" PRIu64 " blocks from lba %" PRIu64 " at seq:%" PRIu64
		       " is damaged or unreadable on the base. Check the device, or give "
		       "--skip-unreadable to send such pages as lost",
		       io->volume->name, io->length / io->volume->block_size,
		       io->offset / io->volume->block_size, io->at);
}

static int
check_reads(struct tt_sender *sender)
{
	for (struct tt_send_read *read = sender->reads; read < sender->reads + sender->read_count;
	     read++) {
		if (read->status == 0) {
			continue;
		}
		/* It is not lost, so it must not be skipped. */
		if (read->status == -ENOKEY) {
			return tt_history_key_error(&sender->task.history->store,
						    &sender->task.error);
		}
		if (!sender->skips_unreadable) {
			return unreadable(sender, &read->io);
		}
		if (!sender->is_careful) {
			sender->is_careful = true;
			sender->route = sender->route_before;
			empty_chunk(sender);
			return -EINPROGRESS;
		}
		*read->item = TT_ITEM_UNREAD;
		memset(read->iov.iov_base, 0, read->iov.iov_len);
		sender->route.counts.lost_pages++;
	}
	return 0;
}

/* A guest's request would queue on the base behind a whole chunk. */
static bool
must_hold_back(const struct tt_sender *sender)
{
	return sender->task.history->store.guests_go_first &&
	       sender->unread_bytes >= tt_send_longest_read(sender);
}

static int
fill_chunk(void *arg)
{
	struct tt_sender *sender = arg;
	struct tt_history *history = sender->task.history;
	uint32_t end = sender->looked + history->store.env->slice / STEP_WORK + 1;
	int rc = 0;

	history->cache.reads_ahead = true;
	for (; rc == 0 && !is_chunk_done(sender); sender->looked += rc == 0) {
		rc = sender->looked >= end  ? -EINPROGRESS :
		     must_hold_back(sender) ? -EAGAIN :
					      take_step(sender);
	}
	history->cache.reads_ahead = false;
	if (rc != 0) {
		return rc;
	}
	tt_send_extent(sender);
	return sender->unread_bytes > 0 ? -EAGAIN : check_reads(sender);
}

static int
await_reads(void *arg)
{
	return ((struct tt_sender *)arg)->unread_bytes > 0 ? -EAGAIN : 0;
}

/* Whether the volume's pin is on that seq and fresh; or for a seq of 0, whether it has none. */
static bool
is_pinned_so(const struct tt_volume *volume, const char *name, uint64_t seq)
{
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		const struct tt_pin *pin = &volume->pins.entries[i];

		if (pin->kind == TT_PIN_TRANSFER && strcmp(pin->name, name) == 0) {
			return pin->point.seq == seq &&
			       pin->expires > volume->history->now + PIN_LIFE / 2;
		}
	}
	return seq == 0 || volume->pins.count == TT_MAX_PINS;
}

/* Replicas that take separate streams can be in the middle of a change at each other's points. */
static bool
is_whole_at_open_change(const struct tt_sender *sender, uint32_t index, int *status)
{
	const struct tt_send_member *member = &sender->route.members[index];
	struct tt_point limit = {sender->route.change.seq, TT_MAX_TIME};

	return member->way == TT_SEND_NOTHING || member->at == limit.seq ||
	       tt_last_change(sender->members.volumes[index], limit, status).seq <= member->at;
}

/* A long change must outlast the window, or a store that is always expiring could never be sent. */
static int
pin_open_change(void *arg)
{
	struct tt_sender *sender = arg;
	const struct tt_history *history = sender->task.history;
	const struct tt_route *route = &sender->route;
	uint8_t body[TT_SMALL_BODY + TT_MAX_GROUP_VOLUMES * TT_TRANSFER_ENTRY_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	char name[TT_NAME_SIZE];
	bool differs = false;

	if (sender->chunks_made == 0 || history->store.failed) {
		return 0;
	}
	snprintf(name, sizeof(name), "%08x",
		 sender->follower[0] != '\0' ? tt_crc(sender->follower, strlen(sender->follower)) :
					       sender->stream_id);
	tt_encode_transfer(&out, name, history->now + PIN_LIFE);
	TT_FOREACH_SENT(i, sender) {
		const struct tt_volume *volume = sender->members.volumes[i];
		struct tt_point point = {0};
		int status = 0;

		if (is_resumable(sender) && route->change.seq >= tt_point_first(volume).seq &&
		    tt_volume_keeps(volume, route->change.seq) &&
		    !tt_has_no_point(&volume->replica) &&
		    is_whole_at_open_change(sender, i, &status)) {
			point = tt_send_kept_point(sender, route->change.seq, &status);
		}
		if (status == -EINPROGRESS) {
			return status;
		}
		differs |= !is_pinned_so(volume, name, point.seq);
		tt_encode_transfer_entry(&out, volume, point);
	}
	return differs ? tt_task_log(&sender->task, TT_RECORD_TRANSFER, body, &out) : 0;
}

static int
seal(void *arg)
{
	struct tt_sender *sender = arg;
	struct tt_task *task = &sender->task;
	struct tt_chunk *chunk = sender->chunk;

	if (task->tasks->audit_log.in_flight) {
		return -EAGAIN;
	}
	/* The task is then done only after a flush. A read-only store has no more to flush. */
	if (sender->needs_flush && task->log_stage == TT_LOG_UNSENT &&
	    !task->history->store.failed) {
		task->log_stage = TT_LOG_APPLIED;
	}
	sender->needs_flush = false;
	chunk->stream_id = sender->stream_id;
	chunk->number = sender->chunks_made++;
	chunk->is_last = sender->route.is_ended;
	chunk->items_size = sender->items.next - chunk->head - TT_CHUNK_HEADER_SIZE;
	tt_chunk_seal(chunk);
	sender->guests_go_first = task->history->store.guests_go_first;
	return 0;
}

const struct tt_task_type g_tt_send = {
	.steps = TT_STEPS(TT_STEP(begin), TT_STEP_WITH_CLEAN_UP(fill_chunk, await_reads),
			  TT_STEP(pin_open_change), TT_STEP(seal)),
};

void
tt_sender_token(const struct tt_sender *sender, struct tt_token *token)
{
	token->count = 0;
	TT_FOREACH_SENT(i, sender) {
		struct tt_bookmark bookmark = sender->route.members[i].bookmark;

		bookmark.key = tt_bookmark_key(&sender->members.uuids[i]);
		bookmark.epoch = sender->epoch;
		if (sender->route.is_ended) {
			bookmark.notes = sender->notes;
			bookmark.noted_seq = spdk_min(bookmark.position, sender->route.position);
		}
		if (bookmark.position != 0 || bookmark.pending_seq != 0) {
			token->bookmarks[token->count++] = bookmark;
		}
	}
}
