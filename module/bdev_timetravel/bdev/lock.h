/* SPDX-License-Identifier: BSD-3-Clause */

/* On one host, a lock on its UUID decides who owns a store. It ends with the process that has it.
 */

#ifndef TT_BDEV_LOCK_H
#define TT_BDEV_LOCK_H

#include "store/env.h"

#include "spdk/uuid.h"

struct tt_lock {
	bool held;
	int fd;
	char path[80];
};

int tt_lock_take(struct tt_lock *lock, const struct spdk_uuid *uuid, struct tt_error *error);
void tt_lock_release(struct tt_lock *lock);

#endif
