/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/lock.h"

#include "spdk/string.h"

#include <sys/file.h>

/* Beside SPDK's own locks, where every user can look. */
#define PATH_FORMAT "/var/tmp/spdk_timetravel_%s.lock"

/* Its last owner may have removed the file between the open and the lock. */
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

int
tt_lock_take(struct tt_lock *lock, const struct spdk_uuid *uuid, struct tt_error *error)
{
	char text[SPDK_UUID_STRING_LEN];

	assert(!lock->held);
	spdk_uuid_fmt_lower(text, sizeof(text), uuid);
	snprintf(lock->path, sizeof(lock->path), PATH_FORMAT, text);
	while (!lock->held) {
		lock->fd = open_or_create(lock->path);
		if (lock->fd < 0) {
			return tt_fail(error, -errno, "its lock file %s cannot be opened: %s",
				       lock->path, spdk_strerror(errno));
		}
		if (flock(lock->fd, LOCK_EX | LOCK_NB) != 0) {
			close(lock->fd);
			return tt_fail(
				error, -EBUSY,
				"its store %s is in use on this host, by another target or "
				"through another bdev, which holds the lock. Unload it there "
				"first",
				text);
		}
		lock->held = is_current(lock);
		if (!lock->held) {
			close(lock->fd);
		}
	}
	return 0;
}

void
tt_lock_release(struct tt_lock *lock)
{
	if (lock->held) {
		unlink(lock->path);
		close(lock->fd);
		lock->held = false;
	}
}
