/* SPDX-License-Identifier: BSD-3-Clause */

#include "upkeep/dependants.h"

#include "index/volume.h"

#include "index/history.h"

void
tt_dependants_visit(struct tt_dependants *dependants, const struct tt_row *row)
{
	uint32_t kept = 0;

	if (dependants->page != row->page + 1) {
		dependants->page = row->page + 1;
		dependants->unsearched = row->seq;
		dependants->is_unsure = false;
		dependants->count = 0;
	}
	for (uint32_t i = 0; i < dependants->count; i++) {
		if (dependants->deltas[i].reference >= row->seq) {
			dependants->deltas[kept++] = dependants->deltas[i];
		}
	}
	dependants->count = kept;
}

static void
add(struct tt_dependants *dependants, const struct tt_row *row, uint64_t least)
{
	if (tt_row_form(row) != TT_PACKED || row->reference < least) {
		return;
	}
	if (dependants->count == TT_MAX_DEPENDANTS) {
		dependants->is_unsure = true;
		return;
	}
	dependants->deltas[dependants->count].reference = row->reference;
	dependants->deltas[dependants->count++].height = tt_row_height(row) + 1;
}

int
tt_dependants_height(struct tt_dependants *dependants, const struct tt_volume *volume,
		     const struct tt_row *row, uint32_t *height)
{
	while (dependants->unsearched != 0 && volume->tallies[TT_PACKED_ROWS] > 0) {
		struct tt_cursor cursor = {volume, row->page, .seq = dependants->unsearched};
		struct tt_row earlier;
		int rc = tt_cursor_earlier_row(&cursor, &earlier);

		if (rc == -EINPROGRESS) {
			return rc;
		}
		dependants->is_unsure |= rc != 0;
		dependants->unsearched =
			rc == 0 && (earlier.flags & TT_ROW_ORPHAN) ? earlier.seq : 0;
		add(dependants, &earlier, row->seq);
	}
	*height = dependants->is_unsure ? TT_MAX_CHAIN : 0;
	for (uint32_t i = 0; i < dependants->count; i++) {
		if (dependants->deltas[i].reference == row->seq) {
			*height = spdk_max(*height, dependants->deltas[i].height);
		}
	}
	return 0;
}

void
tt_dependants_keep(struct tt_dependants *dependants, const struct tt_row *row)
{
	if ((row->flags & TT_ROW_ORPHAN) == 0) {
		dependants->unsearched = 0;
		dependants->is_unsure = false;
		dependants->count = 0;
	}
	add(dependants, row, row->end);
}
