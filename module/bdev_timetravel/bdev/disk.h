/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdevs of a store: one for each volume, and one for each open view. */

#ifndef TT_BDEV_DISK_H
#define TT_BDEV_DISK_H

#include "bdev/call.h"
#include "ops/admin.h"

#include "spdk/bdev_module.h"

struct tt_disk {
	struct spdk_bdev bdev;
	char name[TT_NAME_SIZE];
	struct tt_device *device;
	/* The size in it is that of the bdev when it was added. Its group is kept up to date. */
	struct tt_volume_ref volume;
	/* TT_LIVE for a volume. */
	uint64_t at;
	/* A restored view whose point is gone. It has no pin, and fails reads. */
	bool expired;
	struct tt_pinning pinning;

	bool removing;
	/* For a volume: delete it from the store once its bdev is gone. */
	bool destroy;
	/* Or rename it, and add its bdev again. */
	struct tt_rename_request *renaming;
	/* Changed by any thread. */
	uint32_t io_channels;
	struct tt_waiter waiter;
	TAILQ_ENTRY(tt_disk) link;
};

static inline bool
tt_disk_is_view(const struct tt_disk *disk)
{
	return disk->at != TT_LIVE;
}

static inline uint32_t
tt_disk_page_blocks(const struct tt_disk *disk)
{
	return disk->volume.page_size / disk->bdev.blocklen;
}

/* These fail with a message that names the parameter. */
struct tt_disk *tt_disk_find(const char *parameter, const char *name, struct tt_error *error);
struct tt_disk *tt_disk_find_volume(const char *parameter, const char *name,
				    struct tt_error *error);
static inline bool
tt_disk_is_in_group(const struct tt_disk *disk, const char *group)
{
	return !tt_disk_is_view(disk) && !disk->removing &&
	       strcmp(disk->volume.group_name, group) == 0;
}

/* A member of the group of this name, in the first running store after this one that has any; or
 * NULL. */
struct tt_disk *tt_disk_in_group(const char *group, const struct tt_device *after);

/* Whether it has no view, and nothing is being made from it. */
int tt_disk_check_no_offshoots(const struct tt_disk *disk, struct tt_error *error);
int tt_disk_check_new_name(const char *name, struct tt_error *error);
int tt_disk_check_range(const struct tt_disk *disk, const char *parameter, uint64_t lba,
			uint64_t count, struct tt_error *error);

int tt_disk_add_volume(struct tt_device *device, const struct tt_volume_ref *volume,
		       struct tt_error *error);

struct tt_view_request {
	struct tt_pinning pinning;
	char name[TT_NAME_SIZE];
	/* Null for a new one. */
	struct spdk_uuid uuid;
	/* If the seq is gone, make a view that fails reads instead of failing. */
	bool allow_expired;
	/* The result is in pinning.task.error. */
	void (*done)(struct tt_view_request *request);

	struct tt_device *device;
	struct tt_volume_ref volume;
};

void tt_disk_add_view(struct tt_disk *source, struct tt_view_request *request);

struct tt_rename_request {
	struct tt_rename rename;
	/* The result is in rename.task.error. */
	void (*done)(struct tt_rename_request *request);
};

/* SPDK cannot rename a bdev, so it is removed and added again. It must have no users and no views.
 */
void tt_disk_rename(struct tt_disk *disk, struct tt_rename_request *request);

/* Does nothing if it is already going. */
void tt_disk_remove(struct tt_disk *disk, spdk_bdev_unregister_cb done, void *arg);

/* What keeps it exported, or NULL. */
const char *tt_disk_user(const struct tt_disk *disk);
/* Before a rollback: a running guest would write its cached view of the disk over the restored one.
 */
int tt_disk_check_not_exported(const struct tt_disk *disk, struct tt_error *error);

#endif
