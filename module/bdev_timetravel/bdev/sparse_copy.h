/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Copies byte ranges from one bdev to the same place on another, leaving out what is zero. This is
 * how images get in and out without passing through the RPC socket, and stay sparse.
 */

#ifndef TT_BDEV_SPARSE_COPY_H
#define TT_BDEV_SPARSE_COPY_H

#include "util/env.h"

#include "spdk/bdev.h"

/* As many as fit in a request, which SPDK limits to 1024 JSON values. */
#define TT_SPARSE_COPY_RANGES 160U
#define TT_SPARSE_COPY_LANES 16U

struct tt_byte_range {
	uint64_t offset;
	uint64_t length;
};

struct tt_sparse_copy_end {
	/* For messages: "source" or "target". */
	const char *parameter;
	char name[TT_PRINTABLE_SIZE];
	struct spdk_bdev_desc *desc;
	struct spdk_bdev *bdev;
	struct spdk_io_channel *io_channel;
	uint64_t size;
};

/* Takes one chunk at a time: reads it, then writes each extent of it that is not zero. */
struct tt_sparse_copy_lane {
	struct tt_sparse_copy *copy;
	uint8_t *buffer;
	struct tt_byte_range chunk;
	/* The part of the chunk that is being written. */
	struct tt_byte_range extent;
	struct spdk_bdev_io_wait_entry wait;
};

struct tt_sparse_copy {
	/* Used up as the copy goes on. The source reads as zero beyond its end. */
	struct tt_byte_range ranges[TT_SPARSE_COPY_RANGES];
	uint32_t count;
	void (*done)(struct tt_sparse_copy *copy);

	struct tt_error error;
	uint64_t written;

	struct tt_sparse_copy_end source;
	struct tt_sparse_copy_end target;
	/* Zeroes are left out in aligned units of this size. */
	uint32_t grain;
	uint32_t next_range;
	uint32_t busy;
	struct tt_sparse_copy_lane lanes[TT_SPARSE_COPY_LANES];
};

/* All but ranges, count and done must be zero. It may call done before it returns. */
void tt_sparse_copy_start(struct tt_sparse_copy *copy, const char *source, const char *target);

#endif
