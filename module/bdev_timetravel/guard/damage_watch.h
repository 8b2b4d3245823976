/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Turns failed reads into alerts. A while after a page has failed, it reads all suspects again, and
 * finds the volumes and ranges of those that still fail. So a fault that passes raises none.
 */

#ifndef TT_GUARD_DAMAGE_WATCH_H
#define TT_GUARD_DAMAGE_WATCH_H

#include "guard/alerts.h"
#include "ops/verifier.h"

/* Zeroed, it is idle. */
struct tt_damage_watch {
	struct tt_verifier verifier;
	/* The next of its findings to tell of. */
	uint32_t next_finding;
	/* Store times: when the next pass is to start, or 0; and when the last one did. */
	uint64_t next_pass;
	uint64_t last_pass;
	/* It grows while new damage keeps turning up, so that alerts stay few. */
	uint64_t delay;
};

bool tt_damage_watch_poll(struct tt_guard *guard);
/* Fills in the kind, the volume and the reason. False if there is nothing new to tell. */
bool tt_damage_watch_next_alert(struct tt_guard *guard, struct tt_alert *alert);

#endif
