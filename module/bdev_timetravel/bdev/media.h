/* SPDX-License-Identifier: BSD-3-Clause */

/* The engine's media interface, on one thread's I/O channel to the base bdev. */

#ifndef TT_BDEV_MEDIA_H
#define TT_BDEV_MEDIA_H

#include "util/env.h"

#include "spdk/bdev.h"

struct tt_bdev_media {
	struct tt_media media;
	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *io_channel;
	bool can_flush;
	/* Whether to add up the time spent in the base's driver, whose flush may block. */
	bool is_timed;
	uint64_t driver_ticks;
	/*
	 * Fail with -EAGAIN rather than wait for a spdk_bdev_io. On a guest's thread they may all
	 * be held by the very requests that would be waiting.
	 */
	bool never_waits;
	/* Requests that found no spdk_bdev_io free. */
	STAILQ_HEAD(, tt_media_io) waiting;
	struct spdk_bdev_io_wait_entry wait;
};

int tt_bdev_media_open(struct tt_bdev_media *media, struct spdk_bdev_desc *desc);
/* Takes the size of the bdev again, which may have changed. */
void tt_bdev_media_measure(struct tt_bdev_media *media);
void tt_bdev_media_close(struct tt_bdev_media *media);

#endif
