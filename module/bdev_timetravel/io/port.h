/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Guests' requests, and the port through which a thread submits them. A port serves live reads and
 * copies and checksums writes by itself, and passes everything else to the store's owner.
 *
 * The read without the owner. Only the owner thread changes the tables, but a live read looks its
 * pages up in the live map on its own thread, with no message and no waiting. It counts itself as a
 * reader of each segment, so an idle thread holds nothing up. The reader:
 *
 * 1. Enters the store's gate, and gives up if that is shut.
 * 2. Loads the volume's `generation`, and gives up if that is odd.
 * 3. Looks up each page's content, and gives up if the live map does not know it. It finds the
 *    content's location, and adds itself to that segment's count of readers.
 * 4. Sets the pages' read bits for the guard, and gives up if a write in flight may have missed
 *    them (read_bits.h).
 * 5. Loads `generation` again, and gives up if that has changed. Otherwise all the contents belong
 * to one state of the volume, and none had been released.
 * 6. Leaves the gate, reads the pages, checks their CRCs, and leaves the counts of readers.
 *
 * A reader that gives up tries again a few times, and then passes the read to the owner.
 *
 * Invariants:
 *
 * 1. `generation` is odd while the owner changes the volume's live map.
 * 2. The owner shuts the gate to move a content, or to free a run or a part of a live map. So a
 * reader never meets freed memory, and is counted in a segment before any page leaves it by a move.
 * 3. A content is released only after it has left the live map. A reader counts itself before step
 * 5, so the owner sees the count before it reuses or scrubs the page (store/segments.h).
 * 4. Only the owner uses a cursor or an unpacker.
 */

#ifndef TT_IO_PORT_H
#define TT_IO_PORT_H

#include "index/cursor.h"
#include "io/write_copies.h"
#include "index/edges.h"
#include "store/unpacker.h"
#include "util/buffers.h"

struct tt_history;
struct tt_io_path;
struct tt_volume;

enum tt_io_type {
	TT_IO_READ,
	TT_IO_WRITE,
	TT_IO_ZERO,
	/* Within the volume. Whole pages are shared, not copied. */
	TT_IO_COPY,
	TT_IO_FLUSH,
};

struct tt_io {
	enum tt_io_type type;
	bool fua;
	/* The buffers are ordinary memory, which the media cannot transfer, or a guest's own. */
	bool must_copy;
	/* A read of the past, in which what has expired gives zeros. */
	bool partial;
	/* Set by the port: a guest's live read, as opposed to the writer's read of an edge. */
	bool is_guests;
	int iovcnt;
	struct iovec *iov;
	struct tt_volume *volume;
	/* In bytes. A read or a write has at most TT_MAX_IO_SIZE. */
	uint64_t offset;
	uint64_t length;
	/* For a copy. */
	uint64_t source;
	/* For a read: TT_LIVE, or a seq that the caller keeps from expiring. */
	uint64_t at;
	/*
	 * On the port's thread or the owner's: with 0, -ENOSPC, -EIO, -EROFS for a replica or an
	 * immutable range, -ENODATA for a purged page, -ENOKEY for an encrypted one, or -EINVAL for
	 * a long copy onto itself.
	 */
	void (*done)(struct tt_io *io, int status);

	/* Set when a change enters the journal. A long trim has several, and this is the last. */
	uint64_t seq;

	STAILQ_ENTRY(tt_io) link;
	/* For a change: the store time at which it reached the owner. */
	uint64_t asked_at;
	/* For a write: its pages, and whose memory that is. NULL if the owner has to copy them. */
	uint8_t *copy;
	struct tt_write_copies *copies;
	uint32_t crcs[TT_MAX_IO_PAGES];
};

STAILQ_HEAD(tt_io_queue, tt_io);

struct tt_read;

struct tt_port {
	struct tt_io_path *path;
	struct tt_history *history;
	struct tt_media *media;
	/* Gets the request to tt_io_path_submit() on the owner thread. */
	void (*pass_on)(struct tt_port *port, struct tt_io *io);

	struct tt_read *reads;
	SLIST_HEAD(, tt_read) free_reads;
	struct tt_buffers buffers;
	/*
	 * Private copies of writes, and of reads that need one. The owner's port takes no writes,
	 * and has no memory for them.
	 */
	struct tt_write_copies copies;
	/* Only the owner's port has any. */
	struct tt_unpacker *unpackers;
	SLIST_HEAD(, tt_unpacker) free_unpackers;
	struct tt_io_queue waiting;
	bool resuming;
	uint32_t requests;
	/* Of the store's gate. */
	uint32_t lane;
};

int tt_port_init(struct tt_port *port, struct tt_io_path *path, struct tt_media *media,
		 void (*pass_on)(struct tt_port *port, struct tt_io *io));
void tt_port_fini(struct tt_port *port);

/* The pass_on() of a port that is on the owner thread. */
void tt_port_pass_here(struct tt_port *port, struct tt_io *io);

void tt_port_submit(struct tt_port *port, struct tt_io *io);

/* Only the owner's port may be given a read of the past, whose point must be kept until it ends. */
void tt_port_read(struct tt_port *port, struct tt_io *io);

/* Counts bytes as read that a guest got in another way, such as by a copy or a query. */
void tt_io_note_read(struct tt_io_path *path, struct tt_volume *volume, uint64_t offset,
		     uint64_t length);

/* The size of a buffer for all the pages that the longest request can touch. */
static inline size_t
tt_io_buffer_size(uint32_t page_size)
{
	return TT_MAX_IO_SIZE + page_size;
}

#endif
