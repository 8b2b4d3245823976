/* SPDX-License-Identifier: BSD-3-Clause */

/* The statistics of one volume and its store, and those of all. */

#include "figures.h"
#include "params.h"
#include "reply.h"

#include "bdev/call.h"
#include "bdev/device.h"

struct stats_call {
	struct tt_rpc_figures figures;
	bool is_exported;
};

static void
write_stats(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct stats_call *call =
		SPDK_CONTAINEROF(task, struct stats_call, figures.stats.task);

	spdk_json_write_object_begin(w);
	tt_rpc_write_volume(w, &call->figures.stats.own, call->is_exported);
	tt_rpc_write_attributes(w, &call->figures.stats);
	tt_rpc_write_store(w, &call->figures);
	spdk_json_write_object_end(w);
}

static void
rpc_bdev_tt_get_stats(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	const struct tt_disk *disk = tt_rpc_decode_volume(request, params);
	struct stats_call *call;

	if (disk == NULL) {
		return;
	}
	call = tt_must_alloc(sizeof(*call));
	call->is_exported = tt_disk_user(disk) != NULL;
	tt_rpc_figures_init(&call->figures, disk->device);
	tt_rpc_run(request, disk, &g_tt_stats, &call->figures.stats.task, write_stats);
}
SPDK_RPC_REGISTER("bdev_tt_get_stats", rpc_bdev_tt_get_stats, SPDK_RPC_RUNTIME)

struct listed_store {
	struct tt_rpc_figures figures;
	uint64_t serial;
	/* By volume id. */
	bool is_exported[TT_MAX_VOLUMES];
	bool is_in_page;
	STAILQ_ENTRY(listed_store) link;
};

struct listed_volume {
	const struct listed_store *store;
	const struct tt_volume_stats *stats;
};

struct list_call {
	struct tt_rpc_list list;
	/* The cursor is the device and the id of the next volume. */
	uint64_t serial;
	uint64_t id;
	uint32_t limit;
	STAILQ_HEAD(, listed_store) stores;
	/* So many stores have still to answer. */
	uint32_t unanswered;
	/* One more than the page, if there is one. */
	struct listed_volume *volumes;
};

static void
write_entry(struct tt_rpc_list *list, uint32_t index)
{
	const struct listed_volume *volume =
		&SPDK_CONTAINEROF(list, struct list_call, list)->volumes[index];

	tt_rpc_write_volume(list->w, volume->stats,
			    volume->store->is_exported[volume->stats->volume.id]);
	spdk_json_write_named_uuid(list->w, "store_uuid", &volume->store->figures.stats.store_uuid);
}

static void
finish_list(struct tt_rpc_list *list)
{
	struct list_call *call = SPDK_CONTAINEROF(list, struct list_call, list);
	const struct listed_volume *next = &call->volumes[list->count];
	struct listed_store *store;

	if (next->store != NULL) {
		spdk_json_write_named_string_fmt(list->w, "next_cursor", "%" PRIx64 ".%x",
						 next->store->serial, next->stats->volume.id);
	}
	spdk_json_write_named_array_begin(list->w, "stores");
	while ((store = STAILQ_FIRST(&call->stores)) != NULL) {
		if (store->is_in_page) {
			spdk_json_write_object_begin(list->w);
			tt_rpc_write_store(list->w, &store->figures);
			spdk_json_write_object_end(list->w);
		}
		STAILQ_REMOVE_HEAD(&call->stores, link);
		free(store->figures.stats.all);
		free(store);
	}
	spdk_json_write_array_end(list->w);
	free(call->volumes);
	free(call);
}

static void
answered(struct tt_task *task, void *arg)
{
	struct list_call *call = arg;
	struct listed_store *store;
	uint32_t count = 0;

	if (--call->unanswered > 0) {
		return;
	}
	call->volumes = tt_must_alloc((call->limit + 1) * sizeof(*call->volumes));
	STAILQ_FOREACH(store, &call->stores, link) {
		const struct tt_stats *stats = &store->figures.stats;

		for (uint32_t i = 0; i < stats->volume_count && count <= call->limit; i++) {
			if (store->serial > call->serial || stats->all[i].volume.id >= call->id) {
				store->is_in_page |= count < call->limit;
				call->volumes[count++] =
					(struct listed_volume){store, &stats->all[i]};
			}
		}
	}
	call->list.count = spdk_min(count, call->limit);
	tt_rpc_send_list(&call->list);
}

static void
ask_store(struct list_call *call, struct tt_device *device)
{
	struct listed_store *store = tt_must_alloc(sizeof(*store));
	const struct tt_disk *disk, *any = NULL;

	TAILQ_FOREACH(disk, &device->disks, link) {
		if (!tt_disk_is_view(disk) && !disk->removing) {
			store->is_exported[disk->volume.id] = tt_disk_user(disk) != NULL;
			any = disk;
		}
	}
	if (any == NULL) {
		free(store);
		return;
	}
	store->serial = device->serial;
	store->figures.stats.wants_all = true;
	tt_rpc_figures_init(&store->figures, device);
	STAILQ_INSERT_TAIL(&call->stores, store, link);
	call->unanswered++;
	tt_call(device, any->volume.id, &g_tt_stats, &store->figures.stats.task, answered, call);
}

static void
rpc_bdev_tt_list(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct list_call *call = tt_must_alloc(sizeof(*call));
	uint64_t *fields[] = {&call->serial, &call->id};
	char cursor[TT_TEXT_SIZE] = "";
	const struct tt_param specs[] = {
		{"cursor", TT_PARAM_TEXT, .value = cursor},
		{"limit", TT_PARAM_U32, &call->limit, .least = 1, .most = TT_RPC_MAX_LIMIT},
	};
	struct tt_error error;

	call->limit = TT_RPC_DEFAULT_LIMIT;
	if (tt_rpc_decode_object(params, specs, SPDK_COUNTOF(specs), &error) != 0 ||
	    (cursor[0] != '\0' && !tt_rpc_parse_cursor(cursor, fields, SPDK_COUNTOF(fields)) &&
	     tt_rpc_bad_cursor(cursor, &error) != 0)) {
		tt_rpc_send_error(request, &error);
		free(call);
		return;
	}
	call->list = (struct tt_rpc_list){request, .slice = 32, .write_entry = write_entry,
					  .finish = finish_list};
	call->unanswered = 1;
	STAILQ_INIT(&call->stores);
	for (struct tt_device *device = tt_device_next(NULL); device != NULL;
	     device = tt_device_next(device)) {
		if (device->stage == TT_DEVICE_RUNNING && device->serial >= call->serial) {
			ask_store(call, device);
		}
	}
	answered(NULL, call);
}
SPDK_RPC_REGISTER("bdev_tt_list", rpc_bdev_tt_list, SPDK_RPC_RUNTIME)
