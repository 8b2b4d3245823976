/* SPDX-License-Identifier: BSD-3-Clause */

/* What the module has to know of guests that share their memory with the target. */

#ifndef TT_BDEV_VHOST_H
#define TT_BDEV_VHOST_H

#include "spdk/bdev.h"

/* Whether someone outside the target may see and change this memory at any moment. */
bool tt_is_guests_memory(const void *address);

/* Both are false in an application that lacks mk/vhost-patches. A paused guest counts. */
bool tt_has_vhost_controller(const struct spdk_bdev *bdev);
bool tt_has_vhost_guest(const struct spdk_bdev *bdev);

#endif
