/* SPDX-License-Identifier: BSD-3-Clause */

/* Decides whether the replicas can take a stream, and makes them ready for it. */

#include "replica/receiving.h"

#include "index/stamps.h"
#include "replica/plugin.h"

static int
check_shape(struct tt_receiver *receiver, uint32_t index, struct tt_error *error)
{
	const struct tt_volume *volume = receiver->members.volumes[index];
	const struct tt_volume_info *source = &receiver->header.members[index].info;

	if (!volume->replica.is_replica) {
		return tt_fail(
			error, -EPERM,
			"%s is %s. Receive under another name, or run timekits demote on it, "
			"which keeps its history",
			volume->name,
			tt_has_stamps(&volume->replica) ?
				"no replica any more: it was promoted, and has diverged from its source" :
				"not a replica");
	}
	if (volume->block_size != source->block_size) {
		return tt_fail(
			error, -EINVAL,
			"%s has blocks of %u bytes, and the stream's %s has %u. Receive under another name",
			volume->name, volume->block_size, source->name, source->block_size);
	}
	if (volume->history->page_size > receiver->header.page_size) {
		return tt_fail(
			error, -EINVAL,
			"the store of %s has pages of %u bytes, and the stream has %u. Receive into a "
			"store whose page_size is no larger",
			volume->name, volume->history->page_size, receiver->header.page_size);
	}
	return 0;
}

static int
check_succession(struct tt_receiver *receiver, uint32_t index, struct tt_error *error)
{
	struct tt_stream_header *header = &receiver->header;
	const struct tt_volume *volume = receiver->members.volumes[index];
	const struct tt_replica *replica = &volume->replica;
	const struct tt_stream_member *source = &header->members[index];
	struct tt_clock clock = {header->periods, header->period_count};

	if (spdk_uuid_compare(&replica->binding.origin, &source->info.uuid) != 0) {
		return tt_fail(
			error, -EXDEV,
			"the stream is from another volume: %s does not follow that %s. Receive under "
			"another name, or run timekits demote on it to let it take a new source",
			volume->name, source->info.name);
	}
	/* An older stream has nothing to add, and may be from before the epoch's period. */
	if ((header->until > replica->position || header->time >= replica->binding.epoch.time ||
	     tt_clock_wall(&clock, header->time) > replica->binding.epoch.wall) &&
	    !tt_epoch_is_known(&clock, replica->binding.epoch)) {
		return tt_fail(
			error, -ESTALE,
			"%s has diverged: it has changes that the source does not have, as after the "
			"source's store was put back from a copy. Promote it, or run timekits demote "
			"on it, which keeps its history and lets it take a whole stream",
			volume->name);
	}
	if (source->since > replica->position) {
		return tt_fail(error, -ERANGE,
			       "the stream begins after its source's seq %" PRIu64
			       ", and %s has only come to %" PRIu64 ". Send what is between first",
			       source->since, volume->name, replica->position);
	}
	return 0;
}

/* Whether the source was a replica of this volume, which still has the point where the two parted.
 */
static bool
can_rejoin(const struct tt_volume *volume, const struct tt_stream_member *source)
{
	const struct tt_descent *descent = &source->descent;

	return !tt_has_no_point(&volume->replica) && !volume->replica.binding.cannot_rejoin &&
	       spdk_uuid_compare(&descent->origin, &volume->uuid) == 0 && descent->seq != 0 &&
	       source->since <= descent->seq &&
	       descent->origin_seq < volume->replica.last.point.seq &&
	       descent->origin_seq >= tt_point_first(volume).seq &&
	       tt_volume_keeps(volume, descent->origin_seq) &&
	       tt_epoch_is_known(&volume->history->clock, descent->epoch);
}

static void
adopt(struct tt_receiver *receiver, uint32_t index)
{
	struct tt_stream_header *header = &receiver->header;
	const struct tt_stream_member *source = &header->members[index];
	struct tt_volume *volume = receiver->members.volumes[index];
	struct tt_receive_member *member = &receiver->states[index];
	struct tt_binding *binding = &member->binding;
	struct tt_clock clock = {header->periods, header->period_count};
	int64_t wall = tt_clock_wall(&clock, header->time);

	*member = (struct tt_receive_member){
		.position = volume->replica.position,
		.as_of = volume->replica.as_of,
		.size = volume->size,
		.binding = volume->replica.binding,
		.has_joined = source->since != 0,
		.has_leftovers = tt_is_unsettled(volume),
		.must_rejoin = volume->replica.position == 0 && can_rejoin(volume, source),
	};
	if (member->position == 0 &&
	    (spdk_uuid_compare(&binding->origin, &source->info.uuid) != 0 ||
	     !tt_epoch_is_known(&clock, binding->epoch))) {
		*binding =
			(struct tt_binding){.origin = source->info.uuid,
					    .last_purge = member->must_rejoin ? 0 : header->notes,
					    .cannot_rejoin = binding->cannot_rejoin};
	}
	if (header->time >= binding->epoch.time && tt_is_wall_time(wall) &&
	    (binding->epoch.wall == 0 || tt_epoch_is_known(&clock, binding->epoch))) {
		binding->epoch = (struct tt_epoch){header->time, wall};
	}
	/* Its next token then asks for everything. */
	binding->cannot_rejoin |=
		member->position == 0 && member->has_joined && !member->must_rejoin;
	volume->replica.session = receiver->session;
}

static int
take_over(void *arg)
{
	struct tt_task *task = arg;
	struct tt_receiver *receiver = tt_receiver_of_errand(task);
	struct tt_receivers *receivers = receiver->task.plugin_state;
	int rc = tt_members_find(&receiver->members, task);

	TT_FOREACH_RECEIVED(i, receiver) {
		rc = rc != 0 ? rc : check_shape(receiver, i, &task->error);
		if (rc == 0 && receiver->members.volumes[i]->replica.position != 0) {
			rc = check_succession(receiver, i, &task->error);
		}
	}
	if (rc != 0) {
		return rc;
	}
	receiver->session = (task->history->store.env->salt + 2 * ++receivers->sessions) | 1;
	TT_FOREACH_RECEIVED(i, receiver) {
		adopt(receiver, i);
	}
	return 0;
}

static int
release(void *task)
{
	tt_members_release(&tt_receiver_of_errand(task)->members);
	return 0;
}

static bool
hold(struct tt_task *task)
{
	return tt_members_hold(&tt_receiver_of_errand(task)->members, task);
}

static const struct tt_task_type g_take_over = {
	.steps = TT_STEPS(TT_STEP_WITH_CLEAN_UP(take_over, release)),
	.is_ready = hold,
};

/* Members that were promoted together get one stamp, once all of them have returned. */
static int
rejoin(struct tt_receiver *receiver, const struct tt_descent *descent)
{
	bool takes[TT_MAX_GROUP_VOLUMES] = {0};
	int rc = 0;

	TT_FOREACH_RECEIVED(i, receiver) {
		struct tt_receive_member *member = &receiver->states[i];

		takes[i] = member->must_rejoin &&
			   receiver->header.members[i].descent.seq == descent->seq;
		if (rc == 0 && takes[i] && member->kind == TT_STAMP_NONE) {
			rc = tt_receive_run_errand(receiver, &g_tt_rejoin_errand, i);
			member->kind = rc == 0 ? TT_STAMP_EXACT : TT_STAMP_NONE;
		}
	}
	rc = rc != 0 ? rc :
		       tt_receive_stamp(receiver, takes, descent->seq, spdk_max(descent->wall, 0));
	TT_FOREACH_RECEIVED(i, receiver) {
		if (rc == 0 && takes[i]) {
			receiver->states[i].must_rejoin = false;
			receiver->counts.rejoined++;
		}
	}
	return rc;
}

static int
read_header(struct tt_receiver *receiver)
{
	struct tt_stream_header *header = &receiver->header;

	if (!tt_stream_header_decode(header, &receiver->items)) {
		return tt_receive_malformed(receiver, "a wrong header");
	}
	if (header->member_count != receiver->members.count) {
		return tt_fail(&receiver->task.error, -EINVAL,
			       "the stream has %u volumes, and volumes names %u. Give one for each",
			       header->member_count, receiver->members.count);
	}
	receiver->has_header = true;
	return 0;
}

int
tt_receive_header(struct tt_receiver *receiver)
{
	int rc = receiver->has_header ? 0 : read_header(receiver);

	if (rc == 0 && receiver->item_done == 0) {
		rc = tt_receive_run_errand(receiver, &g_take_over, 0);
		receiver->item_done = rc == 0;
	}
	rc = rc != 0 ? rc : tt_receive_save_bindings(receiver);
	TT_FOREACH_RECEIVED(i, receiver) {
		const struct tt_receive_member *member = &receiver->states[i];

		if (rc == 0 && member->must_rejoin) {
			rc = rejoin(receiver, &receiver->header.members[i].descent);
		} else if (rc == 0 && member->has_joined && member->position == 0) {
			rc = tt_fail(&receiver->task.error, -ENOLINK,
				     "the stream has only what changed in %s after seq %" PRIu64
				     ", and %s does not have that point. Send all of it",
				     receiver->header.members[i].info.name,
				     receiver->header.members[i].since,
				     receiver->members.volumes[i]->name);
		}
	}
	return rc;
}
