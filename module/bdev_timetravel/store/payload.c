/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/store.h"

#define MAX_RUN_SIZE (256 * TT_KIB)

void
tt_payload_init(struct tt_payload *payload)
{
	SLIST_INIT(&payload->free);
	for (uint32_t i = 0; i < TT_RUNS; i++) {
		SLIST_INSERT_HEAD(&payload->free, &payload->runs[i], link);
	}
	payload->free_count = TT_RUNS;
}

static struct tt_channel *
channel_of(struct tt_store *store, const struct tt_run *run)
{
	return tt_channel_of(store, tt_segment_of(&store->segments, run->location));
}

static void
submit(struct tt_store *store, struct tt_run *run)
{
	run->io.offset = (uint64_t)run->location * store->super.geometry.page_size;
	run->sent_time = store->now;
	channel_of(store, run)->queued_writes += run->page_count;
	store->media.submit(&store->media, &run->io);
}

/* Nothing in the frame has been acknowledged, so it can be changed and written again in place. */
static bool
retry_elsewhere(struct tt_store *store, struct tt_run *run)
{
	uint32_t location = tt_segments_allocate_retry(store, run->location, run->page_count);

	if (location == 0) {
		return false;
	}
	tt_log_sparingly(store->env, &store->journal.payload.log_limit,
			 "a write at byte %" PRIu64 " of the base failed, and is retried elsewhere",
			 run->io.offset);
	for (uint32_t i = 0; i < run->page_count; i++) {
		struct tt_placement placement = tt_placement_get(run->placements[i], 0);
		struct tt_encoder out = tt_encoder(run->placements[i], TT_PLACEMENT_SIZE);

		tt_segments_release(store, placement.location);
		placement.location = location + i;
		tt_placement_put(&out, placement);
	}
	run->frame->amended = true;
	run->location = location;
	run->retried = true;
	submit(store, run);
	return true;
}

static void
note_cost(struct tt_store *store, const struct tt_run *run)
{
	uint64_t time = tt_store_clock(store) - run->sent_time;
	uint64_t usual = run->page_count * store->costs.each[TT_COST_WRITE] / 1000;

	if (run->location % store->segments.pages_each == 0 &&
	    tt_segment_of(&store->segments, run->location)->erases > 1) {
		tt_costs_note(&store->costs, TT_COST_ERASE, tt_sub_or_zero(time, usual), 1);
	} else {
		tt_costs_note(&store->costs, TT_COST_WRITE, time, run->page_count);
	}
}

static void
run_done(struct tt_media_io *io, int status)
{
	struct tt_run *run = SPDK_CONTAINEROF(io, struct tt_run, io);
	struct tt_store *store = io->ctx;
	struct tt_payload *payload = &store->journal.payload;

	channel_of(store, run)->queued_writes -= run->page_count;
	if (status != 0 && !store->failed) {
		if (!run->retried && retry_elsewhere(store, run)) {
			return;
		}
		tt_store_fail(store, "a write failed, and could not be made elsewhere");
	}
	if (status == 0) {
		note_cost(store, run);
	}
	run->frame->runs--;
	SLIST_INSERT_HEAD(&payload->free, run, link);
	payload->free_count++;
}

void
tt_payload_send(struct tt_store *store)
{
	struct tt_run *run = store->journal.payload.open;

	if (run != NULL) {
		store->journal.payload.open = NULL;
		submit(store, run);
	}
}

static struct tt_run *
open_run(struct tt_store *store, struct tt_frame *frame, uint32_t location)
{
	struct tt_payload *payload = &store->journal.payload;
	struct tt_run *run = SLIST_FIRST(&payload->free);

	SLIST_REMOVE_HEAD(&payload->free, link);
	payload->free_count--;
	payload->open = run;
	run->io = (struct tt_media_io){
		.op = TT_MEDIA_WRITE,
		.iov = run->iov,
		.done = run_done,
		.ctx = store,
	};
	run->frame = frame;
	run->location = location;
	run->page_count = 0;
	run->retried = false;
	frame->runs++;
	return run;
}

void
tt_payload_add(struct tt_store *store, struct tt_frame *frame, void *page, uint32_t location,
	       uint8_t *placement)
{
	struct tt_run *run = store->journal.payload.open;

	/* A run stays within a segment, so that its retry fits in one. */
	if (run == NULL || location != run->location + run->page_count ||
	    location % store->segments.pages_each == 0 || run->page_count == TT_RUN_PAGES ||
	    run->io.length >= MAX_RUN_SIZE) {
		tt_payload_send(store);
		run = open_run(store, frame, location);
	}
	run->placements[run->page_count++] = placement;
	tt_media_io_extend(&run->io, page, store->super.geometry.page_size);
}
