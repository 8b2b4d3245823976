/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/pins.h"

uint32_t
tt_pins_seek(const struct tt_pins *pins, uint64_t seq)
{
	uint32_t low = 0, high = pins->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (pins->entries[middle].point.seq < seq) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

void
tt_pins_add(struct tt_pins *pins, const struct tt_pin *pin)
{
	uint32_t index = tt_pins_seek(pins, pin->point.seq + 1);

	pins->entries = tt_must_grow(pins->entries, pins->count, sizeof(*pin));
	memmove(&pins->entries[index + 1], &pins->entries[index],
		(pins->count++ - index) * sizeof(*pin));
	pins->entries[index] = *pin;
}

void
tt_pins_remove(struct tt_pins *pins, uint32_t index)
{
	memmove(&pins->entries[index], &pins->entries[index + 1],
		(--pins->count - index) * sizeof(*pins->entries));
}
