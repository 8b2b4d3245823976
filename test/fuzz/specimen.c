/* SPDX-License-Identifier: BSD-3-Clause */

#include "specimen.h"

#include "ops/admin.h"
#include "ops/protect.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "ops/rollback.h"
#include "ops/verifier.h"
#include "tt_check/recount.h"

#define VOLUME_PAGES 64U
#define PATIENCE (2 * TT_SEC)

struct tt_sim_machine g_specimen;

static uint8_t *g_image;
static uint64_t g_size;
static struct tt_superblock g_super;
static int g_status;

static struct tt_volume *
first_volume(void)
{
	return TAILQ_FIRST(&g_specimen.history->volumes);
}

/* -EINPROGRESS if it takes too long, as a write may in a store whose policy is nonsense. */
static int
await(void)
{
	return tt_sim_await(&g_specimen, &g_status, PATIENCE);
}

static void
rest(uint64_t time)
{
	for (uint64_t end = g_specimen.now + time; g_specimen.now < end;) {
		tt_sim_step(&g_specimen);
	}
}

static void
io_done(struct tt_io *io, int status)
{
	g_status = status;
}

static int
run_io(struct tt_volume *volume, enum tt_io_type type, uint64_t page, uint64_t at, void *buffer)
{
	static struct iovec iov;
	static struct tt_io io;

	iov = (struct iovec){buffer, SPECIMEN_PAGE};
	io = (struct tt_io){.type = type,
			    .iov = &iov,
			    .iovcnt = 1,
			    .volume = volume,
			    .offset = page * SPECIMEN_PAGE,
			    .length = SPECIMEN_PAGE,
			    .at = at,
			    .done = io_done};
	g_status = -EINPROGRESS;
	tt_port_submit(&g_specimen.port, &io);
	return await();
}

int
specimen_read(struct tt_volume *volume, uint64_t page, uint64_t at, void *buffer)
{
	return run_io(volume, TT_IO_READ, page, at, buffer);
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
	while (await() == -EINPROGRESS) {
		assert(g_specimen.now < 3600 * TT_SEC);
	}
	must_succeed(g_status);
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
		must_succeed(
			run_io(first_volume(), TT_IO_WRITE, i % SPECIMEN_PAGES, TT_LIVE, words));
	}
}

static int
raise_alert(void *arg)
{
	struct tt_task *task = arg;
	const struct tt_history *history = task->history;

	return tt_alert_log(task,
			    &(struct tt_alert){.id = tt_engine_of(history)->guard.alerts.count + 1,
					       .kind = TT_ALERT_RANSOMWARE,
					       .time = history->now,
					       .volume = task->volume->uuid,
					       .clean = tt_point_of_seq(history, history->seq),
					       .has_snapshot = true,
					       .reason = "a specimen"});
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
	rest(2 * TT_SEC);
	rollback.to.value = (int64_t)g_specimen.history->seq;
	write_versions(2);
	run_task(&g_tt_rollback, &rollback.task);
	run_task(&g_tt_range_change, &move.task);
	must_succeed(run_io(first_volume(), TT_IO_ZERO, 3, TT_LIVE, NULL));
	must_succeed(run_io(first_volume(), TT_IO_COPY, 20, TT_LIVE, NULL));
	use_volumes(round);
	run_task(&g_tt_purge, &purge.task);
	free(purge.snapshots);
	run_task(&g_raise_alert, &alert);
	hold = (struct tt_hold_change){.tag = "case", .holds = true};
	run_task(&g_tt_hold_change, &hold.task);
	rest(3 * TT_SEC);
}

static void
make_specimen(void)
{
	struct tt_blueprint blueprint = tt_sim_blueprint(SPECIMEN_PAGE, 16, 48, VOLUME_PAGES);
	struct tt_hold_change release = {.tag = "case"};
	struct tt_lock_change lock = {.duration_sec = 1};
	struct tt_store *store;

	/* Long enough that no checkpoint comes unasked. */
	blueprint.geometry.journal_blocks *= 2;
	blueprint.geometry.first_segment += 16;
	blueprint.geometry.end_segment += 16;
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = 0;
	blueprint.policy.values[TT_MAX_RETENTION_SEC] = 9;
	g_size = tt_geometry_size(&blueprint.geometry);
	tt_sim_machine_init(&g_specimen, 1, g_size);
	must_succeed(tt_sim_create(&g_specimen, &blueprint));
	store = &g_specimen.history->store;
	use_everything(0);
	store->checkpoint.work = UINT32_MAX;
	rest(TT_SEC);
	use_everything(1);
	run_task(&g_tt_lock_change, &lock.task);
	run_task(&g_tt_hold_change, &release.task);
	rest(TT_SEC / 10);
	assert(store->checkpoint.written == TT_CHECKPOINT_SLOTS + 1 && store->contents.packs > 0 &&
	       g_specimen.history->window_start.seq > 0 && first_volume()->purged_versions > 0);
	must_succeed(tt_sim_unload(&g_specimen));
	must_succeed(tt_superblock_choose(&g_super, (const void *[]){g_specimen.disk.visible, NULL},
					  &g_specimen.error));
	g_image = memcpy(tt_must_alloc(g_size), g_specimen.disk.visible, g_size);
}

static void
free_machine(void)
{
	tt_sim_machine_fini(&g_specimen);
}

/* The disk is kept, since faulting in a new one would take most of each run. */
struct tt_superblock
specimen_restore(void)
{
	if (g_image == NULL) {
		make_specimen();
		g_specimen.wall_offset += (int64_t)g_specimen.now;
		atexit(free_machine);
	}
	tt_sim_crash(&g_specimen, !TAILQ_EMPTY(&g_specimen.disk.unflushed) ||
					  !TAILQ_EMPTY(&g_specimen.disk.requests));
	memset(g_specimen.disk.busy_until, 0, sizeof(g_specimen.disk.busy_until));
	g_specimen.disk.writes_submitted = 0;
	g_specimen.now = 0;
	g_specimen.random = (struct tt_random){1};
	g_specimen.error = (struct tt_error){0};
	memcpy(g_specimen.disk.visible, g_image, g_size);
	return g_super;
}

void
specimen_write_superblock(const struct tt_superblock *super)
{
	for (int copy = 0; copy < TT_SUPERBLOCK_COPIES; copy++) {
		tt_superblock_encode(super, g_specimen.disk.visible + copy * TT_SUPERBLOCK_STRIDE);
	}
}

static void
verify(void)
{
	struct tt_verifier verifier = {0};

	must_succeed(tt_verifier_start(&verifier, &g_specimen.engine->space, false, 4,
				       &g_specimen.error));
	while (tt_verifier_is_running(&verifier)) {
		tt_verifier_poll(&verifier);
		tt_sim_step(&g_specimen);
	}
	tt_verifier_fini(&verifier);
}

/* False if a request is still waiting. */
static bool
use_as_guest(struct tt_volume *volume)
{
	static uint8_t bytes[SPECIMEN_PAGE];
	struct tt_when age = {.kind = TT_WHEN_AGE, .value = 3 * TT_SEC};
	struct tt_point point = tt_point_oldest(volume);

	tt_point_resolve(volume, &age, TT_OR_PINNED, &point, &g_specimen.error);
	return specimen_read(volume, 0, point.seq, bytes) != -EINPROGRESS &&
	       specimen_read(volume, 0, TT_LIVE, bytes) != -EINPROGRESS &&
	       run_io(volume, TT_IO_WRITE, 0, TT_LIVE, bytes) != -EINPROGRESS;
}

void
specimen_try(uint8_t choice)
{
	g_specimen.mode = choice % 2 == 0 ? TT_LOAD_WRITABLE : TT_LOAD_SALVAGE;
	if (tt_sim_load(&g_specimen) != 0) {
		assert(g_specimen.error.message[0] != '\0');
		return;
	}
	/* As tt_check does. It may well find a fault, but must come through. */
	if (g_specimen.mode == TT_LOAD_SALVAGE && !g_specimen.history->store.salvaged) {
		tt_recount(g_specimen.history);
	}
	verify();
	for (uint32_t id = 0; id < TT_MAX_VOLUMES; id++) {
		struct tt_volume *volume = g_specimen.history->volume_by_id[id];

		if (volume != NULL && !volume->deleted && !use_as_guest(volume)) {
			return;
		}
	}
	g_specimen.now += 60 * TT_SEC;
	g_specimen.history->store.checkpoint.work = UINT32_MAX;
	rest(20 * TT_MSEC);
	tt_sim_unload(&g_specimen);
	assert(g_specimen.mode == TT_LOAD_WRITABLE || g_specimen.disk.writes_submitted == 0);
}
