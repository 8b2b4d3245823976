/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Carries a stream between a store and a Unix socket, on the application thread. The tool listens,
 * and the target connects. One chunk is in the store while the other is on the socket.
 */

#ifndef TT_BDEV_STREAM_PUMP_H
#define TT_BDEV_STREAM_PUMP_H

#include "bdev/disk.h"
#include "bdev/fd_watch.h"
#include "replica/receiver.h"
#include "replica/sender.h"

#define TT_PUMP_CHUNKS 2U

struct tt_pump {
	/* One of the two, with its parameters. It stays the caller's. */
	struct tt_sender *sender;
	struct tt_receiver *receiver;
	/* For the first chunk's task. */
	struct tt_act act;
	void (*done)(struct tt_pump *pump);

	/* The results. */
	struct tt_error error;
	uint64_t stream_bytes;

	uint64_t device_serial;
	int fd;
	struct tt_fd_watch watch;
	struct tt_chunk chunks[TT_PUMP_CHUNKS];
	/* How many chunks have been filled, and emptied; and of the one on the socket, how many
	 * bytes. */
	uint64_t filled;
	uint64_t emptied;
	size_t moved;
	/* Whether it sends smaller pieces and rests after each, and until which tick. */
	bool rests;
	uint64_t rest_end;
	bool has_last;
	bool is_calling;
	/* The input has failed. The chunks before that are still applied. */
	struct tt_error input_error;
	TAILQ_ENTRY(tt_pump) link;
};

/* The first four members are set, and the rest is zeroed. It may be done before this returns. */
void tt_pump_start(struct tt_pump *pump, struct tt_device *device, const char *path);

#endif
