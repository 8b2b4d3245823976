/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Creating, loading and closing a store. Start one of the first two and poll tt_lifecycle_open().
 * If that succeeds, poll the engine for as long as it is in use. In either case, end by polling
 * tt_lifecycle_close().
 */

#ifndef TT_ENGINE_LIFECYCLE_H
#define TT_ENGINE_LIFECYCLE_H

#include "engine/blueprint.h"
#include "engine/engine.h"
#include "ops/ranges.h"
#include "store/label.h"
#include "store/recovery.h"

struct tt_lifecycle {
	struct tt_env *env;
	struct tt_engine *engine;
	/* Opening runs them, and closing unwinds them. */
	struct tt_steps steps;
	/* Why it could not be opened; and if that is damage, what the operator can do. */
	struct tt_error error;
	const char *advice;

	bool is_new;
	struct tt_blueprint blueprint;
	struct tt_superblock super;
	enum tt_load_mode mode;
	enum tt_checkpoint_slot slot;
	/* The journal position at which the replay stops. */
	uint64_t limit;
	struct tt_label label;
	struct tt_recovery recovery;
	struct tt_flush flush;
	bool is_flushed;
	struct tt_range_change zeroing;
	int close_status;
};

/* Destroys what the base held. */
void tt_lifecycle_create(struct tt_lifecycle *life, struct tt_env *env,
			 const struct tt_blueprint *blueprint);

/* Unless it is writable, nothing is written to the base from here to the end of the close. */
void tt_lifecycle_load(struct tt_lifecycle *life, struct tt_env *env,
		       const struct tt_superblock *super, enum tt_load_mode mode);

/* -EINPROGRESS until life->engine is ready, or cannot be. */
int tt_lifecycle_open(struct tt_lifecycle *life);

/*
 * No request may be outstanding, and every port must be gone; tasks are finished first.
 * -EINPROGRESS until all is freed; then 0, or -EIO if the store could not record that it was
 * closed.
 */
int tt_lifecycle_close(struct tt_lifecycle *life);

/* Frees everything at once. For the simulator, whose power cuts leave no request in flight. */
void tt_lifecycle_abandon(struct tt_lifecycle *life);

#endif
