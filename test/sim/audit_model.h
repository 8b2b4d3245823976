/* SPDX-License-Identifier: BSD-3-Clause */

/* What the audit log must hold after a restart. No history is long enough for an entry to go. */

#ifndef TT_SIM_AUDIT_MODEL_H
#define TT_SIM_AUDIT_MODEL_H

#include "ops/audit_log.h"

struct tt_sim_audit {
	/* The last id, and the end of the chain, when a task with an entry last succeeded. */
	uint64_t acknowledged;
	uint8_t hash[TT_HASH_SIZE];
	/* The last task that took a seq, and the id of its entry. */
	uint64_t change_seq;
	uint64_t change_id;
};

/* Gives a task that is about to be submitted an act. */
void tt_sim_audit_state(struct tt_task *task, uint64_t number);
/* Once its record, which takes a seq, is in the journal; and once it has succeeded. */
void tt_sim_audit_changed(struct tt_sim_audit *model, const struct tt_task *task);
void tt_sim_audit_succeeded(struct tt_sim_audit *model, const struct tt_task *task);

/* NULL if the log is right, given the last seq that the load has kept; else what is wrong. */
const char *tt_sim_audit_recovered(struct tt_sim_audit *model, const struct tt_audit_log *log,
				   uint64_t seq);

#endif
