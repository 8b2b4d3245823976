/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/history.h"

/* Scrubbing takes time too, so what has used up this share of its deadline is overdue. */
#define DEADLINE_SHARE 3U
#define LOOK_PERIOD TT_MSEC
/* After a round that got nowhere. */
#define PAUSE (50 * TT_MSEC)
/* One re-encodes the dependants of what was purged, and one rewrites the packs that this leaves. */
#define PURGE_PASSES 2U

int
tt_sanitizer_init(struct tt_history *history)
{
	int rc = tt_scrubber_init(&history->sanitizer.scrubber, &history->store);

	return rc != 0 ? rc : tt_inspector_init(&history->sanitizer.inspector, &history->store);
}

void
tt_sanitizer_fini(struct tt_history *history)
{
	tt_scrubber_fini(&history->sanitizer.scrubber, &history->store);
	tt_inspector_fini(&history->sanitizer.inspector, &history->store);
}

bool
tt_sanitizer_in_flight(const struct tt_sanitizer *sanitizer)
{
	return tt_scrubber_in_flight(&sanitizer->scrubber) ||
	       tt_inspector_in_flight(&sanitizer->inspector);
}

bool
tt_sanitizer_is_on(const struct tt_history *history)
{
	return history->policy.values[TT_SANITIZE] != TT_SANITIZE_OFF ||
	       history->sanitizer.purge != TT_PURGE_NONE;
}

void
tt_sanitizer_note_purge(struct tt_history *history)
{
	history->sanitizer.purge = TT_PURGE_MENDING;
	tt_mender_hurry(&history->packer.mender);
}

uint64_t
tt_sanitizer_pending_pages(const struct tt_history *history)
{
	const struct tt_sanitizer *sanitizer = &history->sanitizer;
	const struct tt_store *store = &history->store;
	uint64_t pages =
		store->residue.unsafe_pages + store->contents.holed_packs +
		store->contents.orphans +
		(uint64_t)store->residue.doubted_segments * store->segments.pages_each +
		(sanitizer->scrubber.stage != TT_ROUND_NONE ? sanitizer->scrubber.pages : 0);
	bool is_coming = sanitizer->purge != TT_PURGE_NONE || tt_retention_is_reclaiming(history);

	return tt_sanitizer_is_on(history) ? spdk_max(pages, (uint64_t)is_coming) : 0;
}

struct tt_scrub_counts
tt_sanitizer_counts(const struct tt_history *history)
{
	struct tt_scrub_counts total = {0};

	for (uint32_t i = 0; i < history->store.super.geometry.channels; i++) {
		const struct tt_scrub_counts *counts = &history->store.segments.channels[i].scrubs;

		total.pages += counts->pages;
		total.moves += counts->moves;
		total.unsafe_time += counts->unsafe_time;
		total.worst_unsafe_time =
			spdk_max(total.worst_unsafe_time, counts->worst_unsafe_time);
	}
	return total;
}

static bool
any_unsafe_before(const struct tt_store *store, uint64_t time)
{
	for (uint32_t i = 0; i < store->super.geometry.channels; i++) {
		const struct tt_segment *oldest = TAILQ_FIRST(&store->segments.channels[i].unsafe);

		if (oldest != NULL && oldest->unsafe_since < time) {
			return true;
		}
	}
	return false;
}

static void
logged(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_sanitizer, commit)->logging = false;
}

/* Between rounds. Its end is logged only when no task runs, which might be the next purge. */
static void
follow_purge(struct tt_history *history)
{
	struct tt_sanitizer *sanitizer = &history->sanitizer;
	struct tt_store *store = &history->store;

	if (sanitizer->purge == TT_PURGE_MENDING && store->residue.doubted_segments == 0 &&
	    ((store->contents.orphans + store->contents.holed_packs == 0 &&
	      history->packer.stage == TT_PACKER_RESTING) ||
	     history->packer.mender.whole_passes >= PURGE_PASSES)) {
		sanitizer->purge = TT_PURGE_SCRUBBING;
		sanitizer->purge_cut = store->now + 1;
	}
	if (sanitizer->purge == TT_PURGE_SCRUBBING &&
	    !any_unsafe_before(store, sanitizer->purge_cut) &&
	    history->tasks.stage != TT_TASKS_RUNNING && !sanitizer->logging) {
		sanitizer->commit = (struct tt_commit){.type = TT_RECORD_SCRUBBED, .done = logged};
		sanitizer->logging = tt_record_try_append(history, &sanitizer->commit);
	}
}

static void
move_cut(struct tt_history *history, enum tt_sanitize policy)
{
	struct tt_sanitizer *sanitizer = &history->sanitizer;
	uint64_t now = history->store.now,
		 deadline = history->policy.values[TT_SANITIZE_DEADLINE_SEC] * TT_SEC;
	uint64_t period =
		__atomic_load_n(&sanitizer->requests, __ATOMIC_RELAXED) / TT_SANITIZE_PERIOD;

	/* What the inspector finds has used up an unknown part of its deadline. */
	if (sanitizer->purge != TT_PURGE_NONE || history->store.residue.doubted_segments > 0 ||
	    sanitizer->inspector.found) {
		sanitizer->scrubber.overdue = now + 1;
		sanitizer->inspector.found = false;
	} else if (any_unsafe_before(&history->store,
				     tt_sub_or_zero(now, deadline / DEADLINE_SHARE))) {
		sanitizer->scrubber.overdue =
			spdk_max(sanitizer->scrubber.overdue, now - deadline / DEADLINE_SHARE / 2);
	}
	if (policy == TT_SANITIZE_IMMEDIATE || period != sanitizer->period) {
		sanitizer->cut = now + 1;
	}
	sanitizer->cut = spdk_max(sanitizer->cut, sanitizer->scrubber.overdue);
	sanitizer->period = period;
}

/* The oldest of each channel in turn, so that the round's requests spread over all of them. */
static bool
scrub_what_is_due(struct tt_sanitizer *sanitizer, struct tt_store *store)
{
	uint32_t channels = store->super.geometry.channels, left = channels;
	struct tt_segment *next[TT_MAX_CHANNELS];

	for (uint32_t i = 0; i < channels; i++) {
		next[i] = TAILQ_FIRST(&store->segments.channels[i].unsafe);
	}
	for (uint32_t looked = 0; left > 0 && looked < TT_ROUND_SEGMENTS;) {
		left = 0;
		for (uint32_t i = 0; i < channels; i++) {
			if (next[i] != NULL && next[i]->unsafe_since < sanitizer->cut) {
				tt_scrubber_add(&sanitizer->scrubber, store, next[i]);
				looked += 1 + (sanitizer->scrubber.unit_pages > 1 ?
						       next[i]->unsafe_pages / 64 :
						       0);
				next[i] = TAILQ_NEXT(next[i], unsafe_link);
				left++;
			}
		}
	}
	sanitizer->scrubber.depth = TT_SCRUB_DEPTH;
	return tt_scrubber_start(&sanitizer->scrubber, 0);
}

static bool
start_round(struct tt_history *history)
{
	struct tt_sanitizer *sanitizer = &history->sanitizer;
	struct tt_store *store = &history->store;
	enum tt_sanitize policy = history->policy.values[TT_SANITIZE];

	if (store->now < sanitizer->next_look) {
		return false;
	}
	sanitizer->next_look =
		store->now + (policy == TT_SANITIZE_IMMEDIATE && store->residue.unsafe_pages == 0 ?
				      0 :
				      LOOK_PERIOD);
	sanitizer->scrubber.unit_pages =
		spdk_min(history->policy.values[TT_SCRUB_UNIT_PAGES], store->segments.pages_each);
	follow_purge(history);
	move_cut(history, policy);
	return scrub_what_is_due(sanitizer, store) ||
	       (policy == TT_SANITIZE_POLLING && tt_polling_visit(history));
}

bool
tt_sanitizer_poll(struct tt_history *history)
{
	struct tt_sanitizer *sanitizer = &history->sanitizer;
	struct tt_store *store = &history->store;
	bool is_on = tt_sanitizer_is_on(history), progress;

	if (history->closing || store->failed) {
		return false;
	}
	progress = is_on && tt_inspector_poll(history);
	if (sanitizer->scrubber.stage == TT_ROUND_NONE) {
		return (is_on && start_round(history)) || progress;
	}
	progress |= tt_scrubber_poll(&sanitizer->scrubber, store);
	if (sanitizer->scrubber.stage == TT_ROUND_NONE) {
		store->segments.avoided_channel = 0;
		sanitizer->next_look = sanitizer->scrubber.pages == 0 ? store->now + PAUSE : 0;
	}
	return progress;
}
