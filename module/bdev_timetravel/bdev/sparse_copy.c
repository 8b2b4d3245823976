/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/sparse_copy.h"

#include "spdk/env.h"
#include "spdk/nvme_spec.h"
#include "spdk/string.h"
#include "spdk/thread.h"
#include "spdk/util.h"

#define CHUNK_SIZE (128 * TT_KIB)
/* The smallest hole that a file can usually have. */
#define MIN_GRAIN 4096U

static void next_chunk(struct tt_sparse_copy_lane *lane);
static void next_extent(struct tt_sparse_copy_lane *lane);

static uint64_t
end_of(struct tt_byte_range range)
{
	return range.offset + range.length;
}

/* The next multiple of the step, or the limit if that comes first. */
static uint64_t
next_boundary(uint64_t offset, uint64_t step, uint64_t limit)
{
	return spdk_min(offset - offset % step + step, limit);
}

static void
close_end(struct tt_sparse_copy_end *end)
{
	if (end->io_channel != NULL) {
		spdk_put_io_channel(end->io_channel);
	}
	if (end->desc != NULL) {
		spdk_bdev_close(end->desc);
	}
}

static void
release(struct tt_sparse_copy *copy)
{
	if (--copy->busy > 0) {
		return;
	}
	for (uint32_t i = 0; i < TT_SPARSE_COPY_LANES; i++) {
		spdk_dma_free(copy->lanes[i].buffer);
	}
	close_end(&copy->source);
	close_end(&copy->target);
	copy->done(copy);
}

static void
fail_lane(struct tt_sparse_copy_lane *lane, const struct tt_sparse_copy_end *end, int rc)
{
	struct tt_sparse_copy *copy = lane->copy;

	if (copy->error.code == 0) {
		tt_fail(&copy->error, rc,
			"%s '%s' failed a %s in the %" PRIu64 " bytes from byte %" PRIu64 ": %s",
			end->parameter, end->name, end == &copy->source ? "read" : "write",
			lane->chunk.length, lane->chunk.offset, spdk_strerror(-rc));
	}
	release(copy);
}

/* Frees the I/O. */
static int
outcome(struct spdk_bdev_io *io, bool success)
{
	int type, code, rc;
	uint32_t cdw0;

	spdk_bdev_io_get_nvme_status(io, &cdw0, &type, &code);
	spdk_bdev_io_get_aio_status(io, &rc);
	spdk_bdev_free_io(io);
	if (success) {
		return 0;
	}
	if (type == SPDK_NVME_SCT_GENERIC && code == SPDK_NVME_SC_CAPACITY_EXCEEDED) {
		return -ENOSPC;
	}
	return rc < 0 ? rc : -EIO;
}

static void
submitted(struct tt_sparse_copy_lane *lane, const struct tt_sparse_copy_end *end, int rc,
	  spdk_bdev_io_wait_cb retry)
{
	if (rc == -ENOMEM) {
		lane->wait = (struct spdk_bdev_io_wait_entry){
			.bdev = end->bdev, .cb_fn = retry, .cb_arg = lane};
		rc = spdk_bdev_queue_io_wait(end->bdev, end->io_channel, &lane->wait);
	}
	if (rc != 0) {
		fail_lane(lane, end, rc);
	}
}

static uint8_t *
data_at(const struct tt_sparse_copy_lane *lane, uint64_t offset)
{
	return lane->buffer + (offset - lane->chunk.offset);
}

static void
extent_written(struct spdk_bdev_io *io, bool success, void *arg)
{
	struct tt_sparse_copy_lane *lane = arg;
	int rc = outcome(io, success);

	if (rc != 0) {
		fail_lane(lane, &lane->copy->target, rc);
		return;
	}
	lane->copy->written += lane->extent.length;
	next_extent(lane);
}

static void
write_extent(void *arg)
{
	struct tt_sparse_copy_lane *lane = arg;
	const struct tt_sparse_copy_end *target = &lane->copy->target;
	int rc = spdk_bdev_write(target->desc, target->io_channel,
				 data_at(lane, lane->extent.offset), lane->extent.offset,
				 lane->extent.length, extent_written, lane);

	submitted(lane, target, rc, write_extent);
}

/* Passes over the grains that are zero, or over those that are not. */
static uint64_t
skip_grains(const struct tt_sparse_copy_lane *lane, uint64_t offset, bool zero)
{
	while (offset < end_of(lane->chunk)) {
		uint64_t next = next_boundary(offset, lane->copy->grain, end_of(lane->chunk));
		const uint8_t *data = data_at(lane, offset);

		if ((data[0] == 0 && memcmp(data, data + 1, next - offset - 1) == 0) != zero) {
			break;
		}
		offset = next;
	}
	return offset;
}

static void
next_extent(struct tt_sparse_copy_lane *lane)
{
	uint64_t start = skip_grains(lane, end_of(lane->extent), true);

	lane->extent = (struct tt_byte_range){start, skip_grains(lane, start, false) - start};
	if (lane->extent.length > 0 && lane->copy->error.code == 0) {
		write_extent(lane);
	} else {
		next_chunk(lane);
	}
}

static void
chunk_read(struct spdk_bdev_io *io, bool success, void *arg)
{
	struct tt_sparse_copy_lane *lane = arg;
	int rc = outcome(io, success);

	if (rc != 0) {
		fail_lane(lane, &lane->copy->source, rc);
		return;
	}
	lane->extent = (struct tt_byte_range){lane->chunk.offset, 0};
	next_extent(lane);
}

static void
read_chunk(void *arg)
{
	struct tt_sparse_copy_lane *lane = arg;
	const struct tt_sparse_copy_end *source = &lane->copy->source;
	uint64_t length = spdk_min(lane->chunk.length, source->size - lane->chunk.offset);
	int rc;

	memset(lane->buffer + length, 0, lane->chunk.length - length);
	rc = spdk_bdev_read(source->desc, source->io_channel, lane->buffer, lane->chunk.offset,
			    length, chunk_read, lane);
	submitted(lane, source, rc, read_chunk);
}

static void
next_chunk(struct tt_sparse_copy_lane *lane)
{
	struct tt_sparse_copy *copy = lane->copy;

	for (; copy->error.code == 0 && copy->next_range < copy->count; copy->next_range++) {
		struct tt_byte_range *range = &copy->ranges[copy->next_range];
		uint64_t end = next_boundary(range->offset, CHUNK_SIZE, end_of(*range));

		if (range->length > 0 && range->offset < copy->source.size) {
			lane->chunk = (struct tt_byte_range){range->offset, end - range->offset};
			*range = (struct tt_byte_range){end, end_of(*range) - end};
			read_chunk(lane);
			return;
		}
	}
	release(copy);
}

/* The lanes stop as their I/O ends, and closing the bdev then lets its removal go on. */
static void
on_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	struct tt_sparse_copy *copy = arg;
	const struct tt_sparse_copy_end *end =
		bdev == copy->source.bdev ? &copy->source : &copy->target;

	if (type == SPDK_BDEV_EVENT_REMOVE && copy->error.code == 0) {
		tt_fail(&copy->error, -ENODEV, "%s '%s' was removed during the copy",
			end->parameter, end->name);
	}
}

static int
open_end(struct tt_sparse_copy *copy, struct tt_sparse_copy_end *end, const char *name)
{
	bool write = end == &copy->target;
	int rc = spdk_bdev_open_ext(name, write, on_event, copy, &end->desc);

	end->parameter = write ? "target" : "source";
	tt_printable(end->name, name);
	if (rc == -EPERM) {
		return tt_fail(&copy->error, -EBUSY,
			       "target '%s' is claimed. Remove what uses it, such as an export",
			       end->name);
	}
	if (rc != 0) {
		return tt_fail(&copy->error, rc, "%s '%s' cannot be opened: %s", end->parameter,
			       end->name, spdk_strerror(-rc));
	}
	end->bdev = spdk_bdev_desc_get_bdev(end->desc);
	if (MIN_GRAIN % spdk_bdev_get_block_size(end->bdev) != 0 ||
	    spdk_bdev_get_md_size(end->bdev) != 0) {
		return tt_fail(&copy->error, -ENOTSUP,
			       "%s '%s' must have plain blocks of 512 to 4096 bytes",
			       end->parameter, end->name);
	}
	end->size = spdk_bdev_get_num_blocks(end->bdev) * spdk_bdev_get_block_size(end->bdev);
	end->io_channel = spdk_bdev_get_io_channel(end->desc);
	if (end->io_channel == NULL) {
		return tt_fail(&copy->error, -ENOMEM, "%s '%s' has no I/O channel to spare",
			       end->parameter, end->name);
	}
	return 0;
}

static int
check_request(struct tt_sparse_copy *copy)
{
	uint32_t block_size = spdk_max(spdk_bdev_get_block_size(copy->source.bdev),
				       spdk_bdev_get_block_size(copy->target.bdev));
	uint64_t size = copy->target.size;

	if (copy->source.bdev == copy->target.bdev) {
		return tt_fail(&copy->error, -EINVAL,
			       "target '%s' is the source. Give another bdev", copy->target.name);
	}
	for (uint32_t i = 0; i < copy->count; i++) {
		struct tt_byte_range range = copy->ranges[i];

		if ((range.offset | range.length) % block_size != 0 || range.offset > size ||
		    range.length > size - range.offset) {
			return tt_fail(&copy->error, -EINVAL,
				       "ranges[%u] has offset %" PRIu64 " and length %" PRIu64
				       ". Give multiples of %u, within the %" PRIu64
				       " bytes of the target",
				       i, range.offset, range.length, block_size, size);
		}
	}
	return 0;
}

static int
prepare_lanes(struct tt_sparse_copy *copy)
{
	for (uint32_t i = 0; i < TT_SPARSE_COPY_LANES; i++) {
		copy->lanes[i].copy = copy;
		copy->lanes[i].buffer = spdk_dma_malloc(CHUNK_SIZE, MIN_GRAIN, NULL);
		if (copy->lanes[i].buffer == NULL) {
			return tt_fail(&copy->error, -ENOMEM,
				       "there is no DMA memory for the copy");
		}
	}
	return 0;
}

void
tt_sparse_copy_start(struct tt_sparse_copy *copy, const char *source, const char *target)
{
	/* This function counts as busy, so that no lane can end the copy under it. */
	copy->busy = 1;
	if (open_end(copy, &copy->source, source) == 0 &&
	    open_end(copy, &copy->target, target) == 0 && check_request(copy) == 0 &&
	    prepare_lanes(copy) == 0) {
		/* Each write to a part of a volume's page would make a version of all of it. */
		copy->grain =
			spdk_max(MIN_GRAIN, spdk_bdev_get_physical_block_size(copy->target.bdev));
		for (uint32_t i = 0; i < TT_SPARSE_COPY_LANES; i++) {
			copy->busy++;
			next_chunk(&copy->lanes[i]);
		}
	}
	release(copy);
}
