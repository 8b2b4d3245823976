/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/packer.h"

/* A pass rests this long, and longer in a large store, so that it takes little of the core. */
#define REST TT_SEC
#define HASTY_REST (20 * TT_MSEC)
/* An expired reference takes two passes and a scrub to go. */
#define DEADLINE_SHARE 8U
#define CONTENTS_PER_RESTING_MICROSECOND 4U
/* Sparse packs are emptied once they are this share of all. The oldest always is one. */
#define SPARSE_SHARE 16U
#define MIN_SPARSE 4U
/* Entries stepped over in the time of one random memory access. */
#define SCAN_SPEED 8U

static bool
compacts(const struct tt_contents *contents)
{
	return contents->sparse_packs >= MIN_SPARSE + contents->packs / SPARSE_SHARE;
}

static bool
must_erase(const struct tt_packer *packer)
{
	const struct tt_contents *contents = &packer->history->store.contents;

	return packer->space->erasure == TT_ERASURE_REPACKING ||
	       (tt_space_erases(packer->space) && contents->holed_packs + contents->orphans > 0);
}

void
tt_repacker_check_room(struct tt_packer *packer)
{
	struct tt_repacker *repacker = &packer->repacker;
	bool was_cramped = repacker->is_cramped;

	repacker->is_cramped = must_erase(packer) && !tt_capacity_may_repack(packer->space);
	if (repacker->is_cramped && !was_cramped) {
		tt_log(packer->history->store.env, SPDK_LOG_ERROR,
		       "expired deltas cannot be erased, because the store has no room to rewrite their packs. Grow the base, delete snapshots, or lower min_retention_sec");
	}
}

/* Whether anything needs repacking, and there is room to do it. */
static bool
has_work(const struct tt_packer *packer)
{
	const struct tt_contents *contents = &packer->history->store.contents;

	return (contents->present_packed > 0 && tt_packer_unpacking_excess(packer) == 0) ||
	       ((contents->orphans > 0 || compacts(contents) || must_erase(packer)) &&
		tt_capacity_may_repack(packer->space));
}

bool
tt_repacker_is_due(const struct tt_packer *packer)
{
	const struct tt_repacker *repacker = &packer->repacker;

	if (repacker->cursor != 0) {
		return packer->history->now >= repacker->next_batch;
	}
	return packer->history->now >= repacker->next_pass && has_work(packer);
}

static void
consider(const struct tt_packer *packer, struct tt_jobs *jobs, uint32_t id, bool may_unpack)
{
	const struct tt_contents *contents = &packer->history->store.contents;
	const struct tt_content *entry = tt_content(contents, id);
	union tt_refcounts pack = tt_refcounts(contents, entry->pack);
	struct tt_job job = {.content = id, .reference = entry->reference};

	if (may_unpack && tt_refcounts(contents, id).present != 0) {
		tt_jobs_add(jobs, (struct tt_job){.content = id, .unpacks = true});
		return;
	}
	while (job.reference != TT_ZERO_CONTENT &&
	       tt_is_orphan(tt_refcounts(contents, job.reference))) {
		job.reference = tt_content_reference(contents, job.reference);
	}
	if (job.reference != entry->reference || tt_is_sparse_pack(pack) ||
	    (tt_is_holed_pack(pack) && tt_space_erases(packer->space))) {
		tt_jobs_add(jobs, job);
	}
}

/* An orphan goes once its dependants are repacked. But a purge's last pass must empty its pack. */
static bool
may_wait(const struct tt_packer *packer, uint32_t id)
{
	const struct tt_contents *contents = &packer->history->store.contents;

	return tt_is_orphan(tt_refcounts(contents, id)) &&
	       !(packer->space->erasure == TT_ERASURE_REPACKING &&
		 packer->repacker.whole_passes > 0 &&
		 tt_is_holed_pack(tt_refcounts(contents, tt_content(contents, id)->pack)));
}

uint32_t
tt_repacker_list(struct tt_packer *packer, struct tt_jobs *jobs)
{
	struct tt_history *history = packer->history;
	struct tt_repacker *repacker = &packer->repacker;
	const struct tt_contents *contents = &history->store.contents;
	uint64_t end = tt_capacity_may_repack(packer->space) ? contents->highest : 0;
	bool may_unpack = tt_packer_unpacking_excess(packer) == 0;

	if (repacker->cursor == 0) {
		repacker->cursor = 1;
		repacker->flawed = false;
		repacker->refusals = contents->refusals;
	}
	repacker->flawed |= end < contents->highest;
	for (uint32_t work = 0; work < history->store.env->slice * SCAN_SPEED &&
				repacker->cursor <= end && !tt_jobs_are_nearly_full(jobs);
	     repacker->cursor++, work++) {
		union tt_refcounts counts = tt_refcounts(contents, repacker->cursor);

		if (counts.form == TT_PACKED && !may_wait(packer, repacker->cursor)) {
			consider(packer, jobs, repacker->cursor, may_unpack);
			work += SCAN_SPEED;
		}
	}
	repacker->next_batch = history->now + tt_policy_background_time(
						      &packer->space->policy,
						      (uint64_t)jobs->count << history->page_shift);
	repacker->cursor = repacker->cursor > end ? 0 : repacker->cursor;
	return repacker->cursor != 0 ? history->store.env->slice : 0;
}

static uint64_t
rest(const struct tt_packer *packer)
{
	const uint64_t *policy = packer->space->policy.values;
	uint64_t time = packer->history->store.contents.highest / CONTENTS_PER_RESTING_MICROSECOND;

	time += policy[TT_SANITIZE] == TT_SANITIZE_IMMEDIATE ||
				packer->space->erasure != TT_ERASURE_NONE ?
			HASTY_REST :
			REST;
	return tt_space_erases(packer->space) ?
		       spdk_min(time, policy[TT_SANITIZE_DEADLINE_SEC] * TT_SEC / DEADLINE_SHARE) :
		       time;
}

void
tt_repacker_settle(struct tt_packer *packer, bool done)
{
	struct tt_repacker *repacker = &packer->repacker;

	repacker->flawed |= !done || repacker->refusals != packer->history->store.contents.refusals;
	if (repacker->cursor == 0) {
		repacker->whole_passes += !repacker->flawed;
		repacker->next_pass = packer->history->now + rest(packer);
	}
}
