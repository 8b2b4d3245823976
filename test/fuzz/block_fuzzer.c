/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Edits a block of the index, and corrects every checksum that covers it. So the edit reaches the
 * parser, and rows that make no sense reach the cursor, the seals and expiry.
 */

#include "edits.h"
#include "specimen.h"

#define MAX_GROUPS 256U
#define MAX_EDITS 4U
#define EDITS_BYTES 0xc0

static struct tt_row g_rows[TT_MAX_GROUP_ROWS];

/* The input itself as a block, where the sanitizer sees a read past its end. */
static void
parse_input(const uint8_t *data, size_t size)
{
	uint8_t *page = tt_must_alloc(SPECIMEN_PAGE + TT_BLOCK_SLACK);
	struct tt_block_layout layout;

	memcpy(page, data, spdk_min(size, SPECIMEN_PAGE));
	if (tt_block_parse(&layout, page, SPECIMEN_PAGE)) {
		tt_block_rows(&layout, page, 0, layout.count, g_rows);
		for (uint32_t i = 0; i < layout.count; i++) {
			assert(tt_block_rank(&layout, page, tt_row_key(&g_rows[i])) == i + 1);
		}
	}
	free(page);
}

static struct tt_group *
pick_group(uint8_t choice)
{
	struct tt_group *groups[MAX_GROUPS];
	struct tt_volume *volume;
	uint32_t count = 0;

	TAILQ_FOREACH(volume, &g_specimen.history->volumes, link) {
		for (uint32_t number = 0; number < tt_volume_table_count(volume); number++) {
			const struct tt_table *table = tt_volume_table(volume, number);

			for (uint32_t i = 0; i < table->count; i++) {
				assert(count < MAX_GROUPS);
				groups[count++] = table->groups[i];
			}
		}
	}
	assert(count > 0);
	return groups[choice % count];
}

/* Returns how many rows there are afterwards. */
static uint32_t
edit_row(uint32_t count, struct tt_decoder *input)
{
	uint32_t kind = tt_get(input, 1) % 8, column = tt_get(input, 1) % TT_COLUMNS;
	struct tt_row *row = &g_rows[tt_get(input, 1) % count];
	uint8_t value = tt_get(input, 1);

	switch (kind) {
	case 0:
		if (count > 1) {
			memmove(row, row + 1, (g_rows + --count - row) * sizeof(*row));
		}
		break;
	case 1:
		memmove(row + 1, row, (g_rows + count++ - row) * sizeof(*row));
		row[1].columns[column] += value;
		break;
	case 2:
		row->flags = (row->flags & ~(uint64_t)TT_FORM_MASK) | (value & TT_FORM_MASK);
		break;
	case 3:
		row->columns[column] = g_rows[value % count].columns[value / 32];
		break;
	case 4:
		row->columns[column] += value - 128;
		break;
	case 5:
		row->columns[column] = (uint64_t)(int8_t)value;
		break;
	default:
		row->columns[column] ^= UINT64_C(1) << value % 64;
	}
	return count;
}

static void
edit_block(uint8_t *page, uint8_t choice, struct tt_decoder *input)
{
	struct tt_block_layout layout;
	bool is_sound = tt_block_parse(&layout, page, SPECIMEN_PAGE);
	uint32_t count = layout.count;

	assert(is_sound);
	tt_block_rows(&layout, page, 0, count, g_rows);
	for (uint32_t i = 0; i < MAX_EDITS && tt_decoder_left(input) > 0; i++) {
		if (choice < EDITS_BYTES) {
			count = edit_row(count, input);
		} else {
			bytes_edit(page, SPECIMEN_PAGE / 16, input);
		}
	}
	if (choice < EDITS_BYTES) {
		layout = tt_block_plan(g_rows, count, SPECIMEN_PAGE);
		tt_block_encode(&layout, g_rows, memset(page, 0, SPECIMEN_PAGE));
	}
}

static void
correct_checksums(struct tt_block_ref *ref)
{
	uint32_t crc = tt_crc(specimen_content(ref->id), SPECIMEN_PAGE), index;
	struct tt_run *run = tt_contents_find(&g_specimen.history->store.contents, ref->id, &index);

	*tt_run_sum(run, index) +=
		tt_content_digest(ref->id, crc) - tt_content_digest(ref->id, ref->crc);
	ref->crc = crc;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tt_decoder input = tt_decoder(data, size);
	uint8_t choice = tt_get(&input, 1), *page, *parity;
	struct tt_block_ref *ref;
	struct tt_group *group;
	bool is_loaded;

	parse_input(data, size);
	specimen_restore(TT_FORMAT_VERSION);
	is_loaded = specimen_load(choice);
	assert(is_loaded);
	group = pick_group(tt_get(&input, 1));
	ref = &group->blocks[choice / 2 % group->block_count];
	page = specimen_content(ref->id);
	parity = specimen_content(group->blocks[group->block_count].id);

	tt_cache_forget(&g_specimen.history->cache, group);
	tt_xor(parity, parity, page, SPECIMEN_PAGE);
	edit_block(page, choice, &input);
	tt_xor(parity, parity, page, SPECIMEN_PAGE);
	correct_checksums(ref);
	correct_checksums(&group->blocks[group->block_count]);
	assert(size > 2 || tt_sim_recount(&g_specimen) == NULL);
	specimen_use();
	return 0;
}
