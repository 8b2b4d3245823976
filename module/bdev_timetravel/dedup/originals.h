/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * For each checksum that a round has met, the *original*: the content that equal pages are to
 * share. It is a hash table of a fixed size, which counts against max_memory_mib. It holds nothing,
 * so an original may have gone by the time that it is looked up.
 */

#ifndef TT_DEDUP_ORIGINALS_H
#define TT_DEDUP_ORIGINALS_H

#include "util/sparse.h"

struct tt_history;

/* Zeroed, it is closed. */
struct tt_originals {
	struct tt_history *history;
	struct tt_sparse entries;
	uint64_t count;
	uint64_t most;
	/* That of the store's memory, when it was opened. */
	uint64_t limit;
};

/* With room for all the live pages, or for as many as memory allows. */
void tt_originals_open(struct tt_originals *originals, struct tt_history *history);
/* Frees up to so many chunks. True once it is closed. */
bool tt_originals_close(struct tt_originals *originals, uint32_t budget);
/* Whether the store now needs the memory, and a new table would be smaller. */
bool tt_originals_are_too_large(const struct tt_originals *originals);

void tt_originals_prefetch(const struct tt_originals *originals, uint32_t crc);
/* Its id, or 0. */
uint64_t tt_originals_get(const struct tt_originals *originals, uint32_t crc);
/* Takes the place of the one with that checksum. False if there is none, and no room. */
bool tt_originals_set(struct tt_originals *originals, uint32_t crc, uint64_t id);

/*
 * Whether it may get another holder. What only the past needs may be about to be erased. The limit
 * on its holders leaves room in their count for all the clones that may follow.
 */
bool tt_original_is_usable(const struct tt_history *history, uint64_t id);

#endif
