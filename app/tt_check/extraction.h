/* SPDX-License-Identifier: BSD-3-Clause */

/* Writes one point of a volume to a new sparse file, which gets its name only once it is whole. */

#ifndef TT_CHECK_EXTRACTION_H
#define TT_CHECK_EXTRACTION_H

#include "tt_check/file.h"

struct tt_extraction {
	const char *volume;
	struct tt_when at;
	const char *path;
	bool zeroes_purged;
	bool zeroes_damaged;

	struct tt_point point;
	int64_t wall;
	uint64_t size;
	uint64_t data_bytes;
	/* Those that were left as zeros. */
	uint64_t purged_pages;
	uint64_t damaged_pages;
};

/* So that a path that is taken is refused before a long load. */
int tt_extraction_check_path(const struct tt_extraction *extraction, struct tt_error *error);

/* Fails with -EILSEQ for a damaged page, and then or otherwise leaves no file. */
int tt_extraction_run(struct tt_extraction *extraction, struct tt_file *file,
		      struct tt_history *history, struct tt_error *error);

#endif
