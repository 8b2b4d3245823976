/* SPDX-License-Identifier: BSD-3-Clause */

#include "dedup/comparer.h"

#include "index/history.h"

/* Of each side. A guest's request would queue on the base behind a longer read. */
#define SIZE_BESIDE_GUESTS (32 * TT_KIB)

enum {
	DUPLICATES,
	ORIGINALS
};

static void
fetched(struct tt_fetch *fetch, int status)
{
	SPDK_CONTAINEROF(fetch, struct tt_compared_side, fetch)->status = status;
}

int
tt_comparer_init(struct tt_comparer *comparer, struct tt_history *history)
{
	struct tt_env *env = history->store.env;

	comparer->history = history;
	for (struct tt_compared_side *side = comparer->sides; side < comparer->sides + TT_SIDES;
	     side++) {
		side->fetch.store = &history->store;
		side->fetch.done = fetched;
		side->buffer = env->alloc_buffer(env, TT_MAX_IO_SIZE);
		if (side->buffer == NULL) {
			return -ENOMEM;
		}
	}
	return 0;
}

void
tt_comparer_fini(struct tt_comparer *comparer)
{
	for (uint32_t i = 0; comparer->history != NULL && i < TT_SIDES; i++) {
		struct tt_env *env = comparer->history->store.env;

		env->free_buffer(env, comparer->sides[i].buffer);
	}
	memset(comparer, 0, sizeof(*comparer));
}

static uint8_t *
page_of(const struct tt_comparer *comparer, uint32_t side, uint32_t index)
{
	return comparer->sides[side].buffer + ((size_t)index << comparer->history->page_shift);
}

void
tt_comparer_begin(struct tt_comparer *comparer, struct tt_matches *matches)
{
	comparer->all = matches;
	comparer->next = 0;
}

void
tt_comparer_read(struct tt_comparer *comparer)
{
	struct tt_history *history = comparer->history;
	uint64_t size = history->store.guests_go_first ? SIZE_BESIDE_GUESTS : TT_MAX_IO_SIZE;

	comparer->first = comparer->next;
	for (comparer->count = 0; comparer->next < comparer->all->count &&
				  (uint64_t)comparer->count << history->page_shift < size;
	     comparer->next++) {
		struct tt_match *match = &comparer->all->list[comparer->next];
		const uint64_t ids[TT_SIDES] = {match->duplicate, match->original};

		/* The page of a content that has gone may hold anything, and would seem damaged. */
		if (tt_content_location(&history->store.contents, match->duplicate) == 0 ||
		    tt_content_location(&history->store.contents, match->original) == 0) {
			continue;
		}
		for (uint32_t side = 0; side < TT_SIDES; side++) {
			tt_fetch_add(&comparer->sides[side].fetch, ids[side], match->crc,
				     page_of(comparer, side, comparer->count));
		}
		comparer->matches[comparer->count++] = match;
	}
	for (uint32_t side = 0; side < TT_SIDES; side++) {
		comparer->sides[side].status = -EINPROGRESS;
		tt_fetch_start(&comparer->sides[side].fetch, &history->store.media);
	}
}

static bool
was_read(const struct tt_compared_side *side, uint32_t index)
{
	return side->status != -EAGAIN && side->fetch.pages[index].status == 0;
}

/* A read of neighbours fails as a whole, so it does not say which of them are bad. */
static bool
plan_retry(struct tt_comparer *comparer)
{
	bool retries = false;

	for (uint32_t i = 0; i < TT_SIDES; i++) {
		const struct tt_compared_side *side = &comparer->sides[i];

		retries |= comparer->count > 1 && side->status != 0 && !side->fetch.one_by_one;
	}
	for (uint32_t i = 0; i < TT_SIDES; i++) {
		comparer->sides[i].fetch.one_by_one = retries;
	}
	return retries;
}

void
tt_comparer_judge(struct tt_comparer *comparer, struct tt_originals *originals,
		  struct tt_dedup_report *report)
{
	if (plan_retry(comparer)) {
		comparer->next = comparer->first;
		comparer->count = 0;
	}
	for (uint32_t i = 0; i < comparer->count; i++) {
		struct tt_match *match = comparer->matches[i];

		if (!was_read(&comparer->sides[DUPLICATES], i)) {
			report->unreadable++;
		} else if (!was_read(&comparer->sides[ORIGINALS], i)) {
			report->unreadable++;
			tt_originals_set(originals, match->crc, match->duplicate);
		} else {
			match->is_equal = memcmp(page_of(comparer, DUPLICATES, i),
						 page_of(comparer, ORIGINALS, i),
						 comparer->history->page_size) == 0;
			report->collisions += !match->is_equal;
		}
	}
	comparer->count = 0;
}
