/* SPDX-License-Identifier: BSD-3-Clause */

/* A listening Unix socket that only the target's user can connect to. */

#ifndef TT_BDEV_UNIX_LISTENER_H
#define TT_BDEV_UNIX_LISTENER_H

#include "util/env.h"

struct tt_unix_listener {
	int fd;
	struct sockaddr_un address;
	/* Of its file, since another may take over the path. */
	struct stat identity;
};

/* Replaces a socket that nothing listens on, such as a killed target's, and no other file. */
int tt_unix_listener_open(struct tt_unix_listener *listener, const char *path,
			  struct tt_error *error);
/* Also removes its file. */
void tt_unix_listener_close(struct tt_unix_listener *listener);

/* Whether the path leads to its file, however it is spelled. */
bool tt_unix_listener_is_at(const struct tt_unix_listener *listener, const char *path);

#endif
