/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs the code of sockets on the application thread, when they have changed. While all are quiet,
 * that costs one system call in each millisecond, however many there are.
 */

#ifndef TT_BDEV_FD_WATCH_H
#define TT_BDEV_FD_WATCH_H

#include "util/env.h"

struct tt_fd_watch {
	/* Does a slice of work, and returns true to be run again. It may end its own watch. */
	bool (*run)(struct tt_fd_watch *watch);
	bool is_due;
	TAILQ_ENTRY(tt_fd_watch) link;
};

/* Takes epoll's events. Closing the descriptor stops those, but not tt_fd_watch_wake(). */
int tt_fd_watch_begin(struct tt_fd_watch *watch, int fd, uint32_t events);
/* After closing the descriptor. */
void tt_fd_watch_end(struct tt_fd_watch *watch);

/* Has it run at the next poll. */
void tt_fd_watch_wake(struct tt_fd_watch *watch);

#endif
