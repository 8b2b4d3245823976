/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps every module from examining guest data: volumes, views, and the images that timekits opens.
 * A store, an lvol store or a RAID member in there must be neither loaded nor changed.
 *
 * SPDK lets only the claimant examine the contents of a claimed bdev. So this module of its own
 * claims those bdevs in the first round of examination, and lets go in the second.
 */

#include "bdev/module.h"

#include "spdk/log.h"

/* timekits has this too, in scratch.py. */
#define PREFIX "timekits."

static struct spdk_bdev_module g_blocker_module;

/* Both rounds run inside one call on the application thread, so there is one at a time. */
static struct spdk_bdev_desc *g_claimed;

static int
module_init(void)
{
	return 0;
}

static void
ignore_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
}

static void
let_go(void)
{
	if (g_claimed != NULL) {
		spdk_bdev_close(g_claimed);
		g_claimed = NULL;
	}
}

static void
examine_config(struct spdk_bdev *bdev)
{
	const char *name = spdk_bdev_get_name(bdev);

	if ((bdev->module == &g_tt_module || strncmp(name, PREFIX, strlen(PREFIX)) == 0) &&
	    (spdk_bdev_open_ext(name, false, ignore_event, NULL, &g_claimed) != 0 ||
	     spdk_bdev_module_claim_bdev_desc(g_claimed, SPDK_BDEV_CLAIM_READ_MANY_WRITE_NONE, NULL,
					      &g_blocker_module) != 0)) {
		SPDK_ERRLOG("%s could not be claimed, so other modules may examine it.\n", name);
		let_go();
	}
	spdk_bdev_module_examine_done(&g_blocker_module);
}

static void
examine_disk(struct spdk_bdev *bdev)
{
	let_go();
	spdk_bdev_module_examine_done(&g_blocker_module);
}

static struct spdk_bdev_module g_blocker_module = {
	.name = "timetravel_examine_blocker",
	.module_init = module_init,
	.examine_config = examine_config,
	.examine_disk = examine_disk,
};

SPDK_BDEV_MODULE_REGISTER(timetravel_examine_blocker, &g_blocker_module)
