/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A store as the application thread sees it, from the first look at its base until the base is
 * released. This side probes, locks and claims the base, and keeps the bdevs. The store itself runs
 * on another thread (owner.h), and is reached with tt_call().
 */

#ifndef TT_BDEV_DEVICE_H
#define TT_BDEV_DEVICE_H

#include "bdev/intent.h"
#include "bdev/lock.h"
#include "ops/provision.h"
#include "util/steps.h"

#include "spdk/thread.h"

struct tt_device;
struct tt_disk;
struct tt_owner;

/* Waits for a store to start or to stop. The device is NULL unless the store is running. */
struct tt_waiter {
	void (*done)(struct tt_waiter *waiter, struct tt_device *device,
		     const struct tt_error *error);
	STAILQ_ENTRY(tt_waiter) link;
};

enum tt_device_stage {
	TT_DEVICE_STARTING,
	TT_DEVICE_RUNNING,
	/* Its bdevs are being removed. */
	TT_DEVICE_STOPPING,
	/* It has none, and its steps are being unwound. */
	TT_DEVICE_CLOSING,
};

struct tt_device {
	enum tt_device_stage stage;
	struct tt_intent intent;
	struct tt_base base;
	char base_name[TT_PRINTABLE_SIZE];
	/* Of the store that the base holds; and during a create, of the one that it is to hold. */
	struct tt_lock lock;
	struct tt_lock new_lock;
	struct tt_label label;
	struct tt_blueprint blueprint;
	struct spdk_thread *thread;
	struct tt_owner *owner;

	struct spdk_poller *poller;
	struct tt_steps steps;
	/* A step has sent a message; and the answer has come. */
	bool has_asked;
	bool is_answered;
	uint64_t claim_deadline;
	uint64_t next_claim;

	/* Its base is being removed, or its lease is lost. */
	bool must_stop;
	bool destroy;
	struct tt_error error;
	STAILQ_HEAD(, tt_waiter) waiters;
	TAILQ_HEAD(, tt_disk) disks;
	/* By volume id: how many views, clones and other volumes are being made from it. */
	uint32_t in_the_making[TT_MAX_VOLUMES];
	/* Rises with each device. */
	uint64_t serial;
	/* While it starts: for a volume whose name is taken. */
	struct tt_rename renaming;
	TAILQ_ENTRY(tt_device) link;
};

extern const struct tt_step *const g_tt_device_steps;

/* In the order in which they were started. With NULL, the first. */
struct tt_device *tt_device_next(const struct tt_device *device);

/* Loading a store that is loaded, or on its way, is no error. */
void tt_device_start(const char *base_name, const struct tt_intent *intent,
		     struct tt_waiter *waiter);

/* Removes its bdevs, closes the store, and with `destroy` erases it. The waiter may be NULL. */
void tt_device_stop(struct tt_device *device, bool destroy, struct tt_waiter *waiter);

/* The same, as a message. A device that is still starting stops once it runs. */
void tt_device_stop_soon(void *arg);

/* Called when its last bdev is gone, by whatever cause. */
void tt_device_close(struct tt_device *device, struct tt_waiter *waiter);

/* Calls back once every store is either running or gone, and starts no more. */
void tt_devices_settle(void (*settled)(void));

/* Not counting the time in the base's driver. */
uint64_t tt_device_longest_poll_us(const struct tt_device *device);

static inline bool
tt_device_may_write(const struct tt_device *device)
{
	return device->intent.mode == TT_LOAD_WRITABLE;
}

#endif
