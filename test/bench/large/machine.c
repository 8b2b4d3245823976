/* SPDX-License-Identifier: BSD-3-Clause */

#include "bench/large/machine.h"

#include <malloc.h>

/* As in the target. */
#define SLICE 512U
#define IDLE_TIME TT_MSEC
#define POLLS_PER_HEAP_SAMPLE 1024U
#define SLOTS_PER_SWEEP 65536U
/* No wait for the engine is this long unless it is stuck. */
#define PATIENCE (3600 * TT_SEC)

static struct tt_machine *
machine_of(struct tt_env *env)
{
	return SPDK_CONTAINEROF(env, struct tt_machine, env);
}

static uint64_t
monotonic_clock(struct tt_env *env)
{
	return machine_of(env)->now;
}

static int64_t
wall_clock(struct tt_env *env)
{
	return (int64_t)machine_of(env)->now;
}

static void
log_message(struct tt_env *env, enum spdk_log_level level, const char *message)
{
	if (level == SPDK_LOG_ERROR) {
		tt_give_up("the store logged an error: %s", message);
	}
}

/* Shared memory, like the target's, which comes from SPDK's pool and is no part of the heap. */
static void *
alloc_buffer(struct tt_env *env, size_t size)
{
	size_t *start = mmap(NULL, TT_LARGE_PAGE + size, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (start == MAP_FAILED) {
		return NULL;
	}
	*start = TT_LARGE_PAGE + size;
	return (uint8_t *)start + TT_LARGE_PAGE;
}

static void
free_buffer(struct tt_env *env, void *buffer)
{
	if (buffer != NULL) {
		size_t *start = (size_t *)((uint8_t *)buffer - TT_LARGE_PAGE);

		munmap(start, *start);
	}
}

static uint64_t
cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* What the kernel counts, so with the allocator's waste. */
static uint64_t
anonymous_bytes(void)
{
	static const char label[] = "RssAnon:";
	char status[4096] = "";
	int file = open("/proc/self/status", O_RDONLY);
	const char *line =
		read(file, status, sizeof(status) - 1) > 0 ? strstr(status, label) : NULL;

	close(file);
	if (line == NULL) {
		tt_give_up("/proc/self/status has no RssAnon");
	}
	return strtoull(line + strlen(label), NULL, 10) * TT_KIB;
}

static bool
is_needed(void *arg, uint64_t page)
{
	const struct tt_store *store = arg;
	const struct tt_geometry *geometry = &store->super.geometry;
	uint64_t ring = tt_ring_blocks(geometry), oldest = store->checkpoint.oldest_position;
	uint64_t block = page - geometry->journal_offset / TT_BLOCK_SIZE;

	if (block < ring) {
		return (block + ring - oldest % ring) % ring < store->journal.head - oldest;
	}
	return page * TT_LARGE_PAGE < (uint64_t)geometry->first_segment * geometry->segment_size ||
	       tt_bit(store->bitmaps.needed, page);
}

/* A load reads the pages of the frames past the mark, needed or not. So a sweep waits for a mark.
 */
static void
sweep(struct tt_machine *machine)
{
	struct tt_store *store = &machine->history->store;

	if (machine->medium.slots_written - machine->swept_slots >= SLOTS_PER_SWEEP &&
	    store->journal.durable_mark >= machine->swept_position) {
		tt_medium_sweep(&machine->medium, is_needed, store);
		machine->swept_slots = machine->medium.slots_written;
		machine->swept_position = store->journal.head;
	}
}

/* Ends a poll that began at that CPU time. */
static void
pass_time(struct tt_machine *machine, uint64_t began, bool is_busy)
{
	struct tt_poll_times *polls = &machine->polls;
	uint64_t ended = cpu_time();

	polls->longest_ns = spdk_max(polls->longest_ns, ended - began);
	polls->over_1_ms += ended - began > 1000 * TT_MSEC;
	machine->fine_now += ended - machine->cpu_seen;
	if (!is_busy) {
		uint64_t next =
			spdk_min(tt_medium_next(&machine->medium), machine->now + IDLE_TIME);

		machine->fine_now = spdk_max(machine->fine_now, next * 1000);
	}
	machine->now = machine->fine_now / 1000;
	tt_medium_transfer(&machine->medium);
	if (polls->count++ % POLLS_PER_HEAP_SAMPLE == 0) {
		machine->most_heap = spdk_max(
			machine->most_heap, tt_sub_or_zero(anonymous_bytes(), machine->bare_heap));
	}
	if (machine->history != NULL) {
		sweep(machine);
	}
	machine->cpu_seen = cpu_time();
}

void
tt_machine_step(struct tt_machine *machine)
{
	bool is_busy = tt_medium_complete(&machine->medium);
	uint64_t began = cpu_time();

	is_busy |= tt_engine_poll(machine->life.engine);
	pass_time(machine, began, is_busy);
}

/* A load does not say whether it has work, so it is polled without rest, as the target does. */
static void
open_store(struct tt_machine *machine)
{
	int rc = -EINPROGRESS;

	while (rc == -EINPROGRESS) {
		uint64_t began;

		tt_medium_complete(&machine->medium);
		began = cpu_time();
		rc = tt_lifecycle_open(&machine->life);
		pass_time(machine, began, true);
	}
	if (rc != 0) {
		tt_give_up("the store did not open: %s", machine->life.error.message);
	}
	machine->history = &machine->life.engine->history;
	machine->volume = TAILQ_FIRST(&machine->history->volumes);
	if (tt_port_init(&machine->port, &machine->life.engine->io, &machine->medium.media,
			 tt_port_pass_here) != 0) {
		tt_give_up("out of memory");
	}
}

void
tt_machine_create(struct tt_machine *machine, const char *folder, uint64_t base_size,
		  uint64_t volume_size, uint64_t memory_mib)
{
	struct tt_blueprint blueprint = {
		.uuid.u.raw = {1},
		.volume = {.name = "tt0",
			   .uuid.u.raw = {2},
			   .block_size = TT_LARGE_PAGE,
			   .size = volume_size},
	};
	struct tt_error error;

	machine->env = (struct tt_env){.media = &machine->medium.media,
				       .monotonic_clock = monotonic_clock,
				       .wall_clock = wall_clock,
				       .alloc_buffer = alloc_buffer,
				       .free_buffer = free_buffer,
				       .log = log_message,
				       .host = "bench",
				       .host_memory = UINT64_MAX,
				       .slice = SLICE,
				       .salt = 1};
	if (tt_geometry_plan(&blueprint.geometry, base_size, TT_LARGE_PAGE, TT_DEFAULT_CHANNELS,
			     &error) != 0) {
		tt_give_up("cannot make a store on the base: %s", error.message);
	}
	blueprint.policy = tt_policy_default(&blueprint.geometry, UINT64_MAX, 0);
	blueprint.policy.values[TT_MAX_MEMORY_MIB] = memory_mib;
	/* The payloads are nearly the same, and would pack to nothing. */
	blueprint.policy.values[TT_DELTA] = false;
	tt_medium_init(&machine->medium, folder, base_size, &machine->now);
	machine->bare_heap = anonymous_bytes();
	machine->cpu_seen = cpu_time();
	tt_lifecycle_create(&machine->life, &machine->env, &blueprint);
	open_store(machine);
}

uint64_t
tt_machine_restart(struct tt_machine *machine)
{
	uint64_t killed = machine->now;
	struct tt_label label;
	struct tt_error error;
	int rc;

	tt_medium_drop_requests(&machine->medium);
	tt_port_fini(&machine->port);
	tt_lifecycle_abandon(&machine->life);
	machine->history = NULL;
	/* A new process would have to fault its memory in. */
	malloc_trim(0);
	machine->cpu_seen = cpu_time();

	tt_label_start(&label, &machine->env, TT_LABEL_PROBE);
	while ((rc = tt_label_poll(&label, &error)) == -EINPROGRESS) {
		pass_time(machine, cpu_time(), false);
		tt_medium_complete(&machine->medium);
	}
	if (rc != 0) {
		tt_give_up("the label cannot be read: %s", error.message);
	}
	tt_lifecycle_load(&machine->life, &machine->env, &label.super, TT_LOAD_WRITABLE);
	open_store(machine);
	machine->swept_position = machine->history->store.journal.head;
	return machine->now - killed;
}

void
tt_machine_settle(struct tt_machine *machine)
{
	const struct tt_engine *engine = machine->life.engine;
	uint64_t began = machine->now, busy = began;

	while (machine->now - busy < TT_SEC) {
		tt_machine_step(machine);
		if (engine->space.scheduler.has_work ||
		    engine->history.store.checkpoint.stage != TT_CHECKPOINT_IDLE) {
			busy = machine->now;
		}
		if (machine->now - began > PATIENCE) {
			tt_give_up("the store's background work does not end");
		}
	}
}

void
tt_machine_empty_cache(struct tt_machine *machine)
{
	struct tt_history *history = machine->history;

	/* What is being read, or was used in the last two polls, cannot be evicted yet. */
	do {
		tt_machine_step(machine);
		while (tt_cache_evict(&history->cache) || tt_live_evict(history)) {
		}
	} while (history->cache.bytes > 0 || !TAILQ_EMPTY(&history->live_chunks));
	machine->cpu_seen = cpu_time();
}

static void
task_done(struct tt_task *task)
{
	task->caller = NULL;
}

uint64_t
tt_machine_run(struct tt_machine *machine, const struct tt_task_type *type, struct tt_task *task)
{
	uint64_t began = machine->now;

	task->volume = machine->volume;
	task->done = task_done;
	task->caller = machine;
	tt_engine_submit(machine->life.engine, type, task);
	while (task->caller != NULL) {
		tt_machine_step(machine);
		if (machine->now - began > PATIENCE) {
			tt_give_up("a task does not end");
		}
	}
	if (task->error.code != 0) {
		tt_give_up("a task failed: %s", task->error.message);
	}
	return machine->now - began;
}
