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
	uint64_t read_errors;
	/* A page has been reported that was not a suspect before. */
	bool has_news;
	struct tt_log_limit log_limit;
};

void tt_suspects_init(struct tt_suspects *suspects);
void tt_suspects_fini(struct tt_suspects *suspects);

/* `what` completes "the page at byte N of the base ...". */
void tt_suspects_report(struct tt_store *store, uint32_t location, uint32_t count,
			const char *what);
/* The page has been read well, or is being written again. */
void tt_suspects_acquit(struct tt_suspects *suspects, uint32_t location);

/* On the owner thread. For a delta, these cover its pack and its whole chain of references. */
bool tt_content_is_suspect(const struct tt_store *store, uint32_t id);
void tt_content_acquit(struct tt_store *store, uint32_t id);

#endif
