/* SPDX-License-Identifier: BSD-3-Clause */

/* A bdev that holds a store, or may: the engine's whole environment in a target. */

#ifndef TT_BDEV_BASE_H
#define TT_BDEV_BASE_H

#include "bdev/media.h"

struct tt_base {
	struct tt_env env;
	struct tt_bdev_media media;
	struct spdk_bdev_desc *desc;
	struct spdk_bdev *bdev;
	/* Changed by any thread. No leak checker sees DMA memory, so it is counted. */
	uint32_t buffers;
};

/* Opens it for reading. After a failure it still needs tt_base_close(). */
int tt_base_open(struct tt_base *base, const char *name, spdk_bdev_event_cb_t event,
		 void *event_arg, struct tt_error *error);

/* Makes its media work on the calling thread, until that thread detaches it. */
int tt_base_attach(struct tt_base *base, struct tt_error *error);
void tt_base_detach(struct tt_base *base);

/* Keeps other writers out. -EAGAIN while someone else only has it open for writing. */
int tt_base_claim(struct tt_base *base, bool writable, struct tt_error *error);

void tt_base_close(struct tt_base *base);

/* Whether its flush really reaches stable storage: "yes", "no" or "unknown". */
const char *tt_base_power_safe(const struct tt_base *base);

/* The module that has claimed a bdev, or NULL. */
const char *tt_bdev_claimant(const struct spdk_bdev *bdev);

#endif
