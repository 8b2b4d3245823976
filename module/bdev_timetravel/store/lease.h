/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps two targets from writing to one base. The owner writes its *heartbeat* and then reads the
 * *claim*; a newcomer writes the claim and then reads the heartbeat. So at least one of them sees
 * the other, with no atomic command. A heartbeat lets its owner write for half as long as a
 * newcomer watches it.
 *
 * Both blocks name their writer's host and the lock that it held there. A newcomer that holds the
 * same lock knows that the writer is gone, and need not watch.
 */

#ifndef TT_STORE_LEASE_H
#define TT_STORE_LEASE_H

#include "store/geometry.h"
#include "store/transfer.h"

/* The claim and then the heartbeat end the first MiB. */
#define TT_LEASE_SIZE (2 * (uint64_t)TT_BLOCK_SIZE)
#define TT_LEASE_OFFSET (TT_HEAD_SIZE - TT_LEASE_SIZE)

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
	/* Otherwise it only makes sure that no other host is writing. */
	bool writable;
	/* Accept a base that another host left open, once its heartbeat has stood still. */
	bool takeover;
	/* The superblock's, in case the claim is damaged. */
	const char *last_owner;
	/* The lock that is held on the store that the base has, and the one to name. May be empty.
	 */
	const char *found_lock;
	const char *own_lock;
};

struct tt_lease {
	/* Stands in for the base. It holds all but reads back while the term has run out. */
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
	/* The host of an owner that may be alive, or empty. Another host counts before this one. */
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

/* The end of a release, for the simulator's crashes. */
void tt_lease_abandon(struct tt_lease *lease);

/* Whether a block is a claim or a heartbeat, rather than someone's data. */
bool tt_lease_is_block(const void *block);

#endif
