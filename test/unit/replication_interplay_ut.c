/* SPDX-License-Identifier: BSD-3-Clause */

/* Where replication meets damage, purges, clones, `keep`, quotas, alerts and other clocks. */

#include "streams.h"

#include "ops/provision.h"
#include "ops/purge.h"
#include "records/pin_records.h"

static struct tt_volume *g_source, *g_replica;
static const struct tt_item *g_forged;

static void
set_up_both(void)
{
	struct tt_blueprint blueprint = small_store();

	set_up_with_limits(&blueprint, (struct tt_index_limits){.chunk_pages = 32});
	g_source = volume();
	g_replica = new_replica("copy");
}

static void
expire_the_source(void)
{
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 0), 0);
	CU_ASSERT_EQUAL(set_own_policy(TT_MAX_RETENTION_SEC, 1), 0);
	live_for(3);
}

static void
forge(struct tt_chunk *chunk)
{
	struct tt_encoder out = tt_encoder(chunk->head + TT_CHUNK_HEADER_SIZE, TT_CHUNK_ITEMS_SIZE);

	if (chunk->number > 0) {
		for (const struct tt_item *item = g_forged; item->type != 0; item++) {
			tt_item_encode(item, &out);
		}
		chunk->items_size = out.next - chunk->head - TT_CHUNK_HEADER_SIZE;
	}
}

/* Of a replica that is up to date. The items end with a zeroed one. */
static int
receive_items(const struct tt_item *items)
{
	g_forged = items;
	prepare_stream(g_source, g_replica);
	g_link.tamper = forge;
	return tt_sim_link_run(&g_link);
}

static void
a_lost_page_leaves_earlier_points_as_they_were(void)
{
	struct tt_when before;

	set_up_both();
	write_pages(0, 1, 1);
	before = this_moment();
	write_pages(3, 1, 2);
	tt_sim_disk_damage(&g_machine.disk, offset_of(3));
	prepare_stream(g_source, g_replica);
	g_link.sender.skips_unreadable = true;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	seal();
	CU_ASSERT_EQUAL(page_at(g_replica, 3, NOW), -EIO);
	CU_ASSERT_EQUAL(page_at(g_replica, 3, before), 0);
	write_pages(3, 1, 3);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	seal();
	CU_ASSERT_EQUAL(page_at(g_replica, 3, before), 0);
	tear_down();
}

static void
a_lost_block_of_the_map_ends_with_the_replica(void)
{
	struct tt_resize resize = {.size = 8 * TT_MIB};
	const struct tt_group *group;
	uint64_t lost;

	set_up_both();
	write_pages(0, 8, 1);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	lost = g_replica->replica.last.point.seq;
	seal();
	live_for(3);
	group = g_replica->map->groups[0];
	for (uint32_t i = 0; i <= group->block_count; i++) {
		tt_sim_disk_damage(&g_machine.disk, offset_of_content(group->blocks[i].id));
	}
	CU_ASSERT_EQUAL_FATAL(restart(false), 0);
	g_source = volume();
	g_replica = volume_named("copy");
	write_pages(0, 1, 2);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	seal();
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_resize, &resize), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, NOW), 2);
	CU_ASSERT_EQUAL(page_at(g_replica, 1, NOW), -EIO);
	CU_ASSERT_EQUAL(page_at(g_replica, 1500, NOW), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 1500, when_seq(lost + 1)), -EIO);
	tt_sim_machine_fini(&g_machine);
}

static void
keep_goes_on_if_it_was_due_just_before_the_first_point(void)
{
	uint64_t head;

	set_up_both();
	write_pages(0, 1, 1);
	g_volume = g_replica;
	CU_ASSERT_EQUAL(set_keep("2x1h"), 0);
	/* As a long task would. */
	tt_pause(&g_machine.history->store.pauses, TT_PAUSE_TASK);
	let_pass(3600 * TT_SEC);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	tt_resume(&g_machine.history->store.pauses, TT_PAUSE_TASK);
	live_for(1);
	head = g_machine.history->store.journal.head;
	live_for(1);
	CU_ASSERT(g_machine.history->store.journal.head - head < 10);
	tear_down();
}

static void
a_clone_that_has_grown_shows_nothing_of_the_old_volume(void)
{
	struct tt_new_volume clone = {.info = {.name = "clone", .uuid.u.raw = {9}},
				      .is_clone = true};
	struct tt_resize resize = {.size = 8 * TT_MIB};
	struct tt_volume *old;

	set_up_both();
	write_pages(0, 1, 1);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_new_volume, &clone), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	g_volume = old = new_volume("old", 2048);
	write_pages(1500, 1, 7);
	CU_ASSERT_EQUAL(change_role(old, false), 0);
	g_volume = clone.made.handle;
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_resize, &resize), 0);
	write_pages(1600, 1, 2);
	expire_the_source();
	prepare_stream(g_volume, old);
	g_link.sender.has_origin = true;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	CU_ASSERT_EQUAL(g_link.sender.route.counts.data_bytes, PAGE);
	CU_ASSERT(page_at(old, 0, NOW) == 1 && page_at(old, 1600, NOW) == 2);
	CU_ASSERT_EQUAL(page_at(old, 1500, NOW), 0);
	tear_down();
}

static void
a_purge_reaches_a_replica_whose_first_transfer_was_cut(void)
{
	struct tt_purge purge = {.length = PAGE};

	set_up_both();
	write_many(128, 1);
	expire_the_source();
	prepare_stream(g_source, g_replica);
	g_link.sender.max_bytes = 40 * (uint64_t)PAGE;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	write_pages(0, 1, 2);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_purge, &purge), 0);
	free(purge.snapshots);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, when_seq(g_replica->replica.born.seq)), 1);
	CU_ASSERT_EQUAL(g_replica->purge_requests.count, 1);
	tear_down();
}

static void
chunk_made(struct tt_task *task)
{
	*(int *)task->caller = task->error.code;
}

static void
start_chunk(int *status)
{
	*status = -EINPROGRESS;
	g_link.sender.task = (struct tt_task){.done = chunk_made, .caller = status};
	g_link.sender.chunk = g_link.chunks;
	tt_sim_submit(&g_machine, &g_tt_send, &g_link.sender.task);
}

static void
a_snapshot_leaves_only_once_it_is_flushed(void)
{
	static struct tt_pinning pinning = {.pin.name = "late"};
	int status;

	set_up_both();
	prepare_stream(g_source, g_replica);
	start_chunk(&status);
	CU_ASSERT_EQUAL(tt_sim_await(&g_machine, &status, PATIENCE), 0);
	start_task(&g_tt_pin, &pinning.task);
	start_chunk(&status);
	CU_ASSERT_EQUAL(tt_sim_await(&g_machine, &status, PATIENCE), 0);
	CU_ASSERT_EQUAL(g_link.sender.route.counts.snapshots, 1);
	CU_ASSERT_EQUAL(g_machine.engine->tasks.count, 0);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	CU_ASSERT_EQUAL(volume()->pins.count, 1);
	tear_down();
}

static void
a_promoted_volume_goes_by_its_own_clock(void)
{
	struct tt_when written;

	set_up_both();
	write_pages(0, 1, 1);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(
		receive_items((struct tt_item[]){{TT_ITEM_CHANGE, .flags = TT_CHANGE_IDLE,
						  .seq = g_replica->replica.position,
						  .wall = this_moment().value + 300 * TT_SEC},
						 {.type = TT_ITEM_DONE},
						 {.type = TT_ITEM_END},
						 {0}}),
		0);
	CU_ASSERT_EQUAL(change_role(g_replica, true), 0);
	g_volume = g_replica;
	write_pages(0, 1, 2);
	written = this_moment();
	live_for(2);
	write_pages(0, 1, 3);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, written), 2);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, when("-1s")), 2);
	tear_down();
}

static void
pages_without_data_stop_at_the_quota_too(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(PAGE, 64, 512, 1024);
	uint64_t most = 0;

	set_up(&blueprint);
	g_source = volume();
	g_volume = g_replica = new_replica("copy");
	CU_ASSERT_EQUAL(set_quota(1), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	g_forged = (struct tt_item[]){{TT_ITEM_CHANGE, .seq = 1000},
				      {TT_ITEM_PART, .count = 1U << 24},
				      {TT_ITEM_PURGED, .count = 1U << 24},
				      {0}};
	prepare_stream(g_source, g_replica);
	g_link.tamper = forge;
	for (tt_sim_link_poll(&g_link); g_link.is_running; tt_sim_link_poll(&g_link)) {
		tt_sim_step(&g_machine);
		most = spdk_max(most, tt_usage_of(g_replica).total);
	}
	CU_ASSERT_EQUAL(g_link.error.code, -ENOSPC);
	CU_ASSERT(most <= TT_MIB / PAGE);
	tear_down();
}

static void
records_from_before_there_were_serials_still_load(void)
{
	static struct tt_history history;
	static struct tt_records records = {.history = &history};
	/* All is zero but the next seq. */
	uint8_t body[TT_SMALL_BODY] = {[6] = 1};
	struct tt_encoder out = tt_encoder(body, sizeof(body));
	struct tt_record record = {.type = TT_RECORD_STATE, .body = tt_decoder(body, 44)};

	CU_ASSERT(tt_records_apply(&records, &record) && tt_decoder_done(&record.body));
	set_up_both();
	tt_encode_pin(&out, g_source,
		      &(struct tt_pin){.kind = TT_PIN_SNAPSHOT, .expires = DAY, .name = "old"});
	record = (struct tt_record){.type = TT_RECORD_PIN,
				    .body = tt_decoder(body, out.next - body - sizeof(uint64_t))};
	CU_ASSERT(tt_pin_records_apply(g_machine.history, &record) &&
		  tt_decoder_done(&record.body));
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_lost_page_leaves_earlier_points_as_they_were),
		TEST(a_lost_block_of_the_map_ends_with_the_replica),
		TEST(keep_goes_on_if_it_was_due_just_before_the_first_point),
		TEST(a_clone_that_has_grown_shows_nothing_of_the_old_volume),
		TEST(a_purge_reaches_a_replica_whose_first_transfer_was_cut),
		TEST(a_snapshot_leaves_only_once_it_is_flushed),
		TEST(a_promoted_volume_goes_by_its_own_clock),
		TEST(pages_without_data_stop_at_the_quota_too),
		TEST(records_from_before_there_were_serials_still_load),
		CU_TEST_INFO_NULL,
	};

	return run_suite("replication and other features", tests);
}
