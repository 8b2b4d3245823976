/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/threads.h"

#include "util/env.h"

#include "spdk/env.h"

/* Or one for each reactor, if that is more. */
#define MAX_THREADS 8U

struct store_thread {
	struct spdk_thread *thread;
	uint32_t core;
	uint32_t stores;
	spdk_msg_fn exited;
	void *exited_arg;
	TAILQ_ENTRY(store_thread) link;
};

static TAILQ_HEAD(, store_thread) g_threads = TAILQ_HEAD_INITIALIZER(g_threads);

static uint32_t
stores_on(uint32_t core)
{
	const struct store_thread *entry;
	uint32_t stores = 0;

	TAILQ_FOREACH(entry, &g_threads, link) {
		stores += entry->core == core ? entry->stores : 0;
	}
	return stores;
}

static uint32_t
least_used_core(void)
{
	uint32_t best = spdk_env_get_first_core(), core;

	SPDK_ENV_FOREACH_CORE(core) {
		best = stores_on(core) < stores_on(best) ? core : best;
	}
	return best;
}

static struct spdk_thread *
create_thread(uint32_t core)
{
	static uint32_t created;
	struct store_thread *entry;
	struct spdk_cpuset cores = {0};
	struct spdk_thread *thread;
	char name[32];

	snprintf(name, sizeof(name), "timetravel_store_%u", created++);
	spdk_cpuset_set_cpu(&cores, core, true);
	thread = spdk_thread_create(name, &cores);
	if (thread != NULL) {
		entry = tt_must_alloc(sizeof(*entry));
		*entry = (struct store_thread){.thread = thread, .core = core, .stores = 1};
		TAILQ_INSERT_TAIL(&g_threads, entry, link);
	}
	return thread;
}

struct spdk_thread *
tt_thread_get(void)
{
	uint32_t core = least_used_core(), count = 0;
	struct store_thread *entry, *best = NULL;

	TAILQ_FOREACH(entry, &g_threads, link) {
		count++;
		if (entry->core == core && (best == NULL || entry->stores < best->stores)) {
			best = entry;
		}
	}
	if (best == NULL || count < MAX_THREADS) {
		return create_thread(core);
	}
	best->stores++;
	return best->thread;
}

static void
exit_thread(void *arg)
{
	struct store_thread *entry = arg;

	spdk_thread_exit(entry->thread);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), entry->exited, entry->exited_arg);
	free(entry);
}

void
tt_thread_put(struct spdk_thread *thread, spdk_msg_fn done, void *arg)
{
	struct store_thread *entry = TAILQ_FIRST(&g_threads);

	while (entry->thread != thread) {
		entry = TAILQ_NEXT(entry, link);
	}
	if (--entry->stores > 0) {
		done(arg);
		return;
	}
	TAILQ_REMOVE(&g_threads, entry, link);
	entry->exited = done;
	entry->exited_arg = arg;
	spdk_thread_send_msg(thread, exit_thread, entry);
}
