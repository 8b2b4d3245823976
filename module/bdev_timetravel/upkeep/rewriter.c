/* SPDX-License-Identifier: BSD-3-Clause */

#include "upkeep/rewriter.h"

#include "upkeep/group_builder.h"

/* So many rows are decoded, or encoded, in the time of one random memory access. */
#define READING_SPEED 16U
#define BUILDING_SPEED 4U

struct tt_rewriter *
tt_rewriter_start(struct tt_edit *edit, uint32_t index, uint32_t number)
{
	struct tt_rewriter *rewriter = &edit->rewriters[index];

	*rewriter = (struct tt_rewriter){
		.edit = edit,
		.number = number,
		.kind = spdk_min(number, (uint32_t)TT_TABLE_LAYER),
		.table = number < tt_volume_table_count(edit->volume) ?
				 tt_volume_table(edit->volume, number) :
				 NULL,
		.in = rewriter->in,
		.out = rewriter->out,
	};
	return rewriter;
}

static uint32_t
group_count(const struct tt_rewriter *rewriter)
{
	return rewriter->table != NULL ? rewriter->table->count : 0;
}

static void
cut_group(struct tt_rewriter *rewriter, uint32_t most)
{
	struct tt_edit *edit = rewriter->edit;
	uint32_t taken;

	assert(edit->group_count < TT_MAX_STAGED_GROUPS);
	taken = tt_group_build(&edit->groups[edit->group_count], edit->volume, rewriter->kind,
			       rewriter->out, most);
	rewriter->added[rewriter->added_count++] = edit->group_count++;
	rewriter->out_count -= taken;
	memmove(rewriter->out, rewriter->out + taken, rewriter->out_count * sizeof(*rewriter->out));
	edit->work += taken / BUILDING_SPEED;
}

/* Before the window, changes serve only to find the seq for a time. Those that guard must be exact.
 */
static bool
is_thinned_out(const struct tt_volume *volume, const struct tt_row *row, const struct tt_row *next)
{
	struct tt_change change = tt_change_of_row(row), later = tt_change_of_row(next);

	return later.seq <= volume->window_start.seq &&
	       (change.seq <= volume->guard_start.seq ||
		(!change.guards && change.time / TT_SEC == later.time / TT_SEC));
}

static void
add_row(struct tt_rewriter *rewriter, const struct tt_row *row)
{
	struct tt_edit *edit = rewriter->edit;

	if (rewriter->kind == TT_TABLE_CHANGES && rewriter->out_count > 0 &&
	    is_thinned_out(edit->volume, &rewriter->out[rewriter->out_count - 1], row)) {
		rewriter->out_count--;
	} else if (rewriter->out_count == 2 * tt_group_rows(edit->history)) {
		cut_group(rewriter, rewriter->out_count);
	}
	rewriter->out[rewriter->out_count++] = *row;
	edit->rows_made++;
}

static void
put_rest(struct tt_rewriter *rewriter)
{
	while (rewriter->is_open && rewriter->in_next < rewriter->in_count) {
		add_row(rewriter, &rewriter->in[rewriter->in_next++]);
	}
}

/* The last two groups share their rows evenly, so that neither is small. */
static void
close_splice(struct tt_rewriter *rewriter)
{
	if (!rewriter->is_open) {
		return;
	}
	while (rewriter->out_count > 0) {
		uint32_t fit =
			tt_group_fit(rewriter->edit->history, rewriter->out, rewriter->out_count);
		bool is_last_two = fit < rewriter->out_count && rewriter->out_count < 2 * fit &&
				   rewriter->end < group_count(rewriter);

		cut_group(rewriter, is_last_two ? (rewriter->out_count + 1) / 2 : fit);
	}
	if (rewriter->added_count > 0 || rewriter->end > rewriter->first) {
		tt_effects_splice(&rewriter->edit->effects, rewriter->number,
				  rewriter->first + rewriter->growth,
				  rewriter->end - rewriter->first, rewriter->added,
				  rewriter->added_count);
	}
	rewriter->growth += rewriter->added_count - (rewriter->end - rewriter->first);
	rewriter->added_count = 0;
	rewriter->is_open = false;
}

void
tt_rewriter_finish(struct tt_rewriter *rewriter)
{
	put_rest(rewriter);
	close_splice(rewriter);
}

static void
open_at(struct tt_rewriter *rewriter, uint32_t group)
{
	if (!rewriter->is_open || rewriter->end != group) {
		close_splice(rewriter);
		rewriter->is_open = true;
		rewriter->first = rewriter->end = group;
	}
}

void
tt_rewriter_replace(struct tt_rewriter *rewriter, uint32_t group)
{
	open_at(rewriter, group);
	rewriter->end++;
	rewriter->edit->effects.lost_rows += rewriter->lost_rows;
	rewriter->lost_rows = 0;
}

static struct tt_row
lost_row(const struct tt_group *group, uint32_t block)
{
	return (struct tt_row){.page = group->blocks[block].page,
			       .seq = group->high,
			       .end = block + 1 < group->block_count ?
					      group->blocks[block + 1].page - 1U :
					      group->last,
			       .flags = TT_LOST};
}

/* Returns how many: one, or two if the block had both pages and a replica's stamp. The pages
 * between those stay zeros for when the volume grows. */
static uint32_t
make_lost_rows(const struct tt_volume *volume, const struct tt_group *group, uint32_t block,
	       struct tt_row *rows)
{
	struct tt_row row = lost_row(group, block);

	rows[0] = row;
	if (!tt_has_stamps(&volume->replica) || row.page >= tt_volume_pages(volume)) {
		return 1;
	}
	rows[0].end = spdk_min(row.end, tt_volume_pages(volume) - 1);
	if (row.end != TT_STAMP_PAGE) {
		return 1;
	}
	row.page = TT_STAMP_PAGE;
	rows[1] = row;
	return 2;
}

int
tt_rewriter_read(struct tt_rewriter *rewriter, uint32_t index)
{
	struct tt_edit *edit = rewriter->edit;
	const struct tt_group *group = rewriter->table->groups[index];
	const struct tt_cached_block *blocks[TT_MAX_GROUP_BLOCKS] = {0};
	uint32_t rows = 0, least_lost = 0;
	bool may_lose = rewriter->kind == TT_TABLE_MAP || edit->may_lose_past;
	int status = 0;

	tt_cache_prefetch(&edit->history->cache, rewriter->table, index);
	for (uint32_t i = 0; i < group->block_count; i++) {
		int rc = tt_cache_get(&edit->history->cache, rewriter->table, index, i, &blocks[i]);
		struct tt_row lost[2];

		if (rc != 0 && status != -EINPROGRESS && !(may_lose && tt_edit_accepts(edit, rc))) {
			status = rc;
		}
		if (rc == 0) {
			rows += blocks[i]->layout.count;
		} else {
			least_lost += rewriter->kind == TT_TABLE_MAP ?
					      make_lost_rows(edit->volume, group, i, lost) :
					      1;
		}
	}
	if (status != 0 || rows + least_lost > group->tallies[TT_ROWS]) {
		return status != 0 ? status : -EILSEQ;
	}
	rewriter->in_count = rewriter->in_next = 0;
	rewriter->lost_rows =
		rewriter->kind != TT_TABLE_CHANGES ? group->tallies[TT_ROWS] - rows : 0;
	for (uint32_t i = 0; i < group->block_count; i++) {
		if (blocks[i] != NULL) {
			tt_block_rows(&blocks[i]->layout, blocks[i]->bytes, 0,
				      blocks[i]->layout.count, rewriter->in + rewriter->in_count);
			rewriter->in_count += blocks[i]->layout.count;
		} else if (rewriter->kind == TT_TABLE_MAP) {
			rewriter->in_count += make_lost_rows(edit->volume, group, i,
							     rewriter->in + rewriter->in_count);
		}
	}
	edit->rows_read += tt_group_rows(edit->history);
	edit->work += 1 + rows / READING_SPEED;
	return 0;
}

/* Where a small last group cannot be read, it stays as it is. */
int
tt_rewriter_seek_end(struct tt_rewriter *rewriter)
{
	uint32_t count = group_count(rewriter);
	int rc = 0;

	if (count > 0 && rewriter->in_count == 0 && !rewriter->is_open &&
	    tt_group_is_small(rewriter->edit->history, rewriter->table->groups[count - 1])) {
		rc = tt_rewriter_read(rewriter, count - 1);
		rewriter->edit->rows_read -= rc == 0 ? tt_group_rows(rewriter->edit->history) : 0;
	}
	return rc == -EINPROGRESS ? rc : 0;
}

void
tt_rewriter_put(struct tt_rewriter *rewriter, const struct tt_row *row)
{
	if (!rewriter->is_open && rewriter->in_count > 0) {
		tt_rewriter_replace(rewriter, group_count(rewriter) - 1);
		put_rest(rewriter);
	} else if (!rewriter->is_open) {
		open_at(rewriter, group_count(rewriter));
	}
	add_row(rewriter, row);
}

static int
move_on(struct tt_rewriter *rewriter, struct tt_key key)
{
	struct tt_table *table = rewriter->table;
	uint32_t index = tt_table_find_group(table, key);
	int rc;

	put_rest(rewriter);
	if (table->count == 0 ||
	    (index + 1 == table->count && key.page > table->groups[index]->last &&
	     !tt_group_is_small(rewriter->edit->history, table->groups[index]))) {
		open_at(rewriter, table->count);
		return 0;
	}
	rc = tt_rewriter_read(rewriter, index);
	if (rc == 0) {
		tt_rewriter_replace(rewriter, index);
	}
	return rc;
}

int
tt_rewriter_seek(struct tt_rewriter *rewriter, struct tt_key key)
{
	const struct tt_table *table = rewriter->table;
	int rc = 0;

	if (!rewriter->is_open ||
	    (rewriter->end < table->count &&
	     !tt_key_is_less(key, tt_group_key(table->groups[rewriter->end], 0)))) {
		rc = move_on(rewriter, key);
	}
	while (rc == 0 && rewriter->in_next < rewriter->in_count &&
	       !tt_key_is_less(key, tt_row_key(&rewriter->in[rewriter->in_next]))) {
		add_row(rewriter, &rewriter->in[rewriter->in_next++]);
	}
	return rc;
}
