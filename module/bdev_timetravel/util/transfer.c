/* SPDX-License-Identifier: BSD-3-Clause */

#include "util/transfer.h"

#define RETRIES 2

static void
transfer_done(struct tt_media_io *io, int status)
{
	struct tt_transfer *transfer = io->ctx;

	if (status != 0 && transfer->retries_left-- > 0) {
		transfer->media->submit(transfer->media, io);
		return;
	}
	transfer->status = status;
	transfer->busy = false;
}

void
tt_transfer_start(struct tt_transfer *transfer, struct tt_media *media, enum tt_media_op op,
		  uint64_t offset, void *buffer, uint64_t length)
{
	assert(!transfer->busy);
	transfer->iov = (struct iovec){.iov_base = buffer, .iov_len = length};
	transfer->io = (struct tt_media_io){
		.op = op,
		.iov = &transfer->iov,
		.iovcnt = 1,
		.offset = offset,
		.length = length,
		.done = transfer_done,
		.ctx = transfer,
	};
	transfer->media = media;
	transfer->retries_left = op == TT_MEDIA_FLUSH || op == TT_MEDIA_UNMAP ? 0 : RETRIES;
	transfer->busy = true;
	transfer->status = 0;
	media->submit(media, &transfer->io);
}
