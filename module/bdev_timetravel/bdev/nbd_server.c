/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/nbd_server.h"

#include "nbd/session.h"

#include "spdk/string.h"

#include <sys/epoll.h>

/* Of one server. Each can take TT_NBD_PIECES buffers. */
#define MAX_CONNECTIONS 32U
/* Linux grants less, unless net.core.wmem_max has been raised. */
#define SEND_BUFFER_SIZE (1 << 20)

struct tt_nbd_connection {
	struct tt_nbd_server *server;
	struct tt_fd_watch watch;
	/* Its socket is closed, and it lasts only until its jobs have ended. */
	bool is_closed;
	struct tt_nbd_disk_source disk_source;
	struct tt_nbd_session session;
	TAILQ_ENTRY(tt_nbd_connection) link;
};

static struct spdk_bdev_module g_nbd_module;
static TAILQ_HEAD(, tt_nbd_server) g_servers = TAILQ_HEAD_INITIALIZER(g_servers);
static bool g_shutting_down;

static const char *
path_of(const struct tt_nbd_server *server)
{
	return server->listener.address.sun_path;
}

static void
free_server(void *arg)
{
	struct tt_nbd_server *server = arg;

	TAILQ_REMOVE(&g_servers, server, link);
	if (server->done != NULL) {
		server->done(server->done_arg, NULL, &server->error);
	}
	free(server);
	if (g_shutting_down && TAILQ_EMPTY(&g_servers)) {
		spdk_bdev_module_fini_start_done();
	}
}

static void
view_removed(void *server, int status)
{
	free_server(server);
}

static void
release_disk(struct tt_nbd_server *server)
{
	struct tt_nbd_disk served = server->served;
	bool removes_view = served.disk != NULL && tt_disk_is_view(served.disk) &&
			    strcmp(served.disk->name, server->view.name) == 0 &&
			    !served.disk->removing;

	if (served.io_channel != NULL) {
		spdk_put_io_channel(served.io_channel);
	}
	if (served.desc != NULL) {
		spdk_bdev_close(served.desc);
	}
	if (removes_view) {
		tt_disk_remove(served.disk, view_removed, server);
	} else {
		/* After SPDK's own message that frees the I/O channel, which counts as a user. */
		spdk_thread_send_msg(spdk_get_thread(), free_server, server);
	}
}

static void
close_connection(struct tt_nbd_connection *connection)
{
	if (!connection->is_closed) {
		connection->is_closed = true;
		close(connection->session.wire.fd);
		tt_fd_watch_wake(&connection->watch);
	}
}

static void
free_connection(struct tt_nbd_connection *connection)
{
	struct tt_nbd_server *server = connection->server;

	tt_fd_watch_end(&connection->watch);
	tt_nbd_session_fini(&connection->session);
	TAILQ_REMOVE(&server->connections, connection, link);
	free(connection);
	if (--server->connection_count == 0 && server->stage == TT_NBD_STOPPING) {
		release_disk(server);
	}
}

static bool
run_connection(struct tt_fd_watch *watch)
{
	struct tt_nbd_connection *connection =
		SPDK_CONTAINEROF(watch, struct tt_nbd_connection, watch);
	int rc;

	if (connection->is_closed) {
		if (connection->disk_source.source.running_jobs == 0) {
			free_connection(connection);
		}
		return false;
	}
	rc = tt_nbd_session_run(&connection->session);
	if (rc == -EPROTO) {
		SPDK_WARNLOG("A client of %s does not follow the NBD protocol, and is dropped.\n",
			     connection->server->served.description);
	}
	if (rc != 0 && rc != -EAGAIN) {
		close_connection(connection);
	}
	return rc == 0;
}

static void
wake_connection(struct tt_nbd_source *source)
{
	tt_fd_watch_wake(
		&SPDK_CONTAINEROF(source, struct tt_nbd_connection, disk_source.source)->watch);
}

static int
add_connection(struct tt_nbd_server *server, int fd)
{
	struct tt_nbd_connection *connection;
	int rc;

	if (server->connection_count == MAX_CONNECTIONS) {
		return -EUSERS;
	}
	connection = tt_must_alloc(sizeof(*connection));
	connection->watch.run = run_connection;
	rc = tt_fd_watch_begin(&connection->watch, fd, EPOLLIN | EPOLLOUT | EPOLLET);
	if (rc != 0) {
		free(connection);
		return rc;
	}
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_SIZE}, sizeof(int));
	connection->server = server;
	tt_nbd_disk_source_init(&connection->disk_source, &server->served, wake_connection);
	tt_nbd_session_init(&connection->session, fd, &connection->disk_source.source);
	TAILQ_INSERT_TAIL(&server->connections, connection, link);
	server->connection_count++;
	return 0;
}

/* If the target is out of descriptors the client waits, and the next poll tries again. */
static bool
accept_client(struct tt_fd_watch *watch)
{
	struct tt_nbd_server *server = SPDK_CONTAINEROF(watch, struct tt_nbd_server, watch);
	int fd = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC);
	int rc = fd >= 0 ? add_connection(server, fd) : 0;

	if (rc != 0) {
		SPDK_WARNLOG("An NBD client of %s, which has %u, is turned away: %s.\n",
			     server->served.description, server->connection_count,
			     spdk_strerror(-rc));
		close(fd);
	}
	return fd >= 0;
}

static void
stop(struct tt_nbd_server *server)
{
	struct tt_nbd_connection *connection;

	tt_unix_listener_close(&server->listener);
	if (server->stage == TT_NBD_SERVING) {
		tt_fd_watch_end(&server->watch);
	}
	server->stage = TT_NBD_STOPPING;
	TAILQ_FOREACH(connection, &server->connections, link) {
		close_connection(connection);
	}
	if (server->connection_count == 0) {
		release_disk(server);
	}
}

static void
disk_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	struct tt_nbd_server *server = arg;

	if (type == SPDK_BDEV_EVENT_REMOVE && server->stage == TT_NBD_SERVING) {
		stop(server);
	}
}

/* A writer has the volume to itself, as a guest has over NVMe-oF. */
static int
open_disk(struct tt_nbd_server *server)
{
	struct tt_nbd_disk *served = &server->served;
	const struct tt_disk *disk = served->disk;
	int rc = spdk_bdev_open_ext(disk->name, served->is_writable, disk_event, server,
				    &served->desc);

	if (rc == 0 && served->is_writable) {
		rc = spdk_bdev_module_claim_bdev_desc(
			served->desc, SPDK_BDEV_CLAIM_READ_MANY_WRITE_ONE, NULL, &g_nbd_module);
	}
	if (rc == -EPERM) {
		return tt_fail(
			&server->error, -EBUSY,
			"name '%s' is exported: %s is using it. Remove that export, or leave out writable",
			disk->name, tt_disk_user(disk) != NULL ? tt_disk_user(disk) : "a writer");
	}
	if (rc == 0) {
		served->io_channel = spdk_bdev_get_io_channel(served->desc);
		rc = served->io_channel != NULL ?
			     tt_fd_watch_begin(&server->watch, server->listener.fd, EPOLLIN) :
			     -ENOMEM;
	}
	return rc == 0 ? 0 :
			 tt_fail(&server->error, rc, "name '%s' cannot be served: %s",
				 disk->volume.info.name, spdk_strerror(-rc));
}

/* The disk is NULL if its view could not be made. */
static void
serve(struct tt_nbd_server *server, struct tt_disk *disk)
{
	struct tt_nbd_disk *served = &server->served;

	served->disk = disk;
	if (g_shutting_down) {
		tt_fail(&server->error, -ESHUTDOWN, "the target is shutting down");
	}
	if (disk == NULL || g_shutting_down || open_disk(server) != 0) {
		stop(server);
		return;
	}
	snprintf(served->description, sizeof(served->description),
		 tt_disk_is_view(disk) ? "%s at seq:%" PRIu64 : "%s", disk->volume.info.name,
		 disk->at);
	server->stage = TT_NBD_SERVING;
	server->done(server->done_arg, server, &server->error);
	server->done = NULL;
}

static void
view_added(struct tt_view_request *view)
{
	struct tt_nbd_server *server = SPDK_CONTAINEROF(view, struct tt_nbd_server, view);

	server->error = view->pinning.task.error;
	serve(server,
	      server->error.code == 0 ? tt_disk_find("at", view->name, &server->error) : NULL);
}

static int
check_start(struct tt_nbd_server *server, const struct tt_disk *disk, bool has_point)
{
	struct tt_error *error = &server->error;

	if (g_shutting_down) {
		return tt_fail(error, -ESHUTDOWN, "the target is shutting down");
	}
	if (has_point && tt_disk_find_volume("name", disk->name, error) == NULL) {
		return error->code;
	}
	if (server->served.is_writable && (has_point || tt_disk_is_view(disk))) {
		return tt_fail(
			error, -EINVAL,
			"writable is for the present of a volume, as a point cannot change. Serve a bdev_tt_clone of that point");
	}
	if (server->served.is_writable && !tt_device_may_write(disk->device)) {
		return tt_fail(error, -EROFS,
			       "the store of %s was loaded read-only. Leave out writable",
			       disk->name);
	}
	return 0;
}

static void
name_view(char name[TT_NAME_SIZE], const char *path)
{
	snprintf(name, TT_NAME_SIZE, "nbd.%08x", tt_crc(path, strlen(path)));
}

void
tt_nbd_start(struct tt_disk *disk, const char *path, const struct tt_when *at, bool is_writable,
	     tt_nbd_done done, void *arg)
{
	struct tt_nbd_server *server = tt_must_alloc(sizeof(*server));

	server->served.is_writable = is_writable;
	if (check_start(server, disk, at != NULL) != 0 ||
	    tt_unix_listener_open(&server->listener, path, &server->error) != 0) {
		done(arg, NULL, &server->error);
		free(server);
		return;
	}
	server->watch.run = accept_client;
	server->done = done;
	server->done_arg = arg;
	name_view(server->view.name, path);
	TAILQ_INIT(&server->connections);
	TAILQ_INSERT_TAIL(&g_servers, server, link);
	if (at == NULL) {
		serve(server, disk);
	} else if (spdk_bdev_get_by_name(server->view.name) != NULL) {
		tt_fail(&server->error, -EEXIST,
			"socket still has a view, %s. Use tt_nbd_stop or bdev_tt_delete, or choose another path",
			server->view.name);
		stop(server);
	} else {
		server->view.pinning.at = *at;
		server->view.done = view_added;
		tt_disk_add_view(disk, &server->view);
	}
}

void
tt_nbd_stop(const char *path, tt_nbd_done done, void *arg)
{
	char shown[TT_PRINTABLE_SIZE];
	struct tt_nbd_server *server;
	struct tt_error error;

	TAILQ_FOREACH(server, &g_servers, link) {
		if (server->stage == TT_NBD_SERVING &&
		    (strcmp(path_of(server), path) == 0 ||
		     tt_unix_listener_is_at(&server->listener, path))) {
			server->done = done;
			server->done_arg = arg;
			stop(server);
			return;
		}
	}
	tt_fail(&error, -ENOENT,
		"socket '%s' is not being served. tt_nbd_list lists those that are",
		tt_printable(shown, path));
	done(arg, NULL, &error);
}

const struct tt_nbd_server *
tt_nbd_next_server(const struct tt_nbd_server *server)
{
	do {
		server = server == NULL ? TAILQ_FIRST(&g_servers) : TAILQ_NEXT(server, link);
	} while (server != NULL && server->stage != TT_NBD_SERVING);
	return server;
}

void
tt_nbd_write_config(const struct tt_disk *disk, struct spdk_json_write_ctx *w)
{
	const struct tt_nbd_server *server = NULL;

	/* timekits' own bdevs, named in its scratch.py, last for one command. */
	if (disk->removing || strncmp(disk->name, "timekits.", strlen("timekits.")) == 0) {
		return;
	}
	while ((server = tt_nbd_next_server(server)) != NULL) {
		if (server->served.disk == disk) {
			spdk_json_write_object_begin(w);
			spdk_json_write_named_string(w, "method", "tt_nbd_start");
			spdk_json_write_named_object_begin(w, "params");
			spdk_json_write_named_string(w, "name", disk->name);
			spdk_json_write_named_string(w, "socket", path_of(server));
			spdk_json_write_named_bool(w, "writable", server->served.is_writable);
			spdk_json_write_object_end(w);
			spdk_json_write_object_end(w);
		}
	}
}

static int
module_init(void)
{
	return 0;
}

/* SPDK removes claimed bdevs last, which could take a base from under its store. */
static void
fini_start(void)
{
	struct tt_nbd_server *server, *next;

	g_shutting_down = true;
	if (TAILQ_EMPTY(&g_servers)) {
		spdk_bdev_module_fini_start_done();
	}
	TAILQ_FOREACH_SAFE(server, &g_servers, link, next) {
		if (server->stage == TT_NBD_SERVING) {
			stop(server);
		}
	}
}

static struct spdk_bdev_module g_nbd_module = {
	.name = "timetravel_nbd",
	.module_init = module_init,
	.fini_start = fini_start,
	.async_fini_start = true,
};

SPDK_BDEV_MODULE_REGISTER(timetravel_nbd, &g_nbd_module)
