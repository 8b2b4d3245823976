/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The upper layer: what each page of each volume held, and when. It lives in a store, and belongs
 * to the same thread. Other threads come in only through a tt_port.
 */

#ifndef TT_HISTORY_HISTORY_H
#define TT_HISTORY_HISTORY_H

#include "delta/overhead.h"
#include "delta/packer.h"
#include "guard/audit_log.h"
#include "guard/damage_watch.h"
#include "guard/guard.h"
#include "guard/guest_desk.h"
#include "guard/protection.h"
#include "guard/race.h"
#include "guard/sentry.h"
#include "history/bulk.h"
#include "history/capacity.h"
#include "history/image.h"
#include "history/io.h"
#include "history/policy.h"
#include "history/records.h"
#include "history/retention.h"
#include "history/task.h"
#include "history/timekeeper.h"
#include "history/volume.h"
#include "history/writer.h"
#include "sanitize/sanitizer.h"
#include "store/store.h"

struct tt_history {
	struct tt_store store;
	uint32_t page_size;
	uint32_t page_shift;
	/* Copies of the policy and of the time, which seldom change, for any thread. */
	bool marks_reads;
	bool detects;
	uint64_t coarse_now;

	/* Only records change these. */
	struct tt_policy policy;
	struct tt_clock clock;
	/* The last change applied, and the latest store time in any record. */
	uint64_t seq;
	uint64_t time;
	/* The start of the window. */
	struct tt_point horizon;
	/* The guard keeps what was overwritten after this, which is never later. */
	struct tt_point guard_horizon;
	struct tt_protection protection;
	struct tt_audit_log audit_log;
	struct tt_alerts alerts;
	struct tt_allowance allowance;
	TAILQ_HEAD(, tt_volume) volumes;
	struct tt_volume *volume_by_id[TT_MAX_VOLUMES];
	/* Demolished, and being freed in slices. */
	TAILQ_HEAD(, tt_volume) remains;
	struct tt_pool versions;
	struct tt_pool signposts;
	struct tt_bulk bulk;
	struct tt_piece bulk_pieces[TT_MAX_PIECES];

	/* Sums over the volumes. */
	uint32_t volume_count;
	/* Pins, sizes and boundaries of attributes. */
	uint32_t detail_count;
	uint64_t written_pages;
	uint64_t most_written_pages;
	uint64_t promised;
	uint64_t promised_table_bytes;
	uint64_t change_count;
	/* Those of them that are the guard's. */
	uint64_t guard_count;
	uint64_t page_table_bytes;

	/* The store time of this poll, and the seq for the next change. */
	uint64_t now;
	uint64_t next_seq;
	/* From the end of the load; and once background work that can be left, is. */
	bool serving;
	bool closing;

	struct tt_timekeeper timekeeper;
	struct tt_retention retention;
	struct tt_chores chores;
	struct tt_capacity capacity;
	struct tt_writer writer;
	struct tt_writes_in_flight writes_in_flight;
	struct tt_tasks tasks;
	struct tt_image image;
	struct tt_packer packer;
	struct tt_overhead overhead;
	struct tt_sanitizer sanitizer;
	struct tt_sentry sentry;
	struct tt_damage_watch damage_watch;
	struct tt_guest_desk guest_desk;

	/* Reads of the past, and live reads that met a change. */
	struct tt_port port;
	struct tt_io_queue reads;
	/* Live reads that wait for a change to be applied. They are tried again at each poll. */
	struct tt_io_queue blocked_reads;
};

/* Runs everything once. True if there was work. */
bool tt_history_poll(struct tt_history *history);

/* On the owner thread: takes a request that a port passed on. */
void tt_history_submit(struct tt_history *history, struct tt_io *io);

/* Tells the parts that do not look at the policy themselves. */
void tt_history_follow_policy(struct tt_history *history);

static inline struct tt_history *
tt_history_of(struct tt_store *store)
{
	return SPDK_CONTAINEROF(store, struct tt_history, store);
}

static inline struct tt_version *
tt_version(const struct tt_history *history, uint32_t id)
{
	return tt_table_at(&history->versions.nodes, id);
}

#endif
