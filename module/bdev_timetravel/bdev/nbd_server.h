/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * NBD servers: each offers one volume or view on a Unix socket, from the application thread.
 *
 * A point is served through a view that is named after the socket. A server owns the view of that
 * name, and removes it when it stops. So a saved configuration needs nothing more to bring both
 * back.
 *
 * A server stops when it is told to, when its bdev is removed, or when the target shuts down. It
 * closes its sockets at once, and its bdev when the last job of its connections has ended.
 */

#ifndef TT_BDEV_NBD_SERVER_H
#define TT_BDEV_NBD_SERVER_H

#include "bdev/fd_watch.h"
#include "bdev/nbd_source.h"
#include "bdev/unix_listener.h"

#include "spdk/json.h"

struct tt_nbd_server;

/* The server is NULL after a stop, and after a start that failed. */
typedef void (*tt_nbd_done)(void *arg, const struct tt_nbd_server *server,
			    const struct tt_error *error);

enum tt_nbd_stage {
	TT_NBD_STARTING,
	TT_NBD_SERVING,
	TT_NBD_STOPPING,
};

struct tt_nbd_server {
	enum tt_nbd_stage stage;
	struct tt_nbd_disk served;
	struct tt_unix_listener listener;
	struct tt_fd_watch watch;
	TAILQ_HEAD(, tt_nbd_connection) connections;
	uint32_t connection_count;

	struct tt_view_request view;
	/* Who waits for the start or the stop, if anyone. */
	tt_nbd_done done;
	void *done_arg;
	struct tt_error error;
	TAILQ_ENTRY(tt_nbd_server) link;
};

/* With an `at` of NULL, it serves the disk itself. Both may call back before they return. */
void tt_nbd_start(struct tt_disk *disk, const char *path, const struct tt_when *at,
		  bool is_writable, tt_nbd_done done, void *arg);
void tt_nbd_stop(const char *path, tt_nbd_done done, void *arg);

/* Of those that are serving. NULL gives the first. */
const struct tt_nbd_server *tt_nbd_next_server(const struct tt_nbd_server *server);

/* The calls that start the disk's servers again. */
void tt_nbd_write_config(const struct tt_disk *disk, struct spdk_json_write_ctx *w);

#endif
