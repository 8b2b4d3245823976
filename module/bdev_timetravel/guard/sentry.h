/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Raises alerts, and frees their snapshots when they are too many, too old, or in the way of
 * writes. It does each as a task, so that its points are safe from expiry as an operator's are.
 */

#ifndef TT_GUARD_SENTRY_H
#define TT_GUARD_SENTRY_H

#include "guard/alerts.h"

struct tt_sentry {
	struct tt_task task;
	bool busy;
	/* What the task is to raise; or with is_freeing, the id that it has freed. */
	struct tt_alert alert;
	bool is_freeing;

	uint64_t next_look;
	uint64_t next_gauge;

	bool told_of_filling;
	/* Of the wall clock, since the last alert about it. */
	int64_t clock_step;
};

bool tt_sentry_poll(struct tt_history *history);

/* Whether an alert's snapshot could be given up for room. */
bool tt_sentry_can_yield(const struct tt_history *history);

#endif
