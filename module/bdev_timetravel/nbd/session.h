/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server's side of one NBD connection, from the greeting to the last reply. It knows only its
 * socket and its source, so the target and the fuzzer run the same code.
 */

#ifndef TT_NBD_SESSION_H
#define TT_NBD_SESSION_H

#include "nbd/requests.h"

struct tt_nbd_session {
	struct tt_nbd_wire wire;
	struct tt_nbd_handshake handshake;
	bool takes_requests;
	struct tt_nbd_requests requests;
};

/* The session must be zeroed. The socket stays the caller's. */
void tt_nbd_session_init(struct tt_nbd_session *session, int fd, struct tt_nbd_source *source);
/* Once its source has no running job. */
void tt_nbd_session_fini(struct tt_nbd_session *session);

/*
 * Does a slice of work. Returns 0 if there may be more, and -EAGAIN if there is none until the
 * socket changes or a job ends. Any other error ends the session: -EPROTO for a client's nonsense.
 */
int tt_nbd_session_run(struct tt_nbd_session *session);

#endif
