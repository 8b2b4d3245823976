/* SPDX-License-Identifier: BSD-3-Clause */

#include "index/cursor.h"

#include "index/history.h"

/* Stands for the list of changes, which belongs to no page. */
#define CHANGES UINT64_MAX

static bool
is_delayed(const struct tt_cursor *cursor, uint64_t page)
{
	struct tt_env *env = cursor->volume->history->store.env;

	return env->delays_index != NULL && !cursor->must_answer &&
	       env->delays_index(env, cursor->volume->id, page);
}

int
tt_cursor_content(const struct tt_cursor *cursor, uint32_t *content)
{
	const struct tt_volume *volume = cursor->volume;

	if (cursor->seq == TT_LIVE && !tt_volume_inherits(volume, cursor->page)) {
		*content = tt_volume_live_content(volume, cursor->page);
		return 0;
	}
	if (is_delayed(cursor, cursor->page)) {
		return -EINPROGRESS;
	}
	if (cursor->reads_ahead) {
		tt_versions_prefetch(volume, cursor->page, cursor->seq);
	}
	*content = cursor->partial && cursor->seq != TT_LIVE ?
			   tt_versions_recover(volume, cursor->page, cursor->seq) :
			   tt_versions_get(volume, cursor->page, cursor->seq).content;
	return 0;
}

/* The version with this id; or with 0, the one that the page inherits, if any. */
static struct tt_version_info
describe(const struct tt_cursor *cursor, uint32_t id)
{
	const struct tt_volume *volume = cursor->volume;
	struct tt_version version = {0};
	struct tt_version_info info;
	uint32_t next;

	if (id != 0) {
		version = *tt_version(volume->history, id);
	} else if (tt_volume_inherits(volume, cursor->page)) {
		version = tt_versions_get(volume, cursor->page, volume->created.seq);
	}
	if (version.stamp == 0) {
		return (struct tt_version_info){0};
	}
	info = (struct tt_version_info){.seq = tt_version_seq(&version),
					.op = tt_version_op(&version),
					.content = version.content,
					.is_inherited = id == 0};
	next = id != 0 ? tt_versions_next(volume, cursor->page, id) :
			 tt_versions_oldest(volume, cursor->page);
	if (next != 0) {
		info.next_seq = tt_version_seq(tt_version(volume->history, next));
		info.next_content = tt_version(volume->history, next)->content;
	}
	if (cursor->with_details) {
		info.time = tt_version_time(volume, &version);
		info.is_guarded = tt_version_is_guarded(volume, &version);
	}
	return info;
}

int
tt_cursor_version(const struct tt_cursor *cursor, struct tt_version_info *version)
{
	if (is_delayed(cursor, cursor->page)) {
		return -EINPROGRESS;
	}
	*version = describe(cursor, tt_versions_find(cursor->volume, cursor->page, cursor->seq));
	return 0;
}

int
tt_cursor_next_version(struct tt_cursor *cursor, struct tt_version_info *version)
{
	const struct tt_volume *volume = cursor->volume;
	uint32_t id;

	if (is_delayed(cursor, cursor->page)) {
		return -EINPROGRESS;
	}
	*version = cursor->seq < volume->created.seq ? describe(cursor, 0) :
						       (struct tt_version_info){0};
	if (version->seq == 0 && (id = tt_versions_after(volume, cursor->page, cursor->seq)) != 0) {
		*version = describe(cursor, id);
	}
	cursor->seq = version->seq;
	if (version->seq == 0) {
		cursor->page = spdk_max(cursor->page + 1, tt_volume_skip(volume, cursor->page));
	}
	return 0;
}

static bool
is_behind(const struct tt_cursor *cursor, uint64_t index)
{
	struct tt_change change = tt_changes_get(&cursor->volume->changes, index);

	return change.seq < cursor->seq ||
	       (change.seq == cursor->seq && change.page + change.count <= cursor->page);
}

static uint64_t
find_change(const struct tt_cursor *cursor)
{
	const struct tt_changes *changes = &cursor->volume->changes;
	uint64_t index = cursor->change_hint;

	if (index >= changes->first && index < changes->end && is_behind(cursor, index) &&
	    (index + 1 == changes->end || !is_behind(cursor, index + 1))) {
		return index + 1;
	}
	index = tt_changes_seek(changes, cursor->seq, cursor->page);
	/* The cursor may lie inside the entry before. */
	return index - (index > changes->first && !is_behind(cursor, index - 1));
}

int
tt_cursor_next_change(struct tt_cursor *cursor, struct tt_change *change)
{
	const struct tt_changes *changes = &cursor->volume->changes;
	uint64_t index;

	if (is_delayed(cursor, CHANGES)) {
		return -EINPROGRESS;
	}
	index = find_change(cursor);
	if (index == changes->end) {
		*change = (struct tt_change){0};
		return 0;
	}
	*change = tt_changes_get(changes, index);
	if (change->seq == cursor->seq && change->page < cursor->page) {
		change->count -= cursor->page - change->page;
		change->page = cursor->page;
	}
	cursor->seq = change->seq;
	cursor->page = change->page;
	cursor->change_hint = index;
	return 0;
}

int
tt_cursor_reach_times(const struct tt_volume *volume)
{
	return is_delayed(&(struct tt_cursor){.volume = volume}, CHANGES) ? -EINPROGRESS : 0;
}
