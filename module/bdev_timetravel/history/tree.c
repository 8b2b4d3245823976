/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/tree.h"

#include "history/history.h"

/* In random memory accesses. */
#define VERSION_WORK 2U

/* An upper bound, as the window or another volume's past may keep the content too. */
static void
weigh_version(struct tt_tree *tree, const struct tt_version *version, uint64_t end)
{
	const struct tt_pins *pins = &tree->task.volume->pins;
	uint32_t first = tt_pins_seek(pins, tt_version_seq(version));

	if (tt_content_has_data(version->content) && tt_pins_seek(pins, end) == first + 1 &&
	    tt_content_holders(&tree->task.history->store.contents, version->content, TT_PRESENT) ==
		    0) {
		tree->kept_alone[first]++;
	}
}

/* True when all are weighed. */
static bool
weigh_versions(struct tt_tree *tree)
{
	const struct tt_history *history = tree->task.history;
	const struct tt_volume *volume = tree->task.volume;

	for (uint32_t work = 0; tree->page < tt_volume_pages(volume); work += VERSION_WORK) {
		uint32_t id =
			tree->version != 0 ? tree->version : tt_versions_oldest(volume, tree->page);

		if (work >= 2 * history->store.env->slice) {
			return false;
		}
		tree->version = id == 0 ? 0 : tt_versions_next(volume, tree->page, id);
		if (tree->version == 0) {
			tree->page = tt_table_next(&volume->pages, tree->page);
		} else {
			weigh_version(tree, tt_version(history, id),
				      tt_version_seq(tt_version(history, tree->version)));
		}
	}
	return true;
}

static struct tt_tree_node
node(const struct tt_history *history, const char *name, struct tt_point point)
{
	struct tt_tree_node result = {.seq = point.seq,
				      .wall = tt_clock_wall(&history->clock, point.time)};

	memcpy(result.name, name, sizeof(result.name));
	return result;
}

static void
list_nodes(struct tt_tree *tree)
{
	const struct tt_history *history = tree->task.history;
	const struct tt_volume *volume = tree->task.volume, *other;

	tree->snapshots = tt_must_alloc((volume->pins.count + 1) * sizeof(*tree->snapshots));
	for (uint32_t i = 0; i < volume->pins.count; i++) {
		const struct tt_pin *pin = &volume->pins.entries[i];

		if (pin->kind == TT_PIN_SNAPSHOT) {
			tree->snapshots[tree->snapshot_count] =
				node(history, pin->name, pin->point);
			tree->snapshots[tree->snapshot_count++].frees_pages =
				tree->kept_alone[i] + (tree->with_space ? volume->promised : 0);
		}
	}
	tree->clones = tt_must_alloc(history->volume_count * sizeof(*tree->clones));
	tree->lineage = volume->lineage;
	TAILQ_FOREACH(other, &history->volumes, link) {
		if (other->deleted) {
			continue;
		}
		if (spdk_uuid_compare(&other->lineage.uuid, &volume->uuid) == 0) {
			tree->clones[tree->clone_count++] =
				node(history, other->name, other->lineage.point);
		}
		tree->origin_exists |= spdk_uuid_compare(&other->uuid, &volume->lineage.uuid) == 0;
	}
}

static int
step(struct tt_task *task)
{
	struct tt_tree *tree = SPDK_CONTAINEROF(task, struct tt_tree, task);

	if (tree->kept_alone == NULL) {
		tree->kept_alone = tt_must_alloc((task->volume->pins.count + 1) * sizeof(uint64_t));
	}
	if (tree->with_space && task->volume->pins.count > 0 && !weigh_versions(tree)) {
		return -EINPROGRESS;
	}
	list_nodes(tree);
	return 0;
}

static void
clean_up(struct tt_task *task)
{
	free(SPDK_CONTAINEROF(task, struct tt_tree, task)->kept_alone);
}

void
tt_tree_submit(struct tt_tree *tree)
{

	tree->task.clean_up = clean_up;
	tt_task_submit(&tree->task, step);
}
