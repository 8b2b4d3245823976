/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * History's records: how each is encoded, and what applying it does. Nothing else changes the
 * tables. Applying checks every field, since in a load the record comes from the base.
 */

#ifndef TT_RECORDS_RECORDS_H
#define TT_RECORDS_RECORDS_H

#include "index/history.h"
#include "records/image.h"
#include "records/staged.h"
#include "records/timekeeper.h"

/* These numbers are on the base. Format 1 has the gaps. */
enum tt_history_record {
	/* These take a seq. */
	TT_RECORD_WRITE = TT_RECORD_FIRST_CHANGE,
	TT_RECORD_ADD_VOLUME = 21,
	TT_RECORD_RESIZE,
	TT_RECORD_VERSIONS,
	TT_RECORD_BULK,
	TT_RECORD_GROUP_ROLLBACK,
	TT_RECORD_GROUP_CLONE,
	TT_RECORD_STAMP,

	TT_RECORD_EXPIRE = 32,
	TT_RECORD_TICK,
	TT_RECORD_CLOCK_PERIOD,
	TT_RECORD_POLICY,
	TT_RECORD_PIN,
	TT_RECORD_UNPIN,
	TT_RECORD_ATTRIBUTES,
	TT_RECORD_DELETE_VOLUME,
	TT_RECORD_PURGE_END = 41,
	TT_RECORD_SCRUBBED,
	TT_RECORD_HOLD,
	TT_RECORD_RELEASE,
	TT_RECORD_LOCK,
	TT_RECORD_AUDIT,
	TT_RECORD_ALERT,
	TT_RECORD_FREE_ALERT,
	TT_RECORD_CLOSE_BATCH,
	TT_RECORD_COMMIT,
	TT_RECORD_VOLUME_POLICY,
	TT_RECORD_KEEP,
	TT_RECORD_SNAPSHOTS,
	TT_RECORD_EXPIRE_SNAPSHOTS,
	TT_RECORD_SET_GROUP,
	TT_RECORD_RENAME,
	TT_RECORD_BINDING,
	TT_RECORD_FOLLOWER,
	TT_RECORD_PURGE_NOTE,
	TT_RECORD_TRANSFER,

	/* In checkpoints only. */
	TT_RECORD_STATE = 64,
	TT_RECORD_VOLUME = 66,
	TT_RECORD_SIZE = 69,
	TT_RECORD_LOAN = 71,
	TT_RECORD_STAGED,
	TT_RECORD_BATCH,
	TT_RECORD_GROUPS,
	TT_RECORD_RECENT,
	TT_RECORD_KEYS,
	TT_RECORD_REPLICA,
	TT_RECORD_SHORTCUT,
};

struct tt_records {
	struct tt_history *history;
	/* How far the last rollback let guests into the reserve, in pages of data. */
	uint64_t allowance;
	struct tt_staged staged;
	/* Rises before and after a task's VERSIONS record, which may share what only the past held.
	 */
	uint64_t sharings;
	struct tt_image image;
	struct tt_timekeeper timekeeper;
};

/* Enough for the body of any record that has no list in it. */
#define TT_SMALL_BODY 256U

/* Starts the body of a record that takes a seq. It must be appended in the same poll. */
void tt_encode_next_seq(struct tt_encoder *out, const struct tt_history *history);

/* Makes it the latest store time in any record. False if it is not. */
bool tt_advance_time(struct tt_history *history, uint64_t time);
/* Decodes that seq and its time, and makes them the newest. False if they are not later. */
bool tt_decode_next_seq(struct tt_history *history, struct tt_decoder *in);

void tt_encode_period(struct tt_encoder *out, const struct tt_clock_period *period, bool is_load);

/* The record is a list of these. */
#define TT_EXPIRE_ENTRY_SIZE 30U
void tt_encode_expire(struct tt_encoder *out, const struct tt_volume *volume,
		      struct tt_point window_start, struct tt_point guard_start);

/* Sets the commit's body to what the encoder has written since `body`. */
static inline void
tt_commit_set_body(struct tt_commit *commit, const uint8_t *body, const struct tt_encoder *out)
{
	commit->body = body;
	commit->body_size = out->next - body;
}

/* Appends the commit if the journal has room. */
bool tt_record_try_append(struct tt_history *history, struct tt_commit *commit);

/* False if it is malformed, or of a type that a layer above applies. */
bool tt_records_apply(struct tt_records *records, struct tt_record *record);

/* NULL if the id that follows names no volume. */
struct tt_volume *tt_decode_volume(const struct tt_history *history, struct tt_decoder *in);

void tt_put_point(struct tt_encoder *out, struct tt_point point);

/* Fails the decoder unless the point is in the past. */
struct tt_point tt_get_point(const struct tt_history *history, struct tt_decoder *in);

/* One for aliases. */
void tt_put_loan(struct tt_encoder *out, const struct tt_loan *loan);
struct tt_loan tt_get_loan(struct tt_decoder *in);

#endif
