/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_check/recount.h"

#include "engine/engine.h"

struct recount {
	struct tt_history *history;
	uint32_t (*holders)[TT_HOLDERS];
	uint32_t *members;
	uint64_t versions;
	uint64_t pages;
	uint64_t changes;
};

/* Once expiry has caught up, every version that ended before the window needs a reason. */
static bool
is_needless(const struct tt_volume *volume, const struct tt_version *version, uint64_t end)
{
	const struct tt_changes *changes = &volume->changes;
	uint64_t window_start = volume->history->window_start.seq;

	return end <= window_start && !volume->deleted && volume->sweeps == 0 &&
	       (tt_changes_count(changes) == 0 ||
		tt_changes_get(changes, changes->first).seq > window_start) &&
	       !tt_pins_any(&volume->pins, tt_version_seq(version), end) &&
	       !tt_volume_has_guard_backlog(volume) && !tt_version_is_guarded(volume, version) &&
	       !(version->content == TT_GAP_CONTENT &&
		 tt_version_seq(version) > volume->history->guard_start.seq);
}

static const char *
audit_page(struct recount *recount, const struct tt_volume *volume, uint64_t page)
{
	uint32_t id = tt_versions_oldest(volume, page), content = TT_ZERO_CONTENT;

	recount->pages += id != 0;
	for (uint32_t next; id != 0; id = next) {
		const struct tt_version *version = tt_version(recount->history, id);

		next = tt_versions_next(volume, page, id);
		content = version->content;
		if (!tt_version_content_exists(recount->history, content)) {
			return "a version names a content that was freed";
		}
		if (tt_versions_find(volume, page, tt_version_seq(version)) != id) {
			return "a search misses a version";
		}
		if (next != 0 && is_needless(volume, version,
					     tt_version_seq(tt_version(recount->history, next)))) {
			return "a version is kept for no reason";
		}
		recount->holders[tt_content_has_data(content) ? content : 0]
				[next == 0 ? TT_PRESENT : TT_PAST]++;
		recount->versions++;
	}
	return content == tt_volume_live_content(volume, page) ?
		       NULL :
		       "a page's live entry is out of date";
}

static const char *
audit_volumes(struct recount *recount)
{
	const struct tt_history *history = recount->history;
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		for (uint64_t page = 0; page < tt_volume_pages(volume);
		     page = tt_table_next(&volume->pages, page)) {
			const char *fault = audit_page(recount, volume, page);

			if (fault != NULL) {
				return fault;
			}
		}
		recount->changes +=
			tt_changes_count(&volume->changes) + tt_changes_count(&volume->guards);
	}
	if (recount->versions != history->versions.used ||
	    recount->pages != history->written_pages || recount->changes != history->change_count) {
		return "versions or changes leaked";
	}
	return NULL;
}

static const char *
audit_deltas(const struct recount *recount)
{
	const struct tt_contents *contents = &recount->history->store.contents;

	for (uint32_t id = 1; id <= contents->highest; id++) {
		const struct tt_content *entry = tt_content(contents, id);
		uint32_t length = 0;

		if (tt_refcounts(contents, id).form != TT_PACKED) {
			continue;
		}
		recount->members[entry->pack]++;
		recount->holders[entry->reference][TT_DEPENDANT]++;
		for (uint32_t above = entry->reference; above != 0;
		     above = tt_content_reference(contents, above)) {
			if (tt_refcounts(contents, above).height < ++length ||
			    length > TT_MAX_CHAIN) {
				return "a chain of deltas is longer than is known, or allowed";
			}
		}
	}
	return NULL;
}

static const char *
audit_contents(const struct recount *recount, uint8_t *taken, uint32_t *used)
{
	const struct tt_store *store = &recount->history->store;
	const struct tt_contents *contents = &store->contents;
	uint64_t kept = 0, pages = 0, orphans = 0;

	for (uint32_t id = 1; id <= contents->highest; id++) {
		union tt_refcounts counts = tt_refcounts(contents, id);
		uint32_t location = tt_content_location(contents, id);
		uint64_t holders = recount->members[id];

		for (int holder = 0; holder < TT_HOLDERS; holder++) {
			holders += recount->holders[id][holder];
			if (recount->holders[id][holder] !=
			    tt_content_holders(contents, id, holder)) {
				return "a content's count is wrong";
			}
		}
		if (recount->members[id] != (counts.form == TT_PACK ? counts.members : 0)) {
			return "a pack's count is wrong";
		}
		if ((holders == 0) != (tt_content(contents, id)->location == 0)) {
			return "a content leaked, or was lost";
		}
		kept += holders > 0;
		orphans += tt_is_orphan(counts);
		if (location != 0) {
			if (taken[location]++ != 0) {
				return "two contents share a page";
			}
			if (!tt_bit(store->bitmaps.needed, location) ||
			    tt_bit(store->bitmaps.unsafe, location)) {
				return "a page that is needed may be scrubbed";
			}
			used[location >> store->segments.page_shift]++;
			pages++;
		}
	}
	return kept == contents->kept && pages == tt_contents_pages(contents) &&
			       orphans == contents->orphans ?
		       NULL :
		       "the count of contents is wrong";
}

static const char *
audit_segments(const struct tt_store *store, const uint32_t *used)
{
	const struct tt_geometry *geometry = &store->super.geometry;
	const struct tt_checkpoint *checkpoint = &store->checkpoint;
	bool quiet = store->journal.in_flight == 0 && !store->failed;
	uint32_t states[TT_SEGMENT_CHECKPOINT + 1] = {0};

	for (uint32_t i = geometry->first_segment; i < store->segments.end; i++) {
		const struct tt_segment *segment = tt_segment(&store->segments, i);
		bool is_empty = segment->state == TT_SEGMENT_FREE ||
				(segment->state == TT_SEGMENT_DYING && segment->stranded == 0) ||
				segment->state == TT_SEGMENT_CHECKPOINT;

		if (segment->used < used[i] || (quiet && segment->used != used[i]) ||
		    (segment->state != TT_SEGMENT_OPEN && is_empty != (segment->used == 0))) {
			return "a segment's count is wrong";
		}
		states[segment->state]++;
	}
	if (states[TT_SEGMENT_UNSORTED] != 0 ||
	    states[TT_SEGMENT_FREE] != store->segments.free_count ||
	    states[TT_SEGMENT_DYING] != store->segments.dying_count ||
	    states[TT_SEGMENT_CHECKPOINT] != checkpoint->chain.count +
						     checkpoint->chains[TT_NEWER].count +
						     checkpoint->chains[TT_OLDER].count) {
		return "a segment leaked";
	}
	return NULL;
}

const char *
tt_recount(struct tt_history *history)
{
	const struct tt_store *store = &history->store;
	uint32_t segments = store->super.geometry.end_segment;
	struct recount recount = {
		.history = history,
		.holders = tt_must_alloc((store->contents.highest + UINT64_C(1)) *
					 sizeof(*recount.holders)),
		.members =
			tt_must_alloc((store->contents.highest + UINT64_C(1)) * sizeof(uint32_t)),
	};
	uint8_t *taken = tt_must_alloc((size_t)segments * store->segments.pages_each);
	uint32_t *used = tt_must_alloc(segments * sizeof(*used));
	const char *fault = audit_volumes(&recount);

	/* The edges of a bulk change are placed before any version holds them. */
	if (fault == NULL && tt_engine_of(history)->records.bulk.volume == NULL) {
		fault = audit_deltas(&recount);
		fault = fault != NULL ? fault : audit_contents(&recount, taken, used);
		fault = fault != NULL ? fault : audit_segments(store, used);
	}
	free(recount.holders);
	free(recount.members);
	free(taken);
	free(used);
	return fault;
}
