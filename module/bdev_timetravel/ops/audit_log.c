/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/audit_log.h"

#include "ops/tasks.h"

static void
encode(struct tt_encoder *out, const struct tt_audit_entry *entry)
{
	tt_put(out, entry->id, 8);
	tt_put(out, entry->seq, 6);
	tt_put(out, entry->wall, 8);
	tt_put(out, entry->kind, 1);
	tt_put_string(out, entry->volume);
	tt_put_string(out, entry->text);
}

static void
make_room(struct tt_audit_log *log, enum tt_audit_kind kind)
{
	uint32_t guests = 0, victim = 0;

	for (uint32_t i = log->count; kind == TT_AUDIT_GUEST_ROLLBACK && i-- > 0;) {
		if (log->entries[i].kind == TT_AUDIT_GUEST_ROLLBACK &&
		    ++guests == TT_GUEST_AUDIT_ENTRIES) {
			victim = i;
		}
	}
	if (guests >= TT_GUEST_AUDIT_ENTRIES || log->count == TT_AUDIT_ENTRIES) {
		memmove(&log->entries[victim], &log->entries[victim + 1],
			(--log->count - victim) * sizeof(*log->entries));
	}
}

bool
tt_audit_log_apply(struct tt_audit_log *log, struct tt_decoder *in)
{
	struct tt_audit_entry entry = {.id = tt_get(in, 8)};
	uint64_t kind;

	entry.seq = tt_get(in, 6);
	entry.wall = (int64_t)tt_get(in, 8);
	kind = tt_get(in, 1);
	tt_get_string(in, entry.volume, sizeof(entry.volume));
	tt_get_string(in, entry.text, sizeof(entry.text));
	if (kind >= TT_AUDIT_KINDS || !tt_is_wall_time(entry.wall)) {
		return false;
	}
	entry.kind = kind;
	make_room(log, entry.kind);
	log->entries[log->count++] = entry;
	return true;
}

void
tt_audit_log_save(const struct tt_audit_log *log, struct tt_encoder *out)
{
	for (uint32_t i = 0; i < log->count; i++) {
		uint8_t *header = tt_record_begin(out);

		encode(out, &log->entries[i]);
		tt_record_end(out, header, TT_RECORD_AUDIT);
	}
}

static void
logged(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_audit_log, commit)->in_flight = false;
}

bool
tt_audit(struct tt_task *task, enum tt_audit_kind kind, const char *format, ...)
{
	struct tt_history *history = task->history;
	struct tt_audit_log *log = &task->tasks->audit_log;
	struct tt_audit_entry entry = {
		.id = log->count == 0 ? 1 : log->entries[log->count - 1].id + 1,
		.seq = history->seq,
		.wall = tt_clock_wall(&history->clock, history->now),
		.kind = kind,
	};
	uint8_t body[TT_AUDIT_RECORD_BYTES];
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	va_list args;

	/* In a store that has failed, the act is about to be refused. */
	if (task->audited || history->store.failed) {
		return true;
	}
	if (log->in_flight) {
		return false;
	}
	memcpy(entry.volume, task->volume->name, sizeof(entry.volume));
	va_start(args, format);
	vsnprintf(entry.text, sizeof(entry.text), format, args);
	va_end(args);
	encode(&out, &entry);
	log->commit = (struct tt_commit){.type = TT_RECORD_AUDIT, .done = logged};
	tt_commit_set_body(&log->commit, body, &out);
	task->audited = log->in_flight = tt_record_try_append(history, &log->commit);
	return task->audited;
}

static int
copy_log(struct tt_task *task)
{
	struct tt_get_audit_log *request = SPDK_CONTAINEROF(task, struct tt_get_audit_log, task);
	const struct tt_audit_log *log = &task->tasks->audit_log;

	request->count = log->count;
	memcpy(request->entries, log->entries, log->count * sizeof(*log->entries));
	return 0;
}

const struct tt_task_type g_tt_get_audit_log = {.at_once = copy_log};
