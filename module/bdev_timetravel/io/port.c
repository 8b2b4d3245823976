/* SPDX-License-Identifier: BSD-3-Clause */

#include "io/path.h"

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
	/* The buffer's size if it is among the port's copies, and otherwise 0. */
	size_t copy_size;
	/* If not 0, it fails with this whatever is read. */
	int status;
	bool needs_unpacker;
	SLIST_ENTRY(tt_read) link;
	struct tt_fetch fetch;
};

static bool
is_owners(const struct tt_port *port)
{
	return port == &port->path->port;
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
tt_port_init(struct tt_port *port, struct tt_io_path *path, struct tt_media *media,
	     void (*pass_on)(struct tt_port *port, struct tt_io *io))
{
	struct tt_history *history = path->history;
	struct tt_env *env = history->store.env;

	*port = (struct tt_port){
		.path = path, .history = history, .media = media, .pass_on = pass_on};
	STAILQ_INIT(&port->waiting);
	port->lane = tt_gate_lane(&history->store.gate);
	port->reads = calloc(READS, sizeof(*port->reads));
	if (!is_owners(port)) {
		port->copies.memory = env->alloc_buffer(env, TT_WRITE_COPIES_SIZE);
	}
	if (port->reads == NULL ||
	    (is_owners(port) ? make_unpackers(port) != 0 : port->copies.memory == NULL)) {
		return -ENOMEM;
	}
	for (uint32_t i = 0; i < READS; i++) {
		SLIST_INSERT_HEAD(&port->free_reads, &port->reads[i], link);
	}
	return tt_buffers_init(&port->buffers, env, BUFFERS, tt_io_buffer_size(history->page_size));
}

void
tt_port_fini(struct tt_port *port)
{
	for (uint32_t i = 0; port->unpackers != NULL && i < UNPACKERS; i++) {
		tt_unpacker_fini(&port->unpackers[i], &port->history->store);
	}
	free(port->unpackers);
	if (port->copies.memory != NULL) {
		port->history->store.env->free_buffer(port->history->store.env,
						      port->copies.memory);
	}
	tt_buffers_fini(&port->buffers);
	free(port->reads);
}

void
tt_port_pass_here(struct tt_port *port, struct tt_io *io)
{
	tt_io_path_submit(port->path, io);
}

/* Finds each page in a read's own buffers. False if it has to go through a copy. */
static bool
find_pages(const struct tt_io *io, void *pages[TT_MAX_IO_PAGES])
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
	if (read->copy_size > 0) {
		tt_write_copy_return(&read->port->copies, read->buffer, read->copy_size);
	} else if (read->buffer != NULL) {
		tt_buffers_put(&read->port->buffers, read->buffer);
	}
	if (read->fetch.unpacker != NULL) {
		SLIST_INSERT_HEAD(&read->port->free_unpackers, read->fetch.unpacker, link);
		read->fetch.unpacker = NULL;
	}
	SLIST_INSERT_HEAD(&read->port->free_reads, read, link);
}

static void
log_missing_key(struct tt_store *store, const struct tt_io *io)
{
	struct tt_error error;

	tt_history_key_error(store, &error);
	tt_log_sparingly(store->env, &store->key.log_limit, "a read of %s failed: %s",
			 io->volume->name, error.message);
}

static void
fetch_done(struct tt_fetch *fetch, int status)
{
	struct tt_read *read = SPDK_CONTAINEROF(fetch, struct tt_read, fetch);
	struct tt_port *port = read->port;
	struct tt_io *io = read->io;

	status = read->status != 0 ? read->status : status;
	if (status == -ENOKEY) {
		log_missing_key(&port->history->store, io);
	}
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

/*
 * For the guard. False if a write in flight may have missed them, or another thread than the owner
 * cannot set them. A page that was never written has nothing to guard.
 */
static bool
set_read_bits(struct tt_io_path *path, struct tt_volume *volume, const struct tt_extent *extent,
	      bool is_owner)
{
	bool is_clear = true;

	if (!__atomic_load_n(&volume->tracks_reads, __ATOMIC_RELAXED) ||
	    __atomic_load_n(&volume->replica.is_replica, __ATOMIC_RELAXED)) {
		return true;
	}
	for (uint64_t page = extent->page; page < extent->page + extent->count; page++) {
		bool is_written = tt_live_get(&volume->live, page).id != TT_LIVE_UNWRITTEN;

		if (is_written && is_owner) {
			tt_live_mark_read(volume, page);
		} else if (is_written) {
			is_clear &= tt_live_set_read_bit(&volume->live, page);
		}
		is_clear &= !tt_in_flight_may_change(&path->writes_in_flight, volume->id, page);
	}
	return is_clear;
}

static bool
add_live_page(struct tt_read *read, struct tt_live_page live, void *buffer)
{
	if (live.id >= TT_LIVE_ZEROS) {
		memset(buffer, 0, read->port->history->page_size);
		return true;
	}
	return live.id != TT_LIVE_UNKNOWN && tt_fetch_add(&read->fetch, live.id, live.crc, buffer);
}

/* Steps 1 to 5 of the read in port.h. False if it gives up. */
static bool
resolve_alone(struct tt_read *read, const struct tt_extent *extent, void *const *pages)
{
	struct tt_port *port = read->port;
	struct tt_volume *volume = read->io->volume;
	uint64_t generation;
	bool sound;

	if (!tt_gate_enter(&port->history->store.gate, port->lane)) {
		return false;
	}
	generation = __atomic_load_n(&volume->generation, __ATOMIC_ACQUIRE);
	sound = generation % 2 == 0;
	for (uint32_t i = 0; sound && i < extent->count; i++) {
		sound = add_live_page(read, tt_live_get(&volume->live, extent->page + i), pages[i]);
	}
	sound = sound && set_read_bits(port->path, volume, extent, false);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	sound = sound && !__atomic_load_n(&volume->replica.is_replica, __ATOMIC_RELAXED) &&
		__atomic_load_n(&volume->generation, __ATOMIC_RELAXED) == generation;
	tt_gate_leave(&port->history->store.gate, port->lane);
	return sound;
}

/* A replica's present is its last stamp, since it may be in the middle of a change. */
static uint64_t
seq_to_read(const struct tt_io *io)
{
	const struct tt_replica *replica = &io->volume->replica;

	return io->at == TT_LIVE && replica->is_replica ? replica->last.point.seq : io->at;
}

/* It fails as a cursor does. */
static int
add_from_index(struct tt_read *read, uint64_t page, void *buffer)
{
	const struct tt_io *io = read->io;
	struct tt_cursor cursor = {io->volume, page, seq_to_read(io), .partial = io->partial};
	struct tt_content content;
	struct tt_recipe recipe;
	int rc =
		tt_has_no_point(&io->volume->replica) ? -EIO : tt_cursor_content(&cursor, &content);

	if (rc != 0) {
		return rc;
	}
	if (cursor.seq == TT_LIVE) {
		tt_live_note_miss(io->volume, page);
	}
	if (!tt_form_has_data(content.form)) {
		memset(buffer, 0, io->volume->history->page_size);
		return content.form == TT_ZEROS || (io->partial && content.form == TT_GAP) ? 0 :
		       content.form == TT_LOST						   ? -EIO :
											     -ENODATA;
	}
	rc = tt_content_recipe(&content, &recipe);
	if (rc == 0 && recipe.slot_count > 0 && read->fetch.unpacker == NULL) {
		read->needs_unpacker = true;
		return -EINPROGRESS;
	}
	return rc != 0 ? rc : tt_fetch_add_recipe(&read->fetch, &recipe, buffer) ? 0 : -EIO;
}

/* It looks at every page even after "not yet", so that all the blocks are asked for at once. */
static bool
resolve_as_owner(struct tt_read *read, const struct tt_extent *extent, void *const *pages)
{
	struct tt_io_path *path = read->port->path;
	const struct tt_io *io = read->io;
	bool is_live = seq_to_read(io) == TT_LIVE, is_ready = true;

	for (uint32_t i = 0; i < extent->count; i++) {
		uint64_t page = extent->page + i;
		int rc;

		if (is_live &&
		    add_live_page(read, tt_live_get(&io->volume->live, page), pages[i])) {
			continue;
		}
		rc = add_from_index(read, page, pages[i]);
		is_ready &= rc != -EINPROGRESS;
		if (rc != 0 && rc != -EINPROGRESS && read->status != -ENODATA) {
			read->status = rc == -ENODATA ? rc : -EIO;
		}
	}
	/* The bits are set even if it waits, so that the next write has them, and it waits for no
	 * more. */
	if (io->is_guests && !set_read_bits(path, io->volume, extent, true) &&
	    tt_writer_missed_read(&path->writer, io->volume, extent)) {
		return false;
	}
	return is_ready;
}

static bool
resolve(struct tt_read *read, const struct tt_extent *extent, void *const *pages)
{
	read->status = 0;
	read->needs_unpacker = false;
	if ((is_owners(read->port) ? resolve_as_owner : resolve_alone)(read, extent, pages)) {
		return true;
	}
	tt_fetch_cancel(&read->fetch);
	return false;
}

/*
 * False if the port has none free. Every read of a vhost guest needs one, and the copies have room
 * for many more short reads than there are buffers.
 */
static bool
take_buffer(struct tt_read *read, const struct tt_extent *extent, void **pages)
{
	size_t size = extent->count * read->port->history->page_size;

	if (read->buffer == NULL && size <= TT_MAX_IO_SIZE) {
		read->buffer = tt_write_copy_take(&read->port->copies, size);
		read->copy_size = read->buffer != NULL ? size : 0;
	}
	if (read->buffer == NULL) {
		read->buffer = tt_buffers_get(&read->port->buffers);
	}
	for (uint64_t i = 0; read->buffer != NULL && i < extent->count; i++) {
		pages[i] = read->buffer + i * read->port->history->page_size;
	}
	return read->buffer != NULL;
}

/* A delta's reference is another version, which a guest must not see in its buffer. */
static bool
take_unpacker(struct tt_read *read, const struct tt_extent *extent, void **pages)
{
	struct tt_port *port = read->port;

	if (SLIST_EMPTY(&port->free_unpackers) || !take_buffer(read, extent, pages)) {
		return false;
	}
	read->fetch.unpacker = SLIST_FIRST(&port->free_unpackers);
	SLIST_REMOVE_HEAD(&port->free_unpackers, link);
	return true;
}

/* False if the port has no read, no buffer or no unpacker free. */
static bool
try_read(struct tt_port *port, struct tt_io *io)
{
	struct tt_history *history = port->history;
	struct tt_extent extent = tt_extent_of(io->offset, io->length, history->page_shift);
	struct tt_read *read = SLIST_FIRST(&port->free_reads);
	void *pages[TT_MAX_IO_PAGES];
	bool has_means;

	if (read == NULL) {
		return false;
	}
	SLIST_REMOVE_HEAD(&port->free_reads, link);
	read->port = port;
	read->io = io;
	read->buffer = NULL;
	read->copy_size = 0;

	read->fetch.store = &history->store;
	read->fetch.done = fetch_done;

	has_means = find_pages(io, pages) || take_buffer(read, &extent, pages);
	for (int i = 0; has_means && i < RESOLVE_TRIES; i++) {
		if (resolve(read, &extent, pages)) {
			tt_fetch_start(&read->fetch, port->media);
			return true;
		}
		if (read->needs_unpacker) {
			has_means = take_unpacker(read, &extent, pages);
		} else if (is_owners(port)) {
			break;
		}
	}
	release(read);
	if (has_means) {
		port->pass_on(port, io);
	}
	return has_means;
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
tt_io_note_read(struct tt_io_path *path, struct tt_volume *volume, uint64_t offset, uint64_t length)
{
	struct tt_extent extent = tt_extent_of(offset, length, volume->history->page_shift);

	set_read_bits(path, volume, &extent, true);
	path->on_read(path, volume, offset, length);
}

static void
count_request(struct tt_port *port)
{
	tt_idle_note_request(&port->path->idle);
	if (++port->requests % COUNTED_TOGETHER == 0) {
		__atomic_fetch_add(&port->path->requests, COUNTED_TOGETHER, __ATOMIC_RELAXED);
	}
}

/* Here rather than on the owner thread, so that the work spreads over the reactors. */
static void
copy_write(struct tt_port *port, struct tt_io *io)
{
	uint32_t page_size = port->history->page_size;

	assert(io->length <= TT_MAX_IO_SIZE);
	io->copies = &port->copies;
	io->copy = (io->offset | io->length) % page_size == 0 ?
			   tt_write_copy_take(&port->copies, io->length) :
			   NULL;
	if (io->copy == NULL) {
		return;
	}
	spdk_copy_iovs_to_buf(io->copy, io->length, io->iov, io->iovcnt);
	for (uint64_t i = 0; i < io->length / page_size; i++) {
		io->crcs[i] = tt_crc(io->copy + i * page_size, page_size);
	}
}

void
tt_port_submit(struct tt_port *port, struct tt_io *io)
{
	count_request(port);
	io->is_guests = io->type == TT_IO_READ && io->at == TT_LIVE;
	if (io->is_guests) {
		port->path->on_read(port->path, io->volume, io->offset, io->length);
		tt_port_read(port, io);
		return;
	}
	if (io->type == TT_IO_WRITE) {
		copy_write(port, io);
	}
	port->pass_on(port, io);
}
