/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

/* Fewer jobs than this leave most of a pack empty, and cost a write for little. */
#define MIN_JOBS 64U
#define MAX_LISTING_WORK 65536U
/* A short batch is allowed for so many guest pages, and this many can be saved up. */
#define SHORT_BATCH_PAGES 256U
#define SHORT_BATCHES_SAVED 8U
#define LEFT_ALONE TT_SEC
/* A batch that cannot be written lets go of its ids after this. */
#define PATIENCE (200 * TT_MSEC)
/* A batch that is mostly unreadable is tried again, for about as long as the lease bears that. */
#define OUTAGE_PAUSE (500 * TT_MSEC)
#define OUTAGE_TRIES 16U

static bool
is_left_alone(const struct tt_history *history)
{
	return history->now - history->packer.idle.last_request >= LEFT_ALONE;
}

static bool
is_urgent(const struct tt_history *history)
{
	return tt_capacity_space_excess(history) > 0 && !tt_retention_can_reclaim(history);
}

static bool
is_affordable(const struct tt_history *history)
{
	return history->overhead.credit > 0 &&
	       (tt_cleaner_is_needed(&history->store) || tt_capacity_space_excess(history) > 0);
}

static bool
may_pack(const struct tt_history *history)
{
	return history->policy.values[TT_DELTA] &&
	       (tt_idle_is_now(&history->packer.idle, history->now) || is_affordable(history) ||
		is_urgent(history));
}

static bool
is_thorough(const struct tt_history *history)
{
	return is_left_alone(history) || is_urgent(history);
}

static bool
may_be_short(const struct tt_history *history)
{
	return is_urgent(history) ||
	       (is_left_alone(history) &&
		history->packer.short_debt <
			history->writer.host_pages +
				(uint64_t)SHORT_BATCHES_SAVED * SHORT_BATCH_PAGES);
}

/* Packing one version gains nothing, so it waits for the next change. */
static bool
is_spent(const struct tt_history *history)
{
	return history->packer.short_at_seq == history->seq && history->packer.was_lone;
}

bool
tt_packer_will_free(const struct tt_history *history)
{
	const struct tt_packer *packer = &history->packer;

	return history->policy.values[TT_DELTA] && !packer->is_stuck && !history->store.failed &&
	       ((packer->has_backlog && !is_spent(history)) || packer->stage != TT_PACKER_RESTING);
}

bool
tt_packer_will_free_cheaply(const struct tt_history *history)
{
	return history->overhead.credit > 0 && history->packer.short_at_seq != history->seq &&
	       tt_packer_will_free(history);
}

static bool
look(struct tt_history *history)
{
	struct tt_packer *packer = &history->packer;

	if (history->now < packer->next_look || history->closing || history->store.failed) {
		return false;
	}
	packer->next_look = history->now + TT_IDLE_GRAIN;
	tt_mender_check_room(history);
	packer->has_backlog = tt_backlog_any(history, is_thorough(history));
	/* The two take turns. */
	if (packer->has_backlog && (packer->mends || !tt_mender_is_due(history)) &&
	    may_pack(history) && !is_spent(history) &&
	    (packer->short_at_seq != history->seq || may_be_short(history))) {
		packer->mends = false;
	} else if (tt_mender_is_due(history)) {
		packer->mends = true;
	} else {
		return false;
	}
	packer->stage = TT_PACKER_LISTING;
	packer->needs_idle = !packer->mends && tt_idle_is_now(&packer->idle, history->now);
	packer->work = 0;
	packer->jobs.bins.stream = packer->mends ? TT_STREAM_PAST : TT_STREAM_PACKED;
	tt_contents_watch(&history->store.contents, true);
	return true;
}

static void
end_batch(struct tt_history *history, bool done)
{
	struct tt_packer *packer = &history->packer;

	if (packer->mends) {
		tt_mender_settle(history, done && packer->jobs.unreadable == 0);
	} else {
		tt_backlog_settle(history, done);
	}
	packer->jobs.unreadable = 0;
	tt_contents_watch(&history->store.contents, false);
	packer->stage = TT_PACKER_RESTING;
	if (done) {
		packer->next_look = 0;
		packer->is_stuck = false;
	}
}

/* False if the list is too short to be worth a write. */
static bool
is_worth_doing(struct tt_history *history)
{
	struct tt_packer *packer = &history->packer;
	uint32_t count = packer->jobs.count;

	if (packer->mends || count >= MIN_JOBS || packer->work >= MAX_LISTING_WORK) {
		return true;
	}
	if (count > 1 && may_be_short(history)) {
		packer->short_debt = spdk_max(packer->short_debt, history->writer.host_pages) +
				     SHORT_BATCH_PAGES;
		return true;
	}
	packer->short_at_seq = history->seq;
	packer->was_lone = count == 1 && is_thorough(history);
	return false;
}

static void
list(struct tt_history *history)
{
	struct tt_packer *packer = &history->packer;
	struct tt_jobs *jobs = &packer->jobs;
	uint32_t work = packer->mends ? tt_mender_list(history, jobs) :
					tt_backlog_list(history, jobs, is_thorough(history));

	packer->work += work;
	packer->last_progress = history->now;
	if (jobs->count == 0) {
		end_batch(history, true);
	} else if (work == 0 || tt_jobs_are_nearly_full(jobs) || packer->work >= MAX_LISTING_WORK) {
		packer->stage = is_worth_doing(history) ? TT_PACKER_WORKING : TT_PACKER_DROPPING;
	}
}

/* The backlog is gone through only once, so a passing fault would leave it all unpacked. */
static void
finish_batch(struct tt_history *history, uint32_t count)
{
	struct tt_packer *packer = &history->packer;

	packer->outages = packer->jobs.unreadable > count / 2 ? packer->outages + 1 : 0;
	if (packer->outages == 0 || packer->outages > OUTAGE_TRIES) {
		end_batch(history, true);
	} else {
		end_batch(history, false);
		packer->next_look = history->now + OUTAGE_PAUSE;
	}
}

static bool
work(struct tt_history *history)
{
	struct tt_packer *packer = &history->packer;
	uint32_t count = packer->jobs.count;

	if (tt_jobs_poll(&packer->jobs, &history->store)) {
		packer->last_progress = history->now;
		if (packer->jobs.count == 0) {
			finish_batch(history, count);
		}
		return true;
	}
	if (history->now - packer->last_progress > PATIENCE && packer->jobs.writing &&
	    tt_segments_spare(&history->store) <= 0) {
		packer->is_stuck = true;
		packer->stage = TT_PACKER_DROPPING;
	}
	return false;
}

/* A batch that the budget began is finished, or a small budget would never get anywhere. */
static bool
must_stop(const struct tt_history *history)
{
	const struct tt_packer *packer = &history->packer;

	return history->closing || history->store.failed ||
	       (packer->needs_idle && !may_pack(history));
}

bool
tt_packer_poll(struct tt_history *history)
{
	struct tt_packer *packer = &history->packer;

	tt_idle_update(&packer->idle, history->now, !TAILQ_EMPTY(&history->writer.claims));
	if (packer->stage != TT_PACKER_RESTING && must_stop(history)) {
		packer->stage = TT_PACKER_DROPPING;
	}
	switch (packer->stage) {
	case TT_PACKER_RESTING:
		return look(history);
	case TT_PACKER_LISTING:
		list(history);
		return true;
	case TT_PACKER_WORKING:
		return work(history);
	default:
		if (!tt_jobs_drop(&packer->jobs)) {
			return false;
		}
		end_batch(history, false);
		return true;
	}
}
