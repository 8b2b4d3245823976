/* SPDX-License-Identifier: BSD-3-Clause */

/* The bounds on guests' vendor commands, in virtual time, and what the guard keeps of their work.
 */

#include "fixture.h"

#include "guest/command.h"

#define POINT_SEQ (UINT64_C(1) << 56)
#define WITH_DATA (UINT32_C(1) << 31)

struct call {
	struct tt_guest_request request;
	uint8_t entry[TT_GUEST_COMMAND_SIZE];
	uint64_t buffer[PAGE / 4];
	struct iovec iov;
	int status;
};

static void
call_done(struct tt_guest_request *request, int status)
{
	SPDK_CONTAINEROF(request, struct call, request)->status = status;
}

static void
submit(struct call *call, uint8_t opcode, uint64_t lba, uint32_t dword_12, uint64_t until)
{
	struct tt_encoder out = tt_encoder(call->entry + 40, 24);

	call->entry[0] = opcode;
	tt_put(&out, lba, 8);
	tt_put(&out, dword_12, 8);
	tt_put(&out, until, 8);
	call->iov = (struct iovec){call->buffer, sizeof(call->buffer)};
	call->request = (struct tt_guest_request){
		volume(), call->entry, &call->iov, 1, sizeof(call->buffer), .done = call_done};
	call->status = -EINPROGRESS;
	tt_guest_submit(&g_machine.engine->guest_scheduler, &call->request);
}

static int
await_call(struct call *call)
{
	return tt_sim_await(&g_machine, &call->status, PATIENCE);
}

static void
set_up_with_access(uint64_t guard_retention_sec)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_GUEST_ACCESS] = TT_GUEST_ROLLBACK;
	blueprint.policy.values[TT_GUARD_RETENTION_SEC] = guard_retention_sec;
	set_up(&blueprint);
}

static void
a_volume_has_one_command_at_a_time(void)
{
	struct call first = {0}, second = {0};

	set_up_with_access(0);
	submit(&first, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	submit(&second, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	CU_ASSERT_EQUAL(second.status, TT_GUEST_BUSY);
	CU_ASSERT_EQUAL(await_call(&first), TT_GUEST_SUCCESS);
	submit(&second, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	CU_ASSERT_EQUAL(await_call(&second), TT_GUEST_SUCCESS);
	tear_down();
}

static void
a_waiting_command_meets_the_new_policy(void)
{
	struct call call = {0};

	set_up_with_access(0);
	submit(&call, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	CU_ASSERT_EQUAL(set_policy(TT_GUEST_ACCESS, TT_GUEST_NONE), 0);
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_ACCESS_DENIED);
	tear_down();
}

static void
a_guest_gets_a_tenth_of_the_time(void)
{
	const uint64_t duration = 5 * TT_SEC;
	struct call call = {0};
	uint64_t end, held = 0;

	set_up_with_access(0);
	write_pages(0, 32, 1);
	end = g_machine.now + duration;
	while (g_machine.now < end || call.status == -EINPROGRESS) {
		uint64_t before = g_machine.now;

		if (call.status != -EINPROGRESS) {
			CU_ASSERT_EQUAL(call.status, TT_GUEST_SUCCESS);
			submit(&call, TT_GUEST_OP_ADDR_QUERY_ALL, 0, 8192, 0);
		}
		tt_sim_step(&g_machine);
		held += g_machine.engine->tasks.count > 0 ? g_machine.now - before : 0;
	}
	CU_ASSERT(held > duration / 20);
	CU_ASSERT(held < (duration + TT_GUEST_SAVED_REST) / 9);
	tear_down();
}

static void
a_long_rest_is_answered_with_busy_at_once(void)
{
	struct call call = {0};
	uint64_t asked;

	set_up_with_access(0);
	submit(&call, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	tt_sim_step(&g_machine);
	g_machine.now += TT_SEC;
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_SUCCESS);

	asked = g_machine.now;
	submit(&call, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_BUSY);
	CU_ASSERT(g_machine.now - asked < TT_SEC / 10);
	let_pass(9 * TT_SEC);
	submit(&call, TT_GUEST_OP_TIME_QUERY_ALL, 0, 0, 0);
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_SUCCESS);
	tear_down();
}

/* Page 0 is read by a query and overwritten, 1 is moved over, 2 rolled back, 3 only overwritten. */
static void
the_commands_are_no_way_around_the_guard(void)
{
	struct call call = {0};
	uint64_t blank, clean;

	set_up_with_access(30 * UINT64_C(86400));
	blank = newest();
	write_pages(0, 4, 1);
	write_pages(8, 1, 2);
	clean = newest();
	submit(&call, TT_GUEST_OP_ADDR_QUERY, 0, WITH_DATA | 8, 0);
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_SUCCESS);
	write_pages(0, 1, 2);
	memcpy(call.buffer, (uint64_t[]){htole64(64), htole64(8), htole64(8)}, TT_GUEST_RANGE_SIZE);
	submit(&call, TT_GUEST_OP_RANGE_MOVE, 1, 0, 0);
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_SUCCESS);
	submit(&call, TT_GUEST_OP_ROLLBACK, 16, 8, POINT_SEQ | blank);
	CU_ASSERT_EQUAL(await_call(&call), TT_GUEST_SUCCESS);
	write_pages(3, 1, 2);

	/* The replay has to keep the same versions. */
	CU_ASSERT_EQUAL(flush(), 0);
	CU_ASSERT_EQUAL(restart(true), 0);
	CU_ASSERT_EQUAL(set_policy(TT_MIN_RETENTION_SEC, 0), 0);
	for (uint32_t i = 0; i < 256; i++) {
		CU_ASSERT_EQUAL_FATAL(write_pages(512, 32, 9), 0);
	}
	for (uint64_t page = 0; page < 4; page++) {
		CU_ASSERT_EQUAL(recover_page(page, when_seq(clean)), page == 3 ? MISSING : 1);
	}
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_volume_has_one_command_at_a_time),
		TEST(a_waiting_command_meets_the_new_policy),
		TEST(a_guest_gets_a_tenth_of_the_time),
		TEST(a_long_rest_is_answered_with_busy_at_once),
		TEST(the_commands_are_no_way_around_the_guard),
		CU_TEST_INFO_NULL,
	};

	return run_suite("guest scheduler", tests);
}
