/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * On one host, a lock on its UUID decides who owns a store. It ends with the process that has it.
 *
 * It has two parts. The file is seen from every network namespace, but can be deleted. The socket
 * has an abstract name, which nobody can take away, but is seen only in its own network namespace.
 * Whoever has the socket therefore knows that all who had the same one before have let go, and the
 * lease (store/lease.h) relies on that.
 */

#ifndef TT_BDEV_LOCK_H
#define TT_BDEV_LOCK_H

#include "store/lease.h"

#include "spdk/uuid.h"

struct tt_lock {
	bool held;
	int fd;
	int socket;
	char path[80];
	/* Names the socket among those of all machines and boots. Empty if that is not possible. */
	char id[TT_LOCK_ID_SIZE];
};

int tt_lock_take(struct tt_lock *lock, const struct spdk_uuid *uuid, struct tt_error *error);
void tt_lock_release(struct tt_lock *lock);

/* This host, as the lease and the superblock name it. */
void tt_name_host(char host[TT_HOST_SIZE]);

#endif
