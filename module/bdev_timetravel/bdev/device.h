/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A store in a target, from the first look at its base until the base is released. The application
 * thread owns every store, so RPCs and bdev registration call the engine directly.
 */

#ifndef TT_BDEV_DEVICE_H
#define TT_BDEV_DEVICE_H

#include "bdev/intent.h"
#include "bdev/lock.h"
#include "history/verifier.h"
#include "store/lease.h"

#include "spdk/thread.h"

struct tt_device;
struct tt_disk;
struct tt_store_channel;

/* Waits for a store to start or to stop. The device is NULL unless the store is running. */
struct tt_waiter {
	void (*done)(struct tt_waiter *waiter, struct tt_device *device,
		     const struct tt_error *error);
	STAILQ_ENTRY(tt_waiter) link;
};

enum tt_device_stage {
	TT_DEVICE_PROBING,
	TT_DEVICE_CLAIMING,
	TT_DEVICE_LEASING,
	/* Until the lock and the lease were taken, another target could still change the
	 * superblock. */
	TT_DEVICE_REREADING,
	TT_DEVICE_OPENING,
	TT_DEVICE_RUNNING,
	/* Its bdevs are being removed; then its channels. */
	TT_DEVICE_STOPPING,
	TT_DEVICE_DRAINING,
	TT_DEVICE_CLOSING,
	TT_DEVICE_ERASING,
	TT_DEVICE_RELEASING,
	TT_DEVICE_DONE,
};

struct tt_device {
	enum tt_device_stage stage;
	struct tt_intent intent;
	struct tt_base base;
	char base_name[TT_PRINTABLE_SIZE];
	/* Of the store that the base holds; and during a create, of the one that it is to hold. */
	struct tt_lock lock;
	struct tt_lock new_lock;
	struct tt_lease lease;
	struct tt_head head;
	struct tt_blueprint blueprint;
	struct tt_lifecycle life;
	struct tt_verifier verifier;
	struct spdk_poller *poller;
	uint64_t claim_deadline;
	uint64_t next_claim;
	uint64_t longest_poll_ticks;

	bool base_removed;
	bool destroy;
	bool had_failed;
	struct tt_error error;
	STAILQ_HEAD(, tt_waiter) waiters;
	TAILQ_HEAD(, tt_disk) disks;
	/* By volume id: the views, clones and other volumes that are being made from it. */
	uint32_t in_the_making[TT_MAX_VOLUMES];
	/* Channels with finished requests to hand back at the end of this poll. */
	SLIST_HEAD(, tt_store_channel) returning;
	TAILQ_ENTRY(tt_device) link;
};

/* Loading a store that is loaded, or on its way, is no error. */
void tt_device_start(const char *base_name, const struct tt_intent *intent,
		     struct tt_waiter *waiter);

/* Removes its bdevs, closes the store, and with `destroy` erases it. The waiter may be NULL. */
void tt_device_stop(struct tt_device *device, bool destroy, struct tt_waiter *waiter);

/* Called when its last bdev is gone, by whatever cause. */
void tt_device_close(struct tt_device *device, struct tt_waiter *waiter);

/* Calls back once every store is either running or gone, and starts no more. */
void tt_devices_settle(void (*settled)(void));

static inline bool
tt_device_may_write(const struct tt_device *device)
{
	return device->intent.mode == TT_LOAD_WRITABLE;
}

static inline struct tt_history *
tt_device_history(const struct tt_device *device)
{
	return device->life.history;
}

#endif
