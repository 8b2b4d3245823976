/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/outbound_records.h"

#include "records/records.h"

static void
remove_element(void *array, uint32_t *count, size_t index, size_t size)
{
	uint8_t *element = (uint8_t *)array + index * size;

	memmove(element, element + size, (--*count - index) * size);
}

void
tt_encode_follower_entry(struct tt_encoder *out, const struct tt_volume *volume,
			 const struct tt_follower *follower)
{
	tt_put(out, volume->id, 2);
	tt_put(out, follower != NULL, 1);
	if (follower != NULL) {
		tt_put(out, follower->position, 6);
		tt_put(out, follower->as_of, 8);
		tt_put_point(out, follower->point);
		tt_put(out, follower->max_lag_sec, 4);
	}
}

struct tt_follower *
tt_follower_find(const struct tt_volume *volume, const char *name)
{
	for (uint32_t i = 0; i < volume->outbound.follower_count; i++) {
		if (strcmp(volume->outbound.followers[i].name, name) == 0) {
			return &volume->outbound.followers[i];
		}
	}
	return NULL;
}

static bool
set_follower(struct tt_volume *volume, const char *name, struct tt_decoder *in)
{
	struct tt_outbound *outbound = &volume->outbound;
	struct tt_follower *follower = tt_follower_find(volume, name);

	if (!tt_get(in, 1)) {
		if (follower != NULL) {
			remove_element(outbound->followers, &outbound->follower_count,
				       follower - outbound->followers, sizeof(*follower));
			volume->history->detail_count--;
		}
		return true;
	}
	if (follower == NULL && outbound->follower_count == TT_MAX_FOLLOWERS) {
		return false;
	}
	if (follower == NULL) {
		outbound->followers = tt_must_grow(outbound->followers, outbound->follower_count,
						   sizeof(*follower));
		follower = &outbound->followers[outbound->follower_count++];
		volume->history->detail_count++;
	}
	memcpy(follower->name, name, sizeof(follower->name));
	follower->position = tt_get(in, 6);
	follower->as_of = (int64_t)tt_get(in, 8);
	follower->point = tt_get_point(volume->history, in);
	follower->max_lag_sec = tt_get(in, 4);
	return tt_is_wall_time(follower->as_of);
}

static bool
apply_follower(struct tt_history *history, struct tt_decoder *in)
{
	char name[TT_NAME_SIZE] = "";
	bool is_sound = true;

	tt_get_string(in, name, sizeof(name));
	while (is_sound && tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_volume(history, in);

		is_sound = volume != NULL && set_follower(volume, name, in);
	}
	return is_sound;
}

void
tt_encode_transfer(struct tt_encoder *out, const char *name, uint64_t expires)
{
	tt_put_string(out, name);
	tt_put(out, expires, 8);
}

void
tt_encode_transfer_entry(struct tt_encoder *out, const struct tt_volume *volume,
			 struct tt_point point)
{
	tt_put(out, volume->id, 2);
	tt_put_point(out, point);
}

static bool
apply_transfer(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_pin pin = {.kind = TT_PIN_TRANSFER};

	tt_get_string(in, pin.name, sizeof(pin.name));
	pin.expires = tt_get(in, 8);
	while (tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_volume(history, in);

		pin.point = tt_get_point(history, in);
		if (volume == NULL || in->overrun || (pin.point.seq != 0 && pin.name[0] == '\0')) {
			return false;
		}
		for (uint32_t i = volume->pins.count; i-- > 0;) {
			const struct tt_pin *old = &volume->pins.entries[i];

			if (old->kind == TT_PIN_TRANSFER &&
			    (pin.name[0] == '\0' || strcmp(old->name, pin.name) == 0)) {
				tt_volume_unpin(volume, old);
			}
		}
		if (pin.point.seq != 0 && !volume->deleted && volume->pins.count < TT_MAX_PINS) {
			tt_volume_pin(volume, &pin);
		}
	}
	return true;
}

/* With a serial of 0, it gets the next. */
static void
put_purge_note(struct tt_encoder *out, bool is_request, const struct tt_purge_note *note)
{
	tt_put(out, is_request, 1);
	tt_put(out, note->serial, 8);
	tt_put(out, note->doom.page, 5);
	tt_put(out, note->doom.count, 5);
	tt_put(out, note->doom.after, 6);
	tt_put(out, note->doom.through, 6);
	tt_put(out, note->doom.ended, 6);
}

void
tt_encode_purge_note(struct tt_encoder *out, const struct tt_volume *volume, uint64_t drops,
		     bool is_request, const struct tt_doom *doom)
{
	tt_put(out, volume->id, 2);
	tt_put(out, drops, 8);
	if (doom != NULL) {
		put_purge_note(out, is_request, &(struct tt_purge_note){.doom = *doom});
	}
}

const struct tt_purge_note *
tt_purge_note_find(const struct tt_purge_notes *notes, uint64_t serial)
{
	for (uint32_t i = 0; i < notes->count; i++) {
		if (notes->entries[i].serial == serial) {
			return &notes->entries[i];
		}
	}
	return NULL;
}

static void
drop_purge_note(struct tt_history *history, struct tt_purge_notes *notes,
		const struct tt_purge_note *note)
{
	if (note != NULL) {
		remove_element(notes->entries, &notes->count, note - notes->entries, sizeof(*note));
		history->detail_count--;
	}
}

static bool
apply_purge_note(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_history *history = volume->history;
	struct tt_purge_notes *notes = &volume->purge_requests;
	struct tt_purge_note note;

	drop_purge_note(history, notes, tt_purge_note_find(notes, tt_get(in, 8)));
	if (tt_decoder_left(in) == 0) {
		return true;
	}
	notes = tt_get(in, 1) ? notes : &volume->outbound.purges;
	note.serial = tt_get(in, 8);
	note.serial = note.serial != 0 ? note.serial : ++history->notes;
	note.doom.page = tt_get(in, 5);
	note.doom.count = tt_get(in, 5);
	note.doom.after = tt_get(in, 6);
	note.doom.through = tt_get(in, 6);
	note.doom.ended = tt_get(in, 6);
	drop_purge_note(history, notes, notes->count == TT_MAX_PURGE_NOTES ? notes->entries : NULL);
	notes->entries = tt_must_grow(notes->entries, notes->count, sizeof(note));
	notes->entries[notes->count++] = note;
	history->detail_count++;
	return note.doom.page + note.doom.count <= tt_volume_pages(volume);
}

static void
add_shortcut(struct tt_volume *volume, const struct tt_shortcut *shortcut)
{
	struct tt_outbound *outbound = &volume->outbound;

	if (outbound->shortcut_count == TT_MAX_SHORTCUTS) {
		remove_element(outbound->shortcuts, &outbound->shortcut_count,
			       outbound->shortcuts[0].seq == volume->created.seq,
			       sizeof(*shortcut));
		volume->history->detail_count--;
	}
	outbound->shortcuts =
		tt_must_grow(outbound->shortcuts, outbound->shortcut_count, sizeof(*shortcut));
	outbound->shortcuts[outbound->shortcut_count++] = *shortcut;
	volume->history->detail_count++;
}

/* A receiver may still have the data of a page that was purged here, and became zeros. */
void
tt_shortcut_note(const struct tt_bulk *bulk)
{
	const struct tt_bulk_range *range = bulk->ranges;

	if (bulk->range_count == 1 && range->op != TT_OP_ZERO && bulk->three_way.count == 0 &&
	    !bulk->partial && !bulk->edges[TT_FIRST_EDGE].is_given &&
	    !bulk->edges[TT_LAST_EDGE].is_given && !bulk->volume->replica.is_replica &&
	    !tt_volume_may_have_purged(bulk->source)) {
		add_shortcut(bulk->volume,
			     &(struct tt_shortcut){bulk->seq, bulk->source->uuid, bulk->at,
						   range->page, range->count, range->source_page});
	}
}

static bool
load_shortcut(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_shortcut shortcut = {.seq = tt_get(in, 6)};

	tt_get_bytes(in, &shortcut.source, sizeof(shortcut.source));
	shortcut.at = tt_get(in, 6);
	shortcut.page = tt_get(in, 5);
	shortcut.count = tt_get(in, 5);
	shortcut.source_page = tt_get(in, 5);
	add_shortcut(volume, &shortcut);
	return true;
}

static void
save_purge_notes(const struct tt_volume *volume, bool are_requests, struct tt_encoder *out)
{
	const struct tt_purge_notes *notes =
		are_requests ? &volume->purge_requests : &volume->outbound.purges;

	for (uint32_t i = 0; i < notes->count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_encode_purge_note(out, volume, 0, are_requests, NULL);
		put_purge_note(out, are_requests, &notes->entries[i]);
		tt_record_end(out, header, TT_RECORD_PURGE_NOTE);
	}
}

void
tt_outbound_save(const struct tt_volume *volume, struct tt_encoder *out)
{
	const struct tt_outbound *outbound = &volume->outbound;

	for (uint32_t i = 0; i < outbound->follower_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_put_string(out, outbound->followers[i].name);
		tt_encode_follower_entry(out, volume, &outbound->followers[i]);
		tt_record_end(out, header, TT_RECORD_FOLLOWER);
	}
	for (uint32_t i = 0; i < outbound->shortcut_count; i++) {
		const struct tt_shortcut *shortcut = &outbound->shortcuts[i];
		uint8_t *header = tt_record_begin(out);

		tt_put(out, volume->id, 2);
		tt_put(out, shortcut->seq, 6);
		tt_put_bytes(out, &shortcut->source, sizeof(shortcut->source));
		tt_put(out, shortcut->at, 6);
		tt_put(out, shortcut->page, 5);
		tt_put(out, shortcut->count, 5);
		tt_put(out, shortcut->source_page, 5);
		tt_record_end(out, header, TT_RECORD_SHORTCUT);
	}
	save_purge_notes(volume, false, out);
	save_purge_notes(volume, true, out);
}

bool
tt_outbound_records_apply(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;
	struct tt_volume *volume;

	switch (record->type) {
	case TT_RECORD_FOLLOWER:
		return apply_follower(history, in);
	case TT_RECORD_TRANSFER:
		return apply_transfer(history, in);
	case TT_RECORD_PURGE_NOTE:
		return (volume = tt_decode_volume(history, in)) != NULL &&
		       apply_purge_note(volume, in);
	case TT_RECORD_SHORTCUT:
		return (volume = tt_decode_volume(history, in)) != NULL &&
		       load_shortcut(volume, in);
	default:
		return false;
	}
}
