/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/mender.h"

#include "history/history.h"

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
must_erase(const struct tt_history *history)
{
	const struct tt_contents *contents = &history->store.contents;

	return history->sanitizer.purge == TT_PURGE_MENDING ||
	       (tt_sanitizer_is_on(history) && contents->holed_packs + contents->orphans > 0);
}

void
tt_mender_check_room(struct tt_history *history)
{
	struct tt_mender *mender = &history->packer.mender;
	bool was_cramped = mender->is_cramped;

	mender->is_cramped = must_erase(history) && !tt_capacity_may_repack(history);
	if (mender->is_cramped && !was_cramped) {
		tt_log(history->store.env, SPDK_LOG_ERROR,
		       "expired deltas cannot be erased, because the store has no room to rewrite their packs. Grow the base, delete snapshots, or lower min_retention_sec");
	}
}

/* Whether anything needs mending, and there is room to do it. */
static bool
has_work(const struct tt_history *history)
{
	const struct tt_contents *contents = &history->store.contents;

	return (contents->present_packed > 0 && tt_capacity_unpacking_excess(history) == 0) ||
	       ((contents->orphans > 0 || compacts(contents) || must_erase(history)) &&
		tt_capacity_may_repack(history));
}

bool
tt_mender_is_due(const struct tt_history *history)
{
	const struct tt_mender *mender = &history->packer.mender;

	if (mender->cursor != 0) {
		return history->now >= mender->next_batch;
	}
	return history->now >= mender->next_pass && has_work(history);
}

static void
consider(const struct tt_history *history, struct tt_jobs *jobs, uint32_t id, bool may_unpack)
{
	const struct tt_contents *contents = &history->store.contents;
	const struct tt_content *entry = tt_content(contents, id);
	union tt_standing pack = tt_standing(contents, entry->pack);
	struct tt_job job = {.content = id, .reference = entry->reference};

	if (may_unpack && tt_standing(contents, id).present != 0) {
		tt_jobs_add(jobs, (struct tt_job){.content = id, .unpacks = true});
		return;
	}
	while (job.reference != TT_ZERO_CONTENT &&
	       tt_standing_is_orphan(tt_standing(contents, job.reference))) {
		job.reference = tt_content_reference(contents, job.reference);
	}
	if (job.reference != entry->reference || tt_standing_is_sparse(pack) ||
	    (tt_standing_is_holed(pack) && tt_sanitizer_is_on(history))) {
		tt_jobs_add(jobs, job);
	}
}

/* An orphan goes once its dependants are mended. But a purge's last pass must empty its pack. */
static bool
may_wait(const struct tt_history *history, uint32_t id)
{
	const struct tt_contents *contents = &history->store.contents;

	return tt_standing_is_orphan(tt_standing(contents, id)) &&
	       !(history->sanitizer.purge == TT_PURGE_MENDING &&
		 history->packer.mender.whole_passes > 0 &&
		 tt_standing_is_holed(tt_standing(contents, tt_content(contents, id)->pack)));
}

uint32_t
tt_mender_list(struct tt_history *history, struct tt_jobs *jobs)
{
	struct tt_mender *mender = &history->packer.mender;
	const struct tt_contents *contents = &history->store.contents;
	uint64_t end = tt_capacity_may_repack(history) ? contents->highest : 0;
	bool may_unpack = tt_capacity_unpacking_excess(history) == 0;

	if (mender->cursor == 0) {
		mender->cursor = 1;
		mender->flawed = false;
		mender->refusals = contents->refusals;
	}
	mender->flawed |= end < contents->highest;
	for (uint32_t work = 0; work < history->store.env->slice * SCAN_SPEED &&
				mender->cursor <= end && !tt_jobs_are_nearly_full(jobs);
	     mender->cursor++, work++) {
		union tt_standing standing = tt_standing(contents, mender->cursor);

		if (standing.form == TT_PACKED && !may_wait(history, mender->cursor)) {
			consider(history, jobs, mender->cursor, may_unpack);
			work += SCAN_SPEED;
		}
	}
	mender->next_batch = history->now + tt_policy_background_time(
						    &history->policy,
						    (uint64_t)jobs->count << history->page_shift);
	mender->cursor = mender->cursor > end ? 0 : mender->cursor;
	return mender->cursor != 0 ? history->store.env->slice : 0;
}

static uint64_t
rest(const struct tt_history *history)
{
	const uint64_t *policy = history->policy.values;
	uint64_t time = history->store.contents.highest / CONTENTS_PER_RESTING_MICROSECOND;

	time += policy[TT_SANITIZE] == TT_SANITIZE_IMMEDIATE ||
				history->sanitizer.purge != TT_PURGE_NONE ?
			HASTY_REST :
			REST;
	return tt_sanitizer_is_on(history) ?
		       spdk_min(time, policy[TT_SANITIZE_DEADLINE_SEC] * TT_SEC / DEADLINE_SHARE) :
		       time;
}

void
tt_mender_settle(struct tt_history *history, bool done)
{
	struct tt_mender *mender = &history->packer.mender;

	mender->flawed |= !done || mender->refusals != history->store.contents.refusals;
	if (mender->cursor == 0) {
		mender->whole_passes += !mender->flawed;
		mender->next_pass = history->now + rest(history);
	}
}
