/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a volume knows of replication, as a replica and as a source. docs/replication-design.md
 * explains it. Only records change any of it, but for a replica's session.
 *
 * A replica has seqs and store times of its own, so its retention goes by when a change arrived.
 * One change of the source can take many records there. A *stamp* follows the last of them, and has
 * the source's seq and time. Only a stamp's seq is a point of the replica.
 */

#ifndef TT_INDEX_REPLICA_H
#define TT_INDEX_REPLICA_H

#include "index/point.h"
#include "index/row.h"

#include "spdk/uuid.h"

/* Stamps are versions of this page, so they are stored, found and expired as data is. */
#define TT_STAMP_PAGE (TT_MAX_PAGES - 1)

/* What a replica's own state counts as, among the details of a checkpoint. */
#define TT_REPLICA_DETAILS 2U

#define TT_MAX_FOLLOWERS 8U
#define TT_MAX_SHORTCUTS 16U
#define TT_MAX_PURGE_NOTES 256U

/* These numbers are on the base. */
enum tt_stamp_kind {
	TT_STAMP_NONE,
	/* The source had no other point since the stamp before; and it had some. */
	TT_STAMP_EXACT,
	TT_STAMP_GAP,
	/* From here on, every seq is a point; and from here on, only stamps are. */
	TT_STAMP_PROMOTED,
	TT_STAMP_DEMOTED,
};

struct tt_stamp {
	enum tt_stamp_kind kind;
	struct tt_point point;
	/* The next one's seq, or 0. */
	uint64_t end;
	uint64_t source_seq;
	/* It never falls from one stamp to the next. */
	int64_t wall;
};

/*
 * A store time of the source, and its wall time then. A copy of the source's base that was loaded
 * from an earlier state reuses seqs, but cannot give that store time the same wall time.
 */
struct tt_epoch {
	uint64_t time;
	int64_t wall;
};

/* What a replica remembers of its streams. Its seqs and serials are the source's. */
struct tt_binding {
	/* Null until a stream comes. */
	struct spdk_uuid origin;
	struct tt_epoch epoch;
	/* It has been sent each snapshot and purge up to this serial that is no later than the seq.
	 */
	uint64_t notes;
	uint64_t noted_seq;
	uint64_t last_purge;
	/* It has failed to copy from a point before this one; or to return to one of its own. */
	uint64_t least_reference;
	bool cannot_rejoin;
	/* A change that it began at position `since`. The bytes before the offset have arrived. */
	struct tt_pending {
		uint64_t seq;
		uint64_t since;
		uint64_t offset;
	} pending;
};

struct tt_replica {
	/* For any thread. */
	bool is_replica;
	/* Its newest stamp. Until the first, a replica has no point at all. */
	struct tt_stamp last;
	/* The last record that found it whole. The members of a group share that. */
	struct tt_point settled;
	/* Its first stamp, if it had no history of its own; and the first from its present source.
	 */
	struct tt_point born;
	uint64_t first_seq;
	/* It has the source's state at this seq, and each change that is no later than the time. */
	uint64_t position;
	int64_t as_of;
	/* The source's seq at the end of the last gap, and how many gaps there have been. */
	uint64_t exact_from;
	uint64_t gaps;
	struct tt_binding binding;
	/* Of the one stream that may write to it. */
	uint64_t session;
};

/* A destination for which the volume keeps its history while there is room. */
struct tt_follower {
	char name[TT_NAME_SIZE];
	/* As the destination has them, and the point from which it needs the history. */
	uint64_t position;
	int64_t as_of;
	struct tt_point point;
	uint32_t max_lag_sec;
};

/* A bulk change with one range, which a receiver can repeat from what it has. */
struct tt_shortcut {
	uint64_t seq;
	struct spdk_uuid source;
	uint64_t at;
	uint64_t page;
	uint64_t count;
	uint64_t source_page;
};

/* The versions of these pages that were made in (after, through], and had ended by `ended`. */
struct tt_doom {
	uint64_t page;
	uint64_t count;
	uint64_t after;
	uint64_t through;
	uint64_t ended;
};

/* A purge that the volume's followers must hear of, or one that its source asks for. */
struct tt_purge_note {
	uint64_t serial;
	struct tt_doom doom;
};

/* Oldest first. */
struct tt_purge_notes {
	struct tt_purge_note *entries;
	uint32_t count;
};

struct tt_outbound {
	struct tt_follower *followers;
	uint32_t follower_count;
	/* The latest, oldest first. A clone's first is never dropped. */
	struct tt_shortcut *shortcuts;
	uint32_t shortcut_count;
	struct tt_purge_notes purges;
};

/* Whether it is a replica, or has been one. */
static inline bool
tt_has_stamps(const struct tt_replica *replica)
{
	return replica->is_replica || replica->last.kind != TT_STAMP_NONE;
}

static inline bool
tt_has_no_point(const struct tt_replica *replica)
{
	return replica->is_replica && replica->last.kind == TT_STAMP_NONE;
}

/* Whether the seqs from it to the next stamp are the volume's own changes. */
static inline bool
tt_stamp_is_own(const struct tt_stamp *stamp)
{
	return stamp->kind == TT_STAMP_NONE || stamp->kind == TT_STAMP_PROMOTED;
}

static inline bool
tt_has_pending(const struct tt_replica *replica)
{
	return replica->binding.pending.seq > replica->position &&
	       replica->binding.pending.since == replica->position;
}

#endif
