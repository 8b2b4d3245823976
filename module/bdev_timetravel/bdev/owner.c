/* SPDX-License-Identifier: BSD-3-Clause */

#include "bdev/owner.h"

#include "bdev/submission.h"

#include "spdk/env.h"

#define QUIET_PERIOD_USEC 4000
/* Most of a base's answers, and the next request of a guest that waits for each, come in this. */
#define ALERT_USEC 1000

static void
tell(const struct tt_owner *owner, spdk_msg_fn news)
{
	spdk_thread_send_msg(spdk_thread_get_app_thread(), news, owner->arg);
}

static bool
is_new(const struct tt_owner *owner)
{
	return owner->intent.kind == TT_INTENT_CREATE;
}

static int
attach_base(void *arg)
{
	struct tt_owner *owner = arg;

	return tt_base_attach(owner->base, &owner->error);
}

static int
detach_base(void *arg)
{
	tt_base_detach(((struct tt_owner *)arg)->base);
	return 0;
}

static int
take_lease(void *arg)
{
	struct tt_owner *owner = arg;
	int rc;

	if (owner->steps.progress++ == 0) {
		tt_lease_start(&owner->lease, &owner->base->env, owner->terms);
	}
	rc = tt_lease_poll(&owner->lease);
	owner->error = owner->lease.error;
	owner->keeps_lease = rc == 0;
	return rc;
}

static int
release_lease(void *arg)
{
	struct tt_owner *owner = arg;

	owner->keeps_lease = false;
	return tt_lease_release(&owner->lease) ? 0 : -EINPROGRESS;
}

/* Until the lock and the lease were taken, another target could still change the superblock. */
static int
read_label_again(void *arg)
{
	struct tt_owner *owner = arg;
	int rc;

	if (is_new(owner)) {
		return 0;
	}
	if (owner->steps.progress++ == 0) {
		tt_label_start(&owner->label, &owner->base->env, TT_LABEL_PROBE);
	}
	rc = tt_label_poll(&owner->label, &owner->error);
	if (rc == 0 && spdk_uuid_compare(&owner->label.super.uuid, &owner->blueprint.uuid) != 0) {
		return tt_fail(&owner->error, -EBUSY,
			       "its store has just been replaced. Try again");
	}
	return rc;
}

static int
erase_label(void *arg)
{
	struct tt_owner *owner = arg;

	return owner->destroys ? tt_label_poll(&owner->label, &owner->error) : 0;
}

static void
explain_failure(struct tt_owner *owner)
{
	const struct tt_lifecycle *life = &owner->life;

	if (owner->lease.error.code != 0) {
		owner->error = owner->lease.error;
	} else if (life->advice != NULL) {
		tt_fail(&owner->error, life->error.code, "%s. %s", life->error.message,
			life->advice);
	} else {
		owner->error = life->error;
	}
}

static int
open_store(void *arg)
{
	struct tt_owner *owner = arg;
	struct tt_env *env = &owner->base->env;
	int rc;

	if (owner->steps.progress++ == 0) {
		if (is_new(owner)) {
			tt_lifecycle_create(&owner->life, env, &owner->blueprint);
		} else {
			tt_lifecycle_load(&owner->life, env, &owner->label.super,
					  owner->intent.mode);
		}
	}
	rc = tt_lifecycle_open(&owner->life);
	if (rc != 0 && rc != -EINPROGRESS) {
		explain_failure(owner);
	}
	return rc;
}

/*
 * A store that had already failed has logged why, so failing to close it cleanly is no new error.
 */
static int
close_store(void *arg)
{
	struct tt_owner *owner = arg;
	int rc = tt_lifecycle_close(&owner->life);

	if (rc == -EINPROGRESS) {
		return rc;
	}
	if (owner->destroys) {
		tt_label_start(&owner->label, &owner->base->env, TT_LABEL_ERASE);
	} else if (rc != 0 && !owner->had_failed && owner->error.code == 0) {
		tt_fail(&owner->error, rc,
			"its store is unloaded, but the base failed the last flush, so a power cut can still lose recent writes. Check the device");
	}
	return 0;
}

/* Tells the operator of a new store what its floor means in practice. */
static void
log_sustainable_rate(const struct tt_space *space)
{
	const struct tt_history *history = space->history;
	const struct tt_volume *volume = TAILQ_FIRST(&history->volumes);
	uint64_t floor = space->policy.values[TT_MIN_RETENTION_SEC];
	uint64_t room = tt_capacity_history_pages(space, tt_volume_pages(volume))
			<< history->page_shift;

	if (room == 0) {
		tt_log(history->store.env, SPDK_LOG_NOTICE,
		       "%s is larger than its store, which has room for %" PRIu64
		       " MiB of data and history together. With min_retention_sec %" PRIu64
		       " it can sustain no writes once that is all live data",
		       volume->name,
		       (tt_capacity_history_pages(space, 0) << history->page_shift) / TT_MIB,
		       floor);
		return;
	}
	if (floor == 0) {
		tt_log(history->store.env, SPDK_LOG_NOTICE,
		       "%s has no floor, so it can sustain any write rate: the oldest history makes "
		       "way. Once fully written, it has room for %" PRIu64 " MiB of history",
		       volume->name, room / TT_MIB);
		return;
	}
	tt_log(history->store.env, SPDK_LOG_NOTICE,
	       "once fully written, %s has room for %" PRIu64 " MiB of history. With "
	       "min_retention_sec %" PRIu64
	       " it can sustain %.1f KiB/s (%.0f MiB a day) of writes; "
	       "beyond that they will fail",
	       volume->name, room / TT_MIB, floor, (double)room / (double)(floor * TT_KIB),
	       (double)room / TT_MIB * 86400 / (double)floor);
}

static int
describe_store(void *arg)
{
	struct tt_owner *owner = arg;
	struct tt_engine *engine = owner->life.engine;
	struct tt_volume *volume;

	owner->volumes = tt_must_alloc(engine->history.volume_count * sizeof(*owner->volumes));
	TAILQ_FOREACH(volume, &engine->history.volumes, link) {
		if (!volume->deleted) {
			owner->volumes[owner->volume_count++] = tt_volume_describe(volume);
		}
	}
	owner->is_salvaged = engine->history.store.salvaged;
	owner->was_left_open = owner->label.super.owner[0] != '\0';
	if (is_new(owner)) {
		log_sustainable_rate(&engine->space);
	}
	return 0;
}

static int
free_description(void *arg)
{
	free(((struct tt_owner *)arg)->volumes);
	return 0;
}

static const struct tt_step *const g_steps =
	TT_STEPS(TT_STEP_WITH_CLEAN_UP(attach_base, detach_base),
		 TT_STEP_WITH_CLEAN_UP(take_lease, release_lease),
		 TT_STEP_WITH_CLEAN_UP(read_label_again, erase_label),
		 TT_STEP_WITH_CLEAN_UP(open_store, close_store),
		 TT_STEP_WITH_CLEAN_UP(describe_store, free_description));

/* Ticks, not counting those spent in the base's driver. */
static uint64_t
own_ticks(const struct tt_owner *owner)
{
	return spdk_get_ticks() - owner->base->media.driver_ticks;
}

static int
serve(struct tt_owner *owner)
{
	uint64_t start = own_ticks(owner);

	if (!tt_engine_poll(owner->life.engine) && SLIST_EMPTY(&owner->returning)) {
		if (owner->timer != NULL && spdk_get_ticks() > owner->alert_until) {
			spdk_poller_unregister(&owner->spinner);
		}
		return SPDK_POLLER_IDLE;
	}
	tt_owner_wake(owner);
	tt_thread_ports_return(owner);
	__atomic_store_n(&owner->longest_poll_ticks,
			 spdk_max(owner->longest_poll_ticks, own_ticks(owner) - start),
			 __ATOMIC_RELAXED);
	return SPDK_POLLER_BUSY;
}

static bool
is_serving(const struct tt_owner *owner)
{
	return owner->steps.result == 0 && !owner->is_stopping;
}

/* Once the lease is lost the bdevs must go, since what they would read is no longer the present. */
static void
keep_lease(struct tt_owner *owner)
{
	if (tt_lease_poll(&owner->lease) != 0 && is_serving(owner) && !owner->has_lost_lease) {
		tt_log(&owner->base->env, SPDK_LOG_ERROR, "%s, so it is being unloaded here",
		       owner->lease.error.message);
		owner->has_lost_lease = true;
		tell(owner, owner->lost_lease);
	}
}

static int
poll_owner(void *arg)
{
	struct tt_owner *owner = arg;

	if (owner->keeps_lease) {
		tt_bdev_media_measure(&owner->base->media);
		keep_lease(owner);
	}
	if (is_serving(owner)) {
		return serve(owner);
	}
	if (tt_is_pending(owner->steps.result)) {
		owner->steps.result = tt_steps_run(&owner->steps);
		if (!tt_is_pending(owner->steps.result)) {
			tell(owner, owner->opened);
		}
	} else if (owner->is_stopping && tt_steps_unwind(&owner->steps)) {
		spdk_poller_unregister(&owner->spinner);
		spdk_poller_unregister(&owner->timer);
		tell(owner, owner->closed);
	}
	return SPDK_POLLER_BUSY;
}

void
tt_owner_wake(struct tt_owner *owner)
{
	if (owner->timer != NULL) {
		owner->alert_until =
			spdk_get_ticks() + ALERT_USEC * spdk_get_ticks_hz() / SPDK_SEC_TO_USEC;
	}
	if (owner->spinner == NULL) {
		owner->spinner = tt_or_abort(SPDK_POLLER_REGISTER(poll_owner, owner, 0));
	}
}

static void
start(void *arg)
{
	struct tt_owner *owner = arg;

	owner->steps = tt_steps(g_steps, owner);
	if (spdk_interrupt_mode_is_enabled()) {
		owner->timer =
			tt_or_abort(SPDK_POLLER_REGISTER(poll_owner, owner, QUIET_PERIOD_USEC));
	}
	tt_owner_wake(owner);
}

void
tt_owner_start(struct tt_owner *owner)
{
	spdk_thread_send_msg(owner->thread, start, owner);
}

static void
stop(void *arg)
{
	struct tt_owner *owner = arg;

	owner->had_failed = is_serving(owner) && owner->life.engine->history.store.failed;
	owner->is_stopping = true;
	tt_owner_wake(owner);
}

void
tt_owner_stop(struct tt_owner *owner, bool destroy)
{
	/* The owner looks at this only after the message. */
	owner->destroys = destroy;
	spdk_thread_send_msg(owner->thread, stop, owner);
}
