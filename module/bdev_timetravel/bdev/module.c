/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/module.h"

#include "bdev/submission.h"
#include "bdev/device.h"

#include "spdk/notify.h"

static int
module_init(void)
{
	spdk_notify_type_register(TT_ALERT_NOTIFICATION);
	return 0;
}

static int
get_ctx_size(void)
{
	return sizeof(struct tt_bdev_io);
}

static void
examined(struct tt_waiter *waiter, struct tt_device *device, const struct tt_error *error)
{
	free(waiter);
	spdk_bdev_module_examine_done(&g_tt_module);
}

static void
examine_disk(struct spdk_bdev *bdev)
{
	/* What is on a time-travel volume was written by a guest. */
	struct tt_waiter *waiter = bdev->module == &g_tt_module ? NULL : calloc(1, sizeof(*waiter));

	if (waiter == NULL) {
		spdk_bdev_module_examine_done(&g_tt_module);
		return;
	}
	waiter->done = examined;
	tt_device_start(bdev->name, &(struct tt_intent){.kind = TT_INTENT_EXAMINE}, waiter);
}

/*
 * SPDK then removes the bdevs from the top down, and each store closes with its last one. So all
 * that is needed here is that no store is half way in or out.
 */
static void
fini_start(void)
{
	tt_devices_settle(spdk_bdev_module_fini_start_done);
}

struct spdk_bdev_module g_tt_module = {
	.name = "timetravel",
	.module_init = module_init,
	.fini_start = fini_start,
	.async_fini_start = true,
	.get_ctx_size = get_ctx_size,
	.examine_disk = examine_disk,
};

SPDK_BDEV_MODULE_REGISTER(timetravel, &g_tt_module)
