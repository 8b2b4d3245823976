/* SPDX-License-Identifier: BSD-3-Clause */

/* Decides when the journal is flushed, and when a mark is written. journal.h has the protocol. */

#include "store/store.h"

/* These bound what a power cut loses, and what recovery reads to check it. */
#define MAX_UNFLUSHED_TIME TT_SEC
#define MAX_UNFLUSHED_BYTES (256 * TT_MIB)
/* Under load the next frame carries the mark for free, so an empty one waits this long. */
#define MARK_DELAY (10 * TT_MSEC)

void
tt_journal_flush(struct tt_store *store, struct tt_flush *flush)
{
	flush->position = store->journal.records_end;
	STAILQ_INSERT_TAIL(&store->journal.waiters, flush, link);
}

static bool
needs_flush(const struct tt_store *store)
{
	const struct tt_journal *journal = &store->journal;
	const struct tt_geometry *geometry = &store->super.geometry;
	uint64_t wanted = journal->wanted_mark;

	if (journal->committed == journal->flushed) {
		return false;
	}
	if (!STAILQ_EMPTY(&journal->waiters) ||
	    journal->committed - journal->flushed >= tt_tail_blocks(geometry) / 2 ||
	    journal->unflushed_pages * geometry->page_size >= MAX_UNFLUSHED_BYTES) {
		return true;
	}
	if (journal->durable_mark < wanted &&
	    (journal->flushed < wanted ? journal->committed : journal->committed_mark) >= wanted) {
		return true;
	}
	return journal->records_end > journal->flushed &&
	       store->now - journal->flush_time >= MAX_UNFLUSHED_TIME;
}

static bool
needs_mark(const struct tt_store *store)
{
	const struct tt_journal *journal = &store->journal;

	if (journal->sent_mark < journal->wanted_mark && journal->wanted_mark <= journal->flushed) {
		return true;
	}
	/* Until a mark covers them, damage to flushed records would pass for a torn tail. */
	return journal->sent_mark < spdk_min(journal->records_end, journal->flushed) &&
	       store->now - journal->flush_time >= MARK_DELAY;
}

static void
finish_flush(struct tt_store *store)
{
	struct tt_journal *journal = &store->journal;

	journal->flushing = false;
	if (journal->flush.status != 0) {
		tt_store_fail(store, "the base failed a flush");
		return;
	}
	journal->flushed = journal->flushing_position;
	journal->durable_mark = journal->flushing_mark;
	journal->flush_time = store->now;
	assert(journal->durable_mark <= journal->committed_mark &&
	       journal->committed_mark <= journal->sent_mark);
	assert(journal->sent_mark <= journal->flushed && journal->flushed <= journal->committed &&
	       journal->committed <= journal->head);
}

static void
start_flush(struct tt_store *store)
{
	struct tt_journal *journal = &store->journal;

	journal->flushing = true;
	journal->flushing_position = journal->committed;
	journal->flushing_mark = journal->committed_mark;
	journal->unflushed_pages = 0;
	tt_transfer_flush(&journal->flush, &store->media);
}

bool
tt_journal_poll_flush(struct tt_store *store)
{
	struct tt_journal *journal = &store->journal;
	uint64_t head = journal->head;
	struct tt_flush *waiter;
	bool progress = false;

	if (journal->flushing && !journal->flush.busy) {
		finish_flush(store);
		progress = true;
	}
	while ((waiter = STAILQ_FIRST(&journal->waiters)) != NULL &&
	       (waiter->position <= journal->flushed || store->failed)) {
		STAILQ_REMOVE_HEAD(&journal->waiters, link);
		waiter->done(waiter, waiter->position <= journal->flushed ? 0 : -EIO);
		progress = true;
	}
	if (store->failed) {
		return progress;
	}
	if (!journal->flushing && needs_flush(store)) {
		start_flush(store);
		progress = true;
	}
	if (needs_mark(store)) {
		tt_journal_send(store);
	}
	return progress || journal->head != head;
}
