/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/guard.h"

const char *const g_tt_alert_kinds[TT_ALERT_KINDS] = {
	[TT_ALERT_RANSOMWARE] = "ransomware", [TT_ALERT_FILLING] = "store_filling",
	[TT_ALERT_CLOCK_STEP] = "clock_step", [TT_ALERT_DAMAGE] = "damage",
	[TT_ALERT_QUOTA] = "quota_filling",   [TT_ALERT_LAG] = "replication_lag",
};

const char *
tt_alert_snapshot_name(char name[TT_NAME_SIZE], uint32_t id)
{
	snprintf(name, TT_NAME_SIZE, "alert-%u", id);
	return name;
}

struct tt_volume *
tt_alert_volume(const struct tt_history *history, const struct tt_alert *alert)
{
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (alert->kind != TT_ALERT_CLOCK_STEP && !volume->deleted &&
		    spdk_uuid_compare(&volume->uuid, &alert->volume) == 0) {
			return volume;
		}
	}
	return NULL;
}

bool
tt_alert_concerns(const struct tt_alert *alert, const struct tt_volume *own,
		  const struct tt_volume *other)
{
	return !tt_alert_has_volume(alert) || own == other ||
	       (own != NULL && other != NULL && own->group_name[0] != '\0' &&
		strcmp(own->group_name, other->group_name) == 0);
}

const struct tt_pin *
tt_alert_pin(const struct tt_alert *alert, const struct tt_volume *volume)
{
	struct tt_pin pin = {.point = alert->clean, .kind = TT_PIN_SNAPSHOT};

	if (alert->kind != TT_ALERT_RANSOMWARE ||
	    !tt_pins_any(&volume->pins, pin.point.seq, pin.point.seq + 1)) {
		return NULL;
	}
	tt_alert_snapshot_name(pin.name, alert->id);
	return tt_pins_find(&volume->pins, &pin);
}

void
tt_alerts_forget_snapshot(struct tt_alerts *alerts, const struct tt_volume *volume,
			  const char *name)
{
	char own[TT_NAME_SIZE];

	for (struct tt_alert *alert = alerts->entries; alert < alerts->entries + alerts->count;
	     alert++) {
		if (alert->has_snapshot && spdk_uuid_compare(&volume->uuid, &alert->volume) == 0 &&
		    (name == NULL || strcmp(name, tt_alert_snapshot_name(own, alert->id)) == 0)) {
			alert->has_snapshot = false;
		}
	}
}

static void
encode(struct tt_encoder *out, const struct tt_alert *alert)
{
	tt_put(out, alert->id, 4);
	tt_put(out, alert->kind, 1);
	tt_put(out, alert->time, 8);
	tt_put(out, alert->wall, 8);
	tt_put(out, alert->acknowledged, 1);
	tt_put_bytes(out, &alert->volume, sizeof(alert->volume));
	tt_put(out, alert->clean.seq, 6);
	tt_put(out, alert->clean.time, 8);
	tt_put(out, alert->has_snapshot, 1);
	tt_put_string(out, alert->reason);
}

static bool
decode(const struct tt_history *history, struct tt_decoder *in, struct tt_alert *alert)
{
	uint64_t kind;

	alert->id = tt_get(in, 4);
	kind = tt_get(in, 1);
	alert->kind = spdk_min(kind, TT_ALERT_KINDS);
	alert->time = tt_get(in, 8);
	alert->wall = (int64_t)tt_get(in, 8);
	alert->acknowledged = tt_get(in, 1);
	tt_get_bytes(in, &alert->volume, sizeof(alert->volume));
	alert->clean.seq = tt_get(in, 6);
	alert->clean.time = tt_get(in, 8);
	alert->has_snapshot = tt_get(in, 1);
	tt_get_string(in, alert->reason, sizeof(alert->reason));
	return kind < TT_ALERT_KINDS && alert->time < TT_MAX_TIME && tt_is_wall_time(alert->wall) &&
	       alert->clean.seq <= history->seq && alert->clean.time <= history->time;
}

/* When the list is full, the alert with the lowest worth is dropped. */
static int
worth(const struct tt_alert *alert)
{
	/* Damage can raise one for each clone, and is easily found again. */
	return alert->has_snapshot * 8 + !alert->acknowledged * 4 +
	       (alert->kind == TT_ALERT_RANSOMWARE) + (alert->kind != TT_ALERT_DAMAGE);
}

static void
make_room(struct tt_alerts *alerts)
{
	uint32_t victim = 0;

	for (uint32_t i = 1; i < alerts->count; i++) {
		victim = worth(&alerts->entries[i]) < worth(&alerts->entries[victim]) ? i : victim;
	}
	memmove(&alerts->entries[victim], &alerts->entries[victim + 1],
		(--alerts->count - victim) * sizeof(*alerts->entries));
}

/* In a checkpoint, the snapshot has come before, with its volume. */
static bool
apply_alert(struct tt_guard *guard, struct tt_decoder *in)
{
	struct tt_pin pin = {.kind = TT_PIN_SNAPSHOT};
	struct tt_alert alert = {0};
	struct tt_volume *volume;

	if (!decode(guard->history, in, &alert)) {
		return false;
	}
	volume = tt_alert_volume(guard->history, &alert);
	pin.point = alert.clean;
	tt_alert_snapshot_name(pin.name, alert.id);
	if (alert.has_snapshot &&
	    (volume == NULL || tt_pins_snapshot(&volume->pins, pin.name) == NULL)) {
		if (volume == NULL || volume->pins.count == TT_MAX_PINS) {
			return false;
		}
		tt_volume_pin(volume, &pin);
	}
	/* These do not depend on the alert staying in the list. */
	pin.expires = alert.time + TT_ALERT_SNAPSHOT_LIFE;
	while (tt_decoder_left(in) > 0) {
		volume = tt_decode_volume(guard->history, in);
		if (volume == NULL || volume->deleted || volume->pins.count == TT_MAX_PINS) {
			return false;
		}
		tt_volume_pin(volume, &pin);
	}
	if (guard->alerts.count == TT_MAX_ALERTS) {
		make_room(&guard->alerts);
	}
	guard->alerts.entries[guard->alerts.count++] = alert;
	return true;
}

static struct tt_alert *
find(struct tt_alerts *alerts, uint32_t id)
{
	for (uint32_t i = 0; i < alerts->count; i++) {
		if (alerts->entries[i].id == id) {
			return &alerts->entries[i];
		}
	}
	return NULL;
}

static bool
apply_freeing(struct tt_guard *guard, struct tt_decoder *in)
{
	struct tt_alert *alert = find(&guard->alerts, tt_get(in, 4));
	bool acknowledges = tt_get(in, 1), is_for_one = tt_decoder_left(in) > 0;
	const struct tt_volume *one = is_for_one ? tt_decode_volume(guard->history, in) : NULL;
	struct tt_volume *volume;

	if (alert == NULL || (is_for_one && one == NULL)) {
		return false;
	}
	TAILQ_FOREACH(volume, &guard->history->volumes, link) {
		const struct tt_pin *pin =
			!is_for_one || volume == one ? tt_alert_pin(alert, volume) : NULL;

		if (pin != NULL) {
			tt_volume_unpin(volume, pin);
		}
	}
	alert->has_snapshot &= is_for_one && one != tt_alert_volume(guard->history, alert);
	alert->acknowledged |= acknowledges;
	return true;
}

bool
tt_alerts_apply(struct tt_guard *guard, struct tt_record *record)
{
	return (record->type == TT_RECORD_ALERT ? apply_alert : apply_freeing)(guard,
									       &record->body);
}

void
tt_alerts_save(const struct tt_alerts *alerts, struct tt_encoder *out)
{
	for (uint32_t i = 0; i < alerts->count; i++) {
		uint8_t *header = tt_record_begin(out);

		encode(out, &alerts->entries[i]);
		tt_record_end(out, header, TT_RECORD_ALERT);
	}
}

int
tt_alert_log(struct tt_task *task, const struct tt_alert *alert, struct tt_volume *const *others,
	     uint32_t count)
{
	uint8_t body[TT_ALERT_RECORD_BYTES + 2 * TT_MAX_GROUP_VOLUMES];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	encode(&out, alert);
	for (uint32_t i = 0; i < count; i++) {
		tt_put(&out, others[i]->id, 2);
	}
	return tt_task_log(task, TT_RECORD_ALERT, body, &out);
}

void
tt_alert_encode_freeing(struct tt_encoder *out, uint32_t id, bool acknowledges,
			const struct tt_volume *volume)
{
	tt_put(out, id, 4);
	tt_put(out, acknowledges, 1);
	if (volume != NULL) {
		tt_put(out, volume->id, 2);
	}
}

static bool
has_any_snapshot(const struct tt_history *history, const struct tt_alert *alert)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (tt_alert_pin(alert, volume) != NULL) {
			return true;
		}
	}
	return false;
}

static int
acknowledge(void *arg)
{
	struct tt_task *task = arg;
	struct tt_guard *guard = task->plugin_state;
	uint32_t id = SPDK_CONTAINEROF(task, struct tt_alert_ack, task)->id;
	const struct tt_alert *alert = find(&guard->alerts, id);
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (alert == NULL) {
		return tt_fail(
			&task->error, -ENOENT,
			"id %u is not an alert of the store of %s. tt_get_alerts lists those that are",
			id, task->volume->name);
	}
	if (has_any_snapshot(task->history, alert) &&
	    tt_protection_check(guard->space, "free an alert's snapshot", &task->error) != 0) {
		return task->error.code;
	}
	tt_alert_encode_freeing(&out, id, true, NULL);
	return tt_task_log(task, TT_RECORD_FREE_ALERT, body, &out);
}

const struct tt_task_type g_tt_alert_ack = {
	.steps = TT_STEPS(TT_STEP(acknowledge)),
	.plugin = &g_tt_guard_plugin,
};

static int
copy_alerts(struct tt_task *task)
{
	struct tt_get_alerts *request = SPDK_CONTAINEROF(task, struct tt_get_alerts, task);
	const struct tt_alerts *all = &((const struct tt_guard *)task->plugin_state)->alerts;

	for (const struct tt_alert *alert = all->entries; alert < all->entries + all->count;
	     alert++) {
		const struct tt_volume *own = tt_alert_volume(task->history, alert);
		uint32_t index = request->alerts.count;

		if (!request->wants_all && !tt_alert_concerns(alert, own, task->volume)) {
			continue;
		}
		request->alerts.entries[request->alerts.count++] = *alert;
		request->clean_walls[index] = tt_moment_of(task->history, alert->clean).wall;
		if (!request->wants_all && own != task->volume) {
			request->alerts.entries[index].has_snapshot =
				tt_alert_pin(alert, task->volume) != NULL;
		}
		if (own != NULL) {
			memcpy(request->volume_names[index], own->name, TT_NAME_SIZE);
			memcpy(request->group_names[index], own->group_name, TT_NAME_SIZE);
		}
	}
	return 0;
}

const struct tt_task_type g_tt_get_alerts = {.at_once = copy_alerts, .plugin = &g_tt_guard_plugin};
