/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/history.h"

struct tt_volume *
tt_volume_add(struct tt_history *history, uint32_t id, const struct tt_volume_info *info,
	      struct tt_point created)
{
	struct tt_volume *volume = tt_must_alloc(sizeof(*volume));

	volume->history = history;
	volume->id = id;
	memcpy(volume->name, info->name, sizeof(volume->name));
	volume->uuid = info->uuid;
	volume->block_size = info->block_size;

	volume->created = created;
	tt_volume_set_size(volume, created, info->size);
	tt_table_init(&volume->pages, sizeof(struct tt_live_page), TT_MAX_PAGES);
	tt_table_init(&volume->skip_roots, sizeof(uint32_t), TT_MAX_PAGES / TT_SKIP_GROUP);
	tt_changes_init(&volume->changes);
	tt_changes_init(&volume->guards);
	history->volume_by_id[id] = volume;
	TAILQ_INSERT_TAIL(&history->volumes, volume, link);
	history->volume_count++;
	tt_announce(history, (struct tt_event){.kind = TT_EVENT_VOLUME_ADDED, .volume = volume});
	return volume;
}

void
tt_volume_remove(struct tt_volume *volume)
{
	struct tt_history *history = volume->history;

	tt_announce(history, (struct tt_event){.kind = TT_EVENT_VOLUME_REMOVED, .volume = volume});
	history->volume_by_id[volume->id] = NULL;
	TAILQ_REMOVE(&history->volumes, volume, link);
	TAILQ_INSERT_TAIL(&history->removed_volumes, volume, link);
	history->volume_count--;
	history->detail_count -= volume->size_count + volume->attributes.count + volume->pins.count;
	history->page_table_bytes -= volume->pages.bytes + volume->skip_roots.bytes;
}

/* Unmapping a volume's tables costs about as much as freeing this many chunks. */
#define VOLUME_WORK 64U

bool
tt_volumes_free(struct tt_history *history, uint32_t *budget)
{
	struct tt_volume *volume, *next;

	TAILQ_FOREACH_SAFE(volume, &history->removed_volumes, link, next) {
		if (*budget == 0 || !tt_table_shrink(&volume->pages, budget) ||
		    !tt_table_shrink(&volume->skip_roots, budget) ||
		    !tt_table_shrink(&volume->changes.entries, budget) ||
		    !tt_table_shrink(&volume->guards.entries, budget)) {
			return false;
		}
		*budget = tt_sub_or_zero(*budget, VOLUME_WORK);
		TAILQ_REMOVE(&history->removed_volumes, volume, link);
		tt_table_fini(&volume->pages);
		tt_table_fini(&volume->skip_roots);
		tt_changes_fini(&volume->changes);
		tt_changes_fini(&volume->guards);

		free(volume->pins.entries);
		free(volume->sizes);
		free(volume->attributes.boundaries);
		free(volume);
	}
	return true;
}

struct tt_volume *
tt_volume_find(const struct tt_history *history, const char *name)
{
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (!volume->deleted && strcmp(volume->name, name) == 0) {
			break;
		}
	}
	return volume;
}

struct tt_volume_ref
tt_volume_describe(struct tt_volume *volume)
{
	struct tt_volume_ref ref = {
		.id = volume->id,
		.handle = volume,
		.info = {.uuid = volume->uuid,
			 .block_size = volume->block_size,
			 .size = volume->size},
		.page_size = volume->history->page_size,
	};

	memcpy(ref.info.name, volume->name, sizeof(ref.info.name));
	return ref;
}

uint64_t
tt_volume_pages(const struct tt_volume *volume)
{
	return volume->size >> volume->history->page_shift;
}

uint32_t
tt_volume_page_blocks(const struct tt_volume *volume)
{
	return volume->history->page_size / volume->block_size;
}

void *
tt_volume_ensure(struct tt_volume *volume, struct tt_table *table, uint64_t index)
{
	uint64_t before = table->bytes;
	void *entry = tt_table_ensure(table, index);

	volume->history->page_table_bytes += table->bytes - before;
	return entry;
}

void
tt_volume_change(struct tt_volume *volume, const struct tt_change *change, uint32_t content,
		 bool guards)
{
	assert(change->count == 1);
	tt_versions_append(
		volume, change->page,
		tt_stamp(change) |
			(guards && tt_volume_live_content(volume, change->page) != TT_ZERO_CONTENT ?
				 TT_STAMP_GUARDS :
				 0),
		content);
	tt_volume_list_change(volume, &volume->changes, change);
}

static bool
starts_by(const struct tt_changes *changes, uint64_t seq)
{
	return tt_changes_count(changes) > 0 && tt_changes_get(changes, changes->first).seq <= seq;
}

bool
tt_volume_has_backlog(const struct tt_volume *volume)
{
	return starts_by(&volume->changes, volume->history->window_start.seq);
}

bool
tt_volume_has_guard_backlog(const struct tt_volume *volume)
{
	return starts_by(&volume->guards, volume->history->guard_start.seq);
}

void
tt_volume_list_change(struct tt_volume *volume, struct tt_changes *changes,
		      const struct tt_change *change)
{
	bool is_new = tt_changes_add(changes, change);

	volume->history->change_count += is_new;
	volume->history->guard_count += is_new && changes == &volume->guards;
}

void
tt_volume_drop_change(struct tt_volume *volume, struct tt_changes *changes)
{
	if (changes == &volume->changes) {
		volume->last_expired_seq = tt_changes_get(changes, changes->first).seq;
	}
	tt_changes_drop_first(changes);
	volume->history->change_count--;
	volume->history->guard_count -= changes == &volume->guards;
}

bool
tt_volume_keeps(const struct tt_volume *volume, uint64_t seq)
{
	return seq >= volume->history->window_start.seq || tt_pins_any(&volume->pins, seq, seq + 1);
}

bool
tt_volume_outlives_window(const struct tt_volume *volume)
{
	return tt_pins_any(&volume->pins, 0, volume->history->window_start.seq) ||
	       tt_changes_count(&volume->guards) > 0;
}

void
tt_volume_tidy(struct tt_volume *volume, struct tt_table *table, uint64_t index)
{
	uint64_t before = table->bytes;

	if (tt_table_find(table, index) == NULL || !tt_table_is_blank(table, index)) {
		return;
	}
	tt_volume_begin_change(volume);
	tt_table_recycle(table, index);
	tt_volume_end_change(volume);
	volume->history->page_table_bytes -= before - table->bytes;
}

uint64_t
tt_volume_skip(const struct tt_volume *volume, uint64_t page)
{
	uint64_t next = UINT64_MAX;

	for (; volume != NULL; volume = volume->origin) {
		if (tt_table_find(&volume->pages, page) != NULL) {
			return page;
		}
		next = spdk_min(next, tt_table_skip(&volume->pages, page));
	}
	return next;
}

void
tt_volume_set_size(struct tt_volume *volume, struct tt_point point, uint64_t size)
{
	volume->sizes = tt_must_grow(volume->sizes, volume->size_count, sizeof(*volume->sizes));
	volume->sizes[volume->size_count++] = (struct tt_size){point, size};
	volume->size = size;
	volume->history->detail_count++;
}

uint64_t
tt_volume_size_at(const struct tt_volume *volume, uint64_t seq)
{
	uint32_t index = volume->size_count - 1;

	while (index > 0 && volume->sizes[index].point.seq > seq) {
		index--;
	}
	return volume->sizes[index].size;
}

int
tt_volume_resolve_pin(const struct tt_volume *volume, const struct tt_when *when,
		      struct tt_point *point, struct tt_error *error)
{
	if (volume->pins.count == TT_MAX_PINS) {
		return tt_fail(error, -ENOSPC,
			       "%s already has %u snapshots and views. Delete one first",
			       volume->name, TT_MAX_PINS);
	}
	return tt_point_resolve(volume, when, TT_OR_PINNED, point, error);
}

void
tt_volume_pin(struct tt_volume *volume, const struct tt_pin *pin)
{
	tt_pins_add(&volume->pins, pin);
	volume->history->detail_count++;
}

/* A pin inside the window has kept nothing yet. A sweep that has begun must be repeated. */
static void
note_unpinned(struct tt_volume *volume, uint64_t seq)
{
	volume->history->detail_count--;
	if (seq < volume->history->window_start.seq) {
		volume->sweeps =
			volume->walk_pages[TT_WALK_SWEEP] == 0 && volume->sweep_seq == 0 ? 1 : 2;
	}
}

void
tt_volume_unpin(struct tt_volume *volume, const struct tt_pin *pin)
{
	note_unpinned(volume, pin->point.seq);
	tt_pins_remove(&volume->pins, pin);
}

void
tt_volume_unpin_all(struct tt_volume *volume, enum tt_pin_kind kind)
{
	struct tt_pins *pins = &volume->pins;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < pins->count; i++) {
		if (pins->entries[i].kind == kind) {
			note_unpinned(volume, pins->entries[i].point.seq);
		} else {
			pins->entries[kept++] = pins->entries[i];
		}
	}
	pins->count = kept;
}

struct tt_growth
tt_volume_clone_growth(const struct tt_volume *volume)
{
	return (struct tt_growth){
		.versions = volume->written_pages + volume->promised,
		.table_bytes = volume->pages.bytes + volume->skip_roots.bytes +
			       volume->promised_table_bytes,
	};
}

void
tt_volume_promise_tables(struct tt_volume *volume)
{
	uint64_t bytes =
		volume->origin != NULL ? tt_volume_clone_growth(volume->origin).table_bytes : 0;

	volume->history->promised_table_bytes += bytes - volume->promised_table_bytes;
	volume->promised_table_bytes = bytes;
}

void
tt_volume_set_origin(struct tt_volume *volume, struct tt_volume *origin, uint64_t promised)
{
	tt_volume_pin(origin,
		      &(struct tt_pin){.point = volume->lineage.point, .kind = TT_PIN_ORIGIN});
	volume->origin = origin;
	volume->promised = promised;
	volume->history->promised += promised;
	tt_volume_promise_tables(volume);
}

void
tt_volume_leave_origin(struct tt_volume *volume)
{
	struct tt_pin pin = {.point = volume->lineage.point, .kind = TT_PIN_ORIGIN};

	if (volume->origin == NULL) {
		return;
	}
	tt_volume_unpin(volume->origin, tt_pins_find(&volume->origin->pins, &pin));
	volume->history->promised -= volume->promised;
	volume->promised = 0;
	__atomic_store_n(&volume->origin, NULL, __ATOMIC_RELEASE);
	tt_volume_promise_tables(volume);
}
