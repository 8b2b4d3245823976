/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/recovery.h"

#include "store/content_image.h"
#include "store/segment_image.h"

/* Entries visited in order in the time of one random memory access. */
#define SEQUENTIAL_SPEED 8U

static const struct tt_checkpoint_ref *
chosen(const struct tt_recovery *recovery)
{
	return &recovery->store->super.checkpoints[recovery->slot];
}

static bool
is_new(const struct tt_recovery *recovery)
{
	return recovery->store->super.checkpoints[TT_NEWER].id == 0;
}

/* Where this poll's share of a pass over so many entries ends. */
static uint64_t
slice_end(const struct tt_recovery *recovery, uint64_t count)
{
	return spdk_min(count, recovery->steps.progress +
				       (uint64_t)recovery->store->env->slice * SEQUENTIAL_SPEED);
}

static int
make_segments(void *arg)
{
	struct tt_recovery *recovery = arg;
	struct tt_store *store = recovery->store;
	uint32_t count = store->super.geometry.end_segment;

	for (uint64_t end = slice_end(recovery, count); recovery->steps.progress < end;
	     recovery->steps.progress++) {
		struct tt_segment *segment =
			tt_table_ensure(&store->segments.table, recovery->steps.progress);

		segment->index = recovery->steps.progress;
	}
	return recovery->steps.progress < count ? -EINPROGRESS : 0;
}

static bool
claim_segment(struct tt_store *store, enum tt_checkpoint_slot slot, uint32_t index)
{
	const struct tt_geometry *geometry = &store->super.geometry;
	struct tt_segment *segment;

	if (index < geometry->first_segment || index >= geometry->end_segment) {
		return false;
	}
	segment = tt_segment(&store->segments, index);
	if (segment->state != TT_SEGMENT_UNSORTED) {
		return false;
	}
	tt_segment_set_state(store, segment, TT_SEGMENT_CHECKPOINT);
	tt_chain_add(&store->checkpoint.chains[slot], segment);
	return true;
}

static bool
load_older_segments(struct tt_recovery *recovery, struct tt_decoder *in)
{
	struct tt_store *store = recovery->store;

	if (recovery->slot == TT_OLDER || store->super.checkpoints[TT_OLDER].id == 0) {
		return true;
	}
	while (tt_decoder_left(in) > 0) {
		if (!claim_segment(store, TT_OLDER, tt_get(in, 4))) {
			return false;
		}
	}
	return true;
}

static bool
load_record(struct tt_recovery *recovery)
{
	struct tt_record record;

	if (!tt_record_get(&recovery->records, &record) || record.page_count != 0) {
		return false;
	}
	switch (record.type) {
	case TT_RECORD_CONTENTS:
		return tt_contents_load(&recovery->store->contents, &record.body);
	case TT_RECORD_SEGMENTS:
		return tt_segments_load(recovery->store, &record.body);
	case TT_RECORD_OLDER_SEGMENTS:
		return load_older_segments(recovery, &record.body);
	default:
		return recovery->store->client->is_saved(record.type) &&
		       tt_store_apply(recovery->store, &record);
	}
}

/* The progress is twice the number of pieces taken, plus one while the next is being read. */
static int
read_pieces(struct tt_recovery *recovery)
{
	struct tt_store *store = recovery->store;
	const struct tt_geometry *geometry = &store->super.geometry;
	uint8_t *buffer = store->checkpoint.buffers[0];
	uint32_t index = recovery->steps.progress / 2;
	struct tt_piece_header header;

	for (uint32_t work = 0; tt_decoder_left(&recovery->records) > 0; work += 128) {
		if (work >= 2 * store->env->slice) {
			return -EINPROGRESS;
		}
		if (!load_record(recovery)) {
			return -EILSEQ;
		}
	}
	if (index == chosen(recovery)->pieces) {
		return 0;
	}
	if (recovery->steps.progress++ % 2 == 0) {
		if (tt_piece_offset(geometry, 0, index) == 0 &&
		    !claim_segment(store, TT_NEWER, recovery->next_segment)) {
			return -EILSEQ;
		}
		tt_transfer_start(&recovery->transfer, &store->media, TT_MEDIA_READ,
				  tt_piece_offset(geometry, recovery->next_segment, index), buffer,
				  tt_piece_size(geometry));
		return -EINPROGRESS;
	}
	if (recovery->transfer.status != 0 ||
	    !tt_piece_parse(buffer, &store->super, chosen(recovery)->id, index, &header)) {
		return -EILSEQ;
	}
	if (tt_piece_offset(geometry, 0, index + 1) == 0) {
		recovery->next_segment = header.next_segment;
	}
	recovery->records =
		tt_decoder(buffer + TT_PIECE_HEADER_SIZE, header.size - TT_PIECE_HEADER_SIZE);
	return -EINPROGRESS;
}

static int
load_checkpoint(void *arg)
{
	struct tt_recovery *recovery = arg;
	int rc = recovery->transfer.busy ? -EINPROGRESS : read_pieces(recovery);

	if (rc == -EILSEQ) {
		recovery->checkpoint_is_damaged = true;
		return tt_fail(recovery->error, rc,
			       "its store has no sound checkpoint: the one near byte %" PRIu64
			       " is damaged or unreadable",
			       recovery->transfer.io.offset);
	}
	recovery->store->checkpoint.work = 0;
	return rc;
}

static int
link_contents(void *arg)
{
	struct tt_recovery *recovery = arg;
	uint32_t count = recovery->store->contents.highest;

	for (uint64_t end = spdk_min(count, recovery->steps.progress + recovery->store->env->slice);
	     recovery->steps.progress < end; recovery->steps.progress++) {
		if (!tt_content_link(recovery->store, recovery->steps.progress + 1)) {
			recovery->checkpoint_is_damaged = true;
			return tt_fail(
				recovery->error, -EILSEQ,
				"its store's index has a delta without its pack or its reference");
		}
	}
	return recovery->steps.progress < count ? -EINPROGRESS : 0;
}

static int
find_end(void *arg)
{
	struct tt_recovery *recovery = arg;
	struct tt_scan *scan = &recovery->scan;
	int rc = is_new(recovery) ? 0 : tt_scan_poll(scan, recovery->error);

	if (rc == -EINPROGRESS || recovery->mode != TT_LOAD_SALVAGE) {
		return rc;
	}
	recovery->store->salvaged = rc != 0 || recovery->limit < scan->end;
	scan->end = spdk_min(scan->end, recovery->limit);
	return 0;
}

static int
replay(void *arg)
{
	struct tt_recovery *recovery = arg;
	struct tt_store *store = recovery->store;
	uint64_t end_work = store->checkpoint.work + store->env->slice;
	struct tt_frame_header header;
	struct tt_record record;
	int rc = 0;

	while (rc == 0) {
		if (store->checkpoint.work >= end_work || store->client->catch_up(store)) {
			return -EINPROGRESS;
		}
		if (tt_decoder_left(&recovery->records) > 0) {
			if (!tt_record_get(&recovery->records, &record) ||
			    !tt_store_apply(store, &record)) {
				rc = -EILSEQ;
			}
		} else if (recovery->position >= recovery->scan.end) {
			return 0;
		} else {
			recovery->frame_position = recovery->position;
			rc = tt_scan_frame(&recovery->scan, recovery->position, &header,
					   &recovery->records);
			if (rc == 0) {
				recovery->position += tt_frame_blocks(&header);
				store->client->prefetch(store, recovery->records);
			}
			end_work--;
		}
	}
	if (rc == -EINPROGRESS) {
		return rc;
	}
	recovery->limit = recovery->frame_position;
	return tt_fail(recovery->error, rc,
		       "its store's journal cannot be replayed near byte %" PRIu64,
		       tt_frame_offset(&store->super.geometry, recovery->frame_position));
}

/* This also finds a mark behind a stretch of damage that was too long for the scan to see past. */
static int
survey_rest(void *arg)
{
	struct tt_recovery *recovery = arg;
	struct tt_survey *survey = &recovery->survey;
	int rc;

	if (recovery->mode != TT_LOAD_SALVAGE) {
		return 0;
	}
	if (recovery->steps.progress++ == 0) {
		tt_survey_start(survey, &recovery->store->super.geometry, recovery->position);
	}
	rc = tt_survey_poll(survey, &recovery->scan);
	recovery->store->salvaged |= survey->mark > recovery->position;
	return rc;
}

/*
 * If anything else has taken a content's page, its whole segment was reused, perhaps by frames that
 * are lost, and reads of it must fail. The checkpoint can reveal that too, since its locations may
 * be newer than its cut.
 */
static bool
settle_salvaged(struct tt_recovery *recovery, uint32_t id)
{
	struct tt_store *store = recovery->store;
	uint32_t location = tt_content_location(&store->contents, id);
	struct tt_segment *segment;

	if (!tt_is_referenced(tt_refcounts(&store->contents, id)) ||
	    !tt_location_is_valid(store, location)) {
		return tt_content_settle(store, id);
	}
	segment = tt_segment_of(&store->segments, location);
	segment->is_reused |= segment->state == TT_SEGMENT_CHECKPOINT ||
			      tt_bit(store->bitmaps.needed, location) ||
			      tt_survey_saw(&recovery->survey, location);
	return segment->is_reused || tt_content_settle(store, id);
}

/* From the top down, so that the lowest free ids are used first. */
static int
settle_contents(void *arg)
{
	struct tt_recovery *recovery = arg;
	uint32_t count = recovery->store->contents.highest;

	for (uint64_t end = slice_end(recovery, count); recovery->steps.progress < end;
	     recovery->steps.progress++) {
		uint32_t id = count - recovery->steps.progress;

		if (!(recovery->store->salvaged ? settle_salvaged(recovery, id) :
						  tt_content_settle(recovery->store, id))) {
			recovery->checkpoint_is_damaged = recovery->mode == TT_LOAD_SALVAGE;
			return tt_fail(recovery->error, -EILSEQ,
				       "its store's index puts a page where none can be");
		}
	}
	return recovery->steps.progress < count ? -EINPROGRESS : 0;
}

static int
sort_segments(void *arg)
{
	struct tt_recovery *recovery = arg;
	struct tt_store *store = recovery->store;
	uint32_t first = store->super.geometry.first_segment;
	uint32_t count = store->super.geometry.end_segment - first;

	for (uint64_t end = slice_end(recovery, count); recovery->steps.progress < end;
	     recovery->steps.progress++) {
		struct tt_segment *segment =
			tt_segment(&store->segments, first + recovery->steps.progress);

		if (!is_new(recovery) && segment->doubt == TT_NO_DOUBT) {
			tt_segment_set_doubt(store, segment, TT_PERHAPS_UNSAFE);
		}
		tt_segments_sort(store, segment);
	}
	return recovery->steps.progress < count ? -EINPROGRESS : 0;
}

static void
note_pieces(struct tt_store *store, enum tt_checkpoint_slot slot)
{
	const struct tt_geometry *geometry = &store->super.geometry;
	uint64_t left = (uint64_t)store->super.checkpoints[slot].pieces * tt_piece_size(geometry) /
			geometry->page_size;
	const struct tt_segment *segment;

	TAILQ_FOREACH(segment, &store->checkpoint.chains[slot].segments, link) {
		uint32_t pages = spdk_min(left, store->segments.pages_each);

		tt_pages_set_needed(store, tt_segment_start(&store->segments, segment), pages,
				    true);
		left -= pages;
	}
}

/*
 * The new load number invalidates every frame past the end, so a later recovery cannot revive one.
 */
static int
begin_load(void *arg)
{
	struct tt_recovery *recovery = arg;
	struct tt_store *store = recovery->store;
	struct tt_superblock *super = &store->super;
	struct tt_checkpoint_ref *refs = super->checkpoints;
	int rc;

	if (recovery->mode != TT_LOAD_WRITABLE) {
		tt_journal_start(&store->journal, recovery->position);
		store->replaying = false;
		store->failed = true;
		return 0;
	}
	if (recovery->steps.progress++ == 0) {
		if (recovery->slot == TT_OLDER) {
			refs[TT_NEWER] = refs[TT_OLDER];
			refs[TT_OLDER] = (struct tt_checkpoint_ref){0};
		}
		note_pieces(store, TT_NEWER);
		note_pieces(store, TT_OLDER);
		store->checkpoint.oldest_position =
			refs[refs[TT_OLDER].id != 0 ? TT_OLDER : TT_NEWER].position;
		super->load++;
		super->load_start = super->flushed = recovery->position;
		memcpy(super->owner, store->env->host, sizeof(super->owner));
		tt_journal_start(&store->journal, recovery->position);
		store->replaying = false;
		if (!is_new(recovery)) {
			tt_superblock_write(&store->super_writer, super);
		}
	}
	rc = tt_superblock_poll(&store->super_writer, &store->media);
	if (rc != 0 && rc != -EINPROGRESS) {
		return tt_fail(recovery->error, -EIO,
			       "its superblock could not be written. Check the device");
	}
	return rc;
}

static int
allocate(void *arg)
{
	struct tt_recovery *recovery = arg;

	tt_survey_init(&recovery->survey);
	if (tt_scan_init(&recovery->scan, recovery->store, recovery->position) != 0) {
		return tt_fail(recovery->error, -ENOMEM, TT_NO_BUFFERS);
	}
	return 0;
}

static int
free_buffers(void *arg)
{
	struct tt_recovery *recovery = arg;

	tt_scan_fini(&recovery->scan);
	tt_survey_fini(&recovery->survey);
	return 0;
}

static const struct tt_step g_steps[] = {
	TT_STEP_WITH_CLEAN_UP(allocate, free_buffers),
	TT_STEP(make_segments),
	TT_STEP(load_checkpoint),
	TT_STEP(link_contents),
	TT_STEP(find_end),
	TT_STEP(replay),
	TT_STEP(survey_rest),
	TT_STEP(settle_contents),
	TT_STEP(sort_segments),
	TT_STEP(begin_load),
	{0},
};

void
tt_recovery_start(struct tt_recovery *recovery, struct tt_store *store,
		  enum tt_checkpoint_slot slot, enum tt_load_mode mode, uint64_t limit,
		  struct tt_error *error)
{
	*recovery = (struct tt_recovery){.store = store,
					 .slot = slot,
					 .mode = mode,
					 .limit = limit,
					 .steps = tt_steps(g_steps, recovery),
					 .error = error};
	recovery->next_segment = chosen(recovery)->first_segment;
	recovery->position = chosen(recovery)->position;
}
