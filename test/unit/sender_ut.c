/* SPDX-License-Identifier: BSD-3-Clause */

/* What a source keeps for its followers, and what it sends when it is full, damaged or restored. */

#include "streams.h"

#include "ops/provision.h"
#include "replica/roles.h"
#include "space/followers.h"

static struct tt_volume *g_source, *g_replica;

static void
set_up_both(uint64_t floor, uint64_t most)
{
	struct tt_blueprint blueprint = small_store();

	blueprint.policy.values[TT_RECOVERY_MIB] = 0;
	set_up_with_limits(&blueprint,
			   (struct tt_index_limits){.chunk_pages = 32, .listed_pages = 16});
	g_source = volume();
	g_replica = new_replica("copy");
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, floor), 0);
	CU_ASSERT_EQUAL(set_own_policy(TT_MAX_RETENTION_SEC, most), 0);
}

static uint32_t
lag_alerts(void)
{
	const struct tt_alerts *alerts = &g_machine.engine->guard.alerts;
	uint32_t count = 0;

	for (uint32_t i = 0; i < alerts->count; i++) {
		count += alerts->entries[i].kind == TT_ALERT_LAG;
	}
	return count;
}

static void
a_follower_keeps_unsent_history_across_a_restart(void)
{
	struct tt_when unsent;

	set_up_both(0, 1);
	write_pages(0, 1, 1);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(follow(g_source, g_replica, 5), 0);
	live_for(8);
	CU_ASSERT_EQUAL(lag_alerts(), 0);
	write_pages(0, 1, 2);
	unsent = this_moment();
	write_pages(0, 1, 3);
	flush();
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	g_source = volume();
	g_replica = volume_named("copy");
	live_for(10);
	CU_ASSERT_EQUAL(lag_alerts(), 1);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, unsent), 2);
	CU_ASSERT_EQUAL(follow(g_source, g_replica, 5), 0);
	CU_ASSERT_EQUAL(tt_follower_lag(g_source, g_source->outbound.followers), 0);
	live_for(3);
	CU_ASSERT_EQUAL(page_at(g_source, 0, unsent), -ERANGE);
	CU_ASSERT_EQUAL(g_replica->replica.gaps, 0);
	tear_down();
}

static void
a_follower_gives_way_last_and_then_has_a_gap(void)
{
	struct tt_when first, lost = NOW;
	struct tt_volume *neighbour;

	set_up_both(0, 0);
	write_many(64, 1);
	first = this_moment();
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(follow(g_source, g_replica, 3600), 0);
	write_many(64, 2);
	g_volume = neighbour = new_volume("neighbour", 256);
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 0), 0);
	for (uint32_t value = 1; value < 30; value++) {
		write_many(256, value);
	}
	CU_ASSERT(neighbour->window_start.seq > g_source->last_change.seq);
	CU_ASSERT_EQUAL(page_at(g_source, 0, first), 1);
	g_volume = NULL;
	for (uint32_t value = 3; value < 100; value++) {
		write_many(64, value);
		lost = value == 3 ? this_moment() : lost;
	}
	live_for(2);
	CU_ASSERT_EQUAL(lag_alerts(), 1);
	g_volume = g_replica;
	CU_ASSERT_EQUAL(set_own_policy(TT_MIN_RETENTION_SEC, 0), 0);
	CU_ASSERT_EQUAL(follow(g_source, NULL, 3600), 0);
	prepare_stream(g_source, g_replica);
	g_link.sender.max_bytes = 70 * (uint64_t)PAGE;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	CU_ASSERT(g_replica->replica.gaps > 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, lost), -ERANGE);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 63, NOW), 99);
	tear_down();
}

static void
a_base_outlasts_the_window_and_resumes(void)
{
	struct tt_when base;

	set_up_both(0, 1);
	write_many(512, 1);
	base = this_moment();
	live_for(3);
	prepare_stream(g_source, g_replica);
	run_chunks(9);
	write_many(512, 2);
	live_for(3);
	CU_ASSERT_EQUAL(page_at(g_source, 0, base), -ERANGE);
	CU_ASSERT_EQUAL_FATAL(restart(true), 0);
	g_source = volume();
	g_replica = volume_named("copy");
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(g_link.sender.route.counts.data_bytes, (uint64_t)(256 + 512) * PAGE);
	CU_ASSERT_EQUAL(page_at(g_replica, 511, when_seq(g_replica->replica.born.seq)), 1);
	CU_ASSERT_EQUAL(page_at(g_replica, 511, NOW), 2);
	CU_ASSERT_EQUAL(page_at(g_replica, 0,
				(struct tt_when){TT_WHEN_WALL, .value = base.value + 3 * TT_SEC}),
			-ERANGE);
	ASSERT_MENTIONS(g_error.message, "gap");
	tear_down();
}

static void
a_transfer_gives_its_point_up_before_a_write_fails(void)
{
	set_up_both(0, 1);
	write_many(512, 1);
	live_for(3);
	CU_ASSERT_EQUAL(set_quota(3), 0);
	prepare_stream(g_source, g_replica);
	run_chunks(3);
	CU_ASSERT_EQUAL(g_source->pins.count, 1);
	write_many(512, 2);
	CU_ASSERT_EQUAL(g_source->pins.count, 0);
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	live_for(3);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT(page_at(g_replica, 0, NOW) == 2 && page_at(g_replica, 511, NOW) == 2);
	tear_down();
}

static void
a_rollback_and_a_clone_send_no_data(void)
{
	struct tt_new_volume clone = {.info = {.name = "clone", .uuid.u.raw = {9}},
				      .is_clone = true};
	struct tt_volume *second;
	uint64_t clean;

	set_up_both(3600, 0);
	write_many(256, 1);
	clean = newest();
	write_many(256, 2);
	CU_ASSERT_EQUAL(RUN_TASK(&g_tt_new_volume, &clone), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(roll_back_all(clean), 0);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(g_link.sender.route.counts.data_bytes, 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 200, NOW), 1);
	g_volume = clone.made.handle;
	write_pages(5, 1, 3);
	prepare_stream(g_volume, second = new_replica("second"));
	g_link.sender.has_origin = true;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	CU_ASSERT_EQUAL(g_link.sender.route.counts.data_bytes, PAGE);
	CU_ASSERT(page_at(second, 200, NOW) == 2 && page_at(second, 5, NOW) == 3);

	CU_ASSERT_EQUAL(change_role(g_replica, false), 0);
	prepare_stream(g_volume, second = new_replica("third"));
	g_link.sender.has_origin = true;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), -ENOLINK);
	CU_ASSERT_EQUAL(replicate(g_volume, second), 0);
	CU_ASSERT_EQUAL(page_at(second, 200, NOW), 2);
	tear_down();
}

static void
damage_stops_a_stream_or_arrives_as_lost(void)
{
	set_up_both(3600, 0);
	write_pages(0, 8, 1);
	tt_sim_disk_damage(&g_machine.disk, offset_of(3));
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), -EIO);
	ASSERT_MENTIONS(g_link.error.message, "--skip-unreadable");
	prepare_stream(g_source, g_replica);
	g_link.sender.skips_unreadable = true;
	CU_ASSERT_EQUAL(tt_sim_link_run(&g_link), 0);
	CU_ASSERT(g_link.sender.route.counts.lost_pages == 1 &&
		  g_link.receiver.counts.lost_pages == 1);
	seal();
	CU_ASSERT_EQUAL(page_at(g_replica, 3, NOW), -EIO);
	CU_ASSERT(page_at(g_replica, 2, NOW) == 1 && page_at(g_replica, 4, NOW) == 1);
	write_pages(3, 1, 2);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 3, NOW), 2);
	tear_down();
}

/* The replica is on a machine of its own, as the source's whole base goes back. */
static int
send_far(struct tt_sim_machine *far, bool has_token)
{
	struct tt_volume *replica = TAILQ_FIRST(&far->history->volumes);

	tt_sim_link_reset(&g_link, &g_machine, far);
	tt_sim_link_add(&g_link, volume(), replica);
	if (has_token) {
		tt_token_add(&g_link.sender.token, &replica->replica, &replica->uuid);
	}
	return tt_sim_link_run(&g_link);
}

static void
demoted(struct tt_task *task)
{
	*(int *)task->caller = task->error.code;
}

static void
demote_far(struct tt_sim_machine *far)
{
	struct tt_volume_ref ref = tt_volume_describe(TAILQ_FIRST(&far->history->volumes));
	int status = -EINPROGRESS;
	struct tt_role_change change = {
		.task = {.volume = ref.handle, .done = demoted, .caller = &status}};

	tt_members_add(&change.members, &ref);
	tt_sim_submit(far, &g_tt_role_change, &change.task);
	CU_ASSERT_EQUAL(tt_sim_await(far, &status, PATIENCE), 0);
}

static void
a_source_that_was_put_back_has_diverged(void)
{
	static struct tt_sim_machine far;
	struct tt_blueprint blueprint = small_store();
	size_t size = tt_geometry_size(&blueprint.geometry);
	uint8_t *image = malloc(size);

	set_up(&blueprint);
	blueprint.volume.uuid.u.raw[0]++;
	tt_sim_machine_init(&far, 2, size);
	CU_ASSERT_EQUAL_FATAL(tt_sim_create(&far, &blueprint), 0);
	demote_far(&far);
	write_pages(0, 1, 1);
	CU_ASSERT_EQUAL(tt_sim_unload(&g_machine), 0);
	memcpy(image, g_machine.disk.visible, size);
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
	write_pages(1, 1, 2);
	CU_ASSERT_EQUAL(send_far(&far, true), 0);
	tt_sim_crash(&g_machine, true);
	memcpy(g_machine.disk.visible, image, size);
	memcpy(g_machine.disk.durable, image, size);
	CU_ASSERT_EQUAL_FATAL(tt_sim_load(&g_machine), 0);
	for (uint32_t page = 2; page < 5; page++) {
		write_pages(page, 1, 3);
		let_pass(TT_SEC);
		CU_ASSERT_EQUAL(send_far(&far, true), -ESTALE);
		CU_ASSERT_EQUAL(send_far(&far, false), -ESTALE);
	}
	demote_far(&far);
	CU_ASSERT_EQUAL(send_far(&far, true), 0);
	CU_ASSERT_EQUAL(
		tt_sim_version(&far, TAILQ_FIRST(&far.history->volumes), 1, TT_LIVE).content.form,
		TT_ZEROS);
	tt_sim_machine_fini(&far);
	free(image);
	tear_down();
}

static void
a_first_volume_arrives_with_its_empty_start(void)
{
	struct tt_when empty, written;

	set_up_both(3600, 0);
	CU_ASSERT_EQUAL(snapshot("empty", true), 0);
	empty = this_moment();
	write_pages(0, 1, 1);
	written = this_moment();
	write_pages(0, 1, 2);
	CU_ASSERT_EQUAL(replicate(g_source, g_replica), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, when("origin:0")), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, when("snap:empty")), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, empty), 0);
	CU_ASSERT_EQUAL(page_at(g_replica, 0, written), 1);
	CU_ASSERT_EQUAL(g_replica->replica.gaps, 0);
	tear_down();
}

int
main(void)
{
	CU_TestInfo tests[] = {
		TEST(a_first_volume_arrives_with_its_empty_start),
		TEST(a_follower_keeps_unsent_history_across_a_restart),
		TEST(a_follower_gives_way_last_and_then_has_a_gap),
		TEST(a_base_outlasts_the_window_and_resumes),
		TEST(a_transfer_gives_its_point_up_before_a_write_fails),
		TEST(a_rollback_and_a_clone_send_no_data),
		TEST(damage_stops_a_stream_or_arrives_as_lost),
		TEST(a_source_that_was_put_back_has_diverged),
		CU_TEST_INFO_NULL,
	};

	return run_suite("senders", tests);
}
