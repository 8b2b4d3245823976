/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Decides what is scrubbed when. Each policy sets a *cut*: what has been unsafe since before it is
 * due. Polling scrubs more than that between guests' requests. A purge makes everything due until
 * what it left behind is gone, whatever the policy.
 */

#ifndef TT_SANITIZE_SANITIZER_H
#define TT_SANITIZE_SANITIZER_H

#include "sanitize/inspector.h"
#include "sanitize/polling.h"

#define TT_SANITIZE_PERIOD 4096U

enum tt_purge_stage {
	TT_PURGE_NONE,
	/* Deltas against what was purged are re-encoded, and then packs lose their dead slots. */
	TT_PURGE_MENDING,
	TT_PURGE_SCRUBBING,
};

struct tt_sanitizer {
	struct tt_scrubber scrubber;
	struct tt_inspector inspector;
	struct tt_polling polling;

	/* Added to by any thread. */
	uint64_t requests;
	uint64_t period;
	/* Monotonic times. */
	uint64_t cut;
	uint64_t next_look;

	/* Anything but none is saved as mending, where a load starts again. */
	enum tt_purge_stage purge;
	uint64_t purge_cut;
	struct tt_commit commit;
	bool logging;
};

/* After a failure it still needs tt_sanitizer_fini(). */
int tt_sanitizer_init(struct tt_history *history);
void tt_sanitizer_fini(struct tt_history *history);

bool tt_sanitizer_poll(struct tt_history *history);
bool tt_sanitizer_in_flight(const struct tt_sanitizer *sanitizer);

/* By the policy, or for a purge. */
bool tt_sanitizer_is_on(const struct tt_history *history);

/* When a record has purged something. */
void tt_sanitizer_note_purge(struct tt_history *history);

/* 0 only when nothing that has expired is left on the base, or the sanitizer is off. */
uint64_t tt_sanitizer_pending_pages(const struct tt_history *history);

/* Over all channels, since the load. */
struct tt_scrub_counts tt_sanitizer_counts(const struct tt_history *history);

#endif
