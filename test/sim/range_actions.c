/* SPDX-License-Identifier: BSD-3-Clause */

/* The operator's range operations, and what the model makes of them. */

#include "sim/world.h"

static uint32_t
page_sectors(const struct tt_sim_world *world)
{
	return world->machine.history->page_size / TT_SIM_SECTOR;
}

static bool
pages_match(const struct tt_sim_world *world, const struct tt_model_image *one, uint64_t one_page,
	    const struct tt_model_image *other, uint64_t other_page)
{
	uint32_t sectors = page_sectors(world);

	for (uint32_t i = 0; i < sectors; i++) {
		if (tt_model_tag(one, one_page * sectors + i) !=
		    tt_model_tag(other, other_page * sectors + i)) {
			return false;
		}
	}
	return true;
}

static void
copy_page(const struct tt_sim_world *world, struct tt_model_image *to, uint64_t to_page,
	  const struct tt_model_image *from, uint64_t from_page)
{
	uint32_t sectors = page_sectors(world);

	for (uint32_t i = 0; i < sectors; i++) {
		to->tags[to_page * sectors + i] = tt_model_tag(from, from_page * sectors + i);
	}
}

/* The volume is cut into equal slots, and each range gets slots of its own, in any order. */
bool
tt_sim_start_ranges(struct tt_sim_world *world)
{
	const struct tt_volume *source;
	struct tt_range_change *change = &world->operator.ranges;
	const struct tt_volume *volume = change->task.volume;
	struct tt_random *random = world->random;
	uint32_t count = tt_random_between(random, 1, 3), slots = 2 * count;
	uint64_t slot_pages, turn = tt_random_below(random, slots);

	change->kind = tt_random_below(random, TT_RANGE_MERGE + 1);
	source = change->kind == TT_RANGE_CLONE ? tt_sim_pick_volume(world) : volume;
	change->has_source = true;
	change->source_id = source->id;
	change->zeroes_purged = change->kind == TT_RANGE_CLONE && tt_one_in(world->random, 2);
	change->on_conflict = tt_random_below(random, TT_CONFLICT_NEWEST + 1);
	if (change->kind != TT_RANGE_MOVE) {
		change->when = tt_sim_pick_when(world, source);
	}
	slot_pages = spdk_min(tt_volume_pages(volume), tt_volume_pages(source)) / slots;
	if (slot_pages == 0) {
		return false;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct tt_range *range = &change->ranges[change->range_count++];

		range->source = (turn + i) % slots * slot_pages;
		range->target = (turn + slots - 1 - i) % slots * slot_pages;
		range->count = tt_random_between(random, 1, slot_pages);
		if (change->kind == TT_RANGE_MERGE) {
			range->target = change->ranges[0].target;
			range->count = change->ranges[0].count;
		}
	}
	for (uint32_t i = 0; change->kind == TT_RANGE_MERGE && turn % 2 == 0 && i < count; i++) {
		change->ranges[i].target = change->ranges[0].source;
	}
	tt_sim_submit(&world->machine, &g_tt_range_change, &change->task);
	return true;
}

/*
 * The source that a merge takes a page from, or -1 for a conflict. The model has only bytes, so the
 * engine is asked whether a page that is as it was has been rewritten, and which change came last.
 */
static int
merged_source(struct tt_sim_world *world, uint64_t offset)
{
	const struct tt_range_change *change = &world->operator.ranges;
	const struct tt_volume *volume = change->task.volume;
	const struct tt_model_image *now = tt_sim_image(world, volume->id, change->plan.bulk.at);
	const struct tt_model_image *base = tt_sim_image(world, volume->id, change->when.value);
	uint64_t taken_seq = 0;
	int taken = -1;

	for (int i = 0; i < (int)change->range_count; i++) {
		uint64_t page = change->ranges[i].source + offset;
		struct tt_version version =
			tt_sim_version(&world->machine, volume, page, change->plan.bulk.at);
		struct tt_version before =
			tt_sim_version(&world->machine, volume, page, change->when.value);

		if (pages_match(world, now, page, base, page) &&
		    tt_content_equals(&version.content, &before.content)) {
			continue;
		}
		if (taken < 0 ||
		    (change->on_conflict == TT_CONFLICT_NEWEST && version.seq > taken_seq)) {
			taken = i;
			taken_seq = version.seq;
		} else if (change->on_conflict == TT_CONFLICT_FAIL &&
			   !pages_match(world, now, page, now,
					change->ranges[taken].source + offset)) {
			return -1;
		}
	}
	return spdk_max(taken, 0);
}

void
tt_sim_apply_ranges(struct tt_sim_world *world)
{
	const struct tt_range_change *change = &world->operator.ranges;
	uint32_t id = world->operator.volume;
	uint64_t seq = change->task.seq;
	const struct tt_model_image *source =
		tt_sim_image(world, change->source_id,
			     change->kind == TT_RANGE_CLONE ? (uint64_t)change->when.value : seq);
	struct tt_model_image *image = tt_model_change(&world->model, seq, world->uptime, id,
						       tt_sim_image(world, id, seq)->sectors);

	for (uint32_t i = 0; i < change->range_count; i++) {
		const struct tt_range *range = &change->ranges[i];

		for (uint64_t offset = 0; offset < range->count; offset++) {
			int from = change->kind == TT_RANGE_MERGE ? merged_source(world, offset) :
								    (int)i;

			if (from < 0 ||
			    tt_sim_has_attribute(&world->volumes[id].attributes,
						 range->target + offset, 1, TT_IMMUTABLE)) {
				tt_sim_fail(world, "seq %" PRIu64 " should have been refused", seq);
				return;
			}
			copy_page(world, image, range->target + offset, source,
				  change->ranges[from].source + offset);
			if (change->kind == TT_RANGE_MOVE) {
				copy_page(world, image, range->source + offset, NULL, 0);
			}
		}
	}
}

void
tt_sim_finish_ranges(struct tt_sim_world *world)
{
	const struct tt_range_change *change = &world->operator.ranges;
	const struct tt_sim_attributes *attributes = &world->volumes[world->operator.volume].attributes;
	bool is_fenced = false;

	for (uint32_t i = 0; i < change->range_count; i++) {
		const struct tt_range *range = &change->ranges[i];

		is_fenced |= tt_sim_has_attribute(attributes, range->target, range->count,
						  TT_IMMUTABLE) ||
			     (change->kind == TT_RANGE_MOVE &&
			      tt_sim_has_attribute(attributes, range->source, range->count,
						   TT_IMMUTABLE));
	}
	if (change->task.error.code == -EPERM &&
	    (is_fenced || world->machine.history->store.failed)) {
		return;
	}
	if (change->task.error.code == -EEXIST &&
	    merged_source(world, change->plan.conflict.offset) < 0) {
		world->counts[TT_SIM_CONFLICTS]++;
		return;
	}
	world->operator.volume = change->source_id;
	if (tt_sim_task_worked(world, change->kind == TT_RANGE_MOVE ?
					      TT_LIVE :
					      (uint64_t)change->when.value)) {
		world->counts[TT_SIM_RANGE_CHANGES]++;
	}
}

bool
tt_sim_has_attribute(const struct tt_sim_attributes *attributes, uint64_t page, uint64_t count,
		     enum tt_attribute attribute)
{
	for (uint64_t i = page; i < spdk_min(page + count, TT_SIM_ATTRIBUTE_PAGES); i++) {
		if (attributes->pages[i] & attribute) {
			return true;
		}
	}
	return false;
}

bool
tt_sim_start_attributes(struct tt_sim_world *world)
{
	struct tt_set_attributes *request = &world->operator.set_attributes;
	struct tt_sim_volume *known = &world->volumes[world->operator.volume];
	struct tt_attribute_change *change = &request->change;
	uint64_t pages = spdk_min(tt_volume_pages(request->task.volume), TT_SIM_ATTRIBUTE_PAGES);

	change->page = tt_random_below(world->random, pages);
	change->count = tt_random_between(world->random, 1, pages - change->page);
	change->set = tt_one_in(world->random, 2) ?
			      tt_random_between(world->random, 1, TT_ALL_ATTRIBUTES) :
			      0;
	change->clear = TT_ALL_ATTRIBUTES & ~change->set &
			(tt_one_in(world->random, 2) ? TT_IMMUTABLE : TT_ALL_ATTRIBUTES);
	for (uint64_t page = change->page; page < change->page + change->count; page++) {
		known->next_attributes.pages[page] =
			(known->next_attributes.pages[page] | change->set) & ~change->clear;
	}
	known->attributes_changed = UINT64_MAX;
	tt_sim_submit(&world->machine, &g_tt_set_attributes, &request->task);
	return true;
}

void
tt_sim_finish_attributes(struct tt_sim_world *world)
{
	struct tt_sim_volume *known = &world->volumes[world->operator.volume];

	if (tt_sim_task_worked(world, TT_LIVE)) {
		known->attributes = known->next_attributes;
		known->attributes_changed = world->machine.now;
	}
}

/* The load zeroed them under a seq of its choosing, of which no version may be left. */
static void
forget_transient_pages(struct tt_sim_world *world, const struct tt_volume *volume)
{
	const struct tt_sim_attributes *attributes = &world->volumes[volume->id].attributes;
	const struct tt_model_state *last = tt_model_at(&world->model, TT_MAX_SEQ);
	const struct tt_clock_period *lost;
	uint64_t seq = 0;
	bool changed = false;
	struct tt_model_image *image;

	for (uint64_t page = 0; page < TT_SIM_ATTRIBUTE_PAGES; page++) {
		seq = spdk_max(seq, tt_sim_version(&world->machine, volume, page, TT_LIVE).seq);
		changed |= (attributes->pages[page] & TT_TRANSIENT) &&
			   !pages_match(world, last->images[volume->id], page, NULL, 0);
	}
	if (!changed && seq <= last->seq) {
		return;
	}
	seq = spdk_max(seq, last->seq + 1);
	while ((lost = tt_clock_lost(&volume->history->clock, seq)) != NULL) {
		seq = lost->lost_before + 1;
	}
	image = tt_model_change(&world->model, seq, 0, volume->id,
				last->images[volume->id]->sectors);
	for (uint64_t page = 0; page < TT_SIM_ATTRIBUTE_PAGES; page++) {
		if (attributes->pages[page] & TT_TRANSIENT) {
			copy_page(world, image, page, NULL, 0);
		}
	}
	world->counts[TT_SIM_FORGETTINGS]++;
}

void
tt_sim_check_attributes(struct tt_sim_world *world, const struct tt_volume *volume)
{
	struct tt_sim_volume *known = &world->volumes[volume->id];
	struct tt_sim_attributes found;

	for (uint64_t page = 0; page < TT_SIM_ATTRIBUTE_PAGES; page++) {
		found.pages[page] = tt_attributes_any(&volume->attributes, page, 1, TT_IMMUTABLE) *
					    TT_IMMUTABLE |
				    tt_attributes_any(&volume->attributes, page, 1, TT_TRANSIENT) *
					    TT_TRANSIENT;
	}
	if (memcmp(&found, &known->attributes, sizeof(found)) != 0 &&
	    memcmp(&found, &known->next_attributes, sizeof(found)) != 0) {
		tt_sim_fail(world, "the attributes of volume %u were lost", volume->id);
	}
	known->attributes = known->next_attributes = found;
	known->attributes_changed = 0;
	forget_transient_pages(world, volume);
}
