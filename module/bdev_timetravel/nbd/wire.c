/* SPDX-License-Identifier: BSD-3-Clause */

#include "nbd/wire.h"

static int
advance(struct tt_nbd_wire *wire, size_t *done, size_t size, ssize_t moved)
{
	if (moved <= 0) {
		return moved < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
	}
	wire->total_bytes += moved;
	*done = (*done + moved) % size;
	return *done == 0 ? 0 : -EAGAIN;
}

int
tt_nbd_receive(struct tt_nbd_wire *wire, void *buffer, size_t size)
{
	uint8_t dropped[16 * TT_KIB];
	size_t left = size - wire->received;

	if (size == 0) {
		return 0;
	}
	return advance(
		wire, &wire->received, size,
		buffer != NULL ?
			recv(wire->fd, (uint8_t *)buffer + wire->received, left, MSG_DONTWAIT) :
			recv(wire->fd, dropped, spdk_min(left, sizeof(dropped)), MSG_DONTWAIT));
}

int
tt_nbd_send(struct tt_nbd_wire *wire, struct iovec head, struct iovec body)
{
	struct iovec parts[] = {head, body};
	size_t size = head.iov_len + body.iov_len, first = wire->sent >= head.iov_len;
	size_t skipped = wire->sent - first * head.iov_len;
	struct msghdr message = {.msg_iov = parts + first, .msg_iovlen = 2 - first};

	if (size == 0) {
		return 0;
	}
	parts[first].iov_base = (uint8_t *)parts[first].iov_base + skipped;
	parts[first].iov_len -= skipped;
	return advance(wire, &wire->sent, size,
		       sendmsg(wire->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}
