/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/query.h"

#include "history/history.h"

/* In random memory accesses. An entry's time takes a search of the changes. */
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
start_cursor(struct tt_query *query)
{
	struct tt_task *task = &query->task;
	unsigned int reach = reach_of(query);
	struct tt_point since = {0}, until;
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
	if (rc != 0 ||
	    tt_period_check(&query->since, since, &query->until, until, &task->error) != 0) {
		return task->error.code;
	}
	query->cursor = (struct tt_cursor){
		.since = since.seq,
		.until = until.seq,
		.seq = since.seq + 1,
		.page = is_by_time(query) ? 0 : extent_of(query).page,
	};
	return 0;
}

static int
check_cursor(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	const struct tt_cursor *cursor = &query->cursor;
	uint64_t oldest = tt_point_oldest(volume).seq;
	bool expired;

	if (cursor->since > cursor->until || cursor->until > volume->history->seq ||
	    cursor->seq <= cursor->since || cursor->seq > cursor->until + 1 ||
	    tt_clock_lost(&volume->history->clock, cursor->until) != NULL ||
	    (!is_by_time(query) && cursor->page < extent_of(query).page)) {
		return tt_fail(&query->task.error, -EINVAL,
			       "cursor does not belong to this query. Pass next_cursor unchanged, "
			       "with the same parameters, or start again without one");
	}
	expired = is_by_time(query) ? cursor->seq <= oldest :
				      is_gone(query, cursor->until) ||
					      (has_since(query) && is_gone(query, cursor->since));
	if (expired) {
		return tt_fail(&query->task.error, -ERANGE,
			       "cursor has expired: the window now starts at seq:%" PRIu64
			       ". Start again without one",
			       oldest);
	}
	return 0;
}

/* False if the page of results is full, so that the cursor has to say where to go on. */
static bool
add_entry(struct tt_query *query, const struct tt_change *change, bool purged)
{
	query->has_cursor = query->count == query->limit;
	if (query->has_cursor) {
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
static bool
take_alike(const struct tt_volume *volume, struct tt_change *change)
{
	bool purged = false;

	for (uint32_t i = 0; volume->purged_versions > 0 && i < change->count; i++) {
		bool is = tt_versions_get(volume, change->page + i, change->seq).content ==
			  TT_PURGED_CONTENT;

		if (i > 0 && is != purged) {
			change->count = i;
			break;
		}
		purged = is;
	}
	return purged;
}

static int
list_changes(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	const struct tt_changes *changes = &volume->changes;
	struct tt_cursor *cursor = &query->cursor;
	uint64_t index = tt_changes_seek(changes, cursor->seq, cursor->page);

	/* The cursor may lie inside the entry before. */
	index -= index > changes->first && tt_changes_get(changes, index - 1).seq == cursor->seq;
	for (uint32_t work = 0; index < changes->end;) {
		struct tt_change change = tt_changes_get(changes, index);
		uint64_t end = change.page + change.count;
		bool purged;

		if (change.seq > cursor->until) {
			break;
		}
		if (change.seq == cursor->seq && cursor->page >= end) {
			index++;
			continue;
		}
		cursor->page = change.page = change.seq == cursor->seq ?
						     spdk_max(cursor->page, change.page) :
						     change.page;
		cursor->seq = change.seq;
		change.count = end - change.page;
		if (work >= volume->history->store.env->slice) {
			return -EINPROGRESS;
		}
		purged = take_alike(volume, &change);
		if (!extend_entry(query, &change, purged) && !add_entry(query, &change, purged)) {
			break;
		}
		cursor->page += change.count;
		work += volume->purged_versions > 0 ? change.count * VERSION_WORK : 1;
	}
	return 0;
}

/* The next version of the cursor's page that belongs in the answer. False if there is none. */
static bool
next_version(const struct tt_query *query, struct tt_version *version)
{
	const struct tt_volume *volume = query->task.volume;
	const struct tt_cursor *cursor = &query->cursor;
	bool is_at = query->kind == TT_QUERY_VERSION_AT;
	uint32_t id;

	/* What a clone began with comes first, and may not be among its own versions yet. */
	*version =
		tt_versions_get(volume, cursor->page, is_at ? cursor->until : volume->created.seq);
	if (!is_at && tt_version_seq(version) < cursor->seq) {
		id = tt_versions_after(volume, cursor->page, cursor->seq - 1);
		*version = id == 0 ? *version : *tt_version(volume->history, id);
	}
	return tt_version_seq(version) >= cursor->seq && tt_version_seq(version) <= cursor->until;
}

static int
list_versions(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_extent extent = extent_of(query);
	struct tt_cursor *cursor = &query->cursor;

	for (uint32_t work = 0; cursor->page < extent.page + extent.count; work++) {
		struct tt_version version;
		struct tt_change change = {.page = cursor->page, .count = 1};

		if (work >= volume->history->store.env->slice) {
			return -EINPROGRESS;
		}
		if (!next_version(query, &version)) {
			cursor->page =
				spdk_max(tt_volume_skip(volume, cursor->page), cursor->page + 1);
			cursor->seq = cursor->since + 1;
			continue;
		}
		change.seq = tt_version_seq(&version);
		if (version.content == TT_GAP_CONTENT) {
			cursor->seq = change.seq + 1;
			continue;
		}
		change.time = tt_version_time(volume, &version);
		change.op = tt_version_op(&version);
		if (!add_entry(query, &change, version.content == TT_PURGED_CONTENT)) {
			break;
		}
		query->entries[query->count - 1].guarded = tt_version_is_guarded(volume, &version);
		cursor->seq = change.seq + 1;
		work += VERSION_WORK;
	}
	return 0;
}

static int
list_differences(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_cursor *cursor = &query->cursor;
	uint64_t end = tt_volume_size_at(volume, cursor->until) >> volume->history->page_shift;

	for (uint32_t work = 0; cursor->page < end; work++) {
		struct tt_version before =
			has_since(query) ? tt_versions_get(volume, cursor->page, cursor->since) :
					   (struct tt_version){0};
		struct tt_version after = tt_versions_get(volume, cursor->page, cursor->until);
		bool purged = after.content == TT_PURGED_CONTENT;
		struct tt_change change = {.page = cursor->page,
					   .count = 1,
					   .op = after.content == TT_ZERO_CONTENT ? TT_OP_ZERO :
										    TT_OP_WRITE};

		if (work >= volume->history->store.env->slice) {
			return -EINPROGRESS;
		}
		if ((purged ? before.stamp != after.stamp : before.content != after.content) &&
		    !extend_entry(query, &change, purged) && !add_entry(query, &change, purged)) {
			break;
		}
		cursor->page = spdk_max(tt_volume_skip(volume, cursor->page), cursor->page + 1);
	}
	return 0;
}

static void
list_missing(struct tt_query *query)
{
	struct tt_extent extent = extent_of(query);

	query->missing->is_partial = !tt_volume_keeps(query->task.volume, query->cursor.until);
	query->read.partial = true;
	for (uint64_t page = extent.page; page < extent.page + extent.count; page++) {
		if (tt_versions_recover(query->task.volume, page, query->cursor.until) ==
		    TT_GAP_CONTENT) {
			tt_missing_add(query->missing, page, 1);
		}
	}
}

static int
read_data(struct tt_query *query)
{
	uint32_t shift = query->task.volume->history->page_shift;
	uint64_t total =
		query->kind == TT_QUERY_READ ? query->length : (uint64_t)query->count << shift;

	while (query->data != NULL && query->bytes_read < total) {
		uint64_t offset = query->offset + query->bytes_read, at = query->cursor.until;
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
step(struct tt_task *task)
{
	struct tt_query *query = SPDK_CONTAINEROF(task, struct tt_query, task);
	int rc = 0;

	switch (query->stage) {
	case TT_QUERY_RESOLVING:
		rc = query->has_cursor ? check_cursor(query) : start_cursor(query);
		query->has_cursor = false;
		break;
	case TT_QUERY_LISTING:
		if (is_diff(query)) {
			rc = list_differences(query);
		} else if (query->kind != TT_QUERY_READ) {
			rc = is_by_time(query) ? list_changes(query) : list_versions(query);
		} else if (query->missing != NULL) {
			list_missing(query);
		}
		break;
	case TT_QUERY_READING:
		return read_data(query);
	}
	if (rc != 0) {
		return rc;
	}
	query->stage++;
	return -EINPROGRESS;
}

void
tt_query_submit(struct tt_query *query)
{
	tt_task_submit(&query->task, step);
}
