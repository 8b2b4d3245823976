/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/steps.h"

int
tt_steps_run(struct tt_steps *steps)
{
	int rc;

	if (steps->is_between) {
		if (steps->table[steps->begun].action == NULL) {
			return 0;
		}
		steps->begun++;
		steps->progress = 0;
	}
	rc = steps->table[steps->begun - 1].action(steps->arg);
	steps->is_between = rc == 0;
	return rc == 0 && steps->table[steps->begun].action != NULL ? -EINPROGRESS : rc;
}

bool
tt_steps_unwind(struct tt_steps *steps)
{
	for (; steps->begun > 0; steps->begun--) {
		const struct tt_step *step = &steps->table[steps->begun - 1];

		if (step->clean_up != NULL && tt_is_pending(step->clean_up(steps->arg))) {
			return false;
		}
	}
	return true;
}

int
tt_steps_run_and_unwind(struct tt_steps *steps)
{
	if (tt_is_pending(steps->result)) {
		steps->result = tt_steps_run(steps);
	}
	return tt_is_pending(steps->result) || tt_steps_unwind(steps) ? steps->result :
									-EINPROGRESS;
}

const char *
tt_steps_name(const struct tt_steps *steps)
{
	return steps->begun > 0 ? steps->table[steps->begun - 1].name : "none";
}
