/* SPDX-License-Identifier: BSD-3-Clause */

/* The points of a volume that are kept whatever the window does, sorted by seq and then by name. */

#ifndef TT_INDEX_PINS_H
#define TT_INDEX_PINS_H

#include "index/point.h"

/* Bounds the versions of one page that expiry has to step over. */
#define TT_MAX_PINS 4096U

/* These numbers are on the base. */
enum tt_pin_kind {
	TT_PIN_VIEW,
	TT_PIN_SNAPSHOT,
	/* Only while format 1 is loaded: for a clone that still reads through to this point. */
	TT_PIN_ORIGIN,
	/* For a stream that is sending this point. It has a name and an expiry. */
	TT_PIN_TRANSFER,
};

struct tt_pin {
	struct tt_point point;
	enum tt_pin_kind kind;
	/* The store time at which a snapshot goes by itself, or 0. */
	uint64_t expires;
	/* Of a snapshot: its number among the store's notes. */
	uint64_t serial;
	/* Empty for a view. */
	char name[TT_NAME_SIZE];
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

/* NULL if there is none. */
const struct tt_pin *tt_pins_find(const struct tt_pins *pins, const struct tt_pin *like);
const struct tt_pin *tt_pins_snapshot(const struct tt_pins *pins, const char *name);

void tt_pins_add(struct tt_pins *pins, const struct tt_pin *pin);
void tt_pins_remove(struct tt_pins *pins, const struct tt_pin *pin);

#endif
