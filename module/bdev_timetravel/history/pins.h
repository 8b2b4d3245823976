/* SPDX-License-Identifier: BSD-3-Clause */

/* The points of a volume that are kept whatever the window does, sorted by seq. */

#ifndef TT_HISTORY_PINS_H
#define TT_HISTORY_PINS_H

#include "history/point.h"

/* Bounds the versions of one page that expiry has to step over. */
#define TT_MAX_PINS 4096U

struct tt_pin {
	struct tt_point point;
};

struct tt_pins {
	struct tt_pin *entries;
	uint32_t count;
};

/* The index of the first pin at or after the seq; or the count. */
uint32_t tt_pins_seek(const struct tt_pins *pins, uint64_t seq);

/* Whether one lies in [from, to). */
static inline bool
tt_pins_any(const struct tt_pins *pins, uint64_t from, uint64_t to)
{
	uint32_t index = tt_pins_seek(pins, from);

	return index < pins->count && pins->entries[index].point.seq < to;
}

void tt_pins_add(struct tt_pins *pins, const struct tt_pin *pin);
void tt_pins_remove(struct tt_pins *pins, uint32_t index);

#endif
