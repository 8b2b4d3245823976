/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The real engine on that medium, with no reactor. Its clock is the thread's CPU time, without the
 * medium's own work, plus the time for which there was nothing to do but wait. So other load on the
 * host hardly changes it.
 */

#ifndef BENCH_LARGE_MACHINE_H
#define BENCH_LARGE_MACHINE_H

#include "bench/large/medium.h"
#include "engine/lifecycle.h"

struct tt_machine {
	struct tt_env env;
	struct tt_medium medium;
	struct tt_lifecycle life;
	struct tt_history *history;
	struct tt_volume *volume;
	struct tt_port port;

	/* In microseconds, and in nanoseconds. */
	uint64_t now;
	uint64_t fine_now;
	/* The thread's CPU time when the clock last moved. */
	uint64_t cpu_seen;

	/* The caller may zero these. */
	struct tt_poll_times {
		uint64_t count;
		uint64_t over_1_ms;
		uint64_t longest_ns;
	} polls;
	/* In bytes, over what the process had without a store. */
	uint64_t most_heap;
	uint64_t bare_heap;

	/* As of the last sweep: the medium's count of slots written, and the journal's head. */
	uint64_t swept_slots;
	uint64_t swept_position;
};

void tt_machine_create(struct tt_machine *machine, const char *folder, uint64_t base_size,
		       uint64_t volume_size, uint64_t memory_mib);
/* No guest's request may be in flight. Returns how long the load after the kill took. */
uint64_t tt_machine_restart(struct tt_machine *machine);

/* Polls the engine once. */
void tt_machine_step(struct tt_machine *machine);
/* Until the index needs no edit, and no checkpoint is being written. */
void tt_machine_settle(struct tt_machine *machine);
/* Evicts all that can be. */
void tt_machine_empty_cache(struct tt_machine *machine);
/* Runs it on the volume, and returns how long it took. */
uint64_t tt_machine_run(struct tt_machine *machine, const struct tt_task_type *type,
			struct tt_task *task);

#endif
