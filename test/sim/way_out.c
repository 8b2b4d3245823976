/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Fills the store with live data and clones until it refuses both, and then takes the way out that
 * the manual gives: give up what keeps history, and trim. That must always work.
 */

#include "sim/world.h"

#define PATIENCE (30 * TT_SEC)
#define MAX_CLONES 8U

struct call {
	union {
		struct tt_io io;
		struct tt_task task;
		struct tt_set_policy policy;
		struct tt_set_volume_policy volume_policy;
		struct tt_hold_change hold;
		struct tt_pinning pinning;
		struct tt_set_attributes attributes;
		struct tt_new_volume new_volume;
		struct tt_range_change ranges;
	};
	int status;
};

/* It outlives its caller, since a request that hangs stays in the engine's queues. */
static struct call g_call;

static void
io_done(struct tt_io *io, int status)
{
	g_call.status = status;
}

static void
task_done(struct tt_task *task)
{
	g_call.status = task->error.code;
}

static void
prepare(struct tt_volume *volume)
{
	memset(&g_call, 0, sizeof(g_call));
	g_call.task = (struct tt_task){.volume = volume, .done = task_done};
	g_call.status = -EINPROGRESS;
}

/* Whether it worked. It may be refused only for a lack of room, and only if that is allowed. */
static bool
await(struct tt_sim_world *world, const char *what, bool may_be_full)
{
	int status = tt_sim_await(&world->machine, &g_call.status, PATIENCE);

	if (status != 0 && !(status == -ENOSPC && may_be_full)) {
		tt_sim_fail(world, "on the way out of a full store, %s %s", what,
			    status == -EINPROGRESS ? "hangs" : "fails");
	}
	return status == 0;
}

/* As much from the offset on as one request takes. */
static bool
change(struct tt_sim_world *world, struct tt_volume *volume, enum tt_io_type type, uint64_t offset,
       bool may_be_full)
{
	static uint8_t bytes[TT_MAX_IO_SIZE];
	static struct iovec iov = {bytes, sizeof(bytes)};

	if (world->failure->code != 0) {
		return false;
	}
	g_call.status = -EINPROGRESS;
	g_call.io = (struct tt_io){.type = type,
				   .iov = &iov,
				   .iovcnt = 1,
				   .volume = volume,
				   .offset = offset,
				   .length = spdk_min(volume->size - offset, sizeof(bytes)),
				   .at = TT_LIVE,
				   .done = io_done};
	tt_port_submit(&world->machine.port, &g_call.io);
	return await(world, type == TT_IO_ZERO ? "a trim" : "a write", may_be_full);
}

static void
stop_keeping_history(struct tt_sim_world *world, struct tt_volume *volume)
{
	prepare(volume);
	g_call.policy.change.given[TT_MIN_RETENTION_SEC] = true;
	tt_sim_submit(&world->machine, &g_tt_set_policy, &g_call.policy.task);
	if (await(world, "lowering the floor", false) &&
	    tt_engine_of(volume->history)->space.protection.hold_count > 0) {
		prepare(volume);
		memcpy(g_call.hold.tag, tt_engine_of(volume->history)->space.protection.holds[0],
		       TT_NAME_SIZE);
		tt_sim_submit(&world->machine, &g_tt_hold_change, &g_call.hold.task);
		await(world, "releasing the hold", false);
	}
}

static void
drop_own_policy(struct tt_sim_world *world, struct tt_volume *volume)
{
	prepare(volume);
	g_call.volume_policy.inherits[TT_MIN_RETENTION_SEC] = true;
	g_call.volume_policy.has_quota = g_call.volume_policy.has_keep = true;
	tt_sim_submit(&world->machine, &g_tt_set_volume_policy, &g_call.task);
	await(world, "dropping a volume's policy", false);
}

/* NULL if there is no room. Without a size, it is a clone of the other. */
static struct tt_volume *
add_volume(struct tt_sim_world *world, struct tt_volume *other, uint64_t size)
{
	struct tt_new_volume *request = &g_call.new_volume;

	if (world->failure->code != 0) {
		return NULL;
	}
	prepare(other);
	request->info = (struct tt_volume_info){.block_size = TT_SIM_SECTOR, .size = size};
	snprintf(request->info.name, sizeof(request->info.name), "v%u", world->next_tag++);
	memcpy(&request->info.uuid, &world->next_tag, sizeof(world->next_tag));
	request->is_clone = size == 0;
	tt_sim_submit(&world->machine, &g_tt_new_volume, &request->task);
	return await(world, "adding a volume", true) ? other->history->volume_by_id[request->id] :
						       NULL;
}

static bool
clone_range(struct tt_sim_world *world, struct tt_volume *volume, struct tt_range range)
{
	if (world->failure->code != 0) {
		return false;
	}
	prepare(volume);
	g_call.ranges.ranges[g_call.ranges.range_count++] = range;
	tt_sim_submit(&world->machine, &g_tt_range_change, &g_call.ranges.task);
	return await(world, "a range clone", true);
}

static void
fill(struct tt_sim_world *world, struct tt_volume *first)
{
	uint64_t base_size = world->machine.disk.media.size, offset = 0;
	uint64_t pages = base_size >> first->history->page_shift;
	struct tt_volume *volume = add_volume(world, first, (1 + MAX_CLONES) * base_size);
	uint64_t clones = tt_random_between(world->random, 1, MAX_CLONES);
	bool by_range = tt_one_in(world->random, 2);

	while (volume != NULL && change(world, volume, TT_IO_WRITE, offset, true)) {
		offset += TT_MAX_IO_SIZE;
	}
	for (uint64_t i = 1; volume != NULL && i <= clones; i++) {
		if (by_range ? !clone_range(world, volume, (struct tt_range){0, i * pages, pages}) :
			       add_volume(world, volume, 0) == NULL) {
			break;
		}
	}
}

/* False after the last. An alert's snapshot must yield by itself. */
static bool
remove_a_pin(struct tt_sim_world *world, struct tt_volume *volume)
{
	for (uint32_t i = 0; i < volume->pins.count && world->failure->code == 0; i++) {
		const struct tt_pin *pin = &volume->pins.entries[i];

		if (pin->kind != TT_PIN_ORIGIN && strncmp(pin->name, "alert-", 6) != 0) {
			prepare(volume);
			g_call.pinning.pin = *pin;
			tt_sim_submit(&world->machine, &g_tt_unpin, &g_call.pinning.task);
			/* It may have expired first. */
			return (g_call.pinning.pin.expires != 0 &&
				tt_sim_await(&world->machine, &g_call.status, PATIENCE) ==
					-ENOENT) ||
			       await(world, "deleting a snapshot", false);
		}
	}
	return false;
}

static void
trim_all(struct tt_sim_world *world, struct tt_volume *volume)
{
	prepare(volume);
	g_call.attributes.change = (struct tt_attribute_change){.count = tt_volume_pages(volume),
								.clear = TT_IMMUTABLE};
	tt_sim_submit(&world->machine, &g_tt_set_attributes, &g_call.attributes.task);
	await(world, "clearing attributes", false);
	/* A trim of a part of a page has to read the rest, and needs a segment to write it to. */
	if (!world->is_damaged && world->machine.now > world->machine.disk.outage_end &&
	    !change(world, volume, TT_IO_ZERO, TT_SIM_SECTOR, true) &&
	    tt_segments_spare(&volume->history->store) > 0) {
		tt_sim_fail(world, "an unaligned trim is refused, though there are free segments");
	}
	for (uint64_t offset = 0;
	     offset < volume->size && change(world, volume, TT_IO_ZERO, offset, false);) {
		offset += TT_MAX_IO_SIZE;
	}
}

/* Deleted volumes may go at any step, so this looks each one up anew. */
static struct tt_volume *
volume_with_id(const struct tt_sim_world *world, uint32_t id)
{
	return world->failure->code == 0 ? world->machine.history->volume_by_id[id] : NULL;
}

void
tt_sim_fill_and_empty(struct tt_sim_world *world)
{
	struct tt_volume *first = tt_sim_pick_volume(world), *volume;

	if (world->machine.history->store.failed) {
		return;
	}
	stop_keeping_history(world, first);
	for (uint32_t id = 0; id < TT_MODEL_VOLUMES; id++) {
		if ((volume = volume_with_id(world, id)) != NULL && !volume->deleted) {
			drop_own_policy(world, volume);
		}
	}
	fill(world, first);
	for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
		while ((volume = volume_with_id(world, id)) != NULL &&
		       remove_a_pin(world, volume)) {
		}
	}
	for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
		if ((volume = volume_with_id(world, id)) != NULL && !volume->deleted) {
			trim_all(world, volume);
		}
	}
	world->counts[TT_SIM_EMPTIED_STORES] += change(world, first, TT_IO_WRITE, 0, false);
}
