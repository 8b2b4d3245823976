/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Applies a stream to replicas, one chunk at a time. It trusts nothing in the stream.
 *
 * It is polled after guests' I/O, and logs its records as the writer does, within the same limits.
 * What needs the past, such as a snapshot or a copy, it does in a task of its own, an *errand*.
 *
 * Invariants:
 *
 * 1. A stream only adds to a replica. It can remove no point, and opens no reserve.
 * 2. A change shows only with its stamp, which is one record for all members.
 * 3. Before a member is stamped, all that it got after its last stamp is of that change, or undone.
 * 4. While a member has a pending change, all its bytes before the offset are of that change.
 * 5. Only the stream that began last writes to a replica.
 */

#ifndef TT_REPLICA_RECEIVER_H
#define TT_REPLICA_RECEIVER_H

#include "replica/copying.h"
#include "replica/members.h"
#include "replica/stream.h"

#define TT_RECEIVE_COMMITS 256U

/* As it will be once the records in flight are applied. */
struct tt_receive_member {
	uint64_t position;
	int64_t as_of;
	uint64_t size;
	struct tt_binding binding;
	bool is_binding_saved;
	/* The stream has brought it up to its own position. */
	bool has_joined;
	/* It has a part of a change that was not finished. */
	bool has_leftovers;
	/* It has still to return to where its new source took over. */
	bool must_rejoin;
	/* The stamp that its part of the open change earns. */
	enum tt_stamp_kind kind;
	bool is_whole;
};

struct tt_receive_counts {
	uint64_t data_bytes;
	uint64_t changes;
	/* Changes that every member had already. */
	uint64_t known_changes;
	uint64_t gaps;
	uint64_t snapshots;
	uint64_t skipped_snapshots;
	uint64_t purge_requests;
	uint64_t lost_pages;
	/* Changes whose time went backwards, or was in the future. */
	uint64_t adjusted_times;
	uint32_t rejoined;
};

enum tt_job_stage {
	TT_JOB_IDLE,
	TT_JOB_RUNNING,
	TT_JOB_DONE,
};

struct tt_receiver {
	struct tt_task task;
	/* In the order of the stream's header. */
	struct tt_member_list members;
	/* Set before each task. It is opened, but not checked. */
	const struct tt_chunk *chunk;

	/* The results so far. */
	struct tt_receive_member states[TT_MAX_GROUP_VOLUMES];
	struct tt_receive_counts counts;

	uint64_t session;
	uint32_t stream_id;
	uint32_t chunks_taken;
	struct tt_stream_header header;
	bool has_header;
	bool is_ended;
	/* The seq of its last change. */
	uint64_t position;
	/* The change and the part that are open, if their types say so. */
	struct tt_item change;
	struct tt_item part;
	/* In bytes: the end of the part's last pages. */
	uint64_t part_offset;

	/* For the chunk at hand. */
	enum tt_job_stage stage;
	struct tt_steps steps;
	int status;
	uint64_t last_progress;
	uint32_t work;
	struct tt_decoder items;
	uint32_t data_taken;
	/* The item at hand, if it has a type, and how many of its bytes are done. */
	struct tt_item item;
	uint64_t item_done;
	struct tt_listing listing;
	struct tt_flush flush;
	enum tt_job_stage flush_stage;

	/* They are applied in the order in which they were logged. */
	struct tt_receive_commit {
		struct tt_commit commit;
		struct tt_receiver *receiver;
		struct tt_volume *volume;
	} commits[TT_RECEIVE_COMMITS];
	uint64_t logged;
	uint64_t applied;
	/* So many must be applied before the index shows what the next pages hold. */
	uint64_t barrier;

	struct tt_errand {
		struct tt_task task;
		enum tt_job_stage stage;
		uint32_t member;
		bool has_begun;
		struct tt_copying copying;
	} errand;
	STAILQ_ENTRY(tt_receiver) link;
};

/* Submit it for each chunk, with its task zeroed, until the last or a failure. */
extern const struct tt_task_type g_tt_receive;

#endif
