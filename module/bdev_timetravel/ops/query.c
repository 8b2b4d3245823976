/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/query.h"

#include "ops/tasks.h"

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
	for (uint32_t i = 0; volume->purged_versions > 0 && i < change->count; i++) {
		struct tt_cursor cursor = {volume, change->page + i, .seq = change->seq};
		uint32_t content;

		if (tt_cursor_content(&cursor, &content) != 0) {
			return -EINPROGRESS;
		}
		if (i > 0 && (content == TT_PURGED_CONTENT) != *purged) {
			change->count = i;
			break;
		}
		*purged = content == TT_PURGED_CONTENT;
	}
	return 0;
}

static int
list_changes(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_query_position *position = &query->position;
	struct tt_cursor cursor = {volume, position->page, .seq = position->seq};

	for (uint32_t work = 0;;) {
		struct tt_change change;
		bool purged;

		if (work >= volume->history->store.env->slice ||
		    tt_cursor_next_change(&cursor, &change) != 0) {
			return -EINPROGRESS;
		}
		if (change.count == 0 || change.seq > position->until) {
			return 0;
		}
		position->seq = change.seq;
		position->page = change.page;
		if (take_alike(volume, &change, &purged) != 0) {
			return -EINPROGRESS;
		}
		if (!extend_entry(query, &change, purged) && !add_entry(query, &change, purged)) {
			return 0;
		}
		cursor.page = position->page += change.count;
		work += volume->purged_versions > 0 ? change.count * VERSION_WORK : 1;
	}
}

/* The next version of the page that belongs in the answer. Its seq is 0 if there is none. */
static int
next_version(const struct tt_query *query, struct tt_version_info *version)
{
	const struct tt_query_position *position = &query->position;
	bool is_at = query->kind == TT_QUERY_VERSION_AT;
	struct tt_cursor cursor = {query->task.volume, position->page,
				   is_at ? position->until : position->seq - 1,
				   .with_details = true};

	if ((is_at ? tt_cursor_version(&cursor, version) :
		     tt_cursor_next_version(&cursor, version)) != 0) {
		return -EINPROGRESS;
	}
	if (version->seq < position->seq || version->seq > position->until) {
		version->seq = 0;
	}
	return 0;
}

static int
list_versions(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_extent extent = extent_of(query);
	struct tt_query_position *position = &query->position;

	for (uint32_t work = 0; position->page < extent.page + extent.count; work++) {
		struct tt_version_info version;
		struct tt_change change;

		if (work >= volume->history->store.env->slice ||
		    next_version(query, &version) != 0) {
			return -EINPROGRESS;
		}
		if (version.seq == 0) {
			position->page = spdk_max(tt_volume_skip(volume, position->page),
						  position->page + 1);
			position->seq = position->since + 1;
			continue;
		}
		if (version.content != TT_GAP_CONTENT) {
			change = (struct tt_change){version.seq, version.time, position->page, 1,
						    version.op};
			if (!add_entry(query, &change, version.content == TT_PURGED_CONTENT)) {
				break;
			}
			query->entries[query->count - 1].guarded = version.is_guarded;
			work += VERSION_WORK;
		}
		position->seq = version.seq + 1;
	}
	return 0;
}

static int
list_differences(struct tt_query *query)
{
	const struct tt_volume *volume = query->task.volume;
	struct tt_query_position *position = &query->position;
	uint64_t end = tt_volume_size_at(volume, position->until) >> volume->history->page_shift;

	for (uint32_t work = 0; position->page < end; work++) {
		struct tt_cursor since = {volume, position->page, .seq = position->since};
		struct tt_cursor until = {volume, position->page, .seq = position->until};
		struct tt_version_info before = {0}, after;
		struct tt_change change = {.page = position->page, .count = 1};
		bool purged;

		if (work >= volume->history->store.env->slice ||
		    (has_since(query) && tt_cursor_version(&since, &before) != 0) ||
		    tt_cursor_version(&until, &after) != 0) {
			return -EINPROGRESS;
		}
		purged = after.content == TT_PURGED_CONTENT;
		change.op = after.content == TT_ZERO_CONTENT ? TT_OP_ZERO : TT_OP_WRITE;
		if ((purged ? before.seq != after.seq : before.content != after.content) &&
		    !extend_entry(query, &change, purged) && !add_entry(query, &change, purged)) {
			break;
		}
		position->page =
			spdk_max(tt_volume_skip(volume, position->page), position->page + 1);
	}
	return 0;
}

static int
list_missing(struct tt_query *query)
{
	struct tt_extent extent = extent_of(query);
	struct tt_query_position *position = &query->position;

	query->missing->is_partial = !tt_volume_keeps(query->task.volume, position->until);
	query->read.partial = true;
	for (; position->page < extent.page + extent.count; position->page++) {
		struct tt_cursor cursor = {query->task.volume, position->page, position->until,
					   .partial = true};
		uint32_t content;

		if (tt_cursor_content(&cursor, &content) != 0) {
			return -EINPROGRESS;
		}
		if (content == TT_GAP_CONTENT) {
			tt_missing_add(query->missing, position->page, 1);
		}
	}
	return 0;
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

	if (is_diff(query)) {
		return list_differences(query);
	}
	if (query->kind == TT_QUERY_READ) {
		return query->missing != NULL ? list_missing(query) : 0;
	}
	return is_by_time(query) ? list_changes(query) : list_versions(query);
}

const struct tt_task_type g_tt_query = {
	.steps = TT_STEPS(TT_STEP(resolve), TT_STEP(list), TT_STEP(read_data)),
};
