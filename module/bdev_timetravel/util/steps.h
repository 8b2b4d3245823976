/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs a table of named steps, one after another, each over as many polls as it needs. Unwinding
 * then calls the clean-up of each step that was begun, last first. So whatever a step takes is
 * given back in one place, whether the steps succeeded, failed or were dropped half way.
 */

#ifndef TT_UTIL_STEPS_H
#define TT_UTIL_STEPS_H

#include "util/env.h"

/* To be called again, a function returns -EINPROGRESS, or -EAGAIN if all that it did was wait. */
struct tt_step {
	const char *name;
	/* 0 goes on to the next step. An error skips the remaining steps. */
	int (*action)(void *arg);
	/* May be NULL. It is also called after its action has failed. */
	int (*clean_up)(void *arg);
};

#define TT_STEP(function)                               \
	{                                               \
		.name = #function, .action = (function) \
	}
#define TT_STEP_WITH_CLEAN_UP(function, undo)                               \
	{                                                                   \
		.name = #function, .action = (function), .clean_up = (undo) \
	}
#define TT_STEPS(...) ((const struct tt_step[]){__VA_ARGS__, {0}})

/* Zeroed, it has nothing to run or to unwind. */
struct tt_steps {
	const struct tt_step *table;
	void *arg;
	/* How many steps were begun and not cleaned up, and whether the last of them is over. */
	uint32_t begun;
	bool is_between;
	/* Pending until the last step has ended, or one has failed. */
	int result;
	/* For the step's own use. It is 0 when the step begins. */
	uint64_t progress;
};

static inline struct tt_steps
tt_steps(const struct tt_step *table, void *arg)
{
	return (struct tt_steps){
		.table = table, .arg = arg, .is_between = true, .result = -EINPROGRESS};
}

static inline bool
tt_is_pending(int rc)
{
	return rc == -EINPROGRESS || rc == -EAGAIN;
}

/* Pending until the last step has returned 0, or one has failed. */
int tt_steps_run(struct tt_steps *steps);
/* Polled until it is true. */
bool tt_steps_unwind(struct tt_steps *steps);
/* Runs the steps and then unwinds them. Pending until both are done; then the steps' result. */
int tt_steps_run_and_unwind(struct tt_steps *steps);
/* Of the step that was begun last. */
const char *tt_steps_name(const struct tt_steps *steps);

#endif
