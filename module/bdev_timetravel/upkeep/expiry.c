/* SPDX-License-Identifier: BSD-3-Clause */

#include "upkeep/expiry.h"

#define GROUPS_AHEAD 4U
/* What could not be read is tried again after this share of the time that it has been failing. */
#define RETRY_SHARE 4U
#define MIN_RETRY (100 * TT_MSEC)
#define MAX_RETRY (600 * TT_SEC)

bool
tt_table_is_due(const struct tt_volume *volume, const struct tt_table *table)
{
	const struct tt_expiry_pass *pass = &table->pass;

	if (table->count == 0) {
		return false;
	}
	if (pass->failing_since != 0 && volume->history->now >= pass->next_try) {
		return true;
	}
	return (pass->wants_all && TAILQ_EMPTY(&volume->batches)) ||
	       tt_is_due(table->due, tt_table_horizon(volume, table)) ||
	       (pass->failing_since == 0 && (tt_volume_is_abandoned(volume) ||
					     (volume->deleted && table->kind == TT_TABLE_CHANGES)));
}

void
tt_pass_start(const struct tt_volume *volume, struct tt_table *table)
{
	struct tt_expiry_pass *pass = &table->pass;

	pass->is_running = true;
	pass->next = (struct tt_key){0};
	pass->due = table->due;
	pass->takes_all =
		(pass->wants_all && TAILQ_EMPTY(&volume->batches)) ||
		tt_volume_is_abandoned(volume) ||
		(volume->deleted && (table->kind == TT_TABLE_CHANGES || pass->failing_since != 0));
	pass->wants_all &= !pass->takes_all;
	pass->has_failed = false;
	pass->counted_rows = 0;
	table->due = TT_NEVER_DUE;
}

static void
end_pass(struct tt_expiry_pass *pass, uint64_t now)
{
	pass->is_running = false;
	pass->unread_rows = pass->counted_rows;
	pass->failing_since = pass->has_failed ? pass->failing_since : 0;
	pass->next_try =
		now +
		spdk_min(spdk_max((now - pass->failing_since) / RETRY_SHARE, MIN_RETRY), MAX_RETRY);
}

void
tt_expiry_begin(struct tt_expiry *expiry, struct tt_edit *edit, uint32_t number)
{
	struct tt_table *table = tt_volume_table(edit->volume, number);

	*expiry = (struct tt_expiry){.table = table,
				     .group = tt_table_find_group(table, table->pass.next),
				     .before = table->pass};
	tt_sieve_begin(&expiry->sieve, edit, number, NULL);
	edit->accepts_damage = table->pass.failing_since != 0 &&
			       edit->history->now - table->pass.failing_since >= TT_FAULT_PATIENCE;
}

static bool
is_due(const struct tt_expiry *expiry, uint32_t index)
{
	return index < expiry->table->count &&
	       (expiry->table->pass.takes_all ||
		tt_is_due(expiry->table->groups[index]->due, expiry->sieve.horizon));
}

static bool
is_small(const struct tt_expiry *expiry, uint32_t index)
{
	return index < expiry->table->count &&
	       tt_group_is_small(expiry->sieve.edit->history, expiry->table->groups[index]);
}

static bool
joins(const struct tt_expiry *expiry, uint32_t index)
{
	const struct tt_rewriter *rewriter = expiry->sieve.rewriter;

	return is_small(expiry, index) &&
	       (is_small(expiry, index + 1) ||
		(rewriter->is_open && rewriter->end == index && rewriter->out_count > 0));
}

/* What is due and cannot be read is left out of the table's due, so that it is not tried at once.
 */
static void
note_failure(struct tt_expiry *expiry, int rc)
{
	const struct tt_group *group = expiry->table->groups[expiry->group];
	struct tt_expiry_pass *pass = &expiry->table->pass;

	if (!is_due(expiry, expiry->group)) {
		expiry->table->due = tt_due_min(expiry->table->due, group->due);
		return;
	}
	pass->has_failed = true;
	pass->failing_since =
		pass->failing_since != 0 ? pass->failing_since : expiry->sieve.edit->history->now;
	pass->counted_rows +=
		rc == -EIO && expiry->table->kind == TT_TABLE_LAYER ? group->tallies[TT_ROWS] : 0;
}

static void
read_ahead(const struct tt_expiry *expiry)
{
	for (uint32_t i = expiry->group + 1;
	     i <= expiry->group + GROUPS_AHEAD && is_due(expiry, i) &&
	     expiry->table->kind != TT_TABLE_CHANGES;
	     i++) {
		tt_cache_prefetch(&expiry->sieve.edit->history->cache, expiry->table, i);
	}
}

int
tt_expiry_poll(struct tt_expiry *expiry)
{
	struct tt_sieve *sieve = &expiry->sieve;
	struct tt_table *table = expiry->table;
	struct tt_edit *edit = sieve->edit;

	for (; expiry->group < table->count && !sieve->has_stopped &&
	       (sieve->is_read || !tt_edit_is_full(edit));
	     expiry->group++) {
		int rc = 0;

		if (tt_edit_must_yield(edit)) {
			return -EINPROGRESS;
		}
		if (sieve->is_read || is_due(expiry, expiry->group) ||
		    joins(expiry, expiry->group)) {
			rc = tt_sieve_group(sieve, expiry->group, joins(expiry, expiry->group));
		} else {
			table->due = tt_due_min(table->due, table->groups[expiry->group]->due);
		}
		if (rc == -EINPROGRESS) {
			read_ahead(expiry);
			return rc;
		}
		if (rc != 0) {
			note_failure(expiry, rc);
		}
		edit->work++;
	}
	tt_rewriter_finish(sieve->rewriter);
	if (sieve->has_stopped || expiry->group < table->count) {
		table->pass.next = sieve->has_stopped ?
					   sieve->stop :
					   tt_group_key(table->groups[expiry->group], 0);
	} else {
		end_pass(&table->pass, edit->history->now);
	}
	return 0;
}

void
tt_expiry_undo(struct tt_expiry *expiry)
{
	expiry->before.wants_all = expiry->table->pass.wants_all;
	expiry->table->pass = expiry->before;
}
