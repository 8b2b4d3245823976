/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/fetch.h"

#include "store/store.h"
#include "store/unpacker.h"

bool
tt_fetch_pin(struct tt_store *store, uint32_t content, struct tt_fetch_page *page)
{
	struct tt_content *entry = tt_content(&store->contents, content);
	struct tt_segment *segment;

	page->location = __atomic_load_n(&entry->location, __ATOMIC_ACQUIRE);
	page->crc = __atomic_load_n(&entry->crc, __ATOMIC_ACQUIRE);
	/*
	 * If the content has just been packed, the field holds a pack's id, which may name no
	 * segment.
	 */
	segment =
		tt_table_find(&store->segments.table, page->location >> store->segments.page_shift);
	if (page->location == 0 || segment == NULL) {
		return false;
	}
	page->readers = &segment->readers[__atomic_load_n(&segment->reader_side, __ATOMIC_RELAXED)];
	__atomic_fetch_add(page->readers, 1, __ATOMIC_SEQ_CST);
	if (tt_refcounts(&store->contents, content).form != TT_PACKED &&
	    __atomic_load_n(&entry->location, __ATOMIC_SEQ_CST) == page->location &&
	    __atomic_load_n(&entry->crc, __ATOMIC_RELAXED) == page->crc) {
		return true;
	}
	tt_fetch_unpin(page);
	return false;
}

void
tt_fetch_unpin(const struct tt_fetch_page *page)
{
	__atomic_fetch_sub(page->readers, 1, __ATOMIC_RELEASE);
}

bool
tt_fetch_add(struct tt_fetch *fetch, uint32_t content, void *buffer)
{
	struct tt_fetch_page *page = &fetch->pages[fetch->page_count];

	tt_content_prefetch(&fetch->store->contents, content);
	if (tt_refcounts(&fetch->store->contents, content).form == TT_PACKED) {
		if (fetch->unpacker == NULL) {
			fetch->needs_unpacker = true;
			return false;
		}
		content = tt_unpacker_add(fetch, content, buffer);
		if (content == TT_ZERO_CONTENT) {
			memset(buffer, 0, fetch->store->super.geometry.page_size);
			return true;
		}
	}
	assert(fetch->page_count < TT_MAX_IO_PAGES);
	page->buffer = buffer;
	if (!tt_fetch_pin(fetch->store, content, page)) {
		return false;
	}
	fetch->page_count++;
	return true;
}

void
tt_fetch_cancel(struct tt_fetch *fetch)
{
	while (fetch->page_count > 0) {
		tt_fetch_unpin(&fetch->pages[--fetch->page_count]);
	}
	if (fetch->unpacker != NULL) {
		tt_unpacker_cancel(fetch->unpacker);
	}
}

void
tt_fetch_report(struct tt_fetch *fetch, uint32_t location, uint32_t count, const char *what)
{
	fetch->status = -EIO;
	tt_suspects_report(fetch->store, location, count, what);
}

bool
tt_fetch_is_stale(const struct tt_store *store, uint32_t location)
{
	return store->salvaged && tt_segment_of(&store->segments, location)->is_reused;
}

static void
raw_pages_read(struct tt_fetch *fetch)
{
	uint32_t page_size = fetch->store->super.geometry.page_size;
	uint32_t arrived = fetch->status == 0 ? fetch->page_count : 0;

	for (uint32_t i = 0; i < arrived; i++) {
		const struct tt_fetch_page *page = &fetch->pages[i];

		if (tt_crc(page->buffer, page_size) != page->crc ||
		    tt_fetch_is_stale(fetch->store, page->location)) {
			tt_fetch_report(fetch, page->location, 1, "is damaged");
		}
	}
	if (fetch->unpacker != NULL) {
		tt_unpacker_run(fetch);
		return;
	}
	tt_fetch_cancel(fetch);
	fetch->done(fetch, fetch->status);
}

static void
meter(struct tt_store *store, const struct tt_media_io *io, bool starts)
{
	uint32_t page_size = store->super.geometry.page_size, pages = io->length / page_size;
	struct tt_channel *channel =
		tt_channel_of(store, tt_segment_of(&store->segments, io->offset / page_size));

	__atomic_fetch_add(&channel->queued_reads, starts ? pages : -pages, __ATOMIC_RELAXED);
	if (starts) {
		__atomic_fetch_add(&channel->reads, pages, __ATOMIC_RELAXED);
	}
}

static void
read_done(struct tt_media_io *io, int status)
{
	struct tt_fetch *fetch = io->ctx;

	if (fetch->metered) {
		meter(fetch->store, io, false);
	}
	if (status == -EAGAIN) {
		fetch->status = status;
	} else if (status != 0) {
		uint32_t page_size = fetch->store->super.geometry.page_size;

		tt_fetch_report(fetch, io->offset / page_size, io->length / page_size,
				"could not be read");
	}
	if (--fetch->pending == 0) {
		raw_pages_read(fetch);
	}
}

void
tt_fetch_start(struct tt_fetch *fetch, struct tt_media *media)
{
	uint32_t page_size = fetch->store->super.geometry.page_size;
	struct tt_media_io *io = NULL;
	uint32_t count = 0;

	fetch->media = media;
	fetch->status = 0;
	if (fetch->page_count == 0) {
		raw_pages_read(fetch);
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
	fetch->pending = count;
	fetch->metered = __atomic_load_n(&fetch->store->segments.metered, __ATOMIC_RELAXED);
	for (uint32_t i = 0; i < count; i++) {
		if (fetch->metered) {
			meter(fetch->store, &fetch->ios[i], true);
		}
		media->submit(media, &fetch->ios[i]);
	}
}
