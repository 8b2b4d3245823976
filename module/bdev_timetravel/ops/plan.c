/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/plan.h"

#include "ops/tasks.h"
#include "records/page_records.h"

/* In random memory accesses. */
#define PAGE_WORK 4U

static bool
is_too_heavy(const struct tt_bulk *bulk)
{
	return tt_bulk_weight(bulk) > TT_MAX_BULK_WEIGHT;
}

bool
tt_plan_is_ready(const struct tt_task *task, const struct tt_volume *source, enum tt_op op)
{
	struct tt_bulk_range range = {.op = op};
	struct tt_bulk bulk = {.volume = task->volume,
			       .seq = TT_MAX_SEQ,
			       .source = task->history->volume_by_id[source->id],
			       .ranges = &range};

	return !is_too_heavy(&bulk) || tt_scheduler_is_stuck(task->tasks->space);
}

/* Pages that have no versions now may still have had data at a point that has expired. */
static int
skip(struct tt_plan *plan)
{
	const struct tt_bulk *bulk = &plan->bulk;
	uint64_t end = bulk->ranges[0].page + bulk->ranges[0].count;
	struct tt_cursor cursor = {bulk->volume, spdk_max(plan->page, bulk->ranges[0].page),
				   .seq = 0};
	int rc;

	if (!bulk->partial || bulk->at >= bulk->volume->forgotten_zero) {
		return plan->follows_change && tt_bulk_covers(bulk, plan->page) ?
			       0 :
			       tt_bulk_skip(bulk, &plan->page);
	}
	plan->page = cursor.page;
	rc = tt_cursor_skip(&cursor);
	if (rc == 0 && spdk_min(cursor.page, end) > plan->page) {
		tt_missing_add(plan->missing, plan->page, spdk_min(cursor.page, end) - plan->page);
	}
	plan->page = cursor.page < end ? cursor.page : TT_MAX_PAGES;
	return rc;
}

static int
count_page(struct tt_plan *plan)
{
	struct tt_bulk_outcome outcome;
	int rc = skip(plan);

	if (rc != 0 || plan->page == TT_MAX_PAGES ||
	    (rc = tt_bulk_compare(&plan->bulk, plan->page, &outcome)) != 0) {
		return rc;
	}
	/* The present would need the key. An undo goes back to what was the present anyway. */
	if (outcome.changes && !plan->bulk.keeps_purged &&
	    (rc = tt_content_check_key(&outcome.content)) != 0) {
		return rc;
	}
	if (outcome.content.form == TT_GAP) {
		tt_missing_add(plan->missing, plan->page, 1);
	}
	if (outcome.was_purged && plan->purged_pages++ == 0) {
		plan->purged_page = outcome.source_page;
	}
	if (outcome.changes && plan->versions++ < TT_MAX_LISTED_PAGES) {
		plan->listing.pages[plan->listing.count++] = plan->page;
	}
	if (plan->stops_at_conflicts) {
		plan->conflict = outcome.conflict;
	}
	plan->follows_change = outcome.changes;
	plan->page++;
	plan->looked++;
	return 0;
}

int
tt_plan_count(struct tt_plan *plan, struct tt_task *task)
{
	struct tt_history *history = task->history;
	int rc = 0;

	history->cache.reads_ahead = true;
	for (uint32_t work = 0; rc == 0 && plan->page != TT_MAX_PAGES;
	     work += PAGE_WORK + plan->bulk.three_way.count) {
		rc = work >= history->store.env->slice || plan->conflict.others != 0 ?
			     -EINPROGRESS :
			     count_page(plan);
	}
	history->cache.reads_ahead = false;
	if (rc == 0 && plan->conflict.others != 0) {
		return -EINPROGRESS;
	}
	if (rc == -ENOKEY) {
		return tt_history_key_error(&history->store, &task->error);
	}
	return rc == 0 || rc == -EINPROGRESS ?
		       rc :
		       tt_index_error(plan->bulk.volume, plan->page, &task->error);
}

/* A content of its own costs the volume nothing more, unless it has to be unpacked. */
int
tt_plan_check_quota(const struct tt_plan *plan, struct tt_task *task)
{
	const struct tt_volume *volume = plan->bulk.volume;
	uint64_t packed = volume->tallies[TT_PACKED_ROWS] + volume->tallies[TT_ALIAS_ROWS] +
			  volume->tallies[TT_LEGACY_ROWS];
	uint64_t pages =
		plan->bulk.source != volume ? plan->versions : spdk_min(plan->versions, packed);

	return tt_quota_admit_bulk(task->tasks->space, volume, pages + TT_EDGES, plan->versions,
				   &task->error);
}

static int
log_versions(struct tt_plan *plan, struct tt_task *task, uint8_t *body, struct tt_encoder *out)
{
	int rc = tt_is_paused(&task->history->store.pauses, TT_WORK_SHARING) ?
			 -EINPROGRESS :
			 tt_encode_versions(out, &plan->bulk, &plan->listing, NULL);

	if (rc != 0) {
		return rc == -EINPROGRESS ?
			       rc :
			       tt_index_error(task->volume, plan->listing.pages[0], &task->error);
	}
	task->commit.recounts = plan->listing.shares;
	task->commit.work = plan->listing.count;
	task->tasks->space->records->sharings++;
	return tt_task_log(task, TT_RECORD_VERSIONS, body, out);
}

int
tt_plan_log(struct tt_plan *plan, struct tt_task *task, uint64_t versions)
{
	uint32_t limit = task->history->store.env->limits.listed_pages;
	uint8_t body[TT_MAX_CHANGE_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (plan->page == TT_MAX_PAGES &&
	    plan->versions <= (limit != 0 ? limit : TT_MAX_LISTED_PAGES)) {
		return log_versions(plan, task, body, &out);
	}
	if (is_too_heavy(&plan->bulk) && !task->history->store.failed) {
		return tt_task_stuck_error(task);
	}
	tt_encode_bulk(&out, &plan->bulk, versions);
	return tt_task_log(task, TT_RECORD_BULK, body, &out);
}
