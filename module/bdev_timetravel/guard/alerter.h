/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Raises alerts, each as a task, so that its points are safe from expiry as an operator's are. It
 * also frees their snapshots when they are too many, too old, or in the way of writes. That is a
 * kind of expiry, and is not a task: the first task in the queue may be waiting for those very
 * writes.
 */

#ifndef TT_GUARD_ALERTER_H
#define TT_GUARD_ALERTER_H

#include "guard/alerts.h"

struct tt_alerter {
	/* It raises this alert. */
	struct tt_task task;
	struct tt_alert alert;
	bool is_raising;

	/* It frees the snapshot of the alert with this id. */
	struct tt_commit commit;
	uint32_t freed_id;
	bool is_freeing;

	uint64_t next_look;
	/* When the snapshots' ages and number are next checked. */
	uint64_t next_count;
};

bool tt_alerter_poll(struct tt_guard *guard);
/* Whether an alert's snapshot could be given up for an owner's room. */
bool tt_alerter_can_yield(const struct tt_guard *guard, const struct tt_volume *owner);

#endif
