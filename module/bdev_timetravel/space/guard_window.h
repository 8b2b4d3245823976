/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The guard keeps a version that a guest read and then overwrote, after its point has left the
 * window. Its row has a flag that says so.
 */

#ifndef TT_SPACE_GUARD_WINDOW_H
#define TT_SPACE_GUARD_WINDOW_H

#include "index/point.h"

struct tt_space;

bool tt_guard_is_on(const struct tt_space *space, const struct tt_volume *volume);

/* Where the volume's guard should start, given where its window does, and how many pages it must
 * give up. */
struct tt_point tt_guard_next_start(struct tt_space *space, const struct tt_volume *volume,
				    struct tt_point window, uint64_t give_up, int *status);

/* Whether it has anything to give up. The owner is as in capacity.h. */
bool tt_guard_keeps_any(const struct tt_space *space, const struct tt_volume *owner);

#endif
