/* SPDX-License-Identifier: BSD-3-Clause */

/* Purges in the model, and the check that what has expired is gone from the disk. */

#include "sim/world.h"

#include <lzf.h>

bool
tt_sim_start_purge(struct tt_sim_world *world)
{
	struct tt_purge *purge = &world->operator.purge;
	const struct tt_volume *volume = purge->task.volume;

	tt_sim_pick_range(world, volume, volume->size, &purge->offset, &purge->length);
	if (tt_one_in(world->random, 2)) {
		purge->since = tt_sim_pick_when(world, volume);
		strcpy(purge->since.label, "since");
	}
	world->purging = (struct tt_sim_purging){
		.volume = volume->id,
		.extent = tt_extent_of(purge->offset, purge->length, volume->history->page_shift),
		.since = purge->since.value,
		.last_time = world->purging.last_time,
	};
	tt_sim_submit(&world->machine, &g_tt_purge, &purge->task);
	return true;
}

/*
 * The bytes say which versions must go and which must stay. Where they cannot tell, either will do.
 */
static void
follow_page(struct tt_sim_world *world, const struct tt_model_state *state, uint64_t page,
	    uint64_t ended)
{
	const struct tt_sim_purging *purging = &world->purging;
	const struct tt_volume *volume = world->machine.history->volume_by_id[purging->volume];
	struct tt_model_image *image = state->images[volume->id];
	uint32_t sectors = volume->history->page_size / TT_SIM_SECTOR;
	struct tt_version version = tt_versions_get(volume, page, state->seq);
	bool is_purged = version.content == TT_PURGED_CONTENT;
	bool was_purged = tt_model_is_purged(image, page * volume->history->page_size, 1);
	bool is_readable = state->seq >= volume->history->window_start.seq ||
			   tt_sim_is_pinned(world, volume->id, state->seq);

	if (is_readable && is_purged && !was_purged && tt_version_seq(&version) <= purging->since) {
		tt_sim_fail(world, "page %" PRIu64 " was purged from before the period", page);
	}
	if (is_readable && !is_purged && state->seq < ended && state->seq > purging->since &&
	    tt_model_page_differs(image, NULL, page, sectors) &&
	    tt_model_page_differs(image, tt_sim_image(world, volume->id, ended), page, sectors) &&
	    tt_version_seq(&version) > purging->since) {
		tt_sim_fail(world, "page %" PRIu64 " of seq %" PRIu64 " was not purged", page,
			    state->seq);
	}
	for (uint32_t i = 0; is_purged && i < sectors && page * sectors < image->sectors; i++) {
		image->tags[page * sectors + i] |= TT_MODEL_PURGED;
	}
}

void
tt_sim_follow_purge(struct tt_sim_world *world, uint64_t ended)
{
	const struct tt_extent *extent = &world->purging.extent;
	const struct tt_volume *volume =
		world->machine.history->volume_by_id[world->purging.volume];

	for (size_t i = 0; i < world->model.count && extent->count > 0; i++) {
		const struct tt_model_state *state = &world->model.states[i];

		for (uint64_t page = extent->page;
		     state->changed == volume->id && state->seq >= volume->created.seq &&
		     page < extent->page + extent->count;
		     page++) {
			follow_page(world, state, page, ended);
		}
	}
	world->purging = (struct tt_sim_purging){.last_time = world->machine.now};
}

void
tt_sim_finish_purge(struct tt_sim_world *world)
{
	struct tt_purge *purge = &world->operator.purge;
	bool worked = !(purge->task.error.code == -EPERM && world->may_be_held) &&
		      tt_sim_task_worked(world, purge->since.label[0] != '\0' ?
							(uint64_t)purge->since.value :
							TT_LIVE);

	world->counts[TT_SIM_PURGED_VERSIONS] += worked ? purge->versions : 0;
	/* A read-only store may have purged in memory only. The next load tells. */
	if (worked || !world->machine.history->store.failed) {
		tt_sim_follow_purge(world, worked ? purge->ended : 0);
	}
}

static bool
has_payload(const uint8_t *page, uint32_t page_size)
{
	struct tt_decoder in = tt_decoder(page, page_size);
	uint8_t decoded[TT_MAX_PAGE_SIZE];
	struct tt_slot slot;

	for (uint32_t at = 0; at < page_size; at += TT_SIM_SECTOR) {
		uint32_t tag;

		memcpy(&tag, page + at, sizeof(tag));
		tt_model_fill(decoded, tag);
		if (tag != 0 && memcmp(decoded, page + at, TT_SIM_SECTOR) == 0) {
			return true;
		}
	}
	return tt_slot_get(&in, &slot) &&
	       lzf_decompress(slot.bytes, slot.size, decoded, page_size) == page_size;
}

/* Each slot must be of a content that a version needs, and against one. */
static bool
has_dead_slot(const struct tt_contents *contents, uint32_t id, const uint8_t *page,
	      uint32_t page_size)
{
	struct tt_decoder in = tt_decoder(page, page_size);
	struct tt_slot slot;

	while (tt_slot_get(&in, &slot)) {
		union tt_refcounts counts = tt_refcounts(contents, slot.content);
		const struct tt_content *entry = tt_content(contents, slot.content);

		if (counts.form != TT_PACKED || entry->pack != id ||
		    entry->reference != slot.reference) {
			return true;
		}
	}
	return false;
}

const char *
tt_sim_find_expired_data(const struct tt_sim_machine *machine, bool with_deltas)
{
	const struct tt_store *store = &machine->history->store;
	uint32_t page_size = store->super.geometry.page_size,
		 end = store->segments.end * store->segments.pages_each;
	uint32_t *holders = tt_must_alloc(end * sizeof(uint32_t));
	/* A store that has filled its reserve says that it cannot rewrite packs. */
	bool checks_packs = with_deltas && !machine->engine->packer.repacker.is_cramped;
	const char *fault = NULL;

	for (uint32_t id = 1; id <= store->contents.highest; id++) {
		holders[tt_content_location(&store->contents, id)] = id;
		if (checks_packs && tt_is_orphan(tt_refcounts(&store->contents, id))) {
			fault = "an expired reference is still on the disk";
		}
	}
	for (size_t at = (size_t)store->super.geometry.first_segment * store->segments.pages_each;
	     at < end; at++) {
		if (holders[at] == 0) {
			if (has_payload(machine->disk.durable + at * page_size, page_size) ||
			    has_payload(machine->disk.visible + at * page_size, page_size)) {
				fault = "an expired page is still on the disk";
			}
		} else if (checks_packs &&
			   tt_refcounts(&store->contents, holders[at]).form == TT_PACK &&
			   has_dead_slot(&store->contents, holders[at],
					 machine->disk.visible + at * page_size, page_size)) {
			fault = "an expired delta is still on the disk";
		}
	}
	free(holders);
	return fault;
}
