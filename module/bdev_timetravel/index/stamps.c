/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/stamps.h"

#include "index/history.h"

#define KIND_SHIFT 48U

struct tt_row
tt_stamp_row(const struct tt_stamp *stamp)
{
	return (struct tt_row){.page = TT_STAMP_PAGE,
			       .seq = stamp->point.seq,
			       .time = stamp->point.time,
			       .flags = TT_STAMP,
			       .content = stamp->wall,
			       .extra = (uint64_t)stamp->kind << KIND_SHIFT | stamp->source_seq};
}

static int
describe(const struct tt_row *row, struct tt_stamp *stamp)
{
	uint64_t kind = row->extra >> KIND_SHIFT;

	if (row->seq == 0) {
		return 0;
	}
	if (tt_row_form(row) != TT_STAMP || kind == TT_STAMP_NONE || kind > TT_STAMP_DEMOTED ||
	    row->content >= TT_MAX_TIME) {
		return -EILSEQ;
	}
	*stamp = (struct tt_stamp){kind,
				   {row->seq, row->time},
				   row->end,
				   row->extra & TT_MAX_SEQ,
				   (int64_t)row->content};
	return 0;
}

int
tt_stamp_at(const struct tt_volume *volume, uint64_t seq, struct tt_stamp *stamp)
{
	struct tt_cursor cursor = {volume, TT_STAMP_PAGE, .seq = seq};
	struct tt_row row;
	int rc;

	if (seq >= volume->replica.last.point.seq) {
		*stamp = volume->replica.last;
		return 0;
	}
	*stamp = (struct tt_stamp){0};
	rc = tt_cursor_row(&cursor, &row);
	return rc != 0 ? rc : describe(&row, stamp);
}

int
tt_stamp_after(const struct tt_volume *volume, uint64_t seq, struct tt_stamp *stamp)
{
	struct tt_cursor cursor = {volume, TT_STAMP_PAGE, .seq = seq};
	struct tt_row row;
	int rc;

	*stamp = (struct tt_stamp){0};
	if (seq >= volume->replica.last.point.seq) {
		return 0;
	}
	rc = tt_cursor_later_row(&cursor, &row);
	if (rc == 0 && row.seq <= seq) {
		cursor.seq = row.end;
		rc = tt_cursor_later_row(&cursor, &row);
	}
	return rc != 0 ? rc : row.seq <= seq ? -EILSEQ : describe(&row, stamp);
}

int
tt_stamp_snap(const struct tt_volume *volume, struct tt_point *point)
{
	struct tt_stamp stamp;
	int rc = tt_stamp_at(volume, point->seq, &stamp);

	if (rc != 0 || !tt_stamp_is_own(&stamp) || tt_has_no_point(&volume->replica) ||
	    point->seq < volume->replica.born.seq) {
		*point = stamp.point;
	}
	return rc;
}

static bool
is_later(const struct tt_stamp *stamp, bool by_wall, int64_t value)
{
	return (by_wall ? stamp->wall : (int64_t)stamp->source_seq) > value;
}

static int
bisect(const struct tt_volume *volume, uint64_t from, bool by_wall, int64_t value,
       struct tt_stamp_pair *pair)
{
	const struct tt_stamp *last = &volume->replica.last;
	struct tt_stamp probe;
	int rc;

	*pair = (struct tt_stamp_pair){0};
	if (!is_later(last, by_wall, value)) {
		pair->before = *last;
		return 0;
	}
	pair->after = *last;
	rc = tt_stamp_at(volume, from, &probe);
	if (rc == 0 && probe.kind == TT_STAMP_NONE) {
		rc = tt_stamp_after(volume, from, &probe);
	}
	while (rc == 0 && probe.kind != TT_STAMP_NONE) {
		uint64_t low;

		*(is_later(&probe, by_wall, value) ? &pair->after : &pair->before) = probe;
		low = pair->before.end;
		if (pair->before.kind == TT_STAMP_NONE || low >= pair->after.point.seq) {
			return 0;
		}
		rc = tt_stamp_at(volume, low + (pair->after.point.seq - low) / 2, &probe);
		rc = rc == 0 && probe.point.seq < low ? -EILSEQ : rc;
	}
	return rc;
}

int
tt_stamps_around_wall(const struct tt_volume *volume, int64_t wall, struct tt_stamp_pair *pair)
{
	return bisect(volume, tt_point_oldest(volume).seq, true, wall, pair);
}

int
tt_stamps_around_source(const struct tt_volume *volume, uint64_t seq, struct tt_stamp_pair *pair)
{
	uint64_t from = spdk_max(tt_point_oldest(volume).seq, volume->replica.first_seq);

	*pair = (struct tt_stamp_pair){0};
	return volume->replica.first_seq == 0 ? 0 : bisect(volume, from, false, (int64_t)seq, pair);
}

bool
tt_is_unsettled(const struct tt_volume *volume)
{
	return volume->last_change.seq > volume->replica.last.point.seq;
}
