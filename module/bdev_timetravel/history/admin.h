/* SPDX-License-Identifier: BSD-3-Clause */

/* The small tasks: changing the policy, snapshots and views' pins, and ranges' attributes. */

#ifndef TT_HISTORY_ADMIN_H
#define TT_HISTORY_ADMIN_H

#include "history/attributes.h"
#include "history/pins.h"
#include "history/policy.h"
#include "history/task.h"

struct tt_set_policy {
	struct tt_task task;
	struct tt_policy_change change;
};

void tt_set_policy_submit(struct tt_set_policy *request);

struct tt_pinning {
	struct tt_task task;
	struct tt_when at;
	/* With a name it is a snapshot, else a view's. Pinning sets the rest. */
	struct tt_pin pin;
};

/* For a view both work on a read-only store too, so that its past can still be copied out. */
void tt_pin_submit(struct tt_pinning *request);
void tt_unpin_submit(struct tt_pinning *request);

struct tt_set_attributes {
	struct tt_task task;
	struct tt_attribute_change change;
};

void tt_set_attributes_submit(struct tt_set_attributes *request);

#endif
