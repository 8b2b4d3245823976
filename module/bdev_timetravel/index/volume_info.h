/* SPDX-License-Identifier: BSD-3-Clause */

/* What can be said of a volume without the index, and so on any thread. */

#ifndef TT_INDEX_VOLUME_INFO_H
#define TT_INDEX_VOLUME_INFO_H

#include "index/point.h"
#include "index/row.h"
#include "store/geometry.h"

#include "spdk/uuid.h"

#define TT_MAX_VOLUMES 1024U
#define TT_MAX_GROUP_VOLUMES 64U
#define TT_MAX_SIZES 1024U
/* With the largest pages. */
#define TT_MAX_SIZE_MIB (TT_MAX_PAGES * TT_MAX_PAGE_SIZE / TT_MIB)

struct tt_volume_info {
	char name[TT_NAME_SIZE];
	struct spdk_uuid uuid;
	uint32_t block_size;
	/* In bytes, a whole number of pages. */
	uint64_t size;
};

/* How another thread names a volume: by its id in a task, and by its handle in I/O. */
struct tt_volume_ref {
	uint32_t id;
	struct tt_volume *handle;
	struct tt_volume_info info;
	uint32_t page_size;
	/* Empty unless it is in a group. */
	char group_name[TT_NAME_SIZE];
};

/* What a clone was made from, which it remembers when that is gone. Zeroed for other volumes. */
struct tt_lineage {
	char name[TT_NAME_SIZE];
	struct spdk_uuid uuid;
	struct tt_point point;
};

int tt_volume_check(const struct tt_volume_info *info, uint32_t page_size, struct tt_error *error);

/* For the name of a volume, a view or a snapshot. */
int tt_name_check(const char *parameter, const char *name, struct tt_error *error);

#endif
