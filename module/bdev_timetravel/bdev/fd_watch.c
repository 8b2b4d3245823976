/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/fd_watch.h"

#include "spdk/env.h"
#include "spdk/thread.h"

#include <sys/epoll.h>

#define QUIET_PERIOD TT_MSEC
/* A client that waits for each reply sends its next request within this. */
#define ALERT_TIME (5 * TT_MSEC)
#define MAX_EVENTS 64

static struct {
	uint32_t watches;
	int epoll_fd;
	struct spdk_poller *timer;
	/* Runs at every poll, and exists only while there is work or just after. */
	struct spdk_poller *spinner;
	uint64_t alert_until;
	TAILQ_HEAD(, tt_fd_watch) due;
	uint32_t due_count;
} g_loop = {.due = TAILQ_HEAD_INITIALIZER(g_loop.due)};

static int poll_watches(void *arg);

static void
be_alert(void)
{
	g_loop.alert_until = spdk_get_ticks() + ALERT_TIME * spdk_get_ticks_hz() / TT_SEC;
	if (g_loop.spinner == NULL) {
		g_loop.spinner = spdk_poller_register_named(poll_watches, NULL, 0, "tt_nbd_busy");
	}
}

static void
set_due(struct tt_fd_watch *watch, bool is_due)
{
	if (is_due && !watch->is_due) {
		TAILQ_INSERT_TAIL(&g_loop.due, watch, link);
		g_loop.due_count++;
	} else if (!is_due && watch->is_due) {
		TAILQ_REMOVE(&g_loop.due, watch, link);
		g_loop.due_count--;
	}
	watch->is_due = is_due;
}

void
tt_fd_watch_wake(struct tt_fd_watch *watch)
{
	set_due(watch, true);
	be_alert();
}

static int
poll_watches(void *arg)
{
	struct epoll_event events[MAX_EVENTS];
	int count = epoll_wait(g_loop.epoll_fd, events, MAX_EVENTS, 0), rc = SPDK_POLLER_IDLE;

	for (int i = 0; i < count; i++) {
		set_due(events[i].data.ptr, true);
	}
	for (uint32_t turns = g_loop.due_count; turns > 0 && g_loop.due_count > 0; turns--) {
		struct tt_fd_watch *watch = TAILQ_FIRST(&g_loop.due);

		set_due(watch, false);
		if (watch->run(watch)) {
			tt_fd_watch_wake(watch);
			rc = SPDK_POLLER_BUSY;
		}
	}
	if (g_loop.due_count == 0 && spdk_get_ticks() > g_loop.alert_until) {
		spdk_poller_unregister(&g_loop.spinner);
	}
	return rc;
}

int
tt_fd_watch_begin(struct tt_fd_watch *watch, int fd, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.ptr = watch};
	int rc = 0;

	if (g_loop.watches == 0) {
		g_loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
		if (g_loop.epoll_fd < 0) {
			return -errno;
		}
		g_loop.timer = spdk_poller_register_named(poll_watches, NULL, QUIET_PERIOD,
							  "tt_nbd_quiet");
	}
	g_loop.watches++;
	if (g_loop.timer == NULL || epoll_ctl(g_loop.epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
		rc = g_loop.timer == NULL ? -ENOMEM : -errno;
		tt_fd_watch_end(watch);
	}
	return rc;
}

void
tt_fd_watch_end(struct tt_fd_watch *watch)
{
	set_due(watch, false);
	if (--g_loop.watches == 0) {
		spdk_poller_unregister(&g_loop.timer);
		spdk_poller_unregister(&g_loop.spinner);
		close(g_loop.epoll_fd);
	}
}
