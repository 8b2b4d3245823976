/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes up a short history in format 1: an empty checkpoint, and a journal of random records. */

#include "sim/world.h"

#include "format1/old_index.h"
#include "records/records.h"
#include "store/pack.h"

#include <lzf.h>

#define MAX_RECORDS 60U
#define MAX_WRITE_PAGES 3U

struct writer {
	struct tt_sim_world *world;
	struct tt_superblock super;
	uint32_t page_size;
	uint64_t pages;
	uint64_t seq;
	uint64_t time;
	uint64_t window_start;
	/* Content ids count from here, and each is at this location plus its id. */
	uint64_t location;
	uint32_t contents;
	/* Those that have been packed are before this one. */
	uint32_t next_packed;
	uint8_t frame[TT_FRAME_SIZE];
	struct tt_encoder out;
};

static uint8_t *
content_at(const struct writer *writer, uint32_t id)
{
	return writer->world->machine.disk.visible + (writer->location + id) * writer->page_size;
}

/* Its pages are the last so many contents. */
static void
put_record(struct writer *writer, uint16_t type, uint32_t pages, const uint8_t *body,
	   const struct tt_encoder *end)
{
	tt_record_put_header(&writer->out, type, pages, end->next - body);
	for (uint32_t id = writer->contents - pages + 1; id <= writer->contents; id++) {
		tt_put(&writer->out, id, 4);
		tt_put(&writer->out, writer->location + id, 4);
		tt_put(&writer->out, tt_crc(content_at(writer, id), writer->page_size), 4);
	}
	tt_put_bytes(&writer->out, body, end->next - body);
}

static void
write_checkpoint(struct writer *writer, const struct tt_blueprint *blueprint)
{
	uint8_t *piece = writer->world->machine.disk.visible +
			 (size_t)blueprint->geometry.first_segment *
				 blueprint->geometry.segment_size,
		*header;
	struct tt_encoder out = tt_encoder(piece + TT_PIECE_HEADER_SIZE, TT_BLOCK_SIZE),
			  head = tt_encoder(piece + TT_SEAL_SIZE, TT_PIECE_HEADER_SIZE);

	header = tt_record_begin(&out);
	tt_encode_period(
		&out, &(struct tt_clock_period){.wall = writer->world->machine.wall_offset}, false);
	tt_record_end(&out, header, TT_RECORD_CLOCK_PERIOD);
	/* The disk is all zeros, and so are most fields. */
	header = tt_record_begin(&out);
	out.next += 6;
	tt_put(&out, 1, 6);
	out.next += 8 + 2 * 14 + 16;
	tt_record_end(&out, header, TT_OLD_STATE);
	header = tt_record_begin(&out);
	out.next += 14 + 2;
	tt_put_string(&out, blueprint->volume.name);
	tt_put_bytes(&out, &blueprint->volume.uuid, sizeof(blueprint->volume.uuid));
	tt_put(&out, blueprint->volume.block_size, 4);
	tt_put(&out, blueprint->volume.size, 8);
	out.next += 2 + 3 * 5 + 2 * 6 + 1 + 16 + 14;
	tt_put(&out, UINT16_MAX, 2 + 5);
	tt_record_end(&out, header, TT_OLD_VOLUME);
	header = tt_record_begin(&out);
	tt_policy_encode(&blueprint->policy, &out);
	tt_record_end(&out, header, TT_RECORD_POLICY);

	tt_put(&head, out.next - piece, 4);
	tt_put_bytes(&head, &blueprint->uuid, sizeof(blueprint->uuid));
	tt_put(&head, 1, 8);
	tt_seal(piece, "TTPIECE\n", out.next - piece);
	writer->super.checkpoints[TT_NEWER] =
		(struct tt_checkpoint_ref){.id = 1,
					   .layout = 1,
					   .first_segment = blueprint->geometry.first_segment,
					   .pieces = 1};
}

static struct tt_model_image *
begin_change(struct writer *writer, struct tt_encoder *out, uint32_t volume)
{
	writer->time += tt_random_below(writer->world->random, 100 * TT_MSEC);
	tt_put(out, ++writer->seq, 6);
	tt_put(out, writer->time, 8);
	tt_put(out, volume, 2);
	return tt_model_change(&writer->world->model, writer->seq, writer->time, volume,
			       writer->pages * writer->page_size / TT_SIM_SECTOR);
}

static void
change_pages(struct writer *writer, uint16_t type)
{
	struct tt_sim_world *world = writer->world;
	uint32_t sectors = writer->page_size / TT_SIM_SECTOR;
	uint64_t count = tt_random_between(
		world->random, 1, type == TT_OLD_ROLLBACK ? writer->pages / 2 : MAX_WRITE_PAGES);
	uint64_t page = tt_random_below(world->random,
					tt_one_in(world->random, 2) ? 4 : writer->pages - count);
	uint64_t at = tt_random_between(world->random, writer->window_start, writer->seq);
	const struct tt_model_image *past =
		type == TT_OLD_ROLLBACK ? tt_sim_image(world, 0, at) : NULL;
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	struct tt_model_image *image = begin_change(writer, &out, 0);

	tt_put(&out, page, 5);
	tt_put(&out, count, 5 + 2);
	for (uint64_t i = 0; i < count * sectors; i++) {
		image->tags[page * sectors + i] = type == TT_OLD_WRITE ?
							  world->next_tag :
							  tt_model_tag(past, page * sectors + i);
		if (type == TT_OLD_WRITE) {
			tt_model_fill(content_at(writer, writer->contents + 1) + i * TT_SIM_SECTOR,
				      world->next_tag++);
		}
	}
	if (type == TT_OLD_ROLLBACK) {
		tt_put(&out, at, 6 + 2);
	} else if (tt_one_in(world->random, 2)) {
		/* All its pages had been read. */
		tt_put(&out, UINT8_MAX, 1);
	}
	writer->contents += type == TT_OLD_WRITE ? count : 0;
	put_record(writer, type, type == TT_OLD_WRITE ? count : 0, body, &out);
}

/* Each content is tried against the next. A replay leaves out those that have expired. */
static void
pack(struct writer *writer)
{
	uint32_t end = writer->contents++;
	struct tt_encoder slots =
		tt_encoder(content_at(writer, writer->contents), writer->page_size);
	uint8_t body[TT_SMALL_BODY], difference[TT_MAX_PAGE_SIZE], delta[TT_MAX_PAGE_SIZE];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	for (uint32_t id = writer->next_packed; id < end && tt_encoder_room(&out) >= 9; id++) {
		uint32_t reference = id % 5 == 0 ? 0 : id + 1, size;

		memset(difference, 0, writer->page_size);
		tt_xor(difference, content_at(writer, id),
		       reference != 0 ? content_at(writer, reference) : difference,
		       writer->page_size);
		size = lzf_compress(difference, writer->page_size, delta, writer->page_size);
		if (size != 0 && size + 14 <= tt_encoder_room(&slots)) {
			tt_put(&slots, id | (uint64_t)reference << 32, 8);
			tt_slot_put(&slots, &(struct tt_slot){tt_crc(content_at(writer, id),
								     writer->page_size),
							      size, delta});
			tt_put(&out, 0, 1);
			tt_put(&out, id | (uint64_t)reference << 32, 8);
		}
	}
	writer->next_packed = writer->contents + 1;
	put_record(writer, TT_OLD_PACK, 1, body, &out);
}

static void
expire(struct writer *writer)
{
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	writer->window_start = tt_random_between(writer->world->random, writer->window_start,
						 (writer->window_start + writer->seq) / 2);
	tt_put_point(&out,
		     (struct tt_point){
			     writer->window_start,
			     tt_model_at(&writer->world->model, writer->window_start)->uptime});
	tt_put_point(&out, (struct tt_point){0});
	tt_put(&out, tt_random_below(writer->world->random, 20), 2);
	put_record(writer, TT_OLD_EXPIRE, 0, body, &out);
}

/* It is left unfilled. */
static void
add_clone(struct writer *writer)
{
	struct tt_sim_world *world = writer->world;
	const struct tt_model_state at = *tt_model_at(
		&world->model, tt_random_between(world->random, writer->window_start, writer->seq));
	uint8_t body[TT_SMALL_BODY];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	struct tt_model_image *image = begin_change(writer, &out, 1);

	memcpy(image->tags, at.images[0]->tags, image->sectors * sizeof(*image->tags));
	tt_put_string(&out, "clone");
	tt_put_bytes(&out, &(struct spdk_uuid){.u.raw = {3}}, sizeof(struct spdk_uuid));
	tt_put(&out, TT_SIM_SECTOR, 4);
	tt_put(&out, image->sectors * TT_SIM_SECTOR, 8);
	tt_put(&out, 0, 2);
	tt_put_point(&out, (struct tt_point){at.seq, at.uptime});
	put_record(writer, TT_OLD_ADD_VOLUME, 0, body, &out);
	world->volumes[1].exists = world->volumes[1].may_exist = true;
}

static void
add_record(struct writer *writer)
{
	struct tt_sim_world *world = writer->world;
	uint64_t kind = tt_random_below(world->random, 20);

	if (kind == 0 && !world->is_plain && !world->volumes[1].exists) {
		add_clone(writer);
	} else if (kind == 1) {
		expire(writer);
	} else if (kind <= 4) {
		pack(writer);
	} else {
		change_pages(writer, kind == 5 ? TT_OLD_ROLLBACK :
				     kind == 6 ? TT_OLD_ZERO :
						 TT_OLD_WRITE);
	}
}

void
tt_sim_write_format1(struct tt_sim_world *world, const struct tt_blueprint *blueprint)
{
	const struct tt_geometry *geometry = &blueprint->geometry;
	struct tt_sim_disk *disk = &world->machine.disk;
	struct writer writer = {
		.world = world,
		.super = {.uuid = blueprint->uuid,
			  .version = 1,
			  .generation = 1,
			  .geometry = *geometry,
			  .load = 1},
		.page_size = geometry->page_size,
		.pages = blueprint->volume.size / geometry->page_size,
		.location = (uint64_t)(geometry->first_segment + 1) * geometry->segment_size /
			    geometry->page_size,
		.next_packed = 1,
	};
	struct tt_frame_header header = {.load = 1};

	write_checkpoint(&writer, blueprint);
	writer.out = tt_encoder(writer.frame + TT_FRAME_HEADER_SIZE,
				TT_FRAME_SIZE - TT_FRAME_HEADER_SIZE);
	for (uint64_t left = tt_random_between(world->random, 1, MAX_RECORDS); left > 0; left--) {
		add_record(&writer);
	}
	header.size = writer.out.next - writer.frame;
	tt_frame_seal(writer.frame, &writer.super, &header);
	memcpy(disk->visible + geometry->journal_offset, writer.frame, sizeof(writer.frame));
	if (tt_one_in(world->random, 2)) {
		writer.super.flushed = tt_frame_blocks(&header);
	} else {
		memcpy(writer.super.owner, world->machine.env.host, TT_HOST_SIZE);
	}
	for (uint32_t copy = 0; copy < TT_SUPERBLOCK_COPIES; copy++) {
		tt_superblock_encode(&writer.super, disk->visible + copy * TT_SUPERBLOCK_STRIDE);
	}
	memcpy(disk->durable, disk->visible, disk->media.size);

	world->acknowledged = world->flushed = world->reported = writer.seq;
	for (uint32_t id = 0; id < TT_MODEL_VOLUMES; id++) {
		world->volumes[id].window_start = writer.window_start;
	}
	world->uptime = writer.time;
}
