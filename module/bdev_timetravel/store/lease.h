/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The lease, which keeps two targets from writing to one base. It needs no reservations and no
 * compare-and-write, which mirrors and files lack. It uses two blocks: the *claim*, which has the
 * owner's random token, and the *heartbeat*, which changes each time that it is written.
 *
 * The owner, each second, writes the heartbeat and then reads the claim. If that still has its
 * token, the *term* is renewed: it may start writes until TT_LEASE_TERM after it sent that
 * heartbeat. If the claim has another token or is blank, the lease is lost for good.
 *
 * A newcomer:
 *
 * 1. Reads the heartbeat and the claim, to find a *rival*: an owner that may be alive. Both blocks
 *    name their writer's host, and the lock that it held there (bdev/lock.h). A writer on this host
 *    whose lock the newcomer now holds is gone, and is no rival.
 * 2. If there is a rival, watches the heartbeat for TT_LEASE_WATCH, and gives up if it changes. A
 *    rival on another host also needs the operator's `takeover`.
 * 3. Writes the claim, reads the heartbeat once more, and gives up if that has changed.
 * 4. Goes on as the owner. The lease is granted with its first term.
 *
 * The lease sits between the engine and the base. Outside a term it holds back all requests but
 * reads, and fails them if it is lost or three heartbeats in a row bring no new term. A release
 * blanks both blocks, or restores them if the store was never written and there was no rival.
 *
 * Invariants:
 *
 * 1. The owner writes the heartbeat before it reads the claim, and a newcomer writes the claim
 *    before it reads the heartbeat. So at least one of them sees the other.
 * 2. The engine's writes, and the release's, start only within a term, by both the monotonic and
 *    the wall clock.
 * 3. A newcomer claims over a rival only after a whole watch, which is at least two terms. So the
 *    rival's term is over, and its last writes have had another term to arrive.
 * 4. A lease that is not writable writes neither block.
 *
 * This is not fencing: a write that is delayed for longer still can land. docs/takeover.md has the
 * limits.
 */

#ifndef TT_STORE_LEASE_H
#define TT_STORE_LEASE_H

#include "store/geometry.h"
#include "util/transfer.h"

/* The claim and then the heartbeat end the first MiB. */
#define TT_LEASE_SIZE (2 * (uint64_t)TT_BLOCK_SIZE)
#define TT_LEASE_OFFSET (TT_LABEL_SIZE - TT_LEASE_SIZE)

/* Part of the format: other releases count on these. */
#define TT_LEASE_TERM (5 * TT_SEC)
#define TT_LEASE_WATCH (10 * TT_SEC)

#define TT_LOCK_ID_SIZE 96U

/* Each but the last two is named after the request that it waits for. */
enum tt_lease_stage {
	TT_LEASE_READING_HEARTBEAT,
	TT_LEASE_READING_CLAIM,
	TT_LEASE_WATCHING,
	TT_LEASE_CLAIMING,
	TT_LEASE_CONFIRMING,
	TT_LEASE_BEATING,
	TT_LEASE_CHECKING,
	TT_LEASE_CLEARING,
	TT_LEASE_FLUSHING,
	TT_LEASE_RESTING,
	TT_LEASE_ENDED,
};

struct tt_lease_terms {
	/* If false, the lease writes nothing, and only makes sure that no other host is writing. */
	bool writable;
	/* Accept a base that another host left open, once its heartbeat has stood still. */
	bool takeover;
	/* The owner that the superblock names, in case the claim is damaged. */
	const char *last_owner;
	/*
	 * The ids of the locks that this target holds: on the store that the base has now, and on
	 * the one that it will write. They differ only in a create. Either may be empty.
	 */
	const char *found_lock;
	const char *own_lock;
};

struct tt_lease {
	/*
	 * The engine uses this in place of the base. Outside the term it lets only reads through.
	 */
	struct tt_media media;
	struct tt_media *base;
	STAILQ_HEAD(, tt_media_io) held;

	struct tt_env *env;
	bool writable;
	bool takeover;
	enum tt_lease_stage stage;
	struct tt_transfer transfer;
	uint8_t *buffer;
	/* The earliest time for the next read of a watch, or the next heartbeat. */
	uint64_t next;

	char found_lock[TT_LOCK_ID_SIZE];
	char own_lock[TT_LOCK_ID_SIZE];
	/*
	 * The host of an owner that may be alive, or empty. Another host takes precedence over this
	 * one.
	 */
	char rival[TT_HOST_SIZE];
	/* The superblock says that the store is open. */
	bool was_left_open;
	/* Both blocks as first read, and whether the heartbeat could be. */
	struct {
		uint8_t claim[TT_BLOCK_SIZE], heartbeat[TT_BLOCK_SIZE];
	} found;
	bool is_seen;
	uint64_t watch_end;

	uint64_t token;
	uint64_t beats;
	/* When a heartbeat was sent: the latest, and the latest that found the claim to be ours. */
	struct tt_lease_time {
		uint64_t monotonic;
		int64_t wall;
	} sent, renewed;
	bool is_renewed;
	uint32_t misses;
	bool granted;
	bool is_used;
	bool releasing;
	/* Why it was refused or lost. */
	struct tt_error error;
};

/* Puts itself between the engine and env->media. Keep polling it until it is released. */
void tt_lease_start(struct tt_lease *lease, struct tt_env *env, struct tt_lease_terms terms);

/* -EINPROGRESS until it is granted, then 0; another code once it is refused or lost. */
int tt_lease_poll(struct tt_lease *lease);

/* Polled once no write is outstanding, until it is true. A zeroed lease needs none. */
bool tt_lease_release(struct tt_lease *lease);

/* Frees it without any I/O. The simulator calls this for a crash. */
void tt_lease_abandon(struct tt_lease *lease);

/* Whether a block is a claim or a heartbeat, rather than someone's data. */
bool tt_lease_is_block(const void *block);

#endif
