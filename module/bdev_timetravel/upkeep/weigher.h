/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Works out how many pages rows take, and how many of them pins keep. A group is weighed when it is
 * built. If pins change later, the weigher reads it again in the background. It writes nothing.
 */

#ifndef TT_UPKEEP_WEIGHER_H
#define TT_UPKEEP_WEIGHER_H

#include "index/history.h"

/* In pages, rounded up. With pins, only the rows of a layer that they keep count. */
uint16_t tt_weigh_rows(const struct tt_row *rows, uint32_t count, const struct tt_pins *pins);

struct tt_weigher {
	/* The id of the volume that it is at. They take turns. */
	uint32_t volume;
	/* A store time. */
	uint64_t next_look;
};

bool tt_weigher_poll(struct tt_weigher *weigher, struct tt_history *history);

#endif
