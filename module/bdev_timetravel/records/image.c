/* SPDX-License-Identifier: BSD-3-Clause */

#include "records/catalog.h"
#include "records/records.h"

#define PAGE_HEADER_SIZE 6U
#define VERSION_SIZE 12U
/* Pages without versions that one record may step over. */
#define MAX_EMPTY_PAGES 4096U

/* Upper bounds, with their record headers. */
#define FIXED_SIZE 1024U
#define PERIOD_SIZE 48U
#define EPOCH_SIZE 24U

static uint64_t
small_bound(const struct tt_records *records)
{
	const struct tt_history *history = records->history;

	return FIXED_SIZE + (uint64_t)history->clock.period_count * PERIOD_SIZE +
	       (uint64_t)history->clock.epoch_count * EPOCH_SIZE + tt_catalog_bound(history) +
	       records->image.more_bytes;
}

uint64_t
tt_image_bound(const struct tt_records *records, uint64_t more_versions)
{
	const struct tt_history *history = records->history;

	return small_bound(records) + history->written_pages * PAGE_HEADER_SIZE +
	       (history->versions.used + more_versions) * VERSION_SIZE +
	       (history->change_count + more_versions) * TT_CHANGE_BYTES;
}

static void
save_clock(const struct tt_clock *clock, struct tt_encoder *out)
{
	for (uint32_t i = 0; i < clock->period_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_encode_period(out, &clock->periods[i], false);
		tt_record_end(out, header, TT_RECORD_CLOCK_PERIOD);
	}
	for (uint32_t i = 0; i < clock->epoch_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_put(out, clock->epochs[i].seq, 6);
		tt_put(out, clock->epochs[i].number, 4);
		tt_record_end(out, header, TT_RECORD_EPOCH);
	}
}

static bool
load_epoch(struct tt_history *history, struct tt_decoder *in)
{
	uint64_t seq = tt_get(in, 6);
	uint64_t number = tt_get(in, 4);

	if (number >= TT_MAX_TIME / TT_SEC / TT_EPOCH_SECONDS) {
		return false;
	}
	tt_clock_note(&history->clock, seq, number * TT_EPOCH_SECONDS * TT_SEC);
	return true;
}

static void
save_state(const struct tt_records *records, struct tt_encoder *out)
{
	const struct tt_history *history = records->history;
	uint8_t *header = tt_record_begin(out);

	tt_put(out, history->seq, 6);
	tt_put(out, history->next_seq, 6);
	tt_put(out, history->time, 8);
	tt_put_point(out, history->window_start);
	tt_put_point(out, history->guard_start);
	tt_put(out, records->allowance.pages, 8);
	tt_put(out, records->allowance.memory, 8);
	tt_record_end(out, header, TT_RECORD_STATE);
}

static bool
load_state(struct tt_records *records, struct tt_decoder *in)
{
	struct tt_history *history = records->history;

	history->seq = tt_get(in, 6);
	history->next_seq = tt_get(in, 6);
	history->time = tt_get(in, 8);
	history->window_start = tt_get_point(history, in);
	history->guard_start = tt_get_point(history, in);
	records->allowance.pages = tt_get(in, 8);
	records->allowance.memory = tt_get(in, 8);
	return history->volume_count == 0 &&
	       history->guard_start.seq <= history->window_start.seq &&
	       history->seq < history->next_seq && history->time < TT_MAX_TIME;
}

static void
begin_volume(struct tt_image *image, struct tt_volume *volume)
{
	image->volume = volume != NULL && volume->created.seq <= image->seq ? volume : NULL;
	image->page = 0;
	image->version = 0;
	image->change = volume != NULL ? volume->changes.first : 0;
	image->guard = volume != NULL ? volume->guards.first : 0;
}

bool
tt_image_poll(struct tt_records *records)
{
	struct tt_history *history = records->history;
	struct tt_image *image = &records->image;
	struct tt_volume *volume;
	struct tt_encoder out;

	if (!tt_checkpoint_may_start(&history->store)) {
		return false;
	}
	free(image->small);
	image->small = tt_must_alloc(small_bound(records));
	out = tt_encoder(image->small, small_bound(records));
	save_clock(&history->clock, &out);
	save_state(records, &out);
	TAILQ_FOREACH(volume, &history->volumes, link) {
		tt_catalog_save(volume, &out);
		volume->saved_changes_end = volume->changes.end;
	}
	image->save_more(records, &out);
	image->small_left = tt_decoder(image->small, out.next - image->small);
	image->seq = history->seq;
	begin_volume(image, TAILQ_FIRST(&history->volumes));
	tt_checkpoint_start(&history->store);
	return true;
}

static void
copy_small(struct tt_image *image, struct tt_encoder *out)
{
	const uint8_t *start = image->small_left.next;
	struct tt_decoder ahead = image->small_left;
	struct tt_record record;

	while (tt_record_get(&ahead, &record) &&
	       (size_t)(ahead.next - start) <= tt_encoder_room(out)) {
		image->small_left = ahead;
	}
	tt_put_bytes(out, start, image->small_left.next - start);
}

/* The version itself if it is in the cut, else 0. */
static uint32_t
if_in_cut(const struct tt_records *records, uint32_t id)
{
	return id != 0 && tt_version_seq(tt_version(records->history, id)) <= records->image.seq ?
		       id :
		       0;
}

/* As many of the page's versions as fit. */
static void
save_page(struct tt_records *records, struct tt_encoder *out)
{
	struct tt_image *image = &records->image;
	uint8_t *count;

	tt_put(out, image->page, 5);
	count = out->next;
	tt_put(out, 0, 1);
	while (image->version != 0 && *count < UINT8_MAX && tt_encoder_room(out) >= VERSION_SIZE) {
		const struct tt_version *version = tt_version(records->history, image->version);

		tt_put(out, version->stamp, 8);
		tt_put(out, version->content, 4);
		++*count;
		image->version = if_in_cut(
			records, tt_versions_next(image->volume, image->page, image->version));
	}
	image->page += image->version == 0;
}

static void
save_versions(struct tt_records *records, struct tt_encoder *out)
{
	struct tt_image *image = &records->image;
	const struct tt_volume *volume = image->volume;
	uint8_t *header = tt_record_begin(out), *first;
	uint32_t empty = 0;

	tt_put(out, volume->id, 2);
	first = out->next;
	while (image->page < tt_volume_pages(volume) && empty < MAX_EMPTY_PAGES &&
	       tt_encoder_room(out) >= PAGE_HEADER_SIZE + VERSION_SIZE) {
		if (image->version == 0) {
			tt_versions_prefetch(volume, image->page, TT_MAX_SEQ);
			image->version =
				if_in_cut(records, tt_versions_oldest(volume, image->page));
		}
		if (image->version != 0) {
			save_page(records, out);
			continue;
		}
		image->page = tt_table_next(&volume->pages, image->page);
		empty++;
	}
	tt_record_end(out, header, TT_RECORD_VERSIONS);
	if (out->next == first) {
		out->next = header;
	}
}

static bool
load_page(struct tt_volume *volume, struct tt_decoder *in)
{
	struct tt_history *history = volume->history;
	uint64_t page = tt_get(in, 5);
	uint32_t count = tt_get(in, 1);

	if (page >= tt_volume_pages(volume)) {
		return false;
	}
	while (count-- > 0) {
		uint32_t newest = tt_versions_find(volume, page, TT_MAX_SEQ);
		struct tt_version version = {.stamp = tt_get(in, 8)};
		uint64_t seq = tt_version_seq(&version);

		version.content = tt_get(in, 4);
		if (seq > history->seq ||
		    seq <= (newest == 0 ? 0 : tt_version_seq(tt_version(history, newest))) ||
		    !tt_version_content_exists(history, version.content)) {
			return false;
		}
		tt_versions_append(volume, page, version.stamp, version.content);
	}
	return true;
}

/* Versions are saved by page and contents by age, so each version's content is a cache miss. */
static void
prefetch_contents(const struct tt_history *history, struct tt_decoder in)
{
	while (tt_decoder_left(&in) > 0) {
		tt_get(&in, 5);
		for (uint32_t count = tt_get(&in, 1); count > 0; count--) {
			tt_get(&in, 8);
			tt_content_prefetch(&history->store.contents, tt_get(&in, 4));
		}
	}
}

static bool
load_versions(struct tt_history *history, struct tt_decoder *in)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	bool sound = volume != NULL;

	prefetch_contents(history, *in);
	while (sound && tt_decoder_left(in) > 0) {
		sound = load_page(volume, in);
	}
	return sound;
}

static bool
load_changes(struct tt_history *history, struct tt_decoder *in, bool are_guards)
{
	struct tt_volume *volume = tt_decode_volume(history, in);
	struct tt_change base = tt_changes_decode_base(in), last = {.seq = 1};
	struct tt_changes *changes;

	if (volume == NULL) {
		return false;
	}
	changes = are_guards ? &volume->guards : &volume->changes;
	if (tt_changes_count(changes) > 0) {
		last = tt_changes_get(changes, changes->end - 1);
	}
	while (tt_decoder_left(in) > 0) {
		struct tt_change change = tt_changes_decode(in, &base);

		if (change.seq < last.seq ||
		    change.seq > (are_guards ? history->window_start.seq : history->seq) ||
		    change.time < last.time || change.time > history->time ||
		    change.page + change.count > tt_volume_pages(volume)) {
			return false;
		}
		tt_volume_list_change(volume, changes, &change);
		last = change;
	}
	return true;
}

static void
save_changes(const struct tt_volume *volume, const struct tt_changes *changes, uint64_t *next,
	     uint64_t end, struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	tt_put(out, volume->id, 2);
	tt_changes_save(changes, next, end, out);
	tt_record_end(out, header,
		      changes == &volume->guards ? TT_RECORD_GUARDS : TT_RECORD_CHANGES);
}

bool
tt_image_save(struct tt_records *records, struct tt_encoder *out)
{
	struct tt_image *image = &records->image;
	struct tt_volume *volume = image->volume;

	if (tt_decoder_left(&image->small_left) > 0) {
		copy_small(image, out);
	} else if (volume == NULL) {
		return true;
	} else if (image->page < tt_volume_pages(volume)) {
		save_versions(records, out);
	} else if (image->change < volume->saved_changes_end) {
		save_changes(volume, &volume->changes, &image->change, volume->saved_changes_end,
			     out);
	} else if (image->guard < volume->guards.end) {
		save_changes(volume, &volume->guards, &image->guard, volume->guards.end, out);
	} else {
		begin_volume(image, TAILQ_NEXT(volume, link));
	}
	return false;
}

bool
tt_image_load(struct tt_records *records, struct tt_record *record)
{
	struct tt_history *history = records->history;

	switch (record->type) {
	case TT_RECORD_STATE:
		return load_state(records, &record->body);
	case TT_RECORD_EPOCH:
		return load_epoch(history, &record->body);

	case TT_RECORD_VERSIONS:
		return load_versions(history, &record->body);
	case TT_RECORD_CHANGES:
	case TT_RECORD_GUARDS:
		return load_changes(history, &record->body, record->type == TT_RECORD_GUARDS);
	default:
		return false;
	}
}
