/* SPDX-License-Identifier: BSD-3-Clause */

#include "tt_sim/flash.h"

/* Returns when the channel will have done it. */
static uint64_t
occupy(struct tt_flash *flash, uint32_t channel, uint64_t time)
{
	uint64_t *busy_until = &flash->channels[channel].busy_until;

	*busy_until = spdk_max(*busy_until, *flash->now) + time;
	return *busy_until;
}

/* The one that is free soonest. Idle ones take turns. */
static uint32_t
choose_journal_channel(const struct tt_flash *flash)
{
	uint32_t best = flash->journal_channel;

	for (uint32_t i = 1;
	     i < flash->geometry.channels && flash->channels[best].busy_until > *flash->now; i++) {
		uint32_t channel = (flash->journal_channel + i) % flash->geometry.channels;

		if (flash->channels[channel].busy_until < flash->channels[best].busy_until) {
			best = channel;
		}
	}
	return best;
}

static uint64_t
charge_journal_page(struct tt_flash *flash, bool is_write)
{
	uint32_t channel = is_write ? choose_journal_channel(flash) : flash->journal_channel;
	uint64_t *taken = &flash->channels[channel].journal_bytes;
	bool erases;

	flash->journal_channel = (channel + 1) % flash->geometry.channels;
	if (!is_write) {
		return occupy(flash, channel, flash->timing.read);
	}
	erases = *taken == flash->geometry.segment_size;
	*taken = (erases ? 0 : *taken) + TT_BLOCK_SIZE;
	flash->counts.journal_bytes += TT_BLOCK_SIZE;
	flash->counts.journal_erases += erases;
	return occupy(flash, channel, flash->timing.program + (erases ? flash->timing.erase : 0));
}

static uint64_t
charge_segment(struct tt_flash *flash, bool is_write, uint64_t offset, uint64_t length)
{
	uint32_t segment = offset / flash->geometry.segment_size;
	struct tt_flash_block *block = &flash->blocks[segment];
	uint64_t time =
		length / TT_BLOCK_SIZE * (is_write ? flash->timing.program : flash->timing.read);

	if (is_write && block->programmed && offset % flash->geometry.segment_size == 0) {
		block->erases++;
		time += flash->timing.erase;
	}
	block->programmed |= is_write;
	return occupy(flash, segment % flash->geometry.channels, time);
}

/* Returns when the last channel that the transfer touches is done with it. */
static uint64_t
charge(struct tt_flash *flash, const struct tt_media_io *io)
{
	uint64_t size = flash->geometry.segment_size, end = io->offset + io->length;
	uint64_t due = *flash->now, length, done;
	bool is_write = io->op == TT_MEDIA_WRITE;

	for (uint64_t offset = io->offset; offset < end; offset += length) {
		if (offset < flash->geometry.first_segment * size) {
			length = TT_BLOCK_SIZE;
			done = charge_journal_page(flash, is_write);
		} else {
			length = spdk_min(end - offset, size - offset % size);
			done = charge_segment(flash, is_write, offset, length);
		}
		due = spdk_max(due, done);
	}
	return due;
}

static void
end_at(struct tt_flash *flash, struct tt_media_io *io, uint64_t due)
{
	size_t place = flash->request_count++;

	if (place == flash->request_room) {
		flash->requests = tt_must_grow(flash->requests, flash->request_room++,
					       sizeof(*flash->requests));
	}
	for (; place > 0 && flash->requests[place - 1].due <= due; place--) {
		flash->requests[place] = flash->requests[place - 1];
	}
	flash->requests[place] = (struct tt_flash_request){.due = due, .io = io};
}

static void
submit(struct tt_media *media, struct tt_media_io *io)
{
	struct tt_flash *flash = SPDK_CONTAINEROF(media, struct tt_flash, media);

	assert(io->offset % TT_BLOCK_SIZE == 0 && io->length % TT_BLOCK_SIZE == 0);
	assert(io->offset + io->length <= media->size);
	switch (io->op) {
	case TT_MEDIA_READ:
		spdk_copy_buf_to_iovs(io->iov, io->iovcnt, flash->data + io->offset, io->length);
		flash->counts.read_bytes += io->length;
		end_at(flash, io, charge(flash, io));
		break;
	case TT_MEDIA_WRITE:
		spdk_copy_iovs_to_buf(flash->data + io->offset, io->length, io->iov, io->iovcnt);
		flash->counts.written_bytes += io->length;
		end_at(flash, io, charge(flash, io));
		break;
	case TT_MEDIA_SCRUB:
		memset(flash->data + io->offset, 0, io->length);
		end_at(flash, io,
		       occupy(flash,
			      io->offset / flash->geometry.segment_size % flash->geometry.channels,
			      SPDK_CEIL_DIV(io->length, TT_WORDLINE_SIZE) * flash->timing.program));
		break;
	default: /* A write that has ended is programmed, which leaves a flush nothing to do. */
		end_at(flash, io, *flash->now);
		break;
	}
}

void
tt_flash_init(struct tt_flash *flash, const struct tt_geometry *geometry,
	      const struct tt_flash_timing *timing, const uint64_t *now)
{
	uint64_t size = tt_geometry_size(geometry);

	*flash = (struct tt_flash){
		/*
		 * A channel does one page at a time. So a read should wait for at most one scrub.
		 */
		.media = {.submit = submit,
			  .size = size,
			  .alignment = 8,
			  .stripe_pages = 1,
			  .scrub_depth = 1,
			  .scrubs_whole_units = true},
		.geometry = *geometry,
		.timing = *timing,
		.now = now,
		.data = tt_must_map(size),
		.blocks = tt_must_alloc(geometry->end_segment * sizeof(struct tt_flash_block)),
	};
}

void
tt_flash_fini(struct tt_flash *flash)
{
	munmap(flash->data, flash->media.size);
	free(flash->blocks);
	free(flash->requests);
}

bool
tt_flash_run(struct tt_flash *flash)
{
	bool any = false;

	while (tt_flash_next(flash) <= *flash->now) {
		struct tt_media_io *io = flash->requests[--flash->request_count].io;

		io->done(io, 0);
		any = true;
	}
	return any;
}

void
tt_flash_reset_counts(struct tt_flash *flash)
{
	flash->counts = (struct tt_flash_counts){0};
	for (uint32_t i = 0; i < flash->geometry.end_segment; i++) {
		flash->blocks[i].erases = 0;
	}
}
