/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The owner thread's side of guests' I/O. Ports on other threads serve live reads by themselves,
 * and pass everything else on to here.
 */

#ifndef TT_IO_PATH_H
#define TT_IO_PATH_H

#include "io/idle.h"
#include "io/read_bits.h"
#include "io/writer.h"
#include "space/space.h"

/* A guest's write, trim or copy, as its record enters the journal. */
struct tt_guest_change {
	struct tt_volume *volume;
	uint64_t seq;
	/* In bytes. So many of them held data before. */
	uint64_t offset;
	uint64_t length;
	uint64_t overwritten;
	bool is_trim;
	/* For a write: the private copy of its data. */
	void *bytes;
};

struct tt_io_path {
	struct tt_history *history;
	struct tt_space *space;
	/* For the layers above. The first is called on the thread that submits the read. */
	void (*on_read)(struct tt_io_path *path, const struct tt_volume *volume, uint64_t offset,
			uint64_t length);
	void (*on_change)(struct tt_io_path *path, const struct tt_guest_change *change);

	struct tt_writer writer;
	struct tt_writes_in_flight writes_in_flight;
	/* Reads of the past, and live reads that met a change. */
	struct tt_port port;
	struct tt_io_queue reads;
	/*
	 * Those that wait for a write to be applied, or for the index. Each poll tries them again.
	 */
	struct tt_io_queue blocked_reads;

	struct tt_idle idle;
	/* Added to by any thread. */
	uint64_t requests;
};

/* The first four members must be set. After a failure it still needs tt_io_path_fini(). */
int tt_io_path_init(struct tt_io_path *path);
void tt_io_path_fini(struct tt_io_path *path);
bool tt_io_path_poll(struct tt_io_path *path);
/* Takes a request that a port passed on. */
void tt_io_path_submit(struct tt_io_path *path, struct tt_io *io);

#endif
