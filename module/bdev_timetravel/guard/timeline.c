/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/timeline.h"

#include "history/history.h"

#define DEFAULT_PERIOD (900 * TT_SEC)
#define DEFAULT_STEPS 60U
/* In random memory accesses. */
#define STEP_WORK 64U

static int
resolve(struct tt_timeline *timeline)
{
	struct tt_task *task = &timeline->task;
	uint64_t since, until;

	if (tt_when_time(task->volume, &timeline->until, &until, &task->error) != 0) {
		return task->error.code;
	}
	since = tt_sub_or_zero(until, DEFAULT_PERIOD);
	if (timeline->since.label[0] != '\0' &&
	    tt_when_time(task->volume, &timeline->since, &since, &task->error) != 0) {
		return task->error.code;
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

static uint64_t
pages_from(const struct tt_changes *changes, uint64_t time)
{
	return tt_changes_pages_from(changes, time == 0 ? changes->first :
							  tt_changes_after_time(changes, time - 1));
}

static int
step(struct tt_task *task)
{
	struct tt_timeline *timeline = SPDK_CONTAINEROF(task, struct tt_timeline, task);
	const struct tt_volume *volume = task->volume;
	const struct tt_history *history = task->history;

	if (timeline->end == 0 && resolve(timeline) != 0) {
		return task->error.code;
	}
	for (uint32_t work = 0; timeline->next < timeline->end && timeline->count < timeline->limit;
	     work += STEP_WORK + history->volume_count) {
		uint64_t from = timeline->next,
			 to = spdk_min(from + timeline->step_sec * TT_SEC, timeline->end);

		if (work >= history->store.env->slice) {
			return -EINPROGRESS;
		}
		timeline->steps[timeline->count++] = (struct tt_timeline_step){
			.wall = tt_clock_wall(&history->clock, from),
			.has_seq = from > history->horizon.time ||
				   history->horizon.seq <= volume->created.seq,
			.seq = spdk_max(tt_point_of_time(history, tt_sub_or_zero(from, 1)).seq,
					volume->created.seq),
			.changed = (pages_from(&volume->changes, from) -
				    pages_from(&volume->changes, to))
				   << history->page_shift,
			.activity = tt_detector_activity(volume->detector, from, to),
		};
		timeline->next = to;
	}
	timeline->always_random = tt_detector_is_always_random(volume->detector);
	return 0;
}

void
tt_timeline_submit(struct tt_timeline *timeline)
{
	tt_task_submit(&timeline->task, step);
}
