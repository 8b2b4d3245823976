/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/audit_model.h"

#include "ops/tasks.h"

/* Any kind will do, as the log does not look at the task. No two reasons make one run. */
void
tt_sim_audit_state(struct tt_task *task, uint64_t number)
{
	task->act.is_audited = true;
	task->act.kind = number % TT_AUDIT_KINDS;
	snprintf(task->act.caller, sizeof(task->act.caller), "operator");
	snprintf(task->act.reason, sizeof(task->act.reason), "%0*" PRIu64, (int)(number % 251),
		 number);
}

void
tt_sim_audit_changed(struct tt_sim_audit *model, const struct tt_task *task)
{
	const struct tt_audit_log *log = &task->tasks->audit_log;

	model->change_seq = task->seq;
	model->change_id = log->last_id + log->in_flight;
}

void
tt_sim_audit_succeeded(struct tt_sim_audit *model, const struct tt_task *task)
{
	if (task->audit_stage == TT_AUDIT_LOGGED && !task->history->store.failed) {
		model->acknowledged = task->tasks->audit_log.last_id;
		memcpy(model->hash, task->tasks->audit_log.last_hash, TT_HASH_SIZE);
	}
}

static const char *
check_chain(const struct tt_sim_audit *model, const struct tt_audit_log *log)
{
	uint8_t hash[TT_HASH_SIZE] = {0};
	bool has_acknowledged = memcmp(hash, model->hash, TT_HASH_SIZE) == 0;
	struct tt_decoder in = tt_audit_log_records(log);

	while (tt_decoder_left(&in) > 0) {
		struct tt_audit_entry entry;

		tt_audit_entry_next(&in, &entry);
		if (memcmp(hash, entry.previous, TT_HASH_SIZE) != 0) {
			return "the audit log's chain is broken";
		}
		tt_audit_entry_hash(&entry, hash);
		has_acknowledged |= memcmp(hash, model->hash, TT_HASH_SIZE) == 0;
	}
	return has_acknowledged ? NULL : "the audit log has lost or changed an entry";
}

const char *
tt_sim_audit_recovered(struct tt_sim_audit *model, const struct tt_audit_log *log, uint64_t seq)
{
	uint64_t acts = log->count;
	bool has_change = seq >= model->change_seq;

	for (size_t kind = 0; kind < TT_AUDIT_KINDS; kind++) {
		acts += log->unlisted[kind].count;
	}
	if (acts != log->last_id || acts < model->acknowledged) {
		return "the audit log has lost an act";
	}
	if (has_change && acts < model->change_id) {
		return "a change was kept, and its entry in the audit log was not";
	}
	model->change_id = 0;
	return check_chain(model, log);
}
