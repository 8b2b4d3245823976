/* SPDX-License-Identifier: BSD-3-Clause */

#include "upkeep/seal.h"

#include "upkeep/rewriter.h"

/* In random memory accesses. */
#define VERSION_WORK 1U
#define FILL_WORK 4U
#define LISTING_SPEED 8U

#define GROUPS_AHEAD 4U
/* A fill that changes nothing still lets others have a turn. */
#define MAX_LOOKS 65536U

bool
tt_seal_has_layer(const struct tt_volume *volume)
{
	const struct tt_batch *batch = TAILQ_FIRST(&volume->batches);

	return batch != NULL && batch->sealed_to > 0 && volume->layer_count > 0 &&
	       volume->layers[volume->layer_count - 1]->high >= batch->first_seq;
}

void
tt_seal_begin(struct tt_sealer *sealer, struct tt_edit *edit)
{
	struct tt_volume *volume = edit->volume;
	const struct tt_batch *batch = TAILQ_FIRST(&volume->batches);

	assert(batch->is_closed);
	*sealer = (struct tt_sealer){
		.edit = edit,
		.batch = batch,
		.map = tt_rewriter_start(edit, 0, TT_TABLE_MAP),
		.changes = tt_rewriter_start(edit, 1, TT_TABLE_CHANGES),
		.layer = tt_rewriter_start(
			edit, 2, tt_volume_table_count(volume) - tt_seal_has_layer(volume)),
		.may_skip = true,
	};
	edit->effects.flags = TT_EFFECT_SEALS;
	edit->effects.seal = (struct tt_seal_progress){
		batch->sealed_to,      batch->listed_to, batch->unsealed,     batch->with_data,
		batch->first_versions, batch->displaced, volume->listed_pages};
}

/* Nobody can ask what changed in a deleted volume, before the guard's start, or at a clone's birth.
 */
static void
end_change(struct tt_sealer *sealer)
{
	const struct tt_volume *volume = sealer->edit->volume;
	struct tt_change *change = &sealer->change;
	struct tt_row row;

	if (change->count == 0 || change->seq == volume->created.seq) {
		return;
	}
	change->pages_before = sealer->edit->effects.seal.listed_pages;
	sealer->edit->effects.seal.listed_pages += change->count;
	row = tt_row_of_change(change);
	if (!volume->deleted && change->seq > volume->guard_start.seq) {
		tt_rewriter_put(sealer->changes, &row);
	}
}

static void
list(struct tt_sealer *sealer, const struct tt_change *change)
{
	if (!tt_change_extend(&sealer->change, change)) {
		end_change(sealer);
		sealer->change = *change;
	}
}

/* Takes the page's row back from the map's rewriter. A lost row may stand for its neighbours too.
 */
static bool
take_present(struct tt_rewriter *map, uint64_t page, struct tt_row *row)
{
	struct tt_row *last = map->out_count > 0 ? &map->out[map->out_count - 1] : NULL;

	if (last == NULL ||
	    (last->page != page && (tt_row_form(last) != TT_LOST || last->end < page))) {
		return false;
	}
	*row = *last;
	if (tt_row_form(last) == TT_LOST && last->end > page && map->in_next > 0) {
		map->in[--map->in_next] = *last;
		map->in[map->in_next].page = page + 1;
	}
	if (last->page < page) {
		last->end = page - 1;
	} else {
		map->out_count--;
		map->edit->rows_made--;
	}
	row->page = page;
	return true;
}

/* Only expiry finds out whether a delta needs it, or can read what a delta of format 1 holds. */
static void
displace(struct tt_sealer *sealer, struct tt_row *row, const struct tt_row *next)
{
	struct tt_edit *edit = sealer->edit;

	row->seq = spdk_min(row->seq, next->seq - 1);
	row->end = next->seq;
	row->flags |= tt_row_form(row) != TT_ZEROS ? next->flags & TT_ROW_GUARD : 0;
	if (!tt_row_is_needed(edit->volume, row) && tt_row_form(row) != TT_LEGACY &&
	    (tt_row_form(row) != TT_RAW || edit->volume->tallies[TT_PACKED_ROWS] == 0)) {
		tt_edit_release(edit, row, true);
		return;
	}
	if (tt_row_form(row) == TT_RAW) {
		tt_effects_recount(&edit->effects, TT_DEMOTE, row->content, 0);
	}
	tt_rewriter_put(sealer->layer, row);
}

static int
put_version(struct tt_sealer *sealer, struct tt_row version)
{
	struct tt_seal_progress *progress = &sealer->edit->effects.seal;
	int rc = tt_rewriter_seek(sealer->map, (struct tt_key){version.page, TT_MAX_SEQ});
	struct tt_row present;

	if (rc != 0) {
		return rc;
	}
	if (take_present(sealer->map, version.page, &present)) {
		progress->displaced =
			tt_sub_or_zero(progress->displaced, tt_row_form(&present) == TT_RAW);
		displace(sealer, &present, &version);
	} else {
		progress->first_versions = tt_sub_or_zero(progress->first_versions, 1);
	}
	progress->unsealed = tt_sub_or_zero(progress->unsealed, 1);
	progress->with_data =
		tt_sub_or_zero(progress->with_data, tt_form_has_data(tt_row_form(&version)));
	version.flags &= ~TT_ROW_GUARD;
	version.end = tt_row_form(&version) == TT_LOST ? version.page : 0;
	tt_rewriter_put(sealer->map, &version);
	return 0;
}

/* Asks for the next few groups of the map that the batch touches. */
static void
read_ahead(const struct tt_sealer *sealer, uint64_t key)
{
	const struct tt_recent *recent = &sealer->batch->recent;
	struct tt_table *map = sealer->edit->volume->map;

	for (uint32_t i = 0; i < GROUPS_AHEAD; i++) {
		uint32_t next =
			tt_table_find_group(
				map, (struct tt_key){tt_recent_page(recent, key), TT_MAX_SEQ}) +
			1;

		tt_cache_prefetch(&sealer->edit->history->cache, map, next - 1);
		if (next == map->count ||
		    map->groups[next]->blocks[0].page >= tt_batch_page_limit(sealer->batch) ||
		    !tt_key_set_from(&recent->keys,
				     tt_recent_key(recent, map->groups[next]->blocks[0].page, 0),
				     &key)) {
			return;
		}
	}
}

/* Their versions lie anywhere in the list, so the CPU is asked for all of them at once. */
static bool
take_keys(struct tt_sealer *sealer)
{
	const struct tt_recent *recent = &sealer->batch->recent;

	sealer->key_count = tt_key_set_stretch(&recent->keys, sealer->edit->effects.seal.sealed_to,
					       &sealer->keys);
	for (uint32_t i = 0; i < sealer->key_count; i++) {
		tt_recent_prefetch(recent, sealer->keys[i]);
	}
	return sealer->key_count > 0;
}

/* This and the next do a little, and return 1 if there is nothing left. */
static int
seal_recent(struct tt_sealer *sealer)
{
	struct tt_seal_progress *progress = &sealer->edit->effects.seal;
	const struct tt_recent *recent = &sealer->batch->recent;
	uint64_t key;
	int rc;

	if (progress->listed_to < recent->count) {
		struct tt_change change = tt_recent_change(recent, progress->listed_to++);

		/* A replica's stamps lie past its end. */
		if (change.page < tt_volume_pages(sealer->edit->volume)) {
			list(sealer, &change);
		}
		sealer->edit->work += progress->listed_to % LISTING_SPEED == 0;
		return 0;
	}
	if (sealer->key_count == 0 && !take_keys(sealer)) {
		return 1;
	}
	key = sealer->keys[0];
	rc = put_version(sealer, tt_recent_row(recent, key));
	if (rc == 0) {
		progress->sealed_to = key + 1;
		sealer->keys++;
		sealer->key_count--;
		sealer->edit->work += VERSION_WORK;
	} else if (rc == -EINPROGRESS) {
		read_ahead(sealer, key);
	}
	return rc;
}

static int
compare(const struct tt_sealer *sealer, uint64_t page, struct tt_bulk_outcome *outcome)
{
	const struct tt_bulk *bulk = sealer->batch->bulk;
	int rc = tt_bulk_compare(bulk, page, outcome);

	if (rc == 0 || !tt_edit_accepts(sealer->edit, rc)) {
		return rc;
	}
	rc = tt_bulk_content(bulk, page, outcome);
	if (rc != 0 && tt_edit_accepts(sealer->edit, rc)) {
		outcome->content = (struct tt_content){.form = TT_LOST};
		rc = 0;
	}
	outcome->changes = outcome->content.form != TT_GAP;
	return rc;
}

static int
fill(struct tt_sealer *sealer)
{
	const struct tt_bulk *bulk = sealer->batch->bulk;
	uint64_t page = sealer->edit->effects.seal.sealed_to;
	int rc = sealer->may_skip || !tt_bulk_covers(bulk, page) ? tt_bulk_skip(bulk, &page) : 0;
	struct tt_bulk_outcome outcome;
	struct tt_row row;

	if (rc != 0 || page == TT_MAX_PAGES) {
		return rc != 0 ? rc : 1;
	}
	rc = compare(sealer, page, &outcome);
	if (rc == 0 && outcome.changes) {
		row = tt_bulk_row(bulk, page, &outcome);
		rc = put_version(sealer, row);
	}
	if (rc != 0) {
		sealer->may_skip = true;
		return rc;
	}
	if (outcome.changes) {
		list(sealer, &(struct tt_change){bulk->seq, bulk->time, page, 1, outcome.op,
						 .guards = bulk->guards});
	}
	if (outcome.changes && !outcome.is_edge) {
		tt_edit_hold(sealer->edit, &row);
		sealer->edit->effects.repeats += tt_content_is_own(&outcome.content, bulk->volume);
	}
	sealer->may_skip = !outcome.changes;
	sealer->looked++;
	sealer->edit->effects.seal.sealed_to = page + 1;
	sealer->edit->work += FILL_WORK * (1 + bulk->three_way.count);
	return 0;
}

static bool
has_progress(const struct tt_sealer *sealer)
{
	const struct tt_seal_progress *progress = &sealer->edit->effects.seal;

	return progress->sealed_to != sealer->batch->sealed_to ||
	       progress->listed_to != sealer->batch->listed_to;
}

/* An edit that is full still takes what belongs in the group at hand, or that would be written
 * twice. */
static bool
may_go_on(const struct tt_sealer *sealer)
{
	const struct tt_edit *edit = sealer->edit;

	return !tt_effects_are_full(&edit->effects) && sealer->looked < MAX_LOOKS &&
	       (!tt_edit_is_full(edit) ||
		(sealer->map->in_next < sealer->map->in_count &&
		 edit->rows_made < edit->most_rows + 2 * (uint64_t)tt_group_rows(edit->history)));
}

int
tt_seal_poll(struct tt_sealer *sealer)
{
	int rc = tt_rewriter_seek_end(sealer->changes), other = tt_rewriter_seek_end(sealer->layer);

	sealer->edit->history->cache.reads_ahead = true;
	for (rc = rc != 0 ? rc : other; rc == 0 && (may_go_on(sealer) || !has_progress(sealer));) {
		rc = tt_edit_must_yield(sealer->edit) ? -EINPROGRESS :
		     sealer->batch->bulk != NULL      ? fill(sealer) :
							seal_recent(sealer);
	}
	sealer->edit->history->cache.reads_ahead = false;
	if (rc == -EINPROGRESS || (rc < 0 && !has_progress(sealer))) {
		return rc;
	}
	end_change(sealer);
	tt_rewriter_finish(sealer->map);
	tt_rewriter_finish(sealer->layer);
	tt_rewriter_finish(sealer->changes);
	sealer->edit->effects.flags |= rc > 0 ? TT_EFFECT_ENDS_BATCH : 0;
	return 0;
}
