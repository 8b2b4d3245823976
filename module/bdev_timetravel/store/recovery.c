/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/recovery.h"

#include "store/segment_image.h"

/* Entries visited in order in the time of one random memory access. */
#define SEQUENTIAL_SPEED 8U
/* And bytes of a checkpoint that are loaded. */
#define LOADING_SPEED 32U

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
			tt_sparse_ensure(&store->segments.table, recovery->steps.progress);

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

/* False if the record is malformed. */
static bool
load_record(struct tt_recovery *recovery, struct tt_record record)
{
	if (record.page_count != 0) {
		return false;
	}
	switch (record.type) {
	case TT_RECORD_RUNS:
		return recovery->store->super.version == TT_FORMAT_VERSION &&
		       tt_contents_load(recovery->store, &record.body);
	case TT_RECORD_SEGMENTS:
		return tt_segments_load(recovery->store, &record.body);
	case TT_RECORD_OLDER_SEGMENTS:
		return load_older_segments(recovery, &record.body);
	default:
		return recovery->store->client->is_saved(recovery->store, record.type) &&
		       tt_store_apply(recovery->store, &record);
	}
}

/* Starts reading the piece with this index. Pieces take turns with the checkpoint's buffers. */
static bool
read_piece(struct tt_recovery *recovery, uint32_t index)
{
	struct tt_store *store = recovery->store;
	const struct tt_geometry *geometry = &store->super.geometry;

	if (tt_piece_offset(geometry, 0, index) == 0 &&
	    !claim_segment(store, TT_NEWER, recovery->next_segment)) {
		return false;
	}
	tt_transfer_start(&store->checkpoint.transfers[index % TT_PIECE_BUFFERS], &store->media,
			  TT_MEDIA_READ, tt_piece_offset(geometry, recovery->next_segment, index),
			  store->checkpoint.buffers[index % TT_PIECE_BUFFERS],
			  tt_piece_size(geometry));
	return true;
}

/* Only the last piece of a segment says where the next is. */
static bool
read_ahead(struct tt_recovery *recovery)
{
	uint64_t taken = recovery->steps.progress;

	for (; recovery->pieces_asked <
		       spdk_min(taken + TT_PIECE_BUFFERS, chosen(recovery)->pieces) &&
	       (recovery->pieces_asked == taken ||
		tt_piece_offset(&recovery->store->super.geometry, 0, recovery->pieces_asked) != 0);
	     recovery->pieces_asked++) {
		if (!read_piece(recovery, recovery->pieces_asked)) {
			return false;
		}
	}
	return true;
}

/* Puts the next piece behind what is left of the last, since a record may span them. */
static int
take_piece(struct tt_recovery *recovery)
{
	struct tt_checkpoint *checkpoint = &recovery->store->checkpoint;
	const struct tt_superblock *super = &recovery->store->super;
	uint32_t index = recovery->steps.progress, slot = index % TT_PIECE_BUFFERS;
	size_t left = tt_decoder_left(&recovery->records);
	struct tt_piece_header header;

	if (checkpoint->transfers[slot].busy) {
		return -EINPROGRESS;
	}
	recovery->piece_offset = checkpoint->transfers[slot].io.offset;
	if (left > TT_MAX_CHECKPOINT_RECORD || checkpoint->transfers[slot].status != 0 ||
	    !tt_piece_parse(checkpoint->buffers[slot], super, chosen(recovery)->id, index,
			    &header)) {
		return -EILSEQ;
	}
	if (tt_piece_offset(&super->geometry, 0, index + 1) == 0) {
		recovery->next_segment = header.next_segment;
	}
	if (left > 0) {
		memmove(checkpoint->records, recovery->records.next, left);
	}
	memcpy(checkpoint->records + left, checkpoint->buffers[slot] + TT_PIECE_HEADER_SIZE,
	       header.size - TT_PIECE_HEADER_SIZE);
	recovery->records =
		tt_decoder(checkpoint->records, left + header.size - TT_PIECE_HEADER_SIZE);
	recovery->steps.progress++;
	return -EINPROGRESS;
}

/* The progress is the number of pieces taken. */
static int
read_pieces(struct tt_recovery *recovery)
{
	struct tt_decoder rest = recovery->records;
	struct tt_record record;

	if (!read_ahead(recovery)) {
		return -EILSEQ;
	}
	for (uint64_t work = 0; tt_record_get(&rest, &record, recovery->store->super.version);
	     recovery->records = rest) {
		if (work >= recovery->store->env->slice) {
			return -EINPROGRESS;
		}
		work += 1 + tt_decoder_left(&record.body) / LOADING_SPEED;
		if (!load_record(recovery, record)) {
			return -EILSEQ;
		}
	}
	if (recovery->steps.progress < chosen(recovery)->pieces) {
		return take_piece(recovery);
	}
	return tt_decoder_left(&recovery->records) == 0 ? 0 : -EILSEQ;
}

static bool
is_reading(const struct tt_recovery *recovery)
{
	bool busy = false;

	for (uint32_t slot = 0; slot < TT_PIECE_BUFFERS; slot++) {
		busy |= recovery->store->checkpoint.transfers[slot].busy;
	}
	return busy;
}

static int
load_checkpoint(void *arg)
{
	struct tt_recovery *recovery = arg;
	int rc = recovery->checkpoint_is_damaged ? -EILSEQ : read_pieces(recovery);

	recovery->store->checkpoint.work = 0;
	if (rc != -EILSEQ) {
		return rc;
	}
	recovery->checkpoint_is_damaged = true;
	return is_reading(recovery) ?
		       -EINPROGRESS :
		       tt_fail(recovery->error, rc,
			       "its store has no sound checkpoint: the one near byte %" PRIu64
			       " is damaged or unreadable",
			       recovery->piece_offset);
}

static int
check_checkpoint(void *arg)
{
	struct tt_recovery *recovery = arg;
	int rc = recovery->store->client->after_checkpoint(recovery->store);

	if (rc == -EILSEQ) {
		recovery->checkpoint_is_damaged = true;
		return tt_fail(recovery->error, rc, "its store's checkpoint contradicts itself");
	}
	return rc;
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
		if (store->checkpoint.work >= end_work) {
			return -EINPROGRESS;
		}
		if (tt_decoder_left(&recovery->records) > 0) {
			if (!tt_record_get(&recovery->records, &record, store->super.version) ||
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

static int
finish_replay(void *arg)
{
	struct tt_recovery *recovery = arg;
	int rc = recovery->store->client->after_replay(recovery->store);

	if (rc == -EILSEQ) {
		recovery->checkpoint_is_damaged = recovery->mode == TT_LOAD_SALVAGE;
		return tt_fail(recovery->error, rc, "its store's index contradicts itself");
	}
	return rc;
}

/*
 * In a salvaged store, once a page has been taken by anything else, its whole segment was used
 * again, perhaps by frames that are lost.
 */
static bool
charge_run(struct tt_recovery *recovery, const struct tt_run *run)
{
	struct tt_store *store = recovery->store;
	struct tt_segment *segment = tt_segment_of(&store->segments, run->location);
	bool is_free = true;

	for (uint32_t index = 0; index < run->count; index += 64) {
		uint64_t held = tt_run_held(run, index);

		is_free &= tt_segments_charge(store, run->location + index, held);
		for (; store->salvaged && held != 0; held &= held - 1) {
			is_free &= !tt_survey_saw(&recovery->survey,
						  run->location + index + __builtin_ctzll(held));
		}
	}
	segment->is_reused |= !is_free;
	return is_free || store->salvaged;
}

static int
charge_contents(void *arg)
{
	struct tt_recovery *recovery = arg;
	const struct tt_run *run;

	for (uint32_t work = 0; (run = tt_contents_from(&recovery->store->contents,
							&recovery->steps.progress)) != NULL;
	     recovery->steps.progress++) {
		if (work >= recovery->store->env->slice) {
			return -EINPROGRESS;
		}
		for (; run != NULL; run = run->next) {
			work += 1 + run->count / 256;
			if (!charge_run(recovery, run)) {
				recovery->checkpoint_is_damaged = recovery->mode == TT_LOAD_SALVAGE;
				return tt_fail(recovery->error, -EILSEQ,
					       "its store's index puts a page where none can be");
			}
		}
	}
	return 0;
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
	TT_STEP(check_checkpoint),
	TT_STEP(find_end),
	TT_STEP(replay),
	TT_STEP(survey_rest),
	TT_STEP(finish_replay),
	TT_STEP(charge_contents),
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
