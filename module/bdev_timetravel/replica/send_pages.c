/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds the pages of each member's part of the open change, and reads them into the chunk. */

#include "replica/sending.h"

#include "index/changes.h"
#include "ops/tasks.h"

static void
read_done(struct tt_io *io, int status)
{
	struct tt_send_read *read = SPDK_CONTAINEROF(io, struct tt_send_read, io);

	read->status = status;
	read->sender->unread_bytes -= io->length;
}

static void
start_read(struct tt_sender *sender)
{
	const struct tt_route *route = &sender->route;
	struct tt_send_read *read = &sender->reads[sender->read_count++];
	uint32_t shift = sender->task.history->page_shift;
	size_t length = sender->extent.count << shift;

	read->sender = sender;
	read->item = sender->items.next;
	read->iov = (struct iovec){sender->chunk->data + sender->chunk->data_size - length, length};
	read->io = (struct tt_io){.type = TT_IO_READ,
				  .iov = &read->iov,
				  .iovcnt = 1,
				  .volume = sender->members.volumes[route->member],
				  .offset = sender->extent.page << shift,
				  .length = length,
				  .at = route->members[route->member].at,
				  .done = read_done};
	sender->unread_bytes += length;
	tt_io_path_submit(sender->task.tasks->io, &read->io);
}

void
tt_send_extent(struct tt_sender *sender)
{
	if (sender->extent.count == 0) {
		return;
	}
	if (sender->extent.type == TT_ITEM_DATA) {
		start_read(sender);
	}
	tt_item_encode(&sender->extent, &sender->items);
	sender->extent.count = 0;
}

static uint64_t
pages_at(const struct tt_volume *volume, uint64_t seq)
{
	return tt_volume_size_at(volume, seq) >> volume->history->page_shift;
}

/* A leap that finds nothing in a member makes no part, and so no gap there. */
static void
ensure_part(struct tt_sender *sender, uint64_t first_page)
{
	struct tt_route *route = &sender->route;
	struct tt_send_member *member = &route->members[route->member];

	if (!member->has_part) {
		member->has_part = true;
		tt_send_item(
			sender,
			(struct tt_item){TT_ITEM_PART, route->member,
					 member->way == TT_SEND_WHOLE ? TT_PART_WHOLE : 0,
					 .page = first_page,
					 .count = pages_at(sender->members.volumes[route->member],
							   member->at)});
	}
}

/* Data comes a page at a time. */
static void
add_pages(struct tt_sender *sender, enum tt_item_type type, uint64_t page, uint64_t count)
{
	const struct tt_history *history = sender->task.history;
	struct tt_send_member *member = &sender->route.members[sender->route.member];
	struct tt_item *extent = &sender->extent;

	ensure_part(sender, 0);
	if (extent->type != type || extent->page + extent->count != page ||
	    (type == TT_ITEM_DATA &&
	     (sender->is_careful ||
	      extent->count << history->page_shift >= tt_send_longest_read(sender)))) {
		tt_send_extent(sender);
	}
	extent->type = type;
	extent->page = page - extent->count;
	extent->count += count;
	if (type == TT_ITEM_DATA) {
		sender->chunk->data_size += history->page_size;
		sender->route.counts.data_bytes += history->page_size;
	}
	sender->route.counts.lost_pages += type == TT_ITEM_LOST ? count : 0;
	if (sender->route.change.flags & TT_CHANGE_RESUMABLE) {
		member->bookmark.pending_seq = sender->route.change.seq;
		member->bookmark.pending_offset = (page + count) << history->page_shift;
	}
}

/* Given how the look-up of its content ended. */
static int
add_page(struct tt_sender *sender, uint64_t page, enum tt_form form, int rc)
{
	if (rc == -EINPROGRESS) {
		return rc;
	}
	if (rc != 0 && !sender->skips_unreadable) {
		return tt_index_error(sender->members.volumes[sender->route.member], page,
				      &sender->task.error);
	}
	add_pages(sender,
		  rc != 0		 ? TT_ITEM_LOST :
		  tt_form_has_data(form) ? TT_ITEM_DATA :
		  form == TT_ZEROS	 ? TT_ITEM_ZEROS :
		  form == TT_PURGED	 ? TT_ITEM_PURGED :
					   TT_ITEM_LOST,
		  page, 1);
	return 0;
}

/* This and the next return 1 at the end of the part. */
static int
list_pages(struct tt_sender *sender, const struct tt_volume *volume, struct tt_send_member *member)
{
	struct tt_route *route = &sender->route;
	struct tt_cursor cursor = {volume, member->page, .seq = route->listed_seq};
	bool is_plain = member->next.is_known && member->next.is_write &&
			!tt_volume_may_have_purged(volume);
	struct tt_change change;
	int rc = tt_cursor_next_change(&cursor, &change);

	if ((rc == 0 && change.count == 0) || cursor.seq > member->at) {
		return 1;
	}
	route->listed_seq = cursor.seq;
	member->page = cursor.page;
	if (rc != 0) {
		return rc == -EINPROGRESS ?
			       rc :
			       tt_index_error(volume, cursor.page, &sender->task.error);
	}
	while (rc == 0 && member->page < change.page + change.count && tt_send_has_room(sender)) {
		struct tt_content content = {.form = TT_RAW};

		cursor = (struct tt_cursor){volume, member->page, .seq = member->at};
		rc = is_plain ? 0 : tt_cursor_content(&cursor, &content);
		rc = add_page(sender, member->page, content.form, rc);
		member->page += rc == 0;
		sender->looked++;
	}
	return rc;
}

/* A zero that the map has dropped leaves no trace, so then every hole is sent. */
static int
diff_page(struct tt_sender *sender, const struct tt_volume *volume, struct tt_send_member *member)
{
	bool sends_holes = member->since == 0 || member->since < volume->forgotten_zero;
	struct tt_cursor cursor = {volume, member->page, .seq = sends_holes ? 0 : member->since};
	uint64_t end = pages_at(volume, member->at);
	struct tt_version version = {0};
	int rc;

	/* What cannot be read is not skipped, and the page's own look-up meets the failure. */
	if (!sender->route.follows_version && tt_cursor_skip(&cursor) == -EINPROGRESS) {
		return -EINPROGRESS;
	}
	if (sends_holes && spdk_min(cursor.page, end) > member->page) {
		add_pages(sender, TT_ITEM_ZEROS, member->page,
			  spdk_min(cursor.page, end) - member->page);
	}
	member->page = cursor.page;
	if (member->page >= end) {
		return 1;
	}
	cursor.seq = member->at;
	rc = tt_cursor_version(&cursor, &version);
	sender->route.follows_version = rc != 0 || version.seq > member->since;
	if (sender->route.follows_version || (sends_holes && version.seq == 0)) {
		rc = add_page(sender, member->page, version.content.form, rc);
	}
	member->page += rc == 0;
	return rc;
}

static const struct tt_shortcut *
find_shortcut(const struct tt_volume *volume, uint64_t seq)
{
	for (uint32_t i = 0; i < volume->outbound.shortcut_count; i++) {
		if (volume->outbound.shortcuts[i].seq == seq) {
			return &volume->outbound.shortcuts[i];
		}
	}
	return NULL;
}

/* The destination gets a point that was purged with holes in it, and could not copy from that. */
static bool
has_source_of(const struct tt_sender *sender, const struct tt_shortcut *shortcut)
{
	TT_FOREACH_SENT(i, sender) {
		const struct tt_bookmark *bookmark = &sender->route.members[i].bookmark;

		if (spdk_uuid_compare(&sender->members.uuids[i], &shortcut->source) == 0) {
			return bookmark->position != 0 &&
			       bookmark->least_reference <= shortcut->at &&
			       !tt_volume_may_have_purged(sender->members.volumes[i]);
		}
	}
	return false;
}

static void
send_copy(struct tt_sender *sender, const struct tt_shortcut *shortcut)
{
	ensure_part(sender, 0);
	sender->route.counts.references++;
	tt_send_item(sender, (struct tt_item){TT_ITEM_COPY, .seq = shortcut->at,
					      .page = shortcut->page, .count = shortcut->count,
					      .source_page = shortcut->source_page,
					      .source = shortcut->source});
}

/* Returns 1 if that is all of the part. */
static int
begin_part(struct tt_sender *sender, const struct tt_volume *volume, struct tt_send_member *member)
{
	struct tt_route *route = &sender->route;
	bool is_whole = member->way == TT_SEND_WHOLE, is_gap = route->change.flags & TT_CHANGE_GAP;
	const struct tt_shortcut *shortcut =
		find_shortcut(volume, is_whole ? volume->created.seq : route->change.seq);

	route->is_part_begun = true;
	route->follows_version = false;
	route->listed_seq = member->since + 1;
	member->page = spdk_min(member->page, pages_at(volume, member->at));
	if (is_whole || !is_gap || member->page > 0 ||
	    pages_at(volume, member->at) != pages_at(volume, member->since)) {
		ensure_part(sender, member->page);
	}
	if (shortcut == NULL || member->page > 0) {
		return 0;
	}
	if (is_whole && sender->has_origin) {
		send_copy(sender, shortcut);
		member->since = volume->created.seq;
	} else if (!is_whole && !is_gap && has_source_of(sender, shortcut)) {
		send_copy(sender, shortcut);
		return 1;
	}
	return 0;
}

int
tt_send_pages(struct tt_sender *sender)
{
	struct tt_route *route = &sender->route;
	struct tt_send_member *member = &route->members[route->member];
	const struct tt_volume *volume = sender->members.volumes[route->member];
	int rc = member->way == TT_SEND_NOTHING ? 1 :
		 !route->is_part_begun		? begin_part(sender, volume, member) :
		 member->way == TT_SEND_LISTED	? list_pages(sender, volume, member) :
						  diff_page(sender, volume, member);

	if (rc != 1) {
		return rc;
	}
	tt_send_extent(sender);
	route->is_part_begun = false;
	return ++route->member == sender->members.count;
}
