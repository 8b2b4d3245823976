/* SPDX-License-Identifier: BSD-3-Clause */

#include "ops/audit_log.h"

#include "ops/tasks.h"

/* Three checkpoints hold it, and the cut of one copies it in a single poll. */
#define STORE_SHARE 256U
#define MEMORY_SHARE 32U
#define MAX_ROOM (16 * TT_MIB)
/* Of the room. */
#define RESERVES_SHARE 4U
#define GUESTS_SHARE 8U
#define MAX_DROPS 64U
#define MAX_COPIED TT_MIB

static const struct tt_history *
history_of(const struct tt_audit_log *log)
{
	return SPDK_CONTAINEROF(log, struct tt_tasks, audit_log)->history;
}

static uint64_t
room(const struct tt_history *history)
{
	return spdk_min(spdk_min(tt_geometry_size(&history->store.super.geometry) / STORE_SHARE,
				 history->memory.limit / MEMORY_SHARE),
			MAX_ROOM);
}

struct tt_decoder
tt_audit_log_records(const struct tt_audit_log *log)
{
	return log->count > 0 ? tt_decoder(log->buffer + log->start, log->end - log->start) :
				tt_decoder("", 0);
}

static size_t
put_record(struct tt_encoder *out, const struct tt_audit_entry *entry)
{
	uint8_t *header = tt_record_begin(out);

	tt_audit_entry_encode(entry, out);
	tt_record_end(out, header, TT_RECORD_AUDIT);
	return out->next - header;
}

static size_t
record_size(const struct tt_audit_entry *entry)
{
	uint8_t record[TT_AUDIT_RECORD_BYTES];
	struct tt_encoder out = tt_encoder(record, sizeof(record));

	return put_record(&out, entry);
}

static void
set_unlisted(struct tt_audit_log *log, const struct tt_audit_entry *entry)
{
	struct tt_audit_entry *last = &log->unlisted[entry->act.kind];

	log->unlisted_bytes += record_size(entry) - (last->count > 0 ? record_size(last) : 0);
	*last = *entry;
}

static void
count_entry(struct tt_audit_log *log, const struct tt_audit_entry *entry, size_t size, int sign)
{
	log->count += sign;
	if (entry->place == TT_AUDIT_RESERVED) {
		log->reserved_bytes[entry->act.kind] += sign * (ssize_t)size;
	}
	if (g_tt_audit_kinds[entry->act.kind].by_guest) {
		log->guest_bytes += sign * (ssize_t)size;
	}
}

static void
drop_to(struct tt_audit_log *log, uint64_t id)
{
	while (id > 0 && log->count > 0) {
		struct tt_decoder in = tt_audit_log_records(log);
		struct tt_audit_entry entry;
		size_t size;

		if (tt_audit_entry_next(&in, &entry) > id) {
			return;
		}
		size = in.next - (log->buffer + log->start);
		count_entry(log, &entry, size, -1);
		log->start += size;
	}
}

static void
append(struct tt_audit_log *log, const struct tt_audit_entry *entry)
{
	size_t used = log->end - log->start, size;
	struct tt_encoder out;

	if (log->size - log->end < TT_AUDIT_RECORD_BYTES) {
		uint8_t *old = log->buffer;

		log->size = used + used / 4 + 4 * TT_AUDIT_RECORD_BYTES;
		log->buffer = tt_must_alloc(log->size);
		if (used > 0) {
			memcpy(log->buffer, old + log->start, used);
		}
		free(old);
		log->start = 0;
		log->end = used;
	}
	out = tt_encoder(log->buffer + log->end, log->size - log->end);
	size = put_record(&out, entry);
	log->end += size;
	count_entry(log, entry, size, 1);
	tt_audit_entry_hash(entry, log->last_hash);
}

/* A broken chain does not refuse the load: whoever reads the log sees the break. */
bool
tt_audit_log_apply(struct tt_audit_log *log, struct tt_decoder *in)
{
	const struct tt_history *history = history_of(log);
	struct tt_audit_entry entry;

	if (!tt_audit_entry_decode(&entry, in)) {
		return false;
	}
	if (entry.place == TT_AUDIT_UNCHAINED) {
		entry.place = TT_AUDIT_SHARED;
		entry.time = history->time;
		entry.kept_until = history->time + TT_AUDIT_LEAST_KEPT;
		memcpy(entry.previous, log->last_hash, TT_HASH_SIZE);
	}
	drop_to(log, entry.drops_to);
	log->last_id = spdk_max(log->last_id, entry.id);
	log->last_time[entry.act.kind] = spdk_max(log->last_time[entry.act.kind], entry.time);
	entry.drops_to = 0;
	if (entry.place == TT_AUDIT_UNLISTED) {
		set_unlisted(log, &entry);
	} else {
		append(log, &entry);
	}
	return true;
}

void
tt_audit_log_save(const struct tt_audit_log *log, struct tt_encoder *out)
{
	if (log->count > 0) {
		tt_put_bytes(out, log->buffer + log->start, log->end - log->start);
	}
	for (size_t kind = 0; kind < TT_AUDIT_KINDS; kind++) {
		if (log->unlisted[kind].count > 0) {
			put_record(out, &log->unlisted[kind]);
		}
	}
}

uint64_t
tt_audit_log_saved_bytes(const struct tt_audit_log *log)
{
	return spdk_max(log->end - log->start, room(history_of(log))) + log->unlisted_bytes;
}

void
tt_audit_log_fini(struct tt_audit_log *log)
{
	free(log->buffer);
}

static bool
may_go(const struct tt_tasks *tasks, const struct tt_audit_entry *entry)
{
	const struct tt_space *space = tasks->space;
	uint64_t now = tasks->history->now, age = tt_sub_or_zero(now, entry->time);
	uint64_t lock_length = tt_sub_or_zero(space->protection.locked_until,
					      tasks->audit_log.last_time[TT_AUDIT_LOCK]);

	return now >= entry->kept_until && space->protection.hold_count == 0 &&
	       (!tt_is_locked(space) || age >= spdk_max(lock_length, TT_AUDIT_KEPT_UNDER_LOCK)) &&
	       age >= tt_longest_floor(space);
}

/* Whether the entry fits outside the reserves, if need be by dropping those whose time is up. */
static bool
find_shared_room(const struct tt_tasks *tasks, struct tt_audit_entry *entry, size_t size)
{
	const struct tt_audit_log *log = &tasks->audit_log;
	struct tt_decoder in = tt_audit_log_records(log);
	uint64_t all = room(tasks->history), guest_bytes = log->guest_bytes;
	bool by_guest = g_tt_audit_kinds[entry->act.kind].by_guest;

	for (uint32_t drops = 0; tt_decoder_left(&in) + size > all - all / RESERVES_SHARE ||
				 (by_guest && guest_bytes + size > all / GUESTS_SHARE);
	     drops++) {
		const uint8_t *record = in.next;
		struct tt_audit_entry oldest;

		/* The last one stays, since a load takes the chain's end from it. */
		if (drops == MAX_DROPS || drops + 1 >= log->count) {
			return false;
		}
		tt_audit_entry_next(&in, &oldest);
		if (!may_go(tasks, &oldest)) {
			return false;
		}
		entry->drops_to = oldest.id;
		guest_bytes -= g_tt_audit_kinds[oldest.act.kind].by_guest ? in.next - record : 0;
	}
	return true;
}

static enum tt_audit_place
find_room(const struct tt_tasks *tasks, struct tt_audit_entry *entry)
{
	const struct tt_audit_log *log = &tasks->audit_log;
	enum tt_audit_kind kind = entry->act.kind;
	uint64_t reserve = room(tasks->history) / RESERVES_SHARE / TT_AUDIT_KINDS;
	size_t size = record_size(entry);

	if (find_shared_room(tasks, entry, size)) {
		return TT_AUDIT_SHARED;
	}
	if (entry->time < log->last_time[kind] + TT_AUDIT_QUIET_TIME) {
		reserve /= 2;
	}
	return log->reserved_bytes[kind] + size <= reserve ? TT_AUDIT_RESERVED : TT_AUDIT_UNLISTED;
}

static struct tt_audit_entry
new_entry(const struct tt_task *task)
{
	const struct tt_history *history = task->history;
	const struct tt_space *space = task->tasks->space;
	const struct tt_audit_log *log = &task->tasks->audit_log;
	const struct tt_audit_entry *unlisted = &log->unlisted[task->act.kind];
	struct tt_audit_entry entry = {
		.id = log->last_id + 1,
		.seq = history->seq,
		.wall = tt_clock_wall(&history->clock, history->now),
		.act = task->act,
		.time = history->now,
		.kept_until = spdk_max(
			history->now + spdk_max(tt_longest_floor(space), TT_AUDIT_LEAST_KEPT),
			space->protection.locked_until),
		.count = unlisted->count + 1,
	};

	entry.first_wall = unlisted->count > 0 ? unlisted->first_wall : entry.wall;
	memcpy(entry.previous, log->last_hash, TT_HASH_SIZE);
	return entry;
}

static void
tell_target(struct tt_task *task, const char *why)
{
	struct tt_env *env = task->history->store.env;
	char line[TT_MESSAGE_SIZE];

	tt_act_describe(line, &task->act);
	if (task->by_guest) {
		tt_log_sparingly(env, &task->tasks->audit_log.guests_log_limit,
				 "not in the audit log, %s: %s", why, line);
	} else {
		tt_log(env, SPDK_LOG_WARN, "not in the audit log, %s: %s", why, line);
	}
}

static void
logged(struct tt_commit *commit, int status)
{
	SPDK_CONTAINEROF(commit, struct tt_audit_log, commit)->in_flight = false;
}

static bool
log_entry(struct tt_task *task)
{
	struct tt_audit_log *log = &task->tasks->audit_log;
	struct tt_audit_entry entry = new_entry(task);
	uint8_t body[TT_AUDIT_RECORD_BYTES];
	struct tt_encoder out = tt_encoder(body, sizeof(body));

	if (task->history->store.failed) {
		/* No record can say so, and no checkpoint will: the next load starts without it. */
		entry.place = TT_AUDIT_UNLISTED;
		set_unlisted(log, &entry);
		log->last_id = entry.id;
		tell_target(task, "as the store is read-only");
		return true;
	}
	entry.place = find_room(task->tasks, &entry);
	tt_audit_entry_encode(&entry, &out);
	log->commit = (struct tt_commit){
		.type = TT_RECORD_AUDIT, .spares_reserves = task->by_guest, .done = logged};
	tt_commit_set_body(&log->commit, body, &out);
	log->in_flight = tt_record_try_append(task->history, &log->commit);
	if (log->in_flight && entry.place == TT_AUDIT_UNLISTED) {
		tell_target(task, "which is full");
	}
	return log->in_flight;
}

/*
 * A tool's command line says what it looks at, so all its views, servers and reads are one run.
 * Otherwise the details tell runs apart, but for those of queries, which a monitor changes at each
 * call.
 */
static uint64_t
run_key(struct tt_act act, enum tt_audit_kind kind)
{
	act.kind = (kind == TT_AUDIT_VIEW || kind == TT_AUDIT_NBD) && act.tool[0] != '\0' ?
			   TT_AUDIT_READ :
			   kind;
	if (act.tool[0] != '\0' || kind == TT_AUDIT_QUERY) {
		act.details[0] = '\0';
	}
	return tt_act_key(&act);
}

static bool
has_entry(const struct tt_task *task, uint64_t key)
{
	const struct tt_audit_run *run = &task->tasks->audit_log.runs[key % TT_AUDIT_RUNS];

	return run->key == key && task->history->now < run->until;
}

static bool
log_run(struct tt_task *task)
{
	const struct tt_act *act = &task->act;
	uint64_t key = run_key(*act, act->kind);

	/* A query shows less than a read. */
	if (has_entry(task, key) || (act->kind == TT_AUDIT_QUERY && act->tool[0] != '\0' &&
				     has_entry(task, run_key(*act, TT_AUDIT_READ)))) {
		task->audit_stage = TT_AUDIT_NEEDLESS;
		return true;
	}
	if (!log_entry(task)) {
		return false;
	}
	task->tasks->audit_log.runs[key % TT_AUDIT_RUNS] =
		(struct tt_audit_run){key, task->history->now + TT_AUDIT_RUN_TIME};
	task->audit_stage = TT_AUDIT_LOGGED;
	return true;
}

bool
tt_audit_act(struct tt_task *task)
{
	struct tt_act *act = &task->act;

	if (!act->is_audited || task->audit_stage != TT_AUDIT_UNLOGGED) {
		return true;
	}
	/* An entry follows from the one before, so that must have been applied. */
	if (task->tasks->audit_log.in_flight) {
		return false;
	}
	if (act->name[0] == '\0') {
		memcpy(act->name, task->volume->name, sizeof(act->name));
	}
	if (g_tt_audit_kinds[act->kind].comes_in_runs) {
		return log_run(task);
	}
	/* In a store that has failed, a change is about to be refused. */
	if ((task->history->store.failed && task->type != &g_tt_audit) || log_entry(task)) {
		task->audit_stage = TT_AUDIT_LOGGED;
	}
	return task->audit_stage == TT_AUDIT_LOGGED;
}

bool
tt_audit(struct tt_task *task, enum tt_audit_kind kind, const char *format, ...)
{
	char text[TT_AUDIT_TEXT_SIZE + 1];
	size_t length;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	/* Half a UTF-8 character would make a JSON reply invalid. */
	length = strnlen(text, TT_AUDIT_TEXT_SIZE - 1);
	while (length > 0 && ((uint8_t)text[length] & 0xc0) == 0x80) {
		length--;
	}
	text[length] = '\0';
	memcpy(task->act.details, text, length + 1);
	task->act.is_audited = true;
	task->act.kind = kind;
	return tt_audit_act(task);
}

static int
log_act(void *task)
{
	return tt_audit_act(task) ? 0 : -EINPROGRESS;
}

const struct tt_task_type g_tt_audit = {.steps = TT_STEPS(TT_STEP(log_act))};

static int
copy_log(struct tt_task *task)
{
	struct tt_get_audit_log *request = SPDK_CONTAINEROF(task, struct tt_get_audit_log, task);
	const struct tt_audit_log *log = &task->tasks->audit_log;
	struct tt_decoder in = tt_audit_log_records(log);
	const uint8_t *first = in.next;

	while (tt_decoder_left(&in) > 0 && request->count < request->limit &&
	       request->size < MAX_COPIED) {
		if (tt_audit_entry_next(&in, NULL) <= request->after_id && request->count == 0) {
			first = in.next;
		} else {
			request->count++;
			request->size = in.next - first;
		}
	}
	request->has_more = tt_decoder_left(&in) > 0;
	request->records = tt_must_alloc(request->size + 1);
	memcpy(request->records, first, request->size);
	memcpy(request->unlisted, log->unlisted, sizeof(request->unlisted));
	request->used_bytes = log->end - log->start;
	request->limit_bytes = room(task->history);
	return 0;
}

const struct tt_task_type g_tt_get_audit_log = {.at_once = copy_log};
