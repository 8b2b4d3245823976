/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume or a view as the source of an NBD connection. Jobs become bdev I/O, and queries. */

#ifndef TT_BDEV_NBD_SOURCE_H
#define TT_BDEV_NBD_SOURCE_H

#include "bdev/disk.h"
#include "nbd/source.h"

/* An open disk. It must stay open until its sources' jobs have ended. */
struct tt_nbd_disk {
	struct tt_disk *disk;
	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *io_channel;
	bool is_writable;
	char description[TT_NAME_SIZE + 32];
};

struct tt_nbd_disk_source {
	struct tt_nbd_source source;
	const struct tt_nbd_disk *served;
};

/* It keeps the size that the disk has now, since a client cannot be told of another. */
void tt_nbd_disk_source_init(struct tt_nbd_disk_source *source, const struct tt_nbd_disk *served,
			     void (*wake)(struct tt_nbd_source *source));

#endif
