/* SPDX-License-Identifier: BSD-3-Clause */

/* What the audit log is told about a request: what kind of act it is, who asks for it, and why. */

#ifndef TT_OPS_ACT_H
#define TT_OPS_ACT_H

#include "index/point.h"

#define TT_AUDIT_TEXT_SIZE 256U

/* These numbers are on the base. Format 1 has those up to TT_AUDIT_RELEASE. */
enum tt_audit_kind {
	TT_AUDIT_POLICY,
	TT_AUDIT_ROLLBACK,
	TT_AUDIT_GUEST_ROLLBACK,
	TT_AUDIT_PURGE,
	TT_AUDIT_LOCK,
	TT_AUDIT_HOLD,
	TT_AUDIT_RELEASE,
	TT_AUDIT_ADD_VOLUME,
	TT_AUDIT_CLONE,
	TT_AUDIT_RESIZE,
	TT_AUDIT_RENAME,
	TT_AUDIT_DESTROY,
	TT_AUDIT_SNAPSHOT,
	TT_AUDIT_SNAPSHOT_DELETE,
	TT_AUDIT_GROUP,
	TT_AUDIT_GROUP_DELETE,
	TT_AUDIT_RANGE_CLONE,
	TT_AUDIT_RANGE_MOVE,
	TT_AUDIT_RANGE_MERGE,
	TT_AUDIT_ATTRIBUTES,
	TT_AUDIT_ALERT_ACK,
	TT_AUDIT_GIVE_UP,
	TT_AUDIT_VIEW,
	TT_AUDIT_READ,
	TT_AUDIT_QUERY,
	TT_AUDIT_NBD,
	TT_AUDIT_EXPORT,
	TT_AUDIT_IMPORT,
	TT_AUDIT_GUEST_READ,
	TT_AUDIT_GUEST_QUERY,
	TT_AUDIT_SEND,
	TT_AUDIT_RECEIVE,
	TT_AUDIT_REPLICATION,
	TT_AUDIT_KINDS,
};

struct tt_audit_kind_info {
	/* It is part of each entry's hash, so it can never change. */
	const char *name;
	/* It has no record of its own, or comes in runs of calls that share one entry. */
	bool comes_in_runs;
	bool by_guest;
};

extern const struct tt_audit_kind_info g_tt_audit_kinds[TT_AUDIT_KINDS];

struct tt_act {
	/* Whether it has a kind. Without one, a task is logged only if it calls tt_audit(). */
	bool is_audited;
	enum tt_audit_kind kind;
	/* The volume or group that the entry names. If it is empty, the task's volume. */
	char name[TT_NAME_SIZE];
	char details[TT_AUDIT_TEXT_SIZE];
	/* As the request states them. Nothing checks that they are true. */
	char caller[TT_AUDIT_TEXT_SIZE];
	char reason[TT_AUDIT_TEXT_SIZE];
	char tool[TT_AUDIT_TEXT_SIZE];
};

#endif
