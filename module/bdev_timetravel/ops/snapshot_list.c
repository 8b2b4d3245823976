/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/snapshot_list.h"

#include "index/stamps.h"
#include "ops/tasks.h"

/* In random memory accesses. */
#define VERSION_WORK 2U

/* An upper bound, as the window or another volume's past may keep the content too. */
static void
weigh_version(struct tt_snapshot_list *list, const struct tt_version *version)
{
	const struct tt_contents *contents = &list->task.history->store.contents;
	const struct tt_pins *pins = &list->task.volume->pins;
	const struct tt_content *content = &version->content;
	uint32_t first = tt_pins_seek(pins, version->seq);

	if (tt_form_has_data(content->form) && tt_pins_seek(pins, version->end) == first + 1 &&
	    (content->form != TT_RAW || !list->is_sealed ||
	     tt_content_count(contents, content->id, TT_LIVE_HOLDERS) == 0 ||
	     tt_content_count(contents, content->id, TT_HOLDERS) == 1)) {
		list->kept_alone[first]++;
	}
}

/* A shared content counts as live until the changes that displaced it are sealed. */
static int
await_seals(void *arg)
{
	struct tt_snapshot_list *list = arg;
	const struct tt_history *history = list->task.history;
	uint64_t *seq = &list->task.steps.progress;
	int rc = 0;

	*seq = *seq != 0 ? *seq : history->seq;
	if (list->with_space && list->task.volume->pins.count > 0) {
		rc = tt_task_await_seals(&list->task, NULL, *seq);
	}
	list->is_sealed = rc == 0;
	return tt_is_pending(rc) ? rc : 0;
}

static int
weigh_versions(void *arg)
{
	struct tt_snapshot_list *list = arg;
	const struct tt_volume *volume = list->task.volume;

	if (list->kept_alone == NULL) {
		list->kept_alone = tt_must_alloc((volume->pins.count + 1) * sizeof(uint64_t));
		list->cursor.volume = volume;
	}
	for (uint32_t work = 0; list->with_space && volume->pins.count > 0 &&
				list->cursor.page < tt_volume_pages(volume);
	     work += VERSION_WORK) {
		struct tt_version version;
		int rc = work >= volume->history->store.env->slice ?
				 -EINPROGRESS :
				 tt_cursor_next_version(&list->cursor, &version);

		if (rc != 0) {
			return rc == -EINPROGRESS ?
				       rc :
				       tt_index_error(volume, list->cursor.page, &list->task.error);
		}
		if (version.end != 0) {
			weigh_version(list, &version);
		}
	}
	return 0;
}

static int
free_weights(void *arg)
{
	struct tt_snapshot_list *list = arg;

	free(list->kept_alone);
	return 0;
}

static struct tt_snapshot_list_node
node(const struct tt_history *history, const char *name, struct tt_point point)
{
	struct tt_snapshot_list_node result = {.seq = point.seq,
					       .wall = tt_clock_wall(&history->clock, point.time)};

	memcpy(result.name, name, sizeof(result.name));
	return result;
}

static int
list_nodes(void *arg)
{
	struct tt_snapshot_list *list = arg;
	const struct tt_history *history = list->task.history;
	const struct tt_volume *volume = list->task.volume, *other;

	list->snapshots = tt_must_alloc((volume->pins.count + 1) * sizeof(*list->snapshots));
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		const struct tt_pin *pin = &volume->pins.entries[i];

		if (pin->kind == TT_PIN_SNAPSHOT) {
			list->snapshots[list->snapshot_count] =
				node(history, pin->name, pin->point);
			list->snapshots[list->snapshot_count].expires = pin->expires != 0;
			list->snapshots[list->snapshot_count].seconds_left =
				SPDK_CEIL_DIV(tt_sub_or_zero(pin->expires, history->now), TT_SEC);
			list->snapshots[list->snapshot_count++].frees_pages = list->kept_alone[i];
		}
	}
	list->clones = tt_must_alloc(history->volume_count * sizeof(*list->clones));
	list->lineage = volume->lineage;
	TAILQ_FOREACH(other, &history->volumes, link) {
		if (other->deleted) {
			continue;
		}
		if (spdk_uuid_compare(&other->lineage.uuid, &volume->uuid) == 0) {
			list->clones[list->clone_count++] =
				node(history, other->name, other->lineage.point);
		}
		list->origin_exists |= spdk_uuid_compare(&other->uuid, &volume->lineage.uuid) == 0;
	}
	return 0;
}

static int
use_source_times(void *arg)
{
	struct tt_snapshot_list *list = arg;
	uint64_t *next = &list->task.steps.progress;

	for (; *next < list->snapshot_count + list->clone_count; ++*next) {
		struct tt_snapshot_list_node *each =
			*next < list->snapshot_count ? &list->snapshots[*next] :
						       &list->clones[*next - list->snapshot_count];
		struct tt_stamp stamp;

		if (tt_stamp_at(list->task.volume, each->seq, &stamp) == -EINPROGRESS) {
			return -EINPROGRESS;
		}
		each->wall = tt_stamp_is_own(&stamp) ? each->wall : stamp.wall;
	}
	return 0;
}

const struct tt_task_type g_tt_snapshot_list = {
	.steps = TT_STEPS(TT_STEP(await_seals), TT_STEP_WITH_CLEAN_UP(weigh_versions, free_weights),
			  TT_STEP(list_nodes), TT_STEP(use_source_times)),
};
