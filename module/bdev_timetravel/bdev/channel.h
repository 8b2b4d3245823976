/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Carries bdev I/O between the threads that submit it and the store's owner. Each thread has one
 * port on a store, shared by its bdevs, and requests cross in batches, one message for each.
 */

#ifndef TT_BDEV_CHANNEL_H
#define TT_BDEV_CHANNEL_H

#include "bdev/media.h"
#include "guard/guest_desk.h"
#include "history/io.h"

#include "spdk/bdev_module.h"

struct tt_device;

struct tt_store_channel {
	struct tt_device *device;
	struct spdk_thread *thread;
	struct tt_bdev_media media;
	struct tt_port port;
	/* Live reads, until the current burst of submissions is over. */
	struct tt_io_queue reads;
	struct tt_io_queue outgoing;

	/* The owner's. */
	struct tt_io_queue finished;
	SLIST_ENTRY(tt_store_channel) link;
};

/* A bdev's own channel, which exists so that they can be counted. */
struct tt_disk_channel {
	struct spdk_io_channel *store_channel;
};

/* In each spdk_bdev_io. */
struct tt_bdev_io {
	struct tt_store_channel *channel;
	/* The owner finishes it, and its status travels back with it. */
	bool passed_on;
	int status;
	struct tt_io io;

	/* A vendor command crosses threads in the link of `io`. Its status is NVMe's. */
	bool is_vendor_command;
	struct tt_guest_request request;
	/* For an NVMe command that came with a plain buffer. */
	struct iovec iov;
};

void tt_channels_register(struct tt_device *device);

/* Ends the owner's poll: hands back the requests that it finished. */
void tt_channels_return(struct tt_device *device);

void tt_channel_submit(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io);
bool tt_channel_supports(void *disk, enum spdk_bdev_io_type type);

#endif
