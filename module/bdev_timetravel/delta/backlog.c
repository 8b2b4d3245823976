/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/packer.h"
#include "index/totals.h"

/* In random memory accesses. */
#define PAGE_WORK 4U

static bool
has_unlisted_changes(const struct tt_backlog *backlog, const struct tt_volume *volume)
{
	return backlog->listed.caught_up_to < tt_last_change_seq(volume);
}

/* Expiry may have overtaken the listing. Without history, it always does. */
static void
keep_up(const struct tt_packer *packer, struct tt_backlog *backlog, const struct tt_volume *volume)
{
	struct tt_backlog_place *listed = &backlog->listed;
	uint64_t gone = packer->space->policy.values[TT_KEEP_HISTORY] ?
				volume->last_expired_seq :
				spdk_max(volume->last_expired_seq, tt_last_change_seq(volume));

	if (listed->caught_up_to < gone) {
		listed->caught_up_to = gone;
		listed->change_page = 0;
		backlog->survey_again = true;
	}
	if (backlog->survey_again && listed->page == UINT64_MAX) {
		backlog->survey_again = false;
		backlog->done.page = listed->page = 0;
	}
}

static bool
needs_survey(const struct tt_backlog *backlog, const struct tt_volume *volume)
{
	return backlog->listed.page != UINT64_MAX && tt_volume_outlives_window(volume);
}

/* The one that is furthest behind with its changes, else one to survey, else NULL. */
static const struct tt_volume *
next_volume(struct tt_packer *packer, bool surveys)
{
	const struct tt_volume *volume, *chosen = NULL;
	uint64_t oldest = UINT64_MAX;

	TAILQ_FOREACH(volume, &packer->history->volumes, link) {
		struct tt_backlog *backlog = &packer->backlogs[volume->id];
		uint64_t seq = UINT64_MAX;

		keep_up(packer, backlog, volume);
		if (has_unlisted_changes(backlog, volume)) {
			seq = backlog->listed.caught_up_to;
		} else if (surveys && needs_survey(backlog, volume)) {
			seq = TT_MAX_SEQ;
		}
		if (seq < oldest && !volume->deleted) {
			chosen = volume;
			oldest = seq;
		}
	}
	return chosen;
}

bool
tt_backlog_any(struct tt_packer *packer, bool surveys)
{
	return next_volume(packer, surveys) != NULL;
}

/* If the next version is a delta already, as after a rollback, what ends its chain is as good. */
static void
consider(const struct tt_volume *volume, struct tt_jobs *jobs,
	 const struct tt_version_info *version)
{
	const struct tt_contents *contents = &volume->history->store.contents;
	uint32_t reference = version->next_content;
	union tt_refcounts counts;

	if (!tt_content_has_data(version->content) || version->next_seq == 0 ||
	    version->is_inherited) {
		return;
	}
	reference = tt_content_has_data(reference) ? reference : TT_ZERO_CONTENT;
	counts = tt_refcounts(contents, version->content);
	if (counts.form != TT_RAW || counts.present != 0) {
		return;
	}
	while (reference != TT_ZERO_CONTENT && tt_content_reference(contents, reference) != 0) {
		reference = tt_content_reference(contents, reference);
	}
	tt_jobs_add(jobs,
		    (struct tt_job){.content = version->content,
				    .reference = reference != version->content ? reference : 0});
}

/* Returns the work done, or -EINPROGRESS if the index cannot answer yet. So does the next. */
static int
list_change(struct tt_backlog_place *place, struct tt_cursor *changes, struct tt_jobs *jobs)
{
	struct tt_change change;

	changes->seq = place->caught_up_to + 1;
	changes->page = place->change_page;
	if (tt_cursor_next_change(changes, &change) != 0) {
		return -EINPROGRESS;
	}
	if (change.count == 0) {
		place->caught_up_to = tt_last_change_seq(changes->volume);
		place->change_page = 0;
		return 1;
	}
	place->caught_up_to = change.seq - 1;
	for (place->change_page = change.page; place->change_page < change.page + change.count;
	     place->change_page++) {
		struct tt_cursor before = {changes->volume, place->change_page,
					   .seq = change.seq - 1};
		struct tt_version_info version;

		if (tt_cursor_version(&before, &version) != 0) {
			return -EINPROGRESS;
		}
		consider(changes->volume, jobs, &version);
	}
	return (int)(change.count * PAGE_WORK);
}

static int
survey_version(struct tt_backlog_place *place, const struct tt_volume *volume, struct tt_jobs *jobs)
{
	struct tt_cursor cursor = {volume, place->page, .seq = place->seq};
	struct tt_version_info version;

	if (tt_cursor_next_version(&cursor, &version) != 0) {
		return -EINPROGRESS;
	}
	if (version.next_seq != 0 && version.next_seq <= volume->history->window_start.seq) {
		consider(volume, jobs, &version);
	} else if (version.seq != 0) {
		cursor.page++;
		cursor.seq = 0;
	}
	place->page = cursor.page < tt_volume_pages(volume) ? cursor.page : UINT64_MAX;
	place->seq = cursor.seq;
	return version.seq != 0 ? PAGE_WORK : 1;
}

uint32_t
tt_backlog_list(struct tt_packer *packer, struct tt_jobs *jobs, bool surveys)
{
	const struct tt_volume *volume = next_volume(packer, surveys);
	struct tt_cursor changes = {.volume = volume};
	uint32_t work = 0;

	while (volume != NULL && work < packer->history->store.env->slice &&
	       !tt_jobs_are_nearly_full(jobs)) {
		struct tt_backlog *backlog = &packer->backlogs[volume->id];
		int rc;

		/* A bulk change is listed once it is whole. */
		if (tt_volume_is_changing(volume)) {
			return work + 1;
		}
		if (has_unlisted_changes(backlog, volume)) {
			rc = list_change(&backlog->listed, &changes, jobs);
		} else if (surveys && needs_survey(backlog, volume)) {
			rc = survey_version(&backlog->listed, volume, jobs);
		} else {
			break;
		}
		if (rc < 0) {
			return work + 1;
		}
		work += rc;
	}
	return work;
}

void
tt_backlog_settle(struct tt_packer *packer, bool done)
{
	const struct tt_volume *volume;

	TAILQ_FOREACH(volume, &packer->history->volumes, link) {
		struct tt_backlog *backlog = &packer->backlogs[volume->id];

		if (done) {
			backlog->done = backlog->listed;
		} else {
			backlog->listed = backlog->done;
		}
	}
}
