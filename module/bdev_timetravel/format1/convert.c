/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Turns the old index into the new. Each volume gets a few closed batches with all of its versions,
 * which ordinary seals then write to the base. A content's new id is its location, so no page
 * moves.
 */

#include "format1/old_index.h"
#include "index/batch.h"
#include "index/volume.h"
#include "store/pack.h"

/* Entries that are visited in order in the time of one random memory access. */
#define SEQUENTIAL_SPEED 4U
/*
 * A checkpoint has all of a batch until its seal ends. With several batches, checkpoints shrink as
 * the index grows, so a full store needs little room beyond what its old checkpoints had.
 */
#define MAX_BATCHES 16U

/* Pending, until each() has returned 0 for every volume. Those that were deleted are left empty. */
static int
for_each_volume(struct tt_old_index *old,
		int (*each)(struct tt_old_volume *volume, uint32_t budget))
{
	for (uint64_t *id = &old->steps.progress; *id < TT_MAX_VOLUMES; ++*id, old->page = 0) {
		struct tt_old_volume *volume = old->volumes[*id];
		int rc = volume == NULL || volume->volume->deleted ?
				 0 :
				 each(volume, old->history->store.env->slice);

		if (rc != 0) {
			return rc;
		}
	}
	return 0;
}

static int
fill_clone(struct tt_old_volume *volume, uint32_t budget)
{
	tt_old_walk(volume, TT_OLD_FILL, budget, tt_volume_pages(volume->volume));
	return volume->origin != NULL ? -EINPROGRESS : 0;
}

static int
fill_clones(void *arg)
{
	return for_each_volume(arg, fill_clone);
}

static int
leave_origins(void *arg)
{
	struct tt_old_index *old = arg;

	for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
		if (old->volumes[id] != NULL) {
			tt_old_leave_origin(old->volumes[id]);
		}
	}
	return 0;
}

/* Before entries that belong together, of which the volume has at most so many in all. */
static void
ensure_batch(struct tt_volume *volume, uint64_t seq, uint64_t entries)
{
	struct tt_batch *batch = TAILQ_LAST(&volume->batches, tt_batches);
	bool is_guesswork = batch != NULL && batch->is_guesswork;

	if (batch != NULL && batch->recent.count < spdk_max(entries / MAX_BATCHES,
							    tt_memory_seal_size(volume->history))) {
		return;
	}
	batch = tt_batch_add(volume, seq);
	batch->is_guesswork = is_guesswork;
	batch->is_closed = batch->is_upgraded = true;
	batch->recent.place_bits =
		spdk_min(spdk_max(batch->recent.place_bits, spdk_u64log2(entries + 1) + 1), 32U);
	tt_batch_count(volume->history, batch, 1);
}

enum entry_kind {
	FIRST_VERSION,
	AFTER_RAW_VERSION,
	AFTER_OTHER_VERSION,
	TIME_MARK,
};

/* Entries that are no change in the window come first, and are not in the order of time. */
static bool
add_entry(struct tt_volume *volume, const struct tt_row *row, enum entry_kind kind, bool is_ordered)
{
	struct tt_batch *batch = TAILQ_LAST(&volume->batches, tt_batches);
	struct tt_recent *recent = &batch->recent;

	if (row->page >= tt_batch_page_limit(batch)) {
		return false;
	}
	tt_batch_count(volume->history, batch, -1);
	if (kind != TIME_MARK) {
		tt_key_set_add(&recent->keys, tt_recent_key(recent, row->page, recent->count));
		batch->unsealed++;
		batch->with_data += tt_form_has_data(tt_row_form(row));
		batch->first_versions += kind == FIRST_VERSION;
		batch->displaced += kind == AFTER_RAW_VERSION;
	}
	tt_recent_append(recent, row);
	batch->last_seq = spdk_max(batch->last_seq, row->seq);
	if (is_ordered) {
		volume->last_change = (struct tt_point){row->seq, row->time};
	} else {
		batch->listed_to = recent->unordered = recent->count;
	}
	tt_batch_count(volume->history, batch, 1);
	return true;
}

/* A row with a delta holds every page of its chain. */
static bool
hold_chain(struct tt_old_index *old, uint32_t id)
{
	for (uint32_t length = 0; id != 0; length++) {
		struct tt_old_content *content = tt_old_content(old, id);

		content->chains++;
		if (content->form != TT_OLD_DELTA) {
			break;
		}
		if (length > TT_MAX_CHAIN) {
			return false;
		}
		tt_old_content(old, content->pack)->chains++;
		id = content->reference;
	}
	return true;
}

static bool
convert_oldest(struct tt_old_volume *volume, uint64_t page, uint64_t time, bool is_ordered)
{
	struct tt_old_version version = tt_old_take_oldest(volume, page);
	struct tt_old_content *content = tt_old_has_data(version.content) ?
						 tt_old_content(volume->old, version.content) :
						 NULL;
	struct tt_row row = {.page = page,
			     .seq = version.seq,
			     .time = time,
			     .flags = version.op << TT_OP_SHIFT |
				      (version.guards ? TT_ROW_GUARD : 0)};
	uint8_t *next_kind = tt_sparse_ensure(&volume->next_kinds, page);
	enum entry_kind kind = *next_kind;

	if (content == NULL) {
		row.flags |= version.content == TT_OLD_PURGED ? TT_PURGED :
			     version.content == TT_OLD_GAP    ? TT_GAP :
								TT_ZEROS;
	} else if (content->form == TT_OLD_DELTA) {
		tt_row_set_content(&row, TT_LEGACY, version.content, 0);
	} else {
		tt_row_set_content(&row, TT_RAW, content->location, content->crc);
		TAILQ_LAST(&volume->volume->batches, tt_batches)->is_guesswork |=
			content->holders > 1;
		content->rows++;
	}
	*next_kind = tt_row_form(&row) == TT_RAW ? AFTER_RAW_VERSION : AFTER_OTHER_VERSION;
	return (tt_row_form(&row) != TT_LEGACY || hold_chain(volume->old, version.content)) &&
	       add_entry(volume->volume, &row, kind, is_ordered);
}

static uint64_t
entry_bound(const struct tt_old_volume *volume)
{
	return volume->versions + (volume->guards.end - volume->guards.first) +
	       (volume->changes.end - volume->changes.first);
}

static int
convert_early(struct tt_old_volume *volume, uint32_t budget)
{
	uint64_t oldest = tt_point_oldest(volume->volume).seq, *page = &volume->old->page;

	if (entry_bound(volume) == 0) {
		return 0;
	}
	if (TAILQ_EMPTY(&volume->volume->batches)) {
		volume->entries = entry_bound(volume);
		ensure_batch(volume->volume, 1, volume->entries);
	}
	for (; *page < tt_volume_pages(volume->volume); budget--) {
		uint32_t id = tt_old_oldest(volume, *page);

		if (budget == 0) {
			return -EINPROGRESS;
		}
		if (id == 0 || tt_old_version(volume, id)->seq > oldest) {
			*page = tt_sparse_next(&volume->pages, *page);
		} else if (!convert_oldest(volume, *page,
					   tt_old_version_time(volume, tt_old_version(volume, id)),
					   false)) {
			return -EILSEQ;
		}
	}
	return 0;
}

static int
convert_early_versions(void *arg)
{
	return for_each_volume(arg, convert_early);
}

static bool
convert_change(struct tt_old_volume *volume, struct tt_old_change change)
{
	struct tt_point last = volume->volume->last_change;
	struct tt_row mark = {.page = change.page,
			      .seq = change.seq,
			      .time = change.time,
			      .flags = TT_TIME_MARK | TT_ROW_GUARD};
	bool is_sound = change.time >= last.time;

	if (change.seq <= tt_point_oldest(volume->volume).seq) {
		return is_sound &&
		       (change.seq <= spdk_max(last.seq, volume->old->guard_start.seq) ||
			add_entry(volume->volume, &mark, TIME_MARK, true));
	}
	if (change.seq > last.seq) {
		ensure_batch(volume->volume, change.seq, volume->entries);
	}
	for (uint64_t page = change.page; is_sound && page < change.page + change.count; page++) {
		uint32_t id = tt_old_oldest(volume, page);

		is_sound = id != 0 && tt_old_version(volume, id)->seq == change.seq &&
			   convert_oldest(volume, page, change.time, true);
	}
	return is_sound;
}

static int
convert_window(struct tt_old_volume *volume, uint32_t budget)
{
	for (uint32_t work = 0; work < budget;) {
		struct tt_old_changes *changes = volume->guards.first < volume->guards.end ?
							 &volume->guards :
							 &volume->changes;
		struct tt_old_change change;

		if (changes->first == changes->end) {
			return volume->versions == 0 ? 0 : -EILSEQ;
		}
		change = tt_old_take_change(changes);
		if (!convert_change(volume, change)) {
			return -EILSEQ;
		}
		work += change.count;
	}
	return -EINPROGRESS;
}

static int
convert_changes(void *arg)
{
	return for_each_volume(arg, convert_window);
}

/* Its pages are the old ids. */
static struct tt_volume *
hidden_volume(struct tt_old_index *old)
{
	struct tt_history *history = old->history;
	struct tt_volume *volume = history->volume_by_id[TT_LEGACY_VOLUME];
	struct tt_volume_info info = {.name = "deltas of format 1",
				      .block_size = TT_BLOCK_SIZE,
				      .size = (old->highest + UINT64_C(1)) << history->page_shift};

	if (volume == NULL) {
		volume = tt_volume_add(history, TT_LEGACY_VOLUME, &info, (struct tt_point){0});
		volume->deleted = true;
	}
	ensure_batch(volume, 1, old->highest);
	return volume;
}

static bool
list_content(struct tt_old_index *old, uint32_t id)
{
	const struct tt_old_content *content = tt_old_content(old, id);
	struct tt_row row = {.page = id,
			     .seq = 1,
			     .flags = TT_LEGACY_RAW,
			     .content = content->location,
			     .extra = content->crc};
	uint32_t *tenant;

	if (content->form == TT_OLD_DELTA) {
		const struct tt_old_content *pack = tt_old_content(old, content->pack);

		tt_row_set_content(&row, TT_LEGACY_SLOT, pack->location,
				   pack->crc | (uint64_t)content->reference << 32);
	}
	if (content->chains > 0 && content->form != TT_OLD_PACK_OF_DELTAS &&
	    !add_entry(hidden_volume(old), &row, FIRST_VERSION, false)) {
		return false;
	}
	if (content->form == TT_OLD_DELTA || content->rows + content->chains == 0) {
		return true;
	}
	tenant = tt_sparse_ensure(&old->ids, content->location);
	*tenant = *tenant == 0 ? id : 0;
	return *tenant != 0;
}

static int
list_contents(void *arg)
{
	struct tt_old_index *old = arg;

	for (uint32_t work = 0; old->steps.progress < old->highest; work++) {
		if (work == old->history->store.env->slice) {
			return -EINPROGRESS;
		}
		if (!list_content(old, ++old->steps.progress)) {
			return -EILSEQ;
		}
	}
	return 0;
}

/* Pages between two contents are added and released, so that a run goes on across them. */
static bool
add_content(struct tt_old_index *old, const struct tt_old_content *content)
{
	struct tt_store *store = &old->history->store;
	uint32_t shift = store->contents.shape.extent_shift;
	bool is_sound = true;

	for (uint64_t gap = old->last_location + 1;
	     gap < content->location && old->last_location >> shift == content->location >> shift;
	     gap++) {
		is_sound &= tt_content_add(store, (struct tt_placement){gap, gap, 0}, 1, 0) &&
			    tt_content_recount(store, gap, 0, -1, 0);
	}
	old->last_location = content->location;
	old->history->packs += content->form == TT_OLD_PACK_OF_DELTAS;
	/* Until it is sealed, every version counts as live. */
	return is_sound && tt_content_add(store,
					  (struct tt_placement){content->location,
								content->location, content->crc},
					  content->rows + content->chains, content->rows);
}

static int
add_contents(void *arg)
{
	struct tt_old_index *old = arg;
	uint64_t *location = &old->steps.progress;

	for (uint32_t work = 0; *location < old->ids.capacity;
	     *location = tt_sparse_next(&old->ids, *location)) {
		const uint32_t *id = tt_sparse_find(&old->ids, *location);

		if (work++ == old->history->store.env->slice * SEQUENTIAL_SPEED) {
			return -EINPROGRESS;
		}
		if (id != NULL && *id != 0 && !add_content(old, tt_old_content(old, *id))) {
			return -EILSEQ;
		}
	}
	return 0;
}

static int
release_reserve(void *arg)
{
	struct tt_old_index *old = arg;

	if (old->was_rolled_back) {
		tt_capacity_plan_checkpoint(old->space);
		tt_capacity_release_reserve(old->space);
	}
	return 0;
}

static const struct tt_step *const g_steps =
	TT_STEPS(TT_STEP(fill_clones), TT_STEP(leave_origins), TT_STEP(convert_early_versions),
		 TT_STEP(convert_changes), TT_STEP(list_contents), TT_STEP(add_contents),
		 TT_STEP(release_reserve));

int
tt_format1_convert(struct tt_old_index *old)
{
	if (old->steps.table == NULL) {
		old->steps = tt_steps(g_steps, old);
	}
	return tt_steps_run(&old->steps);
}
