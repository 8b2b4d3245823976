/* SPDX-License-Identifier: BSD-3-Clause */

/* The state that the parts of one simulated run share. */

#ifndef TT_SIM_WORLD_H
#define TT_SIM_WORLD_H

#include "ops/admin.h"
#include "ops/protect.h"
#include "ops/provision.h"
#include "ops/purge.h"
#include "ops/query.h"
#include "ops/groups.h"
#include "ops/ranges.h"
#include "ops/volume_policy.h"
#include "ops/rollback.h"
#include "sim/audit_model.h"
#include "sim/machine.h"
#include "sim/model.h"
#include "sim/run.h"

#define TT_SIM_GUEST_SLOTS 24U
#define TT_SIM_VIEWS 6U
#define TT_SIM_TIMED_SNAPSHOTS 16U
/* Only so many of the first pages of a volume get attributes. */
#define TT_SIM_ATTRIBUTE_PAGES 32U
#define TT_SIM_QUERY_LIMIT 16U

struct tt_sim_world;

struct tt_sim_guest_io {
	struct tt_io io;
	struct iovec iov[2];
	uint8_t *buffer;
	bool busy;
	int status;
	uint32_t volume;
	uint32_t first_tag;
	bool in_model;
	/* When it was submitted. */
	uint64_t acknowledged;
	uint64_t disk_errors;
	uint64_t time;
	/* It reads a point that no view pins, as no real guest can, and its lookup had to wait. */
	bool may_expire;
};

struct tt_sim_attributes {
	uint8_t pages[TT_SIM_ATTRIBUTE_PAGES];
};

/*
 * What has been acknowledged, and what a task that is under way or has failed may have made of it.
 */
struct tt_sim_volume {
	bool exists;
	bool may_exist;
	struct tt_sim_attributes attributes;
	struct tt_sim_attributes next_attributes;
	/* When they last changed; UINT64_MAX while they do. */
	uint64_t attributes_changed;
	struct tt_volume_policy policy;
	struct tt_volume_policy next_policy;
	char group[TT_NAME_SIZE];
	char next_group[TT_NAME_SIZE];
	/* As last seen; and whether it has had a reason of its own to move them since. */
	uint64_t window_start;
	uint64_t guard_start;
	bool had_reason;
	/* The snapshots with an expiry that it is known to have for good. */
	struct tt_pin timed[TT_SIM_TIMED_SNAPSHOTS];
	uint32_t timed_count;
};

/* A view or a snapshot. */
struct tt_sim_view {
	bool open;
	bool may_exist;
	uint32_t volume;
	struct tt_pin pin;
};

/* Something that the operator does. */
struct tt_sim_action {
	uint32_t weight;
	bool is_plain;
	/* False if it makes no sense now. */
	bool (*start)(struct tt_sim_world *world);
	/* For one that takes a seq: tells the model, once its record is in the journal. */
	void (*apply)(struct tt_sim_world *world);
	/* Checks the outcome. It may submit the task again. */
	void (*finish)(struct tt_sim_world *world);
};

struct tt_sim_operator {
	/* NULL when idle. */
	const struct tt_sim_action *action;
	bool done;
	bool in_model;
	uint32_t volume;
	uint64_t disk_errors;
	uint64_t time;
	struct tt_sim_view *view;
	struct tt_sim_view *closed;
	union {
		struct tt_task task;
		struct tt_rollback rollback;
		struct tt_set_policy set_policy;
		struct tt_pinning pinning;
		struct tt_query query;
		struct tt_new_volume new_volume;
		struct tt_resize resize;
		struct tt_range_change ranges;
		struct tt_set_attributes set_attributes;
		struct tt_purge purge;
		struct tt_hold_change hold;
		struct tt_set_volume_policy volume_policy;
		struct tt_group_task group;
		struct tt_group_set group_set;
		struct tt_group_snapshot group_snapshot;
		struct tt_group_clone group_clone;
		struct tt_group_rollback group_rollback;
	};
	struct tt_missing missing;
	struct tt_entry entries[TT_SIM_QUERY_LIMIT];
	uint8_t *data;
	/* All pages of a query's results so far. */
	struct tt_entry *listed;
	size_t listed_count;
};

/* A purge that the model has not followed yet, if the extent has pages. */
struct tt_sim_purging {
	uint32_t volume;
	struct tt_extent extent;
	uint64_t since;
	/* When the last one ended. */
	uint64_t last_time;
};

struct tt_sim_keys {
	/* Only some histories use keys. */
	bool are_used;
	/* The history_key that was acknowledged, and the one that may have replaced it. */
	const char *name;
	const char *next_name;
	/* The last time at which the store lacked its key. */
	uint64_t last_missing;
	/* At the load, the present may have had pages that were still to be decrypted. */
	bool present_may_need_it;
};

struct tt_sim_world {
	struct tt_sim_options options;
	uint64_t *counts;
	struct tt_error *failure;
	struct tt_sim_machine machine;
	struct tt_random *random;
	struct tt_model model;
	uint32_t next_tag;
	uint64_t uptime;

	/* The newest seq that was acknowledged, that a flush covers, and that anyone could see. */
	uint64_t acknowledged;
	uint64_t flushed;
	uint64_t reported;
	/* The newest seq after the last load. */
	uint64_t recovered;
	/* The policy that was acknowledged, and the one that may have replaced it. */
	struct tt_policy policy;
	struct tt_policy next_policy;
	bool is_held;
	bool may_be_held;
	uint64_t rollbacks[2];
	/* One volume and no snapshots, so that a store without a floor must never be full. */
	bool is_plain;
	uint64_t largest_base;
	/* Some of its pages go bad for good. */
	bool is_damaged;
	/* The id of the last one that was damaged on purpose. */
	uint64_t damaged_checkpoint;
	struct tt_sim_volume volumes[TT_MODEL_VOLUMES];

	struct tt_sim_audit audit_log;
	struct tt_sim_purging purging;
	struct tt_sim_keys keys;
	bool was_purged;
	/* A load has succeeded, so the store has format 2. */
	bool is_upgraded;

	uint32_t queue_depth;
	/* An unaligned copy reads before it writes, so the model needs it to be alone. */
	bool is_copying;
	struct tt_sim_guest_io guest[TT_SIM_GUEST_SLOTS];
	struct tt_sim_view views[TT_SIM_VIEWS];
	struct tt_sim_operator operator;
};

/* Only the first failure counts. */
void tt_sim_fail(struct tt_sim_world *world, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* One step of the machine, which the model follows. Returns whether any request is left. */
bool tt_sim_advance(struct tt_sim_world *world);

static inline bool
tt_sim_is_on(const struct tt_sim_world *world)
{
	return world->failure->code == 0 && !tt_sim_disk_is_cut(&world->machine.disk);
}

static inline const struct tt_model_image *
tt_sim_image(const struct tt_sim_world *world, uint32_t volume, uint64_t seq)
{
	return tt_model_at(&world->model, seq)->images[volume];
}

static inline uint64_t
tt_sim_window(const struct tt_sim_world *world, uint32_t id)
{
	const struct tt_volume *volume = world->machine.history->volume_by_id[id];

	return volume != NULL ? volume->window_start.seq : 0;
}

/* An I/O error is right only if the disk has failed a request since, or the store has failed. */
static inline bool
tt_sim_may_fail(const struct tt_sim_world *world, uint64_t disk_errors)
{
	return world->machine.disk.errors > disk_errors || world->machine.history->store.failed;
}

/* guest.c */

struct tt_volume *tt_sim_pick_volume(struct tt_sim_world *world);
void tt_sim_pick_range(struct tt_sim_world *world, const struct tt_volume *volume, uint64_t most,
		       uint64_t *offset, uint64_t *length);
/* False if the queue is full. */
bool tt_sim_guest_submit(struct tt_sim_world *world);
bool tt_sim_guest_read(struct tt_sim_world *world, struct tt_volume *volume, uint64_t offset,
		       uint64_t length, uint64_t at);
void tt_sim_guest_apply(struct tt_sim_world *world, struct tt_sim_guest_io *request);
/* Checks what has ended. Returns how many are left. */
uint32_t tt_sim_guest_collect(struct tt_sim_world *world);
void tt_sim_guest_abandon(struct tt_sim_world *world);

/* operator.c */

/* A seq that can be read now, in the window or pinned. */
uint64_t tt_sim_pick_point(struct tt_sim_world *world, const struct tt_volume *volume);
struct tt_when tt_sim_pick_when(struct tt_sim_world *world, const struct tt_volume *volume);
bool tt_sim_is_pinned(const struct tt_sim_world *world, uint32_t volume, uint64_t seq);
void tt_sim_operator_start(struct tt_sim_world *world);
void tt_sim_operator_collect(struct tt_sim_world *world);
void tt_sim_operator_abandon(struct tt_sim_world *world);
/* Whether the task worked. Fails the run unless it did, or had a good reason about this point. */
bool tt_sim_task_worked(struct tt_sim_world *world, uint64_t seq);

/* queries.c */

bool tt_sim_query_start(struct tt_sim_world *world);
void tt_sim_query_finish(struct tt_sim_world *world);

/* volume_actions.c */

bool tt_sim_start_new_volume(struct tt_sim_world *world);
void tt_sim_apply_new_volume(struct tt_sim_world *world);
void tt_sim_finish_new_volume(struct tt_sim_world *world);
bool tt_sim_start_resize(struct tt_sim_world *world);
void tt_sim_apply_resize(struct tt_sim_world *world);
void tt_sim_finish_resize(struct tt_sim_world *world);
bool tt_sim_start_delete(struct tt_sim_world *world);
void tt_sim_finish_delete(struct tt_sim_world *world);
bool tt_sim_grow_base(struct tt_sim_world *world);
void tt_sim_check_volumes(struct tt_sim_world *world);

/* tenancy.c */

bool tt_sim_start_volume_policy(struct tt_sim_world *world);
void tt_sim_finish_volume_policy(struct tt_sim_world *world);
/* Whether it has a floor or a quota, or may have. */
bool tt_sim_may_limit(const struct tt_sim_world *world, uint32_t id);
/* After each step: windows move only when they may, and snapshots expire only when they should. */
void tt_sim_check_retention(struct tt_sim_world *world);
/* After a load: what was under way may have gone either way. */
void tt_sim_check_tenant(struct tt_sim_world *world, const struct tt_volume *volume);
void tt_sim_check_charges(struct tt_sim_world *world);
void tt_sim_note_timed(struct tt_sim_world *world, uint32_t id, const struct tt_pin *pin);

/* group_actions.c */

bool tt_sim_start_group_set(struct tt_sim_world *world);
void tt_sim_finish_group_set(struct tt_sim_world *world);
bool tt_sim_start_group_snapshot(struct tt_sim_world *world);
void tt_sim_finish_group_snapshot(struct tt_sim_world *world);
bool tt_sim_start_group_clone(struct tt_sim_world *world);
void tt_sim_apply_group_clone(struct tt_sim_world *world);
void tt_sim_finish_group_clone(struct tt_sim_world *world);
bool tt_sim_start_group_rollback(struct tt_sim_world *world);
void tt_sim_apply_group_rollback(struct tt_sim_world *world);
void tt_sim_finish_group_rollback(struct tt_sim_world *world);
/* After a load. */
void tt_sim_check_groups(struct tt_sim_world *world);

/* range_actions.c */

bool tt_sim_start_ranges(struct tt_sim_world *world);
void tt_sim_apply_ranges(struct tt_sim_world *world);
void tt_sim_finish_ranges(struct tt_sim_world *world);
bool tt_sim_has_attribute(const struct tt_sim_attributes *attributes, uint64_t page, uint64_t count,
			  enum tt_attribute attribute);
bool tt_sim_start_attributes(struct tt_sim_world *world);
void tt_sim_finish_attributes(struct tt_sim_world *world);
void tt_sim_check_attributes(struct tt_sim_world *world, const struct tt_volume *volume);

/* erasure.c */

bool tt_sim_start_purge(struct tt_sim_world *world);
void tt_sim_finish_purge(struct tt_sim_world *world);
/* Given a seq, checks that all which had ended by then was purged. */
void tt_sim_follow_purge(struct tt_sim_world *world, uint64_t ended);
/* Looks at the whole disk. NULL if it has no data that no version needs. */
const char *tt_sim_find_expired_data(const struct tt_sim_machine *machine, bool with_deltas);

/* duplicates.c */

/* Makes some writes repeat data that a volume has. Returns the first tag, or 0 for new data. */
uint32_t tt_sim_pick_duplicate(struct tt_sim_world *world, const struct tt_io *io);
bool tt_sim_start_dedup(struct tt_sim_world *world);
void tt_sim_finish_dedup(struct tt_sim_world *world);
/* Whether a pass is running, and has no edit under way yet. */
bool tt_sim_is_about_to_share(const struct tt_sim_world *world);
void tt_sim_count_dedup(struct tt_sim_world *world);

/* keys.c */

bool tt_sim_start_key(struct tt_sim_world *world);
void tt_sim_finish_key(struct tt_sim_world *world);
/* Before and after a load, and after each step. */
void tt_sim_choose_keyring(struct tt_sim_world *world);
void tt_sim_check_key(struct tt_sim_world *world);
void tt_sim_follow_key(struct tt_sim_world *world);
/* Whether a request from that time may have failed so. */
bool tt_sim_lacked_key(struct tt_sim_world *world, int status, uint64_t time);
/* Whether the wiper is at rest, which the next needs. */
bool tt_sim_is_wiped(const struct tt_sim_machine *machine);
/* Looks at the whole disk. NULL if it has nothing of the past in plain, nor checksums of that. */
const char *tt_sim_find_plain_past(const struct tt_sim_machine *machine);

/* deadlines.c */

#define TT_SIM_DEADLINE_SEC 2U

void tt_sim_check_deadline(struct tt_sim_world *world);

/* faults.c */

void tt_sim_start_outage(struct tt_sim_world *world);
/* Only just after a load, when no recovery would check them again. */
void tt_sim_damage_pages(struct tt_sim_world *world);

/* format1_writer.c */
/* Puts a store on the disk as the first release could have left it, and tells the model. */
void tt_sim_write_format1(struct tt_sim_world *world, const struct tt_blueprint *blueprint);

/* way_out.c */

/* Ends a history: the model does not follow it. */
void tt_sim_fill_and_empty(struct tt_sim_world *world);

/* guard_actions.c */

struct tt_when tt_sim_pick_expired(struct tt_sim_world *world, const struct tt_volume *volume);
bool tt_sim_is_missing(const struct tt_missing *missing, uint64_t page);
bool tt_sim_start_partial_read(struct tt_sim_world *world);
void tt_sim_finish_partial_read(struct tt_sim_world *world);
bool tt_sim_start_hold(struct tt_sim_world *world);
void tt_sim_finish_hold(struct tt_sim_world *world);

#endif
