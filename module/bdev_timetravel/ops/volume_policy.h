/* SPDX-License-Identifier: BSD-3-Clause */

/* The task that changes one volume's own policy. */

#ifndef TT_OPS_VOLUME_POLICY_H
#define TT_OPS_VOLUME_POLICY_H

#include "ops/task.h"
#include "space/quota.h"
#include "space/tenant.h"

/* A volume's policy as users are told of it. */
struct tt_policy_report {
	struct tt_volume_policy own;
	struct tt_policy in_effect;
};

struct tt_policy_report tt_policy_report(const struct tt_space *space,
					 const struct tt_volume *volume);

struct tt_set_volume_policy {
	struct tt_task task;
	struct tt_policy_change change;
	/* The settings that are to be the store's again. */
	bool inherits[TT_SETTINGS];
	bool has_quota;
	uint64_t quota_mib;
	bool has_keep;
	struct tt_keep keep;

	/* The result. */
	struct tt_policy_report report;
	char warnings[TT_QUOTA_WARNINGS][TT_MESSAGE_SIZE];
	uint32_t warning_count;

	struct tt_volume_policy wanted;
};

extern const struct tt_task_type g_tt_set_volume_policy;

#endif
