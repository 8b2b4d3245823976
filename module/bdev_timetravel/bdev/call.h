/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one way from the application thread into a running store. A task goes to the store's thread
 * with the id of its volume, and comes back with copies of its results.
 *
 * Calls arrive in the order in which they are made, and each is answered before its device goes. So
 * an id is good as long as it is taken from a disk that is not yet being removed.
 */

#ifndef TT_BDEV_CALL_H
#define TT_BDEV_CALL_H

#include "bdev/device.h"
#include "ops/task.h"

typedef void (*tt_call_done)(struct tt_task *task, void *arg);

/* The task is zeroed but for its parameters. It is the store's until done() is called. */
void tt_call(struct tt_device *device, uint32_t volume_id, const struct tt_task_type *type,
	     struct tt_task *task, tt_call_done done, void *arg);

/* Logs an act that the store has no other part in. It cannot fail, and keeps no pointer to the act.
 */
void tt_call_audit(struct tt_device *device, uint32_t volume_id, const struct tt_act *act,
		   void (*done)(void *arg), void *arg);

#endif
