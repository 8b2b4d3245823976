/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

#define WRITES 256U
#define BUFFERS 32U

static const uint8_t g_zeros[TT_MAX_PAGE_SIZE];

enum stage {
	/* Finds the pages of the next step: all of a write, or a stretch of a trim. */
	STAGE_CLAIM,
	STAGE_ORDER,
	STAGE_READ_EDGES,
	STAGE_MERGE,
};

struct edge_read {
	struct tt_io io;
	struct iovec iov;
	struct tt_write *write;
};

struct tt_write {
	struct tt_history *history;
	struct tt_io *io;
	enum stage stage;
	int status;
	/* In the free list, or in one of the queues. */
	TAILQ_ENTRY(tt_write) link;

	/* The bytes of this step, the pages claimed for them, and those of them that change. */
	uint64_t offset;
	uint64_t length;
	struct tt_extent claim;
	struct tt_extent extent;
	TAILQ_ENTRY(tt_write) claim_link;
	struct tt_write *blocker;
	bool blocks_others;

	struct tt_commit commit;
	struct tt_flush flush;
	uint8_t *buffer;
	uint32_t reads_left;
	void *pages[TT_MAX_IO_PAGES];
	struct edge_read reads[TT_EDGES];
};

int
tt_writer_init(struct tt_history *history)
{
	struct tt_writer *writer = &history->writer;

	STAILQ_INIT(&writer->incoming);
	STAILQ_INIT(&writer->held);
	TAILQ_INIT(&writer->free);
	TAILQ_INIT(&writer->claims);
	TAILQ_INIT(&writer->runnable);
	TAILQ_INIT(&writer->needing_buffer);
	TAILQ_INIT(&writer->ready);
	writer->writes = calloc(WRITES, sizeof(*writer->writes));
	if (writer->writes == NULL) {
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < WRITES; i++) {
		writer->writes[i].history = history;
		TAILQ_INSERT_TAIL(&writer->free, &writer->writes[i], link);
	}
	return tt_buffers_init(&writer->buffers, history->store.env, BUFFERS,
			       tt_io_buffer_size(history->page_size));
}

void
tt_writer_fini(struct tt_writer *writer)
{
	tt_buffers_fini(&writer->buffers);
	free(writer->writes);
}

static void
schedule(struct tt_write *write, enum stage stage)
{
	write->stage = stage;
	TAILQ_INSERT_TAIL(&write->history->writer.runnable, write, link);
}

static void
complete(struct tt_write *write, int status)
{
	struct tt_writer *writer = &write->history->writer;
	struct tt_io *io = write->io;

	if (io->type == TT_IO_WRITE && status == 0) {
		writer->host_bytes += io->length;
	}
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

/* Ends a step, whether it was committed, had nothing to change, or failed. */
static void
release(struct tt_write *write)
{
	struct tt_writer *writer = &write->history->writer;
	struct tt_write *other;

	for (other = write; write->blocks_others && other != NULL;
	     other = TAILQ_NEXT(other, claim_link)) {
		if (other->blocker == write) {
			other->blocker = NULL;
			schedule(other, STAGE_ORDER);
		}
	}
	TAILQ_REMOVE(&writer->claims, write, claim_link);
	writer->merging -= has_edges(write);

	if (write->buffer != NULL) {
		other = TAILQ_FIRST(&writer->needing_buffer);
		if (other == NULL) {
			tt_buffers_put(&writer->buffers, write->buffer);
		} else {
			TAILQ_REMOVE(&writer->needing_buffer, other, link);
			other->buffer = write->buffer;
			schedule(other, STAGE_READ_EDGES);
		}
		write->buffer = NULL;
	}

	write->offset += write->length;
	if (write->status == 0 && write->offset < write->io->offset + write->io->length) {
		schedule(write, STAGE_CLAIM);
	} else {
		finish(write);
	}
}

static void
fail(struct tt_write *write, int status)
{
	write->status = status;
	release(write);
}

/* A long trim leaps over what was never written. It keeps its end, so that a short one is whole. */
static void
skip_unwritten(struct tt_write *write, uint64_t end)
{
	const struct tt_table *pages = &write->io->volume->pages;
	uint32_t shift = write->history->page_shift;

	for (uint32_t i = 0; i < TT_MAX_ZERO_PAGES; i++) {
		uint64_t page = write->offset >> shift;

		if (tt_table_find(pages, page) != NULL ||
		    tt_table_skip(pages, page) << shift >= end) {
			return;
		}
		write->offset = tt_table_skip(pages, page) << shift;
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
		end = spdk_min(end, ((write->offset >> shift) + TT_MAX_ZERO_PAGES) << shift);
	}
	write->length = end - write->offset;
	write->extent = write->claim = tt_extent_of(write->offset, write->length, shift);
	write->blocks_others = false;
	TAILQ_INSERT_TAIL(&history->writer.claims, write, claim_link);
	history->writer.merging += has_edges(write);
}

/* False if it has to wait for an earlier change. */
static bool
is_in_order(struct tt_write *write)
{
	const struct tt_extent *mine = &write->claim;
	struct tt_write *other = write;

	while (write->history->writer.merging > 0 &&
	       (other = TAILQ_PREV(other, tt_write_list, claim_link)) != NULL) {
		if (other->io->volume == write->io->volume &&
		    (has_edges(write) || has_edges(other)) &&
		    other->claim.page < mine->page + mine->count &&
		    mine->page < other->claim.page + other->claim.count) {
			write->blocker = other;
			other->blocks_others = true;
			return false;
		}
	}
	return true;
}

static uint32_t
pages_to_zero(const struct tt_write *write)
{
	uint32_t count = 0;

	for (uint64_t i = 0; i < write->extent.count; i++) {
		count += tt_volume_live_content(write->io->volume, write->extent.page + i) != 0;
	}
	return count;
}

static void
make_ready(struct tt_write *write)
{
	if (write->io->type == TT_IO_ZERO && pages_to_zero(write) == 0) {
		release(write);
	} else {
		TAILQ_INSERT_TAIL(&write->history->writer.ready, write, link);
	}
}

/* A write is merged in a copy of all its pages; a trim needs only the two edges. */
static uint8_t *
edge_buffer(const struct tt_write *write, int edge)
{
	uint64_t last = write->io->type == TT_IO_WRITE ? write->claim.count - 1 : 1;

	return write->buffer + (edge == TT_HEAD ? 0 : last * write->history->page_size);
}

static void
edge_read_done(struct tt_io *io, int status)
{
	struct tt_write *write = SPDK_CONTAINEROF(io, struct edge_read, io)->write;

	if (status != 0) {
		write->status = status;
	}
	if (--write->reads_left == 0) {
		schedule(write, STAGE_MERGE);
	}
}

static void
read_edges(struct tt_write *write)
{
	struct tt_history *history = write->history;

	write->reads_left = tt_extent_edge_count(&write->claim);
	if (write->reads_left == 0) {
		schedule(write, STAGE_MERGE);
	}
	for (int edge = 0; edge < TT_EDGES; edge++) {
		struct edge_read *read = &write->reads[edge];

		if (!write->claim.edges[edge]) {
			continue;
		}
		read->write = write;
		read->iov = (struct iovec){edge_buffer(write, edge), history->page_size};
		read->io = (struct tt_io){
			.type = TT_IO_READ,
			.iov = &read->iov,
			.iovcnt = 1,
			.volume = write->io->volume,
			.offset = tt_extent_edge_page(&write->claim, edge) << history->page_shift,
			.length = history->page_size,
			.at = TT_LIVE,
			.done = edge_read_done,
		};
		tt_port_read(&history->port, &read->io);
	}
}

static void
merge(struct tt_write *write)
{
	uint32_t page_size = write->history->page_size;
	struct tt_io *io = write->io;

	if (io->type == TT_IO_ZERO) {
		struct tt_merge edges = {
			.current = {edge_buffer(write, TT_HEAD), edge_buffer(write, TT_TAIL)},
			.source = {g_zeros, g_zeros},
		};

		tt_edges_merge(&edges, &write->extent, write->offset, write->length, page_size);
		memcpy(write->pages, edges.pages, sizeof(edges.pages));
		memcpy(io->crcs, edges.crcs, sizeof(edges.crcs));
		return;
	}
	spdk_copy_iovs_to_buf(write->buffer + io->offset % page_size, io->length, io->iov,
			      io->iovcnt);
	for (uint64_t i = 0; i < write->extent.count; i++) {
		write->pages[i] = write->buffer + i * page_size;
		io->crcs[i] = tt_crc(write->pages[i], page_size);
	}
	write->extent.edges[TT_HEAD] = write->extent.edges[TT_TAIL] = false;
}

/* Buffers are taken only in order, so whoever holds one never waits for someone without. */
static void
get_pages(struct tt_write *write)
{
	struct tt_writer *writer = &write->history->writer;

	if (write->io->type == TT_IO_ZERO ? !has_edges(write) :
					    tt_io_pages(write->io, write->pages)) {
		make_ready(write);
		return;
	}
	write->buffer = tt_buffers_get(&writer->buffers);
	if (write->buffer == NULL) {
		TAILQ_INSERT_TAIL(&writer->needing_buffer, write, link);
	} else {
		read_edges(write);
	}
}

/* Returns about how many random memory accesses the step was worth. */
static uint32_t
run(struct tt_write *write)
{
	uint32_t work = write->io->type == TT_IO_ZERO ? 32 : 1;

	switch (write->stage) {
	case STAGE_CLAIM:
		claim(write);
		/* fall through */
	case STAGE_ORDER:
		if (is_in_order(write)) {
			get_pages(write);
		}
		return work;
	case STAGE_READ_EDGES:
		read_edges(write);
		return work;
	default:
		if (write->status != 0) {
			release(write);
			return work;
		}
		work += write->length / 1024;
		merge(write);
		make_ready(write);
		return work;
	}
}

static void
commit_done(struct tt_commit *commit, int status)
{
	struct tt_write *write = SPDK_CONTAINEROF(commit, struct tt_write, commit);
	struct tt_capacity *capacity = &write->history->capacity;

	capacity->pending_pages -= commit->page_count;
	capacity->pending_versions -= commit->work;
	write->status = status;
	release(write);
}

static bool
append(struct tt_write *write)
{
	struct tt_history *history = write->history;
	struct tt_volume *volume = write->io->volume;
	struct tt_commit *commit = &write->commit;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	tt_encode_change(&out, volume, &write->extent);
	tt_commit_set_body(commit, body, &out);
	if (!tt_record_try_append(history, commit)) {
		return false;
	}
	write->io->seq = history->next_seq - 1;
	history->capacity.pending_pages += commit->page_count;
	history->capacity.pending_versions += commit->work;
	tt_cleaner_charge(&history->store.cleaner, commit->page_count);
	if (commit->type == TT_RECORD_WRITE) {
		/* Now, so that the next write's admission counts their memory. */
		for (int edge = 0; edge < TT_EDGES; edge++) {
			__builtin_prefetch(tt_volume_ensure(
				volume, &volume->pages, tt_extent_edge_page(&write->extent, edge)));
		}
	}
	return true;
}

/* False if it has to wait for room. */
static bool
admit(struct tt_write *write)
{
	struct tt_writer *writer = &write->history->writer;
	bool is_trim = write->io->type == TT_IO_ZERO;
	enum tt_verdict verdict = TT_REFUSE;
	bool failed = write->history->store.failed;

	write->commit = (struct tt_commit){
		.type = is_trim ? TT_RECORD_ZERO : TT_RECORD_WRITE,
		.page_count = is_trim ? tt_extent_edge_count(&write->extent) : write->extent.count,
		.pages = write->pages,
		.crcs = write->io->crcs,
		.stream = TT_STREAM_GUEST,
		.work = write->extent.count,
		.done = commit_done,
	};
	if (!failed) {
		verdict = tt_capacity_admit(write->io->volume, write->commit.page_count,
					    is_trim ? pages_to_zero(write) : write->extent.count,
					    is_trim);
	}
	if (verdict == TT_WAIT || (verdict == TT_ADMIT && !append(write))) {
		return false;
	}
	TAILQ_REMOVE(&writer->ready, write, link);
	if (verdict == TT_REFUSE) {
		fail(write, failed ? -EIO : -ENOSPC);
	}
	return true;
}

static void
take_incoming(struct tt_history *history)
{
	struct tt_writer *writer = &history->writer;
	const struct tt_volume *held = tt_tasks_held_volume(&history->tasks);
	struct tt_write *write;
	struct tt_io *io;

	if (held == NULL && !STAILQ_EMPTY(&writer->held)) {
		STAILQ_CONCAT(&writer->held, &writer->incoming);
		STAILQ_CONCAT(&writer->incoming, &writer->held);
	}
	while ((io = STAILQ_FIRST(&writer->incoming)) != NULL &&
	       (write = TAILQ_FIRST(&writer->free)) != NULL) {
		STAILQ_REMOVE_HEAD(&writer->incoming, link);
		if (io->volume == held) {
			STAILQ_INSERT_TAIL(&writer->held, io, link);
			continue;
		}
		TAILQ_REMOVE(&writer->free, write, link);
		write->io = io;
		write->offset = io->offset;
		write->status = 0;
		io->volume->writes++;
		if (io->type == TT_IO_FLUSH) {
			finish(write);
		} else if (history->store.failed) {
			complete(write, -EIO);
		} else {
			schedule(write, STAGE_CLAIM);
		}
	}
}

bool
tt_writer_poll(struct tt_history *history)
{
	struct tt_writer *writer = &history->writer;
	uint32_t budget = history->store.env->slice, work = 0, admitted = 0;
	struct tt_write *write;

	take_incoming(history);
	while (work < budget && (write = TAILQ_FIRST(&writer->runnable)) != NULL) {
		TAILQ_REMOVE(&writer->runnable, write, link);
		work += run(write);
	}
	history->capacity.starved = false;
	while (admitted < budget && (write = TAILQ_FIRST(&writer->ready)) != NULL) {
		uint32_t pages = write->extent.count;

		if (!admit(write)) {
			break;
		}
		admitted += spdk_max(pages, 1U);
	}
	return work + admitted > 0;
}
