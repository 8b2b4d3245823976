/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The commit protocol: how a change becomes part of the store, and survives a crash.
 *
 * Every change to the tables is a record. The records of one poll share a *frame* (frame.h), which
 * is one write to the journal. A record goes through these stages:
 *
 * - Appended: it is in the open frame, and its pages have been given free locations.
 * - Sent: the frame and its pages go to the base together, in no order. The frame has each page's
 *   location and CRC.
 * - Committed: the frame, its pages and all earlier frames have been written. Only now is the
 *   record applied to the tables, and its done() called. It survives a kill of the process.
 * - Flushed: a flush that started after the commit has ended. It survives a power cut.
 * - Marked: a later frame says that it was flushed. Each frame carries a *mark*, which is the value
 *   of `flushed` when it was sent. The superblock carries one too.
 *
 * Recovery (scan.h) finds the highest mark. Past it, a frame or its pages may be torn, so recovery
 * checks their CRCs and ends the journal at the first that fails. Before the mark, a bad frame is
 * damage, and the load is refused. Recovery then applies the records with the same code as a commit
 * does, so the two cannot differ. flush.c decides when to flush and to mark, and segments.h says
 * why reuse of space waits for a mark.
 *
 * If a page write fails, it is made once more elsewhere, and the frame is amended and written
 * again. That is safe because nothing in the frame has been committed. If that fails, or a frame's
 * write or a flush does, the store turns read-only and commits nothing more.
 *
 * Invariants:
 *
 * 1. Frames are committed in the order of their positions, with no gap. So what survives a crash is
 *    always a prefix of the journal.
 * 2. durable_mark <= committed_mark <= sent_mark <= flushed <= committed <= head. So no mark covers
 *    anything that a power cut could take.
 * 3. At most tt_tail_blocks() lie between flushed and head. That bounds how far recovery must look
 *    for a mark.
 * 4. The head never laps the older checkpoint's position, so a load can start from either
 *    checkpoint.
 * 5. Each frame starts on a new block, so a torn write harms no earlier frame.
 * 6. Each load raises the superblock's load number before it writes a frame, and frames carry that
 *    number. So a frame that one recovery dropped is never accepted by a later one.
 */

#ifndef TT_STORE_JOURNAL_H
#define TT_STORE_JOURNAL_H

#include "store/frame.h"
#include "store/payload.h"
#include "store/segments.h"

#define TT_FRAMES 16U
#define TT_MAX_RECORD_BODY 15600U

/* A record on its way to the base. The body and the arrays are read only by tt_journal_append(). */
struct tt_commit {
	uint16_t type;
	uint16_t page_count;
	uint32_t body_size;
	const void *body;
	/* The buffers that these point to must stay unchanged until done(). */
	void *const *pages;
	const uint32_t *crcs;
	/* For a move, the contents. Otherwise each page becomes a new one, and its id is put here.
	 */
	uint64_t *ids;
	/* It moves existing contents or changes their counts, so it must not meet a checkpoint. */
	bool recounts;
	/* Like a guest's, it stays out of the journal and the segments that are kept for cleaning.
	 */
	bool spares_reserves;
	/* Where its pages go. TT_STREAM_GUEST also keeps it out of the journal's reserve. */
	enum tt_stream stream;
	/* For TT_STREAM_GUEST: the channel to write to, plus one; or 0 for any. */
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
	uint32_t page_writes;
	/* A page write failed and was made elsewhere, so the frame must be written again. */
	bool amended;
	struct tt_transfer transfer;
};

struct tt_flush {
	void (*done)(struct tt_flush *flush, int status);
	uint64_t position;
	STAILQ_ENTRY(tt_flush) link;
};

/* Positions count journal blocks: see frame.h. */
struct tt_journal {
	struct tt_frame frames[TT_FRAMES];
	uint32_t first;
	uint32_t in_flight;
	/* The frame that is taking records, or NULL. Its position is `head`. */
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
tt_journal_end(const struct tt_journal *journal)
{
	return journal->head + (journal->open != NULL);
}

/* flush.c */

/* Calls done(), from a later poll, once everything applied so far would survive a power cut. */
void tt_journal_flush(struct tt_store *store, struct tt_flush *flush);
bool tt_journal_poll_flush(struct tt_store *store);

#endif
