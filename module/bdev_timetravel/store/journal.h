/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every change to the tables is a record, applied only once it, its pages and all earlier records
 * are on the base. Recovery applies the same records with the same code, so the two cannot differ.
 */

#ifndef TT_STORE_JOURNAL_H
#define TT_STORE_JOURNAL_H

#include "store/frame.h"
#include "store/payload.h"
#include "store/segments.h"

#define TT_FRAMES 16U
#define TT_MAX_RECORD_BODY 12288U

/* A record on its way to the base. The body and the arrays are read only by tt_journal_append(). */
struct tt_commit {
	uint16_t type;
	uint16_t page_count;
	uint32_t body_size;
	const void *body;
	/* The buffers that these point to must stay unchanged until done(). */
	void *const *pages;
	const uint32_t *crcs;
	/* For a move; otherwise each page becomes a new content. */
	const uint32_t *contents;
	/* TT_STREAM_GUEST also keeps a record without pages out of the journal's reserve. */
	enum tt_stream stream;
	/* For that stream: the channel to write to, plus one; or 0 for any. */
	uint32_t channel;
	/* How many pages applying it touches at once. */
	uint32_t work;
	/* Called after the record is applied, or with -EIO if the store turned read-only. */
	void (*done)(struct tt_commit *commit, int status);
	STAILQ_ENTRY(tt_commit) link;
};

struct tt_frame {
	uint8_t *buffer;
	struct tt_frame_header header;
	STAILQ_HEAD(, tt_commit) commits;
	uint32_t work;
	uint32_t page_count;
	/* Page writes in flight. */
	uint32_t runs;
	/* A page went elsewhere after the frame was sent, so the frame is sent again. */
	bool amended;
	struct tt_transfer transfer;
};

struct tt_flush {
	void (*done)(struct tt_flush *flush, int status);
	uint64_t position;
	STAILQ_ENTRY(tt_flush) link;
};

/* Positions: durable_mark <= flushed <= committed <= head. */
struct tt_journal {
	struct tt_frame frames[TT_FRAMES];
	uint32_t first;
	uint32_t in_flight;
	/* The frame that is taking records, or NULL. It goes at head. */
	struct tt_frame *open;
	struct tt_payload payload;

	uint64_t head;
	uint64_t committed;
	/* The end of the last committed frame that had records. */
	uint64_t records_end;
	uint64_t flushed;
	/* The highest mark in any frame sent, in any committed, and in any flushed. */
	uint64_t sent_mark;
	uint64_t committed_mark;
	uint64_t durable_mark;
	/* Space is waiting for durable_mark to reach this. */
	uint64_t wanted_mark;

	STAILQ_HEAD(, tt_flush) waiters;
	struct tt_transfer flush;
	bool flushing;
	uint64_t flushing_position;
	uint64_t flushing_mark;
	uint64_t flush_time;
	uint64_t unflushed_pages;
};

int tt_journal_init(struct tt_store *store);
void tt_journal_fini(struct tt_store *store);

/* Starts writing at a position before which everything is durable. */
void tt_journal_start(struct tt_journal *journal, uint64_t position);

/* Whether the commit can be appended now. If not, ask again at a later poll. */
bool tt_journal_has_room(struct tt_store *store, const struct tt_commit *commit);
void tt_journal_append(struct tt_store *store, struct tt_commit *commit);

/* Sends the open frame; with none open, and if there is room, an empty one for its mark. */
void tt_journal_send(struct tt_store *store);

/* Applies the frames that have arrived. */
bool tt_journal_poll(struct tt_store *store);

/* A position after every record appended so far. */
static inline uint64_t
tt_journal_horizon(const struct tt_journal *journal)
{
	return journal->head + (journal->open != NULL);
}

/* flush.c */

/* Calls done(), from a later poll, once everything applied so far would survive a power cut. */
void tt_journal_flush(struct tt_store *store, struct tt_flush *flush);
bool tt_journal_poll_flush(struct tt_store *store);

#endif
