/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Guests' requests, and the port through which a thread submits them. A port serves live reads and
 * copies and checksums writes by itself, and passes everything else to the store's owner.
 */

#ifndef TT_HISTORY_IO_H
#define TT_HISTORY_IO_H

#include "history/edges.h"
#include "history/write_copies.h"
#include "store/buffers.h"
#include "store/unpacker.h"

#define TT_LIVE UINT64_MAX

struct tt_history;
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
	/* The buffers are ordinary memory, which the media cannot transfer. */
	bool must_copy;
	/* A read of the past, in which what has expired gives zeros. */
	bool partial;
	/* Set by the port: a live read for a guest, and not one for merging. */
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
	 * On the port's thread or the owner's: with 0, -ENOSPC, -EIO, -EROFS for an immutable
	 * range, -ENODATA for a purged page, or -EINVAL for a long copy onto itself.
	 */
	void (*done)(struct tt_io *io, int status);

	/* Set when a change enters the journal. A long trim has several, and this is the last. */
	uint64_t seq;

	STAILQ_ENTRY(tt_io) link;
	/* For a write: its pages, and whose memory that is. NULL if the owner has to copy them. */
	uint8_t *copy;
	struct tt_write_copies *copies;
	uint32_t crcs[TT_MAX_IO_PAGES];
};

STAILQ_HEAD(tt_io_queue, tt_io);

struct tt_read;

struct tt_port {
	struct tt_history *history;
	struct tt_media *media;
	/* Gets the request to tt_history_submit() on the owner thread. */
	void (*pass_on)(struct tt_port *port, struct tt_io *io);

	struct tt_read *reads;
	SLIST_HEAD(, tt_read) free_reads;
	struct tt_buffers buffers;
	/* The owner's port has no memory for these. */
	struct tt_write_copies copies;
	/* Only the owner's port has any. */
	struct tt_unpacker *unpackers;
	SLIST_HEAD(, tt_unpacker) free_unpackers;
	struct tt_io_queue waiting;
	bool resuming;
	uint32_t requests;
};

int tt_port_init(struct tt_port *port, struct tt_history *history, struct tt_media *media,
		 void (*pass_on)(struct tt_port *port, struct tt_io *io));
void tt_port_fini(struct tt_port *port);

/* The pass_on() of a port that is on the owner thread. */
void tt_port_pass_here(struct tt_port *port, struct tt_io *io);

void tt_port_submit(struct tt_port *port, struct tt_io *io);

/* The same for a burst of live reads, whose cache misses can then overlap. Empties the queue. */
void tt_port_submit_reads(struct tt_port *port, struct tt_io_queue *reads);

/* Only the owner's port may be given a read of the past, whose point must be kept until it ends. */
void tt_port_read(struct tt_port *port, struct tt_io *io);

/* On the owner thread, for a live read: whether a write is about to drop what it would return. */
bool tt_io_must_await_write(const struct tt_io *io);
/* Tells the guard and the detector that a guest has got at these bytes by some other way. */
void tt_io_note_read(const struct tt_volume *volume, uint64_t offset, uint64_t length);

/* Holds the pages that the longest request can touch. */
static inline size_t
tt_io_buffer_size(uint32_t page_size)
{
	return TT_MAX_IO_SIZE + page_size;
}

#endif
