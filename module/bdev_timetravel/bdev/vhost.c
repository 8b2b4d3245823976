/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/vhost.h"

/* From DPDK's public rte_memory.h, which is not among SPDK's headers. */
struct rte_memseg_list *rte_mem_virt2memseg_list(const void *address);

/* From mk/vhost-patches. */
bool vhost_blk_serves(const struct spdk_bdev *bdev, bool connected) __attribute__((weak));

/* All of SPDK's own buffers, such as those of NVMe/TCP, come from DPDK. */
bool
tt_is_guests_memory(const void *address)
{
	return rte_mem_virt2memseg_list(address) == NULL;
}

bool
tt_has_vhost_controller(const struct spdk_bdev *bdev)
{
	return vhost_blk_serves != NULL && vhost_blk_serves(bdev, false);
}

bool
tt_has_vhost_guest(const struct spdk_bdev *bdev)
{
	return vhost_blk_serves != NULL && vhost_blk_serves(bdev, true);
}
