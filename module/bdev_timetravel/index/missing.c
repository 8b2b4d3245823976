/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/missing.h"

void
tt_missing_add(struct tt_missing *missing, uint64_t page, uint64_t count)
{
	uint32_t last = missing->count - 1;

	missing->pages += count;
	if (missing->count > 0 &&
	    missing->ranges[last].page + missing->ranges[last].count == page) {
		missing->ranges[last].count += count;
	} else if (missing->count < TT_MAX_MISSING) {
		missing->ranges[missing->count].page = page;
		missing->ranges[missing->count++].count = count;
	}
}
