/* SPDX-License-Identifier: BSD-3-Clause */

/* Erasure requests. */

#include "params.h"
#include "reply.h"

#include "ops/purge.h"

#define ABSENT UINT64_MAX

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
	if (purge->may_miss_survivors) {
		spdk_json_write_named_string(
			w, "warning",
			"copies that were encrypted under history_key cannot be traced, so survives may lack some. Purge the same data in clones too, and wherever it was copied or deduplicated");
	}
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

/* Half a range is more likely a slip than a wish to erase up to an end of the volume. */
static int
set_range(struct tt_purge *purge, const struct tt_disk *disk, uint64_t lba, uint64_t count)
{
	if (purge->request != 0 &&
	    (lba != ABSENT || count != ABSENT || purge->since.label[0] != '\0' ||
	     purge->until.label[0] != '\0')) {
		return tt_fail(
			&purge->task.error, -EINVAL,
			"request has a range and a period of its own. Leave out lba, count, since and until");
	}
	if ((lba == ABSENT) != (count == ABSENT)) {
		return tt_fail(&purge->task.error, -EINVAL,
			       "%s is missing. Give both lba and count, or neither for all of %s",
			       lba == ABSENT ? "lba" : "count", disk->name);
	}
	if (lba == ABSENT) {
		lba = 0;
		count = disk->bdev.blockcnt;
	}
	purge->offset = lba * disk->bdev.blocklen;
	purge->length = count * disk->bdev.blocklen;
	return tt_disk_check_range(disk, "lba", lba, count, &purge->task.error);
}

static void
rpc_tt_purge(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_purge *purge = tt_must_alloc(sizeof(*purge));
	struct tt_disk *disk = NULL;
	uint64_t lba = ABSENT, count = ABSENT;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&purge->task.act, TT_AUDIT_PURGE),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"lba", TT_PARAM_U64, &lba, .most = ABSENT - 1},
		{"count", TT_PARAM_U64, &count, .most = ABSENT - 1},
		{"since", TT_PARAM_POINT, .value = &purge->since},
		{"until", TT_PARAM_POINT, .value = &purge->until},
		{"request", TT_PARAM_U64, &purge->request, .least = 1},
		{"dry_run", TT_PARAM_FLAG, .value = &purge->dry_run},
	};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(purge);
		return;
	}
	if (set_range(purge, disk, lba, count) != 0) {
		purged(&purge->task, request);
		return;
	}
	tt_call(disk->device, disk->volume.id, &g_tt_purge, &purge->task, purged, request);
}
SPDK_RPC_REGISTER("tt_purge", rpc_tt_purge, SPDK_RPC_RUNTIME)
