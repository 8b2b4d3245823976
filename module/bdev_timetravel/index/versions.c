/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/history.h"

#define PREFETCH_PAGES spdk_min(TT_CHUNK_ENTRIES, 32U)
#define PREFETCH_DEPTH TT_SKIP_SPACING

uint64_t
tt_version_time(const struct tt_volume *volume, const struct tt_version *version)
{
	uint64_t seq = tt_version_seq(version);
	uint64_t index = tt_changes_seek(&volume->changes, seq, 0);

	if (index < volume->changes.end && tt_changes_get(&volume->changes, index).seq == seq) {
		return tt_changes_get(&volume->changes, index).time;
	}
	index = tt_changes_seek(&volume->guards, seq, 0);
	if (index < volume->guards.end && tt_changes_get(&volume->guards, index).seq == seq) {
		return tt_changes_get(&volume->guards, index).time;
	}
	if (seq == volume->created.seq) {
		return volume->created.time;
	}
	if (seq == volume->history->window_start.seq) {
		return volume->history->window_start.time;
	}
	return tt_clock_time_in_epoch(&volume->history->clock, seq,
				      (version->stamp >> TT_STAMP_SECOND_SHIFT) % TT_EPOCH_SECONDS);
}

static uint32_t
newest_in(const struct tt_live_page *live)
{
	return __atomic_load_n(&live->newest, __ATOMIC_RELAXED) & ~TT_PAGE_WAS_READ;
}

void
tt_versions_append(struct tt_volume *volume, uint64_t page, uint64_t stamp, uint32_t content)
{
	struct tt_history *history = volume->history;
	struct tt_live_page *live = tt_volume_ensure(volume, &volume->pages, page);
	uint32_t id = tt_pool_get(&history->versions);
	struct tt_version *version = tt_version(history, id);

	*version = (struct tt_version){.stamp = stamp, .content = content, .next = id};
	tt_content_hold(&history->store, content, TT_PRESENT);
	volume->purged_versions += content == TT_PURGED_CONTENT;
	if (newest_in(live) == 0) {
		volume->written_pages++;
		history->written_pages++;
		history->most_written_pages =
			spdk_max(history->most_written_pages, volume->written_pages);
	} else {
		struct tt_version *previous = tt_version(history, newest_in(live));

		version->next = previous->next;
		previous->next = id;
		tt_content_hold(&history->store, live->content, TT_PAST);
		tt_content_release(&history->store, live->content, TT_PRESENT);
	}
	__atomic_store_n(&live->newest, id, __ATOMIC_RELAXED);
	__atomic_store_n(&live->content, content, __ATOMIC_RELEASE);
	tt_skip_index_add(volume, page, id);
}

static uint32_t
newest_of(const struct tt_volume *volume, uint64_t page)
{
	const struct tt_live_page *live = tt_table_find(&volume->pages, page);

	return live == NULL ? 0 : newest_in(live);
}

static uint64_t
seq_of(const struct tt_volume *volume, uint32_t id)
{
	return tt_version_seq(tt_version(volume->history, id));
}

static uint32_t
after(const struct tt_volume *volume, uint32_t id)
{
	return tt_version(volume->history, id)->next;
}

uint32_t
tt_versions_oldest(const struct tt_volume *volume, uint64_t page)
{
	uint32_t newest = newest_of(volume, page);

	return newest == 0 ? 0 : after(volume, newest);
}

uint32_t
tt_versions_next(const struct tt_volume *volume, uint64_t page, uint32_t id)
{
	return id == newest_of(volume, page) ? 0 : after(volume, id);
}

uint32_t
tt_versions_find(const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = newest_of(volume, page), indexed;

	if (id == 0 || seq_of(volume, id) <= seq) {
		return id;
	}
	id = after(volume, id);
	if (seq_of(volume, id) > seq) {
		return 0;
	}
	/* The newest version is past the seq, so this stops before going round. */
	for (uint32_t steps = 1; seq_of(volume, after(volume, id)) <= seq; steps++) {
		/* In a short list, walking is quicker than searching the skip index. */
		indexed = steps == TT_SKIP_SPACING / 2 ? tt_skip_index_find(volume, page, seq) : 0;
		id = indexed != 0 ? indexed : after(volume, id);
	}
	return id;
}

uint32_t
tt_versions_after(const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_versions_find(volume, page, seq);

	return id == 0 ? tt_versions_oldest(volume, page) : tt_versions_next(volume, page, id);
}

void
tt_versions_prefetch(const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	const struct tt_live_page *entries =
		page % PREFETCH_PAGES == 0 ? tt_table_find(&volume->pages, page) : NULL;
	const struct tt_version *versions[PREFETCH_PAGES];
	uint32_t count = 0;

	for (uint32_t i = 0; entries != NULL && i < PREFETCH_PAGES; i++) {
		if (newest_in(&entries[i]) != 0) {
			versions[count] = tt_version(volume->history, newest_in(&entries[i]));
			__builtin_prefetch(versions[count++]);
		}
	}
	/*
	 * Each starts at its newest version, and goes round while that brings it closer to the seq.
	 */
	for (uint32_t depth = 0, left; count > 0 && depth < PREFETCH_DEPTH; depth++, count = left) {
		left = 0;
		for (uint32_t i = 0; i < count; i++) {
			bool is_past = tt_version_seq(versions[i]) > seq;

			if (depth == 0 ? is_past || seq == TT_MAX_SEQ : !is_past) {
				versions[left] = tt_version(volume->history, versions[i]->next);
				__builtin_prefetch(versions[left++]);
			}
		}
	}
}

void
tt_volume_prefetch_live(const struct tt_history *history, const struct tt_live_page *live)
{
	__builtin_prefetch(tt_version(history, newest_in(live)), 1);
	__builtin_prefetch(tt_table_find(&history->store.contents.refcounts, live->content), 1);
}

void
tt_versions_prefetch_oldest(const struct tt_volume *volume, const uint64_t *pages, uint32_t count)
{
	const struct tt_history *history = volume->history;
	uint32_t ids[TT_EXPIRY_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		ids[i] = newest_of(volume, pages[i]);
	}
	/* The newest, the oldest, and the one that ends that. */
	for (int step = 0; step < 3; step++) {
		for (uint32_t i = 0; i < count; i++) {
			const struct tt_version *version =
				ids[i] != 0 ? tt_version(history, ids[i]) : NULL;

			if (version != NULL && step == 1) {
				tt_content_prefetch(&history->store.contents, version->content);
			}
			ids[i] = version != NULL ? version->next : 0;
		}
	}
}

struct tt_version
tt_versions_get(const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_versions_find(volume, page, seq);
	struct tt_change birth = {
		.seq = volume->created.seq, .time = volume->created.time, .op = TT_OP_CLONE};
	uint32_t content;

	if (id != 0) {
		return *tt_version(volume->history, id);
	}
	while (id == 0 && tt_volume_inherits(volume, page)) {
		id = tt_versions_find(volume->origin, page, volume->lineage.point.seq);
		volume = volume->origin;
	}
	/* Whoever made the clone has accepted zeros for what was purged. */
	content = id != 0 && tt_content_has_data(tt_version(volume->history, id)->content) ?
			  tt_version(volume->history, id)->content :
			  TT_ZERO_CONTENT;
	return (struct tt_version){.stamp = content == TT_ZERO_CONTENT ? 0 : tt_stamp(&birth),
				   .content = content};
}

/* The newest version goes only when it is the last one left. */
static void
drop_after(struct tt_volume *volume, uint64_t page, uint32_t previous)
{
	struct tt_history *history = volume->history;
	uint32_t id = after(volume, previous);
	const struct tt_version *version = tt_version(history, id);

	tt_skip_index_remove(volume, page, id);
	volume->purged_versions -= version->content == TT_PURGED_CONTENT;
	tt_version(history, previous)->next = version->next;
	tt_content_release(&history->store, version->content,
			   id == previous ? TT_PRESENT : TT_PAST);
	if (id == previous) {
		struct tt_live_page *live = tt_table_at(&volume->pages, page);

		__atomic_store_n(&live->content, TT_ZERO_CONTENT, __ATOMIC_RELEASE);
		__atomic_store_n(&live->newest, 0, __ATOMIC_RELAXED);
		volume->written_pages--;
		history->written_pages--;
		tt_volume_tidy(volume, &volume->pages, page);
	}
	tt_pool_put(&history->versions, id);
}

/* Outside the window, a zero with nothing before it says no more than no version does. */
static void
drop_leading_zeros(struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id;

	while ((id = tt_versions_oldest(volume, page)) != 0 && seq_of(volume, id) <= seq &&
	       tt_version(volume->history, id)->content == TT_ZERO_CONTENT) {
		volume->forgotten_zero = spdk_max(volume->forgotten_zero, seq_of(volume, id));
		drop_after(volume, page, newest_of(volume, page));
	}
}

/*
 * A version seems to last until the next one that is kept, which may be longer than it did. That is
 * safe: no pin lies in the difference, or the version that was there would have been kept too.
 */
static bool
is_pinned(const struct tt_volume *volume, uint32_t id)
{
	return tt_pins_any(&volume->pins, seq_of(volume, id), seq_of(volume, after(volume, id)));
}

static bool
guards(const struct tt_volume *volume, const struct tt_version *version)
{
	return (version->stamp & TT_STAMP_GUARDS) &&
	       tt_version_seq(version) > volume->history->guard_start.seq;
}

bool
tt_version_is_guarded(const struct tt_volume *volume, const struct tt_version *version)
{
	const struct tt_version *next =
		version->next != 0 ? tt_version(volume->history, version->next) : version;

	return tt_version_seq(next) > tt_version_seq(version) && guards(volume, next);
}

uint32_t
tt_versions_recover(const struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint64_t window_start = volume->history->window_start.seq;
	uint32_t id = tt_versions_find(volume, page, seq),
		 next = tt_versions_after(volume, page, seq);
	uint64_t end = next != 0 ? seq_of(volume, next) : TT_MAX_SEQ;
	bool is_known = end > window_start ||
			(id != 0 && guards(volume, tt_version(volume->history, next)));

	/* What lasted until a pin was kept for it, with nothing dropped in between. */
	is_known = is_known || tt_pins_any(&volume->pins, seq, end);
	if (id == 0 && seq < volume->forgotten_zero && !tt_volume_keeps(volume, seq)) {
		is_known = false;
	}
	return is_known ? tt_versions_get(volume, page, seq).content : TT_GAP_CONTENT;
}

/* For a version that ended before the window. False if it stays, if only as a gap. */
static bool
drop_if_needless(struct tt_volume *volume, uint64_t page, uint32_t id, uint32_t previous)
{
	struct tt_version *version = tt_version(volume->history, id);

	if (is_pinned(volume, id) || tt_version_is_guarded(volume, version)) {
		return false;
	}
	if (guards(volume, version)) {
		tt_content_release(&volume->history->store, version->content, TT_PAST);
		volume->purged_versions -= version->content == TT_PURGED_CONTENT;
		version->content = TT_GAP_CONTENT;
		return false;
	}
	if (previous == 0) {
		previous = id == tt_versions_oldest(volume, page) ?
				   newest_of(volume, page) :
				   tt_versions_find(volume, page, seq_of(volume, id) - 1);
	}
	drop_after(volume, page, previous);
	return true;
}

bool
tt_versions_expire(struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_versions_find(volume, page, seq - 1), newest = newest_of(volume, page);
	uint32_t next = newest == 0 || id == newest ? 0 : after(volume, id != 0 ? id : newest);
	bool is_guarded =
		next != 0 && tt_version_is_guarded(volume, tt_version(volume->history, next));

	if (id != 0 && next != 0) {
		is_guarded |= tt_version_is_guarded(volume, tt_version(volume->history, id));
		drop_if_needless(volume, page, id, 0);
	}
	if (next != 0 && tt_version(volume->history, next)->content == TT_GAP_CONTENT) {
		drop_if_needless(volume, page, next, 0);
	}
	if (!tt_volume_inherits(volume, page)) {
		drop_leading_zeros(volume, page, volume->history->window_start.seq);
	}
	return is_guarded;
}

static void
prepend(struct tt_volume *volume, uint64_t page, const struct tt_version *first)
{
	struct tt_history *history = volume->history;
	uint32_t newest = newest_of(volume, page), id = tt_pool_get(&history->versions);

	*tt_version(history, id) =
		(struct tt_version){first->stamp, first->content, after(volume, newest)};
	tt_version(history, newest)->next = id;
	tt_content_hold(&history->store, first->content, TT_PAST);
	tt_skip_index_add(volume, page, id);
}

bool
tt_versions_inherit(struct tt_volume *volume, uint64_t page)
{
	struct tt_history *history = volume->history;
	struct tt_version first = tt_versions_get(volume, page, volume->created.seq);
	uint32_t oldest = tt_versions_oldest(volume, page);

	if (first.content != TT_ZERO_CONTENT) {
		history->promised -= volume->promised > 0;
		volume->promised -= volume->promised > 0;
		/* The clone may have overwritten it so long ago that it has expired already. */
		if (oldest == 0) {
			tt_versions_append(volume, page, first.stamp, first.content);
		} else if (seq_of(volume, oldest) > history->window_start.seq ||
			   tt_pins_any(&volume->pins, 0, seq_of(volume, oldest))) {
			prepend(volume, page, &first);
		}
	}
	return first.content != TT_ZERO_CONTENT;
}

bool
tt_versions_purge(struct tt_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_versions_find(volume, page, seq);
	struct tt_version *version = id != 0 ? tt_version(volume->history, id) : NULL;

	if (version == NULL || id == newest_of(volume, page) || tt_version_seq(version) != seq ||
	    !tt_content_has_data(version->content)) {
		return false;
	}
	tt_content_release(&volume->history->store, version->content, TT_PAST);
	version->content = TT_PURGED_CONTENT;
	volume->purged_versions++;
	return true;
}

bool
tt_version_content_exists(const struct tt_history *history, uint32_t content)
{
	return content == TT_PURGED_CONTENT || content == TT_GAP_CONTENT ||
	       tt_content_exists(&history->store.contents, content);
}

bool
tt_versions_drop_oldest(struct tt_volume *volume, uint64_t page)
{
	uint32_t newest = newest_of(volume, page);

	if (newest != 0) {
		drop_after(volume, page, newest);
	}
	return newest != 0;
}

uint32_t
tt_versions_sweep(struct tt_volume *volume, uint64_t page, uint64_t *seq, uint32_t budget)
{
	uint64_t window_start = volume->history->window_start.seq;
	uint32_t newest = newest_of(volume, page), previous = tt_versions_find(volume, page, *seq),
		 seen = 1;

	*seq = 0;
	if (newest == 0 || previous == newest) {
		return newest != 0;
	}
	previous = previous != 0 ? previous : newest;
	for (uint32_t id; (id = after(volume, previous)) != newest &&
			  seq_of(volume, after(volume, id)) <= window_start;
	     seen++) {
		if (drop_if_needless(volume, page, id, previous)) {
			continue;
		}
		previous = id;
		if (seen >= budget) {
			*seq = seq_of(volume, id);
			break;
		}
	}
	drop_leading_zeros(volume, page, window_start);
	return seen;
}
