/* SPDX-License-Identifier: BSD-3-Clause */

/* The alerts that a store has saved, their snapshots, and their records. */

#ifndef TT_GUARD_ALERTS_H
#define TT_GUARD_ALERTS_H

#include "guard/evidence.h"
#include "history/point.h"
#include "history/task.h"

#include "spdk/uuid.h"

#define TT_MAX_ALERTS 128U
#define TT_ALERT_RECORD_BYTES (TT_RECORD_HEADER_SIZE + 54 + TT_REASON_SIZE)

/* These numbers are on the base. */
enum tt_alert_kind {
	TT_ALERT_RANSOMWARE,
	TT_ALERT_FILLING,
	TT_ALERT_CLOCK_STEP,
	TT_ALERT_DAMAGE,
	TT_ALERT_KINDS,
};

extern const char *const g_tt_alert_kinds[TT_ALERT_KINDS];

struct tt_alert {
	uint32_t id;
	enum tt_alert_kind kind;
	uint64_t time;
	int64_t wall;
	bool acknowledged;
	/* For ransomware and damage. An id may be reused, so a volume is known by its UUID. */
	struct spdk_uuid volume;
	struct tt_point clean;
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
	return alert->kind == TT_ALERT_RANSOMWARE || alert->kind == TT_ALERT_DAMAGE;
}

static inline bool
tt_alert_concerns(const struct tt_alert *alert, const struct spdk_uuid *volume)
{
	return !tt_alert_has_volume(alert) || spdk_uuid_compare(&alert->volume, volume) == 0;
}

/* NULL if it is gone, or the alert is about the whole store. */
struct tt_volume *tt_alert_volume(const struct tt_history *history, const struct tt_alert *alert);

/* The volume's snapshot of this name has been deleted; or with NULL, all of them. */
void tt_alerts_forget_snapshot(const struct tt_volume *volume, const char *name);

/* These end a task with their record. Freeing drops the alert's snapshot, if it has one. */
int tt_alert_log(struct tt_task *task, const struct tt_alert *alert);
int tt_alert_log_freeing(struct tt_task *task, uint32_t id, bool acknowledges);

struct tt_alert_ack {
	struct tt_task task;
	uint32_t id;
};

void tt_alert_ack_submit(struct tt_alert_ack *request);

void tt_alerts_save(const struct tt_alerts *alerts, struct tt_encoder *out);
bool tt_alerts_apply(struct tt_history *history, struct tt_record *record);

#endif
