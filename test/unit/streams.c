/* SPDX-License-Identifier: BSD-3-Clause */

#include "streams.h"

#include "replica/roles.h"

struct tt_sim_link g_link;

static struct tt_member_list
only(struct tt_volume *member)
{
	struct tt_volume_ref ref = tt_volume_describe(member);
	struct tt_member_list members = {0};

	tt_members_add(&members, &ref);
	return members;
}

int
change_role(struct tt_volume *target, bool promotes)
{
	struct tt_role_change change = {.members = only(target), .promotes = promotes};

	return RUN_TASK(&g_tt_role_change, &change);
}

struct tt_volume *
new_replica(const char *name)
{
	struct tt_volume *replica = new_volume(name, 1);

	CU_ASSERT_EQUAL_FATAL(change_role(replica, false), 0);
	return replica;
}

struct tt_token
token_of(struct tt_volume *replica)
{
	struct tt_replica_status status = {.members = only(replica)};

	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_replica_status, &status), 0);
	free(status.requests);
	return status.token;
}

void
prepare_stream(struct tt_volume *source, struct tt_volume *replica)
{
	tt_sim_link_reset(&g_link, &g_machine, &g_machine);
	tt_sim_link_add(&g_link, source, replica);
	g_link.sender.token = token_of(replica);
}

int
replicate(struct tt_volume *source, struct tt_volume *replica)
{
	prepare_stream(source, replica);
	return tt_sim_link_run(&g_link);
}

void
run_chunks(uint32_t count)
{
	while (g_link.taken < count) {
		tt_sim_link_poll(&g_link);
		assert(g_link.is_running);
		tt_sim_step(&g_machine);
	}
	while (g_link.is_sending) {
		tt_sim_step(&g_machine);
	}
}

int
follow(struct tt_volume *source, struct tt_volume *replica, uint32_t max_lag_sec)
{
	struct tt_following following = {
		.members = only(source), .name = "far away", .max_lag_sec = max_lag_sec};

	if (replica != NULL) {
		following.token = token_of(replica);
	}
	return RUN_TASK(&g_tt_following, &following);
}

int64_t
page_at(struct tt_volume *of, uint64_t page, struct tt_when at)
{
	static uint32_t words[PAGE / sizeof(uint32_t)];
	struct tt_query query = {.task.volume = of,
				 .kind = TT_QUERY_READ,
				 .until = at,
				 .offset = page * PAGE,
				 .length = PAGE,
				 .data = (uint8_t *)words};
	int rc = RUN_TASK(&g_tt_query, &query);

	return rc != 0 ? rc : (int64_t)words[0];
}

struct tt_when
this_moment(void)
{
	struct tt_when at = {.kind = TT_WHEN_WALL};

	let_pass(5 * TT_MSEC);
	at.value = g_machine.env.wall_clock(&g_machine.env);
	let_pass(5 * TT_MSEC);
	return at;
}

void
write_many(uint32_t pages, uint32_t value)
{
	for (uint32_t page = 0; page < pages; page += 32) {
		CU_ASSERT_EQUAL(write_pages(page, 32, value), 0);
	}
}
