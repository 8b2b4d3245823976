/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/expiry.h"

#include "records/records.h"

/* A change's first page stands for the rest, whose versions were made next to it. */
static void
prefetch_batch(const struct tt_volume *volume, const struct tt_changes *changes)
{
	uint32_t count = spdk_min(tt_changes_count(changes), TT_EXPIRY_BATCH);
	uint64_t pages[TT_EXPIRY_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		pages[i] = tt_changes_get(changes, changes->first + i).page;
	}
	tt_versions_prefetch_oldest(volume, pages, count);
}

static bool
ends_its_second(const struct tt_changes *changes, const struct tt_change *change)
{
	return tt_changes_count(changes) == 0 ||
	       tt_changes_get(changes, changes->first).time / TT_SEC != change->time / TT_SEC;
}

static uint32_t
reap_change(struct tt_volume *volume, struct tt_changes *changes)
{
	struct tt_change change = tt_changes_get(changes, changes->first);
	bool guards = false;

	if (changes->first % TT_EXPIRY_BATCH == 0) {
		prefetch_batch(volume, changes);
	}
	for (uint32_t i = 0; i < change.count; i++) {
		guards |= tt_versions_expire(volume, change.page + i, change.seq);
	}
	tt_volume_drop_change(volume, changes);
	if (change.seq > volume->history->guard_start.seq &&
	    (guards || ends_its_second(changes, &change))) {
		tt_volume_list_change(volume, &volume->guards, &change);
	}
	return change.count;
}

static uint32_t
reap_volume(struct tt_volume *volume, uint32_t budget)
{
	uint32_t work = 0;

	while (work < budget && tt_volume_has_guard_backlog(volume)) {
		work += reap_change(volume, &volume->guards);
	}
	while (work < budget && tt_volume_has_backlog(volume)) {
		work += reap_change(volume, &volume->changes);
	}
	return work;
}

static void
reclaim(struct tt_history *history, uint32_t reap, const struct tt_walk *walk)
{
	struct tt_volume *volume;
	uint32_t work = 0;

	history->most_written_pages = 0;
	TAILQ_FOREACH(volume, &history->volumes, link) {
		work += reap_volume(volume, tt_sub_or_zero(reap, work));
		history->most_written_pages =
			spdk_max(history->most_written_pages, volume->written_pages);
	}
	history->store.checkpoint.work += work;
	if (walk->volume != NULL) {
		tt_walk_do(walk);
	}
	tt_announce(history, (struct tt_event){.kind = TT_EVENT_EXPIRED});
}

void
tt_encode_expire(struct tt_encoder *out, struct tt_point window_start, struct tt_point guard_start,
		 uint32_t reap, const struct tt_walk *walk)
{
	tt_put_point(out, window_start);
	tt_put_point(out, guard_start);
	tt_put(out, reap, 2);
	if (walk->volume != NULL) {
		tt_put(out, walk->volume->id, 2);
		tt_put(out, walk->kind, 1);
		tt_put(out, walk->budget, 2);
		tt_put(out, walk->end, 5);
	}
}

bool
tt_apply_expire(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_point window_start = tt_get_point(history, in),
			guard_start = tt_get_point(history, in);
	uint32_t reap = tt_get(in, 2);
	struct tt_walk walk = {0};

	if (tt_decoder_left(in) > 0) {
		walk.volume = tt_decode_volume(history, in);
		walk.kind = tt_get(in, 1);
		walk.budget = tt_get(in, 2);
		walk.end = tt_get(in, 5);
		if (walk.volume == NULL || walk.kind >= TT_WALK_KINDS ||
		    walk.end > tt_volume_pages(walk.volume)) {
			return false;
		}
	}
	if (in->overrun || window_start.seq < history->window_start.seq ||
	    guard_start.seq < history->guard_start.seq || guard_start.seq > window_start.seq) {
		return false;
	}
	history->window_start = window_start;
	history->guard_start = guard_start;
	reclaim(history, reap, &walk);
	return true;
}
