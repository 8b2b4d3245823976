/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/scan.h"

#include "store/store.h"

#define WINDOW_BLOCKS 256U
#define PAGES_SIZE (256 * TT_KIB)
#define MAX_PLACEMENTS (TT_FRAME_SIZE / TT_FORMAT1_PLACEMENT_SIZE)

int
tt_scan_init(struct tt_scan *scan, struct tt_store *store, uint64_t start)
{
	struct tt_env *env = store->env;

	*scan = (struct tt_scan){
		.store = store,
		.position = start,
		.end = start,
		.mark = store->super.flushed,
		.window = env->alloc_buffer(env, (size_t)WINDOW_BLOCKS * TT_BLOCK_SIZE),
		.pages = env->alloc_buffer(env, PAGES_SIZE),
		.placements = calloc(MAX_PLACEMENTS, sizeof(struct tt_placement)),
	};
	return scan->window != NULL && scan->pages != NULL && scan->placements != NULL ? 0 :
											 -ENOMEM;
}

void
tt_scan_fini(struct tt_scan *scan)
{
	if (scan->store != NULL) {
		scan->store->env->free_buffer(scan->store->env, scan->window);
		scan->store->env->free_buffer(scan->store->env, scan->pages);
		free(scan->placements);
		scan->store = NULL;
	}
}

int
tt_scan_frame(struct tt_scan *scan, uint64_t position, struct tt_frame_header *header,
	      struct tt_decoder *records)
{
	struct tt_store *store = scan->store;
	const struct tt_geometry *geometry = &store->super.geometry;
	const uint8_t *frame;

	if (scan->window_read.busy) {
		return -EINPROGRESS;
	}
	if (scan->window_read.status != 0) {
		uint32_t blocks = scan->window_blocks;

		scan->window_read.status = 0;
		scan->window_blocks = 0;
		if (blocks <= TT_FRAME_BLOCKS) {
			return -EIO;
		}
		scan->careful_until = scan->window_position + blocks;
	}
	/* A window that reaches the end of the ring stops one block short of the next lap. */
	if (position < scan->window_position ||
	    position + TT_FRAME_BLOCKS > scan->window_position + scan->window_blocks) {
		uint32_t left = geometry->journal_blocks - 1 - position % tt_ring_blocks(geometry);

		scan->window_position = position;
		scan->window_blocks = spdk_min(
			left, position < scan->careful_until ? TT_FRAME_BLOCKS : WINDOW_BLOCKS);
		tt_transfer_start(&scan->window_read, &store->media, TT_MEDIA_READ,
				  tt_frame_offset(geometry, position), scan->window,
				  (uint64_t)scan->window_blocks * TT_BLOCK_SIZE);
		return -EINPROGRESS;
	}
	frame = scan->window + (position - scan->window_position) * TT_BLOCK_SIZE;
	if (!tt_frame_parse(frame, &store->super, position, header)) {
		return -EILSEQ;
	}
	*records = tt_frame_records(frame, header);
	return 0;
}

/*
 * A frame that was flushed is marked by one that is at most a tail further on. Looking twice as far
 * also sees past a long stretch of damage.
 */
static int
find_frames(struct tt_scan *scan)
{
	uint64_t reach = (uint64_t)2 * tt_tail_blocks(&scan->store->super.geometry);
	struct tt_frame_header header;
	struct tt_decoder records;

	while (scan->position < scan->end + reach) {
		int rc = tt_scan_frame(scan, scan->position, &header, &records);

		if (rc == -EILSEQ) {
			scan->stage = TT_SCAN_LOOKING_AHEAD;
			scan->position++;
			if (tt_frame_was_begun(&scan->store->super, scan->position - 1, &header)) {
				scan->tail_end = scan->position;
			}
			continue;
		}
		if (rc != 0) {
			return rc;
		}
		scan->mark = spdk_max(scan->mark, header.flushed);
		scan->tail_end = scan->position += tt_frame_blocks(&header);
		if (scan->stage == TT_SCAN_FOLLOWING) {
			scan->end = scan->position;
		}
	}
	if (scan->mark > scan->end) {
		scan->position = scan->end;
		return -EILSEQ;
	}
	scan->stage = TT_SCAN_CHECKING_PAGES;
	scan->position = scan->mark;
	return -EINPROGRESS;
}

static int
collect_placements(struct tt_scan *scan)
{
	struct tt_frame_header header;
	struct tt_decoder records;
	struct tt_record record;
	int rc = tt_scan_frame(scan, scan->position, &header, &records);

	if (rc != 0) {
		return rc;
	}
	scan->placement_count = scan->checked = 0;
	while (tt_decoder_left(&records) > 0) {
		if (!tt_record_get(&records, &record, scan->store->super.version)) {
			return -EILSEQ;
		}
		for (uint32_t i = 0; i < record.page_count; i++) {
			struct tt_placement placement = tt_record_placement(&record, i);

			if (!tt_location_is_valid(scan->store, placement.location)) {
				return -EILSEQ;
			}
			scan->placements[scan->placement_count++] = placement;
		}
	}
	scan->frame_blocks = tt_frame_blocks(&header);
	return 0;
}

static void
read_pages(struct tt_scan *scan)
{
	const struct tt_placement *next = &scan->placements[scan->checked];
	uint64_t page_size = scan->store->super.geometry.page_size;
	uint32_t most = spdk_min(scan->placement_count - scan->checked, PAGES_SIZE / page_size);

	while (scan->reading < most &&
	       next[scan->reading].location == next->location + scan->reading) {
		scan->reading++;
	}
	tt_transfer_start(&scan->page_read, &scan->store->media, TT_MEDIA_READ,
			  next->location * page_size, scan->pages, scan->reading * page_size);
}

static bool
pages_match(struct tt_scan *scan)
{
	size_t page_size = scan->store->super.geometry.page_size;

	for (uint32_t i = 0; i < scan->reading; i++) {
		if (tt_crc(scan->pages + i * page_size, page_size) !=
		    scan->placements[scan->checked++].crc) {
			return false;
		}
	}
	scan->reading = 0;
	return true;
}

static int
check_pages(struct tt_scan *scan)
{
	if (scan->page_read.busy) {
		return -EINPROGRESS;
	}
	/* A failed read proves nothing about the write, so it must not shorten the journal. */
	if (scan->page_read.status != 0) {
		return -EIO;
	}
	if (!pages_match(scan)) {
		scan->end = scan->position;
		return 0;
	}
	while (scan->checked == scan->placement_count) {
		int rc;

		scan->position += scan->frame_blocks;
		scan->frame_blocks = 0;
		if (scan->position >= scan->end) {
			return 0;
		}
		rc = collect_placements(scan);
		if (rc != 0) {
			return rc;
		}
	}
	read_pages(scan);
	return -EINPROGRESS;
}

int
tt_scan_poll(struct tt_scan *scan, struct tt_error *error)
{
	int rc = scan->stage == TT_SCAN_CHECKING_PAGES ? check_pages(scan) : find_frames(scan);

	if (rc == 0 || rc == -EINPROGRESS) {
		return rc;
	}
	scan->end = spdk_min(scan->end, scan->position);
	return tt_fail(error, rc, "its store's journal is %s near byte %" PRIu64,
		       rc == -EIO ? "unreadable" : "damaged",
		       tt_frame_offset(&scan->store->super.geometry, scan->position));
}
