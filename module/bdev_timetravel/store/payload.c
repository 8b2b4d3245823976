/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

#define MAX_WRITE_SIZE (256 * TT_KIB)

void
tt_payload_init(struct tt_payload *payload)
{
	SLIST_INIT(&payload->free);
	for (uint32_t i = 0; i < TT_PAGE_WRITES; i++) {
		SLIST_INSERT_HEAD(&payload->free, &payload->writes[i], link);
	}
	payload->free_count = TT_PAGE_WRITES;
}

static struct tt_channel *
channel_of(struct tt_store *store, const struct tt_page_write *write)
{
	return tt_channel_of(store, tt_segment_of(&store->segments, write->location));
}

static void
submit(struct tt_store *store, struct tt_page_write *write)
{
	write->io.offset = (uint64_t)write->location * store->super.geometry.page_size;
	write->sent_time = store->now;
	channel_of(store, write)->queued_writes += write->page_count;
	store->media.submit(&store->media, &write->io);
}

/* Nothing in the frame has been acknowledged, so it can be changed and written again in place. */
static bool
retry_elsewhere(struct tt_store *store, struct tt_page_write *write)
{
	uint64_t location = tt_segments_allocate_retry(store, write->location, write->page_count);

	if (location == 0) {
		return false;
	}
	tt_log_sparingly(store->env, &store->journal.payload.log_limit,
			 "a write at byte %" PRIu64 " of the base failed, and is retried elsewhere",
			 write->io.offset);
	for (uint32_t i = 0; i < write->page_count; i++) {
		struct tt_placement placement =
			tt_placement_get(write->placements[i], TT_PLACEMENT_SIZE);
		struct tt_encoder out = tt_encoder(write->placements[i], TT_PLACEMENT_SIZE);

		tt_segments_release(store, placement.location);
		placement.location = location + i;
		tt_placement_put(&out, placement);
	}
	write->frame->amended = true;
	write->location = location;
	write->retried = true;
	submit(store, write);
	return true;
}

static void
note_cost(struct tt_store *store, const struct tt_page_write *write)
{
	uint64_t time = tt_store_clock(store) - write->sent_time;
	uint64_t usual = write->page_count * store->costs.each[TT_COST_WRITE] / 1000;

	if (write->location % store->segments.pages_each == 0 &&
	    tt_segment_of(&store->segments, write->location)->erases > 1) {
		tt_costs_note(&store->costs, TT_COST_ERASE, tt_sub_or_zero(time, usual), 1);
	} else {
		tt_costs_note(&store->costs, TT_COST_WRITE, time, write->page_count);
	}
}

static void
write_done(struct tt_media_io *io, int status)
{
	struct tt_page_write *write = SPDK_CONTAINEROF(io, struct tt_page_write, io);
	struct tt_store *store = io->ctx;
	struct tt_payload *payload = &store->journal.payload;

	channel_of(store, write)->queued_writes -= write->page_count;
	if (status != 0 && !store->failed) {
		if (!write->retried && retry_elsewhere(store, write)) {
			return;
		}
		tt_store_fail(store, "a write failed, and could not be made elsewhere");
	}
	if (status == 0) {
		note_cost(store, write);
	}
	write->frame->page_writes--;
	SLIST_INSERT_HEAD(&payload->free, write, link);
	payload->free_count++;
}

void
tt_payload_send(struct tt_store *store)
{
	struct tt_page_write *write = store->journal.payload.open;

	if (write != NULL) {
		store->journal.payload.open = NULL;
		submit(store, write);
	}
}

static struct tt_page_write *
open_write(struct tt_store *store, struct tt_frame *frame, uint64_t location)
{
	struct tt_payload *payload = &store->journal.payload;
	struct tt_page_write *write = SLIST_FIRST(&payload->free);

	SLIST_REMOVE_HEAD(&payload->free, link);
	payload->free_count--;
	payload->open = write;
	write->io = (struct tt_media_io){
		.op = TT_MEDIA_WRITE,
		.iov = write->iov,
		.done = write_done,
		.ctx = store,
	};
	write->frame = frame;
	write->location = location;
	write->page_count = 0;
	write->retried = false;
	frame->page_writes++;
	return write;
}

void
tt_payload_add(struct tt_store *store, struct tt_frame *frame, void *page, uint64_t location,
	       uint8_t *placement)
{
	struct tt_page_write *write = store->journal.payload.open;

	/* A write stays within a segment, so that its retry fits in one. */
	if (write == NULL || location != write->location + write->page_count ||
	    location % store->segments.pages_each == 0 || write->page_count == TT_PAGES_PER_WRITE ||
	    write->io.length >= MAX_WRITE_SIZE) {
		tt_payload_send(store);
		write = open_write(store, frame, location);
	}
	write->placements[write->page_count++] = placement;
	tt_media_io_extend(&write->io, page, store->super.geometry.page_size);
}
