/* SPDX-License-Identifier: BSD-3-Clause */

/* The alerts that a store has saved, their snapshots, and their records. */

#ifndef TT_GUARD_ALERTS_H
#define TT_GUARD_ALERTS_H

#include "guard/evidence.h"
#include "ops/task.h"

#include "spdk/uuid.h"

struct tt_guard;

#define TT_MAX_ALERTS 256U
#define TT_ALERT_SNAPSHOT_LIFE (UINT64_C(20) * 86400 * TT_SEC)
#define TT_ALERT_RECORD_BYTES (TT_RECORD_HEADER_SIZE + 54 + TT_REASON_SIZE)

/* These numbers are on the base. */
enum tt_alert_kind {
	TT_ALERT_RANSOMWARE,
	TT_ALERT_FILLING,
	TT_ALERT_CLOCK_STEP,
	TT_ALERT_DAMAGE,
	TT_ALERT_QUOTA,
	TT_ALERT_LAG,
	TT_ALERT_KINDS,
};

extern const char *const g_tt_alert_kinds[TT_ALERT_KINDS];

struct tt_alert {
	uint32_t id;
	enum tt_alert_kind kind;
	uint64_t time;
	int64_t wall;
	bool acknowledged;
	/* For all but a clock step. An id may be reused, so a volume is known by its UUID. */
	struct spdk_uuid volume;
	struct tt_point clean;
	/* In that volume. The rest of its group got snapshots of the same name and point. */
	bool has_snapshot;
	char reason[TT_REASON_SIZE];
};

struct tt_alerts {
	/* Oldest first. */
	struct tt_alert entries[TT_MAX_ALERTS];
	uint32_t count;
};

const char *tt_alert_snapshot_name(char name[TT_NAME_SIZE], uint32_t id);

static inline bool
tt_alert_has_volume(const struct tt_alert *alert)
{
	return alert->kind == TT_ALERT_RANSOMWARE || alert->kind == TT_ALERT_DAMAGE ||
	       alert->kind == TT_ALERT_QUOTA || alert->kind == TT_ALERT_LAG;
}

/* Whether an alert of this volume, which may be NULL, is the other's too. */
bool tt_alert_concerns(const struct tt_alert *alert, const struct tt_volume *own,
		       const struct tt_volume *other);

/* The alert's snapshot in this volume, or NULL. */
const struct tt_pin *tt_alert_pin(const struct tt_alert *alert, const struct tt_volume *volume);

/* The one that was attacked or damaged, or that fills the room. NULL if it is gone. */
struct tt_volume *tt_alert_volume(const struct tt_history *history, const struct tt_alert *alert);

/* The volume's snapshot of this name has been deleted; or with NULL, all of them. */
void tt_alerts_forget_snapshot(struct tt_alerts *alerts, const struct tt_volume *volume,
			       const char *name);

/* Ends a task with the alert's record. The other volumes get its snapshot too. */
int tt_alert_log(struct tt_task *task, const struct tt_alert *alert,
		 struct tt_volume *const *others, uint32_t count);
/* The body of the record that drops an alert's snapshot: in one volume, or with NULL in all. */
void tt_alert_encode_freeing(struct tt_encoder *out, uint32_t id, bool acknowledges,
			     const struct tt_volume *volume);

struct tt_alert_ack {
	struct tt_task task;
	uint32_t id;
};

extern const struct tt_task_type g_tt_alert_ack;

struct tt_get_alerts {
	struct tt_task task;
	/* Otherwise only those that concern the task's volume. */
	bool wants_all;
	/* The result. An alert has a snapshot there if the task's volume has it, or with wants_all
	 * its own does. */
	struct tt_alerts alerts;
	int64_t clean_walls[TT_MAX_ALERTS];
	/* Empty if there is none. */
	char volume_names[TT_MAX_ALERTS][TT_NAME_SIZE];
	char group_names[TT_MAX_ALERTS][TT_NAME_SIZE];
};

extern const struct tt_task_type g_tt_get_alerts;

void tt_alerts_save(const struct tt_alerts *alerts, struct tt_encoder *out);
bool tt_alerts_apply(struct tt_guard *guard, struct tt_record *record);

#endif
