/* SPDX-License-Identifier: BSD-3-Clause */

/* What SPDK's bdev layer calls for the module as a whole. */

#ifndef TT_BDEV_MODULE_H
#define TT_BDEV_MODULE_H

#include "bdev_timetravel.h"

#include "spdk/bdev_module.h"

extern struct spdk_bdev_module g_tt_module;

#endif
