/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The second phase of a connection: requests and their replies.
 *
 * A request is cut into pieces, each with at most one buffer. They go through a short ring, run at
 * the same time, and are answered in order. While the ring is full nothing is received. So a
 * connection's memory is fixed, however long its requests are and however slowly its client reads.
 */

#ifndef TT_NBD_REQUESTS_H
#define TT_NBD_REQUESTS_H

#include "nbd/handshake.h"

#define TT_NBD_PIECES 16U

struct tt_nbd_piece {
	uint16_t command;
	uint64_t cookie;
	/* Of its request. */
	bool is_first;
	bool is_last;
	/* A flush, which starts once all the pieces before it have been answered. */
	bool awaits_turn;
	/* What the client gets of a read. Its job is widened to whole blocks. */
	uint64_t offset;
	uint32_t length;
	struct tt_nbd_job job;
};

/* The request that is being cut up. Its range is what is left. */
struct tt_nbd_request {
	uint16_t command;
	uint16_t flags;
	uint64_t cookie;
	uint64_t offset;
	uint32_t length;
	uint32_t pieces;
	/* The rest of it is refused. */
	struct tt_error error;
};

struct tt_nbd_requests {
	struct tt_nbd_wire *wire;
	struct tt_nbd_source *source;
	struct tt_nbd_terms *terms;

	/* requests.c: what to do when the ring has room. NULL once the client has said goodbye. */
	int (*next)(struct tt_nbd_requests *requests);
	uint8_t header[TT_NBD_REQUEST_SIZE];
	struct tt_nbd_request request;

	struct tt_nbd_piece ring[TT_NBD_PIECES];
	uint32_t oldest;
	uint32_t count;

	/* replies.c: the oldest piece's reply, and the first failure of its request. */
	bool is_sending;
	uint8_t reply_header[32];
	struct iovec head;
	struct iovec body;
	struct tt_error failure;
	/* A simple reply has promised the request's data. */
	bool has_promised_data;
};

static inline struct tt_nbd_piece *
tt_nbd_piece_at(struct tt_nbd_requests *requests, uint32_t age)
{
	return &requests->ring[(requests->oldest + age) % TT_NBD_PIECES];
}

void tt_nbd_requests_init(struct tt_nbd_requests *requests, struct tt_nbd_handshake *handshake);
/* Once no job is running. */
void tt_nbd_requests_fini(struct tt_nbd_requests *requests);

/* Each takes one step. It returns 0, -EAGAIN if it must wait, or what ends the connection. */
int tt_nbd_request_step(struct tt_nbd_requests *requests);
int tt_nbd_reply_step(struct tt_nbd_requests *requests);

#endif
