/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/fetch.h"

#include "store/store.h"

/* A guest can read a damaged page as often as it likes, and must not flood the log. */
#define LOGGED_ERRORS 16U

static uint32_t *
readers_of(const struct tt_fetch *fetch, uint32_t location)
{
	return &tt_segment_of(&fetch->store->segments, location)->readers;
}

bool
tt_fetch_add(struct tt_fetch *fetch, uint32_t content, void *buffer)
{
	struct tt_content *entry = tt_content(&fetch->store->contents, content);
	uint32_t location = __atomic_load_n(&entry->location, __ATOMIC_ACQUIRE);

	if (location == 0) {
		return false;
	}
	assert(fetch->page_count < TT_MAX_IO_PAGES);
	__atomic_fetch_add(readers_of(fetch, location), 1, __ATOMIC_SEQ_CST);
	fetch->pages[fetch->page_count++] = (struct tt_fetch_page){
		.buffer = buffer,
		.location = location,
		.crc = __atomic_load_n(&entry->crc, __ATOMIC_RELAXED),
	};
	return __atomic_load_n(&entry->location, __ATOMIC_SEQ_CST) == location;
}

void
tt_fetch_cancel(struct tt_fetch *fetch)
{
	for (uint32_t i = 0; i < fetch->page_count; i++) {
		__atomic_fetch_sub(readers_of(fetch, fetch->pages[i].location), 1,
				   __ATOMIC_RELEASE);
	}
	fetch->page_count = 0;
}

static void
report(struct tt_fetch *fetch, uint64_t offset, const char *what)
{
	struct tt_store *store = fetch->store;

	fetch->status = -EIO;
	if (__atomic_fetch_add(&store->read_errors, 1, __ATOMIC_RELAXED) < LOGGED_ERRORS) {
		tt_log(store->env, SPDK_LOG_ERROR, "the page at byte %" PRIu64 " of the base %s",
		       offset, what);
	}
}

static void
read_done(struct tt_media_io *io, int status)
{
	struct tt_fetch *fetch = io->ctx;
	uint32_t page_size = fetch->store->super.geometry.page_size;

	if (status != 0) {
		report(fetch, io->offset, "could not be read");
	}
	if (--fetch->pending > 0) {
		return;
	}
	for (uint32_t i = 0; i < fetch->page_count && fetch->status == 0; i++) {
		const struct tt_fetch_page *page = &fetch->pages[i];

		if (tt_crc(page->buffer, page_size) != page->crc) {
			report(fetch, (uint64_t)page->location * page_size, "is damaged");
		}
	}
	tt_fetch_cancel(fetch);
	fetch->done(fetch, fetch->status);
}

void
tt_fetch_start(struct tt_fetch *fetch, struct tt_media *media)
{
	uint32_t page_size = fetch->store->super.geometry.page_size;
	struct tt_media_io *io = NULL;
	uint32_t count = 0;

	if (fetch->page_count == 0) {
		fetch->done(fetch, 0);
		return;
	}
	for (uint32_t i = 0; i < fetch->page_count; i++) {
		uint64_t offset = (uint64_t)fetch->pages[i].location * page_size;

		if (io == NULL || offset != io->offset + io->length) {
			io = &fetch->ios[count++];
			*io = (struct tt_media_io){
				.op = TT_MEDIA_READ,
				.iov = &fetch->iov[i],
				.offset = offset,
				.done = read_done,
				.ctx = fetch,
			};
		}
		tt_media_io_extend(io, fetch->pages[i].buffer, page_size);
	}
	fetch->status = 0;
	fetch->pending = count;
	for (uint32_t i = 0; i < count; i++) {
		media->submit(media, &fetch->ios[i]);
	}
}
