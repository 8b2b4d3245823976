/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moves the start of each volume's window and guard: when its policy says so, or when room is
 * short, and never past its floor. An owner is as in capacity.h.
 */

#ifndef TT_SPACE_RETENTION_H
#define TT_SPACE_RETENTION_H

#include "index/point.h"
#include "space/garbage.h"
#include "store/journal.h"

struct tt_space;

struct tt_retention {
	/* The keeper's records go this way too, so that no window passes a point that is due. */
	struct tt_commit commit;
	bool in_flight;
	/* At the last look, the store wanted room. */
	bool is_short;
	/* It waits for a block of the index. */
	bool is_waiting;
	/* Store times. */
	uint64_t last_look;
	uint64_t next_look;
	/* Each look checks the age of only so many volumes' history, from this place in their list.
	 */
	uint32_t next_volume;
	/* The last points that this look has found for a time. Most volumes ask for the same two.
	 */
	struct tt_found_point {
		uint64_t time;
		struct tt_point point;
		int status;
	} found[2];
	uint32_t found_count;
};

/* During a look: tt_point_in_store(), which would cost too much for each volume. */
struct tt_point tt_retention_point_at(struct tt_space *space, uint64_t time, int *status);

bool tt_retention_poll(struct tt_space *space);

struct tt_garbage_total tt_retention_garbage(const struct tt_space *space,
					     const struct tt_volume *owner);

/* Whether something that has already expired is still to be freed. The second is for all volumes.
 */
bool tt_retention_is_reclaiming(const struct tt_space *space, const struct tt_volume *owner);
bool tt_retention_is_reclaiming_any(const struct tt_space *space);

/* Whether it is only for want of reading the index that no room comes free. */
bool tt_retention_is_thwarted(const struct tt_space *space, const struct tt_volume *owner);

/* Whether waiting would free anything more. */
bool tt_retention_can_reclaim(const struct tt_space *space, const struct tt_volume *owner);

/* Whether there is more after that: guarded versions, or an alert's snapshot. */
bool tt_retention_can_sacrifice(const struct tt_space *space, const struct tt_volume *owner);

/*
 * The newest point that the volume's window may start at. Under a hold, that is its present start.
 * The status is as in index/changes.h.
 */
struct tt_point tt_retention_floor(const struct tt_space *space, const struct tt_volume *volume,
				   int *status);
/* The same, if its floor were so many seconds. */
struct tt_point tt_retention_floor_of(const struct tt_space *space, const struct tt_volume *volume,
				      uint64_t seconds, int *status);

/* About how many pages were changed in the windows, and are no longer kept by a floor. */
uint64_t tt_retention_pages_past_floor(const struct tt_space *space, const struct tt_volume *owner);

#endif
