/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/recent.h"

#include "util/codec.h"

/* A skip looks at no more than so many versions, or keys. */
#define SKIPPED_VERSIONS 256U
#define SKIPPED_KEYS 512U

/* Its page is saved twice: in the list, and with its place in the key. */
static uint32_t
saved_size(const struct tt_recent_version *last, const struct tt_row *row)
{
	return 2 * tt_varint_size(tt_step_from(last->page, row->page)) +
	       tt_varint_size(tt_step_from(last->seq, row->seq)) +
	       tt_varint_size(tt_step_from(last->time, row->time)) +
	       tt_varint_size(tt_step_from(last->content, row->content)) +
	       (tt_row_form(row) == TT_RAW ? 4 : tt_varint_size(row->extra)) + 6;
}

void
tt_recent_append(struct tt_recent *recent, const struct tt_row *row)
{
	static const struct tt_recent_version none;
	uint32_t chunk = recent->count / TT_RECENT_CHUNK;

	assert((uint64_t)recent->count >> recent->place_bits == 0);
	recent->saved_bytes += saved_size(
		recent->count > 0 ? tt_recent_at(recent, recent->count - 1) : &none, row);
	if (recent->count % TT_RECENT_CHUNK == 0) {
		recent->chunks = tt_must_grow(recent->chunks, chunk, sizeof(void *));
		recent->chunks[chunk] = tt_must_alloc(TT_HEAP_PIECE);
	}
	*tt_recent_at(recent, recent->count++) = (struct tt_recent_version){
		row->page, row->flags, row->seq, row->time, row->content, row->extra};
}

struct tt_row
tt_recent_row(const struct tt_recent *recent, uint64_t key)
{
	const struct tt_recent_version *version =
		tt_recent_at(recent, tt_recent_place(recent, key));

	return (struct tt_row){.page = tt_recent_page(recent, key),
			       .seq = version->seq,
			       .time = version->time,
			       .flags = version->flags,
			       .content = version->content,
			       .extra = version->extra};
}

struct tt_change
tt_recent_change(const struct tt_recent *recent, uint32_t place)
{
	const struct tt_recent_version *version = tt_recent_at(recent, place);

	return (struct tt_change){.seq = version->seq,
				  .time = version->time,
				  .page = version->page,
				  .count = 1,
				  .op = version->flags >> TT_OP_SHIFT & 3,
				  .guards = (version->flags & TT_ROW_GUARD) != 0};
}

uint32_t
tt_recent_after(const struct tt_recent *recent, uint32_t from, uint64_t seq, uint64_t time)
{
	uint32_t end = recent->count;

	while (from < end) {
		uint32_t middle = from + (end - from) / 2;
		const struct tt_recent_version *version = tt_recent_at(recent, middle);

		if (version->seq > seq || version->time > time) {
			end = middle;
		} else {
			from = middle + 1;
		}
	}
	return from;
}

static uint64_t
seq_of(const struct tt_recent *recent, uint64_t key)
{
	return tt_recent_at(recent, tt_recent_place(recent, key))->seq;
}

bool
tt_recent_find(const struct tt_recent *recent, uint64_t least, struct tt_key key,
	       struct tt_row *row, uint64_t *next)
{
	uint64_t first = spdk_max(least, tt_recent_key(recent, key.page, 0)), high, low, found = 0;
	bool exists = false;

	if (recent->count == 0 ||
	    !tt_key_set_until(&recent->keys, tt_recent_key(recent, key.page, recent->count - 1),
			      &high) ||
	    high < first) {
		return false;
	}
	if (seq_of(recent, high) <= key.seq) {
		*row = tt_recent_row(recent, high);
		return true;
	}
	/* The page's keys rise with their seqs. The one at `high` is too late, and none before
	 * `low` is. */
	for (low = first; low < high;) {
		uint64_t middle = low + (high - low) / 2, probe;

		if (!tt_key_set_until(&recent->keys, middle, &probe) || probe < low) {
			tt_key_set_from(&recent->keys, middle + 1, &low);
		} else if (seq_of(recent, probe) > key.seq) {
			high = probe;
		} else {
			exists = true;
			found = probe;
			tt_key_set_from(&recent->keys, middle + 1, &low);
		}
	}
	*next = seq_of(recent, high);
	if (exists) {
		*row = tt_recent_row(recent, found);
	}
	return exists;
}

/* A few later versions are found in the list. If there are more, one is never far among the keys.
 */
uint64_t
tt_recent_skip(const struct tt_recent *recent, uint64_t least, uint64_t seq)
{
	uint32_t first =
		recent->count == 0 || recent->unordered > 0 || tt_recent_at(recent, 0)->seq > seq ?
			0 :
			tt_recent_after(recent, 0, seq, UINT64_MAX);
	uint64_t found = UINT64_MAX;

	if (first > 0 && recent->count - first <= SKIPPED_VERSIONS) {
		for (uint32_t place = first; place < recent->count; place++) {
			uint64_t key =
				tt_recent_key(recent, tt_recent_at(recent, place)->page, place);

			found = key >= least ? spdk_min(found, key) : found;
		}
		return found != UINT64_MAX ? tt_recent_page(recent, found) : TT_MAX_PAGES;
	}
	for (uint32_t looked = 0;; least = found + 1) {
		const uint64_t *keys;
		uint32_t count = tt_key_set_stretch(&recent->keys, least, &keys);

		if (count == 0) {
			return TT_MAX_PAGES;
		}
		for (uint32_t i = 0; i < count; i++) {
			found = keys[i];
			if (tt_recent_place(recent, found) >= first || ++looked == SKIPPED_KEYS) {
				return tt_recent_page(recent, found);
			}
		}
	}
}

bool
tt_recent_shrink(struct tt_recent *recent, uint32_t *budget)
{
	for (; recent->count > 0 && *budget > 0; --*budget) {
		recent->count = (recent->count - 1) / TT_RECENT_CHUNK * TT_RECENT_CHUNK;
		free(recent->chunks[recent->count / TT_RECENT_CHUNK]);
	}
	if (recent->count > 0) {
		return false;
	}
	free(recent->chunks);
	recent->chunks = NULL;
	return tt_key_set_shrink(&recent->keys, budget);
}
