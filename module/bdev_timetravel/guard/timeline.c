/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/timeline.h"

#include "guard/guard.h"
#include "index/changes.h"

#define DEFAULT_PERIOD (900 * TT_SEC)
#define DEFAULT_STEPS 60U
/* In random memory accesses. */
#define STEP_WORK 64U

static int
resolve(void *arg)
{
	struct tt_timeline *timeline = arg;
	struct tt_task *task = &timeline->task;
	uint64_t since, until = 0;
	int rc;

	if (timeline->end != 0) {
		return timeline->end - 1 > task->history->now ?
			       tt_fail(&task->error, -EDOM, "the cursor is in the future") :
			       0;
	}
	rc = tt_when_time(task->volume, &timeline->until, &until, &task->error);
	since = tt_sub_or_zero(until, DEFAULT_PERIOD);
	if (rc == 0 && timeline->since.label[0] != '\0') {
		rc = tt_when_time(task->volume, &timeline->since, &since, &task->error);
	}
	if (rc != 0) {
		return rc;
	}
	if (since > until) {
		return tt_fail(&task->error, -EINVAL, "%s is later than %s. Swap them",
			       timeline->since.label, timeline->until.label);
	}
	/* Activity is counted by the second. */
	timeline->next = spdk_max(since, task->volume->created.time) / TT_SEC * TT_SEC;
	timeline->end = until + 1;
	if (timeline->step_sec == 0) {
		timeline->step_sec =
			tt_sub_or_zero(until, timeline->next) / TT_SEC / DEFAULT_STEPS + 1;
	}
	return 0;
}

/* How many pages the window's changes from this time on have had. */
static uint64_t
changed_from(const struct tt_volume *volume, uint64_t time, int *status)
{
	uint64_t before =
		time > 0 ? tt_last_change(volume, (struct tt_point){TT_MAX_SEQ, time - 1}, status)
				   .seq :
			   0;

	return tt_volume_changed_pages(volume, spdk_max(before, volume->window_start.seq), status);
}

static int
list(void *arg)
{
	struct tt_timeline *timeline = arg;
	const struct tt_volume *volume = timeline->task.volume;
	const struct tt_history *history = volume->history;
	struct tt_detector *detector =
		((struct tt_guard *)timeline->task.plugin_state)->detectors[volume->id];

	for (uint32_t work = 0; timeline->next < timeline->end && timeline->count < timeline->limit;
	     work += STEP_WORK + history->volume_count) {
		uint64_t from = timeline->next,
			 to = spdk_min(from + timeline->step_sec * TT_SEC, timeline->end);

		int status = 0;

		if (work >= history->store.env->slice) {
			return -EINPROGRESS;
		}
		timeline->steps[timeline->count] = (struct tt_timeline_step){
			.wall = tt_clock_wall(&history->clock, from),
			.has_seq = from > volume->window_start.time ||
				   volume->window_start.seq <= volume->created.seq,
			.seq = spdk_max(
				tt_point_of_time(volume, tt_sub_or_zero(from, 1), &status).seq,
				volume->created.seq),
			.changed = tt_sub_or_zero(changed_from(volume, from, &status),
						  changed_from(volume, to, &status))
				   << history->page_shift,
			.activity = tt_detector_activity(detector, from, to),
		};
		if (status != 0) {
			return status == -EINPROGRESS ?
				       status :
				       tt_index_error(volume, 0, &timeline->task.error);
		}
		timeline->count++;
		timeline->next = to;
	}
	timeline->always_random = tt_detector_is_always_random(detector);
	return 0;
}

const struct tt_task_type g_tt_timeline = {
	.steps = TT_STEPS(TT_STEP(resolve), TT_STEP(list)),
	.plugin = &g_tt_guard_plugin,
};
