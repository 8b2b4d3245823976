/* SPDX-License-Identifier: BSD-3-Clause */

#include "store/segment_image.h"
#include "store/store.h"

#define CAPACITY (UINT64_C(1) << 32)
/* Ids are handed out in order, so a record's can be ahead only by what was in flight. */
#define MAX_ID_LEAP 65536U

/* What one more holder adds to the packed counts, and the value at which its field is full. */
static const union tt_refcounts g_one[TT_HOLDERS] = {
	{.present = 1}, {.past = 1}, {.dependants = 1}};
static const union tt_refcounts g_full[TT_HOLDERS] = {
	{.present = 15}, {.past = 15}, {.dependants = 3}};

void
tt_contents_init(struct tt_contents *contents)
{
	*contents = (struct tt_contents){0};
	tt_table_init(&contents->entries, sizeof(struct tt_content), CAPACITY);
	tt_table_init(&contents->refcounts, sizeof(union tt_refcounts), CAPACITY);
	tt_table_init(&contents->large_counts, TT_HOLDERS * sizeof(uint32_t), CAPACITY);
}

void
tt_contents_fini(struct tt_contents *contents)
{
	tt_table_fini(&contents->entries);
	tt_table_fini(&contents->refcounts);
	tt_table_fini(&contents->large_counts);
}

static inline void
tally(struct tt_contents *contents, union tt_refcounts counts, int64_t sign)
{
	if (!tt_is_referenced(counts)) {
		return;
	}
	contents->kept += sign;
	if (counts.form == TT_PACK) {
		contents->packs += sign;
		contents->holed_packs += sign * tt_is_holed_pack(counts);
		contents->sparse_packs += sign * tt_is_sparse_pack(counts);
		return;
	}
	contents->present += sign * (counts.present != 0);
	contents->orphans += sign * tt_is_orphan(counts);
	if (counts.form == TT_PACKED) {
		contents->packed += sign;
		contents->present_packed += sign * (counts.present != 0);
	}
}

void
tt_content_set_refcounts(struct tt_contents *contents, uint32_t id, union tt_refcounts counts)
{
	uint16_t *bits = tt_table_at(&contents->refcounts, id);

	tally(contents, (union tt_refcounts){*bits}, -1);
	tally(contents, counts, 1);
	__atomic_store_n(bits, counts.bits, __ATOMIC_RELEASE);
}

void
tt_content_raise(struct tt_contents *contents, uint32_t id, uint32_t height)
{
	union tt_refcounts counts = tt_refcounts(contents, id);

	if (counts.height < height) {
		counts.height = spdk_min(height, TT_MAX_CHAIN);
		tt_content_set_refcounts(contents, id, counts);
	}
}

uint32_t
tt_contents_add_id(struct tt_contents *contents)
{
	assert(contents->highest < TT_MAX_CONTENT);
	contents->highest++;
	tt_table_ensure(&contents->entries, contents->highest);
	tt_table_ensure(&contents->refcounts, contents->highest);
	return contents->highest;
}

/* The location is 0 while the rest changes, so that a live read can notice: see io/port.h. */
static void
set_entry(struct tt_contents *contents, uint32_t id, union tt_refcounts counts,
	  struct tt_content entry)
{
	struct tt_content *content = tt_content(contents, id);

	__atomic_store_n(&content->location, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&content->crc, entry.crc, __ATOMIC_RELEASE);
	tt_content_set_refcounts(contents, id, counts);
	__atomic_store_n(&content->location, entry.location, __ATOMIC_RELEASE);
}

void
tt_content_free_id(struct tt_contents *contents, uint32_t id)
{
	uint32_t *first = contents->watched ? &contents->first_resting : &contents->first_free;

	if (contents->watched && *first == 0) {
		contents->last_resting = id;
	}
	set_entry(contents, id, (union tt_refcounts){0}, (struct tt_content){.next_free = *first});
	*first = id;
}

void
tt_contents_watch(struct tt_contents *contents, bool watched)
{
	contents->watched = watched;
	if (!watched && contents->first_resting != 0) {
		__atomic_store_n(&tt_content(contents, contents->last_resting)->next_free,
				 contents->first_free, __ATOMIC_RELAXED);
		contents->first_free = contents->first_resting;
		contents->first_resting = 0;
	}
}

uint32_t
tt_contents_reserve(struct tt_contents *contents)
{
	uint32_t id = contents->first_free;

	if (id == 0) {
		return tt_contents_add_id(contents);
	}
	contents->first_free = tt_content(contents, id)->next_free;
	return id;
}

static bool
is_full(union tt_refcounts counts, enum tt_holder holder)
{
	return (counts.bits & g_full[holder].bits) == g_full[holder].bits;
}

uint64_t
tt_content_holders(const struct tt_contents *contents, uint32_t id, enum tt_holder holder)
{
	union tt_refcounts counts = tt_refcounts(contents, id);
	const uint32_t *large =
		is_full(counts, holder) ? tt_table_find(&contents->large_counts, id) : NULL;

	if (counts.form == TT_PACK) {
		return 0;
	}
	return (uint64_t)(counts.bits & g_full[holder].bits) / g_one[holder].bits +
	       (large == NULL ? 0 : large[holder]);
}

bool
tt_content_exists(const struct tt_contents *contents, uint32_t id)
{
	return id == TT_ZERO_CONTENT ||
	       (id <= contents->highest && tt_content(contents, id)->location != 0 &&
		tt_refcounts(contents, id).form != TT_PACK);
}

void
tt_content_hold(struct tt_store *store, uint32_t id, enum tt_holder holder)
{
	struct tt_contents *contents = &store->contents;
	union tt_refcounts counts;

	if (!tt_content_has_data(id)) {
		return;
	}
	counts = tt_refcounts(contents, id);
	if (is_full(counts, holder)) {
		((uint32_t *)tt_table_ensure(&contents->large_counts, id))[holder]++;
		return;
	}
	counts.bits += g_one[holder].bits;
	tt_content_set_refcounts(contents, id, counts);
}

static void
drop_page(struct tt_store *store, uint32_t location)
{
	if (store->replaying) {
		tt_segments_replay(store, location, false);
	} else {
		tt_segments_release(store, location);
	}
}

/* These recurse along a chain of deltas, which is short. NOLINTBEGIN(misc-no-recursion) */

static void
let_go(struct tt_store *store, enum tt_form form, struct tt_content entry)
{
	union tt_refcounts pack;

	if (form != TT_PACKED) {
		drop_page(store, entry.location);
		return;
	}
	pack = tt_refcounts(&store->contents, entry.pack);
	pack.members--;
	tt_content_set_refcounts(&store->contents, entry.pack, pack);
	if (pack.members == 0) {
		tt_content_discard(store, entry.pack);
	}
	tt_content_release(store, entry.reference, TT_DEPENDANT);
}

void
tt_content_discard(struct tt_store *store, uint32_t id)
{
	struct tt_contents *contents = &store->contents;
	struct tt_content entry = *tt_content(contents, id);
	enum tt_form form = tt_refcounts(contents, id).form;

	if (store->replaying) {
		set_entry(contents, id, (union tt_refcounts){0}, (struct tt_content){0});
	} else {
		tt_content_free_id(contents, id);
	}
	let_go(store, form, entry);
}

void
tt_content_release(struct tt_store *store, uint32_t id, enum tt_holder holder)
{
	struct tt_contents *contents = &store->contents;
	union tt_refcounts counts;

	if (!tt_content_has_data(id)) {
		return;
	}
	counts = tt_refcounts(contents, id);
	if (is_full(counts, holder)) {
		uint32_t *large = tt_table_find(&contents->large_counts, id);

		if (large != NULL && large[holder] > 0) {
			large[holder]--;
			return;
		}
	}
	assert((counts.bits & g_full[holder].bits) != 0);
	counts.bits -= g_one[holder].bits;
	/* A watcher may have raised it for a delta that is still on its way. */
	if (counts.dependants == 0 && !contents->watched) {
		counts.height = 0;
	}
	tt_content_set_refcounts(contents, id, counts);
	if (!tt_is_referenced(counts)) {
		tt_content_discard(store, id);
	}
}

/* NOLINTEND(misc-no-recursion) */

void
tt_content_reshape(struct tt_store *store, uint32_t id, enum tt_form form, struct tt_content entry)
{
	struct tt_contents *contents = &store->contents;
	union tt_refcounts counts = tt_refcounts(contents, id);
	struct tt_content old = *tt_content(contents, id);
	enum tt_form old_form = counts.form;

	counts.form = form;
	set_entry(contents, id, counts, entry);
	let_go(store, old_form, old);
}

/*
 * The content may have expired, or changed its form, while its copy was on the way; then the copy
 * is what is dropped. Its counts cannot tell: a bulk change places its edges long before a version
 * holds them.
 */
static void
move(struct tt_store *store, struct tt_placement placement, bool unpacks)
{
	enum tt_form form = tt_refcounts(&store->contents, placement.content).form;

	if (tt_content(&store->contents, placement.content)->location == 0 ||
	    (form == TT_PACKED) != unpacks) {
		drop_page(store, placement.location);
		return;
	}
	tt_content_reshape(
		store, placement.content, unpacks ? TT_RAW : form,
		(struct tt_content){.location = placement.location, .crc = placement.crc});
}

bool
tt_contents_place(struct tt_store *store, const struct tt_record *record)
{
	struct tt_contents *contents = &store->contents;

	for (uint32_t i = 0; i < record->page_count; i++) {
		struct tt_placement placement = tt_placement_get(record->placements, i);

		if (!tt_content_has_data(placement.content) ||
		    placement.content > (uint64_t)contents->highest + MAX_ID_LEAP ||
		    !tt_location_is_valid(store, placement.location)) {
			return false;
		}
		while (contents->highest < placement.content) {
			tt_contents_add_id(contents);
		}
		if (store->replaying) {
			tt_segments_replay(store, placement.location, true);
		}
		if (record->type == TT_RECORD_MOVE || record->type == TT_RECORD_UNPACK) {
			move(store, placement, record->type == TT_RECORD_UNPACK);
		} else if (tt_is_referenced(tt_refcounts(contents, placement.content))) {
			return false;
		} else {
			set_entry(contents, placement.content, (union tt_refcounts){0},
				  (struct tt_content){.location = placement.location,
						      .crc = placement.crc});
		}
	}
	return true;
}
