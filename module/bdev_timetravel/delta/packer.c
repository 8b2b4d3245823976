/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/packer.h"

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
is_left_alone(const struct tt_packer *packer)
{
	return packer->history->now - packer->io->idle.last_request >= LEFT_ALONE;
}

static bool
is_urgent(const struct tt_packer *packer)
{
	return tt_capacity_space_excess(packer->space) > 0 &&
	       !tt_retention_can_reclaim(packer->space);
}

static bool
is_affordable(const struct tt_packer *packer)
{
	return packer->overhead.credit > 0 && (tt_cleaner_is_needed(&packer->history->store) ||
					       tt_capacity_space_excess(packer->space) > 0);
}

static bool
may_pack(const struct tt_packer *packer)
{
	return packer->space->policy.values[TT_DELTA] &&
	       (tt_idle_is_now(&packer->io->idle, packer->history->now) || is_affordable(packer) ||
		is_urgent(packer));
}

static bool
is_thorough(const struct tt_packer *packer)
{
	return is_left_alone(packer) || is_urgent(packer);
}

static bool
may_be_short(const struct tt_packer *packer)
{
	return is_urgent(packer) ||
	       (is_left_alone(packer) &&
		packer->short_debt < packer->io->writer.host_pages +
					     (uint64_t)SHORT_BATCHES_SAVED * SHORT_BATCH_PAGES);
}

/* Packing one version gains nothing, so it waits for the next change. */
static bool
is_spent(const struct tt_packer *packer)
{
	return packer->short_at_seq == packer->history->seq && packer->was_lone;
}

static bool
will_free(const struct tt_packer *packer)
{
	return packer->space->policy.values[TT_DELTA] && !packer->is_stuck &&
	       !packer->history->store.failed &&
	       ((packer->has_backlog && !is_spent(packer)) || packer->stage != TT_PACKER_RESTING);
}

static bool
look(struct tt_packer *packer)
{
	struct tt_history *history = packer->history;

	if (history->now < packer->next_look ||
	    tt_is_paused(&history->store.pauses, TT_WORK_BACKGROUND) || history->store.failed) {
		return false;
	}
	packer->next_look = history->now + TT_IDLE_GRAIN;
	tt_repacker_check_room(packer);
	packer->has_backlog = tt_backlog_any(packer, is_thorough(packer));
	/* The two take turns. */
	if (packer->has_backlog && (packer->repacks || !tt_repacker_is_due(packer)) &&
	    may_pack(packer) && !is_spent(packer) &&
	    (packer->short_at_seq != history->seq || may_be_short(packer))) {
		packer->repacks = false;
	} else if (tt_repacker_is_due(packer)) {
		packer->repacks = true;
	} else {
		return false;
	}
	packer->stage = TT_PACKER_LISTING;
	packer->needs_idle = !packer->repacks && tt_idle_is_now(&packer->io->idle, history->now);
	packer->work = 0;
	packer->jobs.bins.stream = packer->repacks ? TT_STREAM_PAST : TT_STREAM_PACKED;
	tt_contents_watch(&history->store.contents, true);
	return true;
}

static void
end_batch(struct tt_packer *packer, bool done)
{
	if (packer->repacks) {
		tt_repacker_settle(packer, done && packer->jobs.unreadable == 0);
	} else {
		tt_backlog_settle(packer, done);
	}
	packer->jobs.unreadable = 0;
	tt_contents_watch(&packer->history->store.contents, false);
	packer->stage = TT_PACKER_RESTING;
	if (done) {
		packer->next_look = 0;
		packer->is_stuck = false;
	}
}

/* False if the list is too short to be worth a write. */
static bool
is_worth_doing(struct tt_packer *packer)
{
	uint32_t count = packer->jobs.count;

	if (packer->repacks || count >= MIN_JOBS || packer->work >= MAX_LISTING_WORK) {
		return true;
	}
	if (count > 1 && may_be_short(packer)) {
		packer->short_debt = spdk_max(packer->short_debt, packer->io->writer.host_pages) +
				     SHORT_BATCH_PAGES;
		return true;
	}
	packer->short_at_seq = packer->history->seq;
	packer->was_lone = count == 1 && is_thorough(packer);
	return false;
}

static void
list(struct tt_packer *packer)
{
	struct tt_jobs *jobs = &packer->jobs;
	uint32_t work = packer->repacks ? tt_repacker_list(packer, jobs) :
					  tt_backlog_list(packer, jobs, is_thorough(packer));

	packer->work += work;
	packer->last_progress = packer->history->now;
	if (jobs->count == 0) {
		end_batch(packer, true);
	} else if (work == 0 || tt_jobs_are_nearly_full(jobs) || packer->work >= MAX_LISTING_WORK) {
		packer->stage = is_worth_doing(packer) ? TT_PACKER_WORKING : TT_PACKER_DROPPING;
	}
}

/* The backlog is gone through only once, so a passing fault would leave it all unpacked. */
static void
finish_batch(struct tt_packer *packer, uint32_t count)
{
	packer->outages = packer->jobs.unreadable > count / 2 ? packer->outages + 1 : 0;
	if (packer->outages == 0 || packer->outages > OUTAGE_TRIES) {
		end_batch(packer, true);
	} else {
		end_batch(packer, false);
		packer->next_look = packer->history->now + OUTAGE_PAUSE;
	}
}

static bool
work(struct tt_packer *packer)
{
	struct tt_history *history = packer->history;
	uint32_t count = packer->jobs.count;

	if (tt_jobs_poll(&packer->jobs, &history->store)) {
		packer->last_progress = history->now;
		if (packer->jobs.count == 0) {
			finish_batch(packer, count);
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
must_stop(const struct tt_packer *packer)
{
	return tt_is_paused(&packer->history->store.pauses, TT_WORK_BACKGROUND) ||
	       packer->history->store.failed || (packer->needs_idle && !may_pack(packer));
}

static bool
advance(struct tt_packer *packer)
{
	if (packer->stage != TT_PACKER_RESTING && must_stop(packer)) {
		packer->stage = TT_PACKER_DROPPING;
	}
	switch (packer->stage) {
	case TT_PACKER_RESTING:
		return look(packer);
	case TT_PACKER_LISTING:
		list(packer);
		return true;
	case TT_PACKER_WORKING:
		return work(packer);
	default:
		if (!tt_jobs_drop(&packer->jobs)) {
			return false;
		}
		end_batch(packer, false);
		return true;
	}
}

/*
 * One pass encodes the dependants of what was purged again, and one rewrites the packs that this
 * leaves.
 */
static void
follow_purge(struct tt_packer *packer)
{
	const struct tt_contents *contents = &packer->history->store.contents;

	if (packer->space->erasure == TT_ERASURE_REPACKING &&
	    ((contents->orphans + contents->holed_packs == 0 &&
	      packer->stage == TT_PACKER_RESTING) ||
	     packer->repacker.whole_passes >= 2)) {
		packer->space->erasure = TT_ERASURE_REPACKED;
	}
}

static bool
poll_packer(void *state)
{
	struct tt_packer *packer = state;
	bool progress = advance(packer);

	follow_purge(packer);
	tt_overhead_poll(packer);
	return progress;
}

uint64_t
tt_packer_unpacking_excess(const struct tt_packer *packer)
{
	uint64_t pages = spdk_min(packer->history->store.contents.present_packed, TT_MAX_JOBS);

	return pages == 0 ? 0 : tt_capacity_excess_with(packer->space, pages);
}

static void
add_offer(const void *state, struct tt_offer *offer)
{
	const struct tt_packer *packer = state;

	offer->will_compress = will_free(packer);
	offer->will_compress_cheaply = offer->will_compress && packer->overhead.credit > 0 &&
				       packer->short_at_seq != packer->history->seq;
	offer->wants_expired =
		spdk_max(tt_overhead_excess(packer), tt_packer_unpacking_excess(packer));
}

static void
on_event(void *state, const struct tt_event *event)
{
	struct tt_packer *packer = state;

	if (event->kind == TT_EVENT_VOLUME_ADDED) {
		packer->backlogs[event->volume->id] = (struct tt_backlog){0};
	} else if (event->kind == TT_EVENT_PURGED) {
		tt_repacker_hurry(&packer->repacker);
	} else if (event->kind == TT_EVENT_POLICY_CHANGED) {
		packer->overhead.page_target = 0;
		packer->repacker.next_pass = 0;
	}
}

static int
init(void *state, struct tt_tasks *tasks)
{
	struct tt_packer *packer = state;

	packer->history = tasks->history;
	packer->space = tasks->space;
	packer->io = tasks->io;
	return tt_jobs_init(&packer->jobs, &tasks->history->store);
}

static bool
is_drained(const void *state)
{
	return ((const struct tt_packer *)state)->stage == TT_PACKER_RESTING;
}

static void
fini(void *state)
{
	struct tt_packer *packer = state;

	tt_jobs_fini(&packer->jobs, &packer->history->store);
}

const struct tt_plugin g_tt_delta_plugin = {
	.init = init,
	.poll = poll_packer,
	.is_drained = is_drained,
	.fini = fini,
	.offer = add_offer,
	.on_event = on_event,
};
