/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

#define READS 256U
#define BUFFERS 16U
#define UNPACKERS 16U
/* So that threads seldom touch the store's count of requests. */
#define COUNTED_TOGETHER 64U
/* A write is applied in well under a microsecond, so a second look usually succeeds. */
#define RESOLVE_TRIES 4

struct tt_read {
	struct tt_port *port;
	struct tt_io *io;
	/* NULL if the pages go straight to the request's buffers. */
	uint8_t *buffer;
	bool is_purged;
	SLIST_ENTRY(tt_read) link;
	struct tt_fetch fetch;
};

static bool
is_owners(const struct tt_port *port)
{
	return port == &port->history->port;
}

static int
make_unpackers(struct tt_port *port)
{
	port->unpackers = calloc(UNPACKERS, sizeof(*port->unpackers));
	for (uint32_t i = 0; port->unpackers != NULL && i < UNPACKERS; i++) {
		if (tt_unpacker_init(&port->unpackers[i], &port->history->store, TT_MAX_IO_PAGES) !=
		    0) {
			return -ENOMEM;
		}
		SLIST_INSERT_HEAD(&port->free_unpackers, &port->unpackers[i], link);
	}
	return port->unpackers != NULL ? 0 : -ENOMEM;
}

int
tt_port_init(struct tt_port *port, struct tt_history *history, struct tt_media *media,
	     void (*pass_on)(struct tt_port *port, struct tt_io *io))
{
	*port = (struct tt_port){.history = history, .media = media, .pass_on = pass_on};
	STAILQ_INIT(&port->waiting);
	port->reads = calloc(READS, sizeof(*port->reads));
	if (port->reads == NULL || (is_owners(port) && make_unpackers(port) != 0)) {
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < READS; i++) {
		SLIST_INSERT_HEAD(&port->free_reads, &port->reads[i], link);
	}
	return tt_buffers_init(&port->buffers, history->store.env, BUFFERS,
			       tt_io_buffer_size(history->page_size));
}

void
tt_port_fini(struct tt_port *port)
{
	for (uint32_t i = 0; port->unpackers != NULL && i < UNPACKERS; i++) {
		tt_unpacker_fini(&port->unpackers[i], &port->history->store);
	}
	free(port->unpackers);
	tt_buffers_fini(&port->buffers);
	free(port->reads);
}

void
tt_port_pass_here(struct tt_port *port, struct tt_io *io)
{
	tt_history_submit(port->history, io);
}

bool
tt_io_pages(const struct tt_io *io, void *pages[TT_MAX_IO_PAGES])
{
	const struct tt_history *history = io->volume->history;
	uint32_t page_mask = history->page_size - 1;
	uint64_t left = io->length;

	if (io->must_copy || ((io->offset | io->length) & page_mask) != 0) {
		return false;
	}
	for (const struct iovec *iov = io->iov; left > 0; iov++) {
		size_t length = spdk_min(iov->iov_len, left);

		if ((length & page_mask) != 0 ||
		    ((uintptr_t)iov->iov_base & (history->store.media.alignment - 1)) != 0) {
			return false;
		}
		for (size_t at = 0; at < length; at += history->page_size) {
			*pages++ = (uint8_t *)iov->iov_base + at;
		}
		left -= length;
	}
	return true;
}

static void resume(struct tt_port *port);

static void
release(struct tt_read *read)
{
	if (read->buffer != NULL) {
		tt_buffers_put(&read->port->buffers, read->buffer);
	}
	if (read->fetch.unpacker != NULL) {
		SLIST_INSERT_HEAD(&read->port->free_unpackers, read->fetch.unpacker, link);
		read->fetch.unpacker = NULL;
	}
	SLIST_INSERT_HEAD(&read->port->free_reads, read, link);
}

static void
fetch_done(struct tt_fetch *fetch, int status)
{
	struct tt_read *read = SPDK_CONTAINEROF(fetch, struct tt_read, fetch);
	struct tt_port *port = read->port;
	struct tt_io *io = read->io;

	status = read->is_purged ? -ENODATA : status;
	if (status == 0 && read->buffer != NULL) {
		spdk_copy_buf_to_iovs(io->iov, io->iovcnt,
				      read->buffer + io->offset % port->history->page_size,
				      io->length);
	}
	release(read);
	resume(port);
	if (status == -EAGAIN) {
		port->pass_on(port, io);
	} else {
		io->done(io, status);
	}
}

/* True if all the pages belong to one state of the volume, and are safe to read. */
static bool
resolve(struct tt_read *read, const struct tt_extent *extent, void *const *pages)
{
	const struct tt_io *io = read->io;
	const struct tt_volume *volume = io->volume;
	uint64_t generation = __atomic_load_n(&volume->generation, __ATOMIC_ACQUIRE);
	bool inherits = __atomic_load_n(&volume->origin, __ATOMIC_ACQUIRE) != NULL;
	bool sound =
		io->at != TT_LIVE || (generation % 2 == 0 && (!inherits || is_owners(read->port)));

	for (uint32_t i = 0; sound && i < extent->count; i++) {
		uint32_t content =
			io->at == TT_LIVE && !inherits ?
				tt_volume_live_content(volume, extent->page + i) :
			io->partial ? tt_versions_recover(volume, extent->page + i, io->at) :
				      tt_versions_get(volume, extent->page + i, io->at).content;

		if (!tt_content_has_data(content)) {
			read->is_purged |= content != TT_ZERO_CONTENT &&
					   !(io->partial && content == TT_GAP_CONTENT);
			memset(pages[i], 0, volume->history->page_size);
		} else {
			sound = tt_fetch_add(&read->fetch, content, pages[i]);
		}
	}
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (sound && __atomic_load_n(&volume->generation, __ATOMIC_RELAXED) == generation) {
		return true;
	}
	tt_fetch_cancel(&read->fetch);
	return false;
}

/* False if the port has no read, no buffer or no unpacker free. */
static bool
try_read(struct tt_port *port, struct tt_io *io)
{
	struct tt_history *history = port->history;
	struct tt_extent extent = tt_extent_of(io->offset, io->length, history->page_shift);
	struct tt_read *read = SLIST_FIRST(&port->free_reads);
	void *pages[TT_MAX_IO_PAGES];
	uint8_t *buffer = NULL;

	if (read == NULL) {
		return false;
	}
	if (!tt_io_pages(io, pages)) {
		buffer = tt_buffers_get(&port->buffers);
		if (buffer == NULL) {
			return false;
		}
		for (uint64_t i = 0; i < extent.count; i++) {
			pages[i] = buffer + i * history->page_size;
		}
	}
	SLIST_REMOVE_HEAD(&port->free_reads, link);
	read->port = port;
	read->io = io;
	read->buffer = buffer;
	read->is_purged = false;
	read->fetch.store = &history->store;
	read->fetch.done = fetch_done;
	read->fetch.needs_unpacker = false;

	for (int i = 0; i < RESOLVE_TRIES; i++) {
		if (resolve(read, &extent, pages)) {
			tt_fetch_start(&read->fetch, port->media);
			return true;
		}
		if (read->fetch.needs_unpacker && read->fetch.unpacker == NULL && is_owners(port)) {
			read->fetch.unpacker = SLIST_FIRST(&port->free_unpackers);
			if (read->fetch.unpacker == NULL) {
				release(read);
				return false;
			}
			SLIST_REMOVE_HEAD(&port->free_unpackers, link);
		}
	}
	release(read);
	port->pass_on(port, io);
	return true;
}

/* A read of zeros ends at once and comes back here, so the flag keeps this from recursing. */
static void
resume(struct tt_port *port)
{
	struct tt_io *io;

	if (port->resuming) {
		return;
	}
	port->resuming = true;
	while ((io = STAILQ_FIRST(&port->waiting)) != NULL) {
		STAILQ_REMOVE_HEAD(&port->waiting, link);
		if (!try_read(port, io)) {
			STAILQ_INSERT_HEAD(&port->waiting, io, link);
			break;
		}
	}
	port->resuming = false;
}

void
tt_port_read(struct tt_port *port, struct tt_io *io)
{
	assert(io->length > 0 && io->length <= TT_MAX_IO_SIZE);
	if (!STAILQ_EMPTY(&port->waiting) || !try_read(port, io)) {
		STAILQ_INSERT_TAIL(&port->waiting, io, link);
	}
}

void
tt_io_note_read(const struct tt_volume *volume, uint64_t offset, uint64_t length)
{
	const struct tt_history *history = volume->history;
	uint64_t last = (offset + length - 1) >> history->page_shift;

	if (__atomic_load_n(&history->marks_reads, __ATOMIC_RELAXED)) {
		for (uint64_t page = offset >> history->page_shift; page <= last; page++) {
			tt_volume_mark_read(volume, page);
		}
	}
	if (__atomic_load_n(&history->detects, __ATOMIC_RELAXED)) {
		tt_detector_note_read(volume->detector, offset, length,
				      __atomic_load_n(&history->coarse_now, __ATOMIC_RELAXED));
	}
}

static void
count_request(struct tt_port *port)
{
	tt_idle_note_request(&port->history->packer.idle);
	if (++port->requests % COUNTED_TOGETHER == 0) {
		__atomic_fetch_add(&port->history->sanitizer.requests, COUNTED_TOGETHER,
				   __ATOMIC_RELAXED);
	}
}

void
tt_port_submit(struct tt_port *port, struct tt_io *io)
{
	struct tt_history *history = port->history;
	void *pages[TT_MAX_IO_PAGES];

	count_request(port);
	if (io->type == TT_IO_READ && io->at == TT_LIVE) {
		tt_io_note_read(io->volume, io->offset, io->length);
		tt_port_read(port, io);
		return;
	}
	assert(io->type != TT_IO_WRITE || io->length <= TT_MAX_IO_SIZE);
	if (io->type == TT_IO_WRITE && tt_io_pages(io, pages)) {
		for (uint64_t i = 0; i < io->length >> history->page_shift; i++) {
			io->crcs[i] = tt_crc(pages[i], history->page_size);
		}
	}
	port->pass_on(port, io);
}

void
tt_port_submit_reads(struct tt_port *port, struct tt_io_queue *reads)
{
	const struct tt_history *history = port->history;
	struct tt_io *first = STAILQ_FIRST(reads), *io, *next;

	STAILQ_INIT(reads);
	for (io = first; io != NULL; io = STAILQ_NEXT(io, link)) {
		__builtin_prefetch(
			tt_table_find(&io->volume->pages, io->offset >> history->page_shift));
	}
	for (io = first; io != NULL; io = STAILQ_NEXT(io, link)) {
		tt_content_prefetch(
			&history->store.contents,
			tt_volume_live_content(io->volume, io->offset >> history->page_shift));
	}
	for (io = first; io != NULL; io = STAILQ_NEXT(io, link)) {
		count_request(port);
		tt_io_note_read(io->volume, io->offset, io->length);
	}
	for (io = first; io != NULL; io = next) {
		next = STAILQ_NEXT(io, link);
		tt_port_read(port, io);
	}
}
