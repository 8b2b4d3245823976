/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

#define HEAD_EDGE 1U
#define TAIL_EDGE 2U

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
tt_encode_change(struct tt_encoder *out, const struct tt_volume *volume,
		 const struct tt_extent *extent)
{
	tt_put(out, volume->history->next_seq, 6);
	tt_put(out, volume->history->now, 8);
	tt_put(out, volume->id, 2);
	tt_put(out, extent->page, 5);
	tt_put(out, extent->count, 5);
	tt_put(out, extent->edges[TT_HEAD] * HEAD_EDGE | extent->edges[TT_TAIL] * TAIL_EDGE, 2);
}

/* Returns the volume, or NULL if the record is not the next change of one. */
static struct tt_volume *
decode_change(struct tt_history *history, struct tt_decoder *in, struct tt_change *change,
	      struct tt_extent *extent)
{
	struct tt_volume *volume;
	uint64_t edges;

	change->seq = tt_get(in, 6);
	change->time = tt_get(in, 8);
	change->count = 1;
	volume = tt_decode_volume(history, in);
	extent->page = tt_get(in, 5);
	extent->count = tt_get(in, 5);
	edges = tt_get(in, 2);
	extent->edges[TT_HEAD] = edges & HEAD_EDGE;
	extent->edges[TT_TAIL] = edges & TAIL_EDGE;

	if (volume == NULL || change->seq <= history->seq || edges > (HEAD_EDGE | TAIL_EDGE) ||
	    extent->count < tt_extent_edge_count(extent) ||
	    extent->page + extent->count > tt_volume_pages(volume) ||
	    !advance_time(history, change->time)) {
		return NULL;
	}
	history->seq = change->seq;
	history->next_seq = spdk_max(history->next_seq, change->seq + 1);
	tt_clock_note(&history->clock, change->seq, change->time);
	return volume;
}

static bool
apply_write(struct tt_history *history, struct tt_record *record)
{
	struct tt_change change = {.op = TT_OP_WRITE};
	struct tt_extent extent;
	struct tt_volume *volume = decode_change(history, &record->body, &change, &extent);

	if (volume == NULL || extent.count != record->page_count) {
		return false;
	}
	tt_volume_begin_change(volume);
	for (uint32_t i = 0; i < record->page_count; i++) {
		change.page = extent.page + i;
		tt_volume_change(volume, &change, tt_placement_get(record->placements, i).content);
	}
	tt_volume_end_change(volume);
	return true;
}

/* A trim is a rollback to before the first write, short enough to be applied at once. */
static bool
apply_range(struct tt_history *history, struct tt_record *record)
{
	bool is_rollback = record->type == TT_RECORD_ROLLBACK;
	struct tt_bulk bulk = {.change.op = is_rollback ? TT_OP_ROLLBACK : TT_OP_ZERO};
	uint32_t placed = 0;

	bulk.volume = decode_change(history, &record->body, &bulk.change, &bulk.extent);
	if (bulk.volume == NULL || record->page_count != tt_extent_edge_count(&bulk.extent)) {
		return false;
	}
	for (int edge = 0; edge < TT_EDGES; edge++) {
		if (bulk.extent.edges[edge]) {
			bulk.edge_contents[edge] =
				tt_placement_get(record->placements, placed++).content;
		}
	}
	if (is_rollback) {
		bulk.to = tt_get(&record->body, 6);
		return bulk.to < bulk.change.seq && tt_bulk_begin(history, &bulk);
	}
	if (bulk.extent.count > TT_MAX_ZERO_PAGES) {
		return false;
	}
	tt_bulk_apply_at_once(&bulk);
	return true;
}

void
tt_encode_expire(struct tt_encoder *out, struct tt_point horizon, uint32_t reap,
		 const struct tt_sweep *sweep)
{
	tt_put(out, horizon.seq, 6);
	tt_put(out, horizon.time, 8);
	tt_put(out, reap, 2);
	if (sweep->volume != NULL) {
		tt_put(out, sweep->volume->id, 2);
		tt_put(out, sweep->budget, 2);
		tt_put(out, sweep->end, 5);
	}
}

static bool
apply_expire(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_point horizon;
	struct tt_sweep sweep = {0};
	uint32_t reap;

	horizon.seq = tt_get(in, 6);
	horizon.time = tt_get(in, 8);
	reap = tt_get(in, 2);
	if (tt_decoder_left(in) > 0) {
		sweep.volume = tt_decode_volume(history, in);
		sweep.budget = tt_get(in, 2);
		sweep.end = tt_get(in, 5);
		if (sweep.volume == NULL || sweep.end > tt_volume_pages(sweep.volume)) {
			return false;
		}
	}
	if (horizon.seq < history->horizon.seq || horizon.seq > history->seq ||
	    horizon.time > history->time) {
		return false;
	}
	history->horizon = horizon;
	tt_retention_reclaim(history, reap, &sweep);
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
		for (uint32_t i = volume->pins.count; i-- > 0;) {
			tt_volume_unpin(volume, i);
		}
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
	if (span.wall <= -(int64_t)TT_MAX_TIME || span.wall >= (int64_t)TT_MAX_TIME ||
	    span.downtime >= TT_MAX_TIME || !advance_time(history, span.time)) {
		return false;
	}
	tt_clock_add_span(&history->clock, &span);
	history->next_seq = spdk_max(history->next_seq, span.lost_before + 1);
	if (tt_get(in, 1)) {
		drop_view_pins(history);
	}
	return true;
}

void
tt_encode_pin(struct tt_encoder *out, const struct tt_volume *volume, const struct tt_pin *pin)
{
	tt_put(out, volume->id, 2);
	tt_put(out, pin->point.seq, 6);
	tt_put(out, pin->point.time, 8);
}

static bool
apply_pin(struct tt_history *history, struct tt_decoder *in, bool add)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	struct tt_pin pin;

	pin.point.seq = tt_get(in, 6);
	pin.point.time = tt_get(in, 8);
	if (volume == NULL || pin.point.seq > history->seq || pin.point.time > history->time) {
		return false;
	}
	if (add && volume->pins.count < TT_MAX_PINS) {
		tt_pins_add(&volume->pins, &pin);
		history->pin_count++;
		return true;
	}
	if (!add && tt_pins_any(&volume->pins, pin.point.seq, pin.point.seq + 1)) {
		tt_volume_unpin(volume, tt_pins_seek(&volume->pins, pin.point.seq));
		return true;
	}
	return false;
}

static bool
dispatch(struct tt_history *history, struct tt_record *record)
{
	struct tt_decoder *in = &record->body;

	switch (record->type) {
	case TT_RECORD_WRITE:
		return apply_write(history, record);
	case TT_RECORD_ZERO:
	case TT_RECORD_ROLLBACK:
		return apply_range(history, record);
	case TT_RECORD_EXPIRE:
		return apply_expire(history, in);
	case TT_RECORD_TICK:
		return advance_time(history, tt_get(in, 8));
	case TT_RECORD_SPAN:
		return apply_span(history, in);
	case TT_RECORD_POLICY:
		return tt_policy_decode(&history->policy, in);
	case TT_RECORD_PIN:
	case TT_RECORD_UNPIN:
		return apply_pin(history, in, record->type == TT_RECORD_PIN);
	default:
		return tt_image_load(history, record);
	}
}

bool
tt_record_apply(struct tt_store *store, struct tt_record *record)
{
	return (record->page_count == 0 || takes_seq(record->type)) &&
	       dispatch(tt_history_of(store), record) && tt_decoder_done(&record->body);
}
