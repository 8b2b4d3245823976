/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/pins.h"

/* The index of the first pin that does not sort before this seq and name; or the count. */
static uint32_t
seek_name(const struct tt_pins *pins, uint64_t seq, const char *name)
{
	uint32_t low = 0, high = pins->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;
		const struct tt_pin *pin = &pins->entries[middle];

		if (pin->point.seq < seq ||
		    (pin->point.seq == seq && strcmp(pin->name, name) < 0)) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

uint32_t
tt_pins_seek(const struct tt_pins *pins, uint64_t seq)
{
	return seek_name(pins, seq, "");
}

const struct tt_pin *
tt_pins_find(const struct tt_pins *pins, const struct tt_pin *like)
{
	for (uint32_t i = seek_name(pins, like->point.seq, like->name);
	     i < pins->count && pins->entries[i].point.seq == like->point.seq; i++) {
		if (pins->entries[i].kind == like->kind &&
		    strcmp(pins->entries[i].name, like->name) == 0) {
			return &pins->entries[i];
		}
	}
	return NULL;
}

const struct tt_pin *
tt_pins_snapshot(const struct tt_pins *pins, const char *name)
{
	for (uint32_t i = 0; i < pins->count; i++) {
		if (pins->entries[i].kind == TT_PIN_SNAPSHOT &&
		    strcmp(pins->entries[i].name, name) == 0) {
			return &pins->entries[i];
		}
	}
	return NULL;
}

void
tt_pins_add(struct tt_pins *pins, const struct tt_pin *pin)
{
	uint32_t index = seek_name(pins, pin->point.seq, pin->name);

	pins->entries = tt_must_grow(pins->entries, pins->count, sizeof(*pin));
	memmove(&pins->entries[index + 1], &pins->entries[index],
		(pins->count++ - index) * sizeof(*pin));
	pins->entries[index] = *pin;
}

void
tt_pins_remove(struct tt_pins *pins, const struct tt_pin *pin)
{
	size_t index = pin - pins->entries;

	memmove(&pins->entries[index], pin + 1, (--pins->count - index) * sizeof(*pin));
}
