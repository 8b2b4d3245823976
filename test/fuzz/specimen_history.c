/* SPDX-License-Identifier: BSD-3-Clause */

/* The history of the specimen in the present format. */

#include "specimen.h"

#include "ops/admin.h"
#include "ops/protect.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "ops/rollback.h"

#define SEGMENT_PAGES 16U
#define SEGMENTS 80U
#define MORE_JOURNAL_SEGMENTS 48U
#define VOLUME_PAGES 64U
/* At most. */
#define POLLS_IN_A_STEP 100U
#define LISTED_PAGES 2U

static int g_status;

static struct tt_volume *
first_volume(void)
{
	return TAILQ_FIRST(&g_specimen.history->volumes);
}

static void
must_succeed(int rc)
{
	assert(rc == 0);
}

static void
task_done(struct tt_task *task)
{
	g_status = task->error.code;
}

static void
run_task(const struct tt_task_type *type, struct tt_task *task)
{
	task->volume = task->volume != NULL ? task->volume : first_volume();
	task->done = task_done;
	g_status = -EINPROGRESS;
	tt_sim_submit(&g_specimen, type, task);
	must_succeed(tt_sim_await(&g_specimen, &g_status, 60 * TT_SEC));
}

/* Each version differs a little from the last, so that the old ones are packed. */
static void
write_versions(uint32_t count)
{
	for (uint32_t i = 0; i < count * SPECIMEN_PAGES; i++) {
		struct tt_random random = {i % SPECIMEN_PAGES + 1};
		uint64_t words[SPECIMEN_PAGE / sizeof(uint64_t)];

		for (size_t word = 0; word < SPDK_COUNTOF(words); word++) {
			words[word] = word == i ? g_specimen.history->seq : tt_random(&random);
		}
		must_succeed(specimen_io(first_volume(), TT_IO_WRITE, i % SPECIMEN_PAGES, TT_LIVE,
					 words));
	}
}

static int
raise_alert(void *arg)
{
	struct tt_task *task = arg;
	const struct tt_history *history = task->history;

	return tt_alert_log(
		task,
		&(struct tt_alert){.id = tt_engine_of(history)->guard.alerts.count + 1,
				   .kind = TT_ALERT_RANSOMWARE,
				   .time = history->now,
				   .volume = task->volume->uuid,
				   .clean = tt_point_of_seq(TAILQ_FIRST(&history->volumes),
							    history->seq, NULL),
				   .has_snapshot = true,
				   .reason = "a specimen"},
		NULL, 0);
}

static const struct tt_task_type g_raise_alert = {.steps = TT_STEPS(TT_STEP(raise_alert))};

static void
use_volumes(uint32_t round)
{
	struct tt_new_volume clone = {.is_clone = true};
	struct tt_resize resize = {.size = first_volume()->size + SPECIMEN_PAGE};
	struct tt_set_attributes attributes = {
		.change = {.page = 40 + 2 * round, .count = 1, .set = TT_IMMUTABLE << round}};
	struct tt_task deletion = {0};

	run_task(&g_tt_resize, &resize.task);
	run_task(&g_tt_set_attributes, &attributes.task);
	for (uint32_t i = 0; i < 2; i++) {
		clone = (struct tt_new_volume){.is_clone = true};
		snprintf(clone.info.name, TT_NAME_SIZE, "clone%u.%u", round, i);
		run_task(&g_tt_new_volume, &clone.task);
	}
	deletion.volume = g_specimen.history->volume_by_id[clone.id];
	run_task(&g_tt_delete_volume, &deletion);
}

static void
use_everything(uint32_t round)
{
	struct tt_pinning snapshot = {0};
	struct tt_rollback rollback = {.length = 2 * SPECIMEN_PAGE, .to.kind = TT_WHEN_SEQ};
	struct tt_range_change move = {
		.kind = TT_RANGE_MOVE, .ranges = {{2, 10 + round, 1}}, .range_count = 1};
	struct tt_purge purge = {.offset = 4 * SPECIMEN_PAGE, .length = SPECIMEN_PAGE};
	struct tt_hold_change hold = {.tag = "case", .holds = round == 0};
	struct tt_alert_ack ack = {.id = 1};
	struct tt_task alert = {0};

	if (round > 0) {
		run_task(&g_tt_hold_change, &hold.task);
		run_task(&g_tt_alert_ack, &ack.task);
	}
	write_versions(1);
	snprintf(snapshot.pin.name, TT_NAME_SIZE, "snapshot%u", round);
	run_task(&g_tt_pin, &snapshot.task);
	specimen_rest(2 * TT_SEC);
	rollback.to.value = (int64_t)g_specimen.history->seq;
	write_versions(2);
	run_task(&g_tt_rollback, &rollback.task);
	run_task(&g_tt_range_change, &move.task);
	must_succeed(specimen_io(first_volume(), TT_IO_ZERO, 3, TT_LIVE, NULL));
	must_succeed(specimen_io(first_volume(), TT_IO_COPY, 20, TT_LIVE, NULL));
	use_volumes(round);
	run_task(&g_tt_purge, &purge.task);
	free(purge.snapshots);
	run_task(&g_raise_alert, &alert);
	hold = (struct tt_hold_change){.tag = "case", .holds = true};
	run_task(&g_tt_hold_change, &hold.task);
	specimen_rest(3 * TT_SEC);
}

/* The snapshot's versions are packed by now, so this makes aliases. */
static void
roll_back(uint32_t pages)
{
	struct tt_rollback rollback = {.length = pages * SPECIMEN_PAGE,
				       .to = {.kind = TT_WHEN_SNAPSHOT, .snapshot = "snapshot0"}};

	run_task(&g_tt_rollback, &rollback.task);
}

/* It is cut with an edit staged, and with batches of both kinds. */
static void
save_checkpoint(void)
{
	struct tt_volume *clone = tt_volume_find(g_specimen.history, "clone0.0");
	struct tt_pauses *pauses = &g_specimen.history->store.pauses;
	uint8_t bytes[SPECIMEN_PAGE] = {1};

	first_volume()->next_try = UINT64_MAX;
	roll_back(1);
	roll_back(LISTED_PAGES + 2);
	write_versions(1);
	must_succeed(specimen_io(clone, TT_IO_WRITE, 0, TT_LIVE, bytes));
	clone->wants_seal = true;
	while (g_specimen.history->staged_pages == 0) {
		/* As when one is due, no edit may commit. Each poll takes one such pause back. */
		while (pauses->counts[TT_PAUSE_CHECKPOINT] < POLLS_IN_A_STEP) {
			tt_pause(pauses, TT_PAUSE_CHECKPOINT);
		}
		assert(g_specimen.now < 60 * TT_SEC);
		tt_sim_step(&g_specimen);
	}
	while (pauses->counts[TT_PAUSE_CHECKPOINT] > 1) {
		tt_resume(pauses, TT_PAUSE_CHECKPOINT);
	}
	assert(!tt_is_paused(pauses, TT_WORK_CHECKPOINT));
	tt_image_cut(&g_specimen.engine->records);
	first_volume()->next_try = 0;
	specimen_rest(TT_SEC);
}

void
specimen_make(void)
{
	struct tt_blueprint blueprint =
		tt_sim_blueprint(SPECIMEN_PAGE, SEGMENT_PAGES, SEGMENTS, VOLUME_PAGES);
	struct tt_hold_change release = {.tag = "case"};
	struct tt_lock_change lock = {.duration_sec = 1};
	struct tt_store *store;

	/* No checkpoint may come unasked, and nothing may expire for a lack of room. */
	blueprint.geometry.journal_blocks += MORE_JOURNAL_SEGMENTS * SEGMENT_PAGES;
	blueprint.geometry.first_segment += MORE_JOURNAL_SEGMENTS;
	blueprint.geometry.end_segment += MORE_JOURNAL_SEGMENTS;
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_MAX_RETENTION_SEC] = 9;
	/* So that scrubbing moves the neighbours of what is purged. */
	blueprint.policy.values[TT_SCRUB_UNIT_PAGES] = 2;
	g_specimen.disk.media.scrubs_whole_units = true;
	assert(tt_geometry_size(&blueprint.geometry) == SPECIMEN_SIZE);
	g_specimen.env.limits = (struct tt_index_limits){
		.block_rows = 8, .group_blocks = 2, .batch_rows = 16, .listed_pages = LISTED_PAGES};
	must_succeed(tt_sim_create(&g_specimen, &blueprint));
	store = &g_specimen.history->store;
	use_everything(0);
	save_checkpoint();
	roll_back(LISTED_PAGES + 2);
	use_everything(1);
	run_task(&g_tt_lock_change, &lock.task);
	run_task(&g_tt_hold_change, &release.task);
	specimen_rest(TT_SEC / 10);
	assert(store->checkpoint.written == TT_CHECKPOINT_SLOTS + 1);
	assert(first_volume()->tallies[TT_PACKED_ROWS] > 0);
	assert(first_volume()->window_start.seq > 0);
	assert(first_volume()->tallies[TT_PURGED_ROWS] > 0);
	must_succeed(tt_sim_unload(&g_specimen));
}
