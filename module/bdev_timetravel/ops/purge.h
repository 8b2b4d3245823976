/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Erases the past of a range. Its versions stay, so that what happened is still listed, but lose
 * their contents, and read as errors. It takes many records, so one that a crash cuts short has
 * done a part, and can be repeated.
 */

#ifndef TT_OPS_PURGE_H
#define TT_OPS_PURGE_H

#include "ops/task.h"
#include "upkeep/sieve.h"
#include "util/key_set.h"
#include "util/sparse.h"

#define TT_MAX_SURVIVORS 100U

enum tt_survival {
	/* In the range itself, which keeps its present. */
	TT_SURVIVES_LIVE,
	/* A purged content that is also somewhere else: in the present there, or in the past. */
	TT_SURVIVES_COPIED,
	TT_SURVIVES_IN_PAST,
};

struct tt_survivor {
	char volume[TT_NAME_SIZE];
	uint64_t lba;
	uint64_t count;
	enum tt_survival how;
};

struct tt_purge {
	struct tt_task task;
	/* In bytes. */
	uint64_t offset;
	uint64_t length;
	/* Without a label, since is before all that is kept. */
	struct tt_when since;
	struct tt_when until;
	bool dry_run;
	/* If not 0, a replica's request of this serial takes the place of the range and the period.
	 */
	uint64_t request;

	/* The caller frees the list of snapshots. */
	uint64_t versions;
	char (*snapshots)[TT_NAME_SIZE];
	uint32_t snapshot_count;
	struct tt_survivor survivors[TT_MAX_SURVIVORS];
	uint32_t survivor_count;
	bool more_survivors;
	/* Encryption gives each version a content of its own, so survivors may be missing. */
	bool may_miss_survivors;
	bool is_scrubbed;

	struct tt_doom doom;
	/* On the last version that was looked at. Tracing goes through the volumes by their ids. */
	struct tt_cursor cursor;
	uint32_t volume;
	/* A bit for each pin that loses something. */
	uint64_t *pins;
	/* The doomed contents that may have other holders: a bit for each raw one's id, and a key
	 * for each other. */
	struct tt_sparse shared;
	struct tt_key_set shared_slots;
	bool any_shared;

	/* Erasing goes through the layers by their serials, and is at this key. */
	uint64_t serial;
	struct tt_key key;
	enum tt_purge_turn {
		TT_PURGE_AWAITS_TURN,
		TT_PURGE_SIEVES,
		TT_PURGE_COMMITS,
	} turn;
	uint32_t group;
	struct tt_sieve sieve;
};

/* The task ends once the data is off the base, or after 20 s of waiting for that. */
extern const struct tt_task_type g_tt_purge;

int tt_no_request_error(const struct tt_volume *volume, uint64_t serial, struct tt_error *error);
/* For the error of a call that would have used a purged page. */
int tt_purged_error(const struct tt_volume *volume, uint64_t page, const struct tt_when *when,
		    struct tt_error *error);

#endif
