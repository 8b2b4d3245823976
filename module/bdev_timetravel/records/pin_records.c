/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/pin_records.h"

void
tt_encode_pin(struct tt_encoder *out, const struct tt_volume *volume, const struct tt_pin *pin)
{
	tt_put(out, volume->id, 2);
	tt_put_point(out, pin->point);
	tt_put(out, pin->kind, 1);
	tt_put_string(out, pin->name);
	if (pin->expires != 0 || pin->serial != 0) {
		tt_put(out, pin->expires, 8);
		tt_put(out, pin->serial, 8);
	}
}

static void
remove_pin(struct tt_volume *volume, const struct tt_pin *pin)
{
	tt_announce(volume->history, (struct tt_event){.kind = TT_EVENT_SNAPSHOT_DELETED,
						       .volume = volume,
						       .name = pin->name});
	tt_volume_unpin(volume, pin);
}

static bool
apply_pin(struct tt_history *history, struct tt_decoder *in, bool add)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	struct tt_pin pin = {.point = tt_get_point(history, in)};
	const struct tt_pin *found;

	pin.kind = tt_get(in, 1);
	tt_get_string(in, pin.name, sizeof(pin.name));
	if (pin.kind != TT_PIN_VIEW && tt_decoder_left(in) > 0) {
		pin.expires = tt_get(in, 8);
		pin.serial = tt_decoder_left(in) > 0 ? tt_get(in, 8) : 0;
	}
	if (volume == NULL || in->overrun ||
	    (pin.name[0] == '\0' ? pin.kind != TT_PIN_VIEW :
				   pin.kind != TT_PIN_SNAPSHOT && pin.kind != TT_PIN_TRANSFER)) {
		return false;
	}
	if (add && volume->pins.count < TT_MAX_PINS) {
		tt_volume_pin(volume, &pin);
		return true;
	}
	found = add ? NULL : tt_pins_find(&volume->pins, &pin);
	if (found != NULL) {
		remove_pin(volume, found);
	}
	return found != NULL;
}

void
tt_encode_snapshots(struct tt_encoder *out, struct tt_point point, const char *name)
{
	tt_put_point(out, point);
	tt_put_string(out, name);
}

void
tt_encode_snapshots_entry(struct tt_encoder *out, const struct tt_volume *volume, uint64_t expires)
{
	tt_put(out, volume->id, 2);
	tt_put(out, expires, 8);
}

/* For a point of `keep`, which may fall in the middle of a change that a replica is receiving. */
static void
pin_latest_whole(struct tt_volume *volume, struct tt_pin pin)
{
	pin.point = volume->replica.is_replica ? volume->replica.settled : pin.point;
	if (!tt_has_no_point(&volume->replica)) {
		tt_volume_pin(volume, &pin);
	}
}

bool
tt_apply_snapshots(struct tt_history *history, struct tt_decoder *in,
		   void (*each)(const struct tt_volume *volume, void *arg), void *arg)
{
	struct tt_pin pin = {.point = tt_get_point(history, in), .kind = TT_PIN_SNAPSHOT};

	tt_get_string(in, pin.name, sizeof(pin.name));
	while (tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_volume(history, in);

		pin.expires = tt_get(in, 8);
		if (volume == NULL || volume->deleted || in->overrun || pin.name[0] == '\0') {
			return false;
		}
		if (volume->pins.count < TT_MAX_PINS && each != NULL) {
			pin_latest_whole(volume, pin);
		} else if (volume->pins.count < TT_MAX_PINS) {
			tt_volume_pin(volume, &pin);
		}
		if (each != NULL) {
			each(volume, arg);
		}
	}
	return true;
}

static bool
expire_snapshots(struct tt_history *history, uint64_t time)
{
	struct tt_volume *volume;

	if (!tt_advance_time(history, time)) {
		return false;
	}
	history->next_snapshot_expiry = UINT64_MAX;
	TAILQ_FOREACH(volume, &history->volumes, link) {
		for (uint32_t i = volume->pins.count; i-- > 0;) {
			const struct tt_pin *pin = &volume->pins.entries[i];

			if (pin->expires > time) {
				history->next_snapshot_expiry =
					spdk_min(history->next_snapshot_expiry, pin->expires);
			} else if (pin->expires != 0) {
				remove_pin(volume, pin);
			}
		}
	}
	return true;
}

bool
tt_pin_records_apply(struct tt_history *history, struct tt_record *record)
{
	switch (record->type) {
	case TT_RECORD_PIN:
	case TT_RECORD_UNPIN:
		return apply_pin(history, &record->body, record->type == TT_RECORD_PIN);
	case TT_RECORD_SNAPSHOTS:
		return tt_apply_snapshots(history, &record->body, NULL, NULL);
	case TT_RECORD_EXPIRE_SNAPSHOTS:
		return expire_snapshots(history, tt_get(&record->body, 8));
	default:
		return false;
	}
}
