/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/image.h"

#include "records/catalog.h"
#include "records/page_records.h"

/* Upper bounds, with their record headers. */
#define FIXED_SIZE 1024U
#define PERIOD_SIZE 48U
#define TABLES_SIZE 512U
#define VERSION_SIZE (5U * TT_MAX_VARINT + 1U)

/* A record of groups, changes or keys ends after so many bytes. */
#define SAVED_TOGETHER 16384U

#define IS_BULK 1U
#define IS_CLOSED 2U
#define IS_GUESSWORK 4U
#define IS_UPGRADED 8U

static uint64_t
small_bound(const struct tt_records *records)
{
	const struct tt_history *history = records->history;

	return FIXED_SIZE + (uint64_t)history->clock.period_count * PERIOD_SIZE +
	       tt_catalog_bound(history) + tt_staged_bound(&records->staged) +
	       history->unsealed.header_bytes + records->image.more_bytes;
}

uint64_t
tt_image_bound(const struct tt_records *records, uint64_t batch_bytes)
{
	const struct tt_history *history = records->history;

	return small_bound(records) + (uint64_t)history->volume_count * TABLES_SIZE +
	       history->group_count * TT_SAVED_GROUP_SIZE +
	       history->index_pages * TT_SAVED_BLOCK_SIZE +
	       spdk_max(history->unsealed.saved_bytes, batch_bytes);
}

static void
save_clock(const struct tt_clock *clock, struct tt_encoder *out)
{
	for (uint32_t i = 0; i < clock->period_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_encode_period(out, &clock->periods[i], false);
		tt_record_end(out, header, TT_RECORD_CLOCK_PERIOD);
	}
}

static void
save_state(const struct tt_records *records, struct tt_encoder *out)
{
	const struct tt_history *history = records->history;
	uint8_t *header = tt_record_begin(out);

	tt_put(out, history->seq, 6);
	tt_put(out, history->next_seq, 6);
	tt_put(out, history->time, 8);
	tt_put(out, records->allowance, 8);
	tt_put(out, history->packs, 8);
	tt_put(out, history->lost_rows, 8);
	tt_put(out, history->notes, 8);
	tt_put(out, history->deduplicated, 8);
	tt_record_end(out, header, TT_RECORD_STATE);
}

static bool
load_state(struct tt_records *records, struct tt_decoder *in)
{
	struct tt_history *history = records->history;

	history->seq = tt_get(in, 6);
	history->next_seq = tt_get(in, 6);
	history->time = tt_get(in, 8);
	records->allowance = tt_get(in, 8);
	history->packs = tt_get(in, 8);
	history->lost_rows = tt_get(in, 8);
	history->notes = tt_decoder_left(in) > 0 ? tt_get(in, 8) : 0;
	history->deduplicated = tt_decoder_left(in) > 0 ? tt_get(in, 8) : 0;
	return history->volume_count == 0 && history->seq < history->next_seq &&
	       history->time < TT_MAX_TIME;
}

static void
save_batch(const struct tt_volume *volume, struct tt_batch *batch, struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	batch->saved_count = batch->recent.count;
	tt_put(out, volume->id, 2);
	tt_put(out,
	       (batch->bulk != NULL) * IS_BULK | batch->is_closed * IS_CLOSED |
		       batch->is_guesswork * IS_GUESSWORK | batch->is_upgraded * IS_UPGRADED,
	       1);
	if (batch->bulk != NULL) {
		tt_bulk_save(batch, out);
	} else {
		tt_put(out, batch->first_seq, 6);
		tt_put(out, batch->last_seq, 6);
		tt_put(out, batch->recent.place_bits, 1);
		tt_put(out, batch->recent.unordered, 4);
		tt_put(out, batch->listed_to, 4);
		tt_put(out, batch->unsealed, 4);
		tt_put(out, batch->with_data, 4);
		tt_put(out, batch->first_versions, 4);
		tt_put(out, batch->displaced, 4);
	}
	tt_put(out, batch->sealed_to, 8);
	tt_record_end(out, header, TT_RECORD_BATCH);
}

static bool
load_batch(struct tt_volume *volume, struct tt_decoder *in)
{
	const struct tt_batch *last = TAILQ_LAST(&volume->batches, tt_batches);
	uint32_t flags = tt_get(in, 1);
	struct tt_batch *batch =
		flags & IS_BULK ? tt_bulk_load(volume, in) : tt_batch_add(volume, tt_get(in, 6));

	if (batch == NULL) {
		return false;
	}
	if (batch->bulk == NULL) {
		batch->is_closed = flags & IS_CLOSED;
		batch->is_guesswork = flags & IS_GUESSWORK;
		batch->is_upgraded = flags & IS_UPGRADED;
		batch->last_seq = tt_get(in, 6);
		batch->recent.place_bits = tt_get(in, 1);
		batch->recent.unordered = tt_get(in, 4);
		batch->listed_to = tt_get(in, 4);
		batch->unsealed = tt_get(in, 4);
		batch->with_data = tt_get(in, 4);
		batch->first_versions = tt_get(in, 4);
		batch->displaced = tt_get(in, 4);
		tt_batch_count(volume->history, batch, 1);
	}
	batch->sealed_to = tt_get(in, 8);
	return batch->first_seq <= batch->last_seq && batch->last_seq <= volume->history->seq &&
	       (last == NULL || last->last_seq <= batch->first_seq) &&
	       batch->recent.place_bits >= 64 - TT_PAGE_BITS &&
	       batch->recent.place_bits <= (batch->is_closed ? 32 : 64 - TT_PAGE_BITS);
}

static void
begin_volume(struct tt_image *image, struct tt_volume *volume)
{
	image->volume = volume;
	image->table = image->group = image->batch = image->place = 0;
	image->key = 0;
}

void
tt_image_cut(struct tt_records *records)
{
	struct tt_history *history = records->history;
	struct tt_image *image = &records->image;
	struct tt_volume *volume;
	struct tt_batch *batch;
	struct tt_encoder out;

	free(image->small);
	image->small = tt_must_alloc(small_bound(records));
	out = tt_encoder(image->small, small_bound(records));
	save_clock(&history->clock, &out);
	save_state(records, &out);
	TAILQ_FOREACH(volume, &history->volumes, link) {
		tt_catalog_save(volume, &out);
	}
	TAILQ_FOREACH(volume, &history->volumes, link) {
		TAILQ_FOREACH(batch, &volume->batches, link) {
			save_batch(volume, batch, &out);
		}
	}
	tt_staged_save(&records->staged, &out);
	image->save_more(records, &out);
	image->small_left = tt_decoder(image->small, out.next - image->small);
	begin_volume(image, TAILQ_FIRST(&history->volumes));
	tt_checkpoint_start(&history->store);
}

bool
tt_image_poll(struct tt_records *records)
{
	if (!tt_checkpoint_may_start(&records->history->store)) {
		return false;
	}
	tt_image_cut(records);
	return true;
}

static void
save_groups(struct tt_image *image, struct tt_encoder *out)
{
	const struct tt_table *table = tt_volume_table(image->volume, image->table);
	uint8_t *header;

	if (image->group == table->count) {
		image->table++;
		image->group = 0;
		return;
	}
	header = tt_record_begin(out);
	tt_put(out, image->volume->id, 2);
	tt_put_varint(out, image->table);
	while (image->group < table->count && out->next - header < SAVED_TOGETHER) {
		tt_group_save(table->groups[image->group++], out);
	}
	tt_record_end(out, header, TT_RECORD_GROUPS);
}

static bool
load_groups(struct tt_volume *volume, struct tt_decoder *in)
{
	uint64_t number = tt_get_varint(in);
	struct tt_table *table;

	if (number > tt_volume_table_count(volume) || tt_decoder_left(in) == 0) {
		return false;
	}
	if (number == tt_volume_table_count(volume)) {
		tt_volume_add_layer(volume);
	}
	table = tt_volume_table(volume, number);
	while (tt_decoder_left(in) > 0) {
		struct tt_group *group = tt_group_load(in);

		if (group == NULL ||
		    !tt_groups_are_in_order(
			    table->count > 0 ? table->groups[table->count - 1] : NULL, group)) {
			free(group);
			return false;
		}
		tt_volume_splice(volume, table, table->count, 0, &group, 1);
	}
	table->has_holed_packs = table->tallies[TT_PACKED_ROWS] > 0;
	return true;
}

/* NULL past the last. */
static struct tt_batch *
nth_batch(const struct tt_volume *volume, uint32_t index)
{
	struct tt_batch *batch = TAILQ_FIRST(&volume->batches);

	for (; batch != NULL && index > 0; index--) {
		batch = TAILQ_NEXT(batch, link);
	}
	return batch;
}

static uint8_t *
begin_batch_record(const struct tt_image *image, struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	tt_put(out, image->volume->id, 2);
	tt_put(out, image->batch, 4);
	return header;
}

static void
save_recent(struct tt_image *image, const struct tt_batch *batch, struct tt_encoder *out)
{
	uint8_t *header = begin_batch_record(image, out);
	struct tt_row last = {0};

	while (image->place < batch->saved_count && out->next - header < SAVED_TOGETHER) {
		const struct tt_recent_version *version =
			tt_recent_at(&batch->recent, image->place++);

		tt_put(out, version->flags, 1);
		tt_put_step(out, &last.page, version->page);
		tt_put_step(out, &last.seq, version->seq);
		tt_put_step(out, &last.time, version->time);
		tt_put_step(out, &last.content, version->content);
		if ((version->flags & TT_FORM_MASK) == TT_RAW) {
			tt_put(out, version->extra, 4);
		} else {
			tt_put_varint(out, version->extra);
		}
	}
	tt_record_end(out, header, TT_RECORD_RECENT);
}

static bool
is_page_of(const struct tt_volume *volume, uint64_t page)
{
	return page < tt_volume_pages(volume) ||
	       (page == TT_STAMP_PAGE && tt_has_stamps(&volume->replica));
}

static bool
load_recent(struct tt_volume *volume, struct tt_batch *batch, struct tt_decoder *in)
{
	struct tt_row row = {0};

	while (tt_decoder_left(in) > 0) {
		row.flags = tt_get(in, 1);
		tt_get_step(in, &row.page);
		tt_get_step(in, &row.seq);
		tt_get_step(in, &row.time);
		tt_get_step(in, &row.content);
		row.extra = tt_row_form(&row) == TT_RAW ? tt_get(in, 4) : tt_get_varint(in);
		if (!is_page_of(volume, row.page) || row.seq < batch->first_seq ||
		    row.seq > batch->last_seq || row.time > volume->history->time ||
		    tt_row_form(&row) > TT_STAMP ||
		    (batch->recent.count + UINT64_C(1)) >> batch->recent.place_bits != 0) {
			return false;
		}
		tt_recent_append(&batch->recent, &row);
		batch->aliases += tt_row_form(&row) == TT_ALIAS;
		volume->wants_seal |= tt_row_form(&row) == TT_ALIAS;
		volume->last_purged =
			tt_row_form(&row) == TT_PURGED ? row.seq : volume->last_purged;
	}
	return true;
}

/* They are saved, and not made again from the list, because sorting would slow a load. */
static void
save_keys(struct tt_image *image, const struct tt_batch *batch, struct tt_encoder *out)
{
	const struct tt_recent *recent = &batch->recent;
	uint8_t *header = begin_batch_record(image, out);
	uint64_t page = 0;
	uint32_t count = 1;

	image->key = spdk_max(image->key, batch->sealed_to);
	for (uint32_t looked = 0; looked < SAVED_TOGETHER / 8 && count > 0; looked += count) {
		const uint64_t *keys;

		count = tt_key_set_stretch(&recent->keys, image->key, &keys);
		for (uint32_t i = 0; i < count; i++) {
			if (tt_recent_place(recent, keys[i]) < batch->saved_count) {
				tt_put_varint(out, tt_recent_page(recent, keys[i]) - page);
				tt_put(out, tt_recent_place(recent, keys[i]), 4);
				page = tt_recent_page(recent, keys[i]);
			}
			image->key = keys[i] + 1;
		}
	}
	tt_record_end(out, header, TT_RECORD_KEYS);
	if (count == 0) {
		image->batch++;
		image->place = 0;
		image->key = 0;
	}
}

static bool
load_keys(struct tt_volume *volume, struct tt_batch *batch, struct tt_decoder *in)
{
	struct tt_recent *recent = &batch->recent;
	uint64_t page = 0, least;

	least = tt_key_set_until(&recent->keys, UINT64_MAX, &least) ? least + 1 : 0;
	while (tt_decoder_left(in) > 0) {
		uint64_t place;

		page += tt_get_varint(in);
		place = tt_get(in, 4);
		if (!is_page_of(volume, page) || page >= tt_batch_page_limit(batch) ||
		    place >= recent->count || tt_recent_key(recent, page, place) < least) {
			return false;
		}
		tt_key_set_add(&recent->keys, tt_recent_key(recent, page, place));
		least = tt_recent_key(recent, page, place) + 1;
	}
	return true;
}

bool
tt_image_save(struct tt_records *records, struct tt_encoder *out)
{
	struct tt_image *image = &records->image;
	const struct tt_batch *batch;

	/* A checkpoint is a stream, so these need not end with a record. */
	if (tt_decoder_left(&image->small_left) > 0) {
		size_t size = spdk_min(tt_decoder_left(&image->small_left), SAVED_TOGETHER);

		tt_get_bytes(&image->small_left, out->next, size);
		out->next += size;
		return false;
	}
	if (image->volume == NULL) {
		return true;
	}
	batch = nth_batch(image->volume, image->batch);
	if (image->table < tt_volume_table_count(image->volume)) {
		save_groups(image, out);
	} else if (batch == NULL) {
		begin_volume(image, TAILQ_NEXT(image->volume, link));
	} else if (batch->saved_count == 0) {
		image->batch++;
	} else {
		(image->place < batch->saved_count ? save_recent : save_keys)(image, batch, out);
	}
	return false;
}

static bool
load_into_batch(struct tt_volume *volume, struct tt_record *record)
{
	struct tt_batch *batch = nth_batch(volume, tt_get(&record->body, 4));
	bool is_sound;

	if (batch == NULL || batch->bulk != NULL) {
		return false;
	}
	tt_batch_count(volume->history, batch, -1);
	is_sound = (record->type == TT_RECORD_RECENT ? load_recent : load_keys)(volume, batch,
										&record->body);
	tt_batch_count(volume->history, batch, 1);
	return is_sound;
}

bool
tt_image_load(struct tt_records *records, struct tt_record *record)
{
	struct tt_volume *volume;

	if (record->type == TT_RECORD_STATE) {
		return load_state(records, &record->body);
	}
	if (record->type < TT_RECORD_BATCH || record->type > TT_RECORD_KEYS ||
	    (volume = tt_decode_volume(records->history, &record->body)) == NULL) {
		return false;
	}
	return record->type == TT_RECORD_BATCH	? load_batch(volume, &record->body) :
	       record->type == TT_RECORD_GROUPS ? load_groups(volume, &record->body) :
						  load_into_batch(volume, record);
}

bool
tt_image_is_whole(const struct tt_history *history)
{
	const struct tt_volume *volume;
	const struct tt_batch *batch;

	TAILQ_FOREACH(volume, &history->volumes, link) {
		TAILQ_FOREACH(batch, &volume->batches, link) {
			if (spdk_max(batch->listed_to, batch->recent.unordered) >
			    batch->recent.count) {
				return false;
			}
		}
	}
	return true;
}
