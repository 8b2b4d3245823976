/* SPDX-License-Identifier: BSD-3-Clause */

/* For the writer: a trim or a copy of whole pages has no data, and its record lists the new
 * versions. */

#include "io/write.h"

#include "util/bits.h"

static void
make_plan(const struct tt_write *write, struct tt_bulk *plan, struct tt_bulk_range *range)
{
	struct tt_volume *volume = write->io->volume;
	bool is_copy = write->io->type == TT_IO_COPY;

	*range = (struct tt_bulk_range){
		write->extent.page, write->extent.count,
		is_copy ? tt_write_source(write) >> write->history->page_shift : 0,
		is_copy ? TT_OP_CLONE : TT_OP_ZERO};
	*plan = (struct tt_bulk){.volume = volume,
				 .seq = write->history->next_seq,
				 .source = volume,
				 .at = TT_LIVE,
				 .ranges = range,
				 .range_count = 1,
				 .by_guest = true};
	for (int edge = 0; edge < TT_EDGES; edge++) {
		plan->edges[edge].is_given = write->extent.edges[edge];
	}
}

int
tt_write_list_changes(struct tt_write *write)
{
	struct tt_bulk_range range;
	struct tt_bulk plan;

	make_plan(write, &plan, &range);
	for (bool may_skip = true; write->next_page < range.page + range.count;
	     write->next_page++) {
		struct tt_bulk_outcome outcome;
		int rc = may_skip ? tt_bulk_skip(&plan, &write->next_page) : 0;

		if (rc != 0 || write->next_page == TT_MAX_PAGES) {
			return rc;
		}
		rc = tt_bulk_compare(&plan, write->next_page, &outcome);
		if (rc != 0) {
			return rc;
		}
		tt_bit_set(write->changing, write->next_page - range.page, outcome.changes);
		write->changing_count += outcome.changes;
		may_skip = !outcome.changes;
	}
	return 0;
}

int
tt_write_encode_versions(struct tt_write *write, struct tt_encoder *out)
{
	struct tt_listing listing;
	struct tt_bulk_range range;
	struct tt_bulk plan;
	int rc;

	make_plan(write, &plan, &range);
	listing.count = 0;
	for (uint64_t i = 0; (i = tt_bit_next(write->changing, i, range.count)) < range.count;
	     i++) {
		listing.pages[listing.count++] = range.page + i;
	}
	if (range.op == TT_OP_CLONE &&
	    tt_is_paused(&write->history->store.pauses, TT_WORK_SHARING)) {
		return -EINPROGRESS;
	}
	rc = tt_encode_versions(out, &plan, &listing, write->guards);
	write->commit.recounts = listing.shares;
	return rc;
}
