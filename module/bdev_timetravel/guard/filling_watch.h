/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds out when the store, or a volume's quota, is filling with what cannot be given up. */

#ifndef TT_GUARD_FILLING_WATCH_H
#define TT_GUARD_FILLING_WATCH_H

#include "index/volume_info.h"

struct tt_alert;
struct tt_guard;

struct tt_filling_watch {
	/* Store times. The second is for what is close to the threshold. */
	uint64_t next_reading;
	uint64_t next_close_reading;
	bool told_of_store;
	/* By volume id. */
	bool told_of_quota[TT_MAX_VOLUMES];
};

/* Fills in the kind, the volume and the reason. False if there is nothing new. */
bool tt_filling_watch_next_alert(struct tt_guard *guard, struct tt_alert *alert);

#endif
