/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/catalog.h"

#include "records/outbound_records.h"
#include "records/pin_records.h"

#include "records/records.h"
#include "records/replica_records.h"

/* Upper bounds, with their record headers. */
#define VOLUME_SIZE 432U
#define DETAIL_SIZE 112U

static void
put_info(struct tt_encoder *out, uint32_t id, const struct tt_volume_info *info)
{
	tt_put(out, id, 2);
	tt_put_string(out, info->name);
	tt_put_bytes(out, &info->uuid, sizeof(info->uuid));
	tt_put(out, info->block_size, 4);
	tt_put(out, info->size, 8);
}

struct tt_volume *
tt_decode_new_volume(struct tt_history *history, struct tt_decoder *in, struct tt_point created)
{
	uint32_t id = tt_get(in, 2);
	struct tt_volume_info info = {0};
	struct tt_error error;

	tt_get_string(in, info.name, sizeof(info.name));
	tt_get_bytes(in, &info.uuid, sizeof(info.uuid));
	info.block_size = tt_get(in, 4);
	info.size = tt_get(in, 8);
	if (in->overrun || id >= TT_VOLUME_IDS || history->volume_by_id[id] != NULL ||
	    tt_volume_check(&info, history->page_size, &error) != 0) {
		return NULL;
	}
	return tt_volume_add(history, id, &info, created);
}

void
tt_encode_new_volume(struct tt_encoder *out, uint32_t id, const struct tt_volume_info *info,
		     const struct tt_volume *source, struct tt_point at)
{
	put_info(out, id, info);
	if (source != NULL) {
		tt_put(out, source->id, 2);
		tt_put_point(out, at);
		tt_put(out, tt_volume_written_bound(source), 5);
	}
}

static bool
make_clone(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_bulk_range range = {.count = tt_volume_pages(volume), .op = TT_OP_CLONE};
	struct tt_bulk bulk = {.volume = volume,
			       .seq = volume->created.seq,
			       .time = volume->created.time,
			       .source = tt_decode_volume(volume->history, in),
			       .ranges = &range,
			       .range_count = 1};

	volume->lineage.point = tt_get_point(volume->history, in);
	bulk.at = volume->lineage.point.seq;
	if (bulk.source == NULL || bulk.source == volume || bulk.at >= bulk.seq ||
	    tt_bulk_weight(&bulk) > TT_MAX_BULK_WEIGHT) {
		return false;
	}
	memcpy(volume->lineage.name, bulk.source->name, sizeof(volume->lineage.name));
	volume->lineage.uuid = bulk.source->uuid;
	tt_shortcut_note(&bulk);
	tt_batch_add_bulk(&bulk, tt_get(in, 5));
	return true;
}

static bool
apply_add_volume(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = NULL;

	if (tt_decode_next_seq(history, in)) {
		volume = tt_decode_new_volume(history, in,
					      (struct tt_point){history->seq, history->time});
	}
	return volume != NULL && volume->id != TT_LEGACY_VOLUME &&
	       (tt_decoder_left(in) == 0 || make_clone(volume, in));
}

static bool
apply_group_clone(struct tt_history *history, struct tt_decoder *in)
{
	char name[TT_NAME_SIZE];

	if (!tt_decode_next_seq(history, in)) {
		return false;
	}
	tt_get_string(in, name, sizeof(name));
	while (tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_new_volume(
			history, in, (struct tt_point){history->seq, history->time});

		if (volume == NULL || volume->id == TT_LEGACY_VOLUME || !make_clone(volume, in)) {
			return false;
		}
		memcpy(volume->group_name, name, sizeof(name));
	}
	return true;
}

static bool
apply_set_group(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume;
	char name[TT_NAME_SIZE];

	tt_get_string(in, name, sizeof(name));
	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (strcmp(volume->group_name, name) == 0) {
			volume->group_name[0] = '\0';
		}
	}
	while (tt_decoder_left(in) > 0) {
		volume = tt_decode_volume(history, in);
		if (volume == NULL || volume->deleted) {
			return false;
		}
		memcpy(volume->group_name, name, sizeof(name));
	}
	return true;
}

static bool
apply_rename(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	char name[TT_NAME_SIZE] = "";
	struct tt_error error;

	tt_get_string(in, name, sizeof(name));
	if (volume == NULL || volume->deleted || tt_name_check("name", name, &error) != 0) {
		return false;
	}
	tt_volume_rename(volume, name);
	return true;
}

static bool
grow(struct tt_volume *volume, struct tt_point point, uint64_t size)
{
	uint32_t shift = volume->history->page_shift;

	if (size <= volume->size || size >> shift > tt_volume_most_pages(volume) ||
	    size % volume->history->page_size != 0 || volume->size_count == TT_MAX_SIZES ||
	    point.seq <= volume->sizes[volume->size_count - 1].point.seq) {
		return false;
	}
	tt_volume_set_size(volume, point, size);
	return true;
}

void
tt_encode_resize(struct tt_encoder *out, const struct tt_volume *volume, uint64_t size)
{
	tt_encode_next_seq(out, volume->history);
	tt_put(out, volume->id, 2);
	tt_put(out, size, 8);
}

/* A checkpoint's record of an earlier size has the same fields, with a seq that is not new. */
static bool
apply_size(struct tt_history *history, struct tt_decoder *in, bool is_new)
{
	struct tt_point point;
	struct tt_volume *volume;

	if (is_new && !tt_decode_next_seq(history, in)) {
		return false;
	}
	point = is_new ? (struct tt_point){history->seq, history->time} : tt_get_point(history, in);
	volume = tt_decode_volume(history, in);
	return volume != NULL && grow(volume, point, tt_get(in, 8));
}

static bool
apply_delete(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);

	if (volume == NULL || volume->deleted) {
		return false;
	}
	volume->deleted = true;
	volume->group_name[0] = '\0';
	tt_announce(history,
		    (struct tt_event){.kind = TT_EVENT_SNAPSHOT_DELETED, .volume = volume});
	tt_volume_unpin_all(volume, TT_PIN_SNAPSHOT);
	tt_volume_unpin_all(volume, TT_PIN_TRANSFER);
	tt_volume_sweep(volume, 0);
	return true;
}

void
tt_encode_attributes(struct tt_encoder *out, const struct tt_volume *volume,
		     const struct tt_attribute_change *change)
{
	tt_put(out, volume->id, 2);
	tt_put(out, change->page, 5);
	tt_put(out, change->count, 5);
	tt_put(out, change->set, 1);
	tt_put(out, change->clear, 1);
}

static bool
apply_attributes(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	struct tt_attribute_change change = {.page = tt_get(in, 5)};
	struct tt_attributes result;

	change.count = tt_get(in, 5);
	change.set = tt_get(in, 1);
	change.clear = tt_get(in, 1);
	if (volume == NULL || change.page + change.count > tt_volume_pages(volume) ||
	    (change.set | change.clear) > TT_ALL_ATTRIBUTES) {
		return false;
	}
	result = tt_attributes_changed(&volume->attributes, &change);
	history->detail_count += result.count - volume->attributes.count;
	free(volume->attributes.boundaries);
	volume->attributes = result;
	return result.count <= TT_MAX_BOUNDARIES;
}

static void
save_volume(const struct tt_volume *volume, struct tt_encoder *out)
{
	struct tt_volume_info info = {.uuid = volume->uuid,
				      .block_size = volume->block_size,
				      .size = volume->sizes[0].size};
	uint8_t *header = tt_record_begin(out);

	memcpy(info.name, volume->name, sizeof(info.name));
	tt_put_point(out, volume->created);
	put_info(out, volume->id, &info);
	tt_put(out, volume->deleted, 1);
	tt_put(out, volume->releases, 8);
	tt_put(out, volume->listed_pages, 8);
	tt_put_point(out, volume->last_change);
	tt_put(out, volume->forgotten_zero, 6);
	tt_put_string(out, volume->lineage.name);
	tt_put_bytes(out, &volume->lineage.uuid, sizeof(volume->lineage.uuid));
	tt_put_point(out, volume->lineage.point);
	tt_put_string(out, volume->group_name);
	tt_put_point(out, volume->window_start);
	tt_put_point(out, volume->guard_start);
	tt_put(out, volume->repeats, 8);
	tt_put(out, volume->data_versions, 8);
	tt_record_end(out, header, TT_RECORD_VOLUME);
}

static bool
load_volume(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_new_volume(history, in, tt_get_point(history, in));

	if (volume == NULL) {
		return false;
	}
	volume->deleted = tt_get(in, 1);
	volume->releases = tt_get(in, 8);
	volume->listed_pages = tt_get(in, 8);
	volume->last_change = tt_get_point(history, in);
	volume->forgotten_zero = tt_get(in, 6);
	tt_get_string(in, volume->lineage.name, sizeof(volume->lineage.name));
	tt_get_bytes(in, &volume->lineage.uuid, sizeof(volume->lineage.uuid));
	volume->lineage.point = tt_get_point(history, in);
	tt_get_string(in, volume->group_name, sizeof(volume->group_name));
	volume->window_start = tt_get_point(history, in);
	volume->guard_start = tt_get_point(history, in);
	volume->repeats = tt_get(in, 8);
	volume->data_versions = tt_get(in, 8);
	/* The checkpoint does not say how far a sweep had got. */
	volume->is_sweeping = true;
	volume->swept_to = volume->deleted ? TT_MAX_SEQ : volume->window_start.seq;
	volume->map->pass.wants_all = volume->deleted;
	return (volume->deleted || volume->id != TT_LEGACY_VOLUME) &&
	       volume->guard_start.seq <= volume->window_start.seq;
}

static bool
load_loan(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	struct tt_loan loan = tt_get_loan(in);

	if (volume != NULL) {
		tt_volume_lend(volume, &loan);
	}
	return volume != NULL;
}

void
tt_catalog_save(const struct tt_volume *volume, struct tt_encoder *out)
{
	const struct tt_boundary *boundaries = volume->attributes.boundaries;
	uint8_t *header;

	save_volume(volume, out);
	for (uint32_t i = 1; i < volume->size_count; i++) {
		header = tt_record_begin(out);
		tt_put_point(out, volume->sizes[i].point);
		tt_put(out, volume->id, 2);
		tt_put(out, volume->sizes[i].size, 8);
		tt_record_end(out, header, TT_RECORD_SIZE);
	}
	for (uint32_t i = 0; i + 1 < volume->attributes.count; i++) {
		struct tt_attribute_change change = {
			.page = boundaries[i].page,
			.count = boundaries[i + 1].page - boundaries[i].page,
			.set = boundaries[i].flags,
		};

		header = tt_record_begin(out);
		tt_encode_attributes(out, volume, &change);
		tt_record_end(out, header, TT_RECORD_ATTRIBUTES);
	}
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		header = tt_record_begin(out);
		tt_encode_pin(out, volume, &volume->pins.entries[i]);
		tt_record_end(out, header, TT_RECORD_PIN);
	}
	tt_replica_save(volume, out);
	tt_outbound_save(volume, out);
	/* A bulk change's own record brings back its loans. */
	for (uint32_t i = 0; i < volume->loan_count; i++) {
		if (!volume->loans[i].is_for_fill) {
			header = tt_record_begin(out);
			tt_put(out, volume->id, 2);
			tt_put_loan(out, &volume->loans[i]);
			tt_record_end(out, header, TT_RECORD_LOAN);
		}
	}
}

uint64_t
tt_catalog_bound(const struct tt_history *history)
{
	return (uint64_t)history->volume_count * VOLUME_SIZE +
	       (uint64_t)history->detail_count * DETAIL_SIZE;
}

bool
tt_catalog_apply(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;

	switch (record->type) {
	case TT_RECORD_ADD_VOLUME:
		return apply_add_volume(history, in);
	case TT_RECORD_RESIZE:
	case TT_RECORD_SIZE:
		return apply_size(history, in, record->type == TT_RECORD_RESIZE);
	case TT_RECORD_DELETE_VOLUME:
		return apply_delete(history, in);
	case TT_RECORD_GROUP_CLONE:
		return apply_group_clone(history, in);
	case TT_RECORD_SET_GROUP:
		return apply_set_group(history, in);
	case TT_RECORD_RENAME:
		return apply_rename(history, in);
	case TT_RECORD_ATTRIBUTES:
		return apply_attributes(history, in);
	case TT_RECORD_VOLUME:
		return load_volume(history, in);
	case TT_RECORD_LOAN:
		return load_loan(history, in);
	default:
		return false;
	}
}
