/* SPDX-License-Identifier: BSD-3-Clause */

/* How full a store or a quota is of what cannot be given up, whose that is, and what would help. */

#ifndef TT_SPACE_GAUGE_H
#define TT_SPACE_GAUGE_H

#include "space/usage.h"

/* In pages, for the whole store. Unlike the volumes' charges, these count a shared page once. */
struct tt_store_kept {
	uint64_t pages[TT_CAUSES];
	uint64_t recent;
};

struct tt_store_kept tt_gauge_store(const struct tt_space *space);

struct tt_reading {
	/* Of the room, which for the store is what is not reserved. */
	uint32_t percent;
	uint32_t percents[TT_CAUSES];
	/* So much of that may be a wrong guess. */
	uint32_t rough_percent;
	/* What has grown most since the store last had room. */
	const struct tt_volume *volume;
	enum tt_cause cause;
};

/* The owner is as in capacity.h. */
struct tt_reading tt_gauge_read(struct tt_space *space, const struct tt_volume *owner);
/* After a reading of the store that found room. Later growth counts from it. */
void tt_gauge_note_calm(struct tt_space *space);
/* Asks for the seals that end the guesswork. */
void tt_gauge_sharpen(struct tt_space *space, const struct tt_volume *owner);

/* A sentence that names the cause and the command against it. Returns the buffer. */
#define TT_CURE_SIZE 384U
const char *tt_gauge_cure(char text[TT_CURE_SIZE], const struct tt_space *space,
			  const struct tt_reading *reading);

#endif
