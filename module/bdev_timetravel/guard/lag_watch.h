/* SPDX-License-Identifier: BSD-3-Clause */

/* Notices a follower that has fallen too far behind, or whose history has been given up. */

#ifndef TT_GUARD_LAG_WATCH_H
#define TT_GUARD_LAG_WATCH_H

#include "guard/alerts.h"
#include "index/volume_info.h"

struct tt_lag_watch {
	uint64_t next_look;
	/* By volume id, while it lasts. */
	bool told[TT_MAX_VOLUMES];
};

/* False if there is none. */
bool tt_lag_watch_next_alert(struct tt_guard *guard, struct tt_alert *alert);

#endif
