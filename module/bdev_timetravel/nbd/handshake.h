/* SPDX-License-Identifier: BSD-3-Clause */

/* The first phase of a connection, in which the client asks about the export and sets options. */

#ifndef TT_NBD_HANDSHAKE_H
#define TT_NBD_HANDSHAKE_H

#include "nbd/protocol.h"
#include "nbd/source.h"
#include "nbd/wire.h"

#define TT_NBD_MAX_CONTEXTS 8U

/* What the client has chosen. A context's id is its index. */
struct tt_nbd_terms {
	bool has_structured_replies;
	uint32_t context_count;
	struct tt_nbd_context contexts[TT_NBD_MAX_CONTEXTS];
};

struct tt_nbd_handshake {
	struct tt_nbd_wire *wire;
	struct tt_nbd_source *source;
	struct tt_nbd_terms terms;

	/* What to do once the replies so far have been sent. */
	int (*next)(struct tt_nbd_handshake *handshake);
	uint32_t client_flags;
	uint32_t option;
	uint32_t length;
	/* Room for two strings of the longest kind that the protocol allows. */
	uint8_t input[9 * TT_KIB];
	/* The replies to one option. */
	uint8_t output[4 * TT_KIB];
	struct tt_encoder out;

	/* Those of the option in hand. Their points are looked up one at a time. */
	struct tt_nbd_context asked[TT_NBD_MAX_CONTEXTS];
	uint32_t asked_count;
	uint32_t answered_count;
	struct tt_nbd_job job;
};

void tt_nbd_handshake_init(struct tt_nbd_handshake *handshake, struct tt_nbd_wire *wire,
			   struct tt_nbd_source *source);

/*
 * Takes one step. Returns 1 when requests follow, 0 if there is more to do, and -EAGAIN if it waits
 * for the client or the source. Any other error ends the connection.
 */
int tt_nbd_handshake_step(struct tt_nbd_handshake *handshake);

#endif
