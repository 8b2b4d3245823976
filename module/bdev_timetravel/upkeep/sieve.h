/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Takes out of a group what nothing needs any more, and releases its contents. The group is written
 * again only if that changes it.
 */

#ifndef TT_UPKEEP_SIEVE_H
#define TT_UPKEEP_SIEVE_H

#include "index/table.h"
#include "index/replica.h"
#include "upkeep/dependants.h"

struct tt_edit;
struct tt_rewriter;

static inline bool
tt_doom_takes(const struct tt_doom *doom, uint64_t page, uint64_t seq, uint64_t end)
{
	return page - doom->page < doom->count && seq > doom->after && seq <= doom->through &&
	       end != 0 && end <= doom->ended;
}

struct tt_sieve {
	struct tt_edit *edit;
	struct tt_rewriter *rewriter;
	/* NULL unless it is for a purge. */
	const struct tt_doom *doom;
	struct tt_dependants dependants;
	struct tt_due horizon;
	/* The group after the last one that was read. */
	uint32_t next_group;

	/* In the group at hand: how many rows stay, which are moved to the front. */
	bool is_read;
	bool is_changed;
	uint32_t kept;
	/* The edit became full inside the last group, at this key. */
	bool has_stopped;
	struct tt_key stop;
};

void tt_sieve_begin(struct tt_sieve *sieve, struct tt_edit *edit, uint32_t number,
		    const struct tt_doom *doom);

/*
 * Polled for one group after another. With `joins` it is replaced in any case. It fails as a cursor
 * does, and the group then stays as it is. Afterwards, tt_rewriter_finish() ends the edit.
 */
int tt_sieve_group(struct tt_sieve *sieve, uint32_t index, bool joins);

/* Whether it may have dropped rows that must now stay. Its edit is then not to be committed. */
bool tt_sieve_is_outdated(const struct tt_sieve *sieve);

/* What is due by this may have rows to drop now. */
struct tt_due tt_table_horizon(const struct tt_volume *volume, const struct tt_table *table);

/* Whether it is deleted, and nothing needs any of its rows. */
bool tt_volume_is_abandoned(const struct tt_volume *volume);

#endif
