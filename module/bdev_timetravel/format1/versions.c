/* SPDX-License-Identifier: BSD-3-Clause */

/* The rings of versions, and the rules by which versions left them. */

#include "format1/old_index.h"
#include "index/volume.h"

/* A search that takes more steps than this leaves a hint. */
#define SHORT_SEARCH 8U

static uint32_t
newest_of(const struct tt_old_volume *volume, uint64_t page)
{
	const struct tt_old_page *entry = tt_sparse_find(&volume->pages, page);

	return entry != NULL ? entry->newest : 0;
}

static uint64_t
seq_of(const struct tt_old_volume *volume, uint32_t id)
{
	return tt_old_version(volume, id)->seq;
}

static uint32_t
after(const struct tt_old_volume *volume, uint32_t id)
{
	return tt_old_version(volume, id)->next;
}

uint32_t
tt_old_oldest(const struct tt_old_volume *volume, uint64_t page)
{
	uint32_t newest = newest_of(volume, page);

	return newest != 0 ? after(volume, newest) : 0;
}

uint32_t
tt_old_find(const struct tt_old_volume *volume, uint64_t page, uint64_t seq)
{
	struct tt_old_page *entry = tt_sparse_find(&volume->pages, page);
	uint32_t id = newest_of(volume, page), steps = 0;

	if (id == 0 || seq_of(volume, id) <= seq) {
		return id;
	}
	id = after(volume, id);
	if (entry->hint != 0 && seq_of(volume, entry->hint) <= seq) {
		id = entry->hint;
		steps = SHORT_SEARCH;
	}
	if (seq_of(volume, id) > seq) {
		return 0;
	}
	/* The hint is the version before, since dropping this one takes a search for that. */
	for (; seq_of(volume, after(volume, id)) <= seq; id = after(volume, id)) {
		entry->hint = ++steps > SHORT_SEARCH ? id : entry->hint;
	}
	return id;
}

static bool
inherits(const struct tt_old_volume *volume, uint64_t page)
{
	return volume->origin != NULL && page >= volume->walk_pages[TT_OLD_FILL];
}

struct tt_old_version
tt_old_get(const struct tt_old_volume *volume, uint64_t page, uint64_t seq)
{
	struct tt_point birth = volume->volume->created;
	uint32_t id = tt_old_find(volume, page, seq);

	if (id != 0) {
		return *tt_old_version(volume, id);
	}
	for (; id == 0 && inherits(volume, page); volume = volume->origin) {
		id = tt_old_find(volume->origin, page, volume->volume->lineage.point.seq);
	}
	/* Whoever made the clone has accepted zeros for what was purged. */
	if (id == 0 || !tt_old_has_data(tt_old_version(volume, id)->content)) {
		return (struct tt_old_version){0};
	}
	return (struct tt_old_version){.op = TT_OP_CLONE,
				       .seq = birth.seq,
				       .content = tt_old_version(volume, id)->content};
}

/* Puts it between the newest and the oldest. */
static uint32_t
insert(struct tt_old_volume *volume, uint64_t page, struct tt_old_version version)
{
	uint32_t id = tt_pool_get(&volume->old->versions), newest = newest_of(volume, page);

	version.next = newest != 0 ? after(volume, newest) : id;
	*tt_old_version(volume, id) = version;
	if (newest != 0) {
		tt_old_version(volume, newest)->next = id;
	}
	tt_old_hold(volume->old, version.content);
	volume->versions++;
	return id;
}

void
tt_old_append(struct tt_old_volume *volume, uint64_t page, struct tt_old_version version)
{
	struct tt_old_page *entry = tt_sparse_ensure(&volume->pages, page);

	entry->newest = insert(volume, page, version);
}

/* The newest version goes only when it is the last one left. */
static struct tt_old_version
take_after(struct tt_old_volume *volume, uint64_t page, uint32_t previous)
{
	struct tt_old_page *entry = tt_sparse_at(&volume->pages, page);
	uint32_t id = after(volume, previous);
	struct tt_old_version version = *tt_old_version(volume, id);

	tt_old_version(volume, previous)->next = version.next;
	entry->hint = entry->hint == id ? 0 : entry->hint;
	entry->newest = id == previous ? 0 : entry->newest;
	tt_pool_put(&volume->old->versions, id);
	volume->versions--;
	return version;
}

struct tt_old_version
tt_old_take_oldest(struct tt_old_volume *volume, uint64_t page)
{
	return take_after(volume, page, newest_of(volume, page));
}

bool
tt_old_drop_oldest(struct tt_old_volume *volume, uint64_t page)
{
	if (newest_of(volume, page) == 0) {
		return false;
	}
	tt_old_release(volume->old, tt_old_take_oldest(volume, page).content);
	return true;
}

/* Outside the window, a zero with nothing before it says no more than no version does. */
static void
drop_leading_zeros(struct tt_old_volume *volume, uint64_t page)
{
	uint32_t id;

	while ((id = tt_old_oldest(volume, page)) != 0 &&
	       seq_of(volume, id) <= volume->old->window_start.seq &&
	       tt_old_version(volume, id)->content == 0) {
		volume->volume->forgotten_zero =
			spdk_max(volume->volume->forgotten_zero, seq_of(volume, id));
		tt_old_drop_oldest(volume, page);
	}
}

static bool
guards(const struct tt_old_volume *volume, uint32_t id)
{
	return tt_old_version(volume, id)->guards &&
	       seq_of(volume, id) > volume->old->guard_start.seq;
}

static bool
is_guarded(const struct tt_old_volume *volume, uint32_t id)
{
	return seq_of(volume, after(volume, id)) > seq_of(volume, id) &&
	       guards(volume, after(volume, id));
}

/* The version after this one; or with 0, the oldest. */
static uint32_t
next_of(const struct tt_old_volume *volume, uint64_t page, uint32_t id)
{
	return id == 0			     ? tt_old_oldest(volume, page) :
	       id == newest_of(volume, page) ? 0 :
					       after(volume, id);
}

uint32_t
tt_old_recover(const struct tt_old_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_old_find(volume, page, seq), next = next_of(volume, page, id);
	uint64_t end = next != 0 ? seq_of(volume, next) : TT_MAX_SEQ;
	bool is_known = end > volume->old->window_start.seq ||
			(id != 0 && next != 0 && guards(volume, next)) ||
			tt_pins_any(&volume->volume->pins, seq, end);

	if (id == 0 && seq < volume->volume->forgotten_zero &&
	    !tt_volume_keeps(volume->volume, seq)) {
		is_known = false;
	}
	return is_known ? tt_old_get(volume, page, seq).content : TT_OLD_GAP;
}

/* For a version that ended before the window. False if it stays, if only as a gap. */
static bool
drop_if_needless(struct tt_old_volume *volume, uint64_t page, uint32_t id, uint32_t previous)
{
	struct tt_old_version *version = tt_old_version(volume, id);

	if (id == newest_of(volume, page) ||
	    tt_pins_any(&volume->volume->pins, version->seq, seq_of(volume, version->next)) ||
	    is_guarded(volume, id)) {
		return false;
	}
	if (guards(volume, id)) {
		tt_old_release(volume->old, version->content);
		version->content = TT_OLD_GAP;
		return false;
	}
	if (previous == 0) {
		previous = id == tt_old_oldest(volume, page) ?
				   newest_of(volume, page) :
				   tt_old_find(volume, page, seq_of(volume, id) - 1);
	}
	tt_old_release(volume->old, take_after(volume, page, previous).content);
	return true;
}

bool
tt_old_expire(struct tt_old_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_old_find(volume, page, seq - 1), next = next_of(volume, page, id);
	bool is_wanted = next != 0 && is_guarded(volume, next);

	if (id != 0 && next != 0) {
		is_wanted |= is_guarded(volume, id);
		drop_if_needless(volume, page, id, 0);
	}
	if (next != 0 && tt_old_version(volume, next)->content == TT_OLD_GAP) {
		drop_if_needless(volume, page, next, 0);
	}
	if (!inherits(volume, page)) {
		drop_leading_zeros(volume, page);
	}
	return is_wanted;
}

bool
tt_old_inherit(struct tt_old_volume *volume, uint64_t page)
{
	struct tt_old_version first = tt_old_get(volume, page, volume->volume->created.seq);
	uint32_t oldest = tt_old_oldest(volume, page);

	if (first.content == 0) {
		return false;
	}
	/* The clone may have overwritten it so long ago that it has expired already. */
	if (oldest == 0) {
		tt_old_append(volume, page, first);
	} else if (seq_of(volume, oldest) > first.seq &&
		   (seq_of(volume, oldest) > volume->old->window_start.seq ||
		    tt_pins_any(&volume->volume->pins, 0, seq_of(volume, oldest)))) {
		insert(volume, page, first);
	}
	return true;
}

bool
tt_old_purge(struct tt_old_volume *volume, uint64_t page, uint64_t seq)
{
	uint32_t id = tt_old_find(volume, page, seq);
	struct tt_old_version *version = id != 0 ? tt_old_version(volume, id) : NULL;

	if (version == NULL || id == newest_of(volume, page) || version->seq != seq ||
	    !tt_old_has_data(version->content)) {
		return false;
	}
	tt_old_release(volume->old, version->content);
	version->content = TT_OLD_PURGED;
	return true;
}

uint32_t
tt_old_sweep(struct tt_old_volume *volume, uint64_t page, uint32_t budget)
{
	uint64_t window_start = volume->old->window_start.seq;
	uint32_t newest = newest_of(volume, page),
		 previous = tt_old_find(volume, page, volume->sweep_seq), seen = 1;

	volume->sweep_seq = 0;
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
			volume->sweep_seq = seq_of(volume, id);
			break;
		}
	}
	drop_leading_zeros(volume, page);
	return seen;
}
