/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/guard.h"

static int
init(void *state, struct tt_tasks *tasks)
{
	struct tt_guard *guard = state;

	guard->history = tasks->history;
	guard->space = tasks->space;
	guard->tasks = tasks;
	return 0;
}

static bool
poll_guard(void *state)
{
	bool progress = tt_damage_watch_poll(state);

	return tt_alerter_poll(state) || progress;
}

static bool
is_drained(const void *state)
{
	return !tt_verifier_is_running(&((const struct tt_guard *)state)->damage_watch.verifier);
}

static void
fini(void *state)
{
	tt_verifier_fini(&((struct tt_guard *)state)->damage_watch.verifier);
}

static bool
apply(void *state, struct tt_record *record)
{
	return (record->type == TT_RECORD_ALERT || record->type == TT_RECORD_FREE_ALERT) &&
	       tt_alerts_apply(state, record);
}

static void
save(const void *state, struct tt_encoder *out)
{
	tt_alerts_save(&((const struct tt_guard *)state)->alerts, out);
}

static uint64_t
saved_bytes(const void *state)
{
	return (uint64_t)((const struct tt_guard *)state)->alerts.count * TT_ALERT_RECORD_BYTES;
}

static void
add_offer(const void *state, const struct tt_volume *owner, struct tt_offer *offer)
{
	offer->can_give_up |= tt_alerter_can_yield(state, owner);
}

/* It cannot wait for the index, so the point may be too early, which is the safe side. */
static struct tt_point
point_at(void *volume, uint64_t time)
{
	return tt_point_guarded(volume, TT_MAX_SEQ, time, NULL);
}

static void
follow_policy(struct tt_guard *guard, const struct tt_volume *volume)
{
	if (volume->id != TT_LEGACY_VOLUME) {
		__atomic_store_n(&guard->detects[volume->id],
				 tt_setting_of(guard->space, volume, TT_DETECT), __ATOMIC_RELAXED);
	}
}

static void
on_event(void *state, const struct tt_event *event)
{
	struct tt_guard *guard = state;
	struct tt_history *history = guard->history;
	const struct tt_volume *volume;
	uint32_t id = event->volume != NULL ? event->volume->id : 0;

	switch (event->kind) {
	case TT_EVENT_VOLUME_ADDED:
		guard->detectors[id] = tt_detector_create(point_at, event->volume);
		guard->filling_watch.told_of_quota[id] = false;
		follow_policy(guard, event->volume);
		guard->samplers[id] = (struct tt_sampler){.state = history->store.env->salt + id};
		break;
	case TT_EVENT_VOLUME_REMOVED:
		tt_detector_destroy(guard->detectors[id]);
		break;
	case TT_EVENT_SNAPSHOT_DELETED:
		tt_alerts_forget_snapshot(&guard->alerts, event->volume, event->name);
		break;
	case TT_EVENT_ROLLED_BACK:
		if (!history->store.replaying) {
			tt_detector_rearm(guard->detectors[id], history->now);
		}
		break;
	case TT_EVENT_POLICY_CHANGED:
		TAILQ_FOREACH(volume, &history->volumes, link) {
			follow_policy(guard, volume);
		}
		break;
	default:
		break;
	}
}

static void
on_read(void *state, const struct tt_volume *volume, uint64_t offset, uint64_t length)
{
	const struct tt_guard *guard = state;

	if (__atomic_load_n(&guard->detects[volume->id], __ATOMIC_RELAXED)) {
		tt_detector_note_read(
			guard->detectors[volume->id], offset, length,
			__atomic_load_n(&guard->history->coarse_now, __ATOMIC_RELAXED));
	}
}

static void
on_change(void *state, const struct tt_guest_change *change)
{
	struct tt_guard *guard = state;
	const struct tt_history *history = guard->history;
	struct tt_detector *detector = guard->detectors[change->volume->id];
	/* An alert looks the clean point's time up again. */
	struct tt_point before = {change->seq - 1, history->time};
	struct iovec bytes = {change->bytes, change->length};

	if (!guard->detects[change->volume->id]) {
		return;
	}
	if (change->is_trim) {
		tt_detector_note_trim(detector, change->offset, change->length, change->overwritten,
				      before, history->now);
		return;
	}
	tt_detector_note_write(detector, change->offset, change->length, change->overwritten,
			       change->bytes == NULL ?
				       TT_NOT_SAMPLED :
				       tt_sample_write(&guard->samplers[change->volume->id], &bytes,
						       1, history->now),
			       before, history->now);
}

const struct tt_plugin g_tt_guard_plugin = {
	.init = init,
	.poll = poll_guard,
	.is_drained = is_drained,
	.fini = fini,
	.apply = apply,
	.save = save,
	.saved_bytes = saved_bytes,
	.offer = add_offer,
	.on_event = on_event,
	.on_read = on_read,
	.on_change = on_change,
};
