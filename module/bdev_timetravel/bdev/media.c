/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/media.h"

#include "spdk/env.h"
#include "spdk/thread.h"

static void
base_done(struct spdk_bdev_io *bdev_io, bool success, void *arg)
{
	struct tt_media_io *io = arg;

	spdk_bdev_free_io(bdev_io);
	io->done(io, success ? 0 : -EIO);
}

static void
succeed_later(void *arg)
{
	struct tt_media_io *io = arg;

	io->done(io, 0);
}

static void
fail_later(void *arg)
{
	struct tt_media_io *io = arg;

	io->done(io, -EIO);
}

static void
refuse_later(void *arg)
{
	struct tt_media_io *io = arg;

	io->done(io, -EAGAIN);
}

/* False if it has to wait for a spdk_bdev_io. */
static bool
try_submit(struct tt_bdev_media *media, struct tt_media_io *io)
{
	int rc;

	if (io->op == TT_MEDIA_READ) {
		rc = spdk_bdev_readv(media->desc, media->io_channel, io->iov, io->iovcnt,
				     io->offset, io->length, base_done, io);
	} else if (io->op == TT_MEDIA_UNMAP) {
		rc = spdk_bdev_unmap(media->desc, media->io_channel, io->offset, io->length,
				     base_done, io);
	} else if (io->op != TT_MEDIA_FLUSH) {
		rc = spdk_bdev_writev(media->desc, media->io_channel, io->iov, io->iovcnt,
				      io->offset, io->length, base_done, io);
	} else if (media->can_flush) {
		rc = spdk_bdev_flush(media->desc, media->io_channel, 0, media->media.size,
				     base_done, io);
	} else {
		/* The operator was warned at load, and power_safe says no. */
		spdk_thread_send_msg(spdk_get_thread(), succeed_later, io);
		return true;
	}
	if (rc == -ENOMEM && !media->never_waits) {
		return false;
	}
	if (rc != 0) {
		spdk_thread_send_msg(spdk_get_thread(), rc == -ENOMEM ? refuse_later : fail_later,
				     io);
	}
	return true;
}

static void
wait_for_bdev_io(struct tt_bdev_media *media)
{
	int rc = spdk_bdev_queue_io_wait(media->wait.bdev, media->io_channel, &media->wait);

	/* It refuses only when one is free, which the caller has just seen not to be so. */
	assert(rc == 0);
	(void)rc;
}

static void
resume(void *arg)
{
	struct tt_bdev_media *media = arg;
	struct tt_media_io *io;

	while ((io = STAILQ_FIRST(&media->waiting)) != NULL) {
		if (!try_submit(media, io)) {
			wait_for_bdev_io(media);
			return;
		}
		STAILQ_REMOVE_HEAD(&media->waiting, link);
	}
}

static void
submit(struct tt_media *engine_media, struct tt_media_io *io)
{
	struct tt_bdev_media *media = SPDK_CONTAINEROF(engine_media, struct tt_bdev_media, media);

	if (STAILQ_EMPTY(&media->waiting)) {
		uint64_t start = media->is_timed ? spdk_get_ticks() : 0;
		bool submitted = try_submit(media, io);

		media->driver_ticks += media->is_timed ? spdk_get_ticks() - start : 0;
		if (submitted) {
			return;
		}
		wait_for_bdev_io(media);
	}
	STAILQ_INSERT_TAIL(&media->waiting, io, link);
}

void
tt_bdev_media_measure(struct tt_bdev_media *media)
{
	const struct spdk_bdev *bdev = media->wait.bdev;

	media->media.size = spdk_bdev_get_num_blocks(bdev) * spdk_bdev_get_block_size(bdev);
}

int
tt_bdev_media_open(struct tt_bdev_media *media, struct spdk_bdev_desc *desc)
{
	struct spdk_bdev *bdev = spdk_bdev_desc_get_bdev(desc);

	*media = (struct tt_bdev_media){
		.media.submit = submit,

		/* NVMe transfers start on a dword, whatever the bdev says. */
		.media.alignment = spdk_max(spdk_bdev_get_buf_align(bdev), 4U),
		.media.can_unmap = spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_UNMAP),
		.media.scrub_unit = spdk_bdev_get_preferred_unmap_granularity(bdev) *
				    spdk_bdev_get_block_size(bdev),
		.desc = desc,
		.io_channel = spdk_bdev_get_io_channel(desc),
		.can_flush = spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_FLUSH),
		.wait = {.bdev = bdev, .cb_fn = resume, .cb_arg = media},
	};
	STAILQ_INIT(&media->waiting);
	tt_bdev_media_measure(media);
	return media->io_channel == NULL ? -ENOMEM : 0;
}

void
tt_bdev_media_close(struct tt_bdev_media *media)
{
	if (media->io_channel != NULL) {
		spdk_put_io_channel(media->io_channel);
		media->io_channel = NULL;
	}
}
