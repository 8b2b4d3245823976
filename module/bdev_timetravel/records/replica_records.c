/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/replica_records.h"

#include "index/stamps.h"
#include "records/records.h"

void
tt_encode_stamp(struct tt_encoder *out, const struct tt_history *history, uint64_t source_seq,
		int64_t wall)
{
	tt_encode_next_seq(out, history);
	tt_put(out, source_seq, 6);
	tt_put(out, wall, 8);
}

void
tt_encode_stamp_entry(struct tt_encoder *out, const struct tt_volume *volume,
		      enum tt_stamp_kind kind)
{
	tt_put(out, volume->id, 2);
	tt_put(out, kind, 1);
}

static void
set_role(struct tt_volume *volume, bool is_replica)
{
	volume->history->detail_count += tt_has_stamps(&volume->replica) ? 0 : TT_REPLICA_DETAILS;
	volume->replica.session = 0;
	__atomic_store_n(&volume->replica.is_replica, is_replica, __ATOMIC_RELEASE);
}

static void
add_stamp(struct tt_volume *volume, const struct tt_stamp *stamp)
{
	struct tt_row row = tt_stamp_row(stamp);

	tt_batch_add_stamp(volume, &row);
	volume->replica.last = *stamp;
}

/* A volume that never held anything has no past worth a point, and takes the source's times. */
static bool
demote(struct tt_volume *volume, struct tt_stamp *stamp)
{
	struct tt_replica *replica = &volume->replica;
	bool is_blank = tt_has_no_point(replica) ||
			(volume->last_change.seq == 0 && volume->lineage.name[0] == '\0');

	set_role(volume, true);
	replica->binding = (struct tt_binding){0};
	replica->position = replica->first_seq = replica->exact_from = stamp->source_seq = 0;
	if (!is_blank) {
		add_stamp(volume, stamp);
		replica->as_of = stamp->wall - 1;
	}
	return tt_volume_pages(volume) <= TT_STAMP_PAGE;
}

static bool
promote(struct tt_volume *volume, struct tt_stamp *stamp)
{
	if (tt_has_no_point(&volume->replica)) {
		return false;
	}
	stamp->source_seq = volume->replica.position;
	add_stamp(volume, stamp);
	volume->replica.as_of = stamp->wall - 1;
	set_role(volume, false);
	return true;
}

static bool
receive(struct tt_volume *volume, struct tt_stamp *stamp)
{
	struct tt_replica *replica = &volume->replica;
	bool is_first = replica->first_seq == 0;

	if (stamp->source_seq < replica->position) {
		return false;
	}
	/* Seq 1 comes as a whole volume, but leaves out no point after seq 0. */
	if (stamp->kind == TT_STAMP_GAP && stamp->source_seq == 1 && replica->position == 0 &&
	    !is_first) {
		stamp->kind = TT_STAMP_EXACT;
	}
	if (stamp->kind == TT_STAMP_NONE && (is_first || tt_is_unsettled(volume))) {
		stamp->kind = TT_STAMP_EXACT;
	}
	/* Those that followed it as a source would keep its history for ever. */
	if (replica->last.kind == TT_STAMP_DEMOTED) {
		volume->history->detail_count -= volume->outbound.follower_count;
		volume->outbound.follower_count = 0;
	}
	replica->born = tt_has_no_point(replica) ? stamp->point : replica->born;
	replica->first_seq = is_first ? stamp->point.seq : replica->first_seq;
	if (is_first || stamp->kind == TT_STAMP_GAP) {
		replica->exact_from = stamp->source_seq;
		replica->gaps += !is_first;
	}
	if (stamp->kind != TT_STAMP_NONE) {
		add_stamp(volume, stamp);
	}
	replica->position = stamp->source_seq;
	replica->as_of = stamp->wall - 1;
	return true;
}

/* No stamp is earlier than what the replica has already shown as whole, whatever a source says. */
static bool
stamp_volume(struct tt_volume *volume, struct tt_stamp stamp)
{
	if (volume == NULL || volume->deleted || volume->replica.settled.seq == stamp.point.seq ||
	    stamp.kind > TT_STAMP_DEMOTED ||
	    (stamp.kind != TT_STAMP_DEMOTED && !volume->replica.is_replica)) {
		return false;
	}
	stamp.wall = spdk_max(stamp.wall, volume->replica.as_of + 1);
	volume->replica.settled = stamp.point;
	return (stamp.kind == TT_STAMP_DEMOTED	? demote :
		stamp.kind == TT_STAMP_PROMOTED ? promote :
						  receive)(volume, &stamp);
}

static bool
apply_stamp(struct tt_history *history, struct tt_decoder *in)
{
	bool is_sound = tt_decode_next_seq(history, in);
	struct tt_stamp stamp = {.point = {history->seq, history->time},
				 .source_seq = tt_get(in, 6)};

	stamp.wall = (int64_t)tt_get(in, 8);
	is_sound &= tt_is_wall_time(stamp.wall);
	while (is_sound && tt_decoder_left(in) > 0) {
		struct tt_volume *volume = tt_decode_volume(history, in);

		stamp.kind = tt_get(in, 1);
		is_sound = !in->overrun && stamp_volume(volume, stamp);
	}
	return is_sound;
}

void
tt_encode_binding(struct tt_encoder *out, const struct tt_volume *volume,
		  const struct tt_binding *binding)
{
	tt_put(out, volume->id, 2);
	tt_put_bytes(out, &binding->origin, sizeof(binding->origin));
	tt_put(out, binding->epoch.time, 8);
	tt_put(out, binding->epoch.wall, 8);
	tt_put(out, binding->notes, 8);
	tt_put(out, binding->noted_seq, 6);
	tt_put(out, binding->last_purge, 8);
	tt_put(out, binding->least_reference, 6);
	tt_put(out, binding->cannot_rejoin, 1);
	tt_put(out, binding->pending.seq, 6);
	tt_put(out, binding->pending.since, 6);
	tt_put(out, binding->pending.offset, 8);
}

static bool
apply_binding(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_binding *binding = &volume->replica.binding;

	tt_get_bytes(in, &binding->origin, sizeof(binding->origin));
	binding->epoch.time = tt_get(in, 8);
	binding->epoch.wall = (int64_t)tt_get(in, 8);
	binding->notes = tt_get(in, 8);
	binding->noted_seq = tt_get(in, 6);
	binding->last_purge = tt_get(in, 8);
	binding->least_reference = tt_get(in, 6);
	binding->cannot_rejoin = tt_get(in, 1);
	binding->pending.seq = tt_get(in, 6);
	binding->pending.since = tt_get(in, 6);
	binding->pending.offset = tt_get(in, 8);
	return tt_has_stamps(&volume->replica) && binding->epoch.time < TT_MAX_TIME &&
	       tt_is_wall_time(binding->epoch.wall);
}

void
tt_replica_save(const struct tt_volume *volume, struct tt_encoder *out)
{
	const struct tt_replica *replica = &volume->replica;
	uint8_t *header;

	if (!tt_has_stamps(replica)) {
		return;
	}
	header = tt_record_begin(out);
	tt_put(out, volume->id, 2);
	tt_put(out, replica->is_replica, 1);
	tt_put(out, replica->last.kind, 1);
	tt_put_point(out, replica->last.point);
	tt_put(out, replica->last.source_seq, 6);
	tt_put(out, replica->last.wall, 8);
	tt_put_point(out, replica->settled);
	tt_put_point(out, replica->born);
	tt_put(out, replica->first_seq, 6);
	tt_put(out, replica->position, 6);
	tt_put(out, replica->as_of, 8);
	tt_put(out, replica->exact_from, 6);
	tt_put(out, replica->gaps, 8);
	tt_record_end(out, header, TT_RECORD_REPLICA);
	header = tt_record_begin(out);
	tt_encode_binding(out, volume, &replica->binding);
	tt_record_end(out, header, TT_RECORD_BINDING);
}

static bool
load_replica(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_replica *replica = &volume->replica;

	if (tt_has_stamps(replica)) {
		return false;
	}
	set_role(volume, tt_get(in, 1));
	replica->last.kind = tt_get(in, 1);
	replica->last.point = tt_get_point(volume->history, in);
	replica->last.source_seq = tt_get(in, 6);
	replica->last.wall = (int64_t)tt_get(in, 8);
	replica->settled = tt_get_point(volume->history, in);
	replica->born = tt_get_point(volume->history, in);
	replica->first_seq = tt_get(in, 6);
	replica->position = tt_get(in, 6);
	replica->as_of = (int64_t)tt_get(in, 8);
	replica->exact_from = tt_get(in, 6);
	replica->gaps = tt_get(in, 8);
	return tt_has_stamps(replica) && replica->last.kind <= TT_STAMP_DEMOTED &&
	       tt_is_wall_time(replica->last.wall) && (uint64_t)replica->as_of < TT_MAX_TIME - 1;
}

bool
tt_replica_records_apply(struct tt_history *history, struct tt_record *record)
{
	struct tt_volume *volume;

	if (record->type == TT_RECORD_STAMP) {
		return apply_stamp(history, &record->body);
	}
	if (record->type != TT_RECORD_BINDING && record->type != TT_RECORD_REPLICA) {
		return false;
	}
	volume = tt_decode_volume(history, &record->body);
	return volume != NULL && (record->type == TT_RECORD_BINDING ? apply_binding : load_replica)(
					 volume, &record->body);
}
