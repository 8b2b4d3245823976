/* SPDX-License-Identifier: BSD-3-Clause */

#include "delta/backlog.h"

#include "history/history.h"

/* In random memory accesses. */
#define PAGE_WORK 4U

static void
keep_up(struct tt_volume *volume)
{
	struct tt_backlog *backlog = &volume->backlog;
	/* Without history, a change is gone before its version could be read. */
	uint64_t first = volume->history->policy.values[TT_KEEP_HISTORY] ? volume->changes.first :
									   volume->changes.end;

	if (backlog->listed.change < first) {
		backlog->listed.change = first;
		backlog->survey_again = true;
	}
	if (backlog->survey_again && backlog->listed.page == UINT64_MAX) {
		backlog->survey_again = false;
		backlog->done.page = backlog->listed.page = 0;
	}
}

static bool
needs_survey(const struct tt_volume *volume)
{
	return volume->backlog.listed.page != UINT64_MAX && tt_volume_outlives_window(volume);
}

/* The one with the oldest change, else one to survey, else NULL. */
static struct tt_volume *
next_volume(struct tt_history *history, bool surveys)
{
	struct tt_volume *volume, *chosen = NULL;
	uint64_t oldest = UINT64_MAX;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		uint64_t seq = UINT64_MAX;

		keep_up(volume);
		if (volume->backlog.listed.change < volume->changes.end) {
			seq = tt_changes_get(&volume->changes, volume->backlog.listed.change).seq;
		} else if (surveys && needs_survey(volume)) {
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
tt_backlog_any(struct tt_history *history, bool surveys)
{
	return next_volume(history, surveys) != NULL;
}

/* If the next version is a delta already, as after a rollback, what ends its chain is as good. */
static void
consider(const struct tt_volume *volume, struct tt_jobs *jobs, const struct tt_version *version)
{
	const struct tt_contents *contents = &volume->history->store.contents;
	uint32_t reference = tt_version(volume->history, version->next)->content;
	union tt_standing standing;

	if (!tt_content_has_data(version->content)) {
		return;
	}
	reference = tt_content_has_data(reference) ? reference : TT_ZERO_CONTENT;
	standing = tt_standing(contents, version->content);
	if (standing.form != TT_RAW || standing.present != 0) {
		return;
	}
	while (reference != TT_ZERO_CONTENT && tt_content_reference(contents, reference) != 0) {
		reference = tt_content_reference(contents, reference);
	}
	tt_jobs_add(jobs,
		    (struct tt_job){.content = version->content,
				    .reference = reference != version->content ? reference : 0});
}

static uint32_t
list_change(struct tt_volume *volume, struct tt_jobs *jobs)
{
	struct tt_change change = tt_changes_get(&volume->changes, volume->backlog.listed.change++);

	for (uint64_t page = change.page; page < change.page + change.count; page++) {
		uint32_t id = tt_versions_find(volume, page, change.seq - 1);

		if (id != 0 && tt_versions_next(volume, page, id) != 0) {
			consider(volume, jobs, tt_version(volume->history, id));
		}
	}
	return change.count * PAGE_WORK;
}

static uint32_t
survey_version(struct tt_volume *volume, struct tt_jobs *jobs)
{
	struct tt_backlog_place *place = &volume->backlog.listed;
	uint32_t id = tt_versions_after(volume, place->page, place->seq);
	uint32_t next = id != 0 ? tt_versions_next(volume, place->page, id) : 0;
	const struct tt_history *history = volume->history;

	if (next != 0 && tt_version_seq(tt_version(history, next)) <= history->horizon.seq) {
		consider(volume, jobs, tt_version(history, id));
		place->seq = tt_version_seq(tt_version(history, id));
		return PAGE_WORK;
	}
	place->seq = 0;
	place->page = tt_table_next(&volume->pages, place->page);
	if (place->page >= tt_volume_pages(volume)) {
		place->page = UINT64_MAX;
	}
	return id != 0 ? PAGE_WORK : 1;
}

uint32_t
tt_backlog_list(struct tt_history *history, struct tt_jobs *jobs, bool surveys)
{
	struct tt_volume *volume = next_volume(history, surveys);
	uint32_t work = 0;

	while (volume != NULL && work < history->store.env->slice &&
	       !tt_jobs_are_nearly_full(jobs)) {
		if (volume->backlog.listed.change < volume->changes.end) {
			work += list_change(volume, jobs);
		} else if (surveys && needs_survey(volume)) {
			work += survey_version(volume, jobs);
		} else {
			break;
		}
	}
	return work;
}

void
tt_backlog_settle(struct tt_history *history, bool done)
{
	struct tt_volume *volume;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		if (done) {
			volume->backlog.done = volume->backlog.listed;
		} else {
			volume->backlog.listed = volume->backlog.done;
		}
	}
}
