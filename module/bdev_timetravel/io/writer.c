/* SPDX-License-Identifier: BSD-3-Clause */

#include "io/write.h"

#define WRITES 256U
#define BUFFERS 32U

int
tt_writer_init(struct tt_io_path *path)
{
	struct tt_writer *writer = &path->writer;

	STAILQ_INIT(&writer->incoming);
	STAILQ_INIT(&writer->held);
	STAILQ_INIT(&writer->over_quota);
	TAILQ_INIT(&writer->free);
	TAILQ_INIT(&writer->claims);
	TAILQ_INIT(&writer->runnable);
	TAILQ_INIT(&writer->needing_buffer);
	TAILQ_INIT(&writer->needing_index);
	TAILQ_INIT(&writer->ready);
	writer->writes = calloc(WRITES, sizeof(*writer->writes));
	if (writer->writes == NULL) {
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < WRITES; i++) {
		writer->writes[i].path = path;
		writer->writes[i].history = path->history;
		TAILQ_INSERT_TAIL(&writer->free, &writer->writes[i], link);
	}
	return tt_buffers_init(&writer->buffers, path->history->store.env, BUFFERS,
			       tt_io_buffer_size(path->history->page_size));
}

void
tt_writer_fini(struct tt_writer *writer)
{
	tt_buffers_fini(&writer->buffers);
	free(writer->writes);
}

static void
complete(struct tt_write *write, int status)
{
	struct tt_writer *writer = &write->path->writer;
	struct tt_io *io = write->io;

	if (io->type == TT_IO_WRITE && status == 0) {
		writer->host_bytes += io->length;
	}
	if (io->type == TT_IO_WRITE && io->copy != NULL) {
		tt_write_copy_return(io->copies, io->copy, io->length);
	}
	tt_quota_release(write->path->space, io->volume, write->quota_pages);
	io->volume->writes--;
	TAILQ_INSERT_HEAD(&writer->free, write, link);
	io->done(io, status);
}

static void
flush_done(struct tt_flush *flush, int status)
{
	complete(SPDK_CONTAINEROF(flush, struct tt_write, flush), status);
}

static void
finish(struct tt_write *write)
{
	if (write->status == 0 && (write->io->fua || write->io->type == TT_IO_FLUSH)) {
		write->flush.done = flush_done;
		tt_journal_flush(&write->history->store, &write->flush);
	} else {
		complete(write, write->status);
	}
}

static bool
has_edges(const struct tt_write *write)
{
	return tt_extent_edge_count(&write->claim) > 0;
}

static bool
needs_order(const struct tt_write *write)
{
	return write->type != TT_RECORD_WRITE || has_edges(write);
}

void
tt_write_end_step(struct tt_write *write)
{
	struct tt_writer *writer = &write->path->writer;
	struct tt_write *other;

	for (other = write; write->blocks_others && other != NULL;
	     other = TAILQ_NEXT(other, claim_link)) {
		if (other->blocker == write) {
			other->blocker = NULL;
			tt_write_schedule(other, TT_WRITE_ORDER);
		}
	}
	TAILQ_REMOVE(&writer->claims, write, claim_link);
	writer->merging -= needs_order(write);

	if (write->buffer != NULL) {
		other = TAILQ_FIRST(&writer->needing_buffer);
		if (other == NULL) {
			tt_buffers_put(&writer->buffers, write->buffer);
		} else {
			TAILQ_REMOVE(&writer->needing_buffer, other, link);
			other->buffer = write->buffer;
			tt_write_schedule(other, TT_WRITE_READ_EDGES);
		}
		write->buffer = NULL;
	}

	write->offset += write->length;
	if (write->status == 0 && write->offset < write->io->offset + write->io->length) {
		tt_write_schedule(write, TT_WRITE_CLAIM);
	} else {
		finish(write);
	}
}

void
tt_write_fail(struct tt_write *write, int status)
{
	write->status = status;
	tt_write_end_step(write);
}

static uint64_t
step_end(const struct tt_write *write)
{
	uint32_t shift = write->history->page_shift;

	return write->type == TT_RECORD_WRITE ?
		       write->offset + TT_MAX_IO_SIZE :
		       ((write->offset >> shift) + TT_MAX_LISTED_PAGES) << shift;
}

/*
 * A long trim leaps over what was never written. One that fits in a step stays whole, and atomic.
 */
static void
skip_unwritten(struct tt_write *write, uint64_t end)
{
	uint32_t shift = write->history->page_shift;
	struct tt_cursor cursor = {write->io->volume, write->offset >> shift, .seq = 0};

	if (end > step_end(write) && tt_cursor_skip(&cursor) == 0) {
		write->offset =
			spdk_max(write->offset, spdk_min(cursor.page, (end - 1) >> shift) << shift);
	}
}

static void
claim(struct tt_write *write)
{
	struct tt_history *history = write->history;
	uint64_t end = write->io->offset + write->io->length;
	uint32_t shift = history->page_shift;

	if (write->io->type == TT_IO_ZERO) {
		skip_unwritten(write, end);
	}
	end = spdk_min(end, step_end(write));
	write->length = end - write->offset;
	write->extent = write->claim = tt_extent_of(write->offset, write->length, shift);
	/* Otherwise a guest could read a copy, and so leave the original unguarded. */
	if (write->io->type == TT_IO_COPY) {
		tt_io_note_read(write->path, write->io->volume, tt_write_source(write),
				write->length);
	}
	write->blocks_others = false;
	tt_live_prefetch(&write->io->volume->live, write->extent.page);
	TAILQ_INSERT_TAIL(&write->path->writer.claims, write, claim_link);
	write->path->writer.merging += needs_order(write);
}

/* Whether the first changes a page that the second changes, or copies. */
static bool
disturbs(const struct tt_write *one, const struct tt_write *other)
{
	const struct tt_extent *changed = &one->claim;
	uint64_t page = other->claim.page,
		 source = other->io->type == TT_IO_COPY && other->type != TT_RECORD_WRITE ?
				  tt_write_source(other) >> other->history->page_shift :
				  page;

	return (page < changed->page + changed->count &&
		changed->page < page + other->claim.count) ||
	       (source < changed->page + changed->count &&
		changed->page < source + other->claim.count);
}

/* False if it has to wait for an earlier change. */
static bool
is_in_order(struct tt_write *write)
{
	struct tt_write *other = write;

	while (write->path->writer.merging > 0 &&
	       (other = TAILQ_PREV(other, tt_write_list, claim_link)) != NULL) {
		if (other->io->volume == write->io->volume &&
		    (needs_order(write) || needs_order(other)) &&
		    (disturbs(write, other) || disturbs(other, write))) {
			write->blocker = other;
			other->blocks_others = true;
			return false;
		}
	}
	return true;
}

static void
list_changes(struct tt_write *write)
{
	struct tt_writer *writer = &write->path->writer;
	int rc = tt_write_list_changes(write);

	write->stage = TT_WRITE_LIST;
	if (rc == -EINPROGRESS) {
		TAILQ_INSERT_TAIL(&writer->needing_index, write, link);
	} else if (rc != 0 || (write->io->type == TT_IO_ZERO && write->changing_count == 0)) {
		tt_write_fail(write, rc != 0 ? -EIO : 0);
	} else {
		TAILQ_INSERT_TAIL(&writer->ready, write, link);
	}
}

static void
make_ready(struct tt_write *write)
{
	if (write->type == TT_RECORD_WRITE) {
		TAILQ_INSERT_TAIL(&write->path->writer.ready, write, link);
		return;
	}
	memset(write->changing, 0, sizeof(write->changing));
	write->changing_count = 0;
	write->next_page = write->extent.page;
	list_changes(write);
}

/* Buffers are taken only in order, so whoever holds one never waits for someone without. */
static void
get_pages(struct tt_write *write)
{
	struct tt_writer *writer = &write->path->writer;
	const struct tt_io *io = write->io;
	bool is_copied = io->type == TT_IO_WRITE && io->copy != NULL;

	for (uint64_t i = 0; is_copied && i < write->extent.count; i++) {
		write->pages[i] = io->copy + (i << write->history->page_shift);
	}
	if (is_copied || (write->type != TT_RECORD_WRITE && !has_edges(write))) {
		make_ready(write);
		return;
	}
	write->buffer = tt_buffers_get(&writer->buffers);
	if (write->buffer == NULL) {
		TAILQ_INSERT_TAIL(&writer->needing_buffer, write, link);
	} else {
		tt_stage_read_edges(write);
	}
}

/* Returns about how many random memory accesses the step was worth. */
static uint32_t
run(struct tt_write *write)
{
	uint32_t work = write->type == TT_RECORD_WRITE ?
				1 :
				32 + spdk_min(write->io->length >> write->history->page_shift,
					      TT_MAX_LISTED_PAGES);

	switch (write->stage) {
	case TT_WRITE_CLAIM:
		claim(write);
		/* fall through */
	case TT_WRITE_ORDER:
		if (is_in_order(write)) {
			get_pages(write);
		}
		return work;
	case TT_WRITE_READ_EDGES:
		tt_stage_read_edges(write);
		return work;
	case TT_WRITE_READ_SOURCE:
		tt_stage_read_source(write);
		return work;
	case TT_WRITE_LIST:
		list_changes(write);
		return 1;
	default:
		if (write->status != 0) {
			tt_write_end_step(write);
			return work;
		}
		work += write->length / 1024;
		tt_stage_merge(write);
		make_ready(write);
		return work;
	}
}

static uint16_t
record_type(const struct tt_io *io)
{
	bool is_aligned =
		(io->offset | io->source | io->length) % io->volume->history->page_size == 0;

	return io->type == TT_IO_ZERO || (io->type == TT_IO_COPY && is_aligned) ?
		       TT_RECORD_VERSIONS :
		       TT_RECORD_WRITE;
}

static int
check(const struct tt_write *write)
{
	const struct tt_io *io = write->io;
	struct tt_extent extent = tt_extent_of(io->offset, io->length, write->history->page_shift);

	if (write->history->store.failed) {
		return -EIO;
	}
	if (io->volume->replica.is_replica ||
	    tt_attributes_any(&io->volume->attributes, extent.page, extent.count, TT_IMMUTABLE)) {
		return -EROFS;
	}
	/* A later step would read what an earlier one wrote. */
	if (io->type == TT_IO_COPY && io->offset + io->length > step_end(write) &&
	    io->offset > io->source && io->offset < io->source + io->length) {
		return -EINVAL;
	}
	return 0;
}

/* At most. A trim of whole pages is the way back below a quota, so it needs none. */
static uint64_t
quota_pages(const struct tt_io *io)
{
	struct tt_extent extent =
		tt_extent_of(io->offset, io->length, io->volume->history->page_shift);

	if (io->type == TT_IO_ZERO || io->type == TT_IO_FLUSH) {
		return io->type == TT_IO_ZERO ? tt_extent_edge_count(&extent) : 0;
	}
	return record_type(io) == TT_RECORD_WRITE ?
		       extent.count :
		       1 + tt_index_pages_for(io->volume->history,
					      extent.count * (1 + TT_RESERVED_ROLLBACKS));
}

/* False if it must wait for its quota. */
static bool
begin(struct tt_write *write, struct tt_io *io)
{
	enum tt_verdict verdict;

	write->io = io;
	write->offset = io->offset;
	write->type = record_type(io);
	write->status = io->type == TT_IO_FLUSH ? 0 : check(write);
	write->quota_pages = write->status == 0 ? quota_pages(io) : 0;
	verdict = tt_quota_admit(write->path->space, io->volume, write->quota_pages, io->asked_at);
	if (verdict == TT_WAIT) {
		return false;
	}
	if (verdict != TT_ADMIT) {
		write->quota_pages = 0;
		write->status = verdict == TT_REFUSE ? -ENOSPC : -EIO;
	}
	TAILQ_REMOVE(&write->path->writer.free, write, link);
	io->volume->writes++;
	if (io->type == TT_IO_FLUSH || write->status != 0) {
		finish(write);
	} else {
		tt_write_schedule(write, TT_WRITE_CLAIM);
	}
	return true;
}

static void
put_first(struct tt_io_queue *queue, struct tt_io_queue *first)
{
	STAILQ_CONCAT(first, queue);
	STAILQ_CONCAT(queue, first);
}

static void
take_incoming(struct tt_io_path *path)
{
	struct tt_writer *writer = &path->writer;
	const struct tt_volume *held = writer->held_volume;
	struct tt_write *write;
	struct tt_io *io;

	put_first(&writer->incoming, &writer->over_quota);
	if (held == NULL) {
		put_first(&writer->incoming, &writer->held);
	}
	while ((io = STAILQ_FIRST(&writer->incoming)) != NULL &&
	       (write = TAILQ_FIRST(&writer->free)) != NULL) {
		STAILQ_REMOVE_HEAD(&writer->incoming, link);
		if (io->volume == held || io->volume->is_held) {
			STAILQ_INSERT_TAIL(&writer->held, io, link);
		} else if (!begin(write, io)) {
			STAILQ_INSERT_TAIL(&writer->over_quota, io, link);
		}
	}
}

bool
tt_writer_poll(struct tt_io_path *path)
{
	struct tt_writer *writer = &path->writer;
	uint32_t budget = path->history->store.env->slice, work = 0, admitted = 0;
	struct tt_write *write;

	take_incoming(path);
	TAILQ_CONCAT(&writer->runnable, &writer->needing_index, link);
	while (work < budget && (write = TAILQ_FIRST(&writer->runnable)) != NULL) {
		TAILQ_REMOVE(&writer->runnable, write, link);
		work += run(write);
	}
	path->space->capacity.starved = false;
	while (admitted < budget && (write = TAILQ_FIRST(&writer->ready)) != NULL) {
		uint32_t pages = write->extent.count;

		if (!tt_write_admit(write)) {
			break;
		}
		admitted += spdk_max(pages, 1U);
	}
	return work + admitted > 0;
}
