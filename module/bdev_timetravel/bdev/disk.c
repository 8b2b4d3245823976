/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/disk.h"

#include "bdev/module.h"
#include "bdev/nbd_server.h"
#include "bdev/submission.h"
#include "bdev/vhost.h"
#include "ops/provision.h"

#include "spdk/json.h"
#include "spdk/string.h"

#define RESET_DRAIN_SEC 30

struct tt_disk *
tt_disk_find(const char *parameter, const char *name, struct tt_error *error)
{
	struct spdk_bdev *bdev = spdk_bdev_get_by_name(name);
	char shown[TT_PRINTABLE_SIZE];
	struct tt_disk *disk;

	tt_printable(shown, name);
	if (bdev == NULL || bdev->module != &g_tt_module) {
		tt_fail(error, -ENODEV,
			"%s '%s' %s. Give the name of a time-travel volume; bdev_get_bdevs lists them",
			parameter, shown,
			bdev == NULL ? "names no bdev" : "is another kind of bdev");
		return NULL;
	}
	disk = bdev->ctxt;
	if (disk->removing || disk->device->stage != TT_DEVICE_RUNNING) {
		tt_fail(error, -ENODEV, "%s '%s' is being removed", parameter, shown);
		return NULL;
	}
	return disk;
}

struct tt_disk *
tt_disk_find_volume(const char *parameter, const char *name, struct tt_error *error)
{
	struct tt_disk *disk = tt_disk_find(parameter, name, error);

	if (disk != NULL && tt_disk_is_view(disk)) {
		tt_fail(error, -EINVAL,
			"%s '%s' is a view, of seq:%" PRIu64 ". Give its volume, %s", parameter,
			disk->name, disk->at, disk->volume.info.name);
		return NULL;
	}
	return disk;
}

struct tt_disk *
tt_disk_in_group(const char *group, const struct tt_device *after)
{
	struct tt_disk *disk;

	while ((after = tt_device_next(after)) != NULL) {
		TAILQ_FOREACH(disk, &after->disks, link) {
			if (after->stage == TT_DEVICE_RUNNING && tt_disk_is_in_group(disk, group)) {
				return disk;
			}
		}
	}
	return NULL;
}

int
tt_disk_check_no_offshoots(const struct tt_disk *disk, struct tt_error *error)
{
	const struct tt_disk *other;

	if (disk->device->in_the_making[disk->volume.id] > 0) {
		return tt_fail(
			error, -EBUSY,
			"name '%s' is in use: a view or a volume is being made from it. Try again after that",
			disk->name);
	}
	TAILQ_FOREACH(other, &disk->device->disks, link) {
		if (other->volume.id == disk->volume.id && tt_disk_is_view(other)) {
			return tt_fail(error, -EBUSY,
				       "name '%s' is in use by the view '%s'. Delete that first",
				       disk->name, other->name);
		}
	}
	return 0;
}

int
tt_disk_check_new_name(const char *name, struct tt_error *error)
{
	if (spdk_bdev_get_by_name(name) != NULL) {
		return tt_fail(error, -EEXIST, "name '%s' already exists as a bdev. Choose another",
			       name);
	}
	return 0;
}

int
tt_disk_check_range(const struct tt_disk *disk, const char *parameter, uint64_t lba, uint64_t count,
		    struct tt_error *error)
{
	uint64_t blocks = disk->bdev.blockcnt;

	if (count == 0) {
		return tt_fail(error, -EINVAL, "count 0 is an empty range. Give 1 or more blocks");
	}
	if (lba >= blocks || count > blocks - lba) {
		return tt_fail(error, -EINVAL,
			       "%s %" PRIu64 " with count %" PRIu64 " is past the end of %s, which "
			       "has %" PRIu64 " blocks of %u bytes. Keep lba + count within that",
			       parameter, lba, count, disk->name, blocks, disk->bdev.blocklen);
	}
	return 0;
}

const char *
tt_disk_user(const struct tt_disk *disk)
{
	if (tt_bdev_claimant(&disk->bdev) != NULL) {
		return tt_bdev_claimant(&disk->bdev);
	}
	if (tt_has_vhost_guest(&disk->bdev)) {
		return "a vhost guest";
	}
	return __atomic_load_n(&disk->io_channels, __ATOMIC_RELAXED) > 0 ? "an I/O channel" : NULL;
}

int
tt_disk_check_not_exported(const struct tt_disk *disk, struct tt_error *error)
{
	if (tt_disk_user(disk) != NULL) {
		return tt_fail(error, -EBUSY,
			       "name '%s' is exported: %s is using it. Stop the guest and give "
			       "force, or remove the export first",
			       disk->name, tt_disk_user(disk));
	}
	return 0;
}

static int
create_io_channel(void *arg, void *context)
{
	struct tt_disk_io_channel *io_channel = context;
	struct tt_disk *disk = SPDK_CONTAINEROF(arg, struct tt_disk, io_channels);

	io_channel->store_io_channel = spdk_get_io_channel(disk->device);
	if (io_channel->store_io_channel == NULL) {
		return -ENOMEM;
	}
	__atomic_fetch_add(&disk->io_channels, 1, __ATOMIC_RELAXED);
	return 0;
}

static void
destroy_io_channel(void *arg, void *context)
{
	struct tt_disk_io_channel *io_channel = context;
	struct tt_disk *disk = SPDK_CONTAINEROF(arg, struct tt_disk, io_channels);

	spdk_put_io_channel(io_channel->store_io_channel);
	__atomic_fetch_sub(&disk->io_channels, 1, __ATOMIC_RELAXED);
}

/* SPDK uses the bdev's address as an io_device of its own, so ours is the address of the count. */
static struct spdk_io_channel *
get_io_channel(void *arg)
{
	struct tt_disk *disk = arg;

	return spdk_get_io_channel(&disk->io_channels);
}

static void
free_disk(struct tt_waiter *waiter, struct tt_device *device, const struct tt_error *error)
{
	struct tt_disk *disk = SPDK_CONTAINEROF(waiter, struct tt_disk, waiter);

	if (disk->bdev.ctxt != NULL) {
		spdk_bdev_destruct_done(&disk->bdev, disk->pinning.task.error.code);
	}
	free(disk);
}

/* The last bdev lasts until the base is released, since at shutdown SPDK removes that next. */
static void
leave_device(struct tt_task *task, void *arg)
{
	struct tt_disk *disk = arg;

	TAILQ_REMOVE(&disk->device->disks, disk, link);
	disk->waiter.done = free_disk;
	if (TAILQ_EMPTY(&disk->device->disks)) {
		tt_device_close(disk->device, &disk->waiter);
	} else {
		free_disk(&disk->waiter, NULL, NULL);
	}
}

/* The old bdev is still on the device's list, which keeps the store loaded. But its name and its
 * UUID are free. */
static void
renamed(struct tt_task *task, void *arg)
{
	struct tt_disk *disk = arg;
	struct tt_volume_ref volume = disk->volume;
	struct tt_error error;

	volume.info.size = disk->bdev.blockcnt * disk->bdev.blocklen;
	if (task->error.code == 0) {
		memcpy(volume.info.name, disk->renaming->rename.name, sizeof(volume.info.name));
	}
	if (disk->device->stage == TT_DEVICE_RUNNING &&
	    tt_disk_add_volume(disk->device, &volume, &error) != 0) {
		tt_fail(&task->error, error.code,
			"%s. The volume is whole, and comes back at the store's next load",
			error.message);
	}
	disk->renaming->done(disk->renaming);
	leave_device(task, disk);
}

static void
io_channels_gone(void *arg)
{
	struct tt_disk *disk = SPDK_CONTAINEROF(arg, struct tt_disk, io_channels);
	struct tt_task *task = &disk->pinning.task;

	if (tt_disk_is_view(disk) && !disk->expired) {
		tt_call(disk->device, disk->volume.id, &g_tt_unpin, task, leave_device, disk);
	} else if (disk->renaming != NULL) {
		tt_call(disk->device, disk->volume.id, &g_tt_rename, &disk->renaming->rename.task,
			renamed, disk);
	} else if (disk->destroy) {
		tt_call(disk->device, disk->volume.id, &g_tt_delete_volume, task, leave_device,
			disk);
	} else {
		leave_device(task, disk);
	}
}

static void
unregister_io_channels(void *arg)
{
	struct tt_disk *disk = arg;

	spdk_io_device_unregister(&disk->io_channels, io_channels_gone);
}

static int
destruct(void *arg)
{
	struct tt_disk *disk = arg;

	disk->removing = true;
	spdk_thread_send_msg(spdk_thread_get_app_thread(), unregister_io_channels, disk);
	return 1;
}

void
tt_disk_remove(struct tt_disk *disk, spdk_bdev_unregister_cb done, void *arg)
{
	if (!disk->removing) {
		disk->removing = true;
		spdk_bdev_unregister(&disk->bdev, done, arg);
	}
}

void
tt_disk_rename(struct tt_disk *disk, struct tt_rename_request *request)
{
	disk->renaming = request;
	tt_disk_remove(disk, NULL, NULL);
}

static int
dump_info_json(void *arg, struct spdk_json_write_ctx *w)
{
	const struct tt_disk *disk = arg;

	spdk_json_write_named_object_begin(w, "timetravel");
	spdk_json_write_named_string(w, "base_bdev_name", disk->device->base_name);
	if (tt_disk_is_view(disk)) {
		spdk_json_write_named_string(w, "source", disk->volume.info.name);
		spdk_json_write_named_uint64(w, "seq", disk->at);
		spdk_json_write_named_bool(w, "expired", disk->expired);
	}
	spdk_json_write_object_end(w);
	return 0;
}

/* A store's volumes come before its views among the bdevs, and the first of them loads it. */
static void
write_own_config(struct spdk_bdev *bdev, struct spdk_json_write_ctx *w)
{
	const struct tt_disk *disk = bdev->ctxt, *first = TAILQ_FIRST(&disk->device->disks);

	while (first != NULL && first->removing) {
		first = TAILQ_NEXT(first, link);
	}
	if (disk->removing || !(tt_disk_is_view(disk) || disk == first)) {
		return;
	}
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "method",
				     tt_disk_is_view(disk) ? "bdev_tt_view" : "bdev_tt_load");
	spdk_json_write_named_object_begin(w, "params");
	if (tt_disk_is_view(disk)) {
		spdk_json_write_named_string(w, "name", disk->name);
		spdk_json_write_named_string(w, "source", disk->volume.info.name);
		spdk_json_write_named_string_fmt(w, "at", "seq:%" PRIu64, disk->at);
		spdk_json_write_named_uuid(w, "uuid", &bdev->uuid);
		spdk_json_write_named_bool(w, "allow_expired", true);
	} else {
		spdk_json_write_named_string(w, "base_bdev_name",
					     spdk_bdev_get_name(disk->device->base.bdev));
		if (disk->device->intent.prefix[0] != '\0') {
			spdk_json_write_named_string(w, "prefix", disk->device->intent.prefix);
		}
		if (!tt_device_may_write(disk->device)) {
			spdk_json_write_named_bool(w,
						   disk->device->intent.mode == TT_LOAD_SALVAGE ?
							   "salvage" :
							   "read_only",
						   true);
		}
	}
	spdk_json_write_object_end(w);
	spdk_json_write_object_end(w);
}

static void
write_config_json(struct spdk_bdev *bdev, struct spdk_json_write_ctx *w)
{
	write_own_config(bdev, w);
	tt_nbd_write_config(bdev->ctxt, w);
}

static const struct spdk_bdev_fn_table g_fn_table = {
	.destruct = destruct,
	.submit_request = tt_submit_bdev_io,
	.io_type_supported = tt_supports_io_type,
	.get_io_channel = get_io_channel,
	.dump_info_json = dump_info_json,
	.write_config_json = write_config_json,
};

static struct tt_disk *
new_disk(struct tt_device *device, const struct tt_volume_ref *volume, const char *name,
	 uint64_t at)
{
	struct tt_disk *disk = tt_must_alloc(sizeof(*disk));

	snprintf(disk->name, sizeof(disk->name), "%s", name);
	disk->device = device;
	disk->volume = *volume;
	disk->at = at;
	return disk;
}

/* After a failure the disk goes the way of a removed one, so that its pin is released too. */
static int
register_disk(struct tt_disk *disk, const struct spdk_uuid *uuid, struct tt_error *error)
{
	const struct tt_volume_info *volume = &disk->volume.info;
	uint32_t page_blocks = disk->volume.page_size / volume->block_size;
	int rc;

	disk->bdev = (struct spdk_bdev){
		.ctxt = disk,
		.name = disk->name,
		.product_name = tt_disk_is_view(disk) ? "Time-travel view" : "Time-travel volume",
		.write_cache = 1,
		.blocklen = volume->block_size,
		.phys_blocklen = disk->volume.page_size,
		.blockcnt = volume->size / volume->block_size,
		.required_alignment = disk->device->base.bdev->required_alignment,
		.preferred_write_alignment = page_blocks,
		.preferred_write_granularity = page_blocks,
		.preferred_unmap_alignment = page_blocks,
		.preferred_unmap_granularity = page_blocks,
		.max_rw_size = TT_MAX_IO_SIZE / volume->block_size,
		.uuid = *uuid,
		.reset_io_drain_timeout = RESET_DRAIN_SEC,
		.numa = {disk->device->base.bdev->numa.id_valid, disk->device->base.bdev->numa.id},
		.module = &g_tt_module,
		.fn_table = &g_fn_table,
	};
	TAILQ_INSERT_TAIL(&disk->device->disks, disk, link);
	spdk_io_device_register(&disk->io_channels, create_io_channel, destroy_io_channel,
				sizeof(struct tt_disk_io_channel), disk->name);
	rc = spdk_bdev_register(&disk->bdev);
	if (rc != 0) {
		disk->bdev.ctxt = NULL;
		destruct(disk);
		return tt_fail(error, rc,
			       "the bdev '%s' could not be registered: %s. Its name and its uuid "
			       "must both be free",
			       disk->name, spdk_strerror(-rc));
	}
	return 0;
}

int
tt_disk_add_volume(struct tt_device *device, const struct tt_volume_ref *volume,
		   struct tt_error *error)
{
	return register_disk(new_disk(device, volume, volume->info.name, TT_LIVE),
			     &volume->info.uuid, error);
}

static void
view_pinned(struct tt_task *task, void *arg)
{
	struct tt_view_request *request = arg;
	const struct tt_pinning *pinning = &request->pinning;
	bool expired =
		task->error.code == -ERANGE && request->allow_expired && pinning->is_past_seq;
	struct tt_disk *disk;

	request->device->in_the_making[request->volume.id]--;
	if (request->device->stage != TT_DEVICE_RUNNING) {
		/* The next load drops its pin. */
		tt_fail(&task->error, -ENODEV, "the source of '%s' is being removed",
			request->name);
	} else if (task->error.code == 0 || expired) {
		if (expired) {
			SPDK_WARNLOG("View %s will fail reads: %s.\n", request->name,
				     task->error.message);
		}
		request->volume.info.size = pinning->size;
		disk = new_disk(request->device, &request->volume, request->name,
				expired ? (uint64_t)pinning->at.value : pinning->pin.point.seq);
		disk->expired = expired;
		disk->pinning.at = pinning->at;
		disk->pinning.pin = pinning->pin;
		task->error.code = register_disk(disk, &request->uuid, &task->error);
	}
	request->done(request);
}

void
tt_disk_add_view(struct tt_disk *source, struct tt_view_request *request)
{
	if (spdk_uuid_is_null(&request->uuid)) {
		spdk_uuid_generate(&request->uuid);
	}
	request->device = source->device;
	request->volume = source->volume;
	source->device->in_the_making[source->volume.id]++;
	tt_call(source->device, source->volume.id, &g_tt_pin, &request->pinning.task, view_pinned,
		request);
}
