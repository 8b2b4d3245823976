/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The parts of a sender. Those that return a number fail as a task's step does. Each adds only a
 * few items, for which the chunk must have room.
 */

#ifndef TT_REPLICA_SENDING_H
#define TT_REPLICA_SENDING_H

#include "index/history.h"
#include "replica/sender.h"

#define TT_FOREACH_SENT(index, sender) \
	for (uint32_t index = 0; (index) < (sender)->members.count; (index)++)

static inline void
tt_send_item(struct tt_sender *sender, struct tt_item item)
{
	tt_item_encode(&item, &sender->items);
}

/* Whether the chunk can take another page of data. */
static inline bool
tt_send_has_room(const struct tt_sender *sender)
{
	const struct tt_history *history = sender->task.history;
	uint64_t limit = history->store.env->limits.chunk_pages;

	return sender->chunk->data_size <
		       (limit != 0 ? limit << history->page_shift : TT_CHUNK_DATA_SIZE) &&
	       tt_encoder_room(&sender->items) > (size_t)8 * TT_MAX_ITEM_SIZE;
}

/* send_start.c: finds where each member begins, and writes the header. */
int tt_send_start(struct tt_sender *sender);

/* send_route.c */

/* Returns 1 if no member's point at seq 0 is to be sent. */
int tt_send_birth(struct tt_sender *sender);
/* Describes the next change, and each member's way. Its seq is 0 if none is left. */
int tt_send_choose(struct tt_sender *sender, struct tt_item *change);
/* For a seq that a member keeps. The status is as in index/changes.h. */
struct tt_point tt_send_kept_point(const struct tt_sender *sender, uint64_t seq, int *status);
/* Whether the open change can still be read. */
bool tt_send_can_go_on(const struct tt_sender *sender);
/* Ends the open change. */
void tt_send_done(struct tt_sender *sender);
/* Says that nothing has changed up to a seq. */
void tt_send_idle(struct tt_sender *sender, uint64_t seq, int64_t wall, uint32_t flags);

/* send_pages.c */

/* Goes on with the open change by a page or a few. Returns 1 if it has no more. */
int tt_send_pages(struct tt_sender *sender);
/* Writes the item for the pages that it has gathered, and starts to read them. */
void tt_send_extent(struct tt_sender *sender);

/* send_notes.c */

/* Sends one snapshot or purge that is no later than the seq. Returns 1 if there is none. */
int tt_send_note(struct tt_sender *sender, uint64_t seq);
/* Passes over a member's snapshots before the seq, whose points the destination does not get. */
void tt_send_skip_snapshots(struct tt_sender *sender, uint32_t index, uint64_t seq);

/* In bytes. A guest's request may queue behind it on the base. */
static inline uint64_t
tt_send_longest_read(const struct tt_sender *sender)
{
	return sender->task.history->store.guests_go_first ? TT_MAX_IO_SIZE / 2 : TT_MAX_IO_SIZE;
}

#endif
