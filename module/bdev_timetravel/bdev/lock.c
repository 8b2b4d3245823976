/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/lock.h"

#include "util/codec.h"

#include "spdk/string.h"

#include <sys/file.h>
#include <sys/un.h>

/* Beside SPDK's own locks, where every user can look. */
#define PATH_FORMAT "/var/tmp/spdk_timetravel_%s.lock"

/* The lock's last holder may have removed the file between the open and the flock. */
static bool
is_current(const struct tt_lock *lock)
{
	struct stat opened, named;

	return fstat(lock->fd, &opened) == 0 && lstat(lock->path, &named) == 0 &&
	       opened.st_ino == named.st_ino;
}

/* A shared folder may refuse O_CREAT on another user's file, so that comes second. */
static int
open_or_create(const char *path)
{
	int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
	int fd = open(path, flags);

	return fd >= 0 || errno != ENOENT ? fd : open(path, flags | O_CREAT, 0644);
}

/* Empty if it cannot be read. */
static void
read_start(const char *path, char *text, size_t size)
{
	FILE *file = fopen(path, "re");

	text[file != NULL ? fread(text, 1, size - 1, file) : 0] = '\0';
	if (file != NULL) {
		fclose(file);
	}
}

/* Cloned machines share an id and containers share a name, so it takes both to be this host. */
void
tt_name_host(char host[TT_HOST_SIZE])
{
	char name[HOST_NAME_MAX + 1] = "", id[17];

	read_start("/etc/machine-id", id, sizeof(id));
	gethostname(name, sizeof(name) - 1);
	snprintf(host, TT_HOST_SIZE, "%.46s/%s", name, id);
}

static int
in_use(const char *uuid, struct tt_error *error)
{
	return tt_fail(
		error, -EBUSY,
		"its store %s is in use on this host, by another target or through another bdev, which holds the lock. Unload it there first",
		uuid);
}

static int
take_socket(struct tt_lock *lock, const char *uuid, struct tt_error *error)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	char host[TT_HOST_SIZE], boot[SPDK_UUID_STRING_LEN];
	struct stat network;
	int length;

	tt_name_host(host);
	length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			  "spdk_timetravel_%s_%08x", uuid, tt_crc(host, strlen(host)));
	lock->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (lock->socket < 0 || bind(lock->socket, (struct sockaddr *)&address,
				     offsetof(struct sockaddr_un, sun_path) + 1 + length) != 0) {
		int code = errno;

		close(lock->socket);
		return code == EADDRINUSE ? in_use(uuid, error) :
					    tt_fail(error, -code, "its lock cannot be taken: %s",
						    spdk_strerror(code));
	}
	read_start("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	if (boot[0] != '\0' && stat("/proc/thread-self/ns/net", &network) == 0) {
		snprintf(lock->id, sizeof(lock->id), "%s/%ju/%s", boot, (uintmax_t)network.st_ino,
			 uuid);
	}
	return 0;
}

static int
take_file(struct tt_lock *lock, const char *uuid, struct tt_error *error)
{
	snprintf(lock->path, sizeof(lock->path), PATH_FORMAT, uuid);
	for (;;) {
		lock->fd = open_or_create(lock->path);
		if (lock->fd < 0) {
			return tt_fail(error, -errno, "its lock file %s cannot be opened: %s",
				       lock->path, spdk_strerror(errno));
		}
		if (flock(lock->fd, LOCK_EX | LOCK_NB) != 0) {
			close(lock->fd);
			return in_use(uuid, error);
		}
		if (is_current(lock)) {
			return 0;
		}
		close(lock->fd);
	}
}

int
tt_lock_take(struct tt_lock *lock, const struct spdk_uuid *uuid, struct tt_error *error)
{
	char text[SPDK_UUID_STRING_LEN];

	assert(!lock->held);
	spdk_uuid_fmt_lower(text, sizeof(text), uuid);
	if (take_socket(lock, text, error) != 0) {
		return error->code;
	}
	if (take_file(lock, text, error) != 0) {
		close(lock->socket);
		return error->code;
	}
	lock->held = true;
	return 0;
}

void
tt_lock_release(struct tt_lock *lock)
{
	if (lock->held) {
		unlink(lock->path);
		close(lock->fd);
		close(lock->socket);
		*lock = (struct tt_lock){0};
	}
}
