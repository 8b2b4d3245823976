/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * For an SPDK application that links the time-travel module in, with the flags of
 * `pkg-config --cflags --libs bdev_timetravel`. The module and its RPCs register by themselves,
 * and volumes are ordinary bdevs, so there is little to call.
 */

#ifndef TT_BDEV_TIMETRAVEL_H
#define TT_BDEV_TIMETRAVEL_H

#ifdef __cplusplus
extern "C" {
#endif

/* The type of the spdk_notify event that an alert sends. */
#define TT_ALERT_NOTIFICATION "tt_alert"

/*
 * By default bdev_nvme reports a flush as done without sending it, so a store on an NVMe drive with
 * a write cache would lose flushed writes at a power cut. This makes it send them. Call it before
 * spdk_app_start(), since the option cannot change once a controller is attached.
 *
 * Returns 0 or a negative errno.
 */
int tt_enable_nvme_flush(void);

#ifdef __cplusplus
}
#endif

#endif
