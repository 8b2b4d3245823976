/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads and checks every content of a store, for tt_check and beside a target's I/O. It is no task
 * and pins nothing, so expiry and RPCs go on. One pass reads the contents in batches, and suspects
 * all those of a batch that fails. Only then a second pass walks the versions, and reads those with
 * a suspect again, each by itself. So a finding is exact even if ids were reused in between.
 */

#ifndef TT_OPS_VERIFIER_H
#define TT_OPS_VERIFIER_H

#include "index/cursor.h"
#include "ops/findings.h"
#include "store/unpacker.h"

struct tt_space;

#define TT_VERIFIER_READS 4U

enum tt_verifier_stage {
	TT_VERIFIER_IDLE,
	TT_VERIFIER_READING,
	TT_VERIFIER_LOCATING,
	/* Waiting for its reads. */
	TT_VERIFIER_STOPPING,
	TT_VERIFIER_STOPPED,
	TT_VERIFIER_DONE,
};

enum tt_verifier_scope {
	TT_VERIFY_AT_FULL_SPEED,
	/* The rest keep to background_mib_per_sec. */
	TT_VERIFY_PACED,
	/*
	 * Only what has failed a read before. Each volume gets at most one finding for its live
	 * data, and one for its history.
	 */
	TT_VERIFY_SUSPECTS,
};

struct tt_verifier_read {
	struct tt_fetch fetch;
	struct tt_unpacker unpacker;
	struct tt_verifier *verifier;
	uint8_t *buffer;
	bool busy;
	/* The contents that it reads. */
	uint32_t ids[TT_MAX_IO_PAGES];
	uint32_t id_count;
	/* In the second pass: what to report if it fails. */
	bool confirms;
	struct tt_damage finding;
};

/* Zeroed, it is idle. */
struct tt_verifier {
	enum tt_verifier_stage stage;
	struct tt_history *history;
	const struct tt_policy *policy;
	enum tt_verifier_scope scope;
	/* Of the wall clock. */
	int64_t started;
	int64_t ended;
	/* Contents read so far, and how many there were at the start. */
	uint64_t checked;
	uint64_t total;
	struct tt_findings findings;

	struct tt_verifier_read *reads;
	uint64_t next_time;
	uint64_t next_id;
	uint64_t end_id;
	/* A bit for each id. */
	uint64_t *suspects;
	bool any_suspect;
	/* Where the second pass is: a volume's id, a page, and the last seq done there. */
	uint32_t volume;
	uint64_t page;
	uint64_t seq;
};

/* Discards the earlier findings. */
int tt_verifier_start(struct tt_verifier *verifier, struct tt_space *space,
		      enum tt_verifier_scope scope, uint32_t max_findings, struct tt_error *error);

/* True if there was work. */
bool tt_verifier_poll(struct tt_verifier *verifier);

/* It goes on running until its reads have ended. What it has found stays. */
void tt_verifier_stop(struct tt_verifier *verifier);

/* Frees all at once. Its reads must have ended, or never end. */
void tt_verifier_fini(struct tt_verifier *verifier);

static inline bool
tt_verifier_is_running(const struct tt_verifier *verifier)
{
	return verifier->stage > TT_VERIFIER_IDLE && verifier->stage < TT_VERIFIER_STOPPED;
}

#endif
