/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The guard keeps a version that a guest read and then overwrote, after its point has left the
 * window. The version that replaced it has a bit that says so. That newer version stays too, if
 * only as a *gap* without a content, because its seq says when the guarded one ended.
 */

#ifndef TT_SPACE_GUARD_WINDOW_H
#define TT_SPACE_GUARD_WINDOW_H

#include "index/point.h"

struct tt_space;

bool tt_guard_is_on(const struct tt_space *space);

/* Where the guard should start, given where the window does, and how many pages it must give up. */
struct tt_point tt_guard_next_start(const struct tt_space *space, struct tt_point window,
				    uint32_t give_up);

/* Whether it has anything to give up. */
bool tt_guard_keeps_any(const struct tt_space *space);

#endif
