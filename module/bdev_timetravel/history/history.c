/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

/* A read of the past costs about this many random memory accesses a page. */
#define READ_WORK 2U

void
tt_history_submit(struct tt_history *history, struct tt_io *io)
{
	if (io->type == TT_IO_READ) {
		STAILQ_INSERT_TAIL(&history->reads, io, link);
	} else {
		tt_writer_submit(&history->writer, io);
	}
}

void
tt_history_follow_policy(struct tt_history *history)
{
	history->capacity.full = false;
	history->retention.next_look = 0;
	history->overhead.page_target = 0;
	history->packer.mender.next_pass = 0;
	__atomic_store_n(&history->marks_reads, tt_guard_is_on(history), __ATOMIC_RELAXED);
	__atomic_store_n(&history->detects, history->policy.values[TT_DETECT], __ATOMIC_RELAXED);
	history->store.wear.leveling = history->policy.values[TT_WEAR_LEVELING];
	__atomic_store_n(&history->store.segments.metered,
			 history->policy.values[TT_SANITIZE] == TT_SANITIZE_POLLING,
			 __ATOMIC_RELAXED);
}

static bool
poll_reads(struct tt_history *history)
{
	uint64_t work = 0;
	struct tt_io *io;

	/* They go first, since their marks must be set again before the next write is admitted. */
	STAILQ_CONCAT(&history->blocked_reads, &history->reads);
	STAILQ_CONCAT(&history->reads, &history->blocked_reads);
	while (work < history->store.env->slice && (io = STAILQ_FIRST(&history->reads)) != NULL) {
		STAILQ_REMOVE_HEAD(&history->reads, link);
		if (io->at == TT_LIVE &&
		    (io->volume == history->bulk.volume || tt_io_must_await_write(io))) {
			STAILQ_INSERT_TAIL(&history->blocked_reads, io, link);
		} else {
			work += READ_WORK * (1 + (io->length >> history->page_shift));
			tt_port_read(&history->port, io);
		}
	}
	return work > 0;
}

static bool
free_remains(struct tt_history *history)
{
	uint32_t budget = history->store.env->slice / 4 + 1;

	return !tt_volumes_free(history, &budget);
}

/* Guests come last, so that they cannot take all of the journal from the work they depend on. */
bool
tt_history_poll(struct tt_history *history)
{
	bool progress = tt_store_poll(&history->store);

	progress |= tt_bulk_poll(history);
	progress |= tt_timekeeper_poll(history);
	progress |= tt_image_poll(history);
	progress |= tt_packer_poll(history);
	progress |= tt_sanitizer_poll(history);
	tt_overhead_poll(history);
	progress |= tt_retention_poll(history);
	progress |= free_remains(history);
	tt_protection_poll(history);
	progress |= tt_damage_watch_poll(history);
	progress |= tt_sentry_poll(history);
	progress |= tt_guest_desk_poll(history);
	progress |= tt_tasks_poll(history);
	progress |= poll_reads(history);
	progress |= tt_writer_poll(history);
	return tt_store_send(&history->store) || progress;
}
