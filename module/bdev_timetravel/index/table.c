/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/table.h"

#include "index/cache.h"

static void
put_due(struct tt_encoder *out, uint64_t due)
{
	tt_put(out, spdk_min(due, TT_MAX_SEQ), 6);
}

static uint64_t
get_due(struct tt_decoder *in)
{
	uint64_t due = tt_get(in, 6);

	return due == TT_MAX_SEQ ? UINT64_MAX : due;
}

void
tt_group_encode(const struct tt_group *group, struct tt_encoder *out)
{
	tt_put(out, group->block_count, 1);
	tt_put(out, group->low, 8);
	tt_put(out, group->high, 8);
	tt_put(out, group->last, 6);
	put_due(out, group->due.window);
	put_due(out, group->due.guard);
	tt_put_varint(out, group->pages_before);
	tt_put_varint(out, group->pages);
	for (enum tt_tally tally = 0; tally < TT_TALLIES; tally++) {
		tt_put(out, group->tallies[tally], 2);
	}
	for (uint32_t i = 0; i < group->block_count; i++) {
		tt_put(out, group->blocks[i].page, 6);
		tt_put(out, group->blocks[i].seq, 6);
	}
}

struct tt_group *
tt_group_decode(struct tt_decoder *in)
{
	uint32_t block_count = tt_get(in, 1);
	struct tt_group *group;
	bool is_sound = true;

	if (block_count - 1 >= TT_MAX_GROUP_BLOCKS) {
		return NULL;
	}
	group = tt_must_alloc(tt_group_size(block_count));
	group->block_count = block_count;
	group->low = tt_get(in, 8);
	group->high = tt_get(in, 8);
	group->last = tt_get(in, 6);
	group->due.window = get_due(in);
	group->due.guard = get_due(in);
	group->pages_before = tt_get_varint(in);
	group->pages = tt_get_varint(in);
	for (enum tt_tally tally = 0; tally < TT_TALLIES; tally++) {
		group->tallies[tally] = tt_get(in, 2);
		is_sound &= group->tallies[tally] <= group->tallies[TT_ROWS];
	}
	for (uint32_t i = 0; i < block_count; i++) {
		group->blocks[i].page = tt_get(in, 6);
		group->blocks[i].seq = tt_get(in, 6);
		is_sound &= i == 0 ||
			    tt_key_is_less(tt_group_key(group, i - 1), tt_group_key(group, i));
	}
	if (!is_sound || in->overrun || group->tallies[TT_ROWS] - 1U >= TT_MAX_GROUP_ROWS ||
	    group->low > group->high || group->high >> 60 != 0 ||
	    group->last < group->blocks[block_count - 1].page) {
		free(group);
		return NULL;
	}
	return group;
}

bool
tt_groups_are_in_order(const struct tt_group *first, const struct tt_group *second)
{
	return first == NULL || second == NULL ||
	       (first->last <= second->blocks[0].page &&
		tt_key_is_less(tt_group_key(first, first->block_count - 1),
			       tt_group_key(second, 0)));
}

static bool
starts_after(const struct tt_table *table, uint32_t index, struct tt_key key)
{
	return index >= table->count || tt_key_is_less(key, tt_group_key(table->groups[index], 0));
}

uint32_t
tt_table_find_group(struct tt_table *table, struct tt_key key)
{
	if (!starts_after(table, table->hint, key) && starts_after(table, table->hint + 1, key)) {
		return table->hint;
	}
	table->hint = 0;
	for (uint32_t left = table->count; left > 1; left -= left / 2) {
		table->hint += starts_after(table, table->hint + left / 2, key) ? 0 : left / 2;
	}
	return table->hint;
}

int
tt_table_seek(struct tt_cache *cache, struct tt_table *table, struct tt_key key,
	      struct tt_spot *spot)
{
	const struct tt_group *group;
	int rc;

	*spot = (struct tt_spot){.group = tt_table_find_group(table, key)};
	if (starts_after(table, spot->group, key)) {
		return 0;
	}
	group = table->groups[spot->group];
	while (spot->block + 1 < group->block_count &&
	       !tt_key_is_less(key, tt_group_key(group, spot->block + 1))) {
		spot->block++;
	}
	rc = tt_cache_get(cache, table, spot->group, spot->block, &spot->cached);
	if (rc == 0) {
		spot->row = tt_block_rank(&spot->cached->layout, spot->cached->bytes, key) - 1;
	}
	return rc;
}

struct tt_row
tt_spot_row(const struct tt_spot *spot)
{
	struct tt_row row;

	tt_block_rows(&spot->cached->layout, spot->cached->bytes, spot->row, 1, &row);
	return row;
}

bool
tt_table_next_block(const struct tt_table *table, const struct tt_spot *spot, struct tt_key *key)
{
	if (spot->block + 1 < table->groups[spot->group]->block_count) {
		*key = tt_group_key(table->groups[spot->group], spot->block + 1);
		return true;
	}
	if (spot->group + 1 < table->count) {
		*key = tt_group_key(table->groups[spot->group + 1], 0);
	}
	return spot->group + 1 < table->count;
}

bool
tt_table_next_key(const struct tt_table *table, const struct tt_spot *spot, struct tt_key *key)
{
	if (spot->cached == NULL) {
		*key = table->count > 0 ? tt_group_key(table->groups[0], 0) : (struct tt_key){0};
		return table->count > 0;
	}
	if (spot->row + 1 < spot->cached->layout.count) {
		*key = tt_block_key(&spot->cached->layout, spot->cached->bytes, spot->row + 1);
		return true;
	}
	return tt_table_next_block(table, spot, key);
}
