/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/volume.h"

#include "index/history.h"

/* Unmapping a volume's arrays costs about as much as freeing this many chunks. */
#define VOLUME_WORK 64U

static struct tt_table *
new_table(struct tt_history *history, enum tt_table_kind kind)
{
	struct tt_table *table = tt_must_alloc(sizeof(*table));

	*table = (struct tt_table){.kind = kind,
				   .serial = ++history->tables_made,
				   .low = UINT64_MAX,
				   .due = TT_NEVER_DUE};
	return table;
}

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
	tt_live_init(&volume->live);
	TAILQ_INIT(&volume->batches);
	volume->map = new_table(history, TT_TABLE_MAP);
	volume->changes = new_table(history, TT_TABLE_CHANGES);
	/* The hidden one stays last, so that the first has a name to show. */
	if (history->volume_by_id[TT_LEGACY_VOLUME] != NULL) {
		TAILQ_INSERT_BEFORE(history->volume_by_id[TT_LEGACY_VOLUME], volume, link);
	} else {
		TAILQ_INSERT_TAIL(&history->volumes, volume, link);
	}
	history->volume_by_id[id] = volume;
	history->volume_count++;
	if (id != TT_LEGACY_VOLUME) {
		tt_announce(history,
			    (struct tt_event){.kind = TT_EVENT_VOLUME_ADDED, .volume = volume});
	}
	return volume;
}

void
tt_volume_remove(struct tt_volume *volume)
{
	struct tt_history *history = volume->history;

	if (volume->id != TT_LEGACY_VOLUME) {
		tt_announce(history,
			    (struct tt_event){.kind = TT_EVENT_VOLUME_REMOVED, .volume = volume});
	}
	history->volume_by_id[volume->id] = NULL;
	TAILQ_REMOVE(&history->volumes, volume, link);
	TAILQ_INSERT_TAIL(&history->removed_volumes, volume, link);
	history->volume_count--;
	history->detail_count -= volume->size_count + volume->attributes.count +
				 volume->pins.count + volume->loan_count +
				 volume->purge_requests.count + volume->outbound.purges.count +
				 volume->outbound.follower_count + volume->outbound.shortcut_count +
				 (tt_has_stamps(&volume->replica) ? TT_REPLICA_DETAILS : 0);
}

static void
free_table(struct tt_table *table)
{
	free(table->groups);
	free(table);
}

/* Only a store that is closing frees a volume that has any groups. */
static bool
shrink_tables(struct tt_volume *volume, uint32_t *budget)
{
	for (uint32_t number = 0; number < tt_volume_table_count(volume); number++) {
		struct tt_table *table = tt_volume_table(volume, number);
		uint32_t count = spdk_min(table->count, *budget);

		tt_volume_splice(volume, table, table->count - count, count, NULL, 0);
		*budget -= count;
	}
	return *budget > 0;
}

bool
tt_volumes_free(struct tt_history *history, uint32_t *budget)
{
	struct tt_volume *volume, *next;

	TAILQ_FOREACH_SAFE(volume, &history->removed_volumes, link, next) {
		if (!shrink_tables(volume, budget) || !tt_batches_free(&volume->batches, budget) ||
		    !tt_live_shrink(volume, budget)) {
			return false;
		}
		*budget = tt_sub_or_zero(*budget, VOLUME_WORK);
		TAILQ_REMOVE(&history->removed_volumes, volume, link);
		for (uint32_t number = 0; number < tt_volume_table_count(volume); number++) {
			free_table(tt_volume_table(volume, number));
		}
		tt_sparse_fini(&volume->live.chunks);
		tt_sparse_fini(&volume->live.evicted_bits);
		free(volume->layers);
		free(volume->loans);
		free(volume->purge_requests.entries);
		free(volume->outbound.purges.entries);
		free(volume->outbound.followers);
		free(volume->outbound.shortcuts);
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

void
tt_volume_rename(struct tt_volume *volume, const char *name)
{
	struct tt_volume *other;

	snprintf(volume->name, sizeof(volume->name), "%s", name);
	TAILQ_FOREACH(other, &volume->history->volumes, link) {
		if (other->lineage.name[0] != '\0' &&
		    spdk_uuid_compare(&other->lineage.uuid, &volume->uuid) == 0) {
			memcpy(other->lineage.name, volume->name, sizeof(volume->name));
		}
	}
}

struct tt_volume *
tt_alias_volume(const struct tt_history *history, const struct tt_row *row)
{
	uint64_t id = row->content >> TT_PAGE_BITS;

	return id < TT_MAX_VOLUMES ? history->volume_by_id[id] : NULL;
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

	memcpy(ref.group_name, volume->group_name, sizeof(ref.group_name));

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

uint64_t
tt_volume_written_bound(const struct tt_volume *volume)
{
	uint64_t pages = volume->map->tallies[TT_ROWS];
	const struct tt_batch *batch;

	TAILQ_FOREACH(batch, &volume->batches, link) {
		pages += batch->bulk != NULL || batch->is_guesswork ? batch->unsealed :
								      batch->first_versions;
	}
	return spdk_min(pages, tt_volume_pages(volume));
}

const struct tt_batch *
tt_volume_bulk_from(const struct tt_volume *volume, uint64_t seq)
{
	const struct tt_batch *batch =
		volume->history->unsealed.bulk_changes > 0 ? TAILQ_FIRST(&volume->batches) : NULL;

	while (batch != NULL && (batch->bulk == NULL || batch->first_seq < seq)) {
		batch = TAILQ_NEXT(batch, link);
	}
	return batch;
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

bool
tt_volume_is_failing(const struct tt_volume *volume)
{
	bool is_failing = volume->stuck_since != 0;

	for (uint32_t i = 0; i < tt_volume_table_count(volume); i++) {
		is_failing |= tt_volume_table(volume, i)->pass.failing_since != 0;
	}
	return is_failing;
}

int
tt_index_error(const struct tt_volume *volume, uint64_t page, struct tt_error *error)
{
	return tt_fail(error, -EIO,
		       "the index of %s is damaged or unreadable near lba %" PRIu64
		       ". Check the device. tt_verify_start finds what is lost, "
		       "which can then be left out",
		       volume->name, page * tt_volume_page_blocks(volume));
}

void
tt_volume_add_layer(struct tt_volume *volume)
{
	volume->layers = tt_must_grow(volume->layers, volume->layer_count, sizeof(void *));
	volume->layers[volume->layer_count++] = new_table(volume->history, TT_TABLE_LAYER);
}

void
tt_volume_drop_empty_layers(struct tt_volume *volume)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < volume->layer_count; i++) {
		if (volume->layers[i]->count > 0) {
			volume->layers[kept++] = volume->layers[i];
		} else {
			free_table(volume->layers[i]);
		}
	}
	volume->layer_count = kept;
}

static void
count_group(struct tt_volume *volume, struct tt_table *table, const struct tt_group *group,
	    int64_t sign)
{
	struct tt_history *history = volume->history;

	for (enum tt_tally tally = 0; tally < TT_TALLIES; tally++) {
		table->tallies[tally] += sign * group->tallies[tally];
		if (table->kind != TT_TABLE_CHANGES) {
			volume->tallies[tally] += sign * group->tallies[tally];
			history->tallies[tally] += sign * group->tallies[tally];
		}
	}
	history->map_rows += table->kind == TT_TABLE_MAP ? sign * group->tallies[TT_ROWS] : 0;
	history->group_count += sign;
	history->index_pages += sign * (group->block_count + 1);
	volume->index_pages += sign * (group->block_count + 1);
	history->memory.groups += sign * (tt_group_size(group->block_count) + sizeof(void *) +
					  TT_ALLOCATION_OVERHEAD);
}

void
tt_volume_splice(struct tt_volume *volume, struct tt_table *table, uint32_t first, uint32_t removed,
		 struct tt_group *const *added, uint32_t count)
{
	uint32_t after = table->count - first - removed;

	for (uint32_t i = first; i < first + removed; i++) {
		count_group(volume, table, table->groups[i], -1);
		tt_cache_forget(&volume->history->cache, table->groups[i]);
		free(table->groups[i]);
	}
	table->count += count - removed;
	while (table->capacity < table->count) {
		table->groups = tt_must_grow(table->groups, table->capacity, sizeof(void *));
		table->capacity = spdk_max(2 * table->capacity, 1U);
	}
	if (count != removed) {
		memmove(&table->groups[first + count], &table->groups[first + removed],
			after * sizeof(void *));
	}
	for (uint32_t i = 0; i < count; i++) {
		table->groups[first + i] = added[i];
		count_group(volume, table, added[i], 1);
		table->low = spdk_min(table->low, added[i]->low);
		table->high = spdk_max(table->high, added[i]->high);
		if (!table->pass.is_running || added[i]->last <= table->pass.next.page) {
			table->due = tt_due_min(table->due, added[i]->due);
		}
	}
}

void
tt_volume_retally(struct tt_volume *volume, struct tt_table *layer, struct tt_group *group,
		  enum tt_tally tally, uint16_t value)
{
	int64_t change = (int64_t)value - group->tallies[tally];

	group->tallies[tally] = value;
	layer->tallies[tally] += change;
	volume->tallies[tally] += change;
	volume->history->tallies[tally] += change;
}

bool
tt_volume_keeps(const struct tt_volume *volume, uint64_t seq)
{
	return seq >= volume->window_start.seq || tt_pins_any(&volume->pins, seq, seq + 1);
}

static uint64_t
earliest_seq(const struct tt_row *row)
{
	return tt_row_is_vague(row) ? 0 : row->seq;
}

bool
tt_row_is_lent(const struct tt_volume *volume, const struct tt_row *row, bool only_to_aliases)
{
	for (uint32_t i = 0; i < volume->loan_count; i++) {
		const struct tt_loan *loan = &volume->loans[i];

		if (loan->at >= earliest_seq(row) && loan->at < row->end &&
		    row->page >= loan->first_page && row->page < loan->end_page &&
		    !(only_to_aliases && loan->is_for_fill)) {
			return true;
		}
	}
	return false;
}

bool
tt_row_is_needed(const struct tt_volume *volume, const struct tt_row *row)
{
	if (tt_row_form(row) == TT_GAP) {
		return false;
	}
	if (!volume->deleted &&
	    (row->end > volume->window_start.seq ||
	     ((row->flags & TT_ROW_GUARD) && row->end > volume->guard_start.seq))) {
		return true;
	}
	return tt_pins_any(&volume->pins, earliest_seq(row), row->end) ||
	       tt_row_is_lent(volume, row, false);
}

int
tt_volume_check_writable(const struct tt_volume *volume, struct tt_error *error)
{
	if (volume->replica.is_replica) {
		return tt_fail(
			error, -EROFS,
			"%s is a replica, which only its source changes. Clone it, or make it "
			"writable with timekits promote",
			volume->name);
	}
	return 0;
}

int
tt_volume_check_new_pin(const struct tt_volume *volume, const char *name, struct tt_error *error)
{
	const struct tt_pin *taken = tt_pins_snapshot(&volume->pins, name);

	if (taken != NULL) {
		return tt_fail(error, -EEXIST,
			       "snapshot '%s' already exists in %s, at seq:%" PRIu64
			       ". Choose another name, or delete that one",
			       taken->name, volume->name, taken->point.seq);
	}
	if (volume->pins.count == TT_MAX_PINS) {
		return tt_fail(error, -ENOSPC,
			       "%s already has %u snapshots and views. Delete one first",
			       volume->name, TT_MAX_PINS);
	}
	return 0;
}

/* What pins keep has changed in the groups with rows that end after the seq. */
static void
unweigh(struct tt_volume *volume, uint64_t seq, bool is_new_pin)
{
	for (uint32_t i = 0; i < volume->layer_count; i++) {
		struct tt_table *layer = volume->layers[i];
		bool may_change =
			layer->high > seq && (is_new_pin || layer->tallies[TT_PINNED_PAGES] > 0);

		for (uint32_t j = 0; may_change && j < layer->count; j++) {
			struct tt_group *group = layer->groups[j];

			if (group->high > seq &&
			    (is_new_pin || group->tallies[TT_PINNED_PAGES] > 0)) {
				tt_volume_retally(volume, layer, group, TT_UNWEIGHED, 1);
			}
		}
	}
}

void
tt_volume_pin(struct tt_volume *volume, const struct tt_pin *pin)
{
	struct tt_history *history = volume->history;

	struct tt_pin numbered = *pin;

	if (pin->kind == TT_PIN_SNAPSHOT && pin->serial == 0) {
		numbered.serial = ++history->notes;
	}
	tt_pins_add(&volume->pins, &numbered);
	history->detail_count++;
	if (pin->expires != 0) {
		history->next_snapshot_expiry =
			spdk_min(history->next_snapshot_expiry, pin->expires);
	}
	/* Most views are gone in seconds, so they are not worth reading the layers for. */
	if (pin->kind == TT_PIN_SNAPSHOT && pin->point.seq < volume->last_change.seq) {
		volume->releases++;
		unweigh(volume, pin->point.seq, true);
	}
}

void
tt_volume_sweep(struct tt_volume *volume, uint64_t seq)
{
	uint64_t window_start = volume->deleted ? TT_MAX_SEQ : volume->window_start.seq;

	volume->releases++;
	unweigh(volume, seq, false);
	if (seq >= window_start) {
		return;
	}
	volume->is_sweeping = true;
	volume->swept_to = window_start;
	volume->map->pass.wants_all |= volume->deleted;
	for (uint32_t i = 0; i < volume->layer_count; i++) {
		struct tt_table *layer = volume->layers[i];

		for (uint32_t j = 0;
		     layer->high > seq && layer->low <= window_start && j < layer->count; j++) {
			if (layer->groups[j]->high > seq && layer->groups[j]->low <= window_start) {
				layer->groups[j]->due.window = layer->due.window = 0;
			}
		}
	}
}

void
tt_volume_unpin(struct tt_volume *volume, const struct tt_pin *pin)
{
	tt_volume_sweep(volume, pin->point.seq);
	tt_pins_remove(&volume->pins, pin);
	volume->history->detail_count--;
}

void
tt_volume_unpin_all(struct tt_volume *volume, enum tt_pin_kind kind)
{
	struct tt_pins *pins = &volume->pins;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < pins->count; i++) {
		if (pins->entries[i].kind != kind) {
			pins->entries[kept++] = pins->entries[i];
		} else if (i == kept) {
			/* The oldest one's sweep covers the rest. */
			tt_volume_sweep(volume, pins->entries[i].point.seq);
		}
	}
	volume->history->detail_count -= pins->count - kept;
	pins->count = kept;
}

static struct tt_loan *
find_loan(const struct tt_volume *volume, uint64_t at, bool is_for_fill)
{
	for (uint32_t i = 0; i < volume->loan_count; i++) {
		if (volume->loans[i].at == at && volume->loans[i].is_for_fill == is_for_fill) {
			return &volume->loans[i];
		}
	}
	return NULL;
}

void
tt_volume_lend(struct tt_volume *volume, const struct tt_loan *loan)
{
	struct tt_loan *same = find_loan(volume, loan->at, loan->is_for_fill);

	if (same == NULL) {
		volume->loans = tt_must_grow(volume->loans, volume->loan_count, sizeof(*loan));
		volume->loans[volume->loan_count++] = *loan;
		volume->history->detail_count++;
		return;
	}
	same->first_page = spdk_min(same->first_page, loan->first_page);
	same->end_page = spdk_max(same->end_page, loan->end_page);
	same->count += loan->count;
}

bool
tt_volume_take_back(struct tt_volume *volume, uint64_t at, bool is_for_fill, uint64_t count)
{
	struct tt_loan *loan = find_loan(volume, at, is_for_fill);

	if (loan == NULL || loan->count < count) {
		return false;
	}
	loan->count -= count;
	if (loan->count == 0) {
		*loan = volume->loans[--volume->loan_count];
		volume->history->detail_count--;
		tt_volume_sweep(volume, at);
	}
	return true;
}

bool
tt_volume_is_lent(const struct tt_volume *volume, bool for_fill)
{
	for (uint32_t i = 0; i < volume->loan_count; i++) {
		if (volume->loans[i].is_for_fill == for_fill) {
			return true;
		}
	}
	return false;
}
