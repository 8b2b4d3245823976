/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Creating, loading and closing a store. Start one of the first two and poll tt_lifecycle_open().
 * If that succeeds, poll the history for as long as it is in use. In either case, end by polling
 * tt_lifecycle_close().
 */

#ifndef TT_HISTORY_LIFECYCLE_H
#define TT_HISTORY_LIFECYCLE_H

#include "history/history.h"
#include "history/ranges.h"
#include "store/head.h"
#include "store/recovery.h"

/* What a new store is made of. */
struct tt_blueprint {
	struct spdk_uuid uuid;
	struct tt_geometry geometry;
	struct tt_policy policy;
	struct tt_volume_info volume;
};

enum tt_lifecycle_stage {
	TT_LIFE_ERASING,
	TT_LIFE_ALLOCATING,
	TT_LIFE_RECOVERING,
	/* Writing the first checkpoints, or the record of this load. */
	TT_LIFE_STARTING,
	TT_LIFE_FLUSHING,
	/* Zeroing the ranges that are not persistent. */
	TT_LIFE_FORGETTING,
	TT_LIFE_RUNNING,
	TT_LIFE_CLOSING,
	TT_LIFE_FREEING,
};

struct tt_lifecycle {
	struct tt_env *env;
	enum tt_lifecycle_stage stage;
	struct tt_history *history;

	bool is_new;
	struct tt_blueprint blueprint;
	struct tt_superblock super;
	enum tt_load_mode mode;
	enum tt_checkpoint_slot slot;
	/* Of the replay. */
	uint64_t limit;
	struct tt_head head;
	struct tt_recovery recovery;
	struct tt_flush flush;
	uint32_t next_volume;
	struct tt_range_change forget;
	int close_status;
};

/* Destroys what the base held. */
void tt_lifecycle_create(struct tt_lifecycle *life, struct tt_env *env,
			 const struct tt_blueprint *blueprint);

/* Unless it is writable, nothing is written to the base from here to the end of the close. */
void tt_lifecycle_load(struct tt_lifecycle *life, struct tt_env *env,
		       const struct tt_superblock *super, enum tt_load_mode mode);

/* After a load that failed: what the operator can do. NULL unless the store is damaged. */
const char *tt_lifecycle_advice(const struct tt_lifecycle *life, const struct tt_error *error);

/* -EINPROGRESS until life->history is ready, or cannot be. */
int tt_lifecycle_open(struct tt_lifecycle *life, struct tt_error *error);

/*
 * No request may be outstanding, and every port must be gone; tasks are finished first.
 * -EINPROGRESS until all is freed; then 0, or -EIO if the store could not be marked as closed.
 */
int tt_lifecycle_close(struct tt_lifecycle *life);

/* Frees everything at once. For the simulator, whose power cuts leave no request in flight. */
void tt_lifecycle_abandon(struct tt_lifecycle *life);

#endif
