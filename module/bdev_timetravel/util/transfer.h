/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One media request on one buffer, for the state machines that poll rather than chain callbacks.
 * Reads and writes are retried in place. A flush is not: what a failed flush dropped is unknown.
 */

#ifndef TT_UTIL_TRANSFER_H
#define TT_UTIL_TRANSFER_H

#include "util/env.h"

struct tt_transfer {
	struct tt_media_io io;
	struct iovec iov;
	struct tt_media *media;
	int retries_left;
	bool busy;
	/* Of the last request, once it is no longer busy. */
	int status;
};

void tt_transfer_start(struct tt_transfer *transfer, struct tt_media *media, enum tt_media_op op,
		       uint64_t offset, void *buffer, uint64_t length);

static inline void
tt_transfer_flush(struct tt_transfer *transfer, struct tt_media *media)
{
	tt_transfer_start(transfer, media, TT_MEDIA_FLUSH, 0, NULL, 0);
}

#endif
