/* SPDX-License-Identifier: BSD-3-Clause */

/* The items that say what pages become. */

#include "replica/receiving.h"

#include "records/page_records.h"

/* In bytes. */
struct range {
	uint64_t offset;
	uint64_t length;
};

static int
write_data(struct tt_receiver *receiver, struct tt_volume *volume, struct range range)
{
	const struct tt_history *history = volume->history;
	uint32_t count = spdk_min(range.length, TT_MAX_IO_SIZE) >> history->page_shift;
	uint8_t *data = receiver->chunk->data + receiver->data_taken + receiver->item_done;
	uint32_t crcs[TT_MAX_IO_PAGES];
	void *pages[TT_MAX_IO_PAGES];
	struct tt_commit commit = {.type = TT_RECORD_WRITE,
				   .page_count = count,
				   .pages = pages,
				   .crcs = crcs,
				   .stream = TT_STREAM_GUEST,
				   .work = count};
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc = tt_receive_admit(receiver, volume, count, count);

	tt_encode_write(&out, volume, range.offset >> history->page_shift);
	tt_commit_set_body(&commit, body, &out);
	if (rc != 0 || receiver->logged - receiver->applied == TT_RECEIVE_COMMITS ||
	    !tt_journal_has_room(&volume->history->store, &commit)) {
		return rc != 0 ? rc : -EAGAIN;
	}
	for (uint32_t i = 0; i < count; i++) {
		pages[i] = data + ((size_t)i << history->page_shift);
		crcs[i] = tt_crc(pages[i], history->page_size);
	}
	rc = tt_receive_log(receiver, volume, &commit);
	if (rc == 0) {
		receiver->item_done += (uint64_t)count << history->page_shift;
		receiver->counts.data_bytes += (uint64_t)count << history->page_shift;
	}
	return rc;
}

/* Lists the page if it is not zeros already, or else moves on to one that may not be. */
static int
look_for_data(struct tt_receiver *receiver, const struct tt_volume *volume, struct range range)
{
	uint32_t shift = volume->history->page_shift;
	struct tt_cursor cursor = {volume, range.offset >> shift, .seq = 0};
	struct tt_content content;
	int rc;

	if (receiver->applied < receiver->barrier) {
		return -EAGAIN;
	}
	if (tt_cursor_skip(&cursor) == -EINPROGRESS) {
		return -EINPROGRESS;
	}
	if (cursor.page > range.offset >> shift) {
		receiver->item_done +=
			spdk_min((cursor.page << shift) - range.offset, range.length);
		return 0;
	}
	cursor.seq = TT_LIVE;
	rc = tt_cursor_content(&cursor, &content);
	if (rc == -EINPROGRESS) {
		return rc;
	}
	if (rc != 0 || content.form != TT_ZEROS) {
		receiver->listing.pages[receiver->listing.count++] = cursor.page;
	}
	receiver->item_done += volume->history->page_size;
	return 0;
}

static int
log_listing(struct tt_receiver *receiver, struct tt_volume *volume, enum tt_item_type type)
{
	struct tt_commit commit = {.type = TT_RECORD_VERSIONS, .work = receiver->listing.count};
	uint8_t body[TT_MAX_CHANGE_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	int rc = tt_receive_admit(receiver, volume, 0, commit.work);

	if (rc != 0) {
		return rc;
	}
	tt_encode_empty_versions(&out, volume, &receiver->listing,
				 type == TT_ITEM_ZEROS	? TT_ZEROS :
				 type == TT_ITEM_PURGED ? TT_PURGED :
							  TT_LOST);
	tt_commit_set_body(&commit, body, &out);
	rc = tt_receive_log(receiver, volume, &commit);
	if (rc == 0) {
		receiver->counts.lost_pages +=
			type == TT_ITEM_LOST || type == TT_ITEM_UNREAD ? commit.work : 0;
		receiver->listing.count = 0;
	}
	return rc;
}

static int
take_step(struct tt_receiver *receiver, struct tt_volume *volume, enum tt_item_type type,
	  struct range left)
{
	if (type == TT_ITEM_DATA) {
		return write_data(receiver, volume, left);
	}
	if (left.length == 0 || receiver->listing.count == TT_MAX_LISTED_PAGES) {
		return log_listing(receiver, volume, type);
	}
	if (type == TT_ITEM_ZEROS) {
		return look_for_data(receiver, volume, left);
	}
	receiver->listing.pages[receiver->listing.count++] =
		left.offset >> volume->history->page_shift;
	receiver->item_done += volume->history->page_size;
	return 0;
}

static int
fill(struct tt_receiver *receiver, struct tt_volume *volume, enum tt_item_type type,
     struct range range)
{
	int rc = 0;

	while (rc == 0 && (receiver->item_done < range.length || receiver->listing.count > 0)) {
		rc = receiver->work >= volume->history->store.env->slice ?
			     -EINPROGRESS :
			     take_step(receiver, volume, type,
				       (struct range){range.offset + receiver->item_done,
						      range.length - receiver->item_done});
		receiver->work += rc == 0;
	}
	return rc;
}

int
tt_receive_zero_tail(struct tt_receiver *receiver, uint32_t member, uint64_t offset)
{
	receiver->barrier = receiver->item_done == 0 ? receiver->logged : receiver->barrier;
	return fill(receiver, receiver->members.volumes[member], TT_ITEM_ZEROS,
		    (struct range){offset, tt_sub_or_zero(receiver->states[member].size, offset)});
}

/* Past its origin's end a clone began as zeros, and the stream has only what changed there. */
static int
copy(struct tt_receiver *receiver, struct range range)
{
	uint32_t member = receiver->part.member;
	int rc = receiver->part.flags & TT_PART_WHOLE ?
			 tt_receive_zero_tail(receiver, member, range.offset + range.length) :
			 0;

	return rc != 0 ? rc : tt_receive_run_errand(receiver, &g_tt_copy_errand, member);
}

static int
apply(struct tt_receiver *receiver, struct range range)
{
	int rc;

	if (receiver->item.type == TT_ITEM_COPY) {
		return copy(receiver, range);
	}
	/* The pages may be among those that are in flight. */
	if (range.offset < receiver->part_offset && receiver->item_done == 0) {
		receiver->barrier = receiver->logged;
	}
	rc = fill(receiver, receiver->members.volumes[receiver->part.member], receiver->item.type,
		  range);
	if (rc == 0) {
		tt_receive_reach(receiver,
				 spdk_max(receiver->part_offset, range.offset + range.length));
	}
	return rc;
}

int
tt_receive_pages(struct tt_receiver *receiver)
{
	const struct tt_item *item = &receiver->item;
	struct range range = {tt_receive_bytes(receiver, item->page),
			      tt_receive_bytes(receiver, item->count)};
	uint64_t data =
		item->type == TT_ITEM_DATA || item->type == TT_ITEM_UNREAD ? range.length : 0;
	int rc = 0;

	if (receiver->part.type != TT_ITEM_PART || item->count == 0 ||
	    item->page + item->count > receiver->part.count ||
	    data > receiver->chunk->data_size - receiver->data_taken) {
		return tt_receive_malformed(receiver,
					    "pages that are outside their part or its data");
	}
	if (tt_receive_takes(receiver, receiver->part.member)) {
		rc = apply(receiver, range);
	}
	receiver->data_taken += rc == 0 ? data : 0;
	return rc;
}
