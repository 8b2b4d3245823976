/* SPDX-License-Identifier: BSD-3-Clause */

/* What a volume had beside its versions: an origin, and the changes that give versions their times.
 */

#include "format1/old_index.h"
#include "index/volume.h"

#define MAX_CHANGES (UINT64_C(1) << 36)

struct tt_old_volume *
tt_old_volume_add(struct tt_old_index *old, struct tt_volume *volume)
{
	struct tt_old_volume *added;

	if (volume == NULL || volume->id >= TT_MAX_VOLUMES) {
		return NULL;
	}
	added = old->volumes[volume->id] = tt_must_alloc(sizeof(*added));
	added->old = old;
	added->volume = volume;
	volume->window_start = old->window_start;
	volume->guard_start = old->guard_start;
	tt_sparse_init(&added->pages, sizeof(struct tt_old_page), TT_MAX_PAGES);
	tt_sparse_init(&added->changes.entries, sizeof(struct tt_old_change), MAX_CHANGES);
	tt_sparse_init(&added->guards.entries, sizeof(struct tt_old_change), MAX_CHANGES);
	tt_sparse_init(&added->next_kinds, sizeof(uint8_t), TT_MAX_PAGES);
	return added;
}

void
tt_old_volume_free(struct tt_old_volume *volume)
{
	if (volume != NULL) {
		tt_sparse_fini(&volume->pages);
		tt_sparse_fini(&volume->changes.entries);
		tt_sparse_fini(&volume->guards.entries);
		tt_sparse_fini(&volume->next_kinds);
		free(volume);
	}
}

struct tt_old_volume *
tt_old_decode_volume(const struct tt_old_index *old, struct tt_decoder *in)
{
	uint64_t id = tt_get(in, 2);

	return id < TT_MAX_VOLUMES ? old->volumes[id] : NULL;
}

uint64_t
tt_old_skip(const struct tt_old_volume *volume, uint64_t page)
{
	uint64_t next = UINT64_MAX;

	for (; volume != NULL; volume = volume->origin) {
		if (tt_sparse_find(&volume->pages, page) != NULL) {
			return page;
		}
		next = spdk_min(next, tt_sparse_skip(&volume->pages, page));
	}
	return next;
}

bool
tt_old_set_origin(struct tt_old_volume *clone, struct tt_old_volume *origin)
{
	struct tt_point point = clone->volume->lineage.point;

	if (origin == NULL || origin == clone || origin->volume->pins.count == TT_MAX_PINS ||
	    point.seq >= clone->volume->created.seq) {
		return false;
	}
	tt_volume_pin(origin->volume, &(struct tt_pin){.point = point, .kind = TT_PIN_ORIGIN});
	clone->origin = origin;
	return true;
}

/* A sweep that has begun must be repeated. */
void
tt_old_plan_sweep(struct tt_old_volume *volume)
{
	volume->sweeps = volume->walk_pages[TT_OLD_SWEEP] == 0 && volume->sweep_seq == 0 ? 1 : 2;
}

void
tt_old_leave_origin(struct tt_old_volume *volume)
{
	struct tt_pin pin = {.point = volume->volume->lineage.point, .kind = TT_PIN_ORIGIN};
	struct tt_old_volume *origin = volume->origin;

	if (origin == NULL) {
		return;
	}
	if (pin.point.seq < volume->old->window_start.seq) {
		tt_old_plan_sweep(origin);
	}
	tt_volume_unpin(origin->volume, tt_pins_find(&origin->volume->pins, &pin));
	volume->origin = NULL;
}

void
tt_old_list_change(struct tt_old_changes *changes, struct tt_old_change change)
{
	struct tt_old_change *last =
		changes->first < changes->end ? tt_old_change(changes, changes->end - 1) : NULL;

	if (last != NULL && last->seq == change.seq && last->op == change.op &&
	    last->page + last->count == change.page &&
	    (uint32_t)(last->count + change.count) <= TT_MAX_CHANGE_PAGES) {
		last->count += change.count;
	} else {
		*(struct tt_old_change *)tt_sparse_ensure(&changes->entries, changes->end++) =
			change;
	}
}

struct tt_old_change
tt_old_take_change(struct tt_old_changes *changes)
{
	struct tt_old_change change = *tt_old_change(changes, changes->first);

	*tt_old_change(changes, changes->first) = (struct tt_old_change){0};
	if (++changes->first % TT_CHUNK_ENTRIES == 0) {
		tt_sparse_tidy(&changes->entries, changes->first - 1);
	}
	return change;
}

void
tt_old_note_epoch(struct tt_old_index *old, uint64_t seq, uint64_t time)
{
	struct tt_old_epoch epoch = {seq, time - time % (TT_OLD_EPOCH_SECONDS * TT_SEC)};

	if (old->epoch_count == 0 || old->epochs[old->epoch_count - 1].time != epoch.time) {
		old->epochs = tt_must_grow(old->epochs, old->epoch_count, sizeof(epoch));
		old->epochs[old->epoch_count++] = epoch;
	}
}

static bool
find_time(const struct tt_old_changes *changes, uint64_t seq, uint64_t *time)
{
	uint64_t first = changes->first;

	if (first == changes->end || tt_old_change(changes, first)->seq > seq) {
		return false;
	}
	for (uint64_t left = changes->end - first; left > 1; left -= left / 2) {
		first += tt_old_change(changes, first + left / 2)->seq <= seq ? left / 2 : 0;
	}
	*time = tt_old_change(changes, first)->time;
	return tt_old_change(changes, first)->seq == seq;
}

uint64_t
tt_old_version_time(const struct tt_old_volume *volume, const struct tt_old_version *version)
{
	const struct tt_old_index *old = volume->old;
	uint32_t epoch = 0;
	uint64_t time;

	if (find_time(&volume->changes, version->seq, &time) ||
	    find_time(&volume->guards, version->seq, &time)) {
		return time;
	}
	if (version->seq == volume->volume->created.seq) {
		return volume->volume->created.time;
	}
	if (version->seq == old->window_start.seq) {
		return old->window_start.time;
	}
	for (uint32_t left = old->epoch_count; left > 1; left -= left / 2) {
		epoch += old->epochs[epoch + left / 2].seq <= version->seq ? left / 2 : 0;
	}
	time = (old->epoch_count > 0 ? old->epochs[epoch].time : 0) + version->second * TT_SEC;
	return spdk_min(time, old->history->time);
}
