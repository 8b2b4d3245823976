/* SPDX-License-Identifier: BSD-3-Clause */

#include "replica/stream.h"

#define MAGIC "TTSTREAM"
#define IS_LAST 1U
#define MAX_FIELDS 7U

static uint32_t
crc_of(const struct tt_chunk *chunk)
{
	uint32_t crc = tt_crc(chunk->head + TT_SEAL_SIZE,
			      TT_CHUNK_HEADER_SIZE - TT_SEAL_SIZE + chunk->items_size);

	return tt_crc_extend(crc, chunk->data, chunk->data_size);
}

void
tt_chunk_seal(struct tt_chunk *chunk)
{
	struct tt_encoder out =
		tt_encoder(chunk->head + TT_SEAL_SIZE, TT_CHUNK_HEADER_SIZE - TT_SEAL_SIZE);

	tt_put(&out, TT_STREAM_VERSION, 2);
	tt_put(&out, chunk->is_last ? IS_LAST : 0, 2);
	tt_put(&out, chunk->stream_id, 4);
	tt_put(&out, chunk->number, 4);
	tt_put(&out, chunk->items_size, 4);
	tt_put(&out, chunk->data_size, 4);
	out = tt_encoder(chunk->head, TT_SEAL_SIZE);
	tt_put_bytes(&out, MAGIC, TT_MAGIC_SIZE);
	tt_put(&out, crc_of(chunk), 4);
}

int
tt_chunk_open(struct tt_chunk *chunk, struct tt_error *error)
{
	struct tt_decoder in =
		tt_decoder(chunk->head + TT_SEAL_SIZE, TT_CHUNK_HEADER_SIZE - TT_SEAL_SIZE);
	uint32_t version = tt_get(&in, 2), flags = tt_get(&in, 2);

	chunk->is_last = flags & IS_LAST;
	chunk->stream_id = tt_get(&in, 4);
	chunk->number = tt_get(&in, 4);
	chunk->items_size = tt_get(&in, 4);
	chunk->data_size = tt_get(&in, 4);
	if (memcmp(chunk->head, MAGIC, TT_MAGIC_SIZE) != 0) {
		return tt_fail(error, -EILSEQ,
			       "the input is not a stream of timekits send, or it is damaged");
	}
	if (version > TT_STREAM_VERSION) {
		return tt_fail(
			error, -ENOTSUP,
			"the stream has version %u, and this release reads up to %u. Upgrade this side",
			version, TT_STREAM_VERSION);
	}
	if (version == 0 || flags > IS_LAST || chunk->items_size > TT_CHUNK_ITEMS_SIZE ||
	    chunk->data_size > TT_CHUNK_DATA_SIZE) {
		return tt_fail(error, -EILSEQ, "the stream is damaged: a chunk has a wrong header");
	}
	return 0;
}

int
tt_chunk_check(const struct tt_chunk *chunk, struct tt_error *error)
{
	struct tt_decoder in = tt_decoder(chunk->head + TT_MAGIC_SIZE, 4);

	if (tt_get(&in, 4) != crc_of(chunk)) {
		return tt_fail(error, -EILSEQ, "the stream is damaged: chunk %u fails its checksum",
			       chunk->number);
	}
	return 0;
}

#define FIELD(member) offsetof(struct tt_item, member)

/* Each type's numbers, in order. The first offset of 0 ends them. */
static const uint8_t g_fields[TT_ITEM_TYPES][MAX_FIELDS + 1] = {
	[TT_ITEM_CHANGE] = {FIELD(flags), FIELD(seq), FIELD(wall)},
	[TT_ITEM_PART] = {FIELD(member), FIELD(flags), FIELD(page), FIELD(count)},
	[TT_ITEM_DATA] = {FIELD(page), FIELD(count)},
	[TT_ITEM_UNREAD] = {FIELD(page), FIELD(count)},
	[TT_ITEM_ZEROS] = {FIELD(page), FIELD(count)},
	[TT_ITEM_PURGED] = {FIELD(page), FIELD(count)},
	[TT_ITEM_LOST] = {FIELD(page), FIELD(count)},
	[TT_ITEM_COPY] = {FIELD(page), FIELD(count), FIELD(source_page), FIELD(seq)},
	[TT_ITEM_BIRTH] = {FIELD(member), FIELD(wall), FIELD(count)},
	[TT_ITEM_SNAPSHOT] = {FIELD(member), FIELD(seq), FIELD(life)},
	[TT_ITEM_PURGE] = {FIELD(member), FIELD(serial), FIELD(page), FIELD(count), FIELD(after),
			   FIELD(through), FIELD(seq)},
};

void
tt_item_encode(const struct tt_item *item, struct tt_encoder *out)
{
	tt_put(out, item->type, 1);
	for (const uint8_t *field = g_fields[item->type]; *field != 0; field++) {
		tt_put_varint(out, *(const uint64_t *)((const char *)item + *field));
	}
	if (item->type == TT_ITEM_COPY) {
		tt_put_bytes(out, &item->source, sizeof(item->source));
	} else if (item->type == TT_ITEM_SNAPSHOT) {
		tt_put_string(out, item->name);
	}
}

bool
tt_item_decode(struct tt_item *item, struct tt_decoder *in)
{
	struct tt_error error;

	memset(item, 0, offsetof(struct tt_item, source));
	item->type = tt_get(in, 1);
	if (item->type == 0 || item->type >= TT_ITEM_TYPES) {
		return false;
	}
	for (const uint8_t *field = g_fields[item->type]; *field != 0; field++) {
		*(uint64_t *)((char *)item + *field) = tt_get_varint(in);
	}
	if (item->type == TT_ITEM_COPY) {
		tt_get_bytes(in, &item->source, sizeof(item->source));
	} else if (item->type == TT_ITEM_SNAPSHOT) {
		memset(item->name, 0, sizeof(item->name));
		tt_get_string(in, item->name, sizeof(item->name));
		in->overrun |= tt_name_check("name", item->name, &error) != 0;
	}
	return !in->overrun && item->flags < 2 * TT_PART_WHOLE &&
	       (item->seq | item->after | item->through) <= TT_MAX_SEQ &&
	       (item->wall | item->life) < TT_MAX_TIME &&
	       spdk_max(item->page, spdk_max(item->count, item->source_page)) <= TT_MAX_PAGES;
}

void
tt_stream_header_encode(const struct tt_stream_header *header, struct tt_encoder *out)
{
	tt_put(out, TT_ITEM_HEADER, 1);
	tt_put(out, header->page_size, 4);
	tt_put(out, header->until, 8);
	tt_put(out, header->time, 8);
	tt_put(out, header->notes, 8);
	tt_put_string(out, header->group_name);
	tt_put(out, header->member_count, 1);
	for (const struct tt_stream_member *member = header->members;
	     member < header->members + header->member_count; member++) {
		tt_put_string(out, member->info.name);
		tt_put_bytes(out, &member->info.uuid, sizeof(member->info.uuid));
		tt_put(out, member->info.block_size, 4);
		tt_put(out, member->info.size, 8);
		tt_put(out, member->since, 8);
		tt_put_bytes(out, &member->descent.origin, sizeof(member->descent.origin));
		tt_put(out, member->descent.epoch.time, 8);
		tt_put(out, member->descent.epoch.wall, 8);
		tt_put(out, member->descent.origin_seq, 8);
		tt_put(out, member->descent.seq, 8);
		tt_put(out, member->descent.wall, 8);
	}
	tt_put(out, header->period_count, 2);
	for (uint32_t i = 0; i < header->period_count; i++) {
		tt_put(out, header->periods[i].time, 8);
		tt_put(out, header->periods[i].wall, 8);
	}
}

static uint64_t
get_below(struct tt_decoder *in, uint64_t limit)
{
	uint64_t value = tt_get(in, 8);

	in->overrun |= value >= limit;
	return value;
}

static int64_t
get_wall(struct tt_decoder *in)
{
	int64_t wall = (int64_t)tt_get(in, 8);

	in->overrun |= !tt_is_wall_time(wall);
	return wall;
}

static bool
decode_member(struct tt_stream_member *member, uint32_t page_size, struct tt_decoder *in)
{
	struct tt_error error;

	*member = (struct tt_stream_member){0};
	tt_get_string(in, member->info.name, sizeof(member->info.name));
	tt_get_bytes(in, &member->info.uuid, sizeof(member->info.uuid));
	member->info.block_size = tt_get(in, 4);
	member->info.size = tt_get(in, 8);
	member->since = get_below(in, TT_MAX_SEQ);
	tt_get_bytes(in, &member->descent.origin, sizeof(member->descent.origin));
	member->descent.epoch.time = get_below(in, TT_MAX_TIME);
	member->descent.epoch.wall = get_wall(in);
	member->descent.origin_seq = get_below(in, TT_MAX_SEQ);
	member->descent.seq = get_below(in, TT_MAX_SEQ);
	member->descent.wall = get_wall(in);
	return !spdk_uuid_is_null(&member->info.uuid) &&
	       tt_volume_check(&member->info, page_size, &error) == 0;
}

bool
tt_stream_header_decode(struct tt_stream_header *header, struct tt_decoder *in)
{
	bool is_sound;

	header->page_size = tt_get(in, 4);
	header->until = get_below(in, TT_MAX_SEQ);
	header->time = get_below(in, TT_MAX_TIME);
	header->notes = tt_get(in, 8);
	tt_get_string(in, header->group_name, sizeof(header->group_name));
	header->member_count = tt_get(in, 1);
	is_sound = spdk_u32_is_pow2(header->page_size) && header->page_size >= TT_MIN_PAGE_SIZE &&
		   header->page_size <= TT_MAX_PAGE_SIZE &&
		   header->member_count - 1 < TT_MAX_GROUP_VOLUMES;
	for (uint32_t i = 0; is_sound && i < header->member_count; i++) {
		is_sound = decode_member(&header->members[i], header->page_size, in);
	}
	header->period_count = tt_get(in, 2);
	is_sound &= header->period_count - 1 < TT_STREAM_PERIODS;
	for (uint32_t i = 0; is_sound && i < header->period_count; i++) {
		header->periods[i].time = get_below(in, TT_MAX_TIME);
		header->periods[i].wall = get_wall(in);
	}
	return is_sound && !in->overrun;
}

bool
tt_epoch_is_known(const struct tt_clock *clock, struct tt_epoch epoch)
{
	return epoch.time < clock->periods[0].time ||
	       tt_clock_wall(clock, epoch.time) == epoch.wall;
}
