/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Watches one volume's guest I/O for ransomware, and keeps its timeline. docs/detection.md has the
 * rules. Addresses and amounts are in bytes, and times in store time. Only tt_detector_note_read()
 * may be called off the owner thread.
 */

#ifndef TT_GUARD_DETECTOR_H
#define TT_GUARD_DETECTOR_H

#include "guard/activity.h"
#include "guard/evidence.h"
#include "guard/sampler.h"

struct tt_detector;

struct tt_finding {
	char reason[TT_REASON_SIZE];
	/* Before the whole episode. It may have left the window. */
	struct tt_point clean;
};

/* The last change at or before a time, as tt_point_guarded() gives it. */
typedef struct tt_point (*tt_point_at_fn)(void *ctx, uint64_t time);

/* Maps under 1 MiB, of which an idle volume touches one page. */
struct tt_detector *tt_detector_create(tt_point_at_fn point_at, void *ctx);
void tt_detector_destroy(struct tt_detector *detector);

/* `now` may be a little behind the owner's. */
void tt_detector_note_read(struct tt_detector *detector, uint64_t offset, uint64_t length,
			   uint64_t now);

/* Both in seq order. `held` of the bytes held data; `before` is the point before the change. */
void tt_detector_note_write(struct tt_detector *detector, uint64_t offset, uint64_t length,
			    uint64_t held, enum tt_sampling sample, struct tt_point before,
			    uint64_t now);
void tt_detector_note_trim(struct tt_detector *detector, uint64_t offset, uint64_t length,
			   uint64_t held, struct tt_point before, uint64_t now);

/* Call it at least once a second. True once for each episode. */
bool tt_detector_poll(struct tt_detector *detector, uint64_t now, struct tt_finding *finding);

/* After a rollback: ends the episode and drops its evidence, so a new attack is reported. */
void tt_detector_rearm(struct tt_detector *detector, uint64_t now);

bool tt_detector_is_always_random(const struct tt_detector *detector);

/* As tt_activity_sum(), including the second that is under way. */
struct tt_activity tt_detector_activity(struct tt_detector *detector, uint64_t from, uint64_t to);

#endif
