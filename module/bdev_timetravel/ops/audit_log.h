/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What operators and guests did to the store, or saw of it. An entry is logged before its act, so
 * a crash may leave one whose act did not happen, but never the reverse.
 *
 * A task is logged if its `act` has a kind, as its own record is; or if it only reads, before it
 * answers. A step that has more to say calls tt_audit() first.
 *
 * The log is in RAM and in each checkpoint, so its room is limited. Two rules hold even so:
 *
 * 1. No entry goes before its time, which is fixed when it is made and can only get later.
 * 2. No act is refused for the log's sake, since any of them may be a step of a recovery.
 *
 * So an act that finds no room is *unlisted*: it takes an id, its kind's count rises, and the
 * target's log gets the rest. To make that rare, a run of reads takes one entry, guests get only a
 * share of the room, and each kind has a reserve that a flood of other kinds cannot touch.
 *
 * A record says where its entry goes and which ones it drops, so a replay decides nothing.
 */

#ifndef TT_OPS_AUDIT_LOG_H
#define TT_OPS_AUDIT_LOG_H

#include "ops/audit_entry.h"
#include "ops/task.h"

/* However low the floor is. */
#define TT_AUDIT_LEAST_KEPT (7 * 86400 * TT_SEC)
/* A lock keeps entries from before it too. One that is renewed for ever must not fill the log. */
#define TT_AUDIT_KEPT_UNDER_LOCK (365 * 86400 * TT_SEC)
/* A run that goes on gets another entry after so long. */
#define TT_AUDIT_RUN_TIME (600 * TT_SEC)
/* Half of a kind's reserve is for acts that come after such a pause, which a flood does not make.
 */
#define TT_AUDIT_QUIET_TIME (10 * TT_SEC)
#define TT_AUDIT_RUNS 1024U

struct tt_audit_log {
	/* Only records change these. The entries' records, oldest first, are from start to end. */
	uint8_t *buffer;
	size_t size;
	size_t start;
	size_t end;
	uint32_t count;
	uint64_t last_id;
	/* Of the last entry that was listed. */
	uint8_t last_hash[TT_HASH_SIZE];
	size_t guest_bytes;
	size_t reserved_bytes[TT_AUDIT_KINDS];
	uint64_t last_time[TT_AUDIT_KINDS];
	/* The last of each kind, whose count is 0 if there was none. A read-only store adds to
	 * them. */
	struct tt_audit_entry unlisted[TT_AUDIT_KINDS];
	size_t unlisted_bytes;

	/* The runs that have an entry, by their keys. One that is forgotten just gets another. */
	struct tt_audit_run {
		uint64_t key;
		uint64_t until;
	} runs[TT_AUDIT_RUNS];
	struct tt_log_limit guests_log_limit;
	struct tt_commit commit;
	bool in_flight;
};

/* Logs one entry for the task, however often it is called. False if the step must try again. */
bool tt_audit(struct tt_task *task, enum tt_audit_kind kind, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The same for the task's act as it stands, if that has a kind. */
bool tt_audit_act(struct tt_task *task);

/* Only logs its act, for one that the store has no other part in. */
extern const struct tt_task_type g_tt_audit;

/* Of the entries that are listed, for tt_audit_entry_next(). */
struct tt_decoder tt_audit_log_records(const struct tt_audit_log *log);

void tt_audit_log_fini(struct tt_audit_log *log);
bool tt_audit_log_apply(struct tt_audit_log *log, struct tt_decoder *in);
void tt_audit_log_save(const struct tt_audit_log *log, struct tt_encoder *out);
/* As if it were full, so that it never grows into the room that a full store keeps for rollbacks.
 */
uint64_t tt_audit_log_saved_bytes(const struct tt_audit_log *log);

struct tt_get_audit_log {
	struct tt_task task;
	uint64_t after_id;
	uint32_t limit;

	/* The result. The records are for tt_audit_entry_next(), and for the caller to free. */
	uint8_t *records;
	size_t size;
	uint32_t count;
	bool has_more;
	struct tt_audit_entry unlisted[TT_AUDIT_KINDS];
	uint64_t used_bytes;
	uint64_t limit_bytes;
};

extern const struct tt_task_type g_tt_get_audit_log;

#endif
