/* SPDX-License-Identifier: BSD-3-Clause */

/* Several hosts contend for one simulated disk. */

#include "fixture.h"

#define HOSTS 3U

struct host {
	struct tt_env env;
	struct tt_media base;
	struct tt_lease lease;
	char lock[TT_LOCK_ID_SIZE];
	struct tt_transfer write;
	uint8_t page[PAGE];
	int status;
	uint64_t paused_until;
	/* The time that its monotonic clock has missed. */
	uint64_t slept;
};

static struct host g_hosts[HOSTS], *const g_first = &g_hosts[0], *const g_second = &g_hosts[1];
/* The last to be granted the lease. */
static struct host *g_owner;
static uint64_t g_writes, g_trespasses;

static uint64_t
monotonic_clock(struct tt_env *env)
{
	return g_machine.now - SPDK_CONTAINEROF(env, struct host, env)->slept;
}

static int64_t
wall_clock(struct tt_env *env)
{
	return (int64_t)g_machine.now;
}

static void
submit_watched(struct tt_media *media, struct tt_media_io *io)
{
	if (io->op == TT_MEDIA_WRITE && io->offset < TT_LEASE_OFFSET) {
		g_writes++;
		g_trespasses += SPDK_CONTAINEROF(media, struct host, base) != g_owner;
	}
	g_machine.disk.media.submit(&g_machine.disk.media, io);
}

static void
set_up_hosts(uint64_t seed)
{
	tt_sim_machine_init(&g_machine, seed, TT_LABEL_SIZE);
	g_owner = NULL;
	g_writes = g_trespasses = 0;
	for (uint32_t i = 0; i < HOSTS; i++) {
		struct host *host = &g_hosts[i];

		*host = (struct host){.env = g_machine.env, .base.submit = submit_watched};
		host->env.media = &host->base;
		host->env.monotonic_clock = monotonic_clock;
		host->env.wall_clock = wall_clock;
		snprintf(host->env.host, TT_HOST_SIZE, "host%u", i);
		snprintf(host->lock, TT_LOCK_ID_SIZE, "lock%u", i);
	}
}

static void
tear_down_hosts(void)
{
	CU_ASSERT_EQUAL(g_trespasses, 0);
	tt_sim_machine_fini(&g_machine);
	for (uint32_t i = 0; i < HOSTS; i++) {
		tt_lease_abandon(&g_hosts[i].lease);
	}
}

static bool
is_running(const struct host *host)
{
	return host->lease.env != NULL && g_machine.now >= host->paused_until;
}

static void
step(uint64_t time)
{
	for (struct host *host = g_hosts; host < g_hosts + HOSTS; host++) {
		if (is_running(host)) {
			int before = host->status;

			host->status = tt_lease_poll(&host->lease);
			if (before != 0 && host->status == 0 && host->lease.writable) {
				g_owner = host;
			}
		}
	}
	g_machine.now += time;
	tt_sim_disk_run(&g_machine.disk);
}

static void
run_for(uint64_t time)
{
	for (uint64_t end = g_machine.now + time; g_machine.now < end;) {
		step(TT_MSEC);
	}
}

static void
start(struct host *host, bool writable, bool takeover)
{
	host->status = -EINPROGRESS;
	host->env.salt = tt_random(&g_machine.random);
	tt_lease_start(&host->lease, &host->env,
		       (struct tt_lease_terms){writable, takeover, "", host->lock, host->lock});
}

static int
take(struct host *host, bool writable, bool takeover)
{
	tt_lease_abandon(&host->lease);
	start(host, writable, takeover);
	while (host->status == -EINPROGRESS) {
		step(TT_MSEC);
	}
	return host->status;
}

static void
start_write(struct host *host)
{
	tt_transfer_start(&host->write, host->env.media, TT_MEDIA_WRITE, 0, host->page, PAGE);
}

static int
write_once(struct host *host)
{
	start_write(host);
	while (host->write.busy) {
		step(TT_MSEC);
	}
	return host->write.status;
}

static void
a_living_owner_is_not_taken_over(void)
{
	set_up_hosts(1);
	CU_ASSERT_EQUAL(take(g_first, true, false), 0);
	CU_ASSERT_EQUAL(take(g_second, true, false), -EBUSY);
	ASSERT_MENTIONS(g_second->lease.error.message, "left open by host 'host0'");
	for (int writable = 0; writable < 2; writable++) {
		CU_ASSERT_EQUAL(take(g_second, writable, true), -EBUSY);
		ASSERT_MENTIONS(g_second->lease.error.message, "'host0', whose heartbeat is still");
	}
	run_for(2 * TT_LEASE_WATCH);
	CU_ASSERT_EQUAL(write_once(g_first), 0);
	tear_down_hosts();
}

static void
only_another_hosts_open_store_is_watched(void)
{
	set_up_hosts(1);
	CU_ASSERT_EQUAL(take(g_first, true, false), 0);
	CU_ASSERT_EQUAL(take(g_first, true, false), 0);
	CU_ASSERT_EQUAL(write_once(g_first), 0);
	while (!tt_lease_release(&g_first->lease)) {
		step(TT_MSEC);
	}
	CU_ASSERT_EQUAL(take(g_second, true, false), 0);
	CU_ASSERT(g_machine.now < TT_SEC);

	tt_lease_abandon(&g_second->lease);
	CU_ASSERT_EQUAL(take(g_first, true, true), 0);
	CU_ASSERT(g_machine.now > TT_LEASE_WATCH);
	tear_down_hosts();
}

static void
an_owner_that_lapsed_checks_before_it_writes(void)
{
	for (int is_suspended = 0; is_suspended < 2; is_suspended++) {
		set_up_hosts(1);
		CU_ASSERT_EQUAL(take(g_first, true, false), 0);
		g_machine.now += DAY;
		CU_ASSERT_EQUAL(write_once(g_first), 0);

		g_first->paused_until = UINT64_MAX;
		CU_ASSERT_EQUAL(take(g_second, true, true), 0);
		g_first->slept = is_suspended ? TT_LEASE_WATCH : 0;
		g_first->paused_until = 0;
		CU_ASSERT_EQUAL(write_once(g_first), -EIO);
		ASSERT_MENTIONS(g_first->lease.error.message, "taken over by host 'host1'");
		CU_ASSERT(tt_lease_release(&g_first->lease));
		run_for(2 * TT_LEASE_TERM);
		CU_ASSERT_EQUAL(write_once(g_second), 0);
		tear_down_hosts();
	}
}

static void
writes_fail_while_the_claim_cannot_be_checked(void)
{
	set_up_hosts(1);
	CU_ASSERT_EQUAL(take(g_first, true, false), 0);
	g_machine.disk.faults.read = 1;
	run_for(TT_LEASE_TERM / 2);
	CU_ASSERT_EQUAL(write_once(g_first), 0);
	run_for(TT_LEASE_TERM);
	CU_ASSERT_EQUAL(write_once(g_first), -EIO);
	g_machine.disk.faults.read = 0;
	run_for(TT_SEC);
	CU_ASSERT_EQUAL(write_once(g_first), 0);

	tt_sim_disk_damage(&g_machine.disk, TT_LEASE_OFFSET + 20);
	run_for(2 * TT_LEASE_TERM);
	CU_ASSERT_EQUAL(write_once(g_first), -EIO);
	CU_ASSERT_EQUAL(take(g_first, true, false), 0);
	CU_ASSERT_EQUAL(write_once(g_first), 0);
	tear_down_hosts();
}

/* Returns whether it has just lost the store to another. */
static bool
act_at_random(struct host *host)
{
	struct tt_random *random = &g_machine.random;
	bool is_lost = host->status != 0 && host->lease.granted;

	if (host->lease.env == NULL) {
		if (tt_one_in(random, 20)) {
			start(host, true, true);
		}
		return false;
	}
	if (!is_running(host) || host->write.busy) {
		return false;
	}
	if (tt_one_in(random, 40)) {
		host->paused_until = g_machine.now + tt_random_below(random, 2 * TT_LEASE_WATCH);
	} else if (host->status == -EINPROGRESS) {
		return false;
	} else if (host->status != 0 || host->lease.releasing || tt_one_in(random, 300)) {
		return tt_lease_release(&host->lease) && is_lost;
	} else {
		start_write(host);
	}
	return false;
}

static void
no_host_writes_once_another_has_the_lease(void)
{
	uint64_t losses = 0, writes = 0;

	for (uint64_t seed = 1; seed <= 20; seed++) {
		set_up_hosts(seed);
		g_machine.disk.timing.jitter = seed % 2 == 0 ? 300 * TT_MSEC : 0;
		g_machine.disk.faults.read = g_machine.disk.faults.write = seed % 3 == 0 ? 4 : 0;
		for (uint32_t i = 0; i < 30000; i++) {
			step(tt_random_below(&g_machine.random, 200 * TT_MSEC));
			losses += act_at_random(&g_hosts[i % HOSTS]);
		}
		writes += g_writes;
		tear_down_hosts();
	}
	CU_ASSERT(losses > 100 && writes > 10000);
}

static void
on_one_host_only_the_same_lock_proves_the_owner_gone(void)
{
	uint64_t started;

	set_up_hosts(1);
	memcpy(g_second->env.host, g_first->env.host, TT_HOST_SIZE);
	CU_ASSERT_EQUAL(take(g_first, true, false), 0);
	CU_ASSERT_EQUAL(take(g_second, true, false), -EBUSY);
	CU_ASSERT_EQUAL(take(g_second, false, false), -EBUSY);
	CU_ASSERT_EQUAL(write_once(g_first), 0);

	g_first->paused_until = UINT64_MAX;
	run_for(TT_SEC);
	started = g_machine.now;
	CU_ASSERT_EQUAL(take(g_second, true, false), 0);
	CU_ASSERT(g_machine.now - started >= TT_LEASE_WATCH);

	started = g_machine.now;
	CU_ASSERT_EQUAL(take(g_second, true, false), 0);
	CU_ASSERT(g_machine.now - started < TT_SEC);
	tear_down_hosts();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_living_owner_is_not_taken_over),
		TEST(only_another_hosts_open_store_is_watched),
		TEST(an_owner_that_lapsed_checks_before_it_writes),
		TEST(writes_fail_while_the_claim_cannot_be_checked),
		TEST(no_host_writes_once_another_has_the_lease),
		TEST(on_one_host_only_the_same_lock_proves_the_owner_gone),
		CU_TEST_INFO_NULL,
	};

	return run_suite("lease", tests);
}
