/* SPDX-License-Identifier: BSD-3-Clause */

/* What a replica shows, and what no stream can do to it. */

#include "streams.h"

#include "guard/timeline.h"
#include "ops/provision.h"
#include "ops/purge.h"

static struct tt_volume *g_source, *g_replica;

static void
set_up_both(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up_with_limits(&blueprint,
			   (struct tt_index_limits){.chunk_pages = 32, .listed_pages = 16});
	g_source = volume();
	g_replica = new_replica("copy");
}

static void
only_its_source_changes_a_replica(void)
{
	struct tt_resize resize = {.size = 8 * TT_MIB};

	set_up_both();
	CU_ASSERT_EQUAL(page_at(g_replica, 0, NOW), -ERANGE);
	CU_ASSERT_EQUAL(change_role(g_replica, true), -ERANGE);
	write_pages(0, 1, 7);
	g_volume = g_replica;
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), UNREADABLE);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 7);
	CU_ASSERT_EQUAL(write_pages(0, 1, 8), -EROFS);
	CU_ASSERT_EQUAL(trim_pages(0, 1), -EROFS);
	CU_ASSERT_EQUAL(roll_back_all(g_replica->replica.born.seq), -EROFS);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_resize, &resize), -EROFS);
	CU_ASSERT_EQUAL(change_role(g_replica, true), 0);
	CU_ASSERT_EQUAL(write_pages(0, 1, 8), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), -EPERM);
	ASSERT_MENTIONS(g_link.error.message, "diverged");
	tear_down();
}

static void
queries_and_the_timeline_have_the_times_of_the_source(void)
{
	struct tt_entry own[4], received[4];
	struct tt_timeline_step steps[4];
	struct tt_query query = {.kind = TT_QUERY_CHANGES_ALL, .entries = own, .limit = 4};
	struct tt_timeline timeline = {.step_sec = 100, .steps = steps, .limit = 4};

	set_up_both();
	write_pages(3, 2, 1);
	let_pass(100 * TT_SEC);
	write_pages(9, 1, 2);
	let_pass(100 * TT_SEC);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_query, &query), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	g_volume = g_replica;
	query = (struct tt_query){.kind = TT_QUERY_CHANGES_ALL, .entries = received, .limit = 4};
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_query, &query), 0);
	CU_ASSERT_EQUAL_FATAL(query.count, 2);
	for (uint32_t i = 0; i < 2; i++) {
		CU_ASSERT(received[i].page == own[i].page && received[i].wall == own[i].wall);
		CU_ASSERT_EQUAL(page_at(g_replica, own[i].page, when_seq(received[i].seq)), i + 1);
	}
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_timeline, &timeline), 0);
	CU_ASSERT_EQUAL_FATAL(timeline.count, 3);
	CU_ASSERT(steps[0].changed == 2 * PAGE && steps[1].changed == PAGE &&
		  steps[2].changed == 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 9, when("-150s")), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 9, this_moment()), -ERANGE);
	ASSERT_MENTIONS(g_error.message, "later than what copy has received");
	tear_down();
}

static void
keep_pins_no_half_of_a_change(void)
{
	set_up_both();
	write_many(256, 1);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	write_many(256, 2);
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 0), 0);
	CU_ASSERT_EQUAL(set_own_policy(TT_MAX_RETENTION_SEC, 1), 0);
	live_for(2);
	prepare_stream(g_source, g_replica);
	run_chunks(3);
	g_volume = g_replica;
	CU_ASSERT_EQUAL(set_keep("2x1m"), 0);
	let_pass(61 * TT_SEC);
	CU_ASSERT_EQUAL_FATAL(g_replica->pins.count, 1);
	CU_ASSERT_EQUAL(read_page(0, g_replica->pins.entries[0].point.seq), 1);
	CU_ASSERT_EQUAL(change_role(g_replica, true), 0);
	CU_ASSERT_EQUAL(read_page(0, TT_LIVE), 1);
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), -ECANCELED);
	tear_down();
}

static void
a_stream_of_another_volume_or_from_later_on_is_refused(void)
{
	struct tt_volume *other;

	set_up_both();
	other = new_volume("other", 8);
	write_pages(0, 1, 1);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(replicate(other, g_replica), -EXDEV);
	prepare_stream(other, g_replica);
	g_link.sender.token.count = 0;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), -EXDEV);
	write_pages(0, 1, 2);
	prepare_stream(g_source, g_replica);
	g_link.sender.token.count = 0;
	g_link.sender.since = when("now");
	write_pages(1, 1, 3);
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), -ERANGE);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, NOW), 1);
	tear_down();
}

static uint64_t g_forged_wall;

static void
forge_times(struct tt_chunk *chunk)
{
	static uint8_t forged[TT_CHUNK_ITEMS_SIZE];
	struct tt_decoder in = tt_decoder(chunk->head + TT_CHUNK_HEADER_SIZE, chunk->items_size);
	struct tt_encoder out = tt_encoder(forged, sizeof(forged));
	struct tt_item item;

	while (chunk->number > 0 && tt_decoder_left(&in) > 0 && tt_item_decode(&item, &in)) {
		item.wall = g_forged_wall;
		tt_item_encode(&item, &out);
	}
	if (chunk->number > 0) {
		chunk->items_size = out.next - forged;
		memcpy(chunk->head + TT_CHUNK_HEADER_SIZE, forged, chunk->items_size);
	}
}

static void
forged_times_change_no_point_and_expire_nothing(void)
{
	struct tt_when before;

	set_up_both();
	g_volume = g_replica;
	CU_ASSERT_EQUAL(set_own_policy(TT_MAX_RETENTION_SEC, 4 * 86400), 0);
	g_volume = NULL;
	write_pages(0, 1, 1);
	before = this_moment();
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	for (uint32_t round = 0; round < 2; round++) {
		g_forged_wall = round == 0 ? 1 : before.value + 1000 * DAY;
		write_pages(0, 1, 2 + round);
		prepare_stream(g_source, g_replica);
		g_link.tamper = forge_times;
		CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
		CU_ASSERT_EQUAL(g_link.receiver.counts.adjusted_times, 1);
		live_for(2);
		CU_ASSERT_EQUAL(page_at(g_replica, 0, before), 1);
		CU_ASSERT_EQUAL(page_at(g_replica, 0, NOW), 2 + round);
	}
	CU_ASSERT(g_replica->replica.as_of < before.value + (int64_t)DAY);
	tear_down();
}

static void
a_flood_stops_at_the_quota_and_costs_no_history(void)
{
	struct tt_when before;

	set_up_both();
	g_volume = g_replica;
	CU_ASSERT_EQUAL(set_quota(2), 0);
	g_volume = NULL;
	write_many(128, 1);
	before = this_moment();
	for (uint32_t value = 2; value < 8; value++) {
		write_many(128, value);
		/* An operator's rollback would open room past the quota. */
		CU_ASSERT_EQUAL(roll_back_all(newest() - 2), 0);
	}
	for (uint32_t tries = 0; tries < 3; tries++) {
		CU_ASSERT(replicate(g_source, g_replica) != 0);
	}
	CU_ASSERT_EQUAL(g_link.error.code, -ENOSPC);
	ASSERT_MENTIONS(g_link.error.message, "quota");
	CU_ASSERT(tt_usage_of(g_replica).total <= 2 * TT_MIB / PAGE);
	CU_ASSERT_EQUAL(page_at(g_replica, 127, before), 1);
	g_volume = g_replica;
	CU_ASSERT_EQUAL(set_quota(6), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, NOW), 7);
	tear_down();
}

static int
purge_in(struct tt_volume *target, uint64_t request)
{
	struct tt_purge purge = {.task.volume = target, .length = PAGE, .request = request};
	int rc = RUN_TASK(&g_tt_purge, &purge);

	free(purge.snapshots);
	return rc;
}

static void
a_purge_is_a_request_that_takes_only_what_the_source_took(void)
{
	struct tt_when secret, later;

	set_up_both();
	write_pages(0, 2, 1);
	secret = this_moment();
	write_pages(0, 2, 2);
	later = this_moment();
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(purge_in(g_source, 0), 0);
	write_pages(0, 2, 3);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL_FATAL(g_replica->purge_requests.count, 1);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, secret), 1);
	CU_ASSERT_EQUAL(purge_in(g_replica, 999), -ENOENT);
	CU_ASSERT_EQUAL(purge_in(g_replica, g_replica->purge_requests.entries[0].serial), 0);
	CU_ASSERT_EQUAL(g_replica->purge_requests.count, 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, secret), -ENODATA);
	CU_ASSERT_EQUAL(page_at(g_replica, 1, secret), 1);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, later), 2);
	g_replica = new_replica("second");
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(g_replica->purge_requests.count, 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, secret), -ENODATA);
	tear_down();
}

static void
no_snapshot_is_deleted_or_replaced(void)
{
	char name[TT_NAME_SIZE];

	set_up_both();
	write_pages(0, 1, 1);
	snapshot("clean", true);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	snapshot("clean", false);
	write_pages(0, 1, 2);
	snapshot("clean", true);
	snprintf(name, sizeof(name), "snap:clean.%" PRIu64, newest());
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(g_link.sender.route.counts.snapshots, 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, when("snap:clean")), 1);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, when(name)), 2);
	CU_ASSERT_EQUAL(g_replica->pins.count, 2);
	tear_down();
}

static void
a_replica_can_be_deleted_or_unloaded_under_a_stream(void)
{
	struct tt_task deletion = {0};

	set_up_both();
	write_many(256, 1);
	prepare_stream(g_source, g_replica);
	run_chunks(2);
	tt_sim_link_poll(&g_link);
	deletion.volume = g_replica;
	start_task(&g_tt_delete_volume, &deletion);
	CU_ASSERT_EQUAL(await_task(), 0);
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), -ENODEV);

	prepare_stream(g_source, new_replica("second"));
	run_chunks(2);
	tt_sim_link_poll(&g_link);
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	CU_ASSERT_EQUAL(g_link.error.code, -ESHUTDOWN);
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
	CU_ASSERT_EQUAL(replicate(volume(), volume_named("second")), 0);
	CU_ASSERT_EQUAL(page_at(volume_named("second"), 255, NOW), 1);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(only_its_source_changes_a_replica),
		TEST(queries_and_the_timeline_have_the_times_of_the_source),
		TEST(keep_pins_no_half_of_a_change),
		TEST(a_stream_of_another_volume_or_from_later_on_is_refused),
		TEST(forged_times_change_no_point_and_expire_nothing),
		TEST(a_flood_stops_at_the_quota_and_costs_no_history),
		TEST(a_purge_is_a_request_that_takes_only_what_the_source_took),
		TEST(no_snapshot_is_deleted_or_replaced),
		TEST(a_replica_can_be_deleted_or_unloaded_under_a_stream),
		CU_TEST_INFO_NULL,
	};

	return run_suite("replicas", tests);
}
