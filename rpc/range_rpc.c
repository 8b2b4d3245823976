/* SPDX-License-Identifier: BSD-3-Clause */

/* The tt_range_* RPCs. Users give blocks; the engine takes whole pages. */

#include "params.h"
#include "reply.h"

#include "ops/admin.h"
#include "ops/ranges.h"

static int
check_aligned(const struct tt_disk *disk, const char *parameter, uint64_t blocks,
	      struct tt_error *error)
{
	uint32_t page_blocks = tt_disk_page_blocks(disk);

	if (blocks % page_blocks != 0) {
		return tt_fail(
			error, -EINVAL,
			"%s %" PRIu64
			" is not page-aligned: in %s the alignment is %u blocks (%u bytes). Give a multiple of that",
			parameter, blocks, disk->name, page_blocks, disk->volume.page_size);
	}
	return 0;
}

static int
to_pages(const struct tt_disk *disk, const char *parameter, uint64_t lba, uint64_t count,
	 uint64_t *page, uint64_t *pages, struct tt_error *error)
{
	uint32_t page_blocks = tt_disk_page_blocks(disk);

	if (tt_disk_check_range(disk, parameter, lba, count, error) != 0 ||
	    check_aligned(disk, parameter, lba, error) != 0 ||
	    check_aligned(disk, "count", count, error) != 0) {
		return error->code;
	}
	*page = lba / page_blocks;
	*pages = count / page_blocks;
	return 0;
}

static int
add_range(struct tt_range_change *change, const struct tt_disk *disk, const struct tt_disk *from,
	  const char *source_parameter, uint64_t source, uint64_t target, uint64_t count)
{
	struct tt_range *range = &change->ranges[change->range_count++];
	struct tt_error *error = &change->task.error;
	uint64_t pages;

	if (to_pages(disk, "dst_lba", target, count, &range->target, &range->count, error) != 0) {
		return error->code;
	}
	/* The count is in the blocks of the volume that changes, and each address in its own. */
	return to_pages(from, source_parameter, source,
			count * disk->bdev.blocklen / from->bdev.blocklen, &range->source, &pages,
			error);
}

static int
decode_ranges(struct tt_range_change *change, const struct tt_disk *disk,
	      const struct tt_disk *from, const struct spdk_json_val *list)
{
	const struct spdk_json_val *element;

	TT_RPC_FOREACH(element, list) {
		uint64_t source = 0, target = 0, count = 0;
		const struct tt_param specs[] = {
			{"src_lba", TT_PARAM_U64, &source, .required = true},
			{"dst_lba", TT_PARAM_U64, &target, .required = true},
			{"count", TT_PARAM_U64, &count, .required = true},
		};

		if (tt_rpc_decode_element(element, specs, SPDK_COUNTOF(specs),
					  &change->task.error) != 0 ||
		    add_range(change, disk, from, "src_lba", source, target, count) != 0) {
			return change->task.error.code;
		}
	}
	return 0;
}

static void
write_new_point(struct spdk_json_write_ctx *w, const struct tt_task *task)
{
	tt_rpc_write_point(w, NULL, (struct tt_moment){task->seq, task->wall});
}

static void
clone_or_move(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params,
	      enum tt_range_kind kind)
{
	struct tt_range_change *change = tt_must_alloc(sizeof(*change));
	struct tt_disk *disk = NULL, *source = NULL;
	const struct spdk_json_val *ranges = NULL;
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&change->task.act,
			       kind == TT_RANGE_CLONE ? TT_AUDIT_RANGE_CLONE : TT_AUDIT_RANGE_MOVE),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"ranges", TT_PARAM_ARRAY, &ranges, .required = true, .least = 1,
		 .most = TT_MAX_RANGES},
		{"source", TT_PARAM_VOLUME, .value = &source},
		{"at", TT_PARAM_POINT, .value = &change->when},
		{"purged", TT_PARAM_PURGED, .value = &change->zeroes_purged},
	};

	if (!tt_rpc_decode(request, params, specs,
			   kind == TT_RANGE_CLONE ? SPDK_COUNTOF(specs) : 3)) {
		free(change);
		return;
	}
	change->kind = kind;
	if (source != NULL && source->device != disk->device) {
		tt_fail(&change->task.error, -EXDEV,
			"source '%s' is in another store than %s. Give a volume of the same store",
			source->name, disk->name);
	} else {
		change->has_source = source != NULL;
		change->source_id = source != NULL ? source->volume.id : 0;
		decode_ranges(change, disk, source != NULL ? source : disk, ranges);
	}
	tt_rpc_run(request, disk, &g_tt_range_change, &change->task, write_new_point);
}

static void
rpc_tt_range_clone(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	clone_or_move(request, params, TT_RANGE_CLONE);
}
SPDK_RPC_REGISTER("tt_range_clone", rpc_tt_range_clone, SPDK_RPC_RUNTIME)

static void
rpc_tt_range_move(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	clone_or_move(request, params, TT_RANGE_MOVE);
}
SPDK_RPC_REGISTER("tt_range_move", rpc_tt_range_move, SPDK_RPC_RUNTIME)

static int
decode_conflict(struct tt_range_change *change, const char *text)
{
	static const char *const names[] = {
		[TT_CONFLICT_FAIL] = "fail",
		[TT_CONFLICT_FIRST] = "first",
		[TT_CONFLICT_NEWEST] = "newest",
	};
	char shown[TT_PRINTABLE_SIZE];

	for (size_t i = 0; i < SPDK_COUNTOF(names); i++) {
		if (strcasecmp(text, names[i]) == 0) {
			change->on_conflict = i;
			return 0;
		}
	}
	return tt_fail(&change->task.error, -EINVAL, "conflict '%s' is not fail, first or newest",
		       tt_printable(shown, text));
}

static void
rpc_tt_range_merge(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_range_change *change = tt_must_alloc(sizeof(*change));
	const struct spdk_json_val *sources = NULL, *element;
	struct tt_disk *disk = NULL;
	uint64_t source = 0, target = 0, count = 0;
	char conflict[TT_TEXT_SIZE] = "fail";
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&change->task.act, TT_AUDIT_RANGE_MERGE),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"sources", TT_PARAM_ARRAY, &sources, .required = true, .least = 1,
		 .most = TT_MAX_MERGE_SOURCES},
		{"dst_lba", TT_PARAM_U64, &target, .required = true},
		{"count", TT_PARAM_U64, &count, .required = true},
		{"base", TT_PARAM_POINT, &change->when, .required = true},
		{"conflict", TT_PARAM_TEXT, .value = conflict},
	};
	const struct tt_param source_spec = {"sources", TT_PARAM_U64, .value = &source};

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(change);
		return;
	}
	change->kind = TT_RANGE_MERGE;
	decode_conflict(change, conflict);
	TT_RPC_FOREACH(element, sources) {
		if (change->task.error.code == 0 &&
		    tt_rpc_decode_value(&source_spec, element, &change->task.error) == 0) {
			add_range(change, disk, disk, "sources", source, target, count);
		}
	}
	tt_rpc_run(request, disk, &g_tt_range_change, &change->task, write_new_point);
}
SPDK_RPC_REGISTER("tt_range_merge", rpc_tt_range_merge, SPDK_RPC_RUNTIME)

static void
rpc_tt_range_set_attr(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct tt_disk *disk = NULL;
	uint64_t lba = 0, count = 0;
	int immutable = -1, persistent = -1;
	struct tt_act act = {0};
	const struct tt_param specs[] = {
		TT_RPC_AUDITED(&act, TT_AUDIT_ATTRIBUTES),
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"lba", TT_PARAM_U64, &lba, .required = true},
		{"count", TT_PARAM_U64, &count, .required = true},
		{"immutable", TT_PARAM_CHOICE, .value = &immutable},
		{"persistent", TT_PARAM_CHOICE, .value = &persistent},
	};
	struct tt_attribute_change *change;
	struct tt_set_attributes *set;

	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		return;
	}
	set = tt_must_alloc(sizeof(*set));
	set->task.act = act;
	change = &set->change;
	change->set =
		(immutable == true ? TT_IMMUTABLE : 0) | (persistent == false ? TT_TRANSIENT : 0);
	change->clear =
		(immutable == false ? TT_IMMUTABLE : 0) | (persistent == true ? TT_TRANSIENT : 0);
	if (immutable < 0 && persistent < 0) {
		tt_fail(&set->task.error, -EINVAL,
			"immutable and persistent are both missing. Give one");
	} else {
		to_pages(disk, "lba", lba, count, &change->page, &change->count, &set->task.error);
	}
	tt_rpc_run(request, disk, &g_tt_set_attributes, &set->task, NULL);
}
SPDK_RPC_REGISTER("tt_range_set_attr", rpc_tt_range_set_attr, SPDK_RPC_RUNTIME)
