/* SPDX-License-Identifier: BSD-3-Clause */

#include "io/path.h"

/* A read of the past costs about this many random memory accesses a page. */
#define READ_WORK 2U

/* The owner's port has nobody to pass a read on to, so the read waits for the next poll. */
static void
block_read(struct tt_port *port, struct tt_io *io)
{
	STAILQ_INSERT_TAIL(&port->path->blocked_reads, io, link);
}

int
tt_io_path_init(struct tt_io_path *path)
{
	int rc = tt_writer_init(path);

	STAILQ_INIT(&path->reads);
	STAILQ_INIT(&path->blocked_reads);
	return rc != 0 ? rc :
			 tt_port_init(&path->port, path, &path->history->store.media, block_read);
}

void
tt_io_path_fini(struct tt_io_path *path)
{
	tt_port_fini(&path->port);
	tt_writer_fini(&path->writer);
}

void
tt_io_path_submit(struct tt_io_path *path, struct tt_io *io)
{
	if (io->type == TT_IO_READ) {
		STAILQ_INSERT_TAIL(&path->reads, io, link);
	} else {
		io->asked_at = path->history->now;
		tt_writer_submit(&path->writer, io);
	}
}

static bool
poll_reads(struct tt_io_path *path)
{
	const struct tt_history *history = path->history;
	uint64_t work = 0;
	struct tt_io *io;

	/*
	 * Blocked reads go first, since their read bits must be set again before the next write is
	 * admitted.
	 */
	STAILQ_CONCAT(&path->blocked_reads, &path->reads);
	STAILQ_CONCAT(&path->reads, &path->blocked_reads);
	while (work < history->store.env->slice && (io = STAILQ_FIRST(&path->reads)) != NULL) {
		STAILQ_REMOVE_HEAD(&path->reads, link);
		work += READ_WORK * (1 + (io->length >> history->page_shift));
		tt_port_read(&path->port, io);
	}
	return work > 0;
}

/* Not if they wait for the work that would hold back, or soon would. */
static bool
should_guests_go_first(const struct tt_io_path *path)
{
	return tt_idle_is_in_burst(&path->idle, path->history->now) &&
	       !tt_writer_is_waiting(&path->writer) && !path->space->retention.is_short &&
	       path->history->unsealed.in_memory < path->space->capacity.most_recent / 2;
}

bool
tt_io_path_poll(struct tt_io_path *path)
{
	bool progress = poll_reads(path);

	progress |= tt_writer_poll(path);
	tt_idle_update(&path->idle, path->history->now, !TAILQ_EMPTY(&path->writer.claims));
	path->history->store.guests_go_first = should_guests_go_first(path);
	return progress;
}
