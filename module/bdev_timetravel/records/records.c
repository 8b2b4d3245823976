/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/records.h"

#include "records/catalog.h"
#include "records/effects.h"
#include "records/outbound_records.h"
#include "records/page_records.h"
#include "records/pin_records.h"
#include "records/replica_records.h"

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

	return id < TT_VOLUME_IDS ? history->volume_by_id[id] : NULL;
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

void
tt_put_loan(struct tt_encoder *out, const struct tt_loan *loan)
{
	tt_put(out, loan->at, 6);
	tt_put(out, loan->first_page, 5);
	tt_put(out, loan->end_page, 5);
	tt_put(out, loan->count, 6);
}

struct tt_loan
tt_get_loan(struct tt_decoder *in)
{
	struct tt_loan loan = {.at = tt_get(in, 6)};

	loan.first_page = tt_get(in, 5);
	loan.end_page = tt_get(in, 5);
	loan.count = tt_get(in, 6);
	return loan;
}

bool
tt_advance_time(struct tt_history *history, uint64_t time)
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

	if (seq <= history->seq || !tt_advance_time(history, tt_get(in, 8))) {
		return false;
	}
	history->seq = seq;
	history->next_seq = spdk_max(history->next_seq, seq + 1);

	return true;
}

void
tt_encode_period(struct tt_encoder *out, const struct tt_clock_period *period, bool is_load)
{
	tt_put(out, period->time, 8);
	tt_put(out, period->wall, 8);
	tt_put(out, period->downtime, 8);
	tt_put(out, period->lost_after, 6);
	tt_put(out, period->lost_before, 6);
	tt_put(out, is_load, 1);
}

/* Views last only until the store is unloaded. */
static void
drop_view_pins(struct tt_history *history)
{
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		tt_volume_unpin_all(volume, TT_PIN_VIEW);
	}
}

static bool
apply_period(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_clock_period period;

	period.time = tt_get(in, 8);
	period.wall = (int64_t)tt_get(in, 8);
	period.downtime = tt_get(in, 8);
	period.lost_after = tt_get(in, 6);
	period.lost_before = tt_get(in, 6);
	if (!tt_is_wall_time(period.wall) || period.downtime >= TT_MAX_TIME ||
	    !tt_advance_time(history, period.time)) {
		return false;
	}
	tt_clock_add_period(&history->clock, &period);
	history->next_seq = spdk_max(history->next_seq, period.lost_before + 1);
	if (tt_get(in, 1)) {
		drop_view_pins(history);
	}
	return true;
}

void
tt_encode_expire(struct tt_encoder *out, const struct tt_volume *volume,
		 struct tt_point window_start, struct tt_point guard_start)
{
	tt_put(out, volume->id, 2);
	tt_put_point(out, window_start);
	tt_put_point(out, guard_start);
}

static bool
apply_expire(struct tt_history *history, struct tt_decoder *in)
{
	while (tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_volume(history, in);
		struct tt_point window_start = tt_get_point(history, in);
		struct tt_point guard_start = tt_get_point(history, in);

		if (volume == NULL || in->overrun || window_start.seq < volume->window_start.seq ||
		    guard_start.seq < volume->guard_start.seq ||
		    guard_start.seq > window_start.seq) {
			return false;
		}
		volume->window_start = window_start;
		volume->guard_start = guard_start;
	}
	return true;
}

static bool
apply_close_batch(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);

	if (volume != NULL && !TAILQ_EMPTY(&volume->batches)) {
		TAILQ_LAST(&volume->batches, tt_batches)->is_closed = true;
	}
	return volume != NULL;
}

static bool
apply_without_pages(struct tt_records *records, struct tt_record *record)
{
	struct tt_history *history = records->history;
	struct tt_decoder *in = &record->body;

	switch (record->type) {
	case TT_RECORD_EXPIRE:
		return apply_expire(history, in);
	case TT_RECORD_TICK:
		return tt_advance_time(history, tt_get(in, 8));
	case TT_RECORD_CLOCK_PERIOD:
		return apply_period(history, in);
	case TT_RECORD_CLOSE_BATCH:
		return apply_close_batch(history, in);
	case TT_RECORD_COMMIT:
		return tt_effects_apply(records, in);
	case TT_RECORD_GROUP_ROLLBACK:
		return tt_apply_group_rollback(history, in);
	default:
		return tt_catalog_apply(history, record) || tt_pin_records_apply(history, record) ||
		       tt_replica_records_apply(history, record) ||
		       tt_outbound_records_apply(history, record) || tt_image_load(records, record);
	}
}

bool
tt_records_apply(struct tt_records *records, struct tt_record *record)
{
	switch (record->type) {
	case TT_RECORD_WRITE:
		return tt_apply_write(records->history, record);
	case TT_RECORD_VERSIONS:
		return tt_apply_versions(records->history, record);
	case TT_RECORD_BULK:
		return tt_apply_bulk(records->history, record);
	case TT_RECORD_STAGE:
	case TT_RECORD_STAGED:
		return tt_staged_apply(records, record);
	default:
		return record->page_count == 0 && apply_without_pages(records, record);
	}
}
