/* SPDX-License-Identifier: BSD-3-Clause */

/* Goes through every row of a store's index, reading its blocks directly and not through the cache.
 */

#ifndef TT_CHECK_ROWS_H
#define TT_CHECK_ROWS_H

#include "index/volume.h"

/* Reads at once. False if it cannot. */
struct tt_page_reader {
	bool (*read)(void *source, uint64_t offset, void *buffer, size_t size);
	void *source;
};

/* The table and the group are NULL for a version that is not sealed yet. It returns a fault, or
 * NULL. */
typedef const char *tt_row_visitor(void *arg, const struct tt_volume *volume,
				   const struct tt_table *table, const struct tt_group *group,
				   const struct tt_row *row);

/* Stops at the first fault, and returns it. A group that has lost two pages is one. */
const char *tt_visit_rows(const struct tt_volume *volume, const struct tt_page_reader *reader,
			  tt_row_visitor *visit, void *arg);

#endif
