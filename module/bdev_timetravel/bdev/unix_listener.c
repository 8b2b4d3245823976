/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/unix_listener.h"

#include "spdk/string.h"

static int
new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool
is_abandoned(const struct sockaddr_un *address)
{
	int fd = new_socket();
	bool is_refused = fd >= 0 &&
			  connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
			  errno == ECONNREFUSED;

	if (fd >= 0) {
		close(fd);
	}
	return is_refused;
}

static int
clear_path(const struct sockaddr_un *address, const char *shown, struct tt_error *error)
{
	struct stat found;

	if (lstat(address->sun_path, &found) != 0) {
		return 0;
	}
	if (!S_ISSOCK(found.st_mode)) {
		return tt_fail(error, -EEXIST,
			       "socket '%s' exists, and is not a socket. Choose another path",
			       shown);
	}
	if (!is_abandoned(address)) {
		return tt_fail(
			error, -EADDRINUSE,
			"socket '%s' is in use. Stop what listens there, or choose another path",
			shown);
	}
	/* If this fails, so does the bind. */
	unlink(address->sun_path);
	return 0;
}

int
tt_unix_listener_open(struct tt_unix_listener *listener, const char *path, struct tt_error *error)
{
	struct sockaddr_un *address = &listener->address;
	char shown[TT_PRINTABLE_SIZE];
	int rc;

	tt_printable(shown, path);
	if (path[0] != '/' || strlen(path) >= sizeof(address->sun_path)) {
		return tt_fail(error, -EINVAL,
			       "socket '%s' is not an absolute path of up to %zu bytes", shown,
			       sizeof(address->sun_path) - 1);
	}
	*listener = (struct tt_unix_listener){.address.sun_family = AF_UNIX};
	memcpy(address->sun_path, path, strlen(path));
	if (clear_path(address, shown, error) != 0) {
		return error->code;
	}
	listener->fd = new_socket();
	/* The file takes its mode from the descriptor, so it is never open to others. */
	if (listener->fd >= 0 && fchmod(listener->fd, S_IRUSR | S_IWUSR) == 0 &&
	    bind(listener->fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
	    lstat(path, &listener->identity) == 0 && listen(listener->fd, SOMAXCONN) == 0) {
		return 0;
	}
	rc = errno;
	if (listener->fd >= 0) {
		tt_unix_listener_close(listener);
	}
	return tt_fail(
		error, -rc,
		"socket '%s' cannot be made: %s. Its folder must exist, and the target must be allowed to write there",
		shown, spdk_strerror(rc));
}

bool
tt_unix_listener_is_at(const struct tt_unix_listener *listener, const char *path)
{
	struct stat found;

	return lstat(path, &found) == 0 && found.st_dev == listener->identity.st_dev &&
	       found.st_ino == listener->identity.st_ino;
}

void
tt_unix_listener_close(struct tt_unix_listener *listener)
{
	if (tt_unix_listener_is_at(listener, listener->address.sun_path)) {
		unlink(listener->address.sun_path);
	}
	close(listener->fd);
}
