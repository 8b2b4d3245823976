/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes a stream, one chunk in each task. Nothing expires during a task, but between two anything
 * may. So each begins by checking that it can go on, and otherwise leaps to a point that is kept.
 *
 * Invariants:
 *
 * 1. No chunk leaves before all that it tells of has been flushed.
 * 2. After each DONE, every member that has joined is as it was at that change's seq.
 * 3. Memory does not depend on the length of the stream.
 */

#ifndef TT_REPLICA_SENDER_H
#define TT_REPLICA_SENDER_H

#include "replica/members.h"
#include "replica/stream.h"
#include "replica/token.h"

#define TT_SEND_READS (TT_CHUNK_DATA_SIZE / TT_MIN_PAGE_SIZE)

/* How the pages of a member's part are found. */
enum tt_send_way {
	TT_SEND_NOTHING,
	/* From the list of changes; and from the versions that are later than a seq. */
	TT_SEND_LISTED,
	TT_SEND_DIFF,
	TT_SEND_WHOLE,
};

struct tt_send_member {
	/* Where the destination will stand after what was sent. With a position, it has joined. */
	struct tt_bookmark bookmark;
	/* The last snapshot and the last purge that were dealt with. */
	uint64_t snapshot_seq;
	char snapshot_name[TT_NAME_SIZE];
	uint64_t purge_serial;
	/* Its empty state at seq 0 was sent. */
	bool has_birth;

	/* Its next change, which is UINT64_MAX if there is none. That is forgotten with each task.
	 */
	struct tt_next_change {
		bool is_known;
		uint64_t seq;
		int64_t wall;
		/* Its pages were changed after this seq. */
		uint64_t since;
		bool is_gap;
		bool is_write;
		struct tt_cursor search;
	} next;

	/* Its part of the open change: the seqs that it is from and to, and the next page. */
	enum tt_send_way way;
	uint64_t since;
	uint64_t at;
	uint64_t page;
	bool has_part;
};

struct tt_send_counts {
	uint64_t data_bytes;
	uint64_t changes;
	uint64_t gaps;
	uint64_t references;
	uint64_t snapshots;
	uint64_t skipped_snapshots;
	uint64_t purges;
	uint64_t lost_pages;
	/* Of the first change. */
	struct tt_moment first;
};

/* How far it has come. A chunk can be made again from a copy of this. */
struct tt_route {
	struct tt_send_member members[TT_MAX_GROUP_VOLUMES];
	/* The least position of the members that have joined, or 0. */
	uint64_t position;
	uint64_t until;
	int64_t until_wall;
	/* No snapshot or purge is left to send before this seq. */
	uint64_t next_note;
	/* The list of changes cannot be read. */
	bool is_blind;

	/* The change that is open, if its type says so; and where in it the next page is. */
	struct tt_item change;
	uint32_t member;
	bool is_part_begun;
	bool follows_version;
	uint64_t listed_seq;

	bool is_ended;
	/* It got as far as `until`. */
	bool is_complete;
	struct tt_send_counts counts;
};

struct tt_sender {
	struct tt_task task;
	struct tt_member_list members;
	uint32_t stream_id;
	/* For the header, if it is a group that is sent. */
	char group_name[TT_NAME_SIZE];
	/* What the destination has: all that a token says, or all up to a point, or nothing. */
	struct tt_token token;
	struct tt_when since;
	/* With a label: the first point to send of a volume of which it has nothing. */
	struct tt_when start;
	/* Names its pin, so that a later stream can take that over. It may be empty. */
	char follower[TT_NAME_SIZE];
	/* Unless it is 0, the stream ends after about so much data. */
	uint64_t max_bytes;
	/* The destination has the volume that a clone was made from. */
	bool has_origin;
	bool skips_unreadable;
	/* Set before each task. */
	struct tt_chunk *chunk;
	/* After each task: whoever copies the chunk should leave time to guests. */
	bool guests_go_first;

	uint32_t chunks_made;
	struct tt_point start_point;
	struct tt_epoch epoch;
	uint64_t notes;
	bool needs_flush;
	struct tt_route route;
	struct tt_route route_before;

	/* For the chunk that is being made. */
	struct tt_encoder items;
	struct tt_item extent;
	uint32_t looked;
	/* Its pages are read one by one, to find those that fail. */
	bool is_careful;
	struct tt_send_read {
		struct tt_io io;
		struct iovec iov;
		struct tt_sender *sender;
		uint8_t *item;
		int status;
	} reads[TT_SEND_READS];
	uint32_t read_count;
	/* Of the reads in flight. */
	uint64_t unread_bytes;
};

/* Submit it for each chunk, with its task zeroed, until one is the last. */
extern const struct tt_task_type g_tt_send;
/* Where the destination stands once it has all the chunks so far. */
void tt_sender_token(const struct tt_sender *sender, struct tt_token *token);

#endif
