/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/totals.h"

uint64_t
tt_pages_changed_from(const struct tt_history *history, uint64_t seq)
{
	const struct tt_volume *volume;
	uint64_t pages = 0;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		pages += tt_changes_pages_from(&volume->changes,
					       tt_changes_seek(&volume->changes, seq, 0));
	}
	return pages;
}

uint64_t
tt_pages_guarded(const struct tt_history *history)
{
	const struct tt_volume *volume;
	uint64_t pages = 0;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		pages += tt_changes_pages_from(&volume->guards, volume->guards.first);
	}
	return pages;
}

uint64_t
tt_pages_changed_since(const struct tt_volume *volume, uint64_t time)
{
	const struct tt_changes *changes = &volume->changes;

	return tt_changes_pages_from(changes, time == 0 ? changes->first :
							  tt_changes_after_time(changes, time - 1));
}

uint64_t
tt_seq_after_pages(const struct tt_history *history, bool guarded, uint64_t since, uint32_t pages,
		   uint64_t limit)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		limit = tt_changes_seq_after_pages(guarded ? &volume->guards : &volume->changes,
						   since, pages, limit);
	}
	return limit;
}

uint64_t
tt_oldest_change_time(const struct tt_history *history)
{
	const struct tt_volume *volume;
	uint64_t oldest = TT_MAX_TIME;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		const struct tt_changes *changes = &volume->changes;

		if (tt_changes_count(changes) > 0) {
			oldest = spdk_min(oldest, tt_changes_get(changes, changes->first).time);
		}
	}
	return oldest;
}

uint64_t
tt_last_change_seq(const struct tt_volume *volume)
{
	const struct tt_changes *changes = &volume->changes;

	return tt_changes_count(changes) > 0 ? tt_changes_get(changes, changes->end - 1).seq : 0;
}
