/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/changes.h"

#include "spdk/assert.h"

#define CAPACITY (UINT64_C(1) << 32)
#define ANCHOR_ENTRIES 1024U

#define COUNT_SHIFT 36
#define OP_SHIFT 42
#define SEQ_SHIFT 44
#define MAX_SEQ_OFFSET (UINT64_MAX >> SEQ_SHIFT)

struct entry {
	/* From the low bits: page, count - 1, op, seq offset. */
	uint64_t bits;
	uint32_t time_offset;
} __attribute__((packed));
SPDK_STATIC_ASSERT(sizeof(struct entry) == TT_CHANGE_BYTES, "memory is budgeted by this size");

struct anchor {
	uint64_t index;
	uint64_t seq;
	uint64_t time;
	uint64_t pages_before;
};

void
tt_changes_init(struct tt_changes *changes)
{
	*changes = (struct tt_changes){0};
	tt_table_init(&changes->entries, sizeof(struct entry), CAPACITY);
	tt_table_init(&changes->anchors, sizeof(struct anchor), CAPACITY);
}

void
tt_changes_fini(struct tt_changes *changes)
{
	tt_table_fini(&changes->entries);
	tt_table_fini(&changes->anchors);
}

static struct entry *
entry_at(const struct tt_changes *changes, uint64_t index)
{
	return tt_table_at(&changes->entries, index % CAPACITY);
}

static struct anchor *
anchor_at(const struct tt_changes *changes, uint64_t number)
{
	return tt_table_at(&changes->anchors, number % CAPACITY);
}

/* The number of the anchor that covers an entry. */
static uint64_t
anchor_of(const struct tt_changes *changes, uint64_t index)
{
	uint64_t low = changes->first_anchor, high = changes->end_anchor;

	/* Expiry works at the front. */
	if (high - low > 2 && anchor_at(changes, low + 2)->index > index) {
		high = low + 2;
	}
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		*(anchor_at(changes, middle)->index <= index ? &low : &high) = middle;
	}
	return low;
}

static struct tt_change
unpack(struct entry entry, uint64_t seq, uint64_t time)
{
	return (struct tt_change){
		.seq = seq + (entry.bits >> SEQ_SHIFT),
		.time = time + entry.time_offset,
		.page = entry.bits % TT_MAX_PAGES,
		.count = (entry.bits >> COUNT_SHIFT) % TT_MAX_CHANGE_PAGES + 1,
		.op = (entry.bits >> OP_SHIFT) % 4,
	};
}

struct tt_change
tt_changes_get(const struct tt_changes *changes, uint64_t index)
{
	const struct anchor *anchor = anchor_at(changes, anchor_of(changes, index));

	assert(index >= changes->first && index < changes->end);
	return unpack(*entry_at(changes, index), anchor->seq, anchor->time);
}

static bool
extend_last(struct tt_changes *changes, const struct anchor *anchor, const struct tt_change *change)
{
	struct entry *entry = entry_at(changes, changes->end - 1);
	struct tt_change last = unpack(*entry, anchor->seq, anchor->time);

	if (last.seq != change->seq || last.op != change->op ||
	    last.page + last.count != change->page ||
	    last.count + change->count > TT_MAX_CHANGE_PAGES) {
		return false;
	}
	entry->bits += (uint64_t)change->count << COUNT_SHIFT;
	return true;
}

bool
tt_changes_add(struct tt_changes *changes, const struct tt_change *change)
{
	struct anchor *anchor =
		changes->end_anchor == 0 ? NULL : anchor_at(changes, changes->end_anchor - 1);
	struct entry *entry;

	assert(change->count >= 1 && change->count <= TT_MAX_CHANGE_PAGES);
	changes->pages += change->count;
	if (tt_changes_count(changes) > 0 && extend_last(changes, anchor, change)) {
		return false;
	}
	if (anchor == NULL || changes->end - anchor->index >= ANCHOR_ENTRIES ||
	    change->seq - anchor->seq > MAX_SEQ_OFFSET ||
	    change->time - anchor->time > UINT32_MAX) {
		anchor = tt_table_ensure(&changes->anchors, changes->end_anchor++ % CAPACITY);
		*anchor = (struct anchor){
			.index = changes->end,
			.seq = change->seq,
			.time = change->time,
			.pages_before = changes->pages - change->count,
		};
	}
	entry = tt_table_ensure(&changes->entries, changes->end++ % CAPACITY);
	entry->bits = change->page | (uint64_t)(change->count - 1) << COUNT_SHIFT |
		      (uint64_t)change->op << OP_SHIFT | (change->seq - anchor->seq) << SEQ_SHIFT;
	entry->time_offset = change->time - anchor->time;
	return true;
}

static void
advance_front(struct tt_table *table, uint64_t *first)
{
	if (++*first % TT_CHUNK_ENTRIES == 0) {
		tt_table_release(table, (*first - 1) % CAPACITY);
	}
}

void
tt_changes_drop_first(struct tt_changes *changes)
{
	assert(tt_changes_count(changes) > 0);
	advance_front(&changes->entries, &changes->first);
	while (changes->first_anchor + 1 < changes->end_anchor &&
	       anchor_at(changes, changes->first_anchor + 1)->index <= changes->first) {
		advance_front(&changes->anchors, &changes->first_anchor);
	}
}

/* Seqs and times both rise along the queue, so one search serves for either. */
static uint64_t
first_not_before(const struct tt_changes *changes, uint64_t seq, uint64_t page, uint64_t time)
{
	uint64_t low = changes->first, high = changes->end;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		struct tt_change change = tt_changes_get(changes, middle);

		if (change.time < time || change.seq < seq ||
		    (change.seq == seq && change.page < page)) {
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return low;
}

uint64_t
tt_changes_seek(const struct tt_changes *changes, uint64_t seq, uint64_t page)
{
	return first_not_before(changes, seq, page, 0);
}

uint64_t
tt_changes_after_time(const struct tt_changes *changes, uint64_t time)
{
	return first_not_before(changes, 0, 0, time + 1);
}

uint64_t
tt_changes_seq_after_pages(const struct tt_changes *changes, uint64_t since, uint32_t pages,
			   uint64_t limit)
{
	uint64_t index = limit > since ? tt_changes_seek(changes, since + 1, 0) : changes->end;

	for (uint32_t sum = 0; index < changes->end; index++) {
		struct tt_change change = tt_changes_get(changes, index);

		sum += change.count;
		if (sum >= pages || change.seq >= limit) {
			return spdk_min(limit, change.seq);
		}
	}
	return limit;
}

uint64_t
tt_changes_pages_from(const struct tt_changes *changes, uint64_t index)
{
	uint64_t end = changes->end, pages = 0, next;

	if (index == end) {
		return 0;
	}
	next = anchor_of(changes, index) + 1;
	if (next < changes->end_anchor) {
		end = anchor_at(changes, next)->index;
		pages = changes->pages - anchor_at(changes, next)->pages_before;
	}
	for (; index < end; index++) {
		pages += unpack(*entry_at(changes, index), 0, 0).count;
	}
	return pages;
}

void
tt_changes_save(const struct tt_changes *changes, uint64_t *next, uint64_t end,
		struct tt_encoder *out)
{
	uint64_t number = anchor_of(changes, *next);

	if (number + 1 < changes->end_anchor) {
		end = spdk_min(end, anchor_at(changes, number + 1)->index);
	}
	tt_put(out, anchor_at(changes, number)->seq, 8);
	tt_put(out, anchor_at(changes, number)->time, 8);
	for (; *next < end && tt_encoder_room(out) >= TT_CHANGE_BYTES; ++*next) {
		const struct entry *entry = entry_at(changes, *next);

		tt_put(out, entry->bits, 8);
		tt_put(out, entry->time_offset, 4);
	}
}

struct tt_change
tt_changes_decode_base(struct tt_decoder *in)
{
	struct tt_change base = {.seq = tt_get(in, 8)};

	base.time = tt_get(in, 8);
	return base;
}

struct tt_change
tt_changes_decode(struct tt_decoder *in, const struct tt_change *base)
{
	struct entry entry = {.bits = tt_get(in, 8)};

	entry.time_offset = tt_get(in, 4);
	return unpack(entry, base->seq, base->time);
}
