/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads and checks every content of a store, for tt_check and beside a target's I/O. It is no task
 * and pins nothing, so expiry and RPCs go on. The first pass reads the segments in order, and
 * doubts each stretch that does not add up to its sum. The second reads the index's pages in those
 * by themselves. The last walks the versions, and reads each that is in doubt or packed. So a
 * finding is exact.
 */

#ifndef TT_OPS_VERIFIER_H
#define TT_OPS_VERIFIER_H

#include "ops/findings.h"
#include "store/stretch.h"
#include "store/unpacker.h"
#include "util/steps.h"

struct tt_space;

#define TT_VERIFIER_READS 8U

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
	struct tt_stretch stretch;
	struct tt_fetch fetch;
	struct tt_unpacker unpacker;
	/* -EINPROGRESS while the fetch is in flight. */
	int status;
	/* In the last pass: what to report if it fails. */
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
	/* Pages and deltas read so far, and how many there were at the start. */
	uint64_t checked;
	uint64_t total;
	struct tt_findings findings;

	struct tt_steps steps;
	/* A ring. They are looked at in the order of their start, so that the findings come in
	 * order. */
	struct tt_verifier_read *reads;
	uint32_t first_read;
	uint32_t read_count;
	uint64_t next_time;
	/* A bit for each location. */
	uint64_t *doubted;
	bool any_doubted;

	/* Where the passes are: a location; a volume's id; a page of a group of a table; a page and
	 * a seq. */
	uint64_t location;
	uint32_t volume;
	uint32_t table;
	uint32_t group;
	uint32_t block;
	uint64_t page;
	uint64_t seq;
	/* The page's past could not be walked, so its present is next. */
	bool is_at_present;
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
