/* SPDX-License-Identifier: BSD-3-Clause */

#include "format1/old_index.h"
#include "index/volume.h"
#include "records/catalog.h"
#include "records/records.h"

struct tt_old_index *
tt_format1_start(struct tt_space *space, tt_shared_applier *apply_shared)
{
	struct tt_old_index *old = tt_must_alloc(sizeof(*old));

	old->space = space;
	old->history = space->history;
	old->apply_shared = apply_shared;
	tt_sparse_init(&old->contents, sizeof(struct tt_old_content), UINT64_C(1) << 32);
	tt_sparse_init(&old->ids, sizeof(uint32_t), UINT64_C(1) << 32);
	tt_pool_init(&old->versions, sizeof(struct tt_old_version));
	return old;
}

void
tt_format1_free(struct tt_old_index *old)
{
	if (old == NULL) {
		return;
	}
	for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
		tt_old_volume_free(old->volumes[id]);
	}
	tt_sparse_fini(&old->contents);
	tt_sparse_fini(&old->ids);
	tt_sparse_fini(&old->versions.nodes);
	free(old->epochs);
	free(old);
}

bool
tt_format1_is_saved(uint16_t type)
{
	return type == TT_OLD_CONTENTS || (type > TT_OLD_EXPIRE && type != TT_OLD_PURGE);
}

static bool
add_volume(struct tt_old_index *old, struct tt_decoder *in)
{
	struct tt_history *history = old->history;
	struct tt_old_volume *volume = NULL, *origin;
	struct tt_lineage *lineage;

	if (tt_decode_next_seq(history, in)) {
		volume = tt_old_volume_add(
			old, tt_decode_new_volume(history, in,
						  (struct tt_point){history->seq, history->time}));
	}
	if (volume == NULL || tt_decoder_left(in) == 0) {
		return volume != NULL;
	}
	lineage = &volume->volume->lineage;
	origin = tt_old_decode_volume(old, in);
	lineage->point = tt_get_point(history, in);
	if (!tt_old_set_origin(volume, origin)) {
		return false;
	}
	memcpy(lineage->name, origin->volume->name, sizeof(lineage->name));
	lineage->uuid = origin->volume->uuid;
	return true;
}

static bool
is_shared(uint16_t type)
{
	return type == TT_RECORD_RESIZE || type == TT_RECORD_SIZE ||
	       (type >= TT_RECORD_TICK && type <= TT_RECORD_FREE_ALERT && type != TT_OLD_PURGE);
}

/* Several of these records can remove pins. */
static bool
apply_shared(struct tt_old_index *old, struct tt_record *record)
{
	struct tt_history *history = old->history;
	const struct tt_volume *each;
	bool is_sound;

	TAILQ_FOREACH(each, &history->volumes, link) {
		old->volumes[each->id]->early_pins =
			tt_pins_seek(&each->pins, old->window_start.seq);
	}
	is_sound = old->apply_shared(&history->store, record);
	TAILQ_FOREACH(each, &history->volumes, link) {
		if (tt_pins_seek(&each->pins, old->window_start.seq) <
		    old->volumes[each->id]->early_pins) {
			tt_old_plan_sweep(old->volumes[each->id]);
		}
	}
	return is_sound;
}

static bool
apply_without_pages(struct tt_old_index *old, struct tt_record *record)
{
	switch (record->type) {
	case TT_OLD_ADD_VOLUME:
		return add_volume(old, &record->body);
	case TT_OLD_EXPIRE:
		return tt_old_apply_expire(old, &record->body);
	case TT_OLD_PURGE:
		return tt_old_apply_purge(old, &record->body);
	default:
		return is_shared(record->type) ? apply_shared(old, record) :
						 !old->is_in_journal && tt_old_load(old, record);
	}
}

static bool
apply_body(struct tt_old_index *old, struct tt_record *record)
{
	if (record->type == TT_OLD_MOVE || record->type == TT_OLD_UNPACK) {
		return true;
	}
	if (record->type == TT_OLD_PACK) {
		return tt_old_apply_pack(old, record);
	}
	if (record->type >= TT_OLD_WRITE && record->type <= TT_OLD_RANGES) {
		return tt_old_apply_change(old, record);
	}
	return record->page_count == 0 && apply_without_pages(old, record);
}

bool
tt_format1_apply(struct tt_old_index *old, struct tt_record *record)
{
	bool is_sound = tt_old_place(old, record) && apply_body(old, record);

	if (record->type >= TT_OLD_WRITE && record->type < TT_OLD_EXPIRE) {
		tt_old_note_epoch(old, old->history->seq, old->history->time);
	}
	return is_sound && tt_decoder_done(&record->body);
}
