/* SPDX-License-Identifier: BSD-3-Clause */

/* Erasure requests. */

#include "params.h"
#include "reply.h"

#include "ops/purge.h"

static void
write_survivors(struct spdk_json_write_ctx *w, const struct tt_purge *purge)
{
	static const char *const ways[] = {
		[TT_SURVIVES_LIVE] = "live",
		[TT_SURVIVES_COPIED] = "copy",
		[TT_SURVIVES_IN_PAST] = "history",
	};

	spdk_json_write_named_array_begin(w, "survives");
	for (uint32_t i = 0; i < purge->survivor_count; i++) {
		const struct tt_survivor *survivor = &purge->survivors[i];

		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "name", survivor->volume);
		spdk_json_write_named_uint64(w, "lba", survivor->lba);
		spdk_json_write_named_uint64(w, "count", survivor->count);
		spdk_json_write_named_string(w, "as", ways[survivor->how]);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_named_bool(w, "survives_elsewhere_too", purge->more_survivors);
}

static void
write_purge(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	const struct tt_purge *purge = SPDK_CONTAINEROF(task, struct tt_purge, task);

	spdk_json_write_object_begin(w);
	spdk_json_write_named_uint64(w, "versions", purge->versions);
	spdk_json_write_named_array_begin(w, "snapshots");
	for (uint32_t i = 0; i < purge->snapshot_count; i++) {
		spdk_json_write_string(w, purge->snapshots[i]);
	}
	spdk_json_write_array_end(w);
	write_survivors(w, purge);
	spdk_json_write_named_bool(w, "scrubbed", purge->is_scrubbed);
	spdk_json_write_object_end(w);
}

static void
purged(struct tt_task *task, void *request)
{
	struct tt_purge *purge = SPDK_CONTAINEROF(task, struct tt_purge, task);

	tt_rpc_send_result(request, task, write_purge);
	free(purge->snapshots);
	free(purge);
}

static void
rpc_tt_purge(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_purge *purge = tt_must_alloc(sizeof(*purge));
	struct tt_disk *disk = NULL;
	uint64_t lba = 0, count = 0;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"lba", TT_PARAM_U64, &lba, .required = true},
		{"count", TT_PARAM_U64, &count, .required = true},
		{"since", TT_PARAM_POINT, .value = &purge->since},
		{"until", TT_PARAM_POINT, .value = &purge->until},
		{"dry_run", TT_PARAM_FLAG, .value = &purge->dry_run},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(purge);
		return;
	}
	if (tt_disk_check_range(disk, "lba", lba, count, &purge->task.error) != 0) {
		purged(&purge->task, request);
		return;
	}
	purge->offset = lba * disk->bdev.blocklen;
	purge->length = count * disk->bdev.blocklen;
	tt_call(disk->device, disk->volume.id, &g_tt_purge, &purge->task, purged, request);
}
SPDK_RPC_REGISTER("tt_purge", rpc_tt_purge, SPDK_RPC_RUNTIME)
