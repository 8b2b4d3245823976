/* SPDX-License-Identifier: BSD-3-Clause */

/* The records of a checkpoint, which had every version and every change. */

#include "format1/old_index.h"
#include "index/volume.h"
#include "records/catalog.h"
#include "records/records.h"

#define NO_VOLUME 0xffffU

static bool
load_state(struct tt_old_index *old, struct tt_decoder *in)
{
	struct tt_history *history = old->history;

	history->seq = tt_get(in, 6);
	history->next_seq = tt_get(in, 6);
	history->time = tt_get(in, 8);
	old->window_start = tt_get_point(history, in);
	old->guard_start = tt_get_point(history, in);
	old->space->records->allowance = tt_get(in, 8);
	/* The allowance of memory. */
	tt_get(in, 8);
	return history->volume_count == 0 && old->guard_start.seq <= old->window_start.seq &&
	       history->seq < history->next_seq && history->time < TT_MAX_TIME;
}

static bool
load_epoch(struct tt_old_index *old, struct tt_decoder *in)
{
	uint64_t seq = tt_get(in, 6), number = tt_get(in, 4);

	tt_old_note_epoch(old, seq, number * TT_OLD_EPOCH_SECONDS * TT_SEC);
	return number < TT_MAX_TIME / TT_SEC / TT_OLD_EPOCH_SECONDS;
}

static bool
load_volume(struct tt_old_index *old, struct tt_decoder *in)
{
	struct tt_old_volume *volume = tt_old_volume_add(
		old, tt_decode_new_volume(old->history, in, tt_get_point(old->history, in)));
	struct tt_lineage *lineage;
	uint64_t origin;

	if (volume == NULL) {
		return false;
	}
	lineage = &volume->volume->lineage;
	volume->volume->deleted = tt_get(in, 1);
	volume->sweeps = tt_get(in, 1);
	for (int kind = 0; kind < TT_OLD_WALKS; kind++) {
		volume->walk_pages[kind] = tt_get(in, 5);
	}
	volume->sweep_seq = tt_get(in, 6);
	volume->volume->forgotten_zero = tt_get(in, 6);
	tt_get_string(in, lineage->name, sizeof(lineage->name));
	tt_get_bytes(in, &lineage->uuid, sizeof(lineage->uuid));
	lineage->point = tt_get_point(old->history, in);
	origin = tt_get(in, 2);
	/* How many versions the fill had reserved memory for. */
	tt_get(in, 5);
	return origin == NO_VOLUME ||
	       (origin < TT_MAX_VOLUMES && tt_old_set_origin(volume, old->volumes[origin]));
}

static bool
load_page(struct tt_old_volume *volume, struct tt_decoder *in)
{
	uint64_t page = tt_get(in, 5);

	if (page >= tt_volume_pages(volume->volume)) {
		return false;
	}
	for (uint32_t count = tt_get(in, 1); count > 0; count--) {
		uint32_t newest = tt_old_find(volume, page, TT_MAX_SEQ);
		uint64_t stamp = tt_get(in, 8), seq = stamp >> 16;
		uint32_t content = tt_get(in, 4);

		if (seq > volume->old->history->seq ||
		    seq <= (newest != 0 ? tt_old_version(volume, newest)->seq : 0) ||
		    !tt_old_content_exists(volume->old, content)) {
			return false;
		}
		tt_old_append(volume, page,
			      (struct tt_old_version){.op = stamp % 4,
						      .guards = stamp >> 2 & 1,
						      .second = (stamp >> 3) % TT_OLD_EPOCH_SECONDS,
						      .seq = seq,
						      .content = content});
	}
	return true;
}

/* Each entry has its seq and its time as offsets from the record's. */
static bool
load_changes(struct tt_old_volume *volume, struct tt_decoder *in, bool are_guards)
{
	const struct tt_history *history = volume->old->history;
	struct tt_old_changes *changes = are_guards ? &volume->guards : &volume->changes;
	struct tt_old_change last = {.seq = 1};
	uint64_t first_seq = tt_get(in, 8), first_time = tt_get(in, 8);

	if (changes->first < changes->end) {
		last = *tt_old_change(changes, changes->end - 1);
	}
	while (tt_decoder_left(in) > 0) {
		uint64_t bits = tt_get(in, 8), seq = first_seq + (bits >> 44),
			 time = first_time + tt_get(in, 4);

		if (seq < last.seq ||
		    seq > (are_guards ? volume->old->window_start.seq : history->seq) ||
		    time < last.time || time > history->time) {
			return false;
		}
		last = (struct tt_old_change){seq, (bits >> 36) % TT_MAX_CHANGE_PAGES + 1,
					      (bits >> 42) % 4, time, bits % TT_MAX_PAGES};
		if (last.page + last.count > tt_volume_pages(volume->volume)) {
			return false;
		}
		tt_old_list_change(changes, last);
	}
	return true;
}

bool
tt_old_load(struct tt_old_index *old, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	struct tt_old_volume *volume;
	bool is_sound;

	switch (record->type) {
	case TT_OLD_CONTENTS:
		return tt_old_load_contents(old, in);
	case TT_OLD_STATE:
		return load_state(old, in);
	case TT_OLD_EPOCH:
		return load_epoch(old, in);
	case TT_OLD_VOLUME:
		return load_volume(old, in);
	case TT_OLD_VERSIONS:
		volume = tt_old_decode_volume(old, in);
		for (is_sound = volume != NULL; is_sound && tt_decoder_left(in) > 0;) {
			is_sound = load_page(volume, in);
		}
		return is_sound;
	case TT_OLD_CHANGES:
	case TT_OLD_GUARDS:
		volume = tt_old_decode_volume(old, in);
		return volume != NULL && load_changes(volume, in, record->type == TT_OLD_GUARDS);
	default:
		return false;
	}
}
