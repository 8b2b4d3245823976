/* SPDX-License-Identifier: BSD-3-Clause */

#include "history/catalog.h"
#include "history/history.h"

#define PAGE_HEADER_SIZE 6U
#define VERSION_SIZE 12U
/* Pages without versions that one record may step over. */
#define MAX_EMPTY_PAGES 4096U

/* Upper bounds, with their record headers. */
#define FIXED_SIZE 1024U
#define SPAN_SIZE 48U
#define ERA_SIZE 24U
#define HOLD_SIZE (TT_RECORD_HEADER_SIZE + TT_NAME_SIZE)

static uint64_t
small_bound(const struct tt_history *history)
{
	return FIXED_SIZE + (uint64_t)history->clock.span_count * SPAN_SIZE +
	       (uint64_t)history->clock.era_count * ERA_SIZE + tt_catalog_bound(history) +
	       (uint64_t)history->protection.hold_count * HOLD_SIZE +
	       (uint64_t)history->audit_log.count * TT_AUDIT_RECORD_BYTES +
	       (uint64_t)history->alerts.count * TT_ALERT_RECORD_BYTES;
}

uint64_t
tt_image_bound(const struct tt_history *history, uint64_t more_versions)
{
	return small_bound(history) + history->written_pages * PAGE_HEADER_SIZE +
	       (history->versions.used + more_versions) * VERSION_SIZE +
	       (history->change_count + more_versions) * TT_CHANGE_BYTES;
}

static void
save_clock(const struct tt_clock *clock, struct tt_encoder *out)
{
	for (uint32_t i = 0; i < clock->span_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_encode_span(out, &clock->spans[i], false);
		tt_record_end(out, header, TT_RECORD_SPAN);
	}
	for (uint32_t i = 0; i < clock->era_count; i++) {
		uint8_t *header = tt_record_begin(out);

		tt_put(out, clock->eras[i].seq, 6);
		tt_put(out, clock->eras[i].number, 4);
		tt_record_end(out, header, TT_RECORD_ERA);
	}
}

static bool
load_era(struct tt_history *history, struct tt_decoder *in)
{
	uint64_t seq = tt_get(in, 6);
	uint64_t number = tt_get(in, 4);

	if (number >= TT_MAX_TIME / TT_SEC / TT_ERA_SECONDS) {
		return false;
	}
	tt_clock_note(&history->clock, seq, number * TT_ERA_SECONDS * TT_SEC);
	return true;
}

static void
save_state(const struct tt_history *history, struct tt_encoder *out)
{
	uint8_t *header = tt_record_begin(out);

	tt_put(out, history->seq, 6);
	tt_put(out, history->next_seq, 6);
	tt_put(out, history->time, 8);
	tt_put_point(out, history->horizon);
	tt_put_point(out, history->guard_horizon);
	tt_put(out, history->allowance.pages, 8);
	tt_put(out, history->allowance.memory, 8);
	tt_record_end(out, header, TT_RECORD_STATE);

	header = tt_record_begin(out);
	tt_policy_encode(&history->policy, out);
	tt_record_end(out, header, TT_RECORD_POLICY);

	if (history->sanitizer.purge != TT_PURGE_NONE) {
		tt_record_put_header(out, TT_RECORD_PURGE_END, 0, 0);
	}
}

static bool
load_state(struct tt_history *history, struct tt_decoder *in)
{
	history->seq = tt_get(in, 6);
	history->next_seq = tt_get(in, 6);
	history->time = tt_get(in, 8);
	history->horizon = tt_get_point(history, in);
	history->guard_horizon = tt_get_point(history, in);
	history->allowance.pages = tt_get(in, 8);
	history->allowance.memory = tt_get(in, 8);
	return history->volume_count == 0 && history->guard_horizon.seq <= history->horizon.seq &&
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
tt_image_poll(struct tt_history *history)
{
	struct tt_image *image = &history->image;
	struct tt_volume *volume;
	struct tt_encoder out;

	if (!tt_checkpoint_is_due(&history->store) || history->bulk.volume != NULL ||
	    history->retention.reclaiming > 0 || tt_bins_in_flight(&history->packer.jobs.bins)) {
		return false;
	}
	free(image->small);
	image->small = tt_must_alloc(small_bound(history));
	out = tt_encoder(image->small, small_bound(history));
	save_clock(&history->clock, &out);
	save_state(history, &out);
	TAILQ_FOREACH(volume, &history->volumes, link) {
		tt_catalog_save(volume, &out);
		volume->saved_changes_end = volume->changes.end;
	}
	tt_protection_save(&history->protection, &out);
	tt_audit_log_save(&history->audit_log, &out);
	tt_alerts_save(&history->alerts, &out);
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
if_in_cut(const struct tt_history *history, uint32_t id)
{
	return id != 0 && tt_version_seq(tt_version(history, id)) <= history->image.seq ? id : 0;
}

/* As many of the page's versions as fit. */
static void
save_page(struct tt_history *history, struct tt_encoder *out)
{
	struct tt_image *image = &history->image;
	uint8_t *count;

	tt_put(out, image->page, 5);
	count = out->next;
	tt_put(out, 0, 1);
	while (image->version != 0 && *count < UINT8_MAX && tt_encoder_room(out) >= VERSION_SIZE) {
		const struct tt_version *version = tt_version(history, image->version);

		tt_put(out, version->stamp, 8);
		tt_put(out, version->content, 4);
		++*count;
		image->version = if_in_cut(
			history, tt_versions_next(image->volume, image->page, image->version));
	}
	image->page += image->version == 0;
}

static void
save_versions(struct tt_history *history, struct tt_encoder *out)
{
	struct tt_image *image = &history->image;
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
				if_in_cut(history, tt_versions_oldest(volume, image->page));
		}
		if (image->version != 0) {
			save_page(history, out);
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
		    change.seq > (are_guards ? history->horizon.seq : history->seq) ||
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
tt_image_save(struct tt_store *store, struct tt_encoder *out)
{
	struct tt_history *history = tt_history_of(store);
	struct tt_image *image = &history->image;
	struct tt_volume *volume = image->volume;

	if (tt_decoder_left(&image->small_left) > 0) {
		copy_small(image, out);
	} else if (volume == NULL) {
		return true;
	} else if (image->page < tt_volume_pages(volume)) {
		save_versions(history, out);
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
tt_image_load(struct tt_history *history, struct tt_record *record)
{
	switch (record->type) {
	case TT_RECORD_STATE:
		return load_state(history, &record->body);
	case TT_RECORD_ERA:
		return load_era(history, &record->body);

	case TT_RECORD_VERSIONS:
		return load_versions(history, &record->body);
	case TT_RECORD_CHANGES:
	case TT_RECORD_GUARDS:
		return load_changes(history, &record->body, record->type == TT_RECORD_GUARDS);
	default:
		return false;
	}
}
