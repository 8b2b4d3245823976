/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/query.h"

#include "index/changes.h"
#include "index/stamps.h"

#include "ops/tasks.h"

/* In random memory accesses.  */
#define VERSION_WORK 4U

static bool
has_since(const struct tt_query *query)
{
	return query->kind == TT_QUERY_VERSIONS_IN || query->kind == TT_QUERY_CHANGES_IN ||
	       query->kind == TT_QUERY_DIFF;
}

static bool
is_diff(const struct tt_query *query)
{
	return query->kind == TT_QUERY_DIFF || query->kind == TT_QUERY_DIFF_FROM_ZERO;
}

static bool
is_by_time(const struct tt_query *query)
{
	return query->kind == TT_QUERY_CHANGES_IN || query->kind == TT_QUERY_CHANGES_ALL;
}

static struct tt_extent
extent_of(const struct tt_query *query)
{
	return tt_extent_of(query->offset, query->length, query->task.volume->history->page_shift);
}

/* What happened in a period is known only inside the window. A state can also be pinned. */
static unsigned int
reach_of(const struct tt_query *query)
{
	return is_by_time(query) || query->kind == TT_QUERY_VERSIONS_IN ?
		       TT_WINDOW_ONLY :
		       TT_OR_PINNED | (query->missing != NULL ? TT_OR_GUARDED : 0);
}

static bool
is_gone(const struct tt_query *query, uint64_t seq)
{
	const struct tt_volume *volume = query->task.volume;

	return seq < tt_point_oldest(volume).seq &&
	       !(reach_of(query) == TT_OR_PINNED && tt_pins_any(&volume->pins, seq, seq + 1));
}

static int
start_position(struct tt_query *query)
{
	struct tt_task *task = &query->task;
	unsigned int reach = reach_of(query);
	struct tt_point since = {0}, until = {0};
	int rc = 0;

	if (has_since(query)) {
		rc = tt_point_resolve(task->volume, &query->since, reach | TT_OR_CREATION, &since,
				      &task->error);
	} else if (query->kind == TT_QUERY_CHANGES_ALL) {
		since = tt_point_oldest(task->volume);
	}
	if (rc == 0) {
		rc = tt_point_resolve(task->volume, &query->until, reach, &until, &task->error);
	}
	rc = rc != 0 ? rc :
		       tt_period_check(&query->since, since, &query->until, until, &task->error);
	if (rc != 0) {
		return rc;
	}
	query->position = (struct tt_query_position){
		.since = since.seq,
		.until = until.seq,
		.seq = since.seq + 1,
		.page = is_by_time(query) ? 0 : extent_of(query).page,
	};
	return 0;
}

static int
check_position(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	const struct tt_query_position *position = &query->position;
	uint64_t oldest = tt_point_oldest(volume).seq;
	bool expired;

	if (position->since > position->until || position->until > volume->history->seq ||
	    position->seq <= position->since || position->seq > position->until + 1 ||
	    tt_clock_lost(&volume->history->clock, position->until) != NULL ||
	    (!is_by_time(query) && position->page < extent_of(query).page)) {
		return tt_fail(&query->task.error, -EINVAL,
			       "cursor does not belong to this query. Pass next_cursor unchanged, "
			       "with the same parameters, or start again without one");
	}
	expired = is_by_time(query) ? position->seq <= oldest :
				      is_gone(query, position->until) ||
					      (has_since(query) && is_gone(query, position->since));
	if (expired) {
		return tt_fail(&query->task.error, -ERANGE,
			       "cursor has expired: the window now starts at seq:%" PRIu64
			       ". Start again without one",
			       oldest);
	}
	return 0;
}

/* False if the page of results is full, so that the position has to say where to go on. */
static bool
add_entry(struct tt_query *query, const struct tt_change *change, bool purged)
{
	query->has_position = query->count == query->limit;
	if (query->has_position) {
		return false;
	}
	query->entries[query->count++] = (struct tt_entry){
		.page = change->page,
		.count = change->count,
		.seq = change->seq,
		.wall = tt_clock_wall(&query->task.volume->history->clock, change->time),
		.op = change->op,
		.purged = purged,
	};
	return true;
}

static bool
extend_entry(struct tt_query *query, const struct tt_change *change, bool purged)
{
	struct tt_entry *end = &query->entries[query->count];

	if (query->count == 0 || end[-1].seq != change->seq || end[-1].op != change->op ||
	    end[-1].purged != purged || end[-1].page + end[-1].count != change->page) {
		return false;
	}
	end[-1].count += change->count;
	return true;
}

/* Cuts the change down to its first pages that are all purged, or all not. */
static int
take_alike(const struct tt_volume *volume, struct tt_change *change, bool *purged)
{
	*purged = false;
	for (uint32_t i = 0; tt_volume_may_have_purged(volume) && i < change->count; i++) {
		struct tt_cursor cursor = {volume, change->page + i, .seq = change->seq};
		struct tt_content content;
		int rc = tt_cursor_content(&cursor, &content);

		if (rc != 0 && i == 0) {
			return rc;
		}
		if (i > 0 && (rc != 0 || (content.form == TT_PURGED) != *purged)) {
			change->count = i;
			break;
		}
		*purged = content.form == TT_PURGED;
	}
	return 0;
}

/* Each of the next four takes one step, and returns 1 at the end of the page of results. */
static int
list_change(struct tt_query *query, uint32_t *work)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_query_position *position = &query->position;
	struct tt_cursor cursor = {volume, position->page, .seq = position->seq};
	struct tt_change change;
	int rc = tt_cursor_next_change(&cursor, &change);
	bool purged;

	if ((rc == 0 && change.count == 0) || cursor.seq > position->until) {
		return 1;
	}
	position->seq = cursor.seq;
	position->page = cursor.page;
	rc = rc != 0 ? rc : take_alike(volume, &change, &purged);
	if (rc != 0) {
		return rc;
	}
	if (!extend_entry(query, &change, purged) && !add_entry(query, &change, purged)) {
		return 1;
	}
	position->page += change.count;
	*work += tt_volume_may_have_purged(volume) ? change.count * VERSION_WORK : 0;
	return 0;
}

/* Moves to the next page that may have a version after the period's start. */
static int
leave_page(struct tt_query *query)
{
	struct tt_query_position *position = &query->position;
	struct tt_cursor next = {query->task.volume, position->page + 1, .seq = position->since};
	int rc = tt_cursor_skip(&next);

	if (rc != -EINPROGRESS) {
		position->page = next.page;
		position->seq = position->since + 1;
	}
	return rc == -EINPROGRESS ? rc : 0;
}

/* The next version of the page that belongs in the answer. Its seq is 0 if there is none. */
static int
next_version(struct tt_query *query, struct tt_version *version)
{
	struct tt_query_position *position = &query->position;
	bool is_at = query->kind == TT_QUERY_VERSION_AT;
	struct tt_cursor cursor = {query->task.volume, position->page,
				   .seq = is_at ? position->until : position->seq - 1};
	int rc = is_at ? tt_cursor_version(&cursor, version) :
			 tt_cursor_next_version(&cursor, version);

	if (rc == -EINPROGRESS && !is_at) {
		position->seq = spdk_min(cursor.seq, position->until) + 1;
	}
	if (rc == 0 && (version->seq < position->seq || version->seq > position->until)) {
		version->seq = 0;
	}
	return rc == 0 && version->seq != 0 && version->content.form == TT_LOST ? -EIO : rc;
}

/* What only a clone or a rollback still borrows may go at any moment, even during this task. */
static bool
is_kept(const struct tt_volume *volume, const struct tt_version *version)
{
	return version->content.form != TT_GAP &&
	       (version->end == 0 || version->end > volume->window_start.seq ||
		version->is_guarded || tt_pins_any(&volume->pins, version->seq, version->end));
}

static int
list_version(struct tt_query *query, uint32_t *work)
{
	struct tt_query_position *position = &query->position;
	struct tt_extent extent = extent_of(query);
	struct tt_version version = {0};
	int rc;

	if (position->page >= extent.page + extent.count) {
		return 1;
	}
	rc = position->seq > position->until ? 0 : next_version(query, &version);
	if (rc != 0 || version.seq == 0) {
		return rc != 0						? rc :
		       position->page + 1 == extent.page + extent.count ? 1 :
									  leave_page(query);
	}
	if (is_kept(query->task.volume, &version)) {
		struct tt_change change = {version.seq, version.time, position->page, 1,
					   .op = version.op};

		if (!add_entry(query, &change, version.content.form == TT_PURGED)) {
			return 1;
		}
		query->entries[query->count - 1].guarded = version.is_guarded;
		*work += VERSION_WORK;
	}
	position->seq = version.seq + 1;
	return 0;
}

static int
list_difference(struct tt_query *query, uint32_t *work)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_query_position *position = &query->position;
	struct tt_cursor since = {volume, position->page, .seq = position->since};
	struct tt_cursor until = {volume, position->page, .seq = position->until};
	struct tt_cursor next = {volume, position->page + 1, .seq = position->since};
	struct tt_change change = {.page = position->page, .count = 1};
	struct tt_extent extent = extent_of(query);
	struct tt_version before = {0}, after;
	bool purged;
	int rc;

	if (position->page >= tt_volume_size_at(volume, position->until) >>
		    volume->history->page_shift ||
	    (query->length > 0 && position->page >= extent.page + extent.count)) {
		return 1;
	}
	rc = tt_cursor_version(&until, &after);
	rc = rc != 0 || !has_since(query) ? rc : tt_cursor_version(&since, &before);
	if (rc != 0 || tt_cursor_skip(&next) == -EINPROGRESS) {
		return rc != 0 ? rc : -EINPROGRESS;
	}
	purged = after.content.form == TT_PURGED;
	change.op = after.content.form == TT_ZEROS ? TT_OP_ZERO : TT_OP_WRITE;
	if ((purged ? before.seq != after.seq :
		      !tt_content_equals(&before.content, &after.content)) &&
	    !extend_entry(query, &change, purged) && !add_entry(query, &change, purged)) {
		return 1;
	}
	position->page = next.page;
	++*work;
	return 0;
}

static int
list_missing(struct tt_query *query, uint32_t *work)
{
	struct tt_query_position *position = &query->position;
	struct tt_cursor cursor = {query->task.volume, position->page, position->until,
				   .partial = true};
	struct tt_extent extent = extent_of(query);
	struct tt_content content;
	int rc;

	if (query->missing == NULL || position->page == extent.page + extent.count) {
		return 1;
	}
	query->missing->is_partial = !tt_volume_keeps(query->task.volume, position->until);
	query->read.partial = true;
	rc = tt_cursor_content(&cursor, &content);
	if (rc == 0 && content.form == TT_GAP) {
		tt_missing_add(query->missing, position->page, 1);
	}
	position->page += rc == 0;
	return rc;
}

static int
read_data(void *arg)
{
	struct tt_query *query = arg;
	uint32_t shift = query->task.volume->history->page_shift;
	uint64_t total =
		query->kind == TT_QUERY_READ ? query->length : (uint64_t)query->count << shift;

	while (query->data != NULL && query->bytes_read < total) {
		uint64_t offset = query->offset + query->bytes_read, at = query->position.until;
		uint64_t length = spdk_min(total - query->bytes_read, TT_MAX_IO_SIZE);
		int rc;

		if (query->kind != TT_QUERY_READ) {
			const struct tt_entry *entry = &query->entries[query->bytes_read >> shift];

			offset = entry->page << shift;
			length = UINT64_C(1) << shift;
			at = entry->seq;
			if (entry->purged) {
				query->bytes_read += length;
				continue;
			}
		}
		rc = tt_task_read(&query->task, &query->read, offset, length, at,
				  query->data + query->bytes_read);
		if (rc != 0) {
			return rc;
		}
		query->bytes_read += length;
	}
	return 0;
}

static int
resolve(void *arg)
{
	struct tt_query *query = arg;
	int rc = query->has_position ? check_position(query) : start_position(query);

	query->has_position = false;
	return rc;
}

static int
list(void *arg)
{
	struct tt_query *query = arg;
	struct tt_history *history = query->task.history;
	int rc = 0;

	history->cache.reads_ahead = is_diff(query);
	for (uint32_t work = 0; rc == 0; work++) {
		rc = work >= history->store.env->slice ? -EINPROGRESS :
		     is_diff(query)		       ? list_difference(query, &work) :
		     query->kind == TT_QUERY_READ      ? list_missing(query, &work) :
		     is_by_time(query)		       ? list_change(query, &work) :
							 list_version(query, &work);
	}
	history->cache.reads_ahead = false;
	return rc > 0 ?
		       0 :
	       rc == -EINPROGRESS ?
		       rc :
		       tt_index_error(query->task.volume, query->position.page, &query->task.error);
}

/* What a replica received is listed under the stamp that ends its change, with the source's time.
 */
static int
use_stamps(void *arg)
{
	struct tt_query *query = arg;
	const struct tt_volume *volume = query->task.volume;
	uint64_t *next = &query->task.steps.progress;

	for (uint32_t work = 0;
	     *next < query->count && !is_diff(query) && tt_has_stamps(&volume->replica);
	     ++*next, work += VERSION_WORK) {
		struct tt_entry *entry = &query->entries[*next];
		struct tt_stamp stamp;
		int rc = work >= volume->history->store.env->slice ?
				 -EINPROGRESS :
				 tt_stamp_after(volume, entry->seq, &stamp);

		if (rc != 0) {
			return rc == -EINPROGRESS ?
				       rc :
				       tt_index_error(volume, entry->page, &query->task.error);
		}
		if (stamp.kind != TT_STAMP_NONE && stamp.kind != TT_STAMP_DEMOTED) {
			entry->seq = stamp.point.seq;
			entry->wall = stamp.wall;
		}
	}
	return 0;
}

const struct tt_task_type g_tt_query = {
	.steps = TT_STEPS(TT_STEP(resolve), TT_STEP(list), TT_STEP(read_data), TT_STEP(use_stamps)),
};
