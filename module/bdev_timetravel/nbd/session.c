/* SPDX-License-Identifier: BSD-3-Clause */

#include "nbd/session.h"

/* Guests share the reactor, and wait while it copies. */
#define SLICE_BYTES TT_NBD_BUFFER_SIZE
#define SLICE_STEPS (2 * TT_NBD_PIECES)

void
tt_nbd_session_init(struct tt_nbd_session *session, int fd, struct tt_nbd_source *source)
{
	session->wire.fd = fd;
	tt_nbd_handshake_init(&session->handshake, &session->wire, source);
	tt_nbd_requests_init(&session->requests, &session->handshake);
}

void
tt_nbd_session_fini(struct tt_nbd_session *session)
{
	assert(session->requests.source->running_jobs == 0);
	tt_nbd_requests_fini(&session->requests);
}

/* Returns -EAGAIN only if it got nowhere. */
static int
repeat(struct tt_nbd_session *session, int (*step)(struct tt_nbd_requests *requests))
{
	uint64_t limit = session->wire.total_bytes + SLICE_BYTES;

	for (uint32_t steps = 0; steps < SLICE_STEPS && session->wire.total_bytes < limit;
	     steps++) {
		int rc = step(&session->requests);

		if (rc != 0) {
			return rc == -EAGAIN && steps > 0 ? 0 : rc;
		}
	}
	return 0;
}

static int
serve(struct tt_nbd_session *session)
{
	int replied = repeat(session, tt_nbd_reply_step), received;

	if (replied != 0 && replied != -EAGAIN) {
		return replied;
	}
	received = repeat(session, tt_nbd_request_step);
	return received == -EAGAIN ? replied : received;
}

int
tt_nbd_session_run(struct tt_nbd_session *session)
{
	uint64_t before = session->wire.total_bytes;
	int rc = session->takes_requests ? serve(session) :
					   tt_nbd_handshake_step(&session->handshake);

	session->takes_requests |= rc > 0;
	return rc > 0 || (rc == -EAGAIN && session->wire.total_bytes > before) ? 0 : rc;
}
