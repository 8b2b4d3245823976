/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/catalog.h"
#include "history/history.h"
#include "history/page_records.h"
#include "history/purge.h"

static bool
takes_seq(uint16_t type)
{
	return type >= TT_RECORD_WRITE && type < TT_RECORD_EXPIRE;
}

bool
tt_record_try_append(struct tt_history *history, struct tt_commit *commit)
{
	if (!tt_journal_has_room(&history->store, commit)) {
		return false;
	}
	tt_journal_append(&history->store, commit);
	history->next_seq += takes_seq(commit->type);
	return true;
}

struct tt_volume *
tt_decode_volume(const struct tt_history *history, struct tt_decoder *in)
{
	uint64_t id = tt_get(in, 2);

	return id < TT_MAX_VOLUMES ? history->volume_by_id[id] : NULL;
}

void
tt_put_point(struct tt_encoder *out, struct tt_point point)
{
	tt_put(out, point.seq, 6);
	tt_put(out, point.time, 8);
}

struct tt_point
tt_get_point(const struct tt_history *history, struct tt_decoder *in)
{
	struct tt_point point = {.seq = tt_get(in, 6)};

	point.time = tt_get(in, 8);
	in->overrun |= point.seq > history->seq || point.time > history->time;
	return point;
}

static bool
advance_time(struct tt_history *history, uint64_t time)
{
	if (time < history->time || time >= TT_MAX_TIME) {
		return false;
	}
	history->time = time;
	return true;
}

void
tt_encode_next_seq(struct tt_encoder *out, const struct tt_history *history)
{
	tt_put(out, history->next_seq, 6);
	tt_put(out, history->now, 8);
}

bool
tt_decode_next_seq(struct tt_history *history, struct tt_decoder *in)
{
	uint64_t seq = tt_get(in, 6);

	if (seq <= history->seq || !advance_time(history, tt_get(in, 8))) {
		return false;
	}
	history->seq = seq;
	history->next_seq = spdk_max(history->next_seq, seq + 1);
	tt_clock_note(&history->clock, seq, history->time);
	return true;
}

void
tt_encode_expire(struct tt_encoder *out, struct tt_point horizon, struct tt_point guard_horizon,
		 uint32_t reap, const struct tt_chore *chore)
{
	tt_put_point(out, horizon);
	tt_put_point(out, guard_horizon);
	tt_put(out, reap, 2);
	if (chore->volume != NULL) {
		tt_put(out, chore->volume->id, 2);
		tt_put(out, chore->kind, 1);
		tt_put(out, chore->budget, 2);
		tt_put(out, chore->end, 5);
	}
}

static bool
apply_expire(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_point horizon = tt_get_point(history, in),
			guard_horizon = tt_get_point(history, in);
	uint32_t reap = tt_get(in, 2);
	struct tt_chore chore = {0};

	if (tt_decoder_left(in) > 0) {
		chore.volume = tt_decode_volume(history, in);
		chore.kind = tt_get(in, 1);
		chore.budget = tt_get(in, 2);
		chore.end = tt_get(in, 5);
		if (chore.volume == NULL || chore.kind >= TT_CHORE_KINDS ||
		    chore.end > tt_volume_pages(chore.volume)) {
			return false;
		}
	}
	if (in->overrun || horizon.seq < history->horizon.seq ||
	    guard_horizon.seq < history->guard_horizon.seq || guard_horizon.seq > horizon.seq) {
		return false;
	}
	history->horizon = horizon;
	history->guard_horizon = guard_horizon;
	tt_retention_reclaim(history, reap, &chore);
	return true;
}

void
tt_encode_span(struct tt_encoder *out, const struct tt_span *span, bool is_load)
{
	tt_put(out, span->time, 8);
	tt_put(out, span->wall, 8);
	tt_put(out, span->downtime, 8);
	tt_put(out, span->lost_after, 6);
	tt_put(out, span->lost_before, 6);
	tt_put(out, is_load, 1);
}

/* Views end with the run that opened them. */
static void
drop_view_pins(struct tt_history *history)
{
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		tt_volume_unpin_all(volume, TT_PIN_VIEW);
	}
}

static bool
apply_span(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_span span;

	span.time = tt_get(in, 8);
	span.wall = (int64_t)tt_get(in, 8);
	span.downtime = tt_get(in, 8);
	span.lost_after = tt_get(in, 6);
	span.lost_before = tt_get(in, 6);
	if (!tt_is_wall_time(span.wall) || span.downtime >= TT_MAX_TIME ||
	    !advance_time(history, span.time)) {
		return false;
	}
	tt_clock_add_span(&history->clock, &span);
	history->next_seq = spdk_max(history->next_seq, span.lost_before + 1);
	if (tt_get(in, 1)) {
		drop_view_pins(history);
	}
	return true;
}

static bool
apply_policy(struct tt_history *history, struct tt_decoder *in)
{
	bool sound = tt_policy_decode(&history->policy, in);

	tt_history_follow_policy(history);
	return sound;
}

static bool
apply_without_pages(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;

	switch (record->type) {
	case TT_RECORD_RANGES:
		return tt_apply_ranges(history, record);
	case TT_RECORD_EXPIRE:
		return apply_expire(history, in);
	case TT_RECORD_TICK:
		return advance_time(history, tt_get(in, 8));
	case TT_RECORD_SPAN:
		return apply_span(history, in);
	case TT_RECORD_POLICY:
		return apply_policy(history, in);
	case TT_RECORD_PURGE:
		return tt_purge_apply(history, in);
	case TT_RECORD_PURGE_END:
		tt_sanitizer_note_purge(history);
		return true;
	case TT_RECORD_SCRUBBED:
		history->sanitizer.purge = TT_PURGE_NONE;
		return true;
	case TT_RECORD_HOLD:
	case TT_RECORD_RELEASE:
	case TT_RECORD_LOCK:
		return tt_protection_apply(history, record);
	case TT_RECORD_AUDIT:
		return tt_audit_log_apply(&history->audit_log, in);
	case TT_RECORD_ALERT:
	case TT_RECORD_FREE_ALERT:
		return tt_alerts_apply(history, record);
	case TT_RECORD_STATE:
	case TT_RECORD_ERA:
	case TT_RECORD_VERSIONS:
	case TT_RECORD_CHANGES:
	case TT_RECORD_GUARDS:
		return tt_image_load(history, record);
	default:
		return tt_catalog_apply(history, record);
	}
}

bool
tt_record_apply(struct tt_store *store, struct tt_record *record)
{
	struct tt_history *history = tt_history_of(store);
	bool sound;

	switch (record->type) {
	case TT_RECORD_WRITE:
		sound = tt_apply_write(history, record);
		break;
	case TT_RECORD_ZERO:
	case TT_RECORD_ROLLBACK:
	case TT_RECORD_COPY:
		sound = tt_apply_extent(history, record);
		break;
	default:
		sound = record->page_count == 0 && apply_without_pages(history, record);
	}
	return sound && tt_decoder_done(&record->body);
}
