/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev_timetravel.h"

#include "spdk/stdinc.h"

#include "spdk/module/bdev/nvme.h"

int
tt_enable_nvme_flush(void)
{
	struct spdk_bdev_nvme_opts opts;

	spdk_bdev_nvme_get_opts(&opts, sizeof(opts));
	opts.enable_flush = true;
	return spdk_bdev_nvme_set_opts(&opts);
}
