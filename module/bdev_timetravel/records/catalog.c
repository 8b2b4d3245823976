/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/catalog.h"

#include "records/records.h"

#define NO_VOLUME 0xffffU
/* Upper bounds, with their record headers. */
#define VOLUME_SIZE 320U
#define DETAIL_SIZE 96U

static void
put_info(struct tt_encoder *out, uint32_t id, const struct tt_volume_info *info)
{
	tt_put(out, id, 2);
	tt_put_string(out, info->name);
	tt_put_bytes(out, &info->uuid, sizeof(info->uuid));
	tt_put(out, info->block_size, 4);
	tt_put(out, info->size, 8);
}

/* NULL if what follows describes no new volume. */
static struct tt_volume *
add_volume(struct tt_history *history, struct tt_decoder *in, struct tt_point created)
{
	uint32_t id = tt_get(in, 2);
	struct tt_volume_info info = {0};
	struct tt_error error;

	tt_get_string(in, info.name, sizeof(info.name));
	tt_get_bytes(in, &info.uuid, sizeof(info.uuid));
	info.block_size = tt_get(in, 4);
	info.size = tt_get(in, 8);
	if (in->overrun || id >= TT_MAX_VOLUMES || history->volume_by_id[id] != NULL ||
	    tt_volume_check(&info, history->page_size, &error) != 0) {
		return NULL;
	}
	return tt_volume_add(history, id, &info, created);
}

void
tt_encode_add_volume(struct tt_encoder *out, const struct tt_history *history, uint32_t id,
		     const struct tt_volume_info *info, const struct tt_volume *source,
		     struct tt_point at)
{
	tt_encode_next_seq(out, history);
	put_info(out, id, info);
	if (source != NULL) {
		tt_put(out, source->id, 2);
		tt_put_point(out, at);
	}
}

static bool
can_be_origin(const struct tt_volume *origin, const struct tt_volume *clone)
{
	return origin != NULL && origin != clone && origin->pins.count < TT_MAX_PINS &&
	       clone->lineage.point.seq < clone->created.seq;
}

static bool
apply_add_volume(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = NULL, *origin;

	if (tt_decode_next_seq(history, in)) {
		volume = add_volume(history, in, (struct tt_point){history->seq, history->time});
	}
	if (volume == NULL || tt_decoder_left(in) == 0) {
		return volume != NULL;
	}
	origin = tt_decode_volume(history, in);
	volume->lineage.point = tt_get_point(history, in);
	if (!can_be_origin(origin, volume)) {
		return false;
	}
	memcpy(volume->lineage.name, origin->name, sizeof(origin->name));
	volume->lineage.uuid = origin->uuid;
	tt_volume_set_origin(volume, origin, tt_volume_clone_growth(origin).versions);
	return true;
}

static bool
grow(struct tt_volume *volume, struct tt_point point, uint64_t size)
{
	uint32_t shift = volume->history->page_shift;

	if (size <= volume->size || size >> shift > TT_MAX_PAGES ||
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
	tt_announce(history,
		    (struct tt_event){.kind = TT_EVENT_SNAPSHOT_DELETED, .volume = volume});
	tt_volume_unpin_all(volume, TT_PIN_SNAPSHOT);
	return true;
}

void
tt_encode_pin(struct tt_encoder *out, const struct tt_volume *volume, const struct tt_pin *pin)
{
	tt_put(out, volume->id, 2);
	tt_put_point(out, pin->point);
	tt_put(out, pin->kind, 1);
	tt_put_string(out, pin->name);
}

static bool
apply_pin(struct tt_history *history, struct tt_decoder *in, bool add)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	struct tt_pin pin = {.point = tt_get_point(history, in)};
	const struct tt_pin *found;

	pin.kind = tt_get(in, 1);
	tt_get_string(in, pin.name, sizeof(pin.name));
	if (volume == NULL || in->overrun ||
	    pin.kind != (pin.name[0] != '\0' ? TT_PIN_SNAPSHOT : TT_PIN_VIEW)) {
		return false;
	}
	if (add && volume->pins.count < TT_MAX_PINS) {
		tt_volume_pin(volume, &pin);
		return true;
	}
	found = add ? NULL : tt_pins_find(&volume->pins, &pin);
	if (found != NULL) {
		tt_announce(history, (struct tt_event){.kind = TT_EVENT_SNAPSHOT_DELETED,
						       .volume = volume,
						       .name = pin.name});
		tt_volume_unpin(volume, found);
	}
	return found != NULL;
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
	tt_put(out, volume->sweeps, 1);
	for (int kind = 0; kind < TT_WALK_KINDS; kind++) {
		tt_put(out, volume->walk_pages[kind], 5);
	}
	tt_put(out, volume->sweep_seq, 6);
	tt_put(out, volume->forgotten_zero, 6);
	tt_put_string(out, volume->lineage.name);
	tt_put_bytes(out, &volume->lineage.uuid, sizeof(volume->lineage.uuid));
	tt_put_point(out, volume->lineage.point);
	tt_put(out, volume->origin != NULL ? volume->origin->id : NO_VOLUME, 2);
	tt_put(out, volume->promised, 5);
	tt_record_end(out, header, TT_RECORD_VOLUME);
}

static bool
load_volume(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = add_volume(history, in, tt_get_point(history, in)), *origin;
	uint64_t origin_id, promised;

	if (volume == NULL) {
		return false;
	}
	volume->deleted = tt_get(in, 1);
	volume->sweeps = tt_get(in, 1);
	for (int kind = 0; kind < TT_WALK_KINDS; kind++) {
		volume->walk_pages[kind] = tt_get(in, 5);
	}
	volume->sweep_seq = tt_get(in, 6);
	volume->forgotten_zero = tt_get(in, 6);
	tt_get_string(in, volume->lineage.name, sizeof(volume->lineage.name));
	tt_get_bytes(in, &volume->lineage.uuid, sizeof(volume->lineage.uuid));
	volume->lineage.point = tt_get_point(history, in);
	origin_id = tt_get(in, 2);
	promised = tt_get(in, 5);
	origin = origin_id < TT_MAX_VOLUMES ? history->volume_by_id[origin_id] : NULL;
	if (!can_be_origin(origin, volume)) {
		return origin_id == NO_VOLUME;
	}
	tt_volume_set_origin(volume, origin, promised);
	return true;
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
	/* A clone's own record brings back the pin on its origin. */
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		if (volume->pins.entries[i].kind != TT_PIN_ORIGIN) {
			header = tt_record_begin(out);
			tt_encode_pin(out, volume, &volume->pins.entries[i]);
			tt_record_end(out, header, TT_RECORD_PIN);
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
	case TT_RECORD_PIN:
	case TT_RECORD_UNPIN:
		return apply_pin(history, in, record->type == TT_RECORD_PIN);
	case TT_RECORD_ATTRIBUTES:
		return apply_attributes(history, in);
	case TT_RECORD_VOLUME:
		return load_volume(history, in);
	default:
		return false;
	}
}
