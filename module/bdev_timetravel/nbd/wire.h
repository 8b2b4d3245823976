/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Whole messages over a socket that never blocks. Each call returns 0 once its message is complete,
 * -EPIPE if the client has gone, or -EAGAIN. It must then be repeated with the same arguments.
 */

#ifndef TT_NBD_WIRE_H
#define TT_NBD_WIRE_H

#include "util/env.h"

struct tt_nbd_wire {
	int fd;
	/* Of the messages that are under way. */
	size_t received;
	size_t sent;
	/* In both directions, since the connection was made. */
	uint64_t total_bytes;
};

/* With a buffer of NULL, the bytes are dropped. */
int tt_nbd_receive(struct tt_nbd_wire *wire, void *buffer, size_t size);
int tt_nbd_send(struct tt_nbd_wire *wire, struct iovec head, struct iovec body);

#endif
