/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The pages of the base that have failed a read or their checksum. Whoever meets one reports it
 * here, on any thread. The fault may pass, so guard/damage_watch.c reads them again later, and
 * raises an alert for those that still fail.
 */

#ifndef TT_STORE_SUSPECTS_H
#define TT_STORE_SUSPECTS_H

#include "util/env.h"

struct tt_store;

/* Any thread changes all of this. */
struct tt_suspects {
	/* A bit for each location. */
	uint64_t *bits;
	/* Likewise, for those that failed by themselves, and not only with their neighbours. */
	uint64_t *singled_out;
	size_t size;
	uint64_t read_errors;
	/* A page has been reported that was not a suspect, or not singled out, before. */
	bool has_news;
	struct tt_log_limit log_limit;
};

void tt_suspects_init(struct tt_suspects *suspects, size_t size);
void tt_suspects_fini(struct tt_suspects *suspects);

/* `what` completes "the page at byte N of the base ...". */
void tt_suspects_report(struct tt_store *store, uint64_t location, uint32_t count,
			const char *what);
/* The page has been read well, or is being written again. */
void tt_suspects_acquit(struct tt_suspects *suspects, uint64_t location);

bool tt_is_suspect(const struct tt_suspects *suspects, uint64_t location);

#endif
