/* SPDX-License-Identifier: BSD-3-Clause */

#include "guard/timeline.h"

#include "guard/guard.h"
#include "index/changes.h"

#define DEFAULT_PERIOD (900 * TT_SEC)
#define DEFAULT_STEPS 60U
/* In random memory accesses. */
#define STEP_WORK 64U

/* What a replica has received has the source's times, which its own clock knows nothing of. */
static bool
goes_by_wall(const struct tt_volume *volume)
{
	return volume->replica.is_replica ||
	       volume->window_start.seq < volume->replica.last.point.seq;
}

/* The newest time that the timeline can have. */
static uint64_t
last_time(const struct tt_volume *volume)
{
	const struct tt_history *history = volume->history;

	return !goes_by_wall(volume)	  ? history->now :
	       volume->replica.is_replica ? (uint64_t)volume->replica.as_of + 1 :
					    (uint64_t)tt_clock_wall(&history->clock, history->now);
}

static int
time_of(struct tt_task *task, const struct tt_when *when, uint64_t *time)
{
	const struct tt_history *history = task->history;
	int64_t wall = tt_clock_wall(&history->clock, history->now);
	struct tt_point point;
	int rc = 0;

	if (!goes_by_wall(task->volume)) {
		return tt_when_time(task->volume, when, time, &task->error);
	}
	if (when->kind == TT_WHEN_WALL || when->kind == TT_WHEN_AGE) {
		wall = when->kind == TT_WHEN_WALL ? when->value : wall - when->value;
	} else if ((rc = tt_point_resolve(task->volume, when, TT_OR_PINNED, &point,
					  &task->error)) == 0) {
		wall = when->kind == TT_WHEN_NOW ? INT64_MAX :
						   tt_moment_in(task->volume, point, &rc).wall;
		rc = rc == -EINPROGRESS ? rc : 0;
	}
	*time = spdk_min((uint64_t)spdk_max(wall, 0), last_time(task->volume));
	return rc;
}

static int
resolve(void *arg)
{
	struct tt_timeline *timeline = arg;
	struct tt_task *task = &timeline->task;
	uint64_t since, until = 0, first = task->volume->created.time;
	int rc;

	if (timeline->end != 0) {
		return timeline->end - 1 > last_time(task->volume) ?
			       tt_fail(&task->error, -EDOM, "the cursor is in the future") :
			       0;
	}
	rc = time_of(task, &timeline->until, &until);
	since = tt_sub_or_zero(until, DEFAULT_PERIOD);
	if (rc == 0 && timeline->since.label[0] != '\0') {
		rc = time_of(task, &timeline->since, &since);
	}
	if (rc == 0 && goes_by_wall(task->volume)) {
		first = tt_moment_in(task->volume, tt_point_oldest(task->volume), &rc).wall;
		rc = rc == -EINPROGRESS ? rc : 0;
	}
	if (rc != 0) {
		return rc;
	}
	if (since > until) {
		return tt_fail(&task->error, -EINVAL, "%s is later than %s. Swap them",
			       timeline->since.label, timeline->until.label);
	}
	/* Activity is counted by the second. */
	timeline->next = spdk_max(since, first) / TT_SEC * TT_SEC;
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

static struct tt_timeline_step
step_in_store_time(const struct tt_volume *volume, struct tt_detector *detector, uint64_t from,
		   uint64_t to, int *status)
{
	return (struct tt_timeline_step){
		.wall = tt_clock_wall(&volume->history->clock, from),
		.has_seq = from > volume->window_start.time ||
			   volume->window_start.seq <= volume->created.seq,
		.seq = spdk_max(tt_point_of_time(volume, tt_sub_or_zero(from, 1), status).seq,
				volume->created.seq),
		.changed = tt_sub_or_zero(changed_from(volume, from, status),
					  changed_from(volume, to, status))
			   << volume->history->page_shift,
		.activity = tt_detector_activity(detector, from, to),
	};
}

/* The last point before a wall time. False if that has expired, and it gives the oldest. */
static bool
point_before(const struct tt_volume *volume, uint64_t wall, struct tt_point *point, int *status)
{
	struct tt_when when = {.kind = TT_WHEN_WALL, .value = (int64_t)wall - 1};
	struct tt_error error;
	int rc = tt_point_resolve(volume, &when, TT_OR_CREATION, point, &error);

	*point = rc == 0 ? *point : tt_point_oldest(volume);
	*status = rc == -EINPROGRESS || rc == -EIO ? rc : *status;
	return rc == 0;
}

static struct tt_timeline_step
step_in_wall_time(const struct tt_volume *volume, struct tt_detector *detector, uint64_t from,
		  uint64_t to, int *status)
{
	const struct tt_history *history = volume->history;
	struct tt_timeline_step step = {.wall = (int64_t)from};
	struct tt_point start, end;
	uint64_t first, last;

	step.has_seq = point_before(volume, from, &start, status);
	point_before(volume, to, &end, status);
	step.seq = start.seq;
	step.changed = tt_sub_or_zero(tt_volume_changed_pages(volume, start.seq, status),
				      tt_volume_changed_pages(volume, end.seq, status))
		       << history->page_shift;
	if (tt_clock_from_wall(&history->clock, history->now, step.wall, &first, &last) == 0) {
		step.activity = tt_detector_activity(detector, last, last + (to - from));
	}
	return step;
}

/* Until they are sealed, stamps count as changed pages. If the seal is stuck, that has to do. */
static int
await_seals(void *arg)
{
	struct tt_task *task = arg;
	uint64_t *seq = &task->steps.progress;
	int rc;

	*seq = *seq != 0 ? *seq : task->volume->replica.last.point.seq;
	rc = *seq != 0 ? tt_task_await_seals(task, task->volume, *seq) : 0;
	return tt_is_pending(rc) ? rc : 0;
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
		timeline->steps[timeline->count] =
			(goes_by_wall(volume) ? step_in_wall_time : step_in_store_time)(
				volume, detector, from, to, &status);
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
	.steps = TT_STEPS(TT_STEP(await_seals), TT_STEP(resolve), TT_STEP(list)),
	.plugin = &g_tt_guard_plugin,
};
