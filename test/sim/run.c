/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/run.h"

#include "sim/world.h"

#define YEAR (INT64_C(365) * 86400 * (int64_t)TT_SEC)
#define POINTS_PER_CHECK 3U
#define IDLE_STEPS 400U
/* No run of random I/O errors lasts for so many. */
#define LOAD_TRIES 100U

void
tt_sim_fail(struct tt_sim_world *world, const char *format, ...)
{
	char what[TT_MESSAGE_SIZE / 2];
	va_list args;

	if (world->failure->code != 0) {
		return;
	}
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	tt_fail(world->failure, -EILSEQ, "seed %" PRIu64 ", at %" PRIu64 " us: %s",
		world->options.seed, world->machine.now, what);
}

/* Tells the model of the changes that have entered the journal, in the order of their seqs. */
static void
follow_journal(struct tt_sim_world *world)
{
	struct tt_sim_operator *operator= & world->operator;

	for (;;) {
		uint64_t seq = operator->task.seq != 0 && !operator->in_model ? operator->task.seq
		    : UINT64_MAX;
		struct tt_sim_guest_io *first = NULL;

		for (uint32_t i = 0; i < TT_SIM_GUEST_SLOTS; i++) {
			struct tt_sim_guest_io *request = &world->guest[i];

			if (request->busy && !request->in_model && request->io.seq != 0 &&
			    request->io.seq < seq) {
				first = request;
				seq = request->io.seq;
			}
		}
		if (seq == UINT64_MAX) {
			return;
		}
		if (seq <= world->reported) {
			tt_sim_fail(world, "seq %" PRIu64 " was given out twice", seq);
			return;
		}
		if (first != NULL) {
			tt_sim_guest_apply(world, first);
		} else {
			operator->in_model = true;
			tt_sim_audit_changed(&world->audit_log, &operator->task);
			operator->action->apply(world);
		}
	}
}

bool
tt_sim_advance(struct tt_sim_world *world)
{
	uint64_t before = world->machine.now;
	uint32_t left;

	tt_sim_step(&world->machine);
	follow_journal(world);
	world->uptime += world->machine.now - before;
	world->reported = spdk_max(world->reported, world->machine.history->seq);
	tt_sim_check_retention(world);
	tt_sim_follow_key(world);
	left = tt_sim_guest_collect(world);
	tt_sim_operator_collect(world);
	return left > 0 || world->operator.action != NULL;
}

static void
drain(struct tt_sim_world *world)
{
	while (tt_sim_is_on(world) && tt_sim_advance(world)) {
	}
}

static void
audit(struct tt_sim_world *world)
{
	const char *fault = tt_sim_recount(&world->machine);

	if (fault != NULL) {
		tt_sim_fail(world, "%s", fault);
	}
	tt_sim_check_charges(world);
}

static void
check_point(struct tt_sim_world *world, struct tt_volume *volume, uint64_t seq)
{
	uint64_t size = tt_sim_image(world, volume->id, seq)->sectors * TT_SIM_SECTOR;

	if (seq != TT_LIVE && size != tt_volume_size_at(volume, seq)) {
		tt_sim_fail(world, "volume %u has the wrong size at seq %" PRIu64, volume->id, seq);
	}

	for (uint64_t offset = 0; offset < size && tt_sim_is_on(world);) {
		uint64_t length = spdk_min(size - offset, TT_MAX_IO_SIZE);

		if (!tt_volume_keeps(volume, seq)) {
			return;
		}
		if (tt_sim_guest_read(world, volume, offset, length, seq)) {
			offset += length;
		} else {
			tt_sim_advance(world);
		}
	}
	world->counts[TT_SIM_POINTS_CHECKED]++;
	world->counts[TT_SIM_PINNED_POINTS_CHECKED] += seq < volume->window_start.seq;
}

static void
check_points(struct tt_sim_world *world)
{
	struct tt_volume *volume = tt_sim_pick_volume(world);

	check_point(world, volume, TT_LIVE);
	for (uint32_t i = 0; i < POINTS_PER_CHECK; i++) {
		volume = tt_sim_pick_volume(world);
		check_point(world, volume, tt_sim_pick_point(world, volume));
	}
	/* The engine makes some snapshots by itself. */
	if (volume->pins.count > 0) {
		check_point(world, volume,
			    volume->pins.entries[tt_random_below(world->random, volume->pins.count)]
				    .point.seq);
	}
	drain(world);
}

static void
disturb_time(struct tt_sim_world *world)
{
	uint64_t pause = tt_random_below(world->random, 3 * TT_SEC);

	if (tt_one_in(world->random, 4)) {
		world->machine.wall_offset += tt_one_in(world->random, 2) ? YEAR : -YEAR;
	} else if (!tt_sim_advance(world)) {
		world->machine.now += pause;
		world->uptime += pause;
	} else if (tt_one_in(world->random, 2)) {
		drain(world);
		world->machine.now += pause;
		world->uptime += pause;
	}
	/* Idle time, which the next request may cut short. */
	for (uint64_t i = tt_random_below(world->random, IDLE_STEPS); i > 0 && tt_sim_is_on(world);
	     i--) {
		tt_sim_advance(world);
	}
}

static void
work(struct tt_sim_world *world)
{
	struct tt_random *random = world->random;
	uint32_t most = world->options.requests;
	uint64_t left =
		world->options.stops == 1 ? most : tt_random_between(random, 1, 2 * (uint64_t)most);

	while (left > 0 && tt_sim_is_on(world) && !world->machine.history->store.failed) {
		while (left > 0 && !tt_one_in(random, 4) && tt_sim_guest_submit(world)) {
			left--;
			if (world->operator.action == NULL && !world->is_copying &&
			    world->purging.extent.count == 0 &&
			    tt_one_in(random, world->is_plain ? 15 : 5)) {
				tt_sim_operator_start(world);
			}
			if (tt_one_in(random, 60)) {
				disturb_time(world);
			}
			if (!world->options.no_faults && tt_one_in(random, 400)) {
				tt_sim_start_outage(world);
			}
		}
		tt_sim_advance(world);
	}
	for (uint32_t i = tt_one_in(random, 2) ? IDLE_STEPS : 0;
	     i > 0 && tt_sim_is_on(world) && tt_sim_is_about_to_share(world); i--) {
		tt_sim_advance(world);
	}
	for (uint64_t i = tt_random_below(random, 30); i > 0 && tt_sim_is_on(world); i--) {
		tt_sim_advance(world);
	}
}

static void
choose_conditions(struct tt_sim_world *world)
{
	static const uint32_t slices[] = {4, 16, 64, 512};
	struct tt_random *random = world->random;
	struct tt_sim_disk *disk = &world->machine.disk;

	world->queue_depth = tt_random_between(random, 1, TT_SIM_GUEST_SLOTS);
	world->machine.env.slice = slices[tt_random_below(random, SPDK_COUNTOF(slices))];
	world->machine.poll_time = spdk_min(5 + world->machine.env.slice / 2, 60U);
	world->machine.env.limits.batch_rows = tt_random_between(random, 16, 128);
	world->machine.env.limits.listed_pages = tt_random_between(random, 1, 32);
	world->machine.env.limits.cache_bytes =
		tt_one_in(random, 2) ? 1 : tt_random_between(random, 8, 256) * TT_KIB;
	world->machine.env.limits.originals =
		tt_one_in(random, 2) ? tt_random_between(random, 8, 100) : 0;
	disk->timing.jitter = tt_random_between(random, 0, 300);
	disk->timing.flush = tt_random_between(random, 10, 2000);
	disk->faults = (struct tt_sim_faults){0};
	disk->outage_end = 0;
	if (!world->options.no_faults && tt_one_in(random, 4)) {
		disk->faults.read = tt_one_in(random, 2) ? tt_random_between(random, 3, 100) : 0;
		disk->faults.write = tt_random_between(random, 10, 200);
		disk->faults.flush = tt_one_in(random, 4) ? 50 : 0;
	}
}

static void
crash(struct tt_sim_world *world, bool cut_power)
{
	tt_sim_crash(&world->machine, cut_power);
	tt_sim_guest_abandon(world);
	tt_sim_operator_abandon(world);
	world->counts[cut_power ? TT_SIM_POWER_CUTS : TT_SIM_KILLS]++;
	/* A kill loses nothing acknowledged; a power cut, nothing flushed. */
	if (cut_power) {
		world->acknowledged = world->flushed;
	}
}

/* Either copy of the superblock, and either checkpoint, must be enough. */
static void
damage_metadata(struct tt_sim_world *world, const struct tt_superblock *super)
{
	uint64_t offset =
		tt_random_below(world->random, TT_SUPERBLOCK_COPIES) * TT_SUPERBLOCK_STRIDE;

	if (super->checkpoints[TT_OLDER].id != 0 && tt_one_in(world->random, 2)) {
		offset = (uint64_t)super->checkpoints[TT_NEWER].first_segment *
			 super->geometry.segment_size;
		world->damaged_checkpoint = super->checkpoints[TT_NEWER].id;
	}
	tt_sim_disk_damage(&world->machine.disk, offset + tt_random_below(world->random, 200));
	world->counts[TT_SIM_DAMAGED_METADATA]++;
}

static void
stop_cleanly(struct tt_sim_world *world)
{
	struct tt_sim_machine *machine = &world->machine;
	const void *copies[] = {machine->disk.visible,
				machine->disk.visible + TT_SUPERBLOCK_STRIDE};
	uint64_t errors = machine->disk.errors, before = machine->now;
	bool had_failed = machine->history->store.failed;
	struct tt_superblock super;
	int rc = tt_sim_unload(machine);

	world->uptime += machine->now - before;
	if (rc == 0) {
		world->counts[TT_SIM_CLEAN_STOPS]++;
		world->flushed = world->acknowledged;
		if (tt_one_in(world->random, 2) &&
		    tt_superblock_choose(&super, copies, &machine->error) == 0) {
			damage_metadata(world, &super);
		}
	} else if (rc == -EINTR) {
		crash(world, true);
	} else if (!had_failed && machine->disk.errors == errors) {
		tt_sim_fail(world, "the store did not close");
	}
}

static void
count_index_work(struct tt_sim_world *world)
{
	const struct tt_engine *engine = world->machine.engine;
	const struct tt_scheduler *scheduler = &engine->space.scheduler;
	const uint64_t *tallies = engine->history.tallies;
	enum tt_chore chore =
		scheduler->stage >= TT_SCHEDULER_BUILDING ? scheduler->chore : TT_CHORES;

	world->counts[TT_SIM_INDEX_WRITES] += engine->editor.pages_written;
	world->counts[TT_SIM_INDEX_READS] += engine->history.cache.blocks_read;
	world->counts[TT_SIM_STOPS_WHILE_SEALING] += chore == TT_CHORE_SEAL;
	world->counts[TT_SIM_STOPS_WHILE_MERGING] += chore == TT_CHORE_MERGE;
	world->counts[TT_SIM_STOPS_WHILE_EXPIRING] += chore == TT_CHORE_EXPIRY;
	world->counts[TT_SIM_PACKED_PAGES] += engine->packer.recode.bins.pages_written;
	world->counts[TT_SIM_STOPS_WHILE_PACKING] += engine->packer.stage == TT_PACKER_WORKING;
	world->counts[TT_SIM_STOPS_WITH_LIVE_DELTAS] += tallies[TT_ALIAS_ROWS] > 0;
	world->counts[TT_SIM_STOPS_WITH_ORPHANS] += tallies[TT_ORPHAN_ROWS] > 0;
	world->counts[TT_SIM_STOPS_WITH_OLD_DELTAS] += tallies[TT_LEGACY_ROWS] > 0;
	world->counts[TT_SIM_STOPS_WITH_CIPHERTEXT] += tallies[TT_ENCRYPTED_ROWS] > 0;
}

static void
stop(struct tt_sim_world *world)
{
	const struct tt_store *store = &world->machine.history->store;

	uint64_t way = world->options.stops == 1 ? 0 : tt_random_below(world->random, 10);

	/* A store that has turned read-only must still serve its present and its past. */
	if (way < 2 || store->failed) {
		drain(world);
		tt_sim_check_deadline(world);
		check_points(world);
	}
	audit(world);
	world->counts[TT_SIM_CUTS_WHILE_FILLING] +=
		world->machine.history->unsealed.bulk_changes > 0;
	world->counts[TT_SIM_ALERTS] += world->machine.engine->guard.alerts.count > 0;
	world->counts[TT_SIM_READ_ONLY] += store->failed;
	world->counts[TT_SIM_CHECKPOINTS] += store->checkpoint.written;
	world->counts[TT_SIM_CLEANED_PAGES] += store->cleaner.moved_pages;
	world->counts[TT_SIM_SCRUBBED_PAGES] +=
		tt_sanitizer_counts(&world->machine.engine->sanitizer).pages;
	world->counts[TT_SIM_EVACUATED_PAGES] +=
		tt_sanitizer_counts(&world->machine.engine->sanitizer).moves;
	world->counts[TT_SIM_STOPS_WHILE_SCRUBBING] +=
		world->machine.engine->sanitizer.scrubber.is_running;
	world->counts[TT_SIM_LEVELED_PAGES] += store->cleaner.leveled_pages;
	count_index_work(world);
	tt_sim_count_dedup(world);
	if (way == 0 && tt_sim_is_on(world)) {
		stop_cleanly(world);
	} else {
		crash(world, way != 9 || tt_sim_disk_is_cut(&world->machine.disk));
	}
}

static void
check_recovered(struct tt_sim_world *world)
{
	const struct tt_history *history = world->machine.history;
	uint64_t kept = 0;
	const char *fault;

	for (size_t i = 0; i < world->model.count; i++) {
		uint64_t seq = world->model.states[i].seq;

		if (seq <= history->seq &&
		    (seq <= world->recovered || tt_clock_lost(&history->clock, seq) == NULL)) {
			kept = seq;
		}
	}
	if (kept < tt_model_at(&world->model, world->acknowledged)->seq) {
		tt_sim_fail(world, "recovery ends at seq %" PRIu64 ", and %" PRIu64 " was promised",
			    kept, world->acknowledged);
	}
	if (memcmp(&tt_engine_of(history)->space.policy, &world->policy, sizeof(world->policy)) !=
		    0 &&
	    memcmp(&tt_engine_of(history)->space.policy, &world->next_policy,
		   sizeof(world->policy)) != 0) {
		tt_sim_fail(world, "the policy was lost");
	}
	fault = tt_sim_audit_recovered(&world->audit_log, &world->machine.engine->tasks.audit_log,
				       kept);
	if (fault != NULL) {
		tt_sim_fail(world, "%s", fault);
	}
	if (world->failure->code != 0) {
		return;
	}
	world->counts[TT_SIM_LOST_TAILS] += kept < tt_model_at(&world->model, world->reported)->seq;
	tt_model_truncate(&world->model, kept);
	tt_sim_check_volumes(world);
	if (world->failure->code != 0) {
		return;
	}
	world->acknowledged = world->flushed = world->recovered = history->seq;
	tt_sim_check_retention(world);
	world->policy = world->next_policy = tt_engine_of(history)->space.policy;
	tt_sim_check_key(world);
	tt_sim_follow_purge(world, 0);
	audit(world);
	if (world->is_damaged) {
		tt_sim_damage_pages(world);
	}
	if (tt_one_in(world->random, 6)) {
		tt_sim_check_deadline(world);
	}
	check_points(world);
}

static void
restart(struct tt_sim_world *world)
{
	struct tt_sim_machine *machine = &world->machine;
	int rc = -EINTR;

	for (uint32_t tries = 0; rc != 0 && world->failure->code == 0; tries++) {
		uint64_t errors = machine->disk.errors, before;

		choose_conditions(world);
		tt_sim_choose_keyring(world);
		machine->now +=
			tt_random_below(world->random, tt_one_in(world->random, 4) ? YEAR : 1000);
		if (world->options.stops > 1 &&
		    tt_one_in(world->random, world->is_upgraded ? 5 : 2)) {
			machine->disk.cut_at_write =
				machine->disk.writes_submitted +
				tt_random_between(world->random, 1, world->is_upgraded ? 6 : 10);
		}
		if (tt_one_in(world->random, 10)) {
			snprintf(machine->env.host, TT_HOST_SIZE, "host %" PRIu64, machine->now);
		} else if (tt_one_in(world->random, 20)) {
			snprintf(machine->lock, TT_LOCK_ID_SIZE, "boot %" PRIu64, machine->now);
		}
		before = machine->now;
		rc = tt_sim_load(machine);
		world->uptime += machine->now - before;
		world->counts[TT_SIM_CUTS_IN_UPGRADES] +=
			machine->label.super.version == 1 && rc == -EINTR;
		if (rc == -EINTR) {
			crash(world, true);
			world->counts[TT_SIM_CUTS_IN_RECOVERY]++;
		} else if (rc != 0 && (machine->disk.errors == errors || tries >= LOAD_TRIES)) {
			tt_sim_fail(world, "the store does not load: %s", machine->error.message);
		} else if (rc == 0 && machine->disk.errors == errors &&
			   machine->life.slot == TT_OLDER &&
			   machine->life.super.checkpoints[TT_NEWER].id !=
				   world->damaged_checkpoint) {
			/* It lost nothing, but only because the spare was sound. */
			tt_sim_fail(world, "the superblock names a checkpoint that is not whole");
		}
	}
	if (rc == 0) {
		world->counts[TT_SIM_UPGRADES] += !world->is_upgraded;
		world->is_upgraded = true;
		world->counts[TT_SIM_TAKEOVERS] += machine->lease.rival[0] != '\0';
		check_recovered(world);
	}
}

static void
create(struct tt_sim_world *world)
{
	struct tt_random shape = {~world->options.seed};
	uint32_t page_size = TT_MIN_PAGE_SIZE
			     << (tt_one_in(&shape, 4) ? tt_random_below(&shape, 5) : 0);
	uint32_t segment_pages = page_size > 16384 ? 4 : 8U << tt_random_below(&shape, 2);
	uint32_t volume_pages = tt_random_between(&shape, 4, 12) * segment_pages * 3;
	struct tt_blueprint blueprint = tt_sim_blueprint(
		page_size, segment_pages, tt_random_between(&shape, 96, 128), volume_pages);

	blueprint.geometry.channels = tt_random_between(&shape, 1, 4);
	blueprint.geometry.journal_blocks = tt_random_between(&shape, 64, 256);
	blueprint.policy.values[TT_MIN_RETENTION_SEC] = tt_random_below(&shape, 3);
	blueprint.policy.values[TT_RECOVERY_MIB] = page_size * segment_pages >= 65536;
	blueprint.policy.values[TT_GC_OVERHEAD_PCT] = tt_one_in(&shape, 2) ? 20 : 10000;
	blueprint.policy.values[TT_SANITIZE] = tt_random_below(&shape, TT_SANITIZE_POLLING + 1);
	blueprint.policy.values[TT_SANITIZE_DEADLINE_SEC] = TT_SIM_DEADLINE_SEC;
	blueprint.policy.values[TT_SCRUB_UNIT_PAGES] = tt_random_between(&shape, 1, 3);
	blueprint.policy.values[TT_WEAR_LEVELING] = tt_one_in(&shape, 2);
	world->policy = world->next_policy = blueprint.policy;
	tt_model_change(&world->model, 0, 0, 0, blueprint.volume.size / TT_SIM_SECTOR);

	world->is_plain = tt_one_in(&shape, 3);
	world->volumes[0].exists = world->volumes[0].may_exist = true;
	world->largest_base = tt_geometry_size(&blueprint.geometry) + TT_MIB;
	tt_sim_machine_init(&world->machine, world->options.seed, world->largest_base);
	world->machine.disk.media.size -= TT_MIB;
	world->machine.disk.media.can_unmap = tt_one_in(&shape, 2);
	world->is_damaged = !world->options.no_faults && tt_one_in(&shape, 3);
	world->keys = (struct tt_sim_keys){tt_one_in(&shape, 3) && world->options.stops > 1, "",
					   .next_name = ""};
	world->machine.verbose = world->options.verbose;
	world->machine.env.limits.block_rows = tt_random_between(&shape, 24, 64);
	world->machine.env.limits.group_blocks = tt_random_between(&shape, 1, 3);
	world->is_upgraded = world->options.is_new;
	if (!world->options.is_new) {
		tt_sim_write_format1(world, &blueprint);
	} else if (tt_sim_create(&world->machine, &blueprint) != 0) {
		tt_sim_fail(world, "the store cannot be created: %s", world->machine.error.message);
	}
	world->uptime += world->machine.now;
	world->machine.disk.drops_flushes = world->options.disk_drops_flushes;
	world->machine.disk.writes_submitted = 0;
	world->machine.disk.cut_at_write = world->options.cut_at_write;
	(world->options.is_new ? choose_conditions : restart)(world);
}

int
tt_sim_run(const struct tt_sim_options *options, uint64_t counts[TT_SIM_EVENTS],
	   struct tt_error *failure)
{
	struct tt_sim_world *world = tt_must_alloc(sizeof(*world));

	world->options = *options;
	world->counts = counts;
	world->failure = failure;
	world->random = &world->machine.random;
	world->next_tag = 1;
	failure->code = 0;

	create(world);
	/* A cut can also fall in the checks after the last restart, and needs a restart too. */
	for (uint32_t i = 0; failure->code == 0 && (i < options->stops || !tt_sim_is_on(world));
	     i++) {
		work(world);
		stop(world);
		restart(world);
	}
	if (failure->code == 0 && options->stops > 1) {
		world->machine.disk.cut_at_write = 0;
		world->machine.disk.faults = (struct tt_sim_faults){0};
		world->machine.keyring = TT_KEY_LOADED;
		drain(world);
		tt_sim_fill_and_empty(world);
		audit(world);
	}

	counts[TT_SIM_DISK_WRITES] += world->machine.disk.writes_submitted;
	counts[TT_SIM_DISK_ERRORS] += world->machine.disk.errors;
	tt_sim_machine_fini(&world->machine);
	tt_sim_guest_abandon(world);
	tt_sim_operator_abandon(world);
	tt_model_fini(&world->model);
	free(world);
	return failure->code;
}
