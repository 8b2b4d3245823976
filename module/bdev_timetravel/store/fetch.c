/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/fetch.h"

#include "store/store.h"
#include "store/unpacker.h"

bool
tt_fetch_pin(struct tt_store *store, uint64_t id, uint32_t crc, struct tt_fetch_page *page)
{
	uint32_t index;
	const struct tt_run *run = tt_contents_find(&store->contents, id, &index);
	struct tt_segment *segment;

	if (run == NULL) {
		return false;
	}
	page->location = run->location + index;
	page->crc = crc;
	page->status = 0;
	segment = tt_segment_of(&store->segments, page->location);
	page->readers = &segment->readers[__atomic_load_n(&segment->reader_side, __ATOMIC_RELAXED)];
	__atomic_fetch_add(page->readers, 1, __ATOMIC_SEQ_CST);
	return true;
}

void
tt_fetch_unpin(const struct tt_fetch_page *page)
{
	__atomic_fetch_sub(page->readers, 1, __ATOMIC_RELEASE);
}

bool
tt_fetch_add(struct tt_fetch *fetch, uint64_t id, uint32_t crc, void *buffer)
{
	struct tt_fetch_page *page = &fetch->pages[fetch->page_count];

	assert(fetch->page_count < TT_MAX_IO_PAGES);
	page->buffer = buffer;
	if (!tt_fetch_pin(fetch->store, id, crc, page)) {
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
tt_fetch_report(struct tt_fetch *fetch, uint64_t location, uint32_t count, const char *what)
{
	fetch->status = -EIO;
	tt_suspects_report(fetch->store, location, count, what);
}

bool
tt_fetch_is_stale(const struct tt_store *store, uint64_t location)
{
	return store->salvaged && tt_segment_of(&store->segments, location)->is_reused;
}

static void
raw_pages_read(struct tt_fetch *fetch)
{
	uint32_t page_size = fetch->store->super.geometry.page_size;
	for (uint32_t i = 0; i < fetch->page_count && fetch->status != -EAGAIN; i++) {
		struct tt_fetch_page *page = &fetch->pages[i];

		if (page->status == 0 && (tt_crc(page->buffer, page_size) != page->crc ||
					  tt_fetch_is_stale(fetch->store, page->location))) {
			page->status = -EILSEQ;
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

		for (uint64_t i = 0; i < io->length / page_size; i++) {
			fetch->pages[io->iov - fetch->iov + i].status = -EIO;
		}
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

		if (io == NULL || fetch->one_by_one || offset != io->offset + io->length) {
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
