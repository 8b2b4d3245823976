/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Carries bdev I/O between the threads that submit it and the store's owner. Each thread has one
 * port on a store, shared by its bdevs, and requests cross in batches, one message for each.
 */

#ifndef TT_BDEV_SUBMISSION_H
#define TT_BDEV_SUBMISSION_H

#include "bdev/media.h"
#include "guest/scheduler.h"
#include "io/port.h"

#include "spdk/bdev_module.h"

struct tt_device;
struct tt_owner;

struct tt_thread_port {
	struct tt_owner *owner;
	struct spdk_thread *thread;
	struct tt_bdev_media media;
	struct tt_port port;
	struct tt_io_queue outgoing;

	/* Only the owner thread touches these two. */
	struct tt_io_queue finished;
	SLIST_ENTRY(tt_thread_port) link;
};

/* A bdev's own I/O channel. It exists so that each bdev can count its users. */
struct tt_disk_io_channel {
	struct spdk_io_channel *store_io_channel;
};

/* In each spdk_bdev_io. */
struct tt_bdev_io {
	struct tt_thread_port *thread_port;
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

void tt_thread_ports_register(struct tt_device *device);

/* Ends the owner's poll: hands back the requests that it finished. */
void tt_thread_ports_return(struct tt_owner *owner);

void tt_submit_bdev_io(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io);
bool tt_supports_io_type(void *disk, enum spdk_bdev_io_type type);

#endif
