/* SPDX-License-Identifier: BSD-3-Clause */

/* tt_timeline: the signals behind the alerts. */

#include "params.h"
#include "reply.h"

#include "guard/timeline.h"

struct timeline_call {
	struct tt_timeline timeline;
	struct tt_rpc_list list;
	char cursor[TT_TEXT_SIZE];
};

static void
free_timeline(struct timeline_call *call)
{
	free(call->timeline.steps);
	free(call);
}

static void
write_step(struct tt_rpc_list *list, uint32_t index)
{
	const struct tt_timeline_step *step =
		&SPDK_CONTAINEROF(list, struct timeline_call, list)->timeline.steps[index];
	struct spdk_json_write_ctx *w = list->w;
	char time[TT_TIME_TEXT_SIZE];

	spdk_json_write_named_string(w, "time", tt_format_time(time, step->wall));
	if (step->has_seq) {
		spdk_json_write_named_uint64(w, "seq", step->seq);
	}
	spdk_json_write_named_uint64(w, "changed_bytes", step->changed);
	spdk_json_write_named_uint64(w, "read_bytes", step->activity.read);
	spdk_json_write_named_uint64(w, "written_bytes", step->activity.written);
	spdk_json_write_named_uint64(w, "overwritten_bytes", step->activity.overwritten);
	spdk_json_write_named_uint64(w, "read_then_overwritten_bytes", step->activity.rewritten);
	spdk_json_write_named_uint64(w, "trimmed_bytes", step->activity.trimmed);
	spdk_json_write_named_uint64(w, "sampled_bytes", step->activity.sampled);
	spdk_json_write_named_uint64(w, "random_bytes", step->activity.random);
}

static void
finish_timeline(struct tt_rpc_list *list)
{
	struct timeline_call *call = SPDK_CONTAINEROF(list, struct timeline_call, list);
	const struct tt_timeline *timeline = &call->timeline;

	spdk_json_write_named_uint64(list->w, "step_sec", timeline->step_sec);
	spdk_json_write_named_bool(list->w, "always_random", timeline->always_random);
	if (timeline->next < timeline->end) {
		spdk_json_write_named_string_fmt(list->w, "next_cursor",
						 "%" PRIx64 ".%" PRIx64 ".%" PRIx64, timeline->next,
						 timeline->end, timeline->step_sec);
	}
	free_timeline(call);
}

static void
timeline_made(struct tt_task *task, void *arg)
{
	struct timeline_call *call = arg;

	if (task->error.code == -EDOM) {
		tt_rpc_bad_cursor(call->cursor, &task->error);
	}
	if (task->error.code != 0) {
		tt_rpc_send_error(call->list.request, &task->error);
		free_timeline(call);
		return;
	}
	call->list.count = call->timeline.count;
	tt_rpc_send_list(&call->list);
}

static void
rpc_tt_timeline(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct timeline_call *call = tt_must_alloc(sizeof(*call));
	struct tt_timeline *timeline = &call->timeline;
	uint64_t *fields[] = {&timeline->next, &timeline->end, &timeline->step_sec};
	char *cursor = call->cursor;
	struct tt_disk *disk = NULL;
	const struct tt_param specs[] = {
		{"name", TT_PARAM_VOLUME, &disk, .required = true},
		{"since", TT_PARAM_POINT, .value = &timeline->since},
		{"until", TT_PARAM_POINT, .value = &timeline->until},
		{"step_sec", TT_PARAM_U64, &timeline->step_sec, .least = 1, .most = TT_CENTURY_SEC},
		{"cursor", TT_PARAM_TEXT, .value = cursor},
		{"limit", TT_PARAM_U32, &timeline->limit, .least = 1, .most = TT_RPC_MAX_LIMIT},
	};

	timeline->limit = TT_RPC_DEFAULT_LIMIT;
	if (!tt_rpc_decode(request, params, specs, SPDK_COUNTOF(specs))) {
		free(call);
		return;
	}
	call->list =
		(struct tt_rpc_list){request, .write_entry = write_step, .finish = finish_timeline};
	if (cursor[0] != '\0' && (!tt_rpc_parse_cursor(cursor, fields, SPDK_COUNTOF(fields)) ||
				  timeline->step_sec - 1 >= TT_CENTURY_SEC || timeline->end == 0)) {
		tt_rpc_bad_cursor(cursor, &timeline->task.error);
		timeline_made(&timeline->task, call);
		return;
	}
	timeline->steps = tt_must_alloc(timeline->limit * sizeof(*timeline->steps));
	tt_call(disk->device, disk->volume.id, &g_tt_timeline, &timeline->task, timeline_made,
		call);
}
SPDK_RPC_REGISTER("tt_timeline", rpc_tt_timeline, SPDK_RPC_RUNTIME)
