/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What operators and guests did to the store: the last few hundred acts. An entry is logged
 * before its act, so a crash may leave one whose act did not happen, but never the reverse.
 */

#ifndef TT_OPS_AUDIT_LOG_H
#define TT_OPS_AUDIT_LOG_H

#include "index/point.h"
#include "ops/task.h"

#define TT_AUDIT_ENTRIES 256U
/* So that a guest cannot push the operators' out. */
#define TT_GUEST_AUDIT_ENTRIES 32U
#define TT_AUDIT_TEXT_SIZE 256U
#define TT_AUDIT_RECORD_BYTES (TT_RECORD_HEADER_SIZE + 23 + TT_NAME_SIZE + TT_AUDIT_TEXT_SIZE)

/* These numbers are on the base. */
enum tt_audit_kind {
	TT_AUDIT_POLICY,
	TT_AUDIT_ROLLBACK,
	TT_AUDIT_GUEST_ROLLBACK,
	TT_AUDIT_PURGE,
	TT_AUDIT_LOCK,
	TT_AUDIT_HOLD,
	TT_AUDIT_RELEASE,
	TT_AUDIT_KINDS,
};

struct tt_audit_entry {
	uint64_t id;
	/* The newest at the time. */
	uint64_t seq;
	int64_t wall;
	enum tt_audit_kind kind;
	char volume[TT_NAME_SIZE];
	char text[TT_AUDIT_TEXT_SIZE];
};

struct tt_audit_log {
	/* Oldest first. */
	struct tt_audit_entry entries[TT_AUDIT_ENTRIES];
	uint32_t count;
	struct tt_commit commit;
	bool in_flight;
};

/* Logs one entry for the task, however often it is called. False if the step must try again. */
bool tt_audit(struct tt_task *task, enum tt_audit_kind kind, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void tt_audit_log_save(const struct tt_audit_log *log, struct tt_encoder *out);
bool tt_audit_log_apply(struct tt_audit_log *log, struct tt_decoder *in);

struct tt_get_audit_log {
	struct tt_task task;
	/* The result. */
	struct tt_audit_entry entries[TT_AUDIT_ENTRIES];
	uint32_t count;
};

extern const struct tt_task_type g_tt_get_audit_log;

#endif
